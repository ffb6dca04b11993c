"""One call of `fit` or `partial_fit`: from its arguments, through the trainer, to the fitted record."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchtopics import storage
from torchtopics.checkpoints import Checkpoint, CheckpointWriter, check_same
from torchtopics.data import Corpus, Lexicon
from torchtopics.data.covariates import Covariates
from torchtopics.errors import InputError, positive_number, warn, whole_number
from torchtopics.evaluation.completion import Validation
from torchtopics.fitted import Fitted
from torchtopics.formats.columns import require_column
from torchtopics.inference import labels
from torchtopics.inference.continuation import Continuation
from torchtopics.inference.documents import Documents, count_empty
from torchtopics.inference.memory import check_memory
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.revival import Revival, in_use
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.seeds import Seeds
from torchtopics.inference.start import start
from torchtopics.inference.themes import find_themes
from torchtopics.inference.trainer import Callback, Extension, Stopped, Trainer
from torchtopics.models.base import TopicModel
from torchtopics.models.randomness import seed_of, seeded
from torchtopics.ops import device_of, kernel_threads

OTHER_RUN = "Use the same data and settings, or start a new run in another place."
_MOSTLY_USED = 0.8


@dataclass
class Fitting:
    """What is to be fitted.

    Attributes:
        kind, arguments: The estimator's name, and its arguments as JSON values.
        initial: The model that the documents are added to, if any.
        labels, classes: The documents' labels, and the topics that they stand for.
    """

    kind: str
    arguments: dict[str, Any]
    module_class: type[TopicModel]
    n_topics: int
    corpus: Corpus
    initial: Fitted | None
    random_state: Any
    device: Any
    log_dir: str | os.PathLike[str] | None
    log_columns: Sequence[str]
    seeds: dict[str, list[str]] = field(default_factory=dict)
    labels: Any = None
    classes: np.ndarray | None = None

    @cached_property
    def covariates(self) -> Covariates | None:
        """Unless some columns are named, a model that asks for covariates gets all but the id."""
        if self.initial:
            return self.initial.covariates
        names = self.arguments.get("covariates")
        if names is not None and not self.module_class.asks_for_covariates():
            raise InputError(
                f"{self.module_class.__name__} takes no covariates. A model of your own names that argument."
            )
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
            "the initial model": self.initial and storage.tensor_digest(self.initial.module.state_dict())[:32],
            "the seeded topics": list(self.seeds) or None,  # mappings are equal in any order, but it numbers the topics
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
            identity = self.identity() if checkpoint or ranks.size > 1 else {}
            if checkpoint and ranks.leads:
                stack.enter_context(checkpoint.lock())
            trainer = self._resumed(checkpoint, identity, ranks)
            documents, validation, log, writer = trainer.documents, None, None, None
            if len(documents.held_out):
                validation = Validation(documents.batch(documents.held_out), documents.weighting, trainer.module.device)
            if self.log_dir is not None and ranks.leads:
                from torchtopics.report.tensorboard import TensorBoardLog

                if checkpoint:
                    _outwait_events(Path(self.log_dir))
                log = TensorBoardLog(self.log_dir, Lexicon.of(self.corpus), trainer.step, self._earlier_steps)
                stack.enter_context(closing(log))
            if checkpoint and ranks.leads:
                writer = CheckpointWriter(checkpoint, identity, log.writer.flush if log else None)
            try:
                trainer.run([callback for callback in (validation, log, *callbacks, writer) if callback])
            except Stopped:
                if writer:
                    writer.write(trainer)
                ranks.any(True)  # a launcher kills the other ranks soon after the first has left
                raise
            fitted = self._record(trainer)
            if log:
                log.finish(fitted, self.arguments, self.corpus, logged)
        return fitted

    def _resumed(self, checkpoint: Checkpoint | None, identity: dict[str, Any], ranks: Ranks) -> Trainer:
        """A trainer at its first step, or at the checkpoint's."""
        record = ranks.from_leader(checkpoint.record) if checkpoint else None
        if checkpoint and record:
            check_same(record["identity"], identity, checkpoint.path, OTHER_RUN)
        check_same(ranks.from_leader(lambda: identity), identity, "rank 0", "Give every rank the same.")
        # Without a whole number as random_state, each rank and each restart would draw a seed of its own.
        trainer = self._trainer(
            record["seed"] if record else ranks.from_leader(lambda: seed_of(self.random_state)), ranks
        )
        if checkpoint and record:
            checkpoint.restore(trainer, record, ranks)
        return trainer

    def _trainer(self, seed: int, ranks: Ranks) -> Trainer:
        effort, corpus = positive_number("effort", self.arguments["effort"]), self.corpus
        module = deepcopy(self.initial.module) if self.initial else self._new_module(seed)
        documents = self._documents(seed, ranks)
        sizes = len(documents), corpus.counts.shape[1], documents.n_tokens, module.topics.n_topics
        schedule = Schedule.plan(*sizes, effort, count_empty(corpus.counts))
        schedule = replace(schedule, **module.train().recipe(schedule))
        if not self.initial:
            start(module, documents, schedule, seed)
        if self.classes is not None:
            given = [None] * len(corpus) if self.labels is None and self.initial else self.labels
            codes = labels.label_codes(given, self.classes, len(corpus), self.arguments["unlabelled"])
            documents, schedule = labels.observe(module, documents, schedule, effort, codes, not self.initial)
        extensions: list[Extension] = []
        if self.initial:
            extensions.append(Continuation(module, documents))
        elif self.classes is None:
            if self.seeds:
                strength = positive_number("seed_strength", self.arguments["seed_strength"])
                extensions.append(Seeds(module, documents, seed, find_themes(self.seeds, corpus), strength))
            extensions.append(Revival(module, documents, seed))
        return Trainer(module, documents, schedule, seed, extensions)

    def _new_module(self, seed: int) -> TopicModel:
        device, unknown = device_of(self.device), self.covariates.unknown if self.covariates else None
        check_memory(self.corpus.counts, self.n_topics, device)
        with seeded(seed, torch.device("cpu")):
            module = self.module_class.build(self.n_topics, self.corpus.counts.shape[1], self.arguments, unknown)
        return module.to(device)

    def _documents(self, seed: int, ranks: Ranks) -> Documents:
        """By default, documents are held out only when they would be logged, and no label would be lost."""
        corpus, wanted = self.corpus, self.arguments["validation_docs"]
        if wanted is None:
            wanted = 0 if self.log_dir is None or self.classes is not None else min(256, len(corpus) // 20)
        wanted = whole_number("validation_docs", wanted, 0, len(corpus) - 1)
        held_out = corpus.validation_rows(wanted, seed) if wanted else np.zeros(0, np.int64)
        weighting = self.initial.weighting if self.initial else self.arguments["weighting"] or corpus.default_weighting
        reader = self.covariates.reader(corpus) if self.covariates else None
        documents = Documents(corpus.counts, weighting, held_out, ranks, reader)
        if corpus.deduplicate:
            documents.chosen = np.ones(len(corpus), bool)
            documents.chosen[corpus.copies()] = False
        if not documents.n_tokens:
            raise InputError("Every training document is empty. Check the data, or keep more words with min_df=1.")
        return documents

    @property
    def _earlier_steps(self) -> int:
        return int(self.initial.history[-1]["step"]) if self.initial and self.initial.history else 0

    @torch.no_grad()
    def _record(self, trainer: Trainer) -> Fitted:
        module, documents, corpus = trainer.module.eval(), trainer.documents, self.corpus
        facts: dict[str, Any] = {"fingerprint": corpus.fingerprint(), "validation_rows": documents.held_out}
        if old := self.initial:
            later = [figures | {"step": self._earlier_steps + figures["step"]} for figures in trainer.history]
            facts |= {"names": old.topic_names, "unknown_tokens": corpus.unknown_tokens}
            return replace(old, module=module, history=old.history + later, **facts)
        module.finish(lambda size: documents.spaced(size).to(module.device))
        if (used := int(in_use(module.topics).sum())) < _MOSTLY_USED * self.n_topics:
            warn(f"Only {used:,} of {self.n_topics:,} topics are in use. The rest are tiny or repeats: ask for fewer.")
        names = list(self.seeds if self.classes is None else map(str, self.classes.tolist()))
        described = Lexicon.of(corpus), documents.weighting, self.covariates, trainer.history
        return Fitted(self.kind, self.arguments, module, *described, names=names, classes=self.classes, **facts)


def _outwait_events(folder: Path) -> None:
    """TensorBoard reads event files in the order of their names, which tell the time only to the second."""
    now = time.time()
    if any(folder.glob(f"events.out.tfevents.{int(now)}.*")):
        time.sleep(1 - now % 1)
