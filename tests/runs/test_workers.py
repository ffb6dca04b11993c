"""One fitted model in many threads and processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from torchtopics import LDA, load, match_topics

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
]


@pytest.fixture(scope="module")
def fitted(planted):
    """A model whose table is large enough for torch and the kernels to use threads, which they have done."""
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    counts = planted(n_docs=1200, n_words=1500).counts
    model = LDA(40, effort=0.04, random_state=0, device="cpu").fit(counts)
    torch.ones(1 << 20).exp()
    yield model, counts, model.transform(counts)
    torch.set_num_threads(threads)


def test_threads(fitted):
    texts = [" ".join(np.random.default_rng(row).choice(list("abcdefgh"), 40)).replace(" ", "x ") for row in range(60)]
    reader = LDA(3, effort=0.04, max_df=1.0).fit(texts)
    for model, data in (fitted[:2], (reader, texts)):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda first, model=model, data=data: model.transform(data[first:]), range(8)))
        for first, result in enumerate(results):
            np.testing.assert_array_equal(result, model.transform(data)[first:])


def test_a_forked_child_embeds_saves_and_loads(fitted, server, tmp_path):
    model, counts, expected = fitted

    def work():
        model.save(tmp_path / "model")
        np.save(tmp_path / "values.npy", [model.transform(counts), load(tmp_path / "model", "cpu").transform(counts)])

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    np.testing.assert_array_equal(np.load(tmp_path / "values.npy"), [expected, expected])


def test_a_forked_child_answers_as_its_parent_has(fitted, server, tmp_path):
    model, counts, _ = fitted

    def answers():
        return [
            model.recommend(counts)["rate"].sum(),
            model.evaluate(2 * counts)["perplexity"],
            model.similar(counts[:1], counts).select_dtypes("floating").to_numpy().sum(),
            model.encoder(torch.from_numpy(counts.toarray().astype(np.float32))).numpy(force=True).max(),
            match_topics(model, model)["similarity"].sum(),
            model.drop_topics([0], counts).token_shares_.max(),
        ]

    expected = answers()
    child = multiprocessing.get_context("fork").Process(target=lambda: np.save(tmp_path / "values.npy", answers()))
    child.start()
    child.join(30)
    child.kill()
    np.testing.assert_allclose(np.load(tmp_path / "values.npy"), expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_data_loader_workers(fitted, server, method):
    model, counts, expected = fitted
    rows = counts.toarray()
    loader = DataLoader(
        rows, 600, num_workers=2, collate_fn=model.transform, multiprocessing_context=method, timeout=60
    )
    np.testing.assert_array_equal(np.concatenate(list(loader)), expected)


def test_spawned_joblib_workers_on_read_only_arrays(fitted):
    model, counts, expected = fitted
    (result,) = joblib.Parallel(2, max_nbytes=1000, idle_worker_timeout=1)([joblib.delayed(model.transform)(counts)])
    np.testing.assert_array_equal(result, expected)
