import pyro
import pytest

from torchtopics import LDA, GammaPoisson
from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparseMultinomial, SparsePoisson


@pytest.fixture(scope="session")
def own():
    """Builds an estimator's class from the lines of a model that differ from LDA's or Gamma-Poisson's.

    `prior(self, covariates)` gives the distribution of `doc_topics`, and `below(self, doc_topics, covariates)` adds
    sites. Both run in the plate. `above(self)` runs before it, and its result is `self.above`. `start(self, K, P)` adds
    parameters. The other keywords become attributes of the module's class.
    """

    def build(prior, base=LDA, start=None, above=None, below=None, **attributes):
        def model(self, counts=None, lengths=None, covariates=None):
            lengths, topics = document_lengths(counts, lengths), self.topics.model()
            vars(self)["above"] = above and above(self)
            with pyro.plate("documents", len(lengths)):
                doc_topics = pyro.sample("doc_topics", prior(self, covariates))
                if below:
                    below(self, doc_topics, covariates)
                words = (
                    SparsePoisson(doc_topics, topics)
                    if base is GammaPoisson
                    else SparseMultinomial(lengths, doc_topics, topics)
                )
                vars(self)["above"] = None
                return pyro.sample("counts", words, obs=counts)

        def __init__(self, n_topics, n_words, n_covariates):
            base.module_class.__init__(self, n_topics, n_words)
            if start:
                start(self, n_topics, n_covariates)

        module = type("OwnModel", (base.module_class,), {"__init__": __init__, "model": model, **attributes})
        return type("Own", (base,), {"module_class": module, "__module__": __name__})

    return build
