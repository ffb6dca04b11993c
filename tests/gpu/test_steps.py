"""Whole training steps and fits on a device."""

import pickle
import warnings
import weakref

import numpy as np
import own_models
import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchtopics
from torchtopics import LDA, GammaPoisson, InputError
from torchtopics.inference import memory
from torchtopics.inference.ranks import ALONE
from torchtopics.inference.trainer import Stopped, Trainer
from torchtopics.ops import Counts, backend_for, backends, cpu, describe_device, reference, using

MODELS = pytest.mark.parametrize("model", [LDA, GammaPoisson])
META, CARD = torch.device("meta"), torch.device("cuda", 0)


class Watch(TorchDispatchMode):
    """Notes the operations that touch the host, and the peak of the memory that operations allocate.

    Reading a value back needs no watching: on `meta` it raises.
    """

    WITHOUT_META_KERNEL = ("_sample_dirichlet", "_standard_gamma", "_dirichlet_grad", "_standard_gamma_grad")

    def __init__(self):
        super().__init__()
        self.on_host, self.peak, self.alive = [], 0, weakref.WeakSet()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        out = torch.empty_like(args[0]) if name in self.WITHOUT_META_KERNEL else operation(*args, **kwargs or {})
        tensors = [x for x in tree_leaves([args, kwargs, out]) if torch.is_tensor(x)]
        if name == "lift_fresh" or not all(x.is_meta for x in tensors):  # `torch.tensor` copies from the host
            self.on_host.append(name)
        self.alive.update(x.untyped_storage() for x in tensors)
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.alive))
        return out


@MODELS
def test_steps_on_meta_leave_the_host_alone(triton, trainer_on, planted, model):
    trainer = trainer_on(META, model.module_class, planted(n_docs=100).counts)
    assert backend_for(trainer.module.topics.table) is triton
    schedule = trainer.schedule
    assert all(kind(schedule.n_steps - 1) for kind in (schedule.takes_elbo, schedule.updates_priors))
    with Watch() as watch:
        for trainer.step in 0, next(filter(schedule.revives, range(schedule.n_steps))), schedule.n_steps - 1:
            figures = trainer.take_step()
    assert not watch.on_host
    assert figures["elbo/train"].is_meta


class Answering(Watch):
    """Pyro's own ELBO reads its value back, so here a tensor on `meta` answers 0."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket.__name__ == "_local_scalar_dense" and args[0].is_meta:
            return args[0].dtype.is_floating_point and 0.0
        return super().__torch_dispatch__(operation, types, args, kwargs)


@pytest.mark.parametrize("kind", own_models.ESTIMATORS.values())
def test_a_users_model_takes_its_steps_on_meta(triton, trainer_on, planted, kind):
    corpus = planted(n_docs=100)
    groups = np.eye(5, dtype=np.float32)[corpus.doc_topics.argmax(1)]
    trainer = trainer_on(
        META, kind.module_class, corpus.counts, 5, groups if kind.module_class.asks_for_covariates() else None
    )
    with Answering():
        for step in 0, trainer.schedule.n_steps - 1:
            trainer.step = step
            figures = trainer.take_step()
        assert trainer.module(trainer.encoder_batch).is_meta
    assert figures["elbo/train"].is_meta and all(weight.is_meta for weight in trainer.weight_adam.weights)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", own_models.ESTIMATORS.values())
def test_a_card_fits_a_users_model_as_well_as_the_cpu(planted, kind):
    corpus = planted(n_docs=2000)
    data = torchtopics.Corpus.from_counts(
        corpus.counts, columns=pd.DataFrame({"g": [f"g{k}" for k in corpus.doc_topics.argmax(1)]})
    )
    on_card, on_cpu = (kind(5, random_state=0, device=name).fit(data) for name in ("cuda", "cpu"))
    assert on_card.perplexity(data) == pytest.approx(on_cpu.perplexity(data), rel=0.01)


def test_memory_estimate_covers_a_step(triton, trainer_on, ragged):
    """With a table large enough that the rest is small, the estimate is also no more than twice the peak."""
    trainer = trainer_on(META, LDA.module_class, ragged([20] * 64, 20_000), 100)
    trainer.step = trainer.schedule.n_steps - 1
    with Watch() as watch:
        trainer.take_step()
    estimate = memory.training_bytes(trainer.documents.counts, trainer.schedule.n_batches, 100, META)
    assert watch.peak <= estimate <= 2 * watch.peak


def test_what_cannot_fit_is_refused_with_its_size(planted, monkeypatch):
    counts = planted(n_docs=50).counts
    memory.check_memory(counts, 5, torch.device("cpu"))
    monkeypatch.setattr(memory, "available_bytes", lambda device: 1e8)
    with pytest.raises(InputError, match=r"100,000 topics over 200 words need about 0\.\d GB on cuda:0, which has 0.1"):
        memory.check_memory(counts, 100_000, CARD)


def test_a_search_whose_repairs_cannot_fit_is_refused_and_a_quick_one_is_not(planted, monkeypatch):
    counts = planted(n_docs=1200).counts
    monkeypatch.setattr("torchtopics.inference.search.repair_bytes", lambda *_: 10**15)
    with pytest.raises(InputError, match=r"repairs of 5 topics need about 1,000,000\.0 GB .* an effort of 0\.4"):
        LDA(5, device="cpu").fit(counts)
    assert len(LDA(5, effort=0.4, device="cpu").fit(counts).components_) == 5


@MODELS
def test_triton_fit_follows_the_reference(device, ragged, model):

    counts = ragged([3, 1, 4], 5)
    settings = {"n_topics": 2, "effort": 0.01, "random_state": 0}
    fitted = model(**settings, device=device).fit(counts)
    embeddings = fitted.transform(counts)
    with using(reference):
        expected = model(**settings, device=device).fit(counts)
        np.testing.assert_allclose(embeddings, expected.transform(counts), rtol=5e-3)
    np.testing.assert_allclose(fitted.components_, expected.components_, rtol=5e-3)


def test_encoder_takes_sparse_rows_on_their_device(triton, planted):
    counts = planted(n_docs=40).counts
    encoder = LDA(3, effort=0.01, random_state=0, device="cpu").fit(counts).encoder.to(META)
    batch = Counts.of(counts).to(META)
    with Watch() as watch:
        assert encoder(batch).shape == (40, 3)
    assert not watch.on_host


@pytest.mark.parametrize("fault", ["missing", "broken"])
def test_without_triton_the_reference_serves(triton, monkeypatch, fault):
    choose = backends._accelerated.__wrapped__
    assert choose(torch.device("mps")) is reference
    if fault == "missing":
        monkeypatch.setattr(backends, "find_spec", lambda name: None)
        assert choose(CARD) is reference
    else:
        with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="need Triton 3.6 or newer"):
            patch.setattr("triton.__version__", "3.1.0")
            assert choose(META) is reference
        monkeypatch.setattr(triton, "walk", lambda *arguments: 1 / 0)
        with pytest.warns(RuntimeWarning, match="Triton cannot run on meta.*division by zero"):
            assert choose(META) is reference


def test_the_back_end_follows_the_tensor():
    assert describe_device(torch.device("cpu")) == "cpu (numba kernels)"
    assert backend_for(torch.ones(1).double()) is reference
    with using(reference):
        assert backend_for(torch.ones(1)) is reference
    assert backend_for(torch.ones(1)) is cpu


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a card")
def test_cuda_without_a_card_is_a_one_line_error(planted):
    with pytest.raises(InputError, match=r"^Device cuda was asked for[^\n]*$"):
        LDA(2, device="cuda").fit(planted(n_docs=20).counts)


@pytest.mark.gpu
@MODELS
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_step_waits_for_the_host(triton, trainer_on, planted, monkeypatch, model, streamed):
    if streamed:
        monkeypatch.setattr(memory, "available_bytes", lambda device: 0)
    trainer = trainer_on(CARD, model.module_class, planted(n_words=2000, length=900).counts)
    assert backend_for(trainer.module.topics.table) is triton
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(trainer.schedule.n_steps):
            trainer.take_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.module.topics.table.isfinite().all()


@pytest.mark.gpu
@MODELS
def test_a_card_fits_as_well_as_the_cpu_and_repeats_itself(planted, model):
    corpus = planted(n_docs=3000)
    train, test = corpus.counts[:2500], corpus.counts[2500:]
    first, again, on_cpu = (model(5, random_state=0, device=name).fit(train) for name in ("cuda", "cuda", "cpu"))
    np.testing.assert_array_equal(first.components_, again.components_)
    assert first.perplexity(test) == pytest.approx(on_cpu.perplexity(test), rel=0.01)
    assert corpus.match(first.components_)[1].max() < 0.1


@pytest.mark.gpu
@MODELS
def test_models_move_between_devices(planted, tmp_path, model):
    counts = planted().counts
    fitted = model(5, effort=0.2, random_state=0, device="cuda").fit(counts)
    embeddings = fitted.transform(counts)
    encoded = fitted.encoder(torch.from_numpy(counts.toarray()).cuda())
    assert encoded.is_cuda and encoded.requires_grad
    with warnings.catch_warnings(action="ignore"):  # torch calls CSR tensors beta
        rows = torch.from_numpy(counts.toarray()).cuda().to_sparse_csr()
    torch.testing.assert_close(fitted.encoder(rows), encoded)
    fitted.save(tmp_path)
    others = torchtopics.load(tmp_path, "cpu"), torchtopics.load(tmp_path, "cuda"), pickle.loads(pickle.dumps(fitted))
    for moved in (encoded.numpy(force=True), *(other.transform(counts) for other in (*others, fitted.to("cpu")))):
        np.testing.assert_allclose(moved, embeddings, rtol=2e-3, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_another_device(planted, tmp_path, first, second):
    counts, steps, checkpoint = planted().counts, [], tmp_path / "checkpoint"

    def stop_halfway(trainer, figures):
        steps.append(trainer.step)
        if trainer.step == trainer.schedule.n_steps // 2:
            trainer.stop()

    with pytest.raises(Stopped):
        LDA(5, random_state=0, device=first).fit(counts, callbacks=[stop_halfway], checkpoint=checkpoint)
    resumed = LDA(5, random_state=0, device=second).fit(counts, callbacks=[stop_halfway], checkpoint=checkpoint)
    assert steps == list(range(1, len(steps) + 1))
    unbroken = LDA(5, random_state=0, device=first).fit(counts)
    assert resumed.perplexity(counts) == pytest.approx(unbroken.perplexity(counts), rel=0.01)


@pytest.mark.gpu
@MODELS
def test_a_card_fits_a_model_of_columns_as_well_as_the_cpu(worded, model):
    options = {"prevalence": "party", "correlated": True, "content": "party", "time": "year", "batch": "lab"}
    on_card, on_cpu = (model(4, random_state=0, device=name, **options).fit(worded.corpus) for name in ("cuda", "cpu"))
    assert on_card.perplexity(worded.corpus) == pytest.approx(on_cpu.perplexity(worded.corpus), rel=0.02)
    assert np.isfinite(on_card.topic_correlations_).all() and len(on_card.predict(worded.corpus)) == len(worded.corpus)


@MODELS
def test_prevalence_takes_its_steps_on_meta(triton, worded, model):
    fitting = model(4, prevalence="party", correlated=True, effort=0.2, device="cpu").fitting(worded.corpus)
    on_host = fitting._trainer(fitting._documents(0, ALONE), 4, 0)
    trainer = Trainer(on_host.module.to(META), on_host.documents, on_host.schedule, 0)
    with Answering():
        for step in 0, trainer.schedule.n_steps - 1:
            trainer.step = step
            figures = trainer.take_step()
        assert trainer.module(trainer.encoder_batch).is_meta
    assert figures["elbo/train"].is_meta and all(weight.is_meta for weight in trainer.weight_adam.weights)


@pytest.mark.gpu
def test_a_card_repeats_a_fit_with_every_kind_of_column(draw_worded):
    corpus = draw_worded(content=0.5, time=0.2, batch=0.5).corpus
    model = LDA(4, prevalence="party", content="party", time="year", batch="lab", random_state=0, device="cuda")
    np.testing.assert_array_equal(model.fit_transform(corpus), model.fit_transform(corpus))
