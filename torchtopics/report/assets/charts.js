// The line chart and the map.

function roundTicks(low, high, count) {
  const rough = (high - low || Math.abs(high) || 1) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}

// Each series has x and y, and may have a band from low to high. The x ticks are pairs of a place and a label.
function lineChart(series, { title, axis, width, height, xTicks, format, fromZero }) {
  const all = (name) => series.flatMap((line) => line[name] ?? []);
  // The wide band of one small group must not flatten the line, so it is cut off at the top.
  const highs = all("high").map((value) => Math.min(value, 1.5 * largest(all("y"))));
  const values = [...all("y"), ...highs, ...(fromZero ? [0] : [])];
  const yTicks = roundTicks(-largest(values.map((value) => -value)), largest(values), 4);
  const [first, last] = [Math.min(xTicks[0][0], series[0].x[0]), largest(all("x"))];
  const [left, right] = [46, width - 14];
  const x = (value) => left + (right - left) * (last > first ? (value - first) / (last - first) : 0.5);
  const y = (value) => 8 + ((height - 30) * Math.max(0, yTicks.at(-1) - value)) / (yTicks.at(-1) - yTicks[0]);
  const points = (line, name) => line.x.map((at, i) => `${x(at)},${y(line[name][i])}`);
  const anchor = (at) => (x(at) > right - 24 ? "end" : "middle");
  const draw = (line) =>
    svg(
      "g",
      { style: line.style },
      line.low && svg("polygon", { points: [...points(line, "low"), ...points(line, "high").reverse()].join(" ") }),
      svg("polyline", { points: points(line, "y").join(" ") }),
      line.x.map((at, i) =>
        svg("circle", { cx: x(at), cy: y(line.y[i]), r: line.x.length > 40 ? 1 : 2.5, role: "img", "aria-label": line.describe(i) }),
      ),
    );
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": title },
    yTicks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
    ]),
    xTicks
      .filter(([at]) => at <= last)
      .map(([at, label]) => svg("text", { x: x(at), y: height - 5, "text-anchor": anchor(at) }, label)),
    series.map(draw),
  );
  const cut = all("high").some((value) => value > yTicks.at(-1)) && "Some intervals reach above the top of the chart.";
  const notes = [axis, cut].filter(Boolean).map((text) => html("p", { class: "note axis" }, text));
  return html("div", {}, chart, ...notes, readout(chart));
}

// The line that tells of a chart's point. Each curve is one stop for Tab, and the arrow keys move along it.
function readout(chart) {
  const line = html("p", { class: "note readout" }, "Tap a point, or Tab to one and use the arrow keys.");
  const points = [...chart.querySelectorAll("circle")];
  const show = (point) => {
    chart.querySelector(".read")?.classList.remove("read");
    point.classList.add("read");
    line.replaceChildren(html("b", {}, point.getAttribute("aria-label")));
  };
  const nearest = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    const distance = (point) => Math.hypot(point.cx.baseVal.value - x, (point.cy.baseVal.value - y) / 5);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  };
  for (const point of points) {
    const curve = () => [...point.parentNode.querySelectorAll("circle")];
    const keydown = (event) => {
      const by = { ...STEPS, ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (!by) return;
      event.preventDefault();
      stepped(curve(), point, by).focus();
    };
    const focus = () => {
      for (const other of curve()) other.tabIndex = other === point ? 0 : -1;
      show(point);
    };
    fill(point, { tabindex: point.previousSibling.tagName === "circle" ? -1 : 0, keydown, focus }, []);
  }
  chart.addEventListener("pointermove", (event) => show(nearest(event)));
  chart.addEventListener("click", (event) => nearest(event).focus({ preventScroll: true }));
  return line;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `100px ${getComputedStyle(document.body).fontFamily}`;

// As much of a topic's label as can be read inside a circle: its first words, whole, or else its number.
function circleText(k, radius) {
  const words = data.topics[k].label.split(", ");
  const choices = [words.slice(0, 3), words.slice(0, 2), words.slice(0, 1), words[0].split(" ", 3), [`${k}`]];
  for (const lines of choices) {
    const widths = lines.map((line) => ruler.measureText(line).width / 100);
    const reach = widths.map((width, i) => Math.hypot(width / 2, Math.abs(i - (lines.length - 1) / 2) * 1.1 + 0.42));
    const size = Math.min(lines[0] === `${k}` ? 10 : 14, (radius - 1) / largest(reach));
    if (size >= ([8.5, 9.5, 11][lines.length - 1])) {
      const place = (i) => (i - (lines.length - 1) / 2) * 1.1 * size;
      return lines.map((line, i) => svg("text", { y: place(i), "font-size": size, class: line === `${k}` ? "unnamed" : null }, line));
    }
  }
  return [];
}

// Returns each mapped topic's element.
function drawMap(box, zoom, choose) {
  const mapped = data.topics.flatMap((topic, k) => (topic.circle ? [[k, ...topic.circle]] : []));
  const [width, height] = [box.offsetWidth * zoom, box.offsetHeight * zoom];
  const upright = height > width; // the layout is wider than it is high, so a phone turns it
  const extent = [1, 2].map((axis) => 2 * largest(mapped.map((circle) => Math.abs(circle[axis]) + circle[3])));
  if (upright) extent.reverse();
  const scale = Math.max(0, Math.min((width - 6) / extent[0], (height - 6) / extent[1]));
  const circles = new Map();
  for (const [k, a, b, r] of mapped) {
    const topic = data.topics[k];
    const [x, y] = upright ? [b, a] : [a, b];
    const transform = `translate(${width / 2 + x * scale} ${height / 2 + y * scale})`;
    const title = svg("title", {}, `${k} ${topic.label}: ${percent(topic.share)} of the ${data.unit}`);
    const attributes = { transform, style: hue(topic.family), "data-topic": k, click: () => choose(k) };
    circles.set(k, svg("g", attributes, title, svg("circle", { r: r * scale }), circleText(k, r * scale)));
  }
  box.style.overflow = zoom > 1 ? "auto" : "hidden";
  box.replaceChildren(svg("svg", { width, height }, [...circles.values()]));
  return circles;
}
