import copy

import numpy as np
import pytest
import torch
from sklearn.base import clone

from torchtopics import LDA, DataWarning, GammaPoisson, InputError, load
from torchtopics.checkpoints import Checkpoint
from torchtopics.inference.trainer import Stopped
from torchtopics.models.topics import Topics
from torchtopics.ops import Counts

SEEDS = {"weather": ["rain20", "RAIN25", "rain30"], "health": ["virus0 virus1"]}
QUICK = {"random_state": 0, "effort": 0.4, "max_df": 1.0}


@pytest.mark.parametrize("kind", [LDA, GammaPoisson])
def test_seeds_gather_their_whole_theme_in_the_given_order(news, kind):
    model = kind(4, seed_words=SEEDS, **QUICK).fit(news.frame[:300])
    assert model.topic_names[:2] == ["weather", "health"] and model.topic_names[2].startswith("2_")
    for topic, theme in enumerate(["rain", "virus"]):
        assert model.components_[topic, np.char.startswith(model.vocabulary_, theme)].sum() > 0.9
    assert model.token_shares_[:2] == pytest.approx(news.shares[:300, [3, 2]].mean(0), abs=0.03)
    assert model.token_shares_[2] >= model.token_shares_[3]


def test_a_theme_that_the_corpus_lacks_stays_tiny_though_a_real_one_wants_its_place(news):
    seeds = {"scattered": ["stray10", "stray11", "stray12"], "unknown": ["zebra", "the"]}
    with pytest.warns(DataWarning) as caught:
        model = LDA(5, seed_words=seeds, **QUICK).fit(news.frame[:300].assign(text=news.frame["text"] + " the"))
    unknown, tiny = (str(warning.message) for warning in caught)
    assert "'the' (removed: stop word), 'zebra' for 'unknown'" in unknown
    assert "'scattered'" in tiny and "'unknown'" in tiny
    assert model.token_shares_[:2].max() < 0.01 and model.transform(news.frame)[:, :2].mean(0).max() < 0.01
    assert set(model.top_words(3)[0]) == set(seeds["scattered"])


def test_seeds_and_names_are_saved_and_appear_in_tables(news, tmp_path):
    news.model.save(tmp_path / "first")
    model = load(tmp_path / "first")
    assert torch.equal(model.module_.topics.extra_prior, news.model.module_.topics.extra_prior)
    assert clone(model).seed_words == {"economy": ["tax0", "tax1"]}
    model.topic_names = {2: "third"}
    model.save(tmp_path / "second")
    model, names = load(tmp_path / "second"), [*news.model.topic_names[:2], "third", news.model.topic_names[3]]
    assert list(model.get_feature_names_out()) == names and names[0] == "economy"
    assert model.topic_shares(news.corpus, "desk")["name"].tolist() == 2 * names
    assert model.topic_effects(news.corpus, "desk")["name"].tolist() == names
    for bad in (["a", "b"], ["a", "a", "b", "c"], {4: "x"}, {0: " "}, "abcd"):
        with pytest.raises(InputError):
            model.topic_names = bad


def test_renaming_a_shallow_copy_leaves_the_model_alone(news):
    names, other = news.model.topic_names, copy.copy(news.model)
    other.topic_names = {2: "third"}
    assert (news.model.topic_names, other.topic_names[2]) == (names, "third")


@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
def test_a_resumed_fit_equals_an_unbroken_one_and_keeps_its_order(news, tmp_path):
    seeds, corpus = SEEDS | {"scattered": ["stray10", "stray11"]}, news.corpus[:200]
    model, checkpoint = LDA(5, seed_words=seeds, **QUICK), Checkpoint(tmp_path / "checkpoint")
    with pytest.raises(Stopped):
        model.fit(corpus, callbacks=[lambda trainer, _: trainer.step == 40 and trainer.stop()], checkpoint=checkpoint)
    with pytest.raises(InputError, match="seeded topics"):
        LDA(5, seed_words=dict(reversed(seeds.items())), **QUICK).fit(corpus, checkpoint=checkpoint)
    assert np.array_equal(model.fit(corpus, checkpoint=checkpoint).components_, clone(model).fit(corpus).components_)


def test_a_bare_matrix_takes_column_numbers(planted):
    truth = planted(n_docs=200)
    model = LDA(5, seed_words={"last": truth.topics[4].argsort()[-3:]}, **QUICK).fit(truth.counts)
    order, distances = truth.match(model.components_)
    assert order[4] == 0 and distances[4] < 0.1
    with pytest.raises(InputError, match="no vocabulary"):
        LDA(5, seed_words={"economy": ["tax"]}, random_state=0).fit(truth.counts)


@pytest.mark.parametrize(
    "seeds",
    [["tax0"], {"a": []}, {"a": None}, {"": ["tax0"]}, {1: ["tax0"]}, {"a": [["tax0"]]}, dict.fromkeys("abc", "x")],
)
def test_bad_seeds_are_refused(news, seeds):
    with pytest.raises(InputError, match=r"seed.words"):
        LDA(2, seed_words=seeds).fit(news.corpus)


def test_the_extra_prior_enters_every_move_and_follows_its_topic():
    generator = torch.Generator().manual_seed(0)
    table, extra, theta, counts = (torch.rand(size, generator=generator) for size in [(7, 4), (7, 2), (3, 4), (3, 7)])
    expected = table * ((counts / (theta @ table.T)).T @ theta)
    prior = 1 + torch.cat([extra, torch.zeros(7, 2)], 1)
    for move in (lambda t: t.update(Counts.of(counts), theta, 0.3, 5.0), lambda t: t.blend(expected, 0.3, 5.0)):
        topics = Topics(4, 7)
        topics.extra_prior = extra
        topics.assign(table)
        move(topics)
        torch.testing.assert_close(topics.pseudo_counts, 0.7 * table + 0.3 * (prior + 5 * expected))
        torch.testing.assert_close(topics.totals, topics.pseudo_counts.sum(0))
    topics.assign(prior + torch.tensor([1.0, 2, 3, 4]))
    torch.testing.assert_close(topics.shares(), torch.tensor([0.1, 0.2, 0.3, 0.4]))
    assert topics.order().tolist() == [0, 1, 3, 2]
    topics.reorder(torch.tensor([2, 1, 0, 3]))
    torch.testing.assert_close(topics.full_prior(), prior[:, [2, 1, 0, 3]])


def test_seeds_hold_where_every_document_mixes_every_topic(planted):
    truth = planted(n_docs=300, length=400, prior=2.0)
    seeds = {f"theme {k}": truth.topics[k].argsort()[-3:] for k in (3, 1)}
    order, distances = truth.match(LDA(5, seed_words=seeds, **QUICK).fit(truth.counts).components_)
    assert order[[3, 1]].tolist() == [0, 1] and distances[[3, 1]].max() < 0.25
