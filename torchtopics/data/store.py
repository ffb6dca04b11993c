"""The corpus store: a folder of flat arrays and Arrow files, which opens by mapping them. See docs/data.md."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from torchtopics.data.corpus import Corpus
from torchtopics.data.summary import Summary
from torchtopics.errors import InputError
from torchtopics.formats.columns import StoredTexts, to_array, to_table
from torchtopics.formats.files import staged
from torchtopics.formats.matrices import INT32_MAX, row_hashes, wrap
from torchtopics.text.passages import length_notes
from torchtopics.text.words import Pipeline

MANIFEST = "store.json"
VERSION = 1
_PIECE_DOCUMENTS = 20_000
TEXTS = pa.schema([("text", pa.large_string())])


def check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already, and a store never overwrites. Remove it, or choose another folder.")


def save(corpus: Corpus, folder: Path) -> None:
    check_free(folder)
    with staged(folder.resolve()) as stage:
        stage.mkdir()
        table = corpus._table if isinstance(corpus._table, pa.Table) else to_table(corpus.columns)
        write_arrow(stage / "columns.arrow", table.schema, [table])
        if corpus.texts is not None:
            texts = (text_table(piece.texts or []) for piece in corpus.chunks(_PIECE_DOCUMENTS))
            write_arrow(stage / "texts.arrow", TEXTS, texts)
        finish(stage, corpus, (piece.counts for piece in corpus.chunks(_PIECE_DOCUMENTS)))


def load(folder: Path) -> Corpus:
    """Map a store. File sizes are checked, but no array is read."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] > VERSION:
            raise InputError(f"{folder} is a store of version {manifest['version']}. Upgrade torchtopics to read it.")
        summary = manifest["summary"]
        counts, hashes = _map_counts(folder, summary["documents"], summary["vocabulary"], manifest["entries"])
        corpus = Corpus(
            counts,
            json.loads((folder / "vocabulary.json").read_bytes()),
            StoredTexts(map_arrow(folder / "texts.arrow")) if manifest["has_texts"] else None,
            manifest["pipeline"] and Pipeline.from_json(manifest["pipeline"]),
            manifest["default_weighting"],
            manifest["notes"],
            id_column=manifest["id_column"],
            text_column=manifest["text_column"],
            _table=map_arrow(folder / "columns.arrow"),
            _removed=map_arrow(folder / "removed.arrow"),
            item_kind=manifest.get("item_kind", "words"),
            deduplicate=manifest.get("deduplicate", False),
        )
        if corpus.vocabulary is not None and len(corpus.vocabulary) != counts.shape[1]:
            raise ValueError("vocabulary.json has the wrong length")
        corpus._hashes, corpus._fingerprint = hashes, manifest["fingerprint"]
        corpus._summary = Summary(**summary | {"removed": list(map(tuple, summary["removed"]))})
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The store {folder} is damaged ({error}). Run `torchtopics prepare` again.") from error
    return corpus


def finish(stage: Path, about: Corpus, pieces: Iterable[sparse.csr_matrix]) -> None:
    """Write the counts, and then all that describes them. `about` gives everything but the counts."""
    n_docs = n_entries = 0
    longest = 0.0
    with ExitStack() as stack:
        data, indices, indptr, hashes = (
            stack.enter_context((stage / f"{name}.bin").open("wb")) for name in ("data", "indices", "indptr", "hashes")
        )
        indptr.write(bytes(8))
        for piece in pieces:
            data.write(piece.data.astype("<f4", copy=False))
            indices.write(piece.indices.astype("<i4", copy=False))
            indptr.write(piece.indptr[1:].astype("<i8") + n_entries)
            hashes.write(row_hashes(piece).astype("<u8", copy=False).data)
            n_docs, n_entries = n_docs + piece.shape[0], n_entries + piece.nnz
            longest = max(longest, piece.sum(axis=1).max())
    if n_entries <= INT32_MAX:  # SciPy copies the indices to slice a matrix whose pointers are wider than they are
        np.fromfile(stage / "indptr.bin", "<i8").astype("<i4").tofile(stage / "indptr.bin")
    counts, row_keys = _map_counts(stage, n_docs, about.counts.shape[1], n_entries)
    corpus = replace(about, counts=counts)
    corpus._hashes = row_keys
    summary = corpus.summary()
    more_notes = length_notes(n_docs, summary.tokens, longest) if corpus.pipeline and n_docs else []
    manifest = {
        "version": VERSION,
        "entries": n_entries,
        "fingerprint": corpus.fingerprint(),
        "summary": asdict(summary),
        "has_texts": (stage / "texts.arrow").exists(),
        "id_column": str(corpus.id_column),
        "text_column": corpus.text_column,
        "default_weighting": corpus.default_weighting,
        "item_kind": corpus.item_kind,
        "deduplicate": corpus.deduplicate,
        "notes": list(dict.fromkeys(corpus.notes + more_notes)),
        "pipeline": corpus.pipeline and corpus.pipeline.to_json(),
    }
    removed = to_table(corpus.removed_words)
    write_arrow(stage / "removed.arrow", removed.schema, [removed])
    (stage / "vocabulary.json").write_text(json.dumps(corpus.vocabulary), encoding="ascii")
    (stage / MANIFEST).write_text(json.dumps(manifest), encoding="ascii")


def _map_counts(folder: Path, n_docs: int, n_words: int, n_entries: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    data = _map_array(folder / "data.bin", "<f4", n_entries)
    indices = _map_array(folder / "indices.bin", "<i4", n_entries)
    indptr = _map_array(folder / "indptr.bin", "<i4" if n_entries <= INT32_MAX else "<i8", n_docs + 1)
    if indptr[0] != 0 or indptr[-1] != n_entries:
        raise ValueError("indptr.bin does not match the counts")
    return wrap(data, indices, indptr, n_words), _map_array(folder / "hashes.bin", "<u8", n_docs)


def _map_array(path: Path, dtype: str, length: int) -> np.ndarray:
    if path.stat().st_size != length * np.dtype(dtype).itemsize:
        raise ValueError(f"{path.name} has the wrong size")
    return np.asarray(np.memmap(path, dtype, "r")) if length else np.zeros(0, dtype)


def map_arrow(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def write_arrow(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pa.ipc.new_file(str(path), schema) as writer:
        for table in tables:
            writer.write_table(table)


def text_table(texts: Any) -> pa.Table:
    return pa.table([to_array(list(texts)).cast(pa.large_string())], schema=TEXTS)
