"""The estimator of dense document vectors."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from torchtopics.analysis import likeness
from torchtopics.embedding import training
from torchtopics.embedding.module import plain_module
from torchtopics.embedding.record import Distilled, word_weighting
from torchtopics.errors import InputError
from torchtopics.estimators.base import DocumentEstimator, on_record
from torchtopics.formats.columns import require_column
from torchtopics.models.randomness import seed_of
from torchtopics.ops import device_of, fork_safe


@dataclass(repr=False, eq=False)
class Embedding(DocumentEstimator[Distilled]):
    """Dense vectors of unit length, for search and as features. It needs no labels. See docs/embeddings.md.

    Args:
        n_components: The vectors' dimensions, up to 1,024.
        effort: Scales the number of topic models that are pooled.

    The other arguments are those of `LDA`.
    """

    n_components: int = 64

    similar = on_record(likeness.similar)
    explain = on_record(likeness.explain)

    @fork_safe()
    def fit(self, X: Any, y: Any = None, *, callbacks: Sequence[training.Callback] = ()) -> Self:
        """Fit to anything that `LDA` takes. `y` is ignored. Each of `callbacks` gets every step's figures."""
        settings, device = self.settings(), device_of(self.device)
        training.checked(settings)
        corpus, seed = self.training_corpus(X), seed_of(self.random_state)
        named = [self.log_columns] if isinstance(self.log_columns, str) else self.log_columns
        logged = [require_column(list(corpus[:1].columns), name, "log_columns") for name in named]
        with ExitStack() as stack:
            log = None
            if self.log_dir is not None:
                from torchtopics.report.tensorboard import EmbeddingLog

                log = stack.enter_context(closing(EmbeddingLog(self.log_dir)))
            self.record_ = training.train(corpus, settings, seed, device, [log, *callbacks] if log else callbacks)
            if log:
                log.finish(self.record, corpus, logged)
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and embed the same documents, whose words are counted once."""
        corpus = self.training_corpus(X)
        return self.fit(corpus, y, **options).record.transform(corpus)

    def transform(self, X: Any) -> np.ndarray:
        """(documents, n_components) vectors of unit length, so that their products are cosines."""
        return self.record.transform(X)

    @property
    @fork_safe()
    def module(self) -> torch.nn.Module:
        """A new copy of the encoder in plain torch: counts (documents, V) in, the vectors of `transform` out.

        Assign one that you have fine-tuned, and the estimator takes a copy of its weights.
        """
        return plain_module(self.record.vectors, self.record.empty, word_weighting(self.record.weighting))

    @module.setter
    @fork_safe()
    def module(self, module: torch.nn.Module) -> None:
        own, vectors = self.record.vectors, module.state_dict().get("words.vectors")
        if not isinstance(vectors, torch.Tensor) or vectors.shape != own.shape or not vectors.isfinite().all():
            raise InputError(
                f"The module must have finite `words.vectors` of shape {tuple(own.shape)}, as this one's has."
            )
        self.record_ = replace(self.record, vectors=vectors.detach().to(own, copy=True).contiguous())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into a folder, for `torchtopics.load`."""
        self.record.save(Path(folder), type(self) is not Embedding, type(self).__name__)

    def to(self, device: Any) -> Self:
        """Move the fitted model to a device."""
        self.record.move(device_of(device))
        self.device = device
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"embedding{number}" for number in range(len(self.record.empty))], object)
