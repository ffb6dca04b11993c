import numpy as np
import pytest

from torchtopics import LDA, InputError, match_topics


def test_topics_are_paired_across_vocabularies_and_sizes(news):
    other = LDA(5, max_words=150, max_df=1.0, stop_words=["tax3"], effort=0.3, random_state=1).fit(news.frame[:300])
    table = match_topics(news.model, other)
    assert table["topic_a"][:4].tolist() == [0, 1, 2, 3] and sorted(table["topic_b"]) == [0, 1, 2, 3, 4]
    assert table.iloc[4][["topic_a", "similarity"]].isna().all()
    ours, theirs = (
        dict(zip(model.vocabulary_, model.components_[topic], strict=True))
        for model, topic in ((news.model, 0), (other, table["topic_b"][0]))
    )
    product = sum(ours[word] * theirs.get(word, 0) for word in ours)
    cosine = product / np.linalg.norm([*ours.values()]) / np.linalg.norm([*theirs.values()])
    assert table["similarity"][0] == pytest.approx(cosine, abs=1e-5) and cosine > 0.8
    assert "tax0" in table["shared_words"][0] and "tax3" not in table["shared_words"][0]
    assert match_topics(other, news.model)["similarity"].sum() == pytest.approx(table["similarity"].sum())


def test_models_with_nothing_in_common_are_refused(news):
    strangers = {"two fitted": LDA(), "share no word": LDA(2, effort=0.01).fit(["apple pear", "plum fig"])}
    for cause, other in (strangers | {"no vocabulary": LDA(2, effort=0.01).fit(np.eye(3))}).items():
        with pytest.raises(InputError, match=cause):
            match_topics(news.model, other)


def test_planted_topics_recur_and_those_of_noise_do_not(news):
    assert news.model.stability(news.corpus[:300], 2)["recurs"].tolist() == [2] * 4
    model = LDA(8, effort=0.3, random_state=0)
    table = model.stability(np.random.default_rng(0).poisson(0.03, (300, 400)), 2)
    # The refits see the same documents, so a search may find one chance cluster of them again.
    assert table["recurs"].sum() <= 1 and table["similarity"].max() < 0.8 and not hasattr(model, "module_")
