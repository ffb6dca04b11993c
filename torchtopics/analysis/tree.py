"""The hierarchy of a model's topics: which would merge first, and at what cost."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchtopics.errors import InputError, whole_number
from torchtopics.fitted import Fitted
from torchtopics.inference.repair import costs_between, merge_costs, profiles
from torchtopics.inference.schedule import Schedule
from torchtopics.inference.short_fits import Sample
from torchtopics.ops import kernel_threads

_LEAST_WORDS, _WORDS_A_TOPIC = 4096, 4


@torch.no_grad()
@kernel_threads()
def topic_tree(fitted: Fitted, data: Any = None) -> pd.DataFrame:
    """The K - 1 merges that lead from the topics to one, the cheapest first.

    Topics are close if they have the same words. With `data`, so are those that come in the same documents.

    Returns:
        A row a merge. The first four columns are SciPy's linkage: `left` and `right`, each a topic's number or K plus
        an earlier row; `height`, which never falls; and `size`, in topics. Then the branch's `share` of the tokens,
        and its `topics`.
    """
    n_topics, shares = fitted.n_topics, fitted.token_shares
    merges = _merges(*_evidence(fitted, data))
    order = np.argsort([height for *_, height in merges], kind="stable")
    numbers = np.concatenate([np.arange(n_topics), n_topics + np.argsort(order)])
    members, rows = [[k] for k in range(n_topics)], []
    for *pair, height in (merges[row] for row in order):
        left, right = sorted(numbers[pair].tolist(), key=lambda node: members[node][0])
        members.append(topics := sorted(members[left] + members[right]))
        rows.append((left, right, height, len(topics), float(shares[topics].sum()), topics))
    kinds = {"left": int, "right": int, "height": float, "size": int, "share": float, "topics": object}
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def cut_topic_tree(fitted: Fitted, n_topics: int, data: Any = None) -> list[list[int]]:
    """The `n_topics` branches of `topic_tree`, each as its topics' numbers. `merge_topics` takes them."""
    n_merges = fitted.n_topics - whole_number("n_topics", n_topics, 1, fitted.n_topics)
    branches = {k: [k] for k in range(fitted.n_topics)}
    for row, (left, right) in enumerate(topic_tree(fitted, data)[["left", "right"]].to_numpy()[:n_merges]):
        branches[fitted.n_topics + row] = sorted(branches.pop(left) + branches.pop(right))
    return sorted(branches.values())


def _evidence(fitted: Fitted, data: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `merge_costs`, with the topics' counts as parts of all the tokens."""
    topics, n_topics = fitted.module.topics, fitted.n_topics
    counts = topics.counts()
    if data is None:  # as if each topic had a document to itself
        common = counts.sum(1).topk(min(len(counts), max(_LEAST_WORDS, _WORDS_A_TOPIC * n_topics))).indices
        return counts[common] / counts.sum(), *[torch.eye(n_topics, device=counts.device)] * 2  # type: ignore[return-value]
    corpus = fitted.corpus(data)
    if not corpus.counts.nnz:
        raise InputError("These documents have none of the model's words. Leave them out, or pass others.")
    documents = fitted.documents(corpus, "population")
    schedule = Schedule.plan(len(documents), topics.n_words, documents.n_tokens, n_topics, 1)
    sample = Sample(documents, topics, schedule, 0, n_topics)
    first, second = (sample.topic_counts(half, counts[sample.words]) for half in sample.judged(n_topics))
    return counts[sample.words] / counts.sum(), first, second


def _merges(*evidence: Tensor) -> list[tuple[int, int, float]]:
    """Two nodes and a height. A round merges all pairs that are each other's cheapest, and costs only those anew."""
    parts, sizes = torch.cat(evidence).T.contiguous(), list(map(len, evidence))
    n_topics, merges = len(parts), list[tuple[int, int, float]]()
    nodes, heights, places = np.arange(n_topics), np.zeros(n_topics), np.arange(n_topics)
    own, costs = [part.contiguous() for part in profiles(*evidence)], merge_costs(*evidence)
    costs, is_gone = np.minimum(costs, costs.T), np.zeros(n_topics, bool)
    while len(merges) < n_topics - 1:
        partners = costs.argmin(1)
        low = np.flatnonzero((partners[partners] == places) & (places < partners) & ~is_gone)
        high = partners[low]
        heights[low] = np.max([np.sqrt(costs[low, high]), heights[low], heights[high]], 0)
        merges += zip(nodes[low].tolist(), nodes[high].tolist(), heights[low].tolist(), strict=True)
        nodes[low], is_gone[high] = n_topics + np.arange(len(merges) - len(low), len(merges)), True
        parts[low] += parts[high]
        for part, changed in zip(own, merged := profiles(*parts[low].T.split(sizes)), strict=True):
            part[low] = changed
        new = costs_between(merged, own)
        new[:, low] = np.minimum(new[:, low], new[:, low].T)
        new[:, is_gone] = new[np.arange(len(low)), low] = costs[high] = costs[:, high] = np.inf
        costs[low], costs[:, low] = new, new.T
    return merges
