"""A fitted model as a layer of a larger network."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from torchtopics.errors import InputError
from torchtopics.models.base import TopicModel
from torchtopics.ops import Counts, kernel_threads


class Embedder(nn.Module):
    """Counts (documents, V) to embeddings (documents, K). Gradients reach the encoder's weights, not the topics."""

    def __init__(self, module: TopicModel, weighting: str) -> None:
        super().__init__()
        self.module, self.weighting = module, weighting

    @kernel_threads()
    def forward(self, counts: Any, covariates: Tensor | None = None) -> Tensor:
        n_words = self.module.topics.n_words
        if len(counts.shape) != 2 or counts.shape[1] != n_words:
            raise InputError(f"The encoder takes counts of shape (documents, {n_words}), not {tuple(counts.shape)}.")
        batch = Counts.of(counts, covariates).to(self.module.device)
        values = batch.values.detach().to(self.module.topics.table.dtype)
        if self.weighting in ("log", "binary"):
            values = torch.log1p(values) if self.weighting == "log" else values.sign()
        return self.module(replace(batch, values=values))
