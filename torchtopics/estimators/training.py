"""All that surrounds a trainer while it runs: its checkpoint, its validation, its log and the other ranks."""

import json
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from torchtopics.checkpoints import Checkpoint, CheckpointWriter, check_same
from torchtopics.data import Corpus
from torchtopics.estimators import checks
from torchtopics.evaluation.completion import Validation
from torchtopics.inference.ranks import ALONE, Ranks
from torchtopics.inference.trainer import Callback, Stopped, Trainer
from torchtopics.ops import kernel_threads

if TYPE_CHECKING:
    from torchtopics.estimators.base import BaseTopicEstimator

OTHER_RUN = "Use the same data and settings, or start a new run in another place."


@dataclass
class Training:
    """One call of `fit` or `partial_fit`. `identify` gives what must be the same on resuming, and on all ranks."""

    estimator: "BaseTopicEstimator"
    corpus: Corpus
    identify: Callable[[], dict[str, Any]]
    callbacks: Sequence[Callback] = ()
    checkpoint: Checkpoint | str | os.PathLike[str] | None = None
    ranks: Ranks = ALONE
    earlier_steps: int = 0

    @contextmanager
    def run(self, new_trainer: Callable[[], Trainer]) -> Iterator[Trainer]:
        """Train to the end. Within the block the estimator adopts the result, which is then logged."""
        estimator, ranks = self.estimator, self.ranks
        checkpoint = None if self.checkpoint is None else Checkpoint.of(self.checkpoint)
        with torch.inference_mode(False), kernel_threads(), ExitStack() as stack:
            identity = json.loads(json.dumps(self.identify())) if checkpoint or ranks.size > 1 else {}
            if checkpoint and ranks.leads:
                stack.enter_context(checkpoint.lock())
            trainer = self._start(new_trainer, checkpoint, identity)
            documents, log, writer = trainer.documents, None, None
            callbacks: list[Callback] = []
            if len(documents.held_out):
                held_out = documents.read(documents.held_out)
                callbacks.append(Validation(held_out, documents.weighting, trainer.module.device))
            if estimator.log_dir is not None and ranks.leads:
                from torchtopics.report.tensorboard import TensorBoardLog

                words = self.corpus.vocabulary or list(map(str, range(self.corpus.counts.shape[1])))
                if checkpoint:
                    _outwait_events(Path(estimator.log_dir))
                log = stack.enter_context(
                    closing(TensorBoardLog(estimator.log_dir, words, trainer.step, self.earlier_steps))
                )
            if checkpoint and ranks.leads:
                writer = CheckpointWriter(checkpoint, identity, log.writer.flush if log else None)
            try:
                trainer.run([callback for callback in (*callbacks, log, *self.callbacks, writer) if callback])
            except Stopped:
                if writer:
                    writer.write(trainer)
                ranks.any(True)  # a launcher kills the other ranks soon after the first has left
                raise
            yield trainer
            if log:
                log.finish(trainer, estimator._settings(), *self._projected())

    def _start(
        self, new_trainer: Callable[[], Trainer], checkpoint: Checkpoint | None, identity: dict[str, Any]
    ) -> Trainer:
        """A trainer at its first step, or at the checkpoint's."""
        estimator, ranks = self.estimator, self.ranks
        record = ranks.from_leader(checkpoint.record) if checkpoint else None
        if record is None and ranks.size == 1:
            return new_trainer()
        if checkpoint and record:
            check_same(record["identity"], identity, checkpoint.path, OTHER_RUN)
        check_same(ranks.from_leader(lambda: identity), identity, "rank 0", "Give every rank the same.")
        # Without a whole number as random_state, each rank and each restart would draw a seed of its own.
        seed = record["seed"] if record else ranks.from_leader(lambda: checks.seed_of(estimator.random_state))
        random_state, estimator.random_state, estimator._ranks = estimator.random_state, seed, ranks
        try:
            trainer = new_trainer()
        finally:
            estimator.random_state = random_state
            del estimator._ranks
        if checkpoint and record:
            checkpoint.restore(trainer, record, ranks)
        return trainer

    def _projected(self) -> tuple[Any, Any]:
        """Embeddings and labels of evenly spaced documents, for the projector."""
        from torchtopics.report.tensorboard import PROJECTOR_DOCUMENTS

        shown = self.corpus[:: math.ceil(len(self.corpus) / PROJECTOR_DOCUMENTS)]
        return self.estimator._embed(shown.counts), shown.columns.iloc[:, :8]


def _outwait_events(folder: Path) -> None:
    """TensorBoard reads event files in the order of their names, which tell the time only to the second."""
    now = time.time()
    if any(folder.glob(f"events.out.tfevents.{int(now)}.*")):
        time.sleep(1 - now % 1)
