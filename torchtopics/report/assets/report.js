// The page's state, and what each part of it shows.

const state = { topic: 0, word: null, listed: [], zoom: 1, circles: new Map() };
const MAX_ZOOM = 8;
const SPARE_HUES = [1, 4, 0, 3, 2]; // those that differ most come first
const TYPICAL_USES = 1 / 3;

// The orders of the list. A value of null leaves a topic out.
const orders = [
  { name: "By share", note: `Share of all training ${data.unit}`, value: (k) => data.topics[k].share },
  ...(data.topics[0].npmi == null
    ? []
    : [{ name: "By coherence", note: "NPMI of the top 10 words", value: (k) => data.topics[k].npmi, plain: true }]),
  ...data.groups
    .filter((groups) => !groups.places)
    .flatMap((groups) =>
      groups.labels.map((label, i) => ({
        name: `${groups.column}: ${label}`,
        note: `Mean share of a document in “${label}”`,
        value: (k) => groups.share[k][i],
      })),
    ),
];

const topicChip = (k, style, ...more) =>
  html("button", { class: "chip", style, title: data.topics[k].label, click: () => choose(k, true) }, topicLabel(k), more);

// ---- The list and the search

function listedTopics() {
  const query = $("#search").value.trim();
  if (state.word != null) {
    return { rows: topicsOfWord(state.word), note: `Share of the uses of “${data.words[state.word]}”` };
  }
  const order = orders[query ? 0 : $("#order").selectedIndex];
  const numbers = query ? findNames(query) : data.topics.map((_, k) => k);
  const rows = numbers.map((k) => [k, order.value(k)]).sort((a, b) => b[1] - a[1]);
  return { ...order, rows, note: rows.length ? order.note : `Nothing matches “${query}”. ${data.searchNote}` };
}

function showList() {
  const { rows, note, plain } = listedTopics();
  const item = ([k, value]) => {
    const topic = data.topics[k];
    return html(
      "div",
      { class: "topic", id: `option-${k}`, role: "option", style: hue(topic.family), click: () => choose(k) },
      html("span", { class: "label" }, topicLabel(k)),
      html("span", { class: "value" }, plain ? value.toFixed(2) : percent(value)),
      html("span", { class: "preview note", lang: data.language }, topic.preview),
      bar(value, rows[0][1]),
    );
  };
  state.listed = rows.map(([k]) => k);
  $("#list-note").textContent = note;
  $("#order").hidden = orders.length < 2 || Boolean($("#search").value.trim());
  $("#topics").replaceChildren(...rows.map(item));
}

// Lists the topics of `word`, or of the best match. A null word stands for the topics that are named like the query.
function search(word) {
  const query = $("#search").value.trim();
  let matches = query ? findWords(query, 8) : [];
  if (!matches.length && query) matches = query.split(/[\s,、]+/, 8).flatMap((part) => (part ? findWords(part, 1) : []));
  const named = query && findNames(query).some((k) => `${k}` === fold(query) || data.topics[k].named);
  const chip = (w, label) =>
    html("button", { class: "chip", "aria-pressed": w === state.word, click: () => pick(w) }, label);
  const pick = (w) => {
    search(w);
    $('#matches [aria-pressed="true"]').focus();
  };
  const exact = matches.length > 0 && fold(data.words[matches[0]]) === fold(query);
  state.word = word !== undefined ? word : named && !exact ? null : (matches[0] ?? null);
  $("#matches").replaceChildren(...matches.map((w) => chip(w, data.words[w])), ...(named ? [chip(null, "topic names")] : []));
  showList();
  markChoice();
  showWords();
}

function lookUp(w) {
  const again = state.word === w;
  $("#search").value = again ? "" : data.words[w];
  search(again ? null : w);
  $(`#words [data-word="${w}"]`)?.focus({ preventScroll: true });
  $("#search").scrollIntoView({ block: "nearest" });
}

// ---- The chosen topic

function choose(k, reveal) {
  const topic = data.topics[k];
  state.topic = k;
  $("#topic").style.cssText = hue(topic.family);
  $("#name").replaceChildren(...topicLabel(k));
  const fact = (before, value, after) => (value == null ? [] : [" · ", before, html("b", {}, value), after]);
  $("#facts").replaceChildren(
    ...fact("", percent(topic.share), ` of all training ${data.unit}`).slice(1),
    ...fact("largest topic in ", topic.leads?.toLocaleString("en"), topic.leads === 1 ? " document" : " documents"),
    ...fact("coherence (NPMI) ", topic.npmi?.toFixed(2), ""),
    ...fact("chance to recur in another fit ", topic.recurrence == null ? undefined : `${Math.round(100 * topic.recurrence)}%`, ""),
    ...fact("exclusivity ", topic.exclusivity.toFixed(2), ""),
    ...(topic.named ? [] : [" ", html("span", { id: "own-name" }, "· named ", html("bdi", {}, topic.name))]),
  );
  const similar = topic.similar.map((other) => topicChip(other, hue(data.topics[other].family)));
  $("#similar").replaceChildren(...(similar.length ? [html("span", { class: "note" }, "Most similar:"), ...similar] : []));
  $("#documents").replaceChildren(...(topic.documents ?? []).map(documentCard));
  showWords();
  showGroups();
  markChoice();
  remember(k);
  if (reveal) {
    // The chip that was pressed is gone, so the focus goes to where the arrow keys work.
    $("#topics").focus({ preventScroll: true });
    if ($("#topic").getBoundingClientRect().top < 0) $("#topic").scrollIntoView();
  }
}

function markChoice() {
  const [list, option, map] = [$("#topics"), $(`#option-${state.topic}`), $("#map")];
  for (const item of list.children) item.setAttribute("aria-selected", item === option);
  list.setAttribute("aria-activedescendant", option?.id ?? "");
  if (option) {
    const lowest = option.offsetTop + option.offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(option.offsetTop, Math.max(list.scrollTop, lowest));
  }
  const listed = new Set(state.listed);
  for (const [k, circle] of state.circles) {
    circle.classList.toggle("chosen", k === state.topic);
    circle.classList.toggle("near", data.topics[state.topic].similar.includes(k));
    circle.classList.toggle("faded", !listed.has(k));
  }
  const [box, circle] = [map, state.circles.get(state.topic)].map((node) => node?.getBoundingClientRect());
  if (circle && (circle.left < box.left || circle.right > box.right || circle.top < box.top || circle.bottom > box.bottom)) {
    map.scrollBy(circle.x + (circle.width - box.width) / 2 - box.x, circle.y + (circle.height - box.height) / 2 - box.y);
  }
}

function showWords() {
  const weight = Number($("#relevance").value);
  const words = rankedWords(data.topics[state.topic], weight);
  const most = largest(words.map((word) => Math.max(word.probability, word.interval?.[1] ?? 0)));
  const row = ({ w, probability, uses, interval }) => {
    const button = html("button", { title: data.words[w], "data-word": w, click: () => lookUp(w) }, data.words[w]);
    return html(
      "tr",
      { class: w === state.word ? "found" : null },
      html("th", { class: "word", scope: "row", lang: data.language }, button),
      html("td", {}, measured(probability, most, interval)),
      html("td", {}, percent(uses), html("span", { class: "pie", style: `--part: ${100 * uses}%` })),
    );
  };
  $("#weight").textContent = weight.toFixed(2);
  $("#words tbody").replaceChildren(...words.map(row));
}

// A topic keeps its colour on the map, unless a larger topic of the same document has it.
function documentHues(mix) {
  const hues = new Map();
  for (const k of new Set([state.topic, ...mix.map(([k]) => k)])) {
    hues.set(k, [data.topics[k].family, ...SPARE_HUES].find((number) => ![...hues.values()].includes(number)));
  }
  return hues;
}

function documentCard({ id, details, size, value, interval, mix, pieces }) {
  const hues = documentHues(mix);
  const piece = (item) => {
    if (typeof item === "string") return item;
    const [text, k, w] = item;
    const title = `${k} ${data.topics[k].label}`;
    if (!hues.has(k)) return html("span", { title }, text);
    const click = w == null ? null : () => lookUp(w);
    const typical = w != null && topicsOfWord(w).some(([topic, uses]) => topic === k && uses >= TYPICAL_USES);
    return html("mark", { class: typical ? "typical" : null, style: hue(hues.get(k)), title, click }, text);
  };
  const shown = (amount) => (data.hasScores ? amount.toLocaleString("en", { maximumSignificantDigits: 3 }) : percent(amount));
  const about = [`${whole(size)} ${data.unit}`, ...details, ];
  if (interval) about.push(`80% interval ${interval.map(shown).join(" to ")}`);
  return html(
    "div",
    { class: "card document" },
    html("div", {}, html("div", { class: "heading" }, html("bdi", {}, id), html("b", {}, shown(value))), html("p", { class: "note" }, about.join(" · "))),
    html("div", { class: "mix" }, mix.map(([k, share]) => html("i", { style: `${hue(hues.get(k))}; width: ${100 * share}%` }))),
    pieces && html("p", { class: "excerpt", lang: data.language, dir: "auto" }, pieces.map(piece)),
    html("div", { class: "chips" }, mix.map(([k, share]) => topicChip(k, hue(hues.get(k)), ` ${percent(share)}`))),
  );
}

function showGroups() {
  const cards = data.groups.map((groups) =>
    html("section", { class: "card" }, html("h3", {}, `By ${groups.column}`), html("p", { class: "note" }, groups.note)),
  );
  $("#groups").replaceChildren(...cards, ...partnerCards());
  $("#wordings").replaceChildren(...data.wordings.map(wordingCard));
  const widths = cards.map((card) => card.querySelector("h3").offsetWidth);
  data.groups.forEach((groups, g) => {
    const share = groups.share[state.topic];
    // A group of one document has no interval.
    const [low, high] = [groups.low, groups.high].map((ends) => ends[state.topic].map((end, i) => end ?? share[i]));
    const describe = (i) =>
      `${groups.labels[i]}: ${percent(share[i])}` +
      (low[i] < high[i] ? ` (${percent(low[i])} to ${percent(high[i])})` : "") +
      `. Documents: ${whole(groups.documents[i])}`;
    if (groups.places) {
      const ticks = spacedTicks(groups.places, groups.labels, widths[g] / 110);
      const format = (value) => `${Number((100 * value).toPrecision(6))}%`;
      const options = { title: groups.note, width: widths[g], height: 200, xTicks: ticks, format, fromZero: true };
      cards[g].append(lineChart([{ x: groups.places, y: share, low, high, describe }], options));
      return;
    }
    const row = (label, i) =>
      html("div", { class: "group", title: describe(i) }, html("span", {}, label), measured(share[i], largest(high), [low[i], high[i]]));
    cards[g].append(html("div", { class: groups.labels.length > 12 ? "group-rows many" : "group-rows" }, groups.labels.map(row)));
  });
}

function partnerCards() {
  if (!data.partners) return [];
  const chips = data.partners[state.topic].map(([k, value]) => topicChip(k, hue(data.topics[k].family), ` ${value.toFixed(2)}`));
  const note = chips.length ? "Topics that share documents with this one, and their correlations." : "No topic is correlated with this one.";
  const parts = [html("h3", {}, "Comes together with"), html("p", { class: "note" }, note), html("div", { class: "chips" }, chips)];
  return [html("section", { class: "card", id: "partners" }, parts)];
}

function wordingCard({ column, note, labels, words }) {
  const cell = (text) => html("td", { lang: data.language }, text);
  const row = (lists, i) => html("tr", {}, html("th", { scope: "row" }, labels[i]), lists.map(cell));
  const head = html("tr", {}, [column, "Top words", "Used more here"].map((title) => html("th", { scope: "col", class: "note" }, title)));
  const table = html("table", {}, html("thead", {}, head), html("tbody", {}, words[state.topic].map(row)));
  return html("section", { class: "card" }, html("h3", {}, `Wording by ${column}`), html("p", { class: "note" }, note), table);
}

// At most about `count` of the labels, spread evenly along the axis.
function spacedTicks(places, labels, count) {
  const gap = (places.at(-1) - places[0]) / count;
  const ticks = [];
  places.forEach((at, i) => (!ticks.length || at - ticks.at(-1)[0] >= gap) && ticks.push([at, labels[i]]));
  return ticks;
}

// ---- The map and the curves

function showMap(zoom) {
  state.zoom = zoom;
  state.circles = drawMap($("#map"), zoom, choose);
  $("#zoom-out").disabled = zoom === 1;
  $("#zoom-in").disabled = zoom === MAX_ZOOM;
  markChoice();
}

function showCurves() {
  const figure = ({ title, lines }) => {
    const format = (value) => value.toLocaleString("en");
    const series = lines.map((line) => ({
      ...line,
      style: hue(line.name === "held out" ? 1 : 0),
      describe: (i) => `Step ${line.x[i]}: ${format(line.y[i])}`,
    }));
    const xTicks = roundTicks(0, lines[0].x.at(-1), 5).map((step) => [step, whole(step)]);
    const keys = series.map((line) => html("span", { class: "key note", style: line.style }, line.name));
    const chart = lineChart(series, { title, width: $("#curves").offsetWidth, height: 150, xTicks, format });
    return html("figure", {}, html("figcaption", {}, `${title}, by step`, keys), chart);
  };
  $("#curves")?.replaceChildren(...data.curves.map(figure));
}

// ---- Events

function step(by) {
  const at = state.listed.indexOf(state.topic);
  if (state.listed.length) choose(state.listed[at < 0 ? 0 : Math.max(0, Math.min(state.listed.length - 1, at + by))]);
}

// The address names the topic, so that a reload or a link comes back to it.
function remember(k) {
  try {
    history.replaceState(null, "", `#topic-${k}`);
  } catch {
    // A page inside a notebook or a mail program has no address of its own.
  }
}

function linkedTopic() {
  const k = location.hash.match(/^#topic-(\d+)$/)?.[1];
  return data.topics[k] ? Number(k) : null;
}

const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
$("#topics").addEventListener("keydown", (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  step(STEPS[event.key]);
});
$("#search").addEventListener("keydown", (event) => {
  // While Japanese is being typed, these keys belong to the input method.
  if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key) || !state.listed.length) return;
  event.preventDefault();
  choose(state.listed[0]);
  $("#topics").focus();
});
document.addEventListener("keydown", (event) => {
  if (event.isComposing || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") {
    $("#search").value = "";
    search();
  } else if (event.key === "/" && event.target !== $("#search")) {
    event.preventDefault();
    $("#search").select();
    $("#search").focus();
  }
});
$("#search").addEventListener("input", () => search());
$("#relevance").addEventListener("input", showWords);
$("#order").addEventListener("change", () => {
  showList();
  choose(state.listed[0]);
});
$("#previous").addEventListener("click", () => step(-1));
$("#next").addEventListener("click", () => step(1));
$("#zoom-in").addEventListener("click", () => showMap(state.zoom * 2));
$("#zoom-out").addEventListener("click", () => showMap(state.zoom / 2));
window.addEventListener("hashchange", () => linkedTopic() != null && choose(linkedTopic()));

$("#browser").hidden = false;
$("#order").append(...orders.map((order) => html("option", {}, order.name)));
$("#map-note").textContent = data.mapNote;
showList();
choose(linkedTopic() ?? state.listed[0]);
new ResizeObserver(() => showMap(state.zoom)).observe($("#map"), { box: "border-box" });
let pageWidth;
new ResizeObserver(([{ contentRect }]) => {
  if (contentRect.width === pageWidth) return;
  pageWidth = contentRect.width;
  showGroups();
  showCurves();
}).observe($("header"));
