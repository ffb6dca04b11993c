"""The estimators in scikit-learn's tools, and the posterior in ArviZ."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from torchtopics import LDA, Corpus


@pytest.fixture(scope="module")
def passages(planted):
    return Corpus.from_counts(planted(n_docs=60, n_words=30, n_topics=3).counts, columns={"id": np.arange(60) // 3})


def model():
    return LDA(3, effort=0.02, random_state=0, device="cpu")


def test_a_corpus_is_split_and_searched_as_its_counts_are(passages):
    part = train_test_split(passages, shuffle=False, test_size=6)[1]
    assert part.shape == (6, 30) and part.ids.tolist() == [18, 18, 18, 19, 19, 19]
    searches = [GridSearchCV(model(), {"n_topics": [1, 3]}, cv=2).fit(data) for data in (passages, passages.counts)]
    np.testing.assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))


def test_refine_is_routed_to_transform(passages):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(model().set_transform_request(refine=True))
        values = pipeline.fit_transform(passages, refine=True)
    np.testing.assert_array_equal(values, pipeline[0].transform(passages, refine=True))


@pytest.mark.filterwarnings("ignore")  # so few draws have not converged
def test_arviz_summarizes_passages(passages):
    arviz = pytest.importorskip("arviz")
    posterior = model().fit(passages).sample_posterior(passages, chains=2, draws=10, thin=1)
    table = arviz.summary(posterior.to_arviz([0, 1, 1], ["0", "0"]), var_names=["doc_topics", "topics"], kind="stats")
    assert len(table) == 2 * 3 + 3 and table.index[3].startswith("doc_topics[0 (row 1)")
