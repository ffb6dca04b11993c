"""What the page needs to cut a query as the model cuts text, beside the words themselves.

A query is cut as the model cuts text: punctuation and possessives go, and phrases and base forms apply. Case, accents
and character width are ignored, except that `us` within a query is not `US`. One word finds the topics among which its
uses are divided, and a part of a word does so for the words that hold it. Several words find first the topics that
have them all, by the geometric mean of their shares of the words' uses. A hyphenated word that the model lacks is
searched by its parts.

The page holds no dictionary. It cuts Japanese and Chinese into the fewest words of the vocabulary, and knows the
regular endings of Japanese verbs and adjectives. For base forms it knows those in a sample of the documents, and
otherwise drops up to three last letters. A model with your own tokenizer is searched by these rules too.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchtopics.text import scripts
from torchtopics.text.cutting import GAP
from torchtopics.text.words import Pipeline

_FORMS = 20_000  # the commonest words of a sample, whose base forms are looked up


def query_rules(pipeline: Pipeline | None, words: Sequence[str], texts: Sequence[str] | None) -> dict[str, Any]:
    """The rules that lead to `words`.

    `forms` has pairs of a word and what it is counted as. `phrases` has a place in `words` and then the phrase's
    words, in the order in which they are taken. Nothing is told of words that were removed.
    """
    pipeline, places = pipeline or Pipeline(), {word: place for place, word in enumerate(words)}
    phrases = {parts: places[name] for parts, name in pipeline.phrases.items() if name in places}
    forms, wanted = dict(pipeline.forms), set(words).union(*phrases)
    if pipeline.lemmas and pipeline.source == "rules" and texts is not None:  # the page has no dictionary
        chunks = {chunk for text in scripts.sample(texts) for chunk in pipeline.chunks(text)}
        seen = Counter(word for chunk in sorted(chunks) for word in pipeline.cutter.words(chunk))
        forms |= {word: pipeline.base(word) for word, _ in seen.most_common(_FORMS) if word not in places}
    return {
        "forms": [(word, base) for word, base in forms.items() if base != word and base in wanted],
        "phrases": [[place, *(word for word in parts if word != GAP)] for parts, place in phrases.items()],
        "cased": sorted(pipeline.cased & wanted),
        "lemmas": pipeline.lemmas,
        "japanese": "ja" in pipeline.languages,
    }
