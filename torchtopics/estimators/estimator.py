"""The estimator: arguments in, and every question passed on to a function of the fitted record."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.base import clone
from tqdm import tqdm

from torchtopics.analysis import documents, groups, recommending, tree
from torchtopics.analysis.stability import SAME_TOPIC, stability
from torchtopics.checkpoints import Checkpoint
from torchtopics.data import Corpus
from torchtopics.errors import InputError, positive_number, warn, whole_number
from torchtopics.estimators.base import DocumentEstimator, from_record, on_record
from torchtopics.estimators.components import Components, refuse
from torchtopics.estimators.fitting import Fitting, demands
from torchtopics.estimators.revisions import Growth, Refinement
from torchtopics.evaluation import advice, scores, selection, words
from torchtopics.evaluation.completion import halves, log_likelihood
from torchtopics.fitted import Fitted
from torchtopics.inference.batches import on_card
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.revival import in_use
from torchtopics.inference.trainer import Callback
from torchtopics.models.base import TopicModel
from torchtopics.models.embedder import Embedder
from torchtopics.models.randomness import seed_of
from torchtopics.models.topics import MAX_TOPICS
from torchtopics.ops import device_of, fork_safe, kernel_threads
from torchtopics.posterior import simulation
from torchtopics.report import views
from torchtopics.report.dendrogram import plot_topic_tree
from torchtopics.saving import save

_PER_CALL = ("effort", "random_state", "validation_docs", "unlabelled")  # all that `partial_fit` reads anew


def fitted_prior(name: str) -> Any:
    return property(lambda self: self.record.prior(name))


@dataclass(repr=False, eq=False)
class TopicEstimator(DocumentEstimator[Fitted]):
    """A subclass names its `module_class`, and adds its own arguments as fields. See docs/reference.md."""

    module_class: ClassVar[type[TopicModel]]

    n_topics: int | Literal["auto"] = 20
    _: KW_ONLY
    topic_word_prior: Any = None
    validation_docs: int | None = None

    components_ = property(lambda self: Components.of(self.record.components), refuse)
    topic_recurrence_ = from_record("recurrence")
    n_topics_ = from_record("n_topics")
    n_topics_reason_ = from_record("reason")
    effort_advice_ = property(on_record(advice.effort_advice))
    token_shares_ = from_record("token_shares")
    fingerprint_ = from_record("fingerprint")
    validation_rows_ = from_record("validation_rows")
    unknown_tokens_ = from_record("unknown_tokens")
    new_words_ = from_record("new_words")
    new_topics_ = from_record("new_topics")
    module_ = from_record("module")
    pyro_model = from_record("module.model")
    pyro_guide = from_record("module.whole_guide")
    topic_word_prior_ = fitted_prior("topics.prior")

    top_words = on_record(words.top_words)
    top_documents = on_record(documents.top_documents)
    similar = on_record(documents.similar)
    word_topics = on_record(documents.word_topics)
    doc_posterior = on_record(documents.doc_posterior)
    cluster = on_record(documents.cluster)
    recommend = on_record(recommending.recommend)
    topic_shares = on_record(groups.topic_shares)
    topic_effects = on_record(groups.topic_effects)
    topic_tree = on_record(tree.topic_tree)
    cut_topic_tree = on_record(tree.cut_topic_tree)
    plot_topic_tree = on_record(plot_topic_tree)
    evaluate = on_record(scores.evaluate)
    simulate = on_record(simulation.simulate)
    predictive_check = on_record(simulation.predictive_check)
    report = on_record(views.report)
    plot_top_words = on_record(views.plot_top_words)
    plot_shares = on_record(views.plot_shares)
    plot_elbo = on_record(views.plot_elbo)
    plot_topic_shares = on_record(views.plot_topic_shares)
    plot_topic_effects = on_record(views.plot_topic_effects)
    to_pyldavis = on_record(views.to_pyldavis)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        callbacks: Sequence[Callback] = (),
        checkpoint: Checkpoint | str | os.PathLike[str] | None = None,
        ranks: Ranks = ALONE,
    ) -> Self:
        """Fit to texts, lists of tokens, a count matrix (documents x V) or a `Corpus`.

        Args:
            callbacks: Each is called after every step.
            checkpoint: A file that keeps the run's state. If it exists, training goes on from it.
            ranks: The processes that fit together, from `torchtopics.inference.ranks.join`.
        """
        self.record_ = self.fitting(self._corpus_to_fit(X, checkpoint, ranks), y).run(callbacks, checkpoint, ranks)
        return self

    @fork_safe()
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        new_topics: int | Literal["auto"] = 0,
        new_words: bool = True,
        half_life: float | None = None,
        **options: Any,
    ) -> Self:
        """Add new documents to the model, or `fit` if there is none yet. The `options` are `fit`'s.

        The topics keep their numbers and names. `new_words_` and `new_topics_` are those that were added, and
        `unknown_tokens_` is the number of tokens that were left out. See docs/fit.md.

        Args:
            new_topics: How many topics to add at the end, or "auto" for one for each new theme.
            new_words: Whether the vocabulary takes in the words that pass its frequency limits in these documents.
            half_life: After this many new documents, the earlier ones count for half. Left out, none fade.
        """
        growth = Growth(new_topics, half_life)
        if not hasattr(self, "record_"):
            return self.fit(X, y, **options)
        corpus = self.added_corpus(X, growth, new_words)
        self.record_ = replace(self.fitting(corpus, y, self.record), revision=growth).run(**options)
        return self

    def added_corpus(self, data: Any, growth: Growth, new_words: bool) -> Corpus:
        """The data of `partial_fit`, in the columns that the model will then have."""
        corpus = growth.corpus(self.record, data) if new_words else self.record.corpus(data)
        if not corpus.counts.nnz:
            raise InputError("These documents have none of the model's words, so there is nothing to add.")
        if unknown := corpus.unknown_tokens:
            total = unknown + corpus.counts.data.sum(dtype=np.float64)
            warn(f"{unknown:,} of {total:,.0f} tokens ({unknown / total:.1%}) are outside the model's vocabulary.")
        return corpus

    def merge_topics(self, topics: Iterable[Any], data: Any) -> Self:
        """A new model, settled on the data, in which some topics are one. It takes the first one's place.

        `topics` are numbers or names, or several lists of them, as `cut_topic_tree` gives.
        """
        given = list(topics) if pd.api.types.is_list_like(topics) else [topics]
        if given and all(map(pd.api.types.is_list_like, given)):
            return self.refined(Refinement.of(self.record, merge=given), data)
        if len(self.record.topic_numbers(given, ())) < 2:
            raise InputError("merge_topics needs two topics or more, such as [3, 7].")
        return self.refined(Refinement.of(self.record, merge=[given]), data)

    def split_topic(self, topic: int | str, data: Any) -> Self:
        """A new model, settled on the data, in which a topic is two. The smaller goes at the end."""
        return self.refined(Refinement.of(self.record, split=self.record.topic_number(topic)), data)

    def drop_topics(self, topics: Any, data: Any) -> Self:
        """A new model, settled on the data, without some topics. The others share their tokens."""
        return self.refined(Refinement.of(self.record, drop=self.record.topic_numbers(topics, ())), data)

    @fork_safe()
    def refined(self, refinement: Refinement, data: Any) -> Self:
        """The work of those three. Documents that were kept out of this model's training stay out."""
        old, corpus = self.record, self.record.corpus(data)
        if not corpus.counts.nnz:
            raise InputError("These documents have none of the model's words. Pass those that it was fitted on.")
        new = clone(self).set_params(**self._as_fitted(), log_dir=None)
        is_split = len(old.validation_rows) and corpus.fingerprint() == old.fingerprint
        fitting = new.fitting(corpus, None, old)
        held_out = (self.validation_docs or len(old.validation_rows)) if is_split else 0
        arguments = fitting.arguments | {"validation_docs": held_out}
        new.record_ = replace(fitting, arguments=arguments, revision=refinement).run()
        return new.set_params(**new._as_fitted())

    def fit_transform(self, X: Any, y: Any = None, *, refine: bool = False, **options: Any) -> np.ndarray:
        """Fit, and embed the same documents, whose words are counted once. `refine` is that of `transform`."""
        corpus = self._corpus_to_fit(X, options.get("checkpoint"), options.get("ranks", ALONE))
        # Not by `transform`: under `set_output` it would give a frame that has lost the index of X.
        return self.fit(corpus, y, **options).record.transform(corpus, refine)

    def transform(self, X: Any, refine: bool = False) -> np.ndarray:
        """(documents, K) posterior means. `refine` goes on from the encoder's answer until each has converged."""
        return self.record.transform(X, refine)

    def score(self, X: Any, y: Any = None, refine: bool = False) -> float:
        """The log likelihood per token of half of each document, given its other half. Higher is better."""
        with kernel_threads():
            return log_likelihood(self.module_, halves(self.record, X), refine)

    def perplexity(self, X: Any, refine: bool = False) -> float:
        """exp(-`score`): held-out perplexity by document completion. Lower is better."""
        return math.exp(-self.score(X, refine=refine))

    @fork_safe()
    def select(self, data: Any, n_topics: Iterable[int] | None = None, progress: bool = False) -> selection.Selection:
        """Fit copies of this estimator with each of `n_topics` on one split, and recommend one. It stays as it is."""

        def refit(train: Corpus, size: int, seed: int) -> Fitted:
            return self._refit(train, n_topics=size, random_state=seed, validation_docs=0)

        return selection.select(self.training_corpus(data), n_topics, refit, seed_of(self.random_state), progress)

    @fork_safe()
    def stability(
        self, data: Any, refits: int = 5, *, threshold: float = SAME_TOPIC, progress: bool = False
    ) -> pd.DataFrame:
        """Fit copies of this estimator from other random starts, and tell which topics recur. It stays as it is.

        The topics are this model's or, if it is not fitted, those that `fit` would give. One recurs in a refit if its
        partner there, by `match_topics`, has a similarity of `threshold` or more, and is more like it than the
        corpus as a whole is.

        Returns:
            A row a topic: `topic`, `name`, `share`, `recurs` (in how many of the `refits`), and its partners' mean
            `similarity` and `least_similarity`.
        """
        refits, own = whole_number("refits", refits, 1), getattr(self, "record_", None)
        if positive_number("threshold", threshold) > 1:
            raise InputError(f"threshold is a similarity, so it must be at most 1, not {threshold!r}.")
        corpus, first = own.corpus(data) if own else self.training_corpus(data), seed_of(self.random_state)
        same = self._as_fitted() | {"weighting": own.weighting, "n_topics": own.n_topics} if own else {}
        with tqdm(range(first + bool(own), first + refits + 1), unit="fit", disable=not progress) as seeds:
            fits = (self._refit(corpus, **same | {"random_state": seed}) for seed in seeds)
            return stability(own or next(fits), fits, threshold)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into a folder, for `torchtopics.load`."""
        is_users = not type(self).__module__.startswith("torchtopics.")
        save(Path(folder), self.record, self.settings() | self._as_fitted(), is_users)

    def to(self, device: Any) -> Self:
        """Move the fitted model to a device."""
        self.module_.to(device_of(device))
        self.device = device
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.topic_names, object)

    @property
    def topic_names(self) -> list[str]:
        """By default each topic's number and top words. Set K names, or a mapping from some numbers to theirs."""
        return self.record.topic_names

    @topic_names.setter
    def topic_names(self, names: Sequence[str] | Mapping[int, str]) -> None:
        self.record.rename(names)

    @property
    @fork_safe()
    def encoder(self) -> torch.nn.Module:
        """Counts (documents, V) in, as a tensor of any layout; the embeddings of `transform` out, on its device."""
        return Embedder(self.module_, self.weighting_, self.record.covariates)

    @property
    def n_topics_in_use_(self) -> int:
        """How many topics hold a tenth of an even share of the tokens, and do not repeat a larger one."""
        with kernel_threads():
            return int(in_use(self.module_.topics).sum())

    def fitting(self, corpus: Corpus, y: Any = None, initial: Fitted | None = None) -> Fitting:
        """The work of `fit`, or with an `initial` model that of `partial_fit`. A subclass may add to it."""
        n_topics = initial.n_topics if initial else self._size()
        described = type(self).__name__, self.settings(), self.module_class, n_topics
        return Fitting(*described, corpus, initial, self.random_state, self.device, self.log_dir, self.log_columns)

    def _size(self) -> int | None:
        is_open = isinstance(self.n_topics, str) and self.n_topics == "auto"
        return None if is_open else whole_number("n_topics", self.n_topics, 1, MAX_TOPICS)

    def _corpus_to_fit(self, data: Any, checkpoint: Any, ranks: Ranks) -> Corpus:
        """A card gets a bare matrix first, so that the host need not check it."""
        if scipy.sparse.issparse(data):
            data = on_card(data, *demands(self._size(), self.effort, self.device), ranks)
        return self.training_corpus(data, checkpoint, ranks)

    def _as_fitted(self) -> dict[str, Any]:
        """The arguments that shaped the fitted model, since `set_params` may change them and leave it as it is."""
        return {name: value for name, value in self.record.arguments.items() if name not in _PER_CALL}

    def _refit(self, corpus: Corpus, **changes: Any) -> Fitted:
        return clone(self).set_params(**changes, log_dir=None).fit(corpus).record

    def _repr_html_inner(self) -> str:
        """scikit-learn's hook for notebooks: its own diagram until the model is fitted, and then the topics."""
        return views.notebook_table(self.record, repr(self)) if hasattr(self, "record_") else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        html = getattr(self, "_repr_html_", None)  # absent under sklearn.set_config(display="text")
        return {"text/plain": repr(self)} | ({"text/html": html()} if html else {})
