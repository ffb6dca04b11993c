"""Single-cell counts: AnnData in memory or as .h5ad, Cell Ranger's .h5, and the kinds of feature in them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from torchtopics.errors import InputError
from torchtopics.formats.columns import list_names, unique_names, with_ids
from torchtopics.formats.companions import as_vocabulary, check_length
from torchtopics.formats.entries import stack
from torchtopics.formats.files import optional_module, seekable
from torchtopics.formats.found import Counts, Known
from torchtopics.formats.layout import Account
from torchtopics.formats.matrices import as_counts
from torchtopics.formats.options import ReadOptions

_GENES = "Gene Expression"
Layer = Callable[[], tuple[Any, pd.DataFrame]]  # reads a matrix of cells x genes, and the table of its genes


def is_anndata(data: Any) -> bool:
    return all(hasattr(type(data), name) or name in getattr(data, "__dict__", ()) for name in ("X", "obs", "var"))


def from_anndata(data: Any, options: ReadOptions, known: Known, account: Account) -> Counts:
    def layer(matrix: Any, genes: pd.DataFrame) -> Layer:
        return lambda: (matrix.to_memory() if hasattr(matrix, "to_memory") else matrix, genes)

    layers = {"X": layer(data.X, data.var)} if data.X is not None else {}
    if (raw := getattr(data, "raw", None)) is not None:
        layers["raw"] = layer(raw.X, raw.var)
    layers |= {name: layer(matrix, data.var) for name, matrix in getattr(data, "layers", {}).items() if name}
    return _from_layers("The AnnData object", layers, data.obs, options, known, account)


def read_hdf5(path: Path, options: ReadOptions, known: Known, account: Account) -> Counts:
    h5py = optional_module("h5py", "cells", path)
    with seekable(path) as source:
        try:
            with h5py.File(source, "r") as file:
                account.settle(format="h5ad" if "obs" in file else "10x")
                read = _read_h5ad if "obs" in file else _read_cell_ranger
                return read(path, file, options, known, account)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
            raise InputError(f"{path} is damaged, or is neither AnnData nor a 10x matrix ({error}).") from error


def of_one_type(
    found: Counts, types: Sequence[str], options: ReadOptions, known: Known, account: Account, scratch: Path | None
) -> Counts:
    """Antibody and guide counts are on another scale than genes, and would take over the topics."""
    words, kinds = found.vocabulary or [], np.array(types, object)
    wanted = options.feature_type or (_GENES if _GENES in types else "all")
    if options.feature_type is None and known.n_words:  # a model that was fitted on every feature goes on using them
        others = {word for word, kind in zip(words, types, strict=True) if kind != wanted}
        if known.n_words == len(words) if known.vocabulary is None else not others.isdisjoint(known.vocabulary):
            wanted = "all"
    if wanted != "all" and wanted not in types:
        raise InputError(f"There is no feature of type {wanted!r}. The types are {list_names(sorted(set(types)))}.")
    account.settle(feature_type=wanted if len(set(types)) > 1 else options.feature_type)
    if wanted == "all" or (kept := kinds == wanted).all():
        return found
    for column in np.flatnonzero(~kept):
        account.skip(words[column], f"{kinds[column]}; --feature-type all keeps these")
    matrix = stack([(found.matrix, np.where(kept, np.cumsum(kept) - 1, -1))], int(kept.sum()), scratch)
    return replace(found, matrix=matrix, vocabulary=[words[column] for column in np.flatnonzero(kept)])


def _from_layers(
    source: Any, layers: Mapping[str, Layer], cells: pd.DataFrame, options: ReadOptions, known: Known, account: Account
) -> Counts:
    name = options.layer or "X"
    if name not in layers:
        raise InputError(f"{source} has no layer {name!r}. Choose among {list_names(list(layers))} with --layer.")
    matrix, genes = layers[name]()
    if options.layer is None and not _are_counts(matrix):
        is_negative = matrix.min() < 0
        del matrix
        raw = [other for other, layer in layers.items() if other != name and _are_counts(layer()[0])]
        raw.sort(key=lambda other: other == "raw")
        remedy = "No layer holds raw counts: get them from the data's source."
        if not is_negative:
            remedy += " To use X as it is, pass --layer X --weighting given."
        if raw:
            remedy = f"The raw counts are in {list_names(raw)}: pass --layer {raw[0]} "
            remedy += f"(in Python, Corpus.read(data, layer={raw[0]!r}))."
        raise InputError(f"{source}: X is normalised or scaled, but topic models take raw counts. {remedy}")
    account.settle(layer=name)
    counts, words = as_counts(matrix), unique_names(list(genes.index))
    check_length(source, words, counts.shape[1], "genes")
    check_length(source, list(cells.index), counts.shape[0], "cells")
    types = next((list(map(str, genes[key])) for key in ("feature_types", "feature_type") if key in genes), None)
    found = Counts(counts, words, *with_ids(cells), item_kind="genes")
    return of_one_type(found, types or [""] * len(words), options, known, account, None)


def _are_counts(matrix: Any) -> bool:
    values = matrix.tocsr().data if sparse.issparse(matrix) else np.asarray(matrix).ravel()
    blocks = (values[start : start + (1 << 20)] for start in range(0, len(values), 1 << 20))
    return all(((block >= 0) & (block % 1 == 0)).all() for block in blocks)


def _read_h5ad(path: Path, file: Any, options: ReadOptions, known: Known, account: Account) -> Counts:
    def layer(matrix: str, genes: str) -> Layer:
        return lambda: (_matrix(file[matrix]), _frame(file[genes]))

    places = {"X": ("X", "var"), "raw": ("raw/X", "raw/var") if "raw" in file else ("raw.X", "raw.var")}
    places |= {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    layers = {name: layer(*place) for name, place in places.items() if place[0] in file}
    return _from_layers(path, layers, _frame(file["obs"]), options, known, account)


def _read_cell_ranger(path: Path, file: Any, options: ReadOptions, known: Known, account: Account) -> Counts:
    """Version 2 has a group for each genome, and later versions have one named matrix."""
    if len(file) != 1 and "matrix" not in file:
        raise ValueError(f"it holds {list_names(list(file))}")
    group = file["matrix"] if "matrix" in file else next(iter(file.values()))
    genes = pd.DataFrame(index=_values(group["features/name" if "features" in group else "gene_names"]))
    if "features/feature_type" in group:
        genes["feature_type"] = _values(group["features/feature_type"])
    matrix = _compressed(sparse.csr_matrix, group, group["shape"][()][::-1])
    cells = pd.DataFrame(index=_values(group["barcodes"]))
    return _from_layers(path, {"X": lambda: (matrix, genes)}, cells, options, known, account)


def _matrix(node: Any) -> Any:
    if hasattr(node, "dtype"):  # dense, so it is made sparse a piece at a time
        step = max(1, 10_000_000 // node.shape[1])
        pieces = (node[row : row + step].astype(np.float32) for row in range(0, len(node), step))
        return sparse.vstack(list(map(sparse.csr_matrix, pieces)), "csr")
    about = dict(node.attrs)
    is_csc = "csc" in str(about.get("encoding-type", about.get("h5sparse_format")))
    shape = about["shape"] if "shape" in about else about["h5sparse_shape"]
    return _compressed(sparse.csc_matrix if is_csc else sparse.csr_matrix, node, shape)


def _compressed(kind: Any, group: Any, shape: Sequence[int]) -> Any:
    matrix = kind((group["data"][()], group["indices"][()], group["indptr"][()]), shape=tuple(map(int, shape)))
    matrix.check_format(full_check=True)
    return matrix


def _frame(node: Any) -> pd.DataFrame:
    if hasattr(node, "dtype"):  # before version 0.7, a table was one array of records
        records = node[()]
        index, *names = records.dtype.names
        columns = {name: _decoded(records[name]) for name in records.dtype.names}
        categories = {name: f"uns/{name}_categories" for name in names}
    else:
        index, *names = as_vocabulary([node.attrs["_index"], *np.atleast_1d(node.attrs.get("column-order", []))])
        columns = {name: _values(node[name]) for name in [index, *names]}
        categories = {name: f"{node.name}/__categories/{name}" for name in names}
    for name, place in categories.items():
        if place in node.file:
            columns[name] = pd.Categorical.from_codes(columns[name], _values(node.file[place]))
    labels = pd.Index(columns[index], name=None if index in ("_index", "index", *names) else index)
    return pd.DataFrame({name: columns[name] for name in names}, index=labels)


def _values(node: Any) -> Any:
    if hasattr(node, "dtype"):
        return _decoded(node[()])
    if "categories" in node:
        is_ordered = bool(node.attrs.get("ordered", False))
        return pd.Categorical.from_codes(node["codes"][()], _values(node["categories"]), is_ordered)
    values = pd.array(_values(node["values"]))
    values[node["mask"][()].astype(bool)] = None
    return values


def _decoded(values: np.ndarray) -> np.ndarray:
    return np.array(as_vocabulary(values), object) if values.dtype.kind in "OS" else values
