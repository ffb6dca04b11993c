"""A run in TensorBoard."""

import math
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter

from torchtopics.analysis.documents import proportions
from torchtopics.data import Corpus, Lexicon
from torchtopics.data.covariates import as_part
from torchtopics.embedding.record import Distilled
from torchtopics.fitted import Fitted
from torchtopics.inference.trainer import Figures, Trainer
from torchtopics.models.base import TopicModel

PROJECTOR_DOCUMENTS = 2000
_WORDS_EVERY = 5  # logged steps


def _one_line(value: Any, limit: int = 80) -> str:
    """A projector label. Tabs and line breaks would shift its columns, and a blank line would drop its row."""
    return re.sub(r"\s+", " ", str(value)[: 4 * limit]).strip()[:limit] or "-"


class _Log:
    """What every run writes: curves, its settings, and documents for the projector."""

    def __init__(self, folder: str | os.PathLike[str], purge_step: int = 1) -> None:
        self.writer = SummaryWriter(os.fspath(folder), purge_step=purge_step, flush_secs=5)

    def close(self) -> None:
        self.writer.close()

    def _add_figures(self, figures: Figures, step: int) -> None:
        for name, value in figures.items():
            if name != "step":
                self.writer.add_scalar(name, value, step)

    def _add_settings(self, settings: Mapping[str, Any], step: int) -> None:
        """TensorBoard shows each curve's last value beside them."""
        # The table opens with only five columns, which unset arguments would fill.
        plain = {
            name: value if isinstance(value, int | float) else _one_line(value)
            for name, value in settings.items()
            if value is not None
        }
        # `add_hparams` would also declare the table's columns, and so hide the arguments that only other runs have.
        row = hparams_pb(plain, trial_id="")  # with no id, the row goes by the run's name
        self.writer._get_file_writer().add_summary(row, step)

    def _add_documents(
        self, shown: Corpus, points: np.ndarray, topics: list[str], columns: list[str], step: int
    ) -> None:
        """Each is labelled with its largest topic, or as empty, and with its id and some `columns`."""
        topics = [
            topic if size else "(empty)" for topic, size in zip(topics, np.diff(shown.counts.indptr), strict=True)
        ]
        labels = shown.columns[list(dict.fromkeys([shown.id_column, *columns]))]
        header = ["largest topic", *map(_one_line, labels.columns)]
        rows = zip(topics, labels.itertuples(index=False), strict=True)
        metadata = [[topic, *map(_one_line, row)] for topic, row in rows]
        # An earlier fit's points are replaced in any case, but the writer would print a warning.
        shutil.rmtree(Path(self.writer.log_dir, f"{step:05}", "documents"), ignore_errors=True)
        points = points.astype(np.float64).round(3)
        self.writer.add_embedding(points, metadata, tag="documents", metadata_header=header, global_step=step)


def _spaced(corpus: Corpus) -> Corpus:
    return corpus[:: math.ceil(len(corpus) / PROJECTOR_DOCUMENTS)]


class EmbeddingLog(_Log):
    """A callback of an `Embedding`'s training."""

    def __call__(self, figures: Figures) -> None:
        self._add_figures(figures, int(figures["step"]))

    def finish(self, distilled: Distilled, corpus: Corpus, columns: list[str]) -> None:
        """Log the settings, and evenly spaced documents of `corpus`, with some `columns`."""
        step, shown = len(distilled.history), _spaced(corpus)
        self._add_settings(distilled.arguments | {"model": "Embedding", "vocabulary": distilled.lexicon.n_words}, step)
        topics = [_one_line(distilled.topic_names[k]) for k in distilled.largest_topics(shown)]
        self._add_documents(shown, distilled.embed(shown), topics, columns, step)


class TensorBoardLog(_Log):
    """A trainer's callback. Topics get their numbers when training ends, so until then they are shown without."""

    def __init__(self, folder: str | os.PathLike[str], lexicon: Lexicon, first_step: int, earlier_steps: int) -> None:
        """A continued model's curves go on after its `earlier_steps`."""
        # Steps past a checkpoint are taken again on resuming; purging them keeps each curve in one piece.
        super().__init__(folder, earlier_steps + first_step + 1)
        self.words, self.earlier_steps = lexicon.vocabulary or range(lexicon.n_words), earlier_steps

    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if not figures:
            return
        with trainer.averaged() as module:
            self._log(module, trainer, figures)

    def _log(self, module: TopicModel, trainer: Trainer, figures: Figures) -> None:
        step = self.earlier_steps + trainer.step
        self._add_figures(figures, step)
        if module.device.type == "cuda":
            self.writer.add_scalar("speed/gpu_memory_gb", torch.cuda.max_memory_allocated(module.device) / 1e9, step)
        shares = module.topics.shares()
        self.writer.add_scalar("topics/largest_share", shares.max(), step)
        self._add_histogram("topics/shares", shares, step)
        for name in module.priors:
            self.writer.add_scalar(f"priors/{name}_mean", module.get_buffer(name).mean(), step)
            self._add_histogram(f"priors/{name}", module.get_buffer(name), step)
        for name, weight in module.named_parameters():
            if any(weight is own for own in trainer.weight_adam.weights) and weight.numel():
                self.writer.add_scalar(f"weights/{name}_mean", weight.detach().mean(), step)
                self.writer.add_histogram(f"weights/{name}", weight.detach().cpu(), step, bins="sqrt")
        if len(trainer.history) % _WORDS_EVERY == 0 and trainer.step < trainer.schedule.n_steps:
            self._add_words(module, module.topics.top_words(10), step, numbered=False)

    def finish(self, fitted: Fitted, settings: Mapping[str, Any], corpus: Corpus, columns: list[str]) -> None:
        """Log the numbered topics, the `settings`, and evenly spaced documents of `corpus`, with some `columns`."""
        step, shown = int(fitted.history[-1]["step"]), _spaced(corpus)
        embeddings = fitted.embed(as_part(shown))
        self._add_words(fitted.module, fitted.telling_columns(10), step, numbered=True)
        named = {"model": fitted.kind, "vocabulary": len(self.words), "n_topics": fitted.n_topics}
        self._add_settings({**settings, **named}, step)
        top = fitted.telling_columns(3).tolist()
        names = [f"{k} " + " ".join(_one_line(self.words[v]) for v in words) for k, words in enumerate(top)]
        # Distances between square roots are Hellinger distances, which suit proportions.
        points = np.sqrt(proportions(embeddings))
        self._add_documents(shown, points, [names[k] for k in embeddings.argmax(1)], columns, step)

    def _add_histogram(self, tag: str, tensor: torch.Tensor, step: int) -> None:
        """NumPy's own bins would spread equal values, as a prior starts, over a whole unit and below zero."""
        values = tensor.cpu().double().numpy()
        edges: Any = np.linspace(0.98 * values.min(), 1.02 * values.max(), int(np.sqrt(values.size)) + 2)
        self.writer.add_histogram(tag, values, step, bins=edges)

    def _add_words(self, module: TopicModel, columns: Any, step: int, numbered: bool) -> None:
        shares, top = module.topics.shares().tolist(), columns.tolist()
        lines = [
            f"{k if numbered else '':>3} {shares[k]:6.1%}  " + " ".join(_one_line(self.words[v]) for v in top[k])
            for k in np.argsort(shares)[::-1]
        ]
        # An indented block is code in Markdown, and no word can close it.
        self.writer.add_text("top_words", "\n".join(f"    {line}" for line in lines), step)
