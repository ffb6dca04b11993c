"""Checks on an estimator's arguments."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchtopics.errors import InputError
from torchtopics.formats.columns import list_names

MAX_TOPICS = 10_000


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def prior_values(name: str, value: Any, size: int) -> Tensor:
    """A user's prior as a tensor of 1 or `size` values."""
    remedy = f"{name} must be a number above 0, or a vector of {size} of them. Leave it out to take it from the corpus."
    try:
        values = np.array(value, np.float32, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(remedy) from error
    if values.shape not in ((1,), (size,)) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(remedy)
    return torch.from_numpy(values)


def topic_names(names: Sequence[str] | Mapping[int, str], current: list[str]) -> list[str]:
    """All K names, given all of them or a mapping from some topics' numbers."""
    if isinstance(names, Mapping):
        changed = {whole_number("A topic's number", k, 0, len(current) - 1): name for k, name in names.items()}
        names = [changed.get(k, name) for k, name in enumerate(current)]
    given = list(names) if pd.api.types.is_list_like(names) else []
    named = [str(name) for name in given if isinstance(name, str) and name.strip()]
    if not len(given) == len(set(named)) == len(current):
        raise InputError(f"topic_names must be {len(current)} different strings, none of them blank.")
    return named


def topic_number(topic: int | str, names: list[str]) -> int:
    """From a topic's number or its name."""
    if not isinstance(topic, str):
        return whole_number("A topic's number", topic, 0, len(names) - 1)
    if topic not in names:
        raise InputError(f"No topic is named {topic!r}. Give its number, or one of {list_names(names)}.")
    return names.index(topic)


def topic_numbers(topics: Any, names: list[str], default: Iterable[int]) -> list[int]:
    """From one topic or several, or from None for the `default`. Each comes once, in the given order."""
    topics = default if topics is None else topics if pd.api.types.is_list_like(topics) else [topics]
    numbers = list(dict.fromkeys(topic_number(topic, names) for topic in topics))
    if not numbers:
        raise InputError("topics must hold at least one topic's number or name.")
    return numbers


def seed_of(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return whole_number("random_state", random_state, 0, 2**32 - 1) % 2**31


def device_of(name: Any) -> torch.device:
    """ "auto" is a CUDA card if there is one. A device that was asked for is never replaced by another."""
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.") from error
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device mps was asked for, but this torch finds no Apple GPU. Choose the device cpu instead.")
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            cause = "finds no such GPU" if torch.version.cuda else "was built without CUDA"
            raise InputError(f"Device {name} was asked for, but this torch {cause}. Choose the device cpu instead.")
        return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    return device
