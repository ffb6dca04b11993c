"""The errors and warnings that are meant for users, and the checks on plain numbers that raise them."""

import math
import sys
import warnings
from numbers import Integral, Real
from typing import Any

_LIBRARIES = ("torchtopics", "sklearn", "torch", "matplotlib", "contextlib")


class InputError(ValueError):
    """Data, options or files that cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """The work went on, but something about the data or the fit deserves a look."""


def warn(message: str) -> None:
    """A `DataWarning` at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, level)


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)
