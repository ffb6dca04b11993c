"""Each document's own prior: its columns raise some topics and lower others, and topics come together.

A document's prior is in proportion to alpha exp(x_d B + z_d L). x_d is its row of the design, centred, and each effect
in B has a Normal(0, 2) prior. z_d is Normal(0, I) in up to 8 dimensions. alpha stays the population's prior. What the
columns explain no longer varies by chance, so a document's own prior is heavier, by a learned factor. That is at most
4, and less for short documents, whose topic counts would otherwise echo their prior. These are sites of the Pyro
model, and Adam trains them on its ELBO in about 40 steps. The guide for z is a small network on the roots of the topic
counts, added to one step up the ELBO. L starts from the counts' second moments. `topic_correlations_` are those of the
proportions, for documents with average columns.
"""

import math

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from torchtopics.models.resizing import Resizing, with_rows
from torchtopics.ops.reference import TINY

N_FACTORS = 8
_HIDDEN = 16
_SPREAD = 2.0  # of the effects' Normal prior
_SLOW = 0.05
_MOST_TILT = 8.0  # so that no prior underflows


class Prevalence(nn.Module):
    """alpha_d is in proportion to alpha exp(x_d B + z_d L), with B ~ Normal and z_d ~ Normal(0, I).

    alpha is the population's prior. What x and z explain no longer varies by chance, so alpha_d has a larger total.
    That gain is bounded, since a short document's topic counts echo its prior, which would then grow without end.

    Attributes:
        effects: (1 + P, K) B, after a constant.
    """

    most_gain: Tensor

    def __init__(self, n_topics: int, n_columns: int, correlated: bool) -> None:
        super().__init__()
        n_factors = min(N_FACTORS, n_topics - 1) * correlated
        self.width = 1 + n_columns
        self.effects = nn.Parameter(torch.zeros(self.width, n_topics))
        self.gain_logit = nn.Parameter(torch.tensor(-1.5))
        self.register_buffer("most_gain", torch.tensor(1.0))
        self.slow_loadings = nn.Parameter(torch.zeros(n_factors, n_topics))
        self.hidden = nn.Parameter(torch.randn(_HIDDEN * correlated, n_topics))
        self.output = nn.Parameter(torch.zeros(_HIDDEN * correlated, 2 * n_factors))

    @property
    def loadings(self) -> Tensor:
        """(factors, K) L, which has no rows unless topics are correlated. It starts well, so it takes small steps."""
        return _SLOW * self.slow_loadings

    @torch.no_grad()
    def start_from(self, topic_counts: Tensor) -> None:
        """L and the gain by moments, from how much oftener than by chance two tokens of a document have two topics."""
        counts, n_factors = topic_counts.cpu().double(), len(self.slow_loadings)
        weighted = counts / (counts.sum(1, keepdim=True) + 8).square()
        pairs = (weighted.T @ counts - (weighted * counts.clamp_max(1)).sum(0).diag()).clamp_min(0) + TINY
        shares = pairs.sum(0) / pairs.sum()
        logs = (0.02 + 0.98 * pairs / pairs.sum() / shares.outer(shares)).log()
        logs = logs - logs.mean(0) - logs.mean(1, keepdim=True) + logs.mean()
        own = logs.diag().clamp_min(0.01)
        values, vectors = torch.linalg.eigh(logs / own.outer(own).sqrt())
        chance = values[1:].median().clamp(0.05, 1)
        loadings = (vectors * (values - chance).clamp_min(1e-3).sqrt()).T[-n_factors:] * own.sqrt()
        self.slow_loadings.copy_(loadings / _SLOW)
        gain = (own.expm1() / (chance * own).expm1()).median()
        self.gain_logit.copy_((gain.log() / self.most_gain.cpu().log()).clamp(0.1, 0.9).logit())

    def settle_for(self, mean_length: float) -> None:
        self.most_gain.fill_(min(4, 1 + mean_length / 8))

    def model(self) -> None:
        pyro.factor("effects", -self.effects.square().sum() / (2 * _SPREAD**2))

    def tilt(self, shares: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """In the documents' plate: the factors (documents, K) on the prior's mean, and (documents, 1) on its total.

        `shares` (K,) are in proportion to that mean.
        """
        logits = covariates[:, : self.width] @ self.effects
        if len(self.loadings):
            standard = dist.Normal(logits.new_zeros(len(self.loadings)), 1.0, validate_args=False)
            logits = logits + pyro.sample("factors", standard.to_event(1)) @ self.loadings * covariates[:, :1]
        return _factors(shares, logits), self.gain() ** covariates[:, :1]

    def marginal(self, shares: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """`tilt` with z left out. Where there is one, the gain is mostly what it explains, so that is left out too."""
        gain = self.gain() ** (covariates[:, :1] * (not len(self.loadings)))
        return _factors(shares, covariates[:, : self.width] @ self.effects), gain

    def gain(self) -> Tensor:
        return self.most_gain ** self.gain_logit.sigmoid()

    def guide(self, prior: Tensor, topic_counts: Tensor, covariates: Tensor) -> None:
        """In the documents' plate: z from a network on the roots of the `topic_counts`, beside one step up the ELBO.

        The step gives the network a start that suits any L, so that a few dozen minibatches train it.
        """
        with torch.no_grad():
            loadings = self.loadings
            own = prior * _factors(prior, covariates[:, : self.width] @ self.effects) * self.gain()
            draws = topic_counts.clamp_max(1) + own * torch.log1p((topic_counts - 1).clamp_min(0) / (own + 0.5))
            expected = own * (draws.sum(1, keepdim=True) / own.sum(1, keepdim=True))
            slope, curvature = (draws - expected) @ loadings.T, 1 + (expected + draws) / 2 @ loadings.T.square()
            step = slope / curvature
            along = step.square().sum(1) + ((expected + draws) / 2 * (step @ loadings).square()).sum(1)
            step *= ((slope * step).sum(1) / (along + TINY))[:, None]
            roots = (topic_counts / (topic_counts.sum(1, keepdim=True) + 1)).sqrt() - (prior / prior.sum()).sqrt()
        shift, stretch = (torch.tanh(roots @ self.hidden.T) @ self.output / _HIDDEN).chunk(2, 1)
        loc, scale = (step + shift) * covariates[:, :1], (stretch.exp() * curvature.rsqrt()) ** covariates[:, :1]
        pyro.sample("factors", dist.Normal(loc, scale, validate_args=False).to_event(1))

    def correlations(self, shares: Tensor, total: Tensor) -> Tensor:
        """(K, K) those of the proportions of documents with average columns, under a prior of some `total`."""
        engine = torch.quasirandom.SobolEngine(len(self.loadings), scramble=True, seed=0)
        factors = (math.sqrt(2) * (2 * engine.draw(4096) - 1).clamp(-0.9999, 0.9999).erfinv()).to(shares)
        means = shares / shares.sum() * _factors(shares, self.effects[0] + factors @ self.loadings)
        within = (means.mean(0).diag() - means.T @ means / len(means)) / (total * self.gain() + 1)
        covariance = means.T.cov() + within
        return covariance / covariance.diag().outer(covariance.diag()).sqrt()

    @torch.no_grad()
    def reorder(self, order: Tensor) -> None:
        for weight in (self.effects, self.slow_loadings, self.hidden):
            weight.copy_(weight[:, order])

    @torch.no_grad()
    def resize(self, resizing: Resizing, correlated: bool) -> None:
        """K topics have at most K - 1 factors, of which the last are the strongest."""
        n_factors, n_hidden = min(N_FACTORS, resizing.n_topics - 1) * correlated, _HIDDEN * correlated
        output = torch.cat([with_rows(half, n_factors) for half in self.output.T.tensor_split(2)]).T
        self.effects = nn.Parameter(resizing.means(self.effects))
        self.slow_loadings = nn.Parameter(with_rows(resizing.means(self.slow_loadings), n_factors))
        self.hidden = nn.Parameter(with_rows(resizing.means(self.hidden), n_hidden))
        self.output = nn.Parameter(with_rows(output, n_hidden))


def _factors(shares: Tensor, logits: Tensor) -> Tensor:
    """exp(`logits`), scaled so that the `shares` keep their sum."""
    factors = logits.clamp(-_MOST_TILT, _MOST_TILT).exp()
    return factors * (shares.sum() / (factors @ shares))[:, None]
