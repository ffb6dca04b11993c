// From a query to the model's words. It follows text/cutting.py, with the vocabulary in place of a dictionary.

// Widths, capitals and Latin accents do not matter to a search.
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize("NFC").toLowerCase().trim();

const NO_SPACES = ["Hiragana", "Katakana", "Han", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"].map((name) => `\\p{sc=${name}}`);
const RUN = new RegExp(`([ー${NO_SPACES.join("")}]+)`, "u");
const PART = "[\\p{L}\\p{M}\\p{N}]";
const WORD = new RegExp(
  `(?:\\p{L}\\.)+\\p{L}(?!${PART})|\\p{L}(?:\\+\\+|#|&\\p{L})(?!${PART})|${PART}+(?:(?:['\u200c_-]|(?<=\\d)\\.(?=\\d))${PART}+)*`,
  "gu",
);
const CLITICS = /^(?:[cdjlmnst]|qu|jusqu|lorsqu|un|(?:de|a|ne|da|su)ll)'(?=[aeiouyhàâéèêîô])|(?:'(?:s|d|m|ll|re|ve))+$/gi;
const [LONGEST_QUERY, LONGEST_WORD, LONGEST_ENDING] = [300, 30, 3];
// What a Japanese verb's or adjective's last kana becomes when it is inflected.
const INFLECTIONS = {
  う: "わいえおっ",
  く: "かきけこいっ",
  ぐ: "がぎげごい",
  す: "さしせそ",
  つ: "たちてとっ",
  ぬ: "なにねのん",
  ぶ: "ばびべぼん",
  む: "まみめもん",
  る: "らりれろったてまな",
  い: ["く", "かっ", "けれ", "さ"],
};

let spellings;

// Maps from a spelling to the word that it is counted as, and from a word to its place.
function knownSpellings() {
  if (spellings) return spellings;
  const { forms, phrases, japanese } = data.queryRules;
  const words = [...data.words, ...phrases.flatMap((phrase) => phrase.slice(1))];
  const exact = new Map([...words.map((word) => [word, word]), ...forms]);
  const folded = new Map();
  const add = (spelling, word) => folded.has(spelling) || folded.set(spelling, word);
  for (const [spelling, word] of exact) add(fold(spelling), word);
  for (const word of japanese ? words.filter((word) => /\p{sc=Han}/u.test(word)) : []) {
    for (const ending of INFLECTIONS[word.at(-1)] ?? []) add(word.slice(0, -1) + ending, word);
    if (/\p{sc=Hiragana}る$/u.test(word)) add(word.slice(0, -1), word);
  }
  return (spellings = { exact, folded, places: new Map(data.words.map((word, w) => [word, w])) });
}

function counted(surface) {
  const { exact, folded } = knownSpellings();
  const word = exact.get(surface) ?? exact.get(surface.toLowerCase()) ?? folded.get(fold(surface));
  return word !== surface && data.queryRules.cased.includes(word) ? undefined : word; // `who` is not WHO
}

// The functions below give pieces: a surface, and the word that it is counted as, if the model has one.

// The cut that leaves fewest characters over, and then has fewest words. Lone kana are particles and endings.
function cutRun(run) {
  const letters = [...run];
  const best = [{ cost: 0, pieces: [] }];
  for (let end = 1; end <= letters.length; end++) {
    for (let start = Math.max(0, end - LONGEST_WORD); start < end; start++) {
      const surface = letters.slice(start, end).join("");
      // A word in katakana is not made of the shorter ones that it happens to hold, unless they leave nothing over.
      const isLoan = /^[\p{sc=Katakana}ー]+$/u.test(surface);
      const word = /^[\p{sc=Hiragana}\p{sc=Katakana}]$/u.test(surface) ? undefined : counted(surface);
      const cost = best[start].cost + (word ? 1 : isLoan ? 100 : 100 * (end - start));
      if (!best[end] || cost < best[end].cost) best[end] = { cost, pieces: [...best[start].pieces, [surface, word]] };
    }
  }
  return best.at(-1).pieces;
}

function cutWord(surface) {
  const bare = /^\p{L}\./u.test(surface) ? surface.replaceAll(".", "") : surface.replace(CLITICS, "");
  let word = counted(bare);
  const parts = bare.split(/['_-]/);
  if (!word && parts.length > 1) return parts.flatMap(cutWord); // the model lacks the compound, but may have its parts
  for (let n = 1; data.queryRules.lemmas && n <= LONGEST_ENDING && bare.length - n > 3; n++) word ??= counted(bare.slice(0, -n));
  return [[surface, word]];
}

function cutChunk(chunk) {
  const whole = counted(chunk); // a gene, an item or a user's own token may hold any character
  if (whole) return [[chunk, whole]];
  return chunk.split(RUN).flatMap((part, i) => (i % 2 ? cutRun(part) : (part.match(WORD) ?? []).flatMap(cutWord)));
}

// The places of a query's words and phrases, and the surfaces of the rest.
function cutQuery(query) {
  const text = query.slice(0, LONGEST_QUERY).normalize("NFKC").replace(/[’ʼ]/g, "'").replaceAll("‐", "-");
  const chunks = text.replace(/[\u00ad\u200d\u2060\ufeff\ufe0f]/g, "").split(/\s+/);
  const pieces = (counted(chunks.join("_")) ? [chunks.join("_")] : chunks).flatMap(cutChunk); // others' way to write a phrase
  const places = pieces.map(([, word]) => knownSpellings().places.get(word));
  const [words, taken] = [pieces.map(([surface, word]) => word ?? fold(surface)), new Set()];
  for (const [w, ...phrase] of data.queryRules.phrases) {
    words.forEach((_, start) => {
      if (!phrase.every((word, i) => words[start + i] === word && !taken.has(start + i))) return;
      phrase.forEach((_, i) => taken.add(start + i));
      places.fill(w, start, start + phrase.length);
    });
  }
  const rest = pieces.filter((_, i) => places[i] == null).map(([surface]) => surface);
  return { words: [...new Set(places.filter((w) => w != null))], rest };
}
