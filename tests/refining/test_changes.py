import pickle

import numpy as np
import pytest
import torch
from own_models import UnguidedLDA
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from sklearn.metrics.pairwise import cosine_similarity

from torchtopics import LDA, PLSA, GammaPoisson, InputError, NaiveBayes, Pachinko, UnigramMixture, load

QUICK = {"effort": 0.1, "random_state": 0, "device": "cpu"}


@pytest.fixture(scope="module")
def truth(planted):
    return planted()


@pytest.fixture(scope="module")
def model(truth):
    return LDA(5, **QUICK | {"effort": 0.5}).fit(truth.counts)


def cosines(old, new):
    return cosine_similarity(old, new).diagonal()


def test_merging_two_halves_gives_the_true_topics(truth):
    halved = LDA(6, **QUICK | {"effort": 0.5}).fit(truth.counts)
    halved.topic_names, before = list("abcdef"), halved.components_.copy()
    first, second = halved.topic_tree(truth.counts)["topics"][0]
    merged = halved.merge_topics([second, first], truth.counts)
    assert truth.match(merged.components_)[1].max() < 0.06
    assert merged.topic_names == [name for k, name in enumerate("abcdef") if k != second]
    assert np.delete(cosines(np.delete(before, second, 0), merged.components_), first).min() > 0.99
    assert merged.n_topics == 5 and halved.n_topics == 6 and np.array_equal(halved.components_, before)


def test_splitting_a_pair_gives_the_true_topics(truth):
    joined = LDA(4, **QUICK | {"effort": 0.5}).fit(truth.counts)
    pair = cosine_similarity(joined.components_, truth.topics).max(1).argmin()
    split = joined.split_topic(pair, truth.counts)
    assert truth.match(split.components_)[1].max() < 0.06
    assert np.delete(cosines(joined.components_, split.components_), pair).min() > 0.95
    assert [k for k in range(4) if split.topic_names[k] != joined.topic_names[k]] in ([], [pair])
    assert np.flatnonzero(np.isnan(split.topic_recurrence_)).tolist() == [pair, 4]


def test_the_others_keep_their_words_though_a_dropped_topic_leaves_them_its_tokens(model, truth):
    dropped = model.drop_topics([model.topic_names[0], 2], truth.counts)
    assert cosines(model.components_[[1, 3, 4]], dropped.components_).min() > 0.96
    assert dropped.topic_names == [f"{new}{model.topic_names[old][1:]}" for new, old in enumerate([1, 3, 4])]


def test_a_few_documents_do_not_replace_what_the_model_knows(model, truth):
    merged = model.merge_topics([3, 4], truth.counts[model.transform(truth.counts)[:, 0] > 0.5])
    assert cosines(model.components_[:3], merged.components_).min() > 0.999
    np.testing.assert_allclose(merged.token_shares_[:3], model.token_shares_[:3], atol=0.01)
    assert merged.module_.topics.word_counts().sum() == pytest.approx(truth.counts.sum(), rel=0.03)


@pytest.mark.parametrize("with_data", [False, True])
def test_the_tree_is_a_linkage_that_can_be_cut_anywhere(model, truth, with_data):
    data = truth.counts if with_data else None
    tree = model.topic_tree(data)
    assert is_valid_linkage(linkage := tree.iloc[:, :4].to_numpy(float)) and is_monotonic(linkage)
    assert tree["share"].iloc[-1] == pytest.approx(1) and tree["topics"].iloc[-1] == [0, 1, 2, 3, 4]
    for size in range(1, 6):
        groups = model.cut_topic_tree(size, data)
        assert len(groups) == size and sorted(k for group in groups for k in group) == [0, 1, 2, 3, 4]
    assert model.merge_topics(model.cut_topic_tree(2, data), truth.counts).n_topics_ == 2
    labels = model.plot_topic_tree(data, 2).axes[0].get_yticklabels()
    assert sorted(label.get_text() for label in labels) == model.topic_names


@pytest.mark.filterwarnings("ignore:These seeded topics hold")
@pytest.mark.parametrize(
    "estimator",
    [
        GammaPoisson(4, doc_topic_prior=[0.1, 0.2, 0.3, 0.4], doc_topic_rate=0.02),
        LDA(4, prevalence="party", correlated=True, content="party", time="year", freq=1, batch="lab"),
        LDA(4, seed_words={"a": ["w1"], "b": ["w2"], "c": ["w3"], "d": ["w4"]}),
        UnigramMixture(4),
        PLSA(4),
        Pachinko(4),
    ],
    ids=["priors", "columns", "seeds", "mixture", "plsa", "pachinko"],
)
def test_every_model_can_be_changed_and_saved(estimator, worded, tmp_path):
    data = worded.corpus[:300]
    new = estimator.set_params(**QUICK).fit(data).merge_topics([0, 1], data)
    for step, changed in enumerate([new, new.split_topic(0, data)]):
        changed.save(tmp_path / str(step))
        embeddings = changed.transform(data)
        assert embeddings.shape == (300, 3 + step) and np.isfinite(embeddings).all()
        np.testing.assert_allclose(load(tmp_path / str(step), "cpu").transform(data), embeddings, rtol=1e-4, atol=1e-5)
    assert changed.perplexity(data) < 1.1 * estimator.perplexity(data)


def test_a_change_that_cannot_be_made_is_refused(model, truth):
    data = truth.counts[:60]
    for change, message in [
        (lambda: model.merge_topics([1, 1], data), "two topics or more"),
        (lambda: model.merge_topics([[0, 1], [1, 2]], data), "Topic 1 is named twice"),
        (lambda: model.split_topic(5, data), "from 0 to 4"),
        (lambda: model.drop_topics(range(5), data), "every topic"),
        (lambda: model.drop_topics([0], 0 * data), "none of the model's words"),
        (lambda: NaiveBayes(**QUICK).fit(data, [0, 1, 2] * 20).drop_topics([0], data), "each class"),
        (lambda: UnguidedLDA(3, effort=0.01).fit(data).drop_topics([0], data), r"tensors of its own \(loc\)"),
    ]:
        with pytest.raises(InputError, match=message):
            change()


def test_writing_to_the_components_points_to_the_methods(model):
    topics = model.components_
    for write in [
        lambda: setattr(model, "components_", topics.copy()),
        lambda: topics.__setitem__(0, 0),
        lambda: topics[0].__setitem__(1, 0),
        lambda: topics.__itruediv__(2),
    ]:
        with pytest.raises(InputError, match="merge_topics"):
            write()
    own = topics.copy()
    own[0] = 0
    own *= 2
    assert not own[0].any() and topics.sum() == pytest.approx(5) and torch.tensor(topics).shape == (5, 200)
    assert type(2 * topics) is type(pickle.loads(pickle.dumps(topics))) is np.ndarray
