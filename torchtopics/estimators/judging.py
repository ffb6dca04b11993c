"""Scores and recommendations."""

import math
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from torchtopics.analysis.ranking import CUTOFF, best_items, precision_and_ndcg
from torchtopics.data import Corpus
from torchtopics.errors import DataWarning, InputError
from torchtopics.estimators import checks
from torchtopics.estimators.base import BaseTopicEstimator
from torchtopics.estimators.reading import as_batch
from torchtopics.evaluation import words
from torchtopics.evaluation.bound import variational_bound
from torchtopics.evaluation.coherence import Cooccurrence, npmi
from torchtopics.evaluation.completion import Halves, halve, log_likelihood
from torchtopics.evaluation.labels import label_codes, label_scores
from torchtopics.evaluation.selection import Selection, search, split
from torchtopics.evaluation.windows import sliding_windows
from torchtopics.formats.columns import unique_names
from torchtopics.models.admixture import Admixture
from torchtopics.models.gamma_poisson import GammaPoissonModel
from torchtopics.models.lda import LDAModel
from torchtopics.ops import Counts, kernel_threads

_COUNTED_AT_ONCE = 1 << 23  # non-zeros. A larger corpus is moved into the model's columns a piece at a time.
_SAMPLED_DOCUMENTS = 20_000  # for the bound and the labels
_SAMPLED_USERS = 5_000  # each of whom is scored against every item


class Judging(BaseTopicEstimator):
    """Scores and recommendations."""

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        reference: Any = None,
        n_words: int = 10,
        window: int | None = None,
        refine: bool = False,
    ) -> dict[str, float]:
        """Scores on documents that the model has not seen, by name. docs/evaluation.md describes each one.

        Given the very documents that it was fitted on, it warns, and predicts only its validation documents, if any.

        Args:
            labels: The name of a column of `data`, or a label for each document.
            reference: The documents in which coherence looks for the top words. Left out, they are `data`.
            n_words: How many top words of each topic count for coherence, diversity and exclusivity.
            window: For coherence, count pairs within this many words of a text, not within whole documents.
            refine: As in `transform`.
        """
        top = self._module.topics.top_words(checks.whole_number("n_words", n_words, 2, 100)).numpy(force=True)
        corpus = self._opened(data)
        by_labels = {} if labels is None else self._label_scores(corpus, labels, refine)
        pairs = self._cooccurrence(corpus if reference is None else self._opened(reference), top, window)
        unseen, n_held_out = self._unseen(corpus)
        scores = self._completion_scores(unseen, refine) | self._bound_scores(unseen)
        scores |= {
            "npmi": float(pairs.npmi().mean()),
            "umass": float(pairs.umass().mean()),
            "c_v": float(pairs.c_v().mean()),
            "diversity": words.diversity(top),
            "exclusivity": float(words.exclusivity(top, self.components_).mean()),
        }
        about = {"out_of_vocabulary": self._unknown_share(corpus), "held_out_documents": n_held_out}
        return scores | by_labels | self._ranking_scores(unseen, refine) | about

    def select(self, data: Any, n_topics: Iterable[int] = (5, 10, 20, 40, 80), progress: bool = False) -> Selection:
        """Fit copies of this estimator with each of `n_topics` on one split, and recommend one. It stays as it is."""
        wanted = n_topics if isinstance(n_topics, Iterable) else [n_topics]
        sizes = sorted({checks.whole_number("n_topics", size, 1, checks.MAX_TOPICS) for size in wanted})
        if len(sizes) < 2:
            raise InputError("Give at least two different numbers of topics to choose from, such as 10, 20 and 50.")
        seed = checks.seed_of(self.random_state)
        train, test = split(self._training_corpus(data), seed)

        def fit(size: int, attempt: int) -> dict[str, float]:
            model = clone(self).set_params(n_topics=size, random_state=seed + attempt, log_dir=None, validation_docs=0)
            began = time.perf_counter()
            top = model.fit(train).module_.topics.top_words(10).numpy(force=True)
            seconds = time.perf_counter() - began
            coherence = float(npmi(top, train.counts).mean())
            scores = model._completion_scores(test, refine=False)
            return scores | {"npmi": coherence, "diversity": words.diversity(top), "seconds": seconds}

        return search(sizes, fit, progress)

    def recommend(self, rows: Any, n: int = 10) -> pd.DataFrame:
        """For each row of counts, the `n` items of highest predicted rate that are zero in it.

        The columns are `row`, `rank` (from 1), `item` and `rate`, and then the rows' ids if they have any. A rate is
        an entry of `transform(rows) @ components_`. Items of a matrix with no vocabulary go by their numbers.
        """
        n = checks.whole_number("n", n, 1)
        corpus = self._corpus(as_batch(self, rows))
        self._warn_of_empty(corpus.counts)
        topics, parts = self.module_.topics.mean(), []
        for piece in self._counted_pieces(corpus):
            parts.append(best_items(torch.from_numpy(self._embed(piece.counts)), topics, piece.counts, n))
        rates, items = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
        row, place = (rates >= 0).nonzero()
        item = items[row, place]
        if self.lexicon_.vocabulary is not None:
            item = np.array(self.vocabulary_, object)[item]
        table = pd.DataFrame({"row": row, "rank": place + 1, "item": item, "rate": rates[row, place]})
        if corpus.id_column != "id" or not np.array_equal(corpus.ids, np.arange(len(corpus))):
            table[unique_names([corpus.id_column], list(table))[0]] = corpus.ids.array[row]
        return table

    def _opened(self, data: Any) -> Corpus:
        """In the model's columns, unless it is a large corpus: so read it in counted pieces, or by a sample."""
        return data if isinstance(data, Corpus) and data.counts.nnz > _COUNTED_AT_ONCE else self._corpus(data)

    def _sampled_documents(self, corpus: Corpus, size: int) -> tuple[np.ndarray, Corpus]:
        """The same random rows each time, or all of them, and their documents in the model's columns."""
        rows = np.sort(np.random.default_rng(0).choice(len(corpus), min(size, len(corpus)), replace=False))
        return rows, self._corpus(corpus if len(rows) == len(corpus) else corpus[rows])

    def _unseen(self, corpus: Corpus) -> tuple[Corpus, int]:
        """The documents to predict, and how many of them are held out from training."""
        if corpus.fingerprint() != self.fingerprint_:
            return corpus, len(corpus)
        rows = self.validation_rows_
        if len(rows):
            message = f"so perplexity and recommendations are scored on the {len(rows):,} that it held out"
        else:
            message = "so no score is held out, and perplexity will look too low. Score other documents"
        warnings.warn(f"These are the documents that the model was fitted on, {message}.", DataWarning, stacklevel=3)
        return corpus[rows] if len(rows) else corpus, len(rows)

    def _word_chances(self) -> torch.Tensor:
        """(V,) the one-topic model: the training frequencies, which the topics' counts add up to, smoothed."""
        topics = self.module_.topics
        # An admixture's extra prior is its seeds, but naive Bayes keeps its labelled documents' counts there.
        seeds = topics.extra_prior.sum(1) if isinstance(self.module_, Admixture) else 0
        counts = (topics.pseudo_counts.sum(1) - topics.n_topics * topics.prior - seeds).clamp_min(0).cpu().double()
        counts += min(0.5, float(counts.mean()) / 10)
        return counts / counts.sum()

    def _completion_scores(self, corpus: Corpus, refine: bool) -> dict[str, float]:
        """`perplexity`, and that of one topic on the same halves."""
        held_out = torch.zeros(self.n_features_in_, dtype=torch.float64)

        def halves() -> Iterator[Halves]:
            for pair in self._halves(corpus):
                held_out.index_add_(0, pair[1].columns, pair[1].values.double())
                yield pair

        with kernel_threads():
            perplexity = math.exp(-log_likelihood(self.module_, halves(), refine))
        baseline = math.exp(-float(held_out @ self._word_chances().log() / held_out.sum()))
        return {"perplexity": perplexity, "baseline_perplexity": baseline}

    def _bound_scores(self, corpus: Corpus) -> dict[str, float]:
        module = self.module_
        if not isinstance(module, LDAModel | GammaPoissonModel):
            return {}
        total = tokens = 0.0
        for block in self._blocks(self._sampled_documents(corpus, _SAMPLED_DOCUMENTS)[1].counts):
            with kernel_threads():
                total += float(variational_bound(module, Counts.of(block).to(module.device)).sum())
            tokens += float(block.data.sum(dtype=np.float64))
        return {"bound_perplexity": math.exp(-total / tokens)} if tokens else {}

    def _unknown_share(self, corpus: Corpus) -> float:
        known = unknown = 0.0
        for piece in self._counted_pieces(corpus):
            known, unknown = known + float(piece.counts.data.sum(dtype=np.float64)), unknown + piece.unknown_tokens
        unknown = max(unknown, corpus.unknown_tokens)  # pieces of a corpus that is counted already report none
        return unknown / (known + unknown)

    def _cooccurrence(self, corpus: Corpus, top: np.ndarray, window: int | None) -> Cooccurrence:
        pairs = Cooccurrence(top)
        blocks: Iterator[Any] = (piece.counts for piece in self._counted_pieces(corpus))
        if window is not None:
            if corpus.texts is None:
                raise InputError("A window needs the order of the words. Pass texts, or leave the window out.")
            blocks = sliding_windows(corpus.texts, self.lexicon_, top, checks.whole_number("window", window, 2))
        for block in blocks:
            pairs.add(block)
        return pairs

    def _label_scores(self, corpus: Corpus, labels: Any, refine: bool) -> dict[str, float]:
        rows, sample = self._sampled_documents(corpus, _SAMPLED_DOCUMENTS)
        codes = label_codes(corpus, rows, labels)
        usable = (codes >= 0) & (np.diff(sample.counts.indptr) > 0)
        return label_scores(self._embed(sample.counts, refine)[usable], codes[usable])

    def _ranking_scores(self, corpus: Corpus, refine: bool) -> dict[str, float]:
        """Half of each row's items are held out whole, under any weighting: a user has had an item or has not."""
        counts = self._sampled_documents(corpus, _SAMPLED_USERS)[1].counts
        had, wanted = (half.to_scipy() for half in halve(counts, "given", np.random.default_rng(0)))
        users = np.flatnonzero((np.diff(had.indptr) > 0) & (np.diff(wanted.indptr) > 0))
        if not len(users):
            return {}
        had, wanted = had[users], wanted[users]
        scores: dict[str, float] = {}
        for name, embeddings, topics in (
            ("", torch.from_numpy(self._embed(had, refine)), self.module_.topics.mean()),
            ("popular_", torch.ones(len(users), 1), self._word_chances()[None].float()),
        ):
            precision, ndcg = precision_and_ndcg(best_items(embeddings, topics, had, CUTOFF)[1].numpy(), wanted)
            scores |= {f"{name}precision_at_{CUTOFF}": precision, f"{name}ndcg_at_{CUTOFF}": ndcg}
        return scores
