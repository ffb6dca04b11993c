import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils import estimator_checks
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from torchtopics import Corpus, DataWarning, Embedding, InputError, load, storage
from torchtopics.embedding import distilling
from torchtopics.embedding.contrast import Contrast, halved_batches
from torchtopics.inference.documents import Documents

QUICK = {"effort": 0.05, "random_state": 0}


def precision(model, mixed):
    train, test = (normalize(model.transform(part)) for part in (mixed.train, mixed.test))
    return (mixed.labels[np.argsort(-test @ train.T)[:, :10]] == mixed.labels[400:, None]).mean()


def test_neighbours_share_their_topic_more_often_than_under_an_svd(mixed):
    svd = make_pipeline(TfidfTransformer(sublinear_tf=True), TruncatedSVD(12, random_state=0)).fit(mixed.train)
    assert precision(mixed.model, mixed) > max(0.8, precision(svd, mixed))


def test_documents_of_millions_of_tokens_are_told_apart(mixed):
    model = Embedding(12, **QUICK).fit(mixed.train * 10**6)
    assert precision(model, mixed) > 0.75


def test_vectors_have_unit_length_and_do_not_depend_on_their_block(mixed, monkeypatch):
    vectors = mixed.model.transform(mixed.test)
    assert vectors.shape == (200, 12) and vectors.dtype == np.float32 and vectors.all()
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    monkeypatch.setattr("torchtopics.embedding.record._BLOCK_FLOATS", 12 * 7)
    for data in mixed.test, Corpus.from_counts(mixed.test), mixed.rows:
        np.testing.assert_allclose(mixed.model.transform(data), vectors, atol=1e-6)


def test_a_document_with_no_known_word_is_far_from_all_others(stories):
    with pytest.warns(DataWarning, match="2 of 2 documents have none"):
        vectors = stories.model.transform(["", "zeppelin"])
    np.testing.assert_allclose(vectors @ vectors.T, 1, atol=1e-6)
    assert np.abs(stories.model.transform(stories.frame) @ vectors[0]).max() < 0.3


def test_one_seed_gives_one_result_and_leaves_torch_alone(mixed):
    before = torch.get_rng_state()
    first, second = (Embedding(4, **QUICK).fit_transform(mixed.train) for _ in range(2))
    assert np.array_equal(first, second) and torch.equal(before, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
@pytest.mark.parametrize("counts", [[[3]], [[1, 2], [1, 2]], [[3, 0, 0, 1], [0, 0, 0, 0], [0, 2, 0, 0]]])
def test_tiny_corpora_and_more_dimensions_than_words(counts):
    with torch.inference_mode():
        vectors = (model := Embedding(9, **QUICK)).fit_transform(np.array(counts))
    assert len(model.history_) <= 3
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)


@pytest.mark.filterwarnings("ignore::torchtopics.DataWarning")
@pytest.mark.parametrize("check", ["transformer_general", "estimators_pickle", "n_features_in", "fit_idempotent"])
def test_scikit_learns_checks(check):
    getattr(estimator_checks, f"check_{check}")("Embedding", Embedding(3, weighting="given", **QUICK))


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"n_components": 0}, [[1, 2]], "n_components must be"),
        ({"n_components": 5000}, [[1, 2]], "to 1,024"),
        ({"effort": 0}, [[1, 2]], "effort must be"),
        ({}, [[0.5, 2]], "fractions"),
        ({}, [[0, 0]], "empty"),
    ],
)
def test_bad_input_is_named(arguments, data, message):
    with pytest.raises(InputError, match=message):
        Embedding(**arguments).fit(np.array(data))


def test_it_saves_and_loads(stories, tmp_path):
    stories.model.save(tmp_path)
    for model in load(tmp_path), pickle.loads(pickle.dumps(stories.model)):
        assert type(model) is Embedding and model.get_params() == stories.model.get_params()
        assert np.array_equal(model.transform(stories.frame), stories.model.transform(stories.frame))
        assert model.history_.equals(stories.model.history_)
    description, tensors = storage.read_model(tmp_path)
    storage.write_model(tmp_path, description, tensors | {"vectors": tensors["vectors"][1:]})
    with pytest.raises(InputError, match="do not fit its vocabulary"):
        load(tmp_path)


def test_similar_is_by_cosine(stories):
    vectors = stories.model.transform(stories.frame)
    table = stories.model.similar(4, stories.frame, 20)
    assert set(table["theme"]) == {"farm"} and 4 not in set(table["row"])
    np.testing.assert_allclose(table["distance"], np.sort(1 - vectors @ vectors[4])[1:21], atol=1e-6)
    assert set(stories.model.similar("The jury heard a witness.", stories.frame)["theme"]) == {"court"}


def test_an_explanation_adds_up_and_names_the_shared_theme(stories):
    pair = "jury jury verdict boat", "judge lawyer appeal wheat"
    found, vectors = stories.model.explain(*pair), stories.model.transform(pair)
    for total in found.similarity, found.words["contribution"].sum(), found.topics["contribution"].sum():
        assert total == pytest.approx(vectors[0] @ vectors[1], abs=1e-5)
    assert set(found.words["word"][-2:]) == {"boat", "wheat"}
    assert found.words.set_index("word").loc["jury", ["first", "second"]].tolist() == [2, 0]
    assert found.topics["name"][0].split("_")[1] in stories.themes["court"]
    assert "jury" in repr(found)
    with pytest.raises(InputError, match="second document has none"):
        stories.model.explain("jury", "zeppelin")


def test_tensorboard_has_the_curves_and_the_documents(stories, tmp_path):
    model = Embedding(4, effort=0.2, max_df=1.0, log_dir=tmp_path, log_columns=["theme"]).fit(stories.frame)
    events = EventAccumulator(str(tmp_path)).Reload()
    for name, curve in model.history_.items():
        np.testing.assert_allclose([event.value for event in events.Scalars(name)], curve, rtol=1e-6)
    points = np.loadtxt(next(tmp_path.rglob("tensors.tsv")))
    np.testing.assert_allclose(points, model.transform(stories.frame), atol=1e-3)
    assert next(tmp_path.rglob("metadata.tsv")).read_text().splitlines()[1].endswith("\t000\tsea")


def documents_of(counts):
    return Documents(scipy.sparse.csr_matrix(counts, dtype=np.float32), "counts", np.zeros(0, np.int64))


def test_a_large_corpus_is_sampled_but_no_rare_word_is_missed():
    counts = np.zeros((20_000, 101))
    counts[:, 0], counts[np.arange(100) * 200, np.arange(1, 101)] = 1, 1
    rows, chances = map(
        np.concatenate, zip(*distilling._covering_sample(documents_of(counts), 0.05, 300, 0), strict=True)
    )
    assert len(rows) < 1300 and counts[rows].any(0).all()
    assert (1 / chances).sum() == pytest.approx(20_000, rel=0.1)


def test_halves_share_no_word_and_training_matches_them(planted):
    documents = documents_of(planted(n_docs=100).counts)
    contrast, losses = Contrast(torch.randn(200, 8, generator=torch.Generator().manual_seed(0)), 60), []
    for halves in halved_batches(documents, 20, 0):
        losses.append(float(contrast.step(halves)["halves/loss"]))
    rows = halves.to_scipy().toarray()
    assert rows.any(1).all() and not (rows[::2] * rows[1::2]).any()
    assert np.array_equal(rows[::2] + rows[1::2], documents.counts.toarray())
    assert losses[-1] < losses[0] - 0.5


def test_a_step_and_the_module_stay_on_their_device(mixed):
    halves, meta = next(halved_batches(documents_of(mixed.train), 1, 0)), torch.device("meta")
    contrast = Contrast(torch.ones(300, 8, device=meta), 20)
    assert contrast.step(halves.to(meta))["halves/loss"].is_meta and contrast.result().is_meta
    assert mixed.model.module.to(meta)(mixed.rows.to(meta)).shape == (200, 12)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
def test_a_fit_on_a_card_is_as_good(mixed):
    model = Embedding(12, random_state=0, effort=0.5, device="cuda").fit(mixed.train)
    assert precision(model, mixed) > precision(mixed.model, mixed) - 0.02
    np.testing.assert_allclose(model.module(mixed.rows.cuda()).detach().cpu(), model.transform(mixed.test), atol=1e-4)
