// Building blocks. Users' words reach the page only as text nodes and attribute values, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const HUES = 8;
const $ = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const hue = (number) => `--hue: var(--hue${number % HUES})`;
const whole = (value) => Math.round(value).toLocaleString("en");
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

// The item that is `by` places from this one, or the first if this one is not among them.
function stepped(items, item, by) {
  const at = items.indexOf(item);
  return items[at < 0 ? 0 : Math.max(0, Math.min(items.length - 1, at + by))];
}

function percent(share) {
  if (share > 0 && share < 0.00005) return "<0.01%";
  const digits = share === 0 || share >= 0.9995 ? 0 : share < 0.00995 ? 2 : share < 0.0995 || share >= 0.995 ? 1 : 0;
  return `${(100 * share).toFixed(digits)}%`;
}

function bar(value, most, interval) {
  const scale = (length) => `${(100 * length) / (most || 1)}%`;
  const [low, high] = interval ?? [];
  return html(
    "div",
    { class: "bar", title: interval && `${percent(low)} to ${percent(high)}` },
    html("i", { style: `width: ${scale(Math.max(value, 0))}` }),
    interval && html("i", { class: "interval", style: `left: ${scale(low)}; width: ${scale(high - low)}` }),
  );
}

const measured = (share, most, interval) =>
  html("div", { class: "measured" }, bar(share, most, interval), html("span", {}, percent(share)));

const topicLabel = (k) => [html("span", { class: "number" }, `${k} `), html("bdi", {}, data.topics[k].label)];
