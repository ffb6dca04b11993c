// Words: ranking a topic's, and finding one's topics.

let foldedWords;

// The word itself, then words that begin with the query, then those that hold it. The list is commonest first.
function findWords(query, limit) {
  foldedWords ??= data.words.map(fold);
  const folded = fold(query);
  const tiers = [[], [], [], []];
  foldedWords.forEach((word, w) => {
    const at = word.indexOf(folded);
    if (at >= 0) tiers[data.words[w] === query.trim() ? 0 : word === folded ? 1 : at === 0 ? 2 : 3].push(w);
  });
  return tiers.flat().slice(0, limit);
}

const lettersOf = (text) => fold(text).replace(/[^\p{L}\p{M}\p{N}]+/gu, " ").trim() || fold(text);

// The topics that go by the query, as the page shows them or as the model names them.
function wholeNames(query) {
  const letters = lettersOf(query);
  const has = ({ label, name }, k) => [label, name, `${k} ${label}`].some((text) => lettersOf(text) === letters);
  return data.topics.flatMap((topic, k) => (has(topic, k) ? [k] : []));
}

function findNames(query) {
  const [whole, folded] = [wholeNames(query), fold(query)];
  if (whole.length) return whole;
  return data.topics.flatMap((topic, k) => (`${k}` === folded || fold(topic.label).includes(folded) ? [k] : []));
}

// What a query may stand for, likeliest first: each reading is a list of words, or null for the topics' names.
function readQuery(query) {
  const [found, { words, rest }] = [findWords(query, 8), cutQuery(query)];
  const exact = found.length > 0 && fold(data.words[found[0]]) === fold(query);
  // A word that is still being typed goes by its beginning.
  const isTyped = (w) => rest.length === 1 && fold(data.words[w]).startsWith(fold(query));
  const cut = !exact && words.length && !found.some(isTyped) ? words : [];
  const begun = !found.length && !cut.length && rest.length ? findWords(rest.at(-1), 8) : [];
  const singles = [...new Set([...cut, ...found, ...begun.filter((w) => fold(data.words[w]).startsWith(fold(rest.at(-1))))])];
  const readings = [...(cut.length > 1 ? [cut] : []), ...singles.slice(0, 8).map((w) => [w])];
  const isWhole = wholeNames(query).length > 0;
  if (isWhole || findNames(query).some((k) => `${k}` === fold(query) || data.topics[k].named)) {
    readings.splice(exact && !isWhole ? readings.length : 0, 0, null);
  }
  return { readings, left: cut.length ? rest : [] };
}

// Pairs of a topic and its share of the word's uses, largest first.
function topicsOfWord(w) {
  const flat = data.wordTopics[w];
  return flat.flatMap((k, i) => (i % 2 ? [] : [[k, flat[i + 1] / 1000]]));
}

// Each topic that has some of the words, with the geometric mean of its shares of their uses, and those that it lacks.
// The topics that lack fewest come first.
function topicsOfWords(words) {
  const shares = words.map((w) => new Map(topicsOfWord(w)));
  if (words.length > 1) {
    // A common word may be among a topic's top words, and yet be used far more elsewhere.
    data.topics.forEach((topic, k) =>
      words.forEach((w, i) => {
        const at = topic.words.indexOf(w);
        if (at >= 0 && topic.uses[at] >= topic.share) shares[i].set(k, topic.uses[at]);
      }),
    );
  }
  const row = (k) => {
    const held = shares.filter((share) => share.has(k));
    const mean = held.reduce((product, share) => product * share.get(k) ** (1 / held.length), 1);
    return [k, mean, words.filter((_, i) => !shares[i].has(k))];
  };
  return [...new Set(shares.flatMap((share) => [...share.keys()]))].map(row).sort((a, b) => a[2].length - b[2].length || b[1] - a[1]);
}

function rankedWords(topic, weight) {
  const words = topic.words.map((w, i) => {
    const [probability, uses] = [topic.probabilities[i], topic.uses[i]];
    // Within a topic, a word's lift is in proportion to the topic's share of its uses.
    const relevance = weight * Math.log(probability) + (1 - weight) * Math.log(uses);
    return { w, probability, uses, relevance, interval: topic.intervals?.[i] };
  });
  return words.sort((a, b) => b.relevance - a.relevance).slice(0, data.shownWords);
}
