"""Draws kept in bounded memory, their quantiles, and their convergence diagnostics."""

import io
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from scipy.special import ndtri

from torchtopics.errors import InputError

IN_MEMORY = 1 << 27  # bytes of one quantity's draws; more go to a temporary file
_BLOCK = 1 << 23  # floats read at a time
_RESOLVED = 1e-33  # smaller draws may have been raised to fit a float32, so an interval from them starts at 0
_DIAGNOSED_DRAWS = 256  # of a chain, since Pyro's effective sample size is quadratic in them
_lock = threading.Lock()  # over a seek and the read that follows


class Draws:
    """The float32 draws of one quantity of some `shape`, from every chain.

    A mapped file would count as the process's memory, so the draws are written and read as a stream.
    """

    def __init__(self, n_chains: int, n_draws: int, shape: tuple[int, ...]) -> None:
        self.n_chains, self.n_draws, self.shape, self.size = n_chains, n_draws, shape, math.prod(shape)
        n_bytes = 4 * n_chains * n_draws * self.size
        self._file: IO[bytes] = io.BytesIO() if n_bytes <= IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: np.ndarray) -> None:
        """Add one draw of every chain, (chains, *shape)."""
        self._file.write(np.ascontiguousarray(values, np.float32).data)

    def halve(self) -> None:
        """Keep the last draw and every second one before it, to make room for more."""
        values = np.empty(self.n_chains * self.size, np.float32)
        for place, old in enumerate(range(1 + self.n_draws % 2, self.n_draws, 2)):
            self._read(values, old * self.n_chains, 0)
            self._file.seek(place * values.nbytes)
            self._file.write(values.data)

    def draw(self, index: int) -> np.ndarray:
        """(*shape) one of all the draws, which are numbered across the chains first."""
        return self._read(np.empty(self.size, np.float32), index, 0).reshape(self.shape)

    def cells(self, places: np.ndarray) -> np.ndarray:
        """(chains, draws, *places.shape) the draws at some places of the flattened quantity."""
        shape, places = places.shape, places.ravel()
        values = np.empty((self.n_draws * self.n_chains, len(places)), np.float32)
        for first, block in self._blocks(places):
            inside = (first <= places) & (places < first + block.shape[1])
            values[:, inside] = block[:, places[inside] - first]
        return values.reshape(self.n_draws, self.n_chains, *shape).swapaxes(0, 1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """(levels, *shape). The level p lies at rank p (n + 1), where intervals from few draws are not too narrow."""
        ranks = np.quantile(np.arange(self.n_draws * self.n_chains), levels, method="weibull")
        below, above = np.floor(ranks).astype(int), np.ceil(ranks).astype(int)
        values = np.empty((len(levels), self.size), np.float32)
        for first, block in self._blocks():
            rows = np.ascontiguousarray(block.T)
            rows.sort()  # several times as fast as the partitions of np.quantile
            low = rows[:, below]
            values[:, first : first + len(rows)] = (low + (rows[:, above] - low) * (ranks - below)).T
        values[values < _RESOLVED] = 0
        return values.reshape(len(levels), *self.shape)

    def _blocks(self, places: np.ndarray | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """The first place and the draws (all draws, places) of each block, or of those that hold one of `places`."""
        n = self.n_draws * self.n_chains
        width = max(1, _BLOCK // n)
        for first in range(0, self.size, width) if places is None else np.unique(places // width) * width:
            block = np.empty((n, min(width, self.size - first)), np.float32)
            for index, row in enumerate(block):
                self._read(row, index, first)
            yield first, block

    def _read(self, out: np.ndarray, index: int, first: int) -> np.ndarray:
        file: Any = self._file
        with _lock:
            file.seek(4 * (index * self.size + first))
            file.readinto(out.data)
        return out


def reserve(n_chains: int, n_draws: int, shapes: dict[str, tuple[int, ...]]) -> dict[str, Draws]:
    """Empty `Draws` for each quantity, if the disk has room for them."""
    n_bytes = 4 * n_chains * n_draws * sum(map(math.prod, shapes.values()))
    if n_bytes > IN_MEMORY and n_bytes > shutil.disk_usage(folder := tempfile.gettempdir()).free:
        raise InputError(
            f"The draws need {n_bytes / 1e9:,.1f} GB, and {folder} has less room. "
            "Keep fewer draws, or set TMPDIR to a folder on a larger disk."
        )
    return {name: Draws(n_chains, n_draws, shape) for name, shape in shapes.items()}


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split R-hat and bulk effective sample size, (N,) each, of the rank-normalised `draws` (chains, draws, N).

    See Vehtari et al. (2021). Quantities that never move, such as the only topic's share, give NaN.
    """
    draws = draws[:, :: math.ceil(draws.shape[1] / _DIAGNOSED_DRAWS)]
    n_chains, half = len(draws), draws.shape[1] // 2
    rows = np.ascontiguousarray(draws[:, : 2 * half].reshape(2 * n_chains * half, -1).T)
    scores = np.empty_like(rows)
    np.put_along_axis(scores, rows.argsort(), ndtri((np.arange(rows.shape[1]) + 0.625) / (rows.shape[1] + 0.25)), 1)
    chains = torch.from_numpy(scores).unflatten(1, (n_chains, -1))
    r_hat = split_gelman_rubin(chains, 1, 2).numpy()
    halves = chains.reshape(len(rows), 2 * n_chains, half)
    ess = torch.cat([effective_sample_size(part, 1, 2) for part in halves.split(128)]).numpy()
    most = rows.shape[1] * math.log10(rows.shape[1])  # as in Stan: few draws can give any figure, even below zero
    moves = np.ptp(rows, axis=1) > 0
    return np.where(moves, r_hat, np.nan), np.where(moves, np.where(ess > 0, np.minimum(ess, most), most), np.nan)
