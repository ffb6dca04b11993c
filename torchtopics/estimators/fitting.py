"""One call of `fit` or `partial_fit`: from its arguments, through the trainer, to the fitted record."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchtopics import storage
from torchtopics.checkpoints import Checkpoint, CheckpointWriter, check_checkpoint, check_same
from torchtopics.data import Corpus, Lexicon
from torchtopics.data.covariates import Covariates, note_gaps
from torchtopics.data.membership import Membership
from torchtopics.data.structure import Structure
from torchtopics.errors import InputError, positive_number, warn, whole_number
from torchtopics.estimators.revisions import Growth, Refinement, Started
from torchtopics.evaluation.completion import Validation
from torchtopics.fitted import Fitted
from torchtopics.formats.columns import require_column
from torchtopics.inference import labels
from torchtopics.inference.batches import on_card, uploads_early
from torchtopics.inference.choosing import SIZES, choose_n_topics
from torchtopics.inference.continuation import Withheld
from torchtopics.inference.documents import Documents, count_empty
from torchtopics.inference.memory import check_memory
from torchtopics.inference.predicting import Tempering
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.revival import Revival, in_use
from torchtopics.inference.rewording import Rewording
from torchtopics.inference.schedule import QUICK, Schedule
from torchtopics.inference.search import Search
from torchtopics.inference.seeds import Seeds
from torchtopics.inference.start import part_topics, start
from torchtopics.inference.themes import find_themes
from torchtopics.inference.trainer import Callback, Extension, Figures, Stopped, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seed_of, seeded
from torchtopics.ops import Counts, device_of, kernel_threads

_MOSTLY_USED = 0.8
_REMEMBERED_FITS = 64
_SEEN = 0.2  # the part of a corpus that a model may know, if its validation documents are to count as new


@dataclass
class Fitting:
    """What is to be fitted.

    Attributes:
        kind, arguments: The estimator's name, and its arguments as JSON values.
        n_topics: K, or None to choose it.
        initial: The model that the documents are added to, if any.
        revision: What is done to that model.
        labels, classes: The documents' labels, and the topics that they stand for.
    """

    kind: str
    arguments: dict[str, Any]
    module_class: type[TopicModel]
    n_topics: int | None
    corpus: Corpus
    initial: Fitted | None
    random_state: Any
    device: Any
    log_dir: str | os.PathLike[str] | None
    log_columns: Sequence[str]
    seeds: dict[str, list[str]] = field(default_factory=dict)
    labels: Any = None
    classes: np.ndarray | None = None
    revision: Growth | Refinement = field(default_factory=Growth)
    _started: Started | None = None
    _tempering: Tempering | None = None

    @cached_property
    def covariates(self) -> Covariates | Structure | None:
        """Unless some columns are named, a model that asks for covariates gets all but the id."""
        if self.initial:
            return self.revision.covariates(self.initial, self.corpus)
        names = self.arguments.get("covariates")
        if names is not None and not self.module_class.asks_for_covariates():
            raise InputError(
                f"{self.module_class.__name__} takes no covariates. A model of your own names that argument."
            )
        if structure := Structure.learn(self.corpus, self.arguments):
            return structure
        if names is None and self.module_class.asks_for_covariates():
            names = [name for name in self.corpus.columns if name != self.corpus.id_column]
        return Covariates.learn(self.corpus, names) if names else None

    def identity(self) -> dict[str, Any]:
        """What makes a run the same run, as JSON values under the names that an error gives them."""
        (n_documents, n_words), fingerprint = self.corpus.counts.shape, self.corpus.fingerprint()
        identity = {
            "the data": f"{n_documents:,} documents x {n_words:,} words with the fingerprint {fingerprint}",
            "the labels' fingerprint": None
            if self.labels is None
            else storage.json_digest(list(map(str, self.labels)))[:32],
            "the covariates' fingerprint": self.covariates and self.covariates.fingerprint(self.corpus),
            "the model": self.kind,
            "the initial model": self.initial and _digest(self.initial.module),
            "the seeded topics": list(self.seeds) or None,  # mappings are equal in any order, but it numbers the topics
            **(self.revision.identity() if self.initial else {}),
            **self.arguments,
        }
        return json.loads(json.dumps(identity))

    @torch.inference_mode(False)
    def run(
        self,
        callbacks: Sequence[Callback] = (),
        checkpoint: Checkpoint | str | os.PathLike[str] | None = None,
        ranks: Ranks = ALONE,
    ) -> Fitted:
        checkpoint = None if checkpoint is None else Checkpoint.of(checkpoint)
        named = [self.log_columns] if isinstance(self.log_columns, str) else self.log_columns
        logged = [require_column(list(self.corpus[:1].columns), name, "log_columns") for name in named]
        with kernel_threads(), ExitStack() as stack:
            self.corpus = on_card(self.corpus, *self._demands(), ranks)
            identity = self.identity() if checkpoint or ranks.size > 1 else {}
            if checkpoint and ranks.leads:
                stack.enter_context(checkpoint.lock())
            trainer, facts = self._resumed(checkpoint, identity, ranks)
            documents, validation, log, writer = trainer.documents, None, None, None
            if len(documents.held_out):
                thorough = self.log_dir is not None or self.arguments["validation_docs"] is not None
                validation = Validation(documents.original, trainer.module.device, thorough)
            earlier = [*(self.initial.history if self.initial else ()), *facts["earlier"]]
            if self.log_dir is not None and ranks.leads:
                from torchtopics.report.tensorboard import TensorBoardLog

                if checkpoint:
                    _outwait_events(Path(self.log_dir))
                log = TensorBoardLog(self.log_dir, Lexicon.of(self.corpus), trainer.step, _last_step(earlier))
                stack.enter_context(closing(log))
            if checkpoint and ranks.leads:
                writer = CheckpointWriter(checkpoint, facts | {"identity": identity}, log.writer.flush if log else None)
            try:
                trainer.run([callback for callback in (validation, log, *callbacks, writer) if callback])
            except Stopped:
                if writer:
                    writer.write(trainer)
                ranks.any(True)  # a launcher kills the other ranks soon after the first has left
                raise
            fitted = self._record(trainer, _joined(earlier, trainer.history), facts["reason"])
            if log:
                log.finish(fitted, self.arguments, self.corpus, logged)
        return fitted

    def _resumed(
        self, checkpoint: Checkpoint | None, identity: dict[str, Any], ranks: Ranks
    ) -> tuple[Trainer, dict[str, Any]]:
        """A trainer at its first step, or at the checkpoint's, and the facts that a checkpoint keeps beside it.

        A finished run that is given more effort starts again, with its topics among those that are pooled.
        """
        record = ranks.from_leader(checkpoint.record) if checkpoint else None
        check_same(ranks.from_leader(lambda: identity), identity, "rank 0", "Give every rank the same.")
        if checkpoint is None or record is None:
            # Without a whole number as random_state, each rank and each restart would draw a seed of its own.
            seed = ranks.from_leader(lambda: seed_of(self.random_state))
            documents = self._documents(0, ranks)
            n_topics, reason = (self.n_topics, "") if self.n_topics else self._choice(documents, seed)
            facts: dict[str, Any] = {"n_topics": n_topics, "reason": reason, "earlier": [], "validation_seed": 0}
            return self._trainer(documents, n_topics, seed), facts
        again = check_checkpoint(record, identity, checkpoint.path)
        facts = {
            name: record[name]
            for name in ("n_topics", "reason", "earlier", "validation_seed", "word_rules")
            if name in record
        }
        documents, earlier = self._documents(facts["validation_seed"], ranks), None
        if again:
            facts["earlier"] = _joined(facts["earlier"], record["history"])
            if not self.initial:
                earlier = checkpoint.topic_counts(ranks, documents.counts.shape[1], facts["n_topics"])
        trainer = self._trainer(documents, facts["n_topics"], record["seed"], earlier)
        if not again:
            checkpoint.restore(trainer, record, ranks)
        return trainer, facts

    def _choice(self, documents: Documents, seed: int) -> tuple[int, str]:
        device = device_of(self.device)
        if self.arguments.get("batch") and (
            rewording := Rewording.of(self._new_module(1, seed), documents, seed, False)
        ):
            documents = rewording.levelled  # or each batch would ask for topics of its own
            documents.frequencies  # noqa: B018  all ranks count them together
        with torch.no_grad():
            n_topics, reason = documents.ranks.from_leader(lambda: choose_n_topics(documents, device))
        if self.seeds and n_topics <= len(self.seeds):
            return len(self.seeds) + 1, f"Chose {len(self.seeds) + 1} topics: the seeded ones, and one for the rest."
        return n_topics, reason

    def _trainer(self, documents: Documents, n_topics: int, seed: int, earlier: torch.Tensor | None = None) -> Trainer:
        effort, corpus = positive_number("effort", self.arguments["effort"]), self.corpus
        with torch.no_grad():
            started = (
                self.revision.start(self.initial, corpus, self.covariates, documents, seed) if self.initial else None
            )
        self._started = started
        module = started.fitted.module if started else self._new_module(n_topics, seed)
        withholds, last = self.arguments["validation_docs"] is None and bool(len(documents.held_out)), []
        if rewording := Rewording.of(module, documents, seed, withholds):
            documents, last = rewording.levelled, [rewording]
        sizes = len(documents), corpus.counts.shape[1], documents.n_tokens, module.topics.n_topics

        def planned(effort: float) -> Schedule:
            usual = Schedule.plan(*sizes, effort, count_empty(corpus.counts))
            return replace(usual, **module.recipe(usual))

        def spaced(size: int) -> Counts:
            return documents.spaced(size).to(module.device)

        # Where a model that could search does not, the default effort is one quick fit.
        schedule = planned(min(effort / QUICK, max(1, effort)) if type(module.train()).searches else effort)
        if not self.initial:
            start(module, documents, schedule)
            module.check(spaced)
            if module.starts_from_search(spaced):
                schedule = planned(1).searching(effort, documents, n_topics, bool(module.weights()), bool(self.seeds))
            if self.seeds or not schedule.n_fits:
                part_topics(module, documents, schedule, seed)
        if self.classes is not None:
            given = [None] * len(corpus) if self.labels is None and self.initial else self.labels
            codes = labels.label_codes(given, self.classes, len(corpus), self.arguments["unlabelled"])
            documents, schedule = labels.observe(module, documents, schedule, effort, codes, not self.initial)
        extensions: list[Extension] = []
        if started:
            schedule = self.revision.schedule(schedule, module, effort)
            extensions.append(started.extension)
            for counts in rewording.old if rewording else ():
                counts *= started.extension.kept
        elif self.classes is None:
            if self.seeds:
                strength = positive_number("seed_strength", self.arguments["seed_strength"])
                extensions.append(Seeds(module, documents, seed, find_themes(self.seeds, corpus), strength))
            extensions.append(Search(earlier) if schedule.n_fits else Revival(module, documents, seed))
        if isinstance(self.covariates, Structure) and not (self.initial and self.initial.share_seen(corpus) > _SEEN):
            self._tempering = Tempering(self.covariates, corpus)
            extensions.append(self._tempering)
        return Trainer(module, documents, schedule, seed, [*extensions, *[Withheld()] * withholds, *last])

    def _new_module(self, n_topics: int, seed: int) -> TopicModel:
        device = device_of(self.device)
        check_memory(self.corpus.counts, n_topics, device)
        with seeded(seed, torch.device("cpu")):
            module = self.module_class.build(n_topics, self.corpus.counts.shape[1], self.arguments, self.covariates)
        return module.to(device)

    def _demands(self) -> tuple[int, float, torch.device]:
        return demands(self.n_topics, self.arguments["effort"], self.device)

    def _documents(self, validation_seed: int | None, ranks: Ranks) -> Documents:
        """The validation documents follow from the corpus. A model with labels has none by default."""
        corpus, wanted = self.corpus, self.arguments["validation_docs"]
        if wanted is None:
            n_different = len(corpus) - count_empty(corpus.counts) - (len(corpus.copies()) if corpus.deduplicate else 0)
            wanted = 0 if validation_seed is None or self.classes is not None else min(256, n_different // 20)
        wanted = whole_number("validation_docs", wanted, 0, len(corpus) - 1)
        held_out = corpus.validation_rows(wanted, validation_seed) if wanted else np.zeros(0, np.int64)
        weighting = self.initial.weighting if self.initial else self.arguments["weighting"] or corpus.default_weighting
        reader = None
        if self.covariates:
            note_gaps(self.covariates.gaps(corpus), len(corpus))
            reader = self.covariates.reader(corpus)
        documents = Documents(corpus.counts, weighting, held_out, ranks, reader)
        if corpus.deduplicate:
            documents.chosen = np.ones(len(corpus), bool)
            documents.chosen[corpus.copies()] = False
        uploaded, corpus.uploaded = corpus.uploaded, None
        if uploads_early(documents, *self._demands()):
            documents.upload(device_of(self.device), uploaded)
        if not documents.n_tokens:
            raise InputError("Every training document is empty. Check the data, or keep more words with min_df=1.")
        return documents

    @torch.no_grad()
    def _record(self, trainer: Trainer, history: list[Figures], reason: str) -> Fitted:
        module, documents, corpus = trainer.module.eval(), trainer.documents, self.corpus
        unseen = documents.held_out[: 0 if self.arguments["validation_docs"] is None else None]
        seen = [
            *(self.initial.seen[1 - _REMEMBERED_FITS :] if self.initial else ()),
            Membership.of(np.delete(corpus.hashes, unseen)),
        ]
        facts: dict[str, Any] = {
            "history": history,
            "fingerprint": corpus.fingerprint(),
            "validation_rows": unseen,
            "seen": seen,
            "covariates": self._tempering.structure if self._tempering else self.covariates,
        }
        if self._started:
            facts["arguments"] = self._started.fitted.arguments | {"effort": self.arguments["effort"]}
            return self.revision.finish(replace(self._started.fitted, unknown_tokens=corpus.unknown_tokens, **facts))
        module.finish(lambda size: documents.spaced(size).to(module.device))
        if (used := int(in_use(module.topics).sum())) < _MOSTLY_USED * (n_topics := module.topics.n_topics):
            warn(f"Only {used:,} of {n_topics:,} topics are in use. The rest are tiny or repeats: ask for fewer.")
        names = list(self.seeds if self.classes is None else map(str, self.classes.tolist()))
        described = Lexicon.of(corpus), documents.weighting
        return Fitted(
            self.kind, self.arguments, module, *described, names=names, classes=self.classes, reason=reason, **facts
        )


def demands(n_topics: int | None, effort: Any, device: Any) -> tuple[int, float, torch.device]:
    """What `on_card` asks of a fit. With no `n_topics`, the most that might be chosen."""
    return n_topics or SIZES[-1], positive_number("effort", effort), device_of(device)


def _digest(module: TopicModel) -> str:
    """Of all that training goes on from. A checkpoint of version 1 knew of no recurrence."""
    state = {name: tensor for name, tensor in module.state_dict().items() if name != "topics.recurrence"}
    return storage.tensor_digest(state)[:32]


def _last_step(history: list[Figures]) -> int:
    return int(history[-1]["step"]) if history else 0


def _joined(earlier: list[Figures], later: list[Figures]) -> list[Figures]:
    return earlier + [figures | {"step": _last_step(earlier) + figures["step"]} for figures in later]


def _outwait_events(folder: Path) -> None:
    """TensorBoard reads event files in the order of their names, which tell the time only to the second."""
    now = time.time()
    if any(folder.glob(f"events.out.tfevents.{int(now)}.*")):
        time.sleep(1 - now % 1)
