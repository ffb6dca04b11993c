"""What the trainer cannot follow is refused by name, before any step."""

import own_models
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from torch import nn

from torchtopics import LDA, Corpus, InputError, Pachinko
from torchtopics.models.distributions import SparseMultinomial, SparsePoisson
from torchtopics.models.lda import LDAModel
from torchtopics.models.pachinko import PachinkoModel

ONES = torch.ones(3)


def story(self, counts, topics=None, prior=None, words=None, after=None, **plate):
    phi = self.topics.model() if topics is None else topics()
    with pyro.plate("documents", len(counts), **plate):
        theta = pyro.sample("doc_topics", dist.Dirichlet(ONES) if prior is None else prior(phi))
        pyro.sample("counts", words(theta, phi) if words else SparseMultinomial(counts.lengths, theta, phi), obs=counts)
    if after:
        after(theta, phi)


def under(handler):
    return lambda self, counts: handler(lambda: story(self, counts))()


def only(site, **change):
    class Change(poutine.messenger.Messenger):
        def _pyro_sample(self, msg):
            msg.update(change if msg["name"] == site else {})

    return under(Change())


def changed(**parts):
    return lambda self, counts: story(self, counts, **parts)


CASES = {
    "'topics' is under poutine.scale": under(poutine.scale(scale=2.0)),
    "'counts' is under poutine.scale": only("counts", scale=0.5),
    "'doc_topics' is under poutine.scale or poutine.mask": only("doc_topics", mask=False),
    "'documents' is a plate with a subsample": changed(subsample_size=2),
    "'topics' must be that of self.topics": changed(
        topics=lambda: pyro.sample("topics", dist.Dirichlet(torch.ones(3, 200)).to_event(1))
    ),
    "'counts' must take the values": changed(words=lambda theta, phi: SparseMultinomial(None, theta, phi.flip(0))),
    "sites 'topics' and 'doc_topics' as they are": changed(
        words=lambda theta, phi: SparseMultinomial(None, theta**2, phi)
    ),
    "'counts' must be a SparseMultinomial": changed(words=SparsePoisson),
    "'penalty' depends on 'topics'": changed(after=lambda _, phi: pyro.factor("penalty", -phi.square().sum())),
    "'doc_topics' depends on 'topics'": changed(prior=lambda phi: dist.Dirichlet(phi.detach().amax(1) + 1)),
    "'spread' depends on the documents": changed(after=lambda theta, _: pyro.factor("spread", theta.var(0).mean())),
    'site "label"': changed(after=lambda theta, _: pyro.sample("label", dist.Normal(theta[:, 0], 1), obs=theta[:, 1])),
    "'alpha' is in Pyro's global store": changed(prior=lambda _: dist.Dirichlet(pyro.param("alpha", ONES))),
    "'z' is latent": changed(after=lambda *_: pyro.sample("z", dist.Normal(0.0, 1.0))),
    "'z' asks for enumeration": changed(
        after=lambda *_: pyro.sample("z", dist.Bernoulli(0.5), infer={"enumerate": "parallel"})
    ),
    "'doc_topics' must stand in one plate": changed(prior=lambda _: dist.Dirichlet(torch.ones(4))),
    "'doc_topics' has the support": changed(prior=lambda _: dist.Normal(ONES, 1).to_event(1)),
    "'counts' is missing": lambda self, counts: self.topics.model(),
    "concentration": changed(prior=lambda _: dist.Dirichlet(-ONES)),
}


def fit(counts, base=LDA, arguments=None, **methods):
    module = type("Odd", (base.module_class,), methods)
    type("OddLDA", (base,), {"module_class": module})(3, **arguments or {}).fit(counts, callbacks=[pytest.fail])


@pytest.mark.parametrize("message", CASES)
def test_a_model_that_cannot_be_followed(planted, message):
    with pytest.raises(InputError, match=message):
        fit(planted(n_docs=80).counts, model=lambda self, counts, lengths: CASES[message](self, counts))
    assert not pyro.get_param_store()


def test_other_mistakes(planted):
    counts = planted(n_docs=80).counts
    columns = Corpus.from_counts(counts, columns=pd.DataFrame({"x": [1.0, None] * 40, "g": list("ab") * 40}))

    def with_encoder(self, *sizes):
        LDAModel.__init__(self, *sizes)
        self.encoder = nn.Linear(2, 2)

    def tree(self, *arguments, **options):
        return PachinkoModel.model(self, *arguments, **options)

    for message, call in {
        "'z' is missing from the model": lambda: fit(
            counts, guide=lambda *_, **__: pyro.sample("z", dist.Normal(0.0, 1.0))
        ),
        "replaces self.encoder": lambda: fit(counts, __init__=with_encoder),
        "Subclass LDAModel": lambda: fit(counts, Pachinko, model=tree),
        "covariates are None": lambda: own_models.AuthorLDA(3).fit(counts),
        "LDAModel takes no covariates": lambda: LDA(3, covariates=["g"]).fit(columns),
        "'x' has no number in 40 rows": lambda: own_models.AuthorLDA(3).fit(columns),
        "'author'": lambda: own_models.AuthorLDA(3, covariates="author").fit(columns),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
