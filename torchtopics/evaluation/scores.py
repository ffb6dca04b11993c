"""A model's scores on documents that it has not seen."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from torchtopics.data import Corpus
from torchtopics.data.covariates import as_part
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError, warn, whole_number
from torchtopics.evaluation import ranking, words
from torchtopics.evaluation.bound import variational_bound
from torchtopics.evaluation.coherence import Cooccurrence
from torchtopics.evaluation.completion import Halves, halves, log_likelihood, word_chances
from torchtopics.evaluation.labels import label_codes, label_scores, without_labels
from torchtopics.evaluation.windows import sliding_windows
from torchtopics.fitted import Fitted
from torchtopics.formats.matrices import weigh
from torchtopics.ops import Counts, kernel_threads

_COUNTED_AT_ONCE = 1 << 23  # non-zeros. A larger corpus is moved into the model's columns a piece at a time.
_SAMPLED_DOCUMENTS = 20_000  # for the bound and the labels
_SAMPLED_USERS = 5_000  # each of whom is scored against every item


def evaluate(
    fitted: Fitted,
    data: Any,
    labels: Any = None,
    *,
    held_out: Any = None,
    reference: Any = None,
    n_words: int = 10,
    window: int | None = None,
    refine: bool = False,
) -> dict[str, float]:
    """Scores on documents that the model has not seen, by name. docs/evaluation.md describes each one.

    Given documents that it was fitted on, it warns. If they are that very corpus, and `validation_docs` kept some
    out of training, it predicts only those.

    Args:
        labels: The name of a column of `data`, or a label for each document.
        held_out: For a recommender, the items to predict for each user, whose history is in `data`. Users are matched
            by their ids, or else by position. Left out, half of each row of `data` is held out.
        reference: The documents in which coherence looks for the top words. Left out, they are `data`.
        n_words: How many top words of each topic count for coherence, diversity and exclusivity.
        window: For coherence, count pairs within this many words of a text, not within whole documents.
        refine: As in `transform`.
    """
    top = fitted.top_columns(whole_number("n_words", n_words, 2, 100))
    corpus = _opened(fitted, data)
    by_labels = {} if labels is None else _label_scores(fitted, corpus, labels, refine)
    pairs = _cooccurrence(fitted, corpus if reference is None else as_part(_opened(fitted, reference)), top, window)
    if held_out is None:
        unseen, n_held_out = _unseen(fitted, corpus)
        scores = completion_scores(fitted, unseen, refine) | _bound_scores(fitted, unseen)
        users = ranking.halved(_sampled_documents(fitted, unseen, _SAMPLED_USERS)[1])
        by_ranks, predicted = ranking.ranking_scores(fitted, [users], refine)[0], corpus
    else:
        predicted = _opened(fitted, held_out)
        blocks = partial(ranking.splits, fitted, corpus, predicted, ranking.paired_rows(corpus, predicted))
        by_ranks, n_held_out = ranking.ranking_scores(fitted, blocks(), refine)
        if not n_held_out:
            raise InputError("held_out has no item that the model knows and that is not in its user's history.")
        scores = _perplexities(fitted, _weighted(fitted, blocks()), refine)
    scores |= {
        "npmi": float(pairs.npmi().mean()),
        "umass": float(pairs.umass().mean()),
        "c_v": float(pairs.c_v().mean()),
        "diversity": words.diversity(top),
        "exclusivity": float(words.exclusivity(top, fitted.components).mean()),
    }
    about = {"out_of_vocabulary": _unknown_share(fitted, as_part(predicted)), "held_out_documents": n_held_out}
    return scores | by_labels | by_ranks | about


def _opened(fitted: Fitted, data: Any) -> Corpus:
    """In the model's columns, unless it is a large corpus: so read it in counted pieces, or by a sample."""
    return data if isinstance(data, Corpus) and data.counts.nnz > _COUNTED_AT_ONCE else fitted.corpus(data)


def _sampled_documents(fitted: Fitted, corpus: Corpus, size: int) -> tuple[np.ndarray, Corpus]:
    """The same random rows each time, or all of them, and their documents in the model's columns."""
    rows = np.sort(np.random.default_rng(0).choice(len(corpus), min(size, len(corpus)), replace=False))
    return rows, as_part(fitted.corpus(corpus if len(rows) == len(corpus) else corpus[rows]))


def _unseen(fitted: Fitted, corpus: Corpus) -> tuple[Corpus, int]:
    """The documents to predict, and how many of them are held out from training."""
    if corpus.fingerprint() != fitted.fingerprint:
        if not (seen := fitted.share_seen(_sampled_documents(fitted, corpus, _SAMPLED_DOCUMENTS)[1])):
            return corpus, len(corpus)
        warn(f"The model was fitted on about {seen:.0%} of these documents, so no score is held out.")
        return corpus, 0
    rows = fitted.validation_rows
    if len(rows):
        message = f"so perplexity and recommendations are scored on the {len(rows):,} that it held out"
    else:
        message = "so no score is held out, and perplexity will look too low. Score other documents"
    warn(f"These are the documents that the model was fitted on, {message}.")
    return as_part(corpus[rows]) if len(rows) else corpus, len(rows)


def completion_scores(fitted: Fitted, corpus: Corpus, refine: bool) -> dict[str, float]:
    """`perplexity`, and that of one topic on the same halves."""
    return _perplexities(fitted, halves(fitted, corpus), refine)


def _weighted(fitted: Fitted, blocks: Iterable[ranking.Split]) -> Iterator[Halves]:
    for had, wanted in blocks:
        yield fitted.documents(had).batch(range(len(had))), Counts.of(weigh(wanted, fitted.weighting))


def _perplexities(fitted: Fitted, pairs: Iterable[Halves], refine: bool) -> dict[str, float]:
    held_out = torch.zeros(fitted.lexicon.n_words, dtype=torch.float64)

    def counted() -> Iterator[Halves]:
        for pair in pairs:
            held_out.index_add_(0, pair[1].columns, pair[1].values.double())
            yield pair

    with kernel_threads():
        perplexity = math.exp(-log_likelihood(fitted.module, counted(), refine))
    baseline = math.exp(-float(held_out @ word_chances(fitted.module.topics.word_counts()).log() / held_out.sum()))
    return {"perplexity": perplexity, "baseline_perplexity": baseline}


def _bound_scores(fitted: Fitted, corpus: Corpus) -> dict[str, float]:
    if (prior := fitted.module.shared_prior()) is None or isinstance(fitted.covariates, Structure):
        return {}
    total = tokens = 0.0
    for batch in fitted.batches(_sampled_documents(fitted, corpus, _SAMPLED_DOCUMENTS)[1]):
        with kernel_threads():
            total += float(variational_bound(fitted.module.topics, prior, batch.to(fitted.module.device)).sum())
        tokens += float(batch.values.double().sum())
    return {"bound_perplexity": math.exp(-total / tokens)} if tokens else {}


def _unknown_share(fitted: Fitted, corpus: Corpus) -> float:
    known = unknown = 0.0
    for piece in fitted.pieces(corpus):
        known, unknown = known + float(piece.counts.data.sum(dtype=np.float64)), unknown + piece.unknown_tokens
    unknown = max(unknown, corpus.unknown_tokens)  # pieces of a corpus that is counted already report none
    return unknown / (known + unknown)


def _cooccurrence(fitted: Fitted, corpus: Corpus, top: np.ndarray, window: int | None) -> Cooccurrence:
    pairs = Cooccurrence(top)
    blocks: Iterator[Any] = (piece.counts for piece in fitted.pieces(corpus))
    if window is not None:
        if corpus.texts is None:
            raise InputError("A window needs the order of the words. Pass texts, or leave the window out.")
        blocks = sliding_windows(corpus.texts, fitted.lexicon, top, whole_number("window", window, 2))
    for block in blocks:
        pairs.add(block)
    return pairs


def _label_scores(fitted: Fitted, corpus: Corpus, labels: Any, refine: bool) -> dict[str, float]:
    rows, sample = _sampled_documents(fitted, corpus, _SAMPLED_DOCUMENTS)
    codes = label_codes(corpus, rows, labels)
    usable = (codes >= 0) & (np.diff(sample.counts.indptr) > 0)
    embeddings = fitted.embed(without_labels(sample, codes) if fitted.covariates else sample, refine)
    return label_scores(embeddings[usable], codes[usable])
