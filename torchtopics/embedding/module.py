"""From counts to unit vectors, in torch's own operations and classes."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, fx, nn


def unit(sums: Any, empty: Any) -> Any:
    """`sums` (..., n_components) at unit length, with `empty` in the place of zeros.

    The largest entry is divided out first, so that no square leaves the range of half precision.
    """
    largest = sums.abs().amax(-1, keepdim=True)
    is_zero = (largest == 0).type_as(sums)
    scaled = sums / (largest + is_zero) + is_zero * empty
    return scaled / (scaled * scaled).sum(-1, keepdim=True).sqrt()


@torch.inference_mode(False)
def plain_module(vectors: Tensor, empty: Tensor, weighting: str) -> nn.Module:
    """A module with copies of the words' `vectors` (V, n_components) as its parameter, and of `empty` as its buffer.

    It is a graph, and so of no class of ours: a pickle of it loads where only torch is installed.
    """
    graph = fx.Graph()
    nodes = graph.placeholder("counts", Tensor), graph.get_attr("vectors"), graph.get_attr("empty")
    tracer = fx.proxy.GraphAppendingTracer(graph)
    counts, table, fallback = (fx.Proxy(node, tracer) for node in nodes)
    weights = counts.log1p() if weighting == "log" else counts.sign() if weighting == "binary" else counts
    graph.output(unit(weights.to(table.dtype).matmul(table), fallback).node)
    words = fx.GraphModule({"vectors": nn.Parameter(vectors.clone()), "empty": empty.clone()}, graph, "WordVectors")
    return nn.Sequential(OrderedDict(words=words))  # the older ONNX exporter takes a bare graph for TorchScript's
