"""The amortized encoder: a few sweeps through the topics, with learned corrections between them.

It is amortized inference, but it is not a dense network: it has nine weights, which all topics share.

A sweep gives the gradient g and the counts n = theta g. The encoder takes four, from theta = alpha. Between sweeps, n
becomes n g^(p - 1), rescaled to N_d, and theta becomes a alpha + n^2 / (n + c). That shrinkage takes a word's own
count out of the proportions that explain it, as collapsed Gibbs sampling does. Each correction learns its own p, a and
c, within bounds, because the ELBO alone would choose values that predict worse.

The guide is a Dirichlet or Gamma of alpha + n^2 / (n + c), with a c that grows as documents get shorter or repeat
their words more. `transform` instead adds three fixed sweeps, with more prior on a corpus of short documents, and
returns the mean of alpha + n. `refine=True` goes on from there by zero-order collapsed variational Bayes.
"""

import math

import torch
from torch import Tensor, nn

from torchtopics.ops import Counts, backend_for, sweep
from torchtopics.ops.reference import shrunk, unroll

N_SWEEPS = 4
# p, a and c
_LEAST = (1.25, 0.5, 1.5)
_START = (1.3, 1.0, 2.0)
_MOST = (2.0, 1.2, 4.0)
_SETTLING = [(1.0, 1.4, 0.25)] * 3


class SweepEncoder(nn.Module):
    """Maps counts (documents, V) to the tokens that each topic explains, (documents, K).

    A sweep gives the likelihood's gradient g at theta, and so the topic counts n = theta g. Before the next one,
    n <- n g^(p - 1), rescaled to the document's length, and theta = a prior + n^2 / (n + c). Each correction has its
    own p, a and c. All topics share them: with weights of its own for each, an encoder learns to switch topics off.

    The ELBO rewards a posterior that is sharper than the true one, which predicts worse. So the corrections are
    bounded, only the guide ends with a shrinkage, and embeddings end with a few fixed sweeps whose fixed point is
    close to collapsed inference's.
    """

    log_shrink: Tensor
    bounds: Tensor
    settling: Tensor

    def __init__(self) -> None:
        super().__init__()
        least, start, most = torch.tensor([_LEAST, _START, _MOST], dtype=torch.float32)
        self.correction_logits = nn.Parameter(((start - least) / (most - least)).logit().repeat(N_SWEEPS - 1, 1))
        self.register_buffer("log_shrink", torch.tensor(1.5, dtype=torch.float32).log())
        self.register_buffer("bounds", torch.stack([least, most]))
        self.register_buffer("settling", torch.tensor(_SETTLING, dtype=torch.float32))
        self._kept: tuple[tuple[object, ...], Tensor] | None = None

    def corrections(self) -> Tensor:
        """(sweeps - 1, 3) the learned p, a and c."""
        return self.bounds[0].lerp(self.bounds[1], self.correction_logits.sigmoid())

    def kept_corrections(self) -> Tensor:
        """`corrections` for a training step, worked out only when they have changed."""
        version = self.correction_logits.device, self.correction_logits.data_ptr(), self.correction_logits._version
        if self._kept is None or self._kept[0] != version:
            self._kept = version, self.corrections().detach()
        return self._kept[1]

    @property
    def shrink(self) -> Tensor:
        """The c of the guide, which is the schedule's."""
        return self.log_shrink.exp()

    def shrink_by(self, shrink: float) -> None:
        self.log_shrink.fill_(math.log(shrink))

    def settle_for(self, mean_length: float) -> None:
        """Sweeps commit to one reading of a short document, where there are several. More prior holds them back."""
        self.settling[:, 1] = _SETTLING[0][1] + 20 / max(mean_length, 4)

    def forward(self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor) -> Tensor:
        """The topic counts of an embedding. The arguments are those of `Backend.encode`."""
        return _sweeps(counts, table, scale, prior, torch.cat([self.corrections(), self.settling]))

    def swept(self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor) -> Tensor:
        """The topic counts of a training step."""
        return _sweeps(counts, table, scale, prior, self.corrections())

    def sharp(self, counts: Counts, table: Tensor, scale: Tensor, prior: Tensor) -> Tensor:
        """The topic counts of the guide."""
        return shrunk(self.swept(counts, table, scale, prior), self.shrink)


def _sweeps(counts: Counts, table: Tensor, scale: Tensor, prior: Tensor, corrections: Tensor) -> Tensor:
    if not corrections.requires_grad:
        return backend_for(table).encode(counts, table, scale, prior, corrections)
    return unroll(lambda theta: sweep(counts, theta * scale, table) * scale, counts.lengths, prior, corrections)
