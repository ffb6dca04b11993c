// The page's state, and what each part of it shows.

const state = { topic: 0, words: null, left: [], listed: [], zoom: 1, circles: new Map(), leaves: new Map() };
const MAX_ZOOM = 8;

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

const spelt = (words) => words.map((w) => data.words[w]);
const quoted = (texts) => texts.map((text) => `“${text}”`).join(", ");

function listedTopics() {
  const query = $("#search").value.trim();
  if (state.words) {
    const left = state.left.length ? `. Left out: ${quoted(state.left)}` : "";
    const note = `${state.words.length > 1 ? "Mean share" : "Share"} of the uses of ${quoted(spelt(state.words))}${left}`;
    return { rows: topicsOfWords(state.words), note };
  }
  const order = orders[query ? 0 : $("#order").selectedIndex];
  const numbers = query ? findNames(query) : data.topics.map((_, k) => k);
  const rows = numbers.map((k) => [k, order.value(k)]).sort((a, b) => b[1] - a[1]);
  return { ...order, rows, note: rows.length ? order.note : `Nothing matches “${query}”. ${data.searchNote}` };
}

function showList() {
  const { rows, note, plain } = listedTopics();
  const most = largest(rows.map(([, value]) => value));
  const item = ([k, value, lacking]) => {
    const topic = data.topics[k];
    return html(
      "div",
      { class: "topic", id: `option-${k}`, role: "option", style: hue(topic.family), click: () => choose(k) },
      html("span", { class: "label" }, topicLabel(k)),
      html("span", { class: "value" }, plain ? value.toFixed(2) : percent(value)),
      html("span", { class: "preview note", lang: data.language }, lacking?.length ? `without ${quoted(spelt(lacking))}` : topic.preview),
      bar(value, most),
    );
  };
  state.listed = rows.map(([k]) => k);
  $("#list-note").textContent = note;
  $("#order").hidden = orders.length < 2 || Boolean($("#search").value.trim());
  $("#topics").replaceChildren(...rows.map(item));
}

// Lists the topics of some `words`, or of the query's likeliest reading. Null stands for the topics' names.
function search(words) {
  const query = $("#search").value.trim();
  const { readings, left } = query ? readQuery(query) : { readings: [], left: [] };
  const pick = (reading) => {
    search(reading);
    $('#matches [aria-pressed="true"]').focus();
  };
  const chip = (reading) => {
    const attributes = { class: "chip", "aria-pressed": `${reading}` === `${state.words}`, click: () => pick(reading) };
    return html("button", attributes, reading ? spelt(reading).join(" + ") : "topic names");
  };
  state.words = words !== undefined ? words : (readings[0] ?? null);
  state.left = left;
  $("#matches").replaceChildren(...readings.map(chip));
  showList();
  markChoice();
  showWords();
}

function clearSearch() {
  $("#search").value = "";
  search();
}

function lookUp(w) {
  const again = `${state.words}` === `${w}`;
  $("#search").value = again ? "" : data.words[w];
  search(again ? null : [w]);
  $(`#words [data-word="${w}"]`)?.focus({ preventScroll: true });
  $("#search").scrollIntoView({ block: "nearest" });
}

// ---- The chosen topic

function choose(k, reveal) {
  const topic = data.topics[k];
  state.topic = k;
  if (!state.listed.includes(k)) clearSearch(); // the chosen topic is always in the list
  $("#naming").hidden = true;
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
  remember();
  if (reveal) {
    // The chip that was pressed is gone, so the focus goes to where the arrow keys work.
    $("#topics").focus({ preventScroll: true });
    if ($("#topic").getBoundingClientRect().top < 0) $("#topic").scrollIntoView();
  }
}

function markOption(list, option) {
  for (const item of list.querySelectorAll('[role="option"]')) item.setAttribute("aria-selected", item === option);
  list.setAttribute("aria-activedescendant", option?.id ?? "");
  if (!option) return;
  const lowest = option.offsetTop + option.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(option.offsetTop, Math.max(list.scrollTop, lowest));
}

function markChoice() {
  const [map, listed] = [$("#map"), new Set([state.topic, ...state.listed])];
  markOption($("#topics"), $(`#option-${state.topic}`));
  markOption($("#tree"), state.leaves.get(state.topic));
  for (const [k, leaf] of state.leaves) leaf.classList.toggle("faded", !listed.has(k));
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
      { class: state.words?.includes(w) ? "found" : null },
      html("th", { class: "word", scope: "row", lang: data.language }, button),
      html("td", {}, measured(probability, most, interval)),
      html("td", {}, percent(uses), html("span", { class: "pie", style: `--part: ${100 * uses}%` })),
    );
  };
  $("#weight").textContent = weight.toFixed(2);
  $("#words tbody").replaceChildren(...words.map(row));
}

// ---- The map, the tree and the curves

function showMap(zoom) {
  state.zoom = zoom;
  state.circles = drawMap($("#map"), zoom, (k) => {
    choose(k);
    $("#topics").focus({ preventScroll: true }); // where the arrow keys work
  });
  $("#zoom-out").disabled = zoom === 1;
  $("#zoom-in").disabled = zoom === MAX_ZOOM;
  markChoice();
}

// The tree is drawn when it is asked for, and the map when it gets its size.
function showView(isTree) {
  for (const node of document.querySelectorAll(".of-tree, .of-map")) node.hidden = node.matches(".of-tree") !== isTree;
  $("#show-tree").setAttribute("aria-pressed", isTree);
  $("#show-map").setAttribute("aria-pressed", !isTree);
  state.leaves = isTree ? drawTree($("#tree"), choose) : new Map();
  markChoice();
}

function showCurves() {
  const figure = ({ title, lines }) => {
    const format = (value) => value.toLocaleString("en");
    const series = lines.map((line) => ({
      ...line,
      style: hue(line.name === "held out" ? 1 : 0),
      describe: (i) => `Step ${line.x[i]}, ${line.name}: ${format(line.y[i])}`,
    }));
    const xTicks = roundTicks(0, lines[0].x.at(-1), 5).map((step) => [step, whole(step)]);
    const keys = series.map((line) => html("span", { class: "key note", style: line.style }, line.name));
    const chart = lineChart(series, { title, width: $("#curves").offsetWidth, height: 150, xTicks, format });
    return html("figure", {}, html("figcaption", {}, `${title}, by step`, keys), chart);
  };
  $("#curves")?.replaceChildren(...data.curves.map(figure));
}

// ---- Names

function startNaming() {
  const topic = data.topics[state.topic];
  $("#naming").hidden = false;
  Object.assign($("#new-name"), { value: topic.named ? topic.name : "", placeholder: topic.label });
  $("#naming-note").textContent = "A blank name brings back the first one.";
  $("#new-name").select();
  $("#new-name").focus();
}

function stopNaming() {
  $("#naming").hidden = true;
  $("#rename").focus();
}

function saveName() {
  const refusal = rename(state.topic, $("#new-name").value);
  if (refusal) {
    $("#naming-note").replaceChildren(html("b", {}, refusal));
    return;
  }
  storeNames();
  showNames();
  search();
  choose(state.topic);
  if ($("#tree").hidden) showMap(state.zoom);
  else showView(true);
  stopNaming();
}

function showNames() {
  $("#names").hidden = !data.topics.some((topic) => topic.named);
  $("#names-note").hidden = !givenNames.size;
}

// ---- Events

function step(by, topics = state.listed) {
  if (topics.length) choose(stepped(topics, state.topic, by));
}

// The address names the topic and the list's order, so that a reload, a link or Back comes back to them.
function remember() {
  const order = $("#order").selectedIndex;
  try {
    history.replaceState(null, "", `#topic-${state.topic}${order ? `-order-${order}` : ""}`);
  } catch {
    // A page inside a notebook or a mail program has no address of its own.
  }
}

function followAddress() {
  const [, k, order] = location.hash.match(/^#topic-(\d+)(?:-order-(\d+))?$/) ?? [];
  $("#order").selectedIndex = orders[order] ? order : 0;
  showList();
  choose(data.topics[k] ? Number(k) : (state.listed[0] ?? 0));
}

const walking = (topics) => (event) => {
  if (!(event.key in STEPS)) return;
  event.preventDefault();
  step(STEPS[event.key], topics());
};
$("#topics").addEventListener("keydown", walking(() => state.listed));
$("#tree").addEventListener("keydown", walking(() => [...state.leaves.keys()]));
$("#new-name").addEventListener("keydown", (event) => {
  event.stopPropagation(); // a name may hold a slash
  if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "Enter") saveName();
  else stopNaming();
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
    clearSearch();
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
$("#show-map").addEventListener("click", () => showView(false));
$("#show-tree").addEventListener("click", () => showView(true));
$("#rename").addEventListener("click", startNaming);
$("#save-name").addEventListener("click", saveName);
$("#download").addEventListener("click", downloadNames);
$('a[href="#fit"]').addEventListener("click", (event) => {
  event.preventDefault(); // the address keeps the topic
  $("#fit").scrollIntoView();
  $("#fit").focus({ preventScroll: true });
});
window.addEventListener("hashchange", () => location.hash.startsWith("#topic-") && followAddress());

$("#browser").hidden = false;
$("#order").append(...orders.map((order) => html("option", {}, order.name)));
$("#map-note").textContent = data.mapNote;
restoreNames();
showNames();
followAddress();
new ResizeObserver(() => $("#map").hidden || showMap(state.zoom)).observe($("#map"), { box: "border-box" });
let pageWidth;
new ResizeObserver(([{ contentRect }]) => {
  if (contentRect.width === pageWidth) return;
  pageWidth = contentRect.width;
  showGroups();
  showCurves();
}).observe($("header"));
