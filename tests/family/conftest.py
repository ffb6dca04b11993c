import numpy as np
import pytest

import torchtopics


@pytest.fixture(scope="session")
def labelled(planted):
    """A planted corpus, with each document's leading topic as its label."""
    corpus = planted(n_docs=200, n_words=60, n_topics=4, length=40)
    corpus.labels = np.array(["d", "b", "a", "c"])[corpus.doc_topics.argmax(1)]
    return corpus


@pytest.fixture(scope="session", params=["UnigramMixture", "NaiveBayes", "PLSA", "Pachinko"])
def kind(request):
    return getattr(torchtopics, request.param)


@pytest.fixture(scope="session")
def fitted(kind, labelled):
    return kind(4, effort=0.2, random_state=0, device="cpu").fit(labelled.counts, labelled.labels)
