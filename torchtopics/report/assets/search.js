// Words: ranking a topic's, and finding one's topics.

// Widths, capitals and Latin accents do not matter to a search.
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize("NFC").toLowerCase().trim();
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

const findNames = (query) =>
  data.topics.flatMap((topic, k) => (`${k}` === fold(query) || fold(topic.label).includes(fold(query)) ? [k] : []));

// Pairs of a topic and its share of the word's uses, largest first.
function topicsOfWord(w) {
  const flat = data.wordTopics[w];
  return flat.flatMap((k, i) => (i % 2 ? [] : [[k, flat[i + 1] / 1000]]));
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
