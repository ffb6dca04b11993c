"""One fit of an `Embedding`: pool, distil, and contrast."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchtopics.data import Corpus, Lexicon
from torchtopics.embedding.contrast import N_STEPS, Contrast, halved_batches
from torchtopics.embedding.distilling import distil
from torchtopics.embedding.pool import Pool, principal_axes, sizes
from torchtopics.embedding.record import Distilled, word_weighting
from torchtopics.errors import InputError, positive_number, whole_number
from torchtopics.inference.documents import Documents, count_empty
from torchtopics.inference.memory import check_memory
from torchtopics.inference.trainer import Figures
from torchtopics.ops import kernel_threads

MAX_COMPONENTS = 1024
Callback = Callable[[Figures], None]
"""Called with the figures of each step of the last stage."""


def checked(arguments: dict[str, Any]) -> tuple[int, float]:
    """`n_components` and `effort`."""
    n_components = whole_number("n_components", arguments["n_components"], 1, MAX_COMPONENTS)
    return n_components, positive_number("effort", arguments["effort"])


def n_steps(effort: float) -> int:
    """More steps would learn the training documents' rare words by heart, so more effort goes to the pool alone."""
    return math.ceil(N_STEPS * min(1, effort))


@torch.inference_mode(False)
@torch.no_grad()
@kernel_threads()
def train(
    corpus: Corpus, arguments: dict[str, Any], seed: int, device: torch.device, callbacks: Sequence[Callback] = ()
) -> Distilled:
    (n_components, effort), weighting = checked(arguments), arguments["weighting"] or corpus.default_weighting
    check_memory(corpus.counts, max(n_components, *sizes(n_components, effort)), device)
    documents = Documents(corpus.counts, weighting, np.zeros(0, np.int64))
    documents.chosen = np.diff(corpus.counts.indptr) > 0
    if corpus.deduplicate:
        documents.chosen[corpus.copies()] = False
    if not documents.n_tokens:
        raise InputError("Every training document is empty. Check the data, or keep more words with min_df=1.")
    weighted = replace(documents, weighting=word_weighting(weighting))
    vectors, topics = distil(Pool(documents, n_components, effort, seed, device), documents, weighted, seed)

    contrast, history = Contrast(vectors, corpus.counts.nnz / (len(corpus) - count_empty(corpus.counts))), []
    clock = time.perf_counter()
    for halves in halved_batches(weighted, n_steps(effort), seed):
        figures = {name: float(value) for name, value in contrast.step(halves.to(device)).items()}
        before, clock = clock, time.perf_counter()
        speed = len(halves) / 2 / (clock - before)
        history.append({"step": contrast.n_steps, **figures, "speed/documents_per_second": speed})
        for callback in callbacks:
            callback(history[-1])
    vectors = contrast.result()
    if not vectors.isfinite().all():
        raise InputError("The counts are too large or too small for 32-bit floats: rescale them.")
    empty = principal_axes(vectors, n_components)[:, -1].clone()  # the direction that is furthest from all the words
    topics = topics[:, topics.sum(0).argsort(descending=True, stable=True)].cpu()
    return Distilled(arguments, Lexicon.of(corpus), weighting, history, vectors, empty, topics)
