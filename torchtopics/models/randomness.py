"""Seeds, and running Pyro from one without touching the user's own state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine

from torchtopics.errors import whole_number

_pyro_lock = threading.RLock()


def seed_of(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return whole_number("random_state", random_state, 0, 2**32 - 1) % 2**31


@contextmanager
def seeded(seed: int, device: torch.device, validate: bool = False) -> Iterator[None]:
    """Run Pyro from a seed, with new tensors on a device. All that is global is borrowed, and put back.

    Validation reads values, which makes a GPU wait.
    """
    cards = [device] if device.type == "cuda" else []
    with _pyro_lock, torch.random.fork_rng(cards, device_type="cuda"), ExitStack() as stack:
        torch.default_generator.manual_seed(seed)
        for card in cards:
            torch.cuda.default_generators[card.index].manual_seed(seed)
        stack.enter_context(pyro.validation_enabled(validate))
        stack.enter_context(poutine.block())
        if device.type != "cpu":
            stack.enter_context(device)
        yield
