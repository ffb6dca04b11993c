"""The models of docs/adding-a-model.md, and one with a prior of another family, for any process to import."""

import re
from pathlib import Path

import pyro
import pyro.distributions as dist
import torch

from torchtopics import LDA
from torchtopics.models.base import document_lengths
from torchtopics.models.distributions import SparseMultinomial
from torchtopics.models.lda import LDAModel

_page = (Path(__file__).parents[1] / "docs/adding-a-model.md").read_text(encoding="utf-8")
_imports, *_blocks = re.findall(r"^```python\n(.*?)^```", _page, re.DOTALL | re.MULTILINE)
SOURCES = [block for block in _blocks if block.startswith("class ")]
exec("".join([_imports.partition("news =")[0], *SOURCES]))


class UnguidedModel(LDAModel):
    def __init__(self, n_topics, n_words):
        super().__init__(n_topics, n_words)
        self.loc = torch.nn.Parameter(0.1 * torch.randn(n_topics - 1))

    def model(self, counts=None, lengths=None):
        lengths, topics = document_lengths(counts, lengths), self.topics.model()
        with pyro.plate("documents", len(lengths)):
            doc_topics = pyro.sample("doc_topics", dist.LogisticNormal(self.loc, 3 * torch.ones(len(self.loc))))
            return pyro.sample("counts", SparseMultinomial(lengths, doc_topics, topics), obs=counts)


class UnguidedLDA(LDA):
    module_class = UnguidedModel


ESTIMATORS = {name: globals()[name] for name in ("AuthorLDA", "CorrelatedLDA", "LabelLDA", "UnguidedLDA")}
