"""`sample_posterior`, and the draws and intervals that it returns."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from torchtopics.errors import InputError, warn, whole_number
from torchtopics.fitted import Fitted, warn_of_empty
from torchtopics.formats.columns import unique_names
from torchtopics.models.randomness import seed_of
from torchtopics.ops import Counts, kernel_threads
from torchtopics.posterior import budget, plots, verdict
from torchtopics.posterior.draws import Draws, diagnose
from torchtopics.posterior.sampler import Plan, Sampler
from torchtopics.posterior.simulation import whole_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TALLY = 2**24  # the last whole number that float32 counts to
_WATCHED, _WATCHED_EACH = 1500, 30  # cells of each table that are diagnosed, and the fewest for a topic
_EXPORTED_BYTES = 1 << 30
_DIMENSIONS = {"doc_topics": ["document", "topic"], "topics": ["topic", "word"], "topic_word_prior": []}


class Posterior:
    """Draws of a corpus's topics and documents. Topic k is the model's topic k.

    Attributes:
        plan: The numbers of `chains`, `draws`, `warmup` draws, and sweeps between draws (`thin`).
        diagnostics: `r_hat` and `ess` of each sampled prior, each topic's top words and evenly spaced documents.
        converged: Whether every R-hat is at most 1.05, and every effective sample size at least 100.
        vouched: (K,) whether that is so of each topic's own words, documents and priors.
        smooth_share: The share of the tokens in the topics' smooth parts as the chains ended, or 0 if they have none.
    """

    def __init__(
        self, fitted: Fitted, ids: pd.Series, plan: Plan, draws: dict[str, Draws], smooth_share: float
    ) -> None:
        self.plan, self.ids, self._draws, self.smooth_share = plan, ids, draws, smooth_share
        self.fitted, self.vocabulary, self._in_tokens = fitted, fitted.vocabulary, fitted.module.has_scores
        self._summaries: dict[tuple[str, float], np.ndarray] = {}
        self.diagnostics = pd.concat(map(self._diagnose, draws), ignore_index=True)
        self.converged = not verdict.missed(self.diagnostics).any()
        self.vouched: np.ndarray = self.topic_diagnostics["vouched"].to_numpy()

    @property
    def topic_names(self) -> list[str]:
        """The model's names, as they are now unless it has been fitted again."""
        return self.fitted.topic_names

    @property
    def topic_diagnostics(self) -> pd.DataFrame:
        """A line for each `topic`, with its `name`, its worst `r_hat` and `ess`, and whether it is `vouched` for."""
        return verdict.by_topic(self.diagnostics, self.topic_names)

    @property
    def verdict(self) -> str:
        """The diagnostics in a few sentences, which name the topics that are not vouched for."""
        remedy = (
            f"Sample longer, with thin above {self.plan.thin}{'' if self.vouched.all() else ', or fit fewer topics'}."
        )
        return verdict.sentences(self.diagnostics, self.topic_names, remedy)

    def __repr__(self) -> str:
        return f"Posterior of {len(self.ids):,} documents, {self.plan.chains} x {self.plan.draws} draws. {self.verdict}"

    def doc_topics(self, quantiles: Any = (0.1, 0.5, 0.9)) -> np.ndarray:
        """(quantiles, documents, K) LDA's proportions, or Gamma-Poisson's scores. One number gives (documents, K)."""
        return self._quantiles("doc_topics", quantiles)

    def topic_words(self, quantiles: Any = (0.1, 0.5, 0.9)) -> np.ndarray:
        """(quantiles, K, V) the words' probabilities in each topic. One number gives (K, V)."""
        return self._quantiles("topics", quantiles)

    def priors(self, quantiles: Any = (0.1, 0.5, 0.9)) -> dict[str, np.ndarray]:
        """The sampled priors, (quantiles, K) each. `topic_word_prior` is its mean over words, (quantiles,)."""
        return {name: self._quantiles(name, quantiles) for name in self._draws if name not in ("doc_topics", "topics")}

    def draw(self, index: int) -> dict[str, np.ndarray]:
        """One joint draw of `doc_topics`, `topics` and the sampled priors, out of chains x draws."""
        index = whole_number("index", index, 0, self.plan.chains * self.plan.draws - 1)
        return {name: draws.draw(index) for name, draws in self._draws.items()}

    def doc_topics_table(self, level: float = 0.8, n_topics: int | None = None, truth: Any = None) -> pd.DataFrame:
        """A line for each document and topic, or for its `n_topics` leading ones, with `low`, `median` and `high`.

        `truth` (documents, true topics) adds the column `true`. Its topics are matched to the model's.
        """
        summary = self._summary("doc_topics", level, truth)
        if n_topics is None:
            rows, topics = np.indices(summary["median"].shape).reshape(2, -1)
        else:
            rows, topics = _leading(summary["median"], whole_number("n_topics", n_topics, 1))
        return self._doc_lines(summary, rows, topics)

    def topic_words_table(self, level: float = 0.8, n_words: int | None = None, truth: Any = None) -> pd.DataFrame:
        """A line for each topic and word, or for its `n_words` leading ones, by falling median.

        `truth` (true topics, V) adds the column `true`. Its topics are matched to the model's.
        """
        summary = self._summary("topics", level, truth)
        n_words = len(self.vocabulary) if n_words is None else whole_number("n_words", n_words, 1)
        topics, columns = _leading(summary["median"], n_words)
        labels = self._topic_labels(topics) | {"word": np.array(self.vocabulary, object)[columns]}
        cells = {name: values[topics, columns] for name, values in summary.items()}
        return pd.DataFrame(labels | cells | {"vouched": self.vouched[topics]})

    def plot_doc_topics(
        self, truth: Any = None, *, level: float = 0.8, topics: Any = None, rows: Any = None
    ) -> "Figure":
        """The medians and intervals of the documents at `rows`, in a panel for each of `topics` (the first 60)."""
        cells = np.meshgrid(self._rows(rows), self._plotted(topics))
        table = self._doc_lines(self._summary("doc_topics", level, truth), *map(np.ravel, cells))
        unit = "score, in tokens" if self._in_tokens else "proportion of the document"
        return plots.plot_doc_topics(table, level, unit)

    def plot_topic_words(
        self, truth: Any = None, *, level: float = 0.8, topics: Any = None, n_words: int = 12
    ) -> "Figure":
        """The top words' medians and intervals in a panel for each of `topics` (the first 60)."""
        table = self.topic_words_table(level, n_words, truth)
        return plots.plot_topic_words(table[table["topic"].isin(self._plotted(topics))], level)

    def to_arviz(self, rows: Any = None, words: Sequence[str] | None = None) -> Any:
        """The draws as ArviZ's data, for all documents and words or for some: those at `rows`, and `words`.

        ArviZ needs labels that differ. Where ids or words repeat, as passages' ids do, each has its place after it.
        """
        try:
            import arviz
        except ImportError as error:
            raise InputError("The export needs ArviZ. Run: pip install arviz") from error
        rows, known = self._rows(rows), {word: column for column, word in enumerate(self.vocabulary)}
        if words is not None and (isinstance(words, str) or not len(words) or set(words) - known.keys()):
            raise InputError(f"words must be a list of words from the model's vocabulary, not {words!r}.")
        columns = np.arange(len(self.vocabulary)) if words is None else np.array([known[word] for word in words])
        rows, columns, topics = pd.unique(rows), pd.unique(columns), np.arange(self.fitted.n_topics)
        if 4 * self.plan.chains * self.plan.draws * len(topics) * (len(rows) + len(columns)) > _EXPORTED_BYTES:
            raise InputError("These draws would take over 1 GiB. Export fewer of them, with rows= and words=.")
        chosen = {
            "doc_topics": rows[:, None] * len(topics) + topics,
            "topics": topics[:, None] * len(self.vocabulary) + columns,
            "topic_word_prior": np.array(0),
        }
        arrays = {name: draws.cells(chosen.get(name, topics)) for name, draws in self._draws.items()}
        labels: dict[str, Any] = {
            "coords": {
                "document": _distinct(self.ids, rows, "row"),
                "topic": self.topic_names,
                "word": _distinct(pd.Series(self.vocabulary), columns, "column"),
            },
            "dims": {name: _DIMENSIONS.get(name, ["topic"]) for name in arrays},
        }
        return arviz.from_dict(arrays if arviz.__version__.startswith("0.") else {"posterior": arrays}, **labels)

    def _quantiles(self, name: str, quantiles: Any) -> np.ndarray:
        levels = np.asarray(quantiles)
        if levels.dtype.kind not in "iuf" or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"quantiles must be numbers from 0 to 1, such as (0.1, 0.5, 0.9), not {quantiles!r}.")
        return self._draws[name].quantiles(levels.ravel()).reshape(levels.shape + self._draws[name].shape)

    def _summary(self, name: str, level: float, truth: Any) -> dict[str, np.ndarray]:
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"level must be a number between 0 and 1, such as 0.8, not {level!r}.")
        if (name, level) not in self._summaries:
            self._summaries[name, level] = self._quantiles(name, [(1 - level) / 2, 0.5, (1 + level) / 2])
        summary = dict(zip(("low", "median", "high"), self._summaries[name, level], strict=True))
        if truth is not None and name == "topics":
            summary["true"] = _matched(true_values(truth, name, len(self.vocabulary), True), summary["median"])
        elif truth is not None:
            truth = true_values(truth, name, len(self.ids), not self._in_tokens)
            summary["true"] = _matched(truth.T, summary["median"].T).T
        return summary

    def _topic_labels(self, topics: np.ndarray) -> dict[str, Any]:
        return {"topic": topics, "name": np.array(self.topic_names, object)[topics]}

    def _doc_lines(self, summary: dict[str, np.ndarray], rows: np.ndarray, topics: np.ndarray) -> pd.DataFrame:
        columns = self._topic_labels(topics) | {name: values[rows, topics] for name, values in summary.items()}
        columns["vouched"] = self.vouched[topics]
        id_column = unique_names([str(self.ids.name)], ["row", "true", *columns])[0]
        return pd.DataFrame({"row": rows, id_column: self.ids.array.take(rows)} | columns)

    def _rows(self, rows: Any) -> np.ndarray:
        remedy = f"rows must choose some of the {len(self.ids):,} documents, by row numbers, a slice or a Boolean mask."
        try:
            chosen = np.arange(len(self.ids))[slice(None) if rows is None else rows].ravel()
        except (IndexError, TypeError) as error:
            raise InputError(remedy) from error
        if not len(chosen):
            raise InputError(remedy)
        return chosen

    def _plotted(self, topics: Any) -> list[int]:
        return sorted(self.fitted.topic_numbers(topics, range(self.fitted.n_topics)[: plots.PLOTTED_TOPICS]))

    def _diagnose(self, name: str) -> pd.DataFrame:
        draws, n_topics = self._draws[name], self.fitted.n_topics
        each, places = max(_WATCHED_EACH, _WATCHED // n_topics), np.arange(draws.size if len(draws.shape) < 2 else 0)
        labels: dict[str, Any] = self._topic_labels(places) if draws.shape else {}
        if name == "doc_topics":
            spaced = np.unique(np.linspace(0, len(self.ids) - 1, each).round().astype(int))
            rows, topics = map(np.ravel, np.meshgrid(spaced, np.arange(n_topics), indexing="ij"))
            places, labels = rows * n_topics + topics, self._topic_labels(topics) | {"row": rows}
        elif name == "topics":
            topics, columns = _leading(self.fitted.components, each)
            places = topics * len(self.vocabulary) + columns
            labels = self._topic_labels(topics) | {"word": _distinct(pd.Series(self.vocabulary), columns, "column")}
        r_hat, ess = diagnose(draws.cells(places))
        kinds = {"quantity": "string", "topic": "Int64", "name": "string", "row": "Int64", "word": "string"}
        table = pd.DataFrame(dict.fromkeys(kinds) | labels | {"quantity": name, "r_hat": r_hat, "ess": ess})
        return table.astype(kinds)


@torch.no_grad()
def sample_posterior(
    fitted: Fitted,
    data: Any,
    *,
    chains: int = 4,
    draws: int | None = None,
    thin: int | None = None,
    random_state: Any = None,
    progress: Callable[[int, int], object] | None = None,
) -> Posterior:
    """Sample the topics, the documents and the priors that are not fixed, given `data`, on the model's device.

    The fit is only where the chains start, so pass the documents that it was fitted on. The model is unchanged.

    Args:
        chains: How many.
        draws: How many each chain keeps, after a warm-up. By default 250, and fewer on a large corpus.
        thin: The sweeps from one draw to the next. By default it follows from the size of the corpus, and on a
            small one the chains double it until they converge or their budget of sweeps is spent.
        random_state: A seed. By default, the model's.
        progress: Called after each draw with the number done and the number in this round, warm-up included.
    """
    chains = whole_number("chains", chains, 1, 1000)
    draws = draws if draws is None else whole_number("draws", draws, 8)
    thin = thin if thin is None else whole_number("thin", thin, 1)
    seed = seed_of(fitted.arguments.get("random_state") if random_state is None else random_state)
    corpus, module = fitted.corpus(data), fitted.module
    if (prior := module.shared_prior()) is None or not module.is_plain:
        raise InputError(
            f"The sampler cannot follow {type(module).__name__}. It takes one Dirichlet or Gamma prior for all "
            "documents, and no other site. Run Pyro's NUTS on pyro_model instead."
        )
    counts = _sampled_counts(fitted, corpus.counts)
    with kernel_threads():
        sampler, progress = Sampler(module, prior, counts, chains, seed), progress or (lambda *_: None)
        plan = budget.first_plan(sampler, draws, thin)
        kept = sampler.run(plan, progress)
        while True:
            posterior = Posterior(fitted, corpus.ids, plan, kept, float(sampler.smooth_shares().mean()))
            if posterior.converged or thin is not None or (longer := budget.doubled(sampler, plan)) is None:
                break
            sampler.go_on(kept, plan := longer, progress)
    if not posterior.converged:
        warn(posterior.verdict)
    return posterior


def _distinct(labels: pd.Series, places: np.ndarray, unit: str) -> Any:
    chosen = labels.to_numpy()[places]
    if labels.is_unique and not labels.hasnans:
        return chosen
    return [f"{label} ({unit} {place})" for label, place in zip(chosen, places, strict=True)]


def _sampled_counts(fitted: Fitted, matrix: Any) -> Counts:
    matrix = whole_counts(matrix, fitted.weighting)
    tokens, topics = matrix.data.sum(dtype=float), fitted.module.topics
    if not tokens:
        raise InputError("These documents have none of the model's words. Pass those that it was fitted on.")
    if tokens > _MAX_TALLY and max(matrix.sum(0, float).max(), matrix.sum(1, float).max()) > _MAX_TALLY:
        raise InputError(f"A word or a document has over {_MAX_TALLY:,} tokens, which is the sampler's limit.")
    if 2 * tokens < (trained := float(topics.totals.sum() - topics.full_prior().sum())):
        message = (
            f"The topics are sampled afresh from these {tokens:,.0f} tokens, not from the {trained:,.0f} that the "
            "model was fitted on. For intervals on new documents, pass them together with the training documents."
        )
        warn(message)
    warn_of_empty(matrix)
    return Counts.of(matrix)


def true_values(truth: Any, name: str, size: int, proportions: bool) -> np.ndarray:
    """A user's true `topics` (any, `size`) or `doc_topics` (`size`, any), with rows that sum to 1 if `proportions`."""
    shape = f"topics x {size:,} words" if name == "topics" else f"{size:,} documents x topics"
    remedy = f"The true values must be a matrix of {shape}, with numbers of 0 or more."
    try:
        values = np.asarray(truth, float)
    except (TypeError, ValueError) as error:
        raise InputError(remedy) from error
    if values.ndim != 2 or values.shape[name == "topics"] != size or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{remedy} These have the shape {values.shape}.")
    return values / values.sum(1, keepdims=True).clip(1e-300) if proportions else values


def _matched(truth: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """The rows of `truth` in the order of those of `medians`, with NaN for a topic that has no match."""
    ours, theirs = linear_sum_assignment(cdist(np.sqrt(medians), np.sqrt(truth), "sqeuclidean"))
    matched = np.full(medians.shape, np.nan)
    matched[ours] = truth[theirs]
    return matched


def _leading(values: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `n` greatest values, in falling order."""
    columns = np.argsort(-values, 1, kind="stable")[:, :n]
    return np.arange(len(values)).repeat(columns.shape[1]), columns.ravel()
