"""Whether documents were among those that a model was trained on."""

import base64
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from torchtopics.formats.matrices import scramble

_MOST_DOCUMENTS = 1 << 16
_DOUBT = 1e-3


@dataclass(frozen=True)
class Membership:
    """A bit for the hash of each document of a corpus, or of one in every `every`.

    Two in five of the bits are set, so it tells that many documents were in the corpus, but never that one was.
    """

    bits: str  # base 64
    every: int

    @classmethod
    def of(cls, hashes: np.ndarray) -> "Membership":
        every = -(-len(hashes) // _MOST_DOCUMENTS) or 1
        keys = _keys(hashes, every)
        bits = np.zeros(8 * (len(keys) // 4 + 1), bool)
        bits[keys % len(bits)] = True
        return cls(base64.b64encode(np.packbits(bits).tobytes()).decode(), every)

    def share(self, hashes: np.ndarray) -> float:
        """About what part of some documents was in the corpus. It is 0 unless chance could not explain that."""
        bits = np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8))
        hits, chance = bits[_keys(hashes, self.every) % len(bits)], bits.mean()
        if not bdtrc(int(hits.sum()) - 1, len(hits), chance) < _DOUBT:
            return 0.0
        return float((hits.mean() - chance) / (1 - chance))


def _keys(hashes: np.ndarray, every: int) -> np.ndarray:
    keys = scramble(hashes[hashes != 0]) >> np.uint64(1)
    return np.unique(keys[keys % np.uint64(every) == 0] // np.uint64(every)).astype(np.int64)
