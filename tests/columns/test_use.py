"""New documents, awkward columns, and all that a model with columns goes through."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
import torch
from own_models import AuthorLDA
from pyro import poutine
from sklearn.base import clone

from torchtopics import LDA, Corpus, DataWarning, GammaPoisson, InputError, load
from torchtopics.cli import main
from torchtopics.inference.trainer import Stopped
from torchtopics.models.wording import Wording
from torchtopics.ops import reference, using
from torchtopics.report.columns import own_groups

ALL = {"prevalence": "party + year", "correlated": True, "content": "party", "time": "year", "batch": "lab"}
QUICK = {"effort": 0.1, "random_state": 0}


@pytest.fixture(scope="module", params=[LDA, GammaPoisson])
def model(request, worded):
    return request.param(4, **ALL, **QUICK).fit(worded.corpus)


def with_columns(corpus, **columns):
    return Corpus.from_counts(corpus.counts, corpus.vocabulary, corpus.columns.assign(**columns))


def test_a_document_is_embedded_alike_in_any_company_and_by_any_kernels(model, worded):
    whole = model.transform(worded.corpus)
    np.testing.assert_allclose(model.transform(worded.corpus[7]), whole[7:8], rtol=1e-3)
    with using(reference):
        np.testing.assert_allclose(model.transform(worded.corpus[:20]), whole[:20], rtol=2e-3, atol=1e-4)


def test_unknown_values_get_the_population(model, worded):
    few = worded.corpus[:5]
    with pytest.warns(DataWarning, match="5 of 5 documents have no '(party|year|lab)'"):
        bare = model.transform(few.counts)
        odd = model.transform(with_columns(few, party="green", year=None, lab=""))
    np.testing.assert_allclose(odd, bare, rtol=1e-5)
    with pytest.warns(DataWarning, match="covariates_for"):
        encoded = model.encoder(torch.tensor(few.counts.toarray())).detach()
    np.testing.assert_allclose(encoded, bare, rtol=1e-3, atol=1e-4)
    assert np.abs(bare - model.transform(few)).max() > 1e-3
    late, last = (model.transform(with_columns(few, year=year)) for year in (2040, 2005))
    np.testing.assert_array_equal(late, last)


@pytest.mark.parametrize(
    "use",
    [
        lambda model, corpus, _: model.transform(corpus),
        lambda model, corpus, _: model.cluster(corpus),
        lambda model, corpus, _: model.top_documents(0, corpus),
        lambda model, corpus, _: model.similar(corpus.counts[0], corpus),
        lambda model, corpus, _: model.evaluate(corpus, "lab", reference=corpus.counts),
        lambda model, corpus, folder: model.report(folder / "report.html", corpus, by="lab"),
    ],
)
def test_gaps_are_counted_over_all_documents_and_never_over_a_piece_or_sample(
    model, worded, use, tmp_path, monkeypatch
):
    party = worded.corpus.columns["party"].where(np.arange(len(worded.corpus)) % 4 == 0)
    monkeypatch.setattr("torchtopics.fitted._BLOCK_FLOATS", 2000)
    with pytest.warns(DataWarning) as notes:
        use(copy(model), with_columns(worded.corpus, party=party), tmp_path)
    counted = {str(note.message).partition(" that the model")[0] for note in notes if "population" in str(note.message)}
    assert counted == {f"{party.isna().sum():,} of {len(party):,} documents have no 'party'"}


def test_a_note_names_the_groups_that_are_new(model, worded):
    with pytest.warns(DataWarning, match=r"4 of 5 documents have no 'lab' .* values: 'C' \(2\), 'D' \(1\)\.$"):
        model.transform(with_columns(worded.corpus[:5], lab=["A", "D", "C", None, "C"]))


def test_numbered_batches_are_groups_in_effects_too(worded):
    corpus = with_columns(worded.corpus, run=np.arange(len(worded.corpus)) % 3)
    with pytest.warns(DataWarning, match="'run' is the model's batch"):
        table = LDA(4, batch="run", **QUICK).fit(corpus).topic_effects(corpus, "run", as_fitted=True)
    assert table["level"].unique().tolist() == ["1", "2"]


def test_many_combinations_of_groups_never_make_a_table_over_the_limit(model, worded, monkeypatch):
    whole, heights, table = model.transform(worded.corpus), [], Wording.table
    monkeypatch.setattr("torchtopics.models.wording._TALL_FLOATS", 4 * 2000)
    monkeypatch.setattr(Wording, "table", lambda *given: heights.append(len(given[2].words)) or table(*given))
    np.testing.assert_allclose(model.transform(worded.corpus), whole, rtol=1e-3)
    assert 1000 < max(heights) <= 2000
    in_parts = clone(model).fit(worded.corpus)
    assert max(heights) <= 2000
    assert in_parts.perplexity(worded.corpus) == pytest.approx(model.perplexity(worded.corpus), rel=0.01)


def test_shares_over_the_time_column_have_the_models_periods(worded):
    model = LDA(4, time="year", freq=2, **QUICK).fit(worded.corpus)
    starts = sorted(set(worded.corpus.columns["year"] // 2 * 2))
    assert list(model.topic_shares(worded.corpus, "year")["year"].unique()) == starts
    assert model.topic_shares(worded.corpus, "year", 1)["year"].nunique() == 2 * len(starts)
    scored = with_columns(worded.corpus, score=np.linspace(0, 0.999, len(worded.corpus)))
    both = model.topic_shares(scored, ["score", "year"])
    assert both["score"].nunique() == model.topic_shares(scored, "score")["score"].nunique() > 10
    assert sorted(both["year"].unique()) == starts and both.attrs["axes"] == ["score", "year"]


def test_a_report_has_each_axis_though_the_models_periods_do_not_suit_it(worded):
    def dated(n_days):
        days, corpus = np.arange(1500) % n_days, worded.corpus[np.arange(1500) % len(worded.corpus)]
        return with_columns(corpus, day=days, date=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))

    by_number = LDA(4, time="day", prevalence="date", **QUICK).fit(dated(300)).record
    assert own_groups(by_number, dated(300), None, None).nunique().to_dict() == {"date": 44, "day": 60}
    by_day = LDA(4, time="date", **QUICK).fit(dated(40)).record
    assert own_groups(by_day, dated(100), None, None).attrs["axes"] == {"date": ("day", None)}
    assert own_groups(by_day, dated(1500), None, None).attrs["axes"] == {"date": ("month", None)}


def test_shares_keep_the_periods_that_the_model_chose(worded):
    dated = with_columns(worded.corpus, date=pd.date_range("2000-01-01", "2019-12-31", len(worded.corpus)))
    model, late = LDA(4, time="date", **QUICK).fit(dated), dated[np.flatnonzero(dated.columns["date"] >= "2018")]
    assert list(model.topic_shares(late, "date")["date"].dt.strftime("%F").unique()) == ["2018-01-01", "2019-01-01"]


def test_it_saves_and_loads(model, worded, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(worded.corpus), model.transform(worded.corpus))
    np.testing.assert_array_equal(loaded.components_for({"lab": "B"}), model.components_for({"lab": "B"}))
    np.testing.assert_array_equal(loaded.topic_correlations_, model.topic_correlations_)


def test_it_resumes(model, worded, tmp_path):
    def stop(trainer, _):
        if trainer.step == 20:
            trainer.stop()

    with pytest.raises(Stopped):
        clone(model).fit(worded.corpus, callbacks=[stop], checkpoint=tmp_path / "state")
    for _ in ("stopped", "finished"):
        resumed = clone(model).fit(worded.corpus, checkpoint=tmp_path / "state")
        torch.testing.assert_close(resumed.module_.state_dict(), model.module_.state_dict())
    with pytest.raises(InputError, match="fingerprint"):
        clone(model).fit(with_columns(worded.corpus, lab=lambda x: x["lab"][::-1].array), checkpoint=tmp_path / "state")


def test_more_documents_sharpen_the_wording(draw_worded):
    truth = draw_worded(content=0.5, batch=0.2, n_docs=2000)
    model = LDA(4, content="party", batch="lab", **QUICK).fit(truth.corpus[:300])
    before = model.perplexity(truth.corpus[1500:])
    assert model.partial_fit(truth.corpus[300:1500]).perplexity(truth.corpus[1500:]) < 0.998 * before
    assert float(model.module_.structure.wording["batch"].counts.sum()) == pytest.approx(1500 * 80, 0.01)


def test_the_pyro_model_scores_each_groups_own_words(model, worded):
    batch = model.record.documents(worded.corpus).batch(range(6))
    guide = poutine.trace(model.pyro_guide).get_trace(batch, covariates=batch.covariates)
    trace = poutine.trace(poutine.replay(model.pyro_model, guide)).get_trace(batch, covariates=batch.covariates)
    assert {"effects", "factors", "doc_topics"} <= trace.nodes.keys()
    likelihood, counts = trace.nodes["counts"]["fn"], torch.tensor(worded.corpus.counts[:6].toarray())
    rows = worded.corpus.columns[["party", "year", "lab"]][:6].to_dict("records")
    topics = torch.tensor(np.array([model.components_for(row) for row in rows]))
    rates = torch.einsum("dk,dkv->dv", likelihood.doc_topics * likelihood.wording.depths, topics)
    if isinstance(model, LDA):
        wanted = torch.distributions.Multinomial(80, rates).log_prob(counts)
    else:
        wanted = torch.distributions.Poisson(rates).log_prob(counts).sum(1)
    torch.testing.assert_close(likelihood.log_prob(batch), wanted, rtol=1e-4, atol=1e-3)


def test_memory_follows_the_pairs_that_occur(worded):
    corpus = with_columns(worded.corpus, author=np.arange(len(worded.corpus)) // 4)
    kept = LDA(4, content="author", **QUICK).fit(corpus).module_.structure.wording["content"].counts
    rows, words = corpus.counts.nonzero()
    assert len(kept) == len(set(zip(rows // 4, words, strict=True))) < 0.6 * 200 * 150


@pytest.mark.parametrize(
    "options",
    [
        {"prevalence": "party + twin + year + I(2 * year)"},
        {"prevalence": "lonely"},
        {"prevalence": "name"},
        {"prevalence": "bs(date, df=5) * party", "time": "date", "freq": "2 years"},
        {"content": "lonely", "batch": "party"},
        {"n_topics": 1, "correlated": True, "prevalence": "party", "content": "lab"},
    ],
)
def test_awkward_columns_give_a_finite_fit(worded, options):
    table = worded.corpus.columns
    names = [f"n{row}" for row in range(len(table))]
    dates = pd.to_datetime(table["year"].astype(str) + "-03-04")
    corpus = with_columns(worded.corpus, twin=table["party"], lonely=["one", *table["lab"][1:]], name=names, date=dates)
    model = LDA(**{"n_topics": 4} | options, **QUICK).fit(corpus)
    assert np.isfinite(model.transform(corpus)).all() and model.perplexity(corpus) < 150


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"content": "id"}, "800 groups among 800"),
        ({"batch": "same"}, "two groups or more"),
        ({"prevalence": "same"}, "same for every document"),
        ({"time": "party"}, "not a date"),
        ({"content": "lab", "batch": "lab"}, "different columns"),
        ({"content": ["lab", "party"]}, "one column"),
        ({"prevalence": "parti"}, "no column 'parti'"),
        ({"freq": "year"}, "as time"),
    ],
)
def test_bad_columns_are_refused(worded, options, cause):
    with pytest.raises(InputError, match=cause):
        LDA(4, **options).fit(with_columns(worded.corpus, same="x"))


def test_what_cannot_follow_the_columns_says_so(model, worded):
    with pytest.raises(InputError, match="own model"):
        AuthorLDA(4, content="party").fit(worded.corpus)
    with pytest.raises(InputError, match="sampler cannot follow"):
        model.sample_posterior(worded.corpus)
    with pytest.raises(InputError, match="Give a value as a mapping"):
        model.components_for("left")
    with pytest.raises(InputError, match="no group 'green'"):
        model.components_for({"party": "green"})


def test_the_flags(worded, tmp_path):
    words = np.array([f"{a}{b}word" for a in "bcdfghjklmnpqrs" for b in "aeioubcdfg"])
    texts = [" ".join(words.repeat(row.astype(int))) for row in worded.corpus.counts.toarray()]
    worded.corpus.columns.assign(text=texts).to_csv(tmp_path / "posts.csv", index=False)
    flags = "--prevalence party --correlated --content party --time year --freq 2 --batch lab --topics 4 --effort 0.1"
    assert main(["train", str(tmp_path / "posts.csv"), *flags.split(), "--out", str(tmp_path / "run")]) == 0
    model = load(tmp_path / "run")
    assert model.top_words_by("year")["year"].unique().tolist() == [2000, 2002, 2004]
    assert model.topic_correlations_.shape == (4, 4) and model.classes_.tolist() == ["left", "right"]


def test_plots(model):
    word = model.top_words(1)[0][0]
    (line,) = model.plot_wording(0, word, "year").axes[0].lines
    wanted = [model.components_for({"year": year})[0, int(word[1:])] for year in range(2000, 2006)]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([range(2000, 2006), wanted]))
    shown = {label.get_text() for label in model.plot_wording(0, column="party", n=2).axes[0].get_yticklabels()}
    assert shown & set(model.contrast_words({"party": "left"}, {"party": "right"}, 1, topics=0)["word"])
    image = model.plot_topic_correlations().axes[0].images[0].get_array()
    np.testing.assert_allclose(np.sort(image.compressed()), np.sort(model.topic_correlations_[~np.eye(4, dtype=bool)]))


def test_words_and_items_are_read_in_a_documents_own_wording(model, worded):
    one = worded.corpus[3]
    topics, theta = (
        model.components_for(one.columns[["party", "year", "lab"]].iloc[0].to_dict()),
        model.transform(one)[0],
    )
    joint = (topics * theta[:, None])[:, one.counts.indices].T
    np.testing.assert_allclose(model.word_topics(one), joint / joint.sum(1, keepdims=True), rtol=1e-4, atol=1e-7)
    rates = np.where(one.counts.toarray()[0] > 0, 0, theta @ topics)
    assert model.recommend(worded.corpus[:5], 1)["rate"][3] == pytest.approx(rates.max(), rel=1e-3)


def test_a_search_embeds_the_corpus_again_only_if_it_has_changed(model, worded, monkeypatch):
    sizes, embed = [], model.record.embed
    monkeypatch.setattr(model.record, "embed", lambda corpus: sizes.append(len(corpus)) or embed(corpus))
    first, second = (model.similar(0, worded.corpus[:50]) for _ in range(2))
    moved = model.similar(0, with_columns(worded.corpus[:50], year=2001))
    assert sizes == [1, 50, 1, 1, 50] and first.equals(second) and not first["distance"].equals(moved["distance"])


@pytest.mark.parametrize("options", [{"prevalence": "party"}, {"content": "party"}])
@pytest.mark.filterwarnings("ignore:3 of .* have no 'party'")
def test_label_scores_never_see_the_label(draw_worded, options):
    truth = draw_worded(content=0.5, gap=0.3, length=10)
    model = LDA(4, **options, **QUICK).fit(truth.corpus[:800])
    counts, party = truth.corpus.counts[800:], np.random.default_rng(0).permutation(truth.corpus.column("party")[800:])
    unrelated = Corpus.from_counts(counts, truth.corpus.vocabulary, {"party": [None] * 3 + list(party[3:])})
    for labels in "party", party == "left":
        scores = model.evaluate(unrelated, labels=labels)
        assert scores["accuracy"] < scores["majority_accuracy"] + 0.04


def test_the_encoder_takes_the_columns_in_their_own_shape(model, worded):
    data = worded.corpus[:20]
    counts, covariates = torch.tensor(data.counts.toarray()), model.covariates_for(data)
    np.testing.assert_allclose(model.encoder(counts, covariates).detach(), model.transform(data), rtol=1e-3, atol=1e-5)
    with pytest.raises(InputError, match="must have the shape"):
        model.encoder(counts, covariates[:, -1:])
