"""`matrices.row_hashes` as one compiled pass."""

import numpy as np

from torchtopics.formats.compiling import Int32s, Int64s, Kernel, UInt64s


@Kernel
def hash_rows(values: Int32s, columns: Int32s, indptr: Int64s, n_rows: int, hashes: UInt64s) -> int:
    """`values` are the bits of the counts. The mixing is that of `matrices.scramble`."""
    for row in range(n_rows):
        total = np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            key = np.uint64(columns[entry]) << np.uint64(32) | np.uint64(np.uint32(values[entry]))
            key = (key ^ key >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ key >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            total += key ^ key >> np.uint64(31)
        hashes[row] = total | np.uint64(indptr[row + 1] > indptr[row])
    return 0
