"""Time the kernels, a step and a fit on a planted corpus the size of UCI NYTimes, on a CUDA card and on the CPU.

python benchmarks/gpu.py [--topics 100] [--tiny]

It then times, on the card alone, the models of columns, ten times the topics, and a corpus the size of UCI PubMed.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import scipy.sparse
import torch
from scipy.optimize import linear_sum_assignment
from torch import nn

from torchtopics import LDA, Corpus, DataWarning
from torchtopics.inference.trainer import Trainer
from torchtopics.ops import Counts, backend_for, describe_device, kernel_threads, reference, using

CPU = torch.device("cpu")
Figures = dict[str, float]


def plant(n_documents: int, n_words: int, n_topics: int, device: torch.device, length: int = 333) -> tuple:
    """Counts from LDA with log-normal lengths of a mean `length`, and Zipf frequencies, and their topics (K, V)."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n_topics, min(0.1, 10 / n_topics)), n_words).T / (np.arange(n_words) + 30)
    topics /= topics.sum(1, keepdims=True)
    # Topic k's words divide the interval from k to k + 1, so one search draws the words of every topic.
    edges = torch.from_numpy(topics.ravel().cumsum()).to(device)
    generator, blocks = torch.Generator(device).manual_seed(0), []
    for size in map(len, np.array_split(range(n_documents), -(-n_documents // 20_000))):
        lengths = length * rng.lognormal(-0.18, 0.6, (size, 1))
        tokens = rng.poisson(lengths * rng.dirichlet(np.full(n_topics, min(0.05, 5 / n_topics)), size))
        cells = torch.repeat_interleave(torch.from_numpy(tokens.ravel()).to(device))
        places = cells % n_topics + torch.rand(len(cells), generator=generator, dtype=torch.float64, device=device)
        keys = cells // n_topics * n_words + torch.searchsorted(edges, places) % n_words
        keys, values = (part.cpu().numpy() for part in keys.unique(return_counts=True))
        blocks.append(scipy.sparse.csr_matrix((values.astype(np.float32), divmod(keys, n_words)), (size, n_words)))
    return scipy.sparse.vstack(blocks, "csr"), torch.from_numpy(topics).float().to(device)


def distance(planted: torch.Tensor, fitted: torch.Tensor) -> Figures:
    """Total variation between the planted topics and their best one-to-one match."""
    fitted = fitted.to(planted.device)
    distances = torch.stack([(fitted - topic).abs().sum(1) / 2 for topic in planted]).cpu().numpy()
    matched = distances[linear_sum_assignment(distances)]
    return {"topic distance": matched.mean(), "topics within 0.25": (matched < 0.25).mean()}


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def seconds_each(work: Callable[[], object], device: torch.device, repeats: int = 10) -> float:
    work()
    began = now(device)
    for _ in range(repeats):
        work()
    return (now(device) - began) / repeats


def peak_memory(device: torch.device) -> Figures:
    """On a card, the peak since the last call."""
    if device.type != "cuda":
        return {}
    peak = torch.cuda.max_memory_allocated(device)
    torch.cuda.reset_peak_memory_stats(device)
    return {"peak GB": peak / 1e9}


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written a second by a copy far larger than the caches."""
    source, target = torch.ones(2, 1 << (27 if device.type == "cuda" else 25), device=device)
    return 2 * source.nbytes / seconds_each(lambda: target.copy_(source), device)


@torch.no_grad()
def time_kernels(trainer: Trainer) -> Figures:
    """On one minibatch of the fit. Bytes are those asked for, so a kernel that is served by the cache can pass 100%."""
    module, batch = trainer.module, trainer.batches.at(0)
    table, backend = module.topics.table.clone(), backend_for(module.topics.table)
    sweeps = batch, table, 1 / module.topics.totals, module.doc_topic_prior, module.encoder.corrections()
    theta, n_sweeps = backend.sample(*sweeps, 3.0, 0)[1], len(sweeps[-1]) + 1
    walked = len(batch.values) * (table[0].nbytes + 8)
    kernels = {
        "walk": (lambda: backend.walk(batch, theta, table), walked),
        "curvature": (lambda: backend.curvature(batch, theta, table, theta), walked),
        "encode": (lambda: backend.encode(*sweeps), n_sweeps * walked),
        "sample": (lambda: backend.sample(*sweeps, 3.0, 0), n_sweeps * walked),
        "update": (
            lambda: backend.update(batch.transposed, theta, table, module.topics.prior, 0.01, 1),
            walked + 2 * table.nbytes,
        ),
    }
    figures, bandwidth = {}, copy_bandwidth(module.device)
    for name, (work, n_bytes) in kernels.items():
        with kernel_threads():
            seconds = seconds_each(work, module.device)
        figures[f"{name}, M non-zeros/s"] = len(batch.values) / seconds / 1e6
        figures[f"{name}, % of bandwidth"] = 100 * n_bytes / seconds / bandwidth
    return figures


def ours(train: scipy.sparse.csr_matrix, test: scipy.sparse.csr_matrix, planted: torch.Tensor, device: torch.device):
    model, marks, began = LDA(len(planted), random_state=0, device=device), [], now(device)
    LDA(len(planted), effort=0.05, random_state=0, device=device).fit(test).transform(test[:1])
    figures = {"warm-up s": now(device) - began}

    def mark(trainer: Trainer, _: dict) -> None:
        if trainer.step in (1, trainer.schedule.n_steps):
            marks.append((now(device), trainer))

    peak_memory(device)
    began = now(device)
    model.fit(train, callbacks=[mark])
    figures |= {"fit s": now(device) - began, **peak_memory(device)}
    (first, trainer), (last, _) = marks
    walked = train.nnz * (trainer.step - 1) / trainer.schedule.n_batches
    figures["search and set-up s"] = first - began
    figures |= {"step, M non-zeros/s": walked / (last - first) / 1e6, "perplexity": model.perplexity(test)}
    return figures | distance(planted, torch.tensor(model.components_)) | time_kernels(trainer)


def timed_fit(data, planted: torch.Tensor, device: torch.device, **options) -> Figures:
    """After a fit on a few documents, which compiles the kernels for this width."""
    LDA(len(planted), effort=0.05, random_state=0, device=device, **options).fit(data[:1000])
    began = now(device)
    model = LDA(len(planted), random_state=0, device=device, **options).fit(data)
    fitted = now(device)
    model.transform(data)
    figures = {"fit s": fitted - began, "transform s": now(device) - fitted, **peak_memory(device)}
    return figures | distance(planted, torch.tensor(model.components_))


def larger_fits(train, planted: torch.Tensor, device: torch.device) -> Iterator[tuple[str, Figures]]:
    (n_documents, n_words), rng = train.shape, np.random.default_rng(0)
    columns = {"group": rng.choice(["a", "b"], n_documents), "year": rng.integers(2000, 2012, n_documents)}
    corpus = Corpus.from_counts(train, columns=columns)
    for name, value in (
        ("prevalence", "group + bs(year, df=5)"),
        ("correlated", True),
        ("content", "group"),
        ("time", "year"),
        ("batch", "group"),
    ):
        yield name, timed_fit(corpus, planted, device, **{name: value})
    yield f"K = {10 * len(planted):,}", timed_fit(*plant(n_documents, n_words, 10 * len(planted), device), device)
    # PubMed has 27 times the documents, of 89 tokens each. Copies stand in for most, since drawing them takes minutes.
    part, topics = plant(3 * n_documents, n_words * 7 // 5, len(planted), device, 89)
    yield "PubMed's size", timed_fit(scipy.sparse.vstack([part] * 9, "csr"), topics, device)


def dense_pyro(train: scipy.sparse.csr_matrix, planted: torch.Tensor, device: torch.device, seconds: float) -> Figures:
    """The usual amortized LDA: dense minibatches, an MLP encoder, and Adam on topic logits. It runs for `seconds`."""
    (n_topics, n_words), size = planted.shape, min(1024, train.shape[0])
    pyro.set_rng_seed(0)
    peak_memory(device)
    encoder = nn.Sequential(nn.Linear(n_words, 256), nn.Softplus(), nn.Linear(256, n_topics), nn.Softplus()).to(device)
    logits, prior = torch.randn(n_topics, n_words, device=device).requires_grad_(), torch.full((n_topics,), 0.05)
    prior, corpus, sizes = prior.to(device), Counts.of(train).to(device), np.diff(train.indptr)

    def model(counts: torch.Tensor) -> None:
        with pyro.plate("documents", size):
            chances = pyro.sample("doc_topics", dist.Dirichlet(prior)) @ logits.softmax(1)
            pyro.sample("counts", dist.Multinomial(probs=chances, validate_args=False), obs=counts)

    def guide(counts: torch.Tensor) -> None:
        with pyro.plate("documents", size):
            pyro.sample("doc_topics", dist.Dirichlet(prior + encoder(counts.log1p())))

    optimizer = torch.optim.Adam([{"params": encoder.parameters()}, {"params": [logits], "lr": 0.05}], 1e-3)
    elbo, walked, began = pyro.infer.Trace_ELBO(max_plate_nesting=1), 0, now(device)
    with pyro.validation_enabled(False):
        while time.perf_counter() - began < seconds:
            rows = np.random.choice(len(corpus), size, replace=False)
            batch = corpus.take(torch.from_numpy(rows).to(device), int(sizes[rows].sum()))
            counts = torch.zeros(batch.shape, device=device).index_put_((batch.rows, batch.columns), batch.values)
            optimizer.zero_grad()
            elbo.differentiable_loss(model, guide, counts).backward()
            optimizer.step()
            walked += len(batch.values)
    spent = now(device) - began
    figures = {"fit s": spent, "step, M non-zeros/s": walked / spent / 1e6, **peak_memory(device)}
    return figures | distance(planted, logits.detach().softmax(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, help="default: 100, or 10 with --tiny")
    parser.add_argument("--tiny", action="store_true", help="a corpus that takes seconds, with or without a card")
    args = parser.parse_args()
    if not (args.tiny or torch.cuda.is_available()):
        parser.exit(1, "This benchmark needs a CUDA card. To try the script without one, pass --tiny.\n")
    device = torch.device("cuda", 0) if torch.cuda.is_available() else CPU
    n_documents, n_words, n_test, seconds = (1500, 2000, 200, 2) if args.tiny else (300_000, 100_000, 2000, 30)
    counts, planted = plant(n_documents + n_test, n_words, args.topics or (10 if args.tiny else 100), device)
    train, test = counts[n_test:], counts[:n_test]
    print(
        f"{n_documents:,} documents x {n_words:,} words, {train.data.sum(dtype=np.float64):,.0f} tokens, "
        f"{train.nnz:,} non-zeros, K = {len(planted)}\n{describe_device(device)}: "
        f"a copy moves {copy_bandwidth(device) / 1e9:,.0f} GB/s. The CPU has {torch.get_num_threads()} threads."
    )
    results = {}
    for where, backend in dict.fromkeys([(device, None), (device, reference), (CPU, None)]):
        with using(backend) if backend else nullcontext():
            name = f"{backend_for(torch.empty(0, device=where)).NAME} on {where.type}"
            results[name] = ours(train, test, planted, where)
        print(f"{name}: fitted in {results[name]['fit s']:.2f} s", flush=True)
    results[f"dense Pyro on {device.type}"] = dense_pyro(train, planted, device, seconds)
    print(pd.DataFrame(results).to_string(float_format="{:,.2f}".format, na_rep="-"))
    best = next(iter(results.values()))
    print(f"Perplexity is {best['perplexity'] / results['numba on cpu']['perplexity'] - 1:+.2%} from the CPU's.")
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        print(pd.DataFrame(dict(larger_fits(train, planted, device))).T.to_string(float_format="{:,.2f}".format))


if __name__ == "__main__":
    main()
