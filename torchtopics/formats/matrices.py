"""The one form that counts take: CSR, float32, with sorted int32 indices and no repeats or stored zeros."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.options import MAX_WORDS
from torchtopics.formats.threads import in_threads

WEIGHTINGS = ("counts", "log", "binary", "given")
INT32_MAX = 2**31 - 1
SCRAMBLING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)  # shifts and factors
_BLOCK_ENTRIES = 1 << 21  # a millisecond's work, which is worth waking a thread for
_COMPILED_FROM_ENTRIES = 100_000


def wrap(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, n_words: int, is_sorted: bool = True
) -> sparse.csr_matrix:
    """A matrix on arrays already in form. SciPy's constructor would scan them, and widen the indices of a large one."""
    matrix = sparse.csr_matrix((0, n_words), dtype=np.float32)
    matrix.data, matrix.indices, matrix.indptr, matrix._shape = data, indices, indptr, (len(indptr) - 1, n_words)
    matrix.has_canonical_format = matrix.has_sorted_indices = is_sorted
    return matrix


def as_counts(data: Any) -> sparse.csr_matrix:
    """Check any matrix of documents x words and bring it into form. The input is shared if possible, never changed."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(data, torch.Tensor):
        data = _from_tensor(data)
    if not (sparse.issparse(data) and data.ndim == 2 and data.dtype.kind in "biuf" and min(data.shape) > 0):
        data = _check_array(data)
    if data.shape[1] > MAX_WORDS:
        raise InputError(f"The matrix has {data.shape[1]:,} columns, over the limit of {MAX_WORDS:,}. Drop rare ones.")
    matrix = sparse.csr_matrix(data)
    # The kernels do not check bounds, and neither does SciPy's constructor.
    if (np.diff(matrix.indptr) < 0).any():
        raise InputError("The sparse matrix has row pointers that fall. Build it again.")
    values = matrix.data if matrix.dtype == np.float32 else np.empty(len(matrix.data), np.float32)
    is_in_form = all(list(in_threads(partial(_check_rows, matrix, values), row_blocks(matrix))))
    matrix.data = values
    if not is_in_form:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    indptr = matrix.indptr.astype(np.int32 if matrix.nnz <= INT32_MAX else np.int64, copy=False)
    indices = np.ascontiguousarray(matrix.indices, dtype=np.int32)
    return wrap(np.ascontiguousarray(matrix.data), indices, indptr, matrix.shape[1])


def weigh(counts: sparse.csr_matrix, weighting: str) -> sparse.csr_matrix:
    """The values that a model sees for `counts` (documents x V), which is left as it is."""
    if weighting not in WEIGHTINGS:
        raise InputError(f"weighting must be one of {', '.join(WEIGHTINGS)}, not {weighting!r}.")
    blocks = (counts.data[start : start + _BLOCK_ENTRIES] for start in range(0, len(counts.data), _BLOCK_ENTRIES))
    if weighting == "counts" and (fraction := next(filter(None, in_threads(_first_fraction, blocks)), None)):
        raise InputError(
            f"The counts hold fractions, such as {fraction:g}. Topic models take whole counts, "
            'not TF-IDF: pass the raw counts, or set weighting="given" to use fractions on purpose.'
        )
    if weighting in ("counts", "given"):
        return counts
    values = np.log1p(counts.data) if weighting == "log" else np.ones_like(counts.data)
    return wrap(values, counts.indices, counts.indptr, counts.shape[1])


def take_rows(counts: sparse.csr_matrix, rows: range | np.ndarray) -> sparse.csr_matrix:
    """Copy some rows, touching no others, also where `indptr` is wider than `indices`."""
    if isinstance(rows, range):
        edges = counts.indptr[rows.start : rows.stop + 1]
        entries = slice(edges[0], edges[-1])
        data, indices, indptr = counts.data[entries].copy(), counts.indices[entries].copy(), edges - edges[0]
    elif counts.indptr.dtype == counts.indices.dtype:
        taken = counts[rows]
        data, indices, indptr = taken.data, taken.indices, taken.indptr
    else:
        starts = counts.indptr[rows]
        lengths = counts.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        data, indices = counts.data[places], counts.indices[places]
    return wrap(data, indices, indptr.astype(np.int32 if indptr[-1] <= INT32_MAX else np.int64), counts.shape[1])


def move_columns(counts: sparse.csr_matrix, targets: np.ndarray, n_words: int) -> sparse.csr_matrix:
    """Send column j to `targets[j]`, adding up those that meet and dropping those sent to -1."""
    columns = targets.astype(np.int32, copy=False).take(counts.indices)
    kept = np.flatnonzero(columns >= 0)
    return gather(counts.data.take(kept), columns.take(kept), np.searchsorted(kept, counts.indptr), n_words)


def stack(parts: Sequence[sparse.csr_matrix]) -> sparse.csr_matrix:
    """Blocks of rows that are in form, as one matrix."""
    if len(parts) == 1:
        return parts[0]
    edges = np.cumsum([0, *(len(part.data) for part in parts)])
    data, indices = np.empty(edges[-1], np.float32), np.empty(edges[-1], np.int32)

    def copy(place: int) -> np.ndarray:
        entries = slice(edges[place], edges[place + 1])
        data[entries], indices[entries] = parts[place].data, parts[place].indices
        return parts[place].indptr[1:] + edges[place]

    kind = np.int32 if edges[-1] <= INT32_MAX else np.int64
    indptr = np.concatenate([edges[:1], *in_threads(copy, range(len(parts)))], dtype=kind)
    return wrap(data, indices, indptr, parts[0].shape[1])


def gather(values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, n_words: int) -> sparse.csr_matrix:
    """Bring rows whose entries are unsorted and may repeat into form. The arrays are used up."""
    matrix = sparse.csr_matrix((values, columns, indptr), shape=(len(indptr) - 1, n_words))
    if len(values) > n_words:
        matrix = matrix.tocsc().tocsr()  # two counting sorts are quicker than sorting each row
    matrix.sum_duplicates()
    return matrix


def row_blocks(counts: sparse.csr_matrix, size: int = _BLOCK_ENTRIES) -> Iterator[range]:
    """All the rows, in consecutive runs of about `size` entries."""
    marks = np.arange(size, counts.indptr[-1], size, dtype=counts.indptr.dtype)
    edges = np.searchsorted(counts.indptr, marks).tolist()
    return map(range, [0, *edges], [*edges, counts.shape[0]])


def row_hashes(counts: sparse.csr_matrix) -> np.ndarray:
    """A uint64 for each row, equal for equal rows, and 0 for an empty one."""
    if counts.nnz >= _COMPILED_FROM_ENTRIES * (1 if "numba" in sys.modules else 200):  # or loading it takes longer
        return np.concatenate(list(in_threads(partial(_compiled_hashes, counts), row_blocks(counts))))
    blocks = (take_rows(counts, rows) for rows in row_blocks(counts, 1 << 15))  # that stay in the cache
    return np.concatenate(list(map(_plain_hashes, blocks)))


def scramble(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place: a one-to-one map that makes uint64 keys look uniform."""
    for shift, factor in SCRAMBLING:
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys


def _plain_hashes(counts: sparse.csr_matrix) -> np.ndarray:
    entries = (counts.indices.astype(np.uint64) << np.uint64(32)) | counts.data.view(np.uint32)
    hashes = np.zeros(counts.shape[0], np.uint64)
    filled = np.diff(counts.indptr) > 0
    hashes[filled] = np.add.reduceat(scramble(entries), counts.indptr[:-1][filled]) | np.uint64(1)
    return hashes


def _compiled_hashes(counts: sparse.csr_matrix, rows: range) -> np.ndarray:
    from torchtopics.formats.hashing import hash_rows

    edges, hashes = counts.indptr[rows.start : rows.stop + 1].astype(np.int64), np.empty(len(rows), np.uint64)
    values = np.ascontiguousarray(counts.data[edges[0] : edges[-1]], np.float32).view(np.int32)
    columns = np.ascontiguousarray(counts.indices[edges[0] : edges[-1]], np.int32)
    hash_rows(values, columns, edges - edges[0], len(rows), hashes)
    return hashes


def _check_rows(matrix: sparse.csr_matrix, values: np.ndarray, rows: range) -> bool:
    """Fill in some rows' float32 `values`. Returns whether their columns rise and no zero is stored."""
    edges = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(edges[0], edges[-1])
    if values is not matrix.data:
        with np.errstate(over="ignore"):
            values[entries] = matrix.data[entries]
    values, columns = values[entries], matrix.indices[entries]
    lowest, highest = values.min(initial=1), values.max(initial=1)
    if not np.isfinite(highest) or np.isinf(lowest):
        row = _row_of(matrix, edges[0] + np.isfinite(values).argmin())
        raise InputError(f"Input contains NaN or infinity, first in row {row}. Write 0 for a word that is absent.")
    if lowest < 0:
        row = _row_of(matrix, edges[0] + (values < 0).argmax())
        raise InputError(f"Negative values in data, first in row {row}. Pass counts that are not centred or scaled.")
    if columns.view(f"u{columns.itemsize}").max(initial=0) >= matrix.shape[1]:
        raise InputError(f"The sparse matrix has an index outside its {matrix.shape[1]} columns. Build it again.")
    rises = np.empty(len(columns) + 1, bool)
    np.greater(columns[1:], columns[:-1], out=rises[1:-1])
    rises[edges - edges[0]] = True
    return bool(lowest > 0 and rises.all())


def _row_of(matrix: sparse.csr_matrix, entry: int) -> int:
    return int(np.searchsorted(matrix.indptr, entry, side="right")) - 1


def _first_fraction(values: np.ndarray) -> float:
    """Or 0 if there is none."""
    fractions = values != np.rint(values)
    return float(values[fractions.argmax()]) if fractions.any() else 0


def _check_array(data: Any) -> Any:
    from sklearn.utils import check_array

    try:
        return check_array(data, accept_sparse=True, dtype=[np.float32, np.float64], ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"Counts must be a matrix with a row a document and a column a word. {error}") from error


def _from_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if not tensor.is_complex():
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=tuple(tensor.shape))
