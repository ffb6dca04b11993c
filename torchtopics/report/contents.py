"""What the report says of a fitted estimator and its corpus, as plain values for the template."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from torchtopics.analysis.tree import topic_tree
from torchtopics.data import Corpus
from torchtopics.errors import InputError
from torchtopics.evaluation.advice import effort_advice
from torchtopics.evaluation.coherence import npmi
from torchtopics.evaluation.scores import evaluate
from torchtopics.evaluation.words import diversity, exclusivity
from torchtopics.fitted import Fitted
from torchtopics.models.ranking import is_given
from torchtopics.report import vocabulary
from torchtopics.report.breakdowns import breakdowns
from torchtopics.report.columns import partners, wordings
from torchtopics.report.documents import Cards, find_top_documents
from torchtopics.report.intervals import Intervals
from torchtopics.report.layout import MAX_MAPPED, TopicMap, topic_map
from torchtopics.report.queries import query_rules

# How many of a topic's top words are scored, sought in an excerpt, and compared for the map.
_SCORED_WORDS, _EXCERPT_WORDS, _MAPPED_WORDS = 10, 25, 100
_SCORED_DOCUMENTS = 1000  # of a corpus that the model was not fitted on
_CURVE_POINTS = 200
_MOST_IN_TREE = 1000  # topics; its time grows faster than their square
_TYPICAL = "It is underlined if that topic has a third or more of all its uses."

Score = tuple[str, str, str]
"""A name, a value, and what it means."""


def contents(
    fitted: Fitted,
    corpus: Corpus | None,
    title: str,
    text: bool,
    groups: pd.DataFrame,
    intervals: Intervals | None,
) -> dict[str, Any]:
    """The template's values. Those under `data` go to the page's script. `groups` is from `breakdowns.groups_of`."""
    phi, shares, unit = np.ascontiguousarray(fitted.components), fitted.token_shares, fitted.unit
    frequencies, top = shares @ phi, fitted.top_columns(_MAPPED_WORDS)
    shown = vocabulary.slider_words(phi, frequencies)
    searchable = vocabulary.searchable_words(frequencies, shown)
    places = {column: place for place, column in enumerate(searchable.tolist())}
    top_words = [[fitted.vocabulary[v] for v in row] for row in fitted.telling_columns(_EXCERPT_WORDS).tolist()]
    layout, top = topic_map(phi[:, np.unique(top)], shares), top[:, :_SCORED_WORDS]

    topics = _topics(fitted, layout, exclusivity(top, phi), top_words)
    for k, (topic, columns) in enumerate(zip(topics, shown, strict=True)):
        topic["words"] = [places[column] for column in columns.tolist()]
        topic["probabilities"] = _rounded(phi[k, columns] + 1e-30, 5)
        topic["uses"] = _rounded((phi[k, columns] + 1e-30) * shares[k] / (frequencies[columns] + 1e-15), 5)
    coherence = None
    if corpus is not None:
        coherence, found = npmi(top, corpus.counts), find_top_documents(fitted, corpus)
        cards = Cards(fitted, corpus, sorted(set().union(*found.rows)), groups, text, places)
        for k, topic in enumerate(topics):
            topic |= {"npmi": round(float(coherence[k]), 4), "leads": int(found.leads[k])}
            topic["documents"] = [cards.card(row, k, top_words[k]) for row in found.rows[k]]
    words = [fitted.vocabulary[v] for v in searchable.tolist()]
    if intervals is not None:
        _add_intervals(topics, words, [[] for _ in topics] if corpus is None else found.rows, intervals)

    n_topics, n_words = phi.shape
    mapped = f" Only the {MAX_MAPPED:,} largest are shown." if n_topics > MAX_MAPPED else ""
    pipeline = fitted.lexicon.pipeline
    data = {
        "topics": topics,
        "words": words,
        "wordTopics": vocabulary.topics_of_words(phi, shares, searchable),
        "queryRules": query_rules(pipeline, words, corpus.texts if corpus else None),
        "tree": _tree(fitted) if n_topics <= _MOST_IN_TREE else None,
        "key": _key(fitted),
        "groups": breakdowns(fitted, corpus, groups) if corpus else [],
        "wordings": wordings(fitted),
        "partners": partners(fitted),
        "curves": _curves(fitted.history),
        "unit": unit,
        "hasScores": fitted.module.has_scores,
        "language": pipeline.language if pipeline and pipeline.language != "none" else None,
        "shownWords": vocabulary.SHOWN_WORDS,
        "mapNote": f"Area is share of the training {unit}. Neighbours, and topics of one colour, favour the same "
        f"words; long distances mean little. The most similar are dashed.{mapped}",
        "searchNote": "It may be a stop word, or too rare or too common to have been kept."
        if len(searchable) == n_words
        else f"The search knows the commonest {len(searchable):,} of the model’s {n_words:,} words.",
    }
    sizes = [_count(n_topics, "topic"), *([_count(len(corpus), "document")] if corpus else [])]
    return {
        "title": title,
        "headline": [fitted.kind, *sizes, f"a vocabulary of {n_words:,}"],
        "unit": unit,
        "slider_step": vocabulary.SLIDER_STEP,
        "rows": list(zip(fitted.topic_names, shares, (row[:_SCORED_WORDS] for row in top_words), strict=True)),
        "intervals_note": intervals and _intervals_note(intervals),
        "documents_note": _documents_note(fitted, corpus, text),
        "scores": [*_held_out_scores(fitted, corpus), *_word_scores(phi, top, coherence), *_search_scores(fitted)],
        **_corpus_summary(fitted, corpus, text),
        "data": data,
    }


def _topics(
    fitted: Fitted, layout: TopicMap, exclusive: np.ndarray, top_words: list[list[str]]
) -> list[dict[str, Any]]:
    topics, chances = [], fitted.recurrence
    for k, (name, default, words) in enumerate(zip(fitted.topic_names, fitted.default_names, top_words, strict=True)):
        named, circle = is_given(name, default), layout.circles[k]
        topics.append(
            {
                "name": name,
                "named": named,
                "label": name if named else ", ".join(words[:3]),
                "preview": ", ".join(words[0 if named else 3 : _SCORED_WORDS]),
                "share": float(fitted.token_shares[k]),
                "recurrence": None if np.isnan(chances[k]) else round(float(chances[k]), 2),
                "exclusivity": round(float(exclusive[k]), 4),
                "circle": None if np.isnan(circle[0]) else circle.round(5).tolist(),
                "family": int(layout.families[k]),
                "similar": layout.similar[k],
            }
        )
    return topics


def _tree(fitted: Fitted) -> list[tuple[int, int, float]]:
    tree = topic_tree(fitted)
    return list(zip(tree["left"].tolist(), tree["right"].tolist(), _rounded(tree["height"], 4), strict=True))


def _key(fitted: Fitted) -> str:
    """Under which a browser keeps a reader's names. Every report of one model has the same."""
    facts = ascii([fitted.fingerprint, fitted.topic_names, _rounded(fitted.token_shares, 3)])
    return f"torchtopics-names-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def _add_intervals(topics: list[dict[str, Any]], words: list[str], rows: list[list[int]], sampled: Intervals) -> None:
    """Give each topic's words, and its documents at `rows`, the ends of their intervals where the tables have them."""

    def ends(table: pd.DataFrame, key: str, wanted: list[list[Any]]) -> dict[tuple[int, Any], list[float]]:
        pairs = [(k, item) for k, items in enumerate(wanted) for item in items]
        lines = table[pd.MultiIndex.from_frame(table[["topic", key]]).isin(pairs)] if pairs else table[:0]
        return {
            (k, item): _rounded(both, 4) for k, item, *both in lines[["topic", key, "low", "high"]].to_numpy(object)
        }

    shown = [[words[place] for place in topic["words"]] for topic in topics]
    of_words, of_documents = ends(sampled.topic_words, "word", shown), ends(sampled.doc_topics, "row", rows)
    for k, topic in enumerate(topics):
        topic["intervals"] = [of_words.get((k, word)) for word in shown[k]]
        for row, card in zip(rows[k], topic.get("documents", ()), strict=True):
            card["interval"] = of_documents.get((k, row))


def _intervals_note(sampled: Intervals) -> str:
    note = f"Lines are {sampled.summary['level']:.0%} intervals from the sampler, and bars are the fitted model."
    if doubtful := sampled.summary["doubtful_topics"]:
        note += f" The chains have not converged for topics {', '.join(map(str, doubtful))}, whose intervals are rough."
    return note


def _held_out_scores(fitted: Fitted, corpus: Corpus | None) -> list[Score]:
    scores, last = dict[str, float](), fitted.history[-1] if fitted.history else {}
    rows, where = fitted.validation_rows, f"{_count(len(fitted.validation_rows), 'document')} held out of training"
    if corpus is not None and corpus.fingerprint() != fitted.fingerprint:
        rows = np.arange(0, len(corpus), -(-len(corpus) // _SCORED_DOCUMENTS))
        rows = rows if fitted.seen and not fitted.share_seen(corpus) else rows[:0]
        where = f"{_count(len(rows), 'document')} of this corpus, which the model has not seen"
    if corpus is not None and len(rows):
        with suppress(InputError):  # they have too few words to hold any out
            scores = evaluate(fitted, replace(corpus, texts=None)[rows])
    elif "perplexity/validation" in last:
        names = {"perplexity": "perplexity/validation", "baseline_perplexity": "perplexity/one_topic"}
        scores = {name: last[key] for name, key in names.items() if key in last}
        where = "documents that were set aside until training had ended"
    if not scores:
        return [("Held-out perplexity", "none", "It needs documents that were held out of training.")]
    meaning = f"In predicting half of a document from its other half, on {where}. Lower is better."
    if "baseline_perplexity" in scores:
        meaning += f" With one topic it is {_perplexity(scores['baseline_perplexity'])}."
    lines = [("Held-out perplexity", _perplexity(scores["perplexity"]), meaning)]
    if fitted.weighting == "binary" and "precision_at_10" in scores:
        popular = scores["popular_precision_at_10"]
        meaning = (
            f"The share of 10 recommended items that the row turns out to have. The most popular get {popular:.3f}."
        )
        lines.append(("Precision at 10", f"{scores['precision_at_10']:.3f}", meaning))
    return lines


def _word_scores(phi: np.ndarray, top: np.ndarray, coherence: np.ndarray | None) -> list[Score]:
    words = f"top {top.shape[1]} words"
    together = f"How often a topic’s {words} occur in the same documents, from −1 to 1. Chance gives 0."
    owned = f"How much of each of its {words} a topic has to itself, from 0 to 1."
    return [
        *([] if coherence is None else [("Coherence (NPMI)", f"{coherence.mean():.3f}", together)]),
        ("Diversity", f"{diversity(top):.2f}", f"The share of all topics’ {words} that are distinct."),
        ("Exclusivity", f"{exclusivity(top, phi).mean():.2f}", owned),
    ]


def _search_scores(fitted: Fitted) -> list[Score]:
    chosen = [("Number of topics", f"{fitted.n_topics:,}", fitted.reason)] if fitted.reason else []
    chance = fitted.recurrence.mean()
    return chosen if np.isnan(chance) else [("Recurrence", f"{chance:.0%}", effort_advice(fitted)), *chosen]


def _curves(history: Sequence[dict[str, float]]) -> list[dict[str, Any]]:
    history = history[:: -(1 + len(history) // _CURVE_POINTS)][::-1]
    curves = []
    for kind, title in (("elbo", "ELBO per token"), ("perplexity", "Perplexity")):
        lines = []
        for key, name in ((f"{kind}/train", "training"), (f"{kind}/validation", "held out")):
            if logged := [figures for figures in history if np.isfinite(figures.get(key, np.nan))]:
                values = _rounded([figures[key] for figures in logged], 5)
                lines.append({"name": name, "x": [figures["step"] for figures in logged], "y": values})
        if lines:
            curves.append({"title": title, "lines": lines})
    return curves


def _documents_note(fitted: Fitted, corpus: Corpus | None, text: bool) -> str:
    if corpus is None:
        return "This report was made without the documents."
    ranking = (
        f"Ranked by score: about how many of the document’s {fitted.unit} belong to this topic."
        if fitted.module.has_scores
        else "Ranked by this topic’s share of the document."
    ) + " Copies are shown once."
    if not text:
        return f"{ranking} Their text was left out of this report."
    shown = "These are each one’s commonest words" if corpus.texts is None else "These are excerpts"
    return f"{ranking} {shown}, and a word has the colour of its likeliest topic there. " + _TYPICAL


def _corpus_summary(fitted: Fitted, corpus: Corpus | None, text: bool) -> dict[str, Any]:
    facts = {"Vocabulary": f"{fitted.lexicon.n_words:,}", "Weighting": fitted.weighting}
    removed: dict[str, list[str]] = {}
    if corpus is None:
        return {"corpus": facts, "removed": removed, "notes": ["This report was made without the documents."]}
    summary = corpus.summary()
    facts = {"Documents": f"{summary.documents:,}", "Tokens": f"{summary.tokens:,}"} | facts
    facts |= {"Empty documents": f"{summary.empty:,}", "Exact duplicates": f"{summary.duplicates:,}"}
    notes = []
    if corpus.fingerprint() != fitted.fingerprint:
        unknown = corpus.unknown_tokens / max(1, corpus.unknown_tokens + summary.tokens)
        facts["Tokens outside the vocabulary"] = f"{unknown:.1%}"
        notes.append("These are not the documents that the model was fitted on. The topics’ shares are from training.")
    # A word that is rare or overlong could give a document away.
    for word, _, reason in summary.removed if text else []:
        removed.setdefault(reason, []).append(word if len(word) <= 30 else word[:30] + "…")
    return {"corpus": facts, "removed": removed, "notes": notes}


def _perplexity(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _rounded(values: Any, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.asarray(values).tolist()]
