// The chosen topic's cards: its documents, its groups, its partners and its wordings.

const SPARE_HUES = [1, 4, 0, 3, 2]; // those that differ most come first
const TYPICAL_USES = 1 / 3;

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
  const about = [`${whole(size)} ${data.unit}`, ...details];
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
      const options = { title: groups.note, axis: groups.axis, width: widths[g], height: 200, xTicks: ticks, format, fromZero: true };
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
  const note = chips.length ? "Topics that share documents with this one, and their correlations." : "No topic is positively correlated with this one.";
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
