// The names that a reader gives the topics. The browser keeps them, since the file cannot change.

const FORMULA = /^[=+\-@]/; // `refine` takes the apostrophe off these again
const givenNames = new Map();
const firstNames = data.topics.map(({ name, named, label, preview }) => ({ name, named, label, preview }));

// A blank name brings back the first one. Returns why the name cannot be given, if it cannot.
function rename(k, text) {
  const [name, first] = [text.replace(/\s+/g, " ").trim() || firstNames[k].name, firstNames[k]];
  const other = data.topics.findIndex((topic, j) => j !== k && topic.name === name);
  if (other >= 0) return `Topic ${other} has that name. Choose another.`;
  const preview = first.named ? first.preview : [first.label, first.preview].filter(Boolean).join(", ");
  Object.assign(data.topics[k], name === first.name ? first : { name, named: true, label: name, preview });
  if (name === first.name) givenNames.delete(k);
  else givenNames.set(k, name);
}

// A page inside a notebook or a mail program has no storage, and its names last until it is closed.
function storeNames() {
  try {
    localStorage.setItem(data.key, JSON.stringify([...givenNames]));
  } catch {}
}

function restoreNames() {
  try {
    const stored = JSON.parse(localStorage.getItem(data.key)) ?? [];
    for (const [k] of stored) data.topics[k].name = null; // another topic may have taken its name
    for (const [k, name] of stored) rename(k, name);
  } catch {}
}

// Those of the topics that have a name of their own. Excel needs the byte-order mark to read UTF-8.
function downloadNames() {
  const cell = (name) => `"${(FORMULA.test(name) ? `'${name}` : name).replaceAll('"', '""')}"`;
  const lines = data.topics.flatMap((topic, k) => (topic.named ? [`${k},${cell(topic.name)}\r\n`] : []));
  const href = URL.createObjectURL(new Blob(["\ufefftopic,name\r\n", ...lines], { type: "text/csv" }));
  html("a", { href, download: "names.csv" }).click();
}
