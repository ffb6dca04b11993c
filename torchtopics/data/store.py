"""The corpus store: a folder of flat arrays and Arrow files, which opens by mapping them. See docs/reference.md."""

import json
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from torchtopics.data.integrity import CheckedOnUse, check_counts, damage_reported
from torchtopics.data.record import Record
from torchtopics.data.summary import Summary
from torchtopics.errors import InputError
from torchtopics.formats.columns import StoredTexts, to_array, to_table
from torchtopics.formats.files import staged
from torchtopics.formats.layout import Layout, Skipped, printable
from torchtopics.formats.locks import is_vacant
from torchtopics.formats.matrices import INT32_MAX, row_hashes, take_rows, wrap
from torchtopics.formats.writing import arrow_writer
from torchtopics.text.passages import length_notes
from torchtopics.text.words import Pipeline

MANIFEST = "store.json"
VERSION = 1
TEXTS = pa.schema([("text", pa.large_string())])
_PIECE_DOCUMENTS = 20_000
_CHECKED_ON_OPENING = 32 << 20  # bytes; reading more than this would make opening slow

R = TypeVar("R", bound=Record)


def check_free(folder: Path) -> None:
    if not is_vacant(folder):
        raise InputError(f"{folder} exists already, and a store never overwrites. Remove it, or choose another folder.")


def save(corpus: Record, folder: Path) -> None:
    check_free(folder)
    columns = corpus._table if isinstance(corpus._table, pa.Table) else to_table(corpus.columns)
    starts = range(0, len(corpus), _PIECE_DOCUMENTS)
    pieces = [range(start, min(start + _PIECE_DOCUMENTS, len(corpus))) for start in starts]
    with staged(folder.resolve()) as stage:
        stage.mkdir()
        write_arrow(stage / "columns.arrow", columns.schema, [columns])
        if (texts := corpus.texts) is not None:
            write_arrow(stage / "texts.arrow", TEXTS, (text_table(texts[rows.start : rows.stop]) for rows in pieces))
        finish(stage, corpus, (take_rows(corpus.counts, rows) for rows in pieces))


def load(folder: Path, kind: type[R]) -> R:
    """Map a store. A small one is checked now, and a large one's counts when they are first used."""
    with damage_reported(folder):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] > VERSION:
            raise InputError(f"{folder} is a store of version {manifest['version']}. Upgrade torchtopics to read it.")
        summary, vocabulary = manifest["summary"], json.loads((folder / "vocabulary.json").read_bytes())
        counts, hashes = _map_counts(folder, summary["documents"], summary["vocabulary"], manifest["entries"])
        if vocabulary is not None and len(vocabulary) != counts.shape[1]:
            raise ValueError("vocabulary.json has the wrong length")
        check = partial(check_counts, folder, counts, hashes, vocabulary, manifest["fingerprint"])
        if 8 * (counts.nnz + len(hashes)) <= _CHECKED_ON_OPENING:
            check()
        else:
            counts = CheckedOnUse.of(counts, check)
        table = partial(_checked_table, folder, manifest.get("checksums", {}))
        layout = manifest.get("layout")
        corpus = kind(
            counts,
            vocabulary,
            StoredTexts(table("texts.arrow", len(hashes))) if manifest["has_texts"] else None,
            manifest["pipeline"] and Pipeline.from_json(manifest["pipeline"]),
            manifest["default_weighting"],
            list(map(printable, manifest["notes"])),
            id_column=manifest["id_column"],
            text_column=manifest["text_column"],
            _table=table("columns.arrow", len(hashes)),
            _removed=table("removed.arrow", None),
            item_kind=manifest.get("item_kind", "words"),
            deduplicate=manifest.get("deduplicate", False),
            layout=layout and Layout(**{f.name: layout[f.name] for f in fields(Layout) if f.name in layout}),
            skipped=[Skipped(*entry) for entry in manifest.get("skipped", [])],
        )
        corpus.hashes, corpus._fingerprint = hashes, manifest["fingerprint"]
        corpus._summary = Summary(**summary | {"removed": list(map(tuple, summary["removed"]))}, skipped=corpus.skipped)
    return corpus


def finish(stage: Path, about: Record, pieces: Iterable[sparse.csr_matrix]) -> None:
    """Write the counts, and then all that describes them. `about` gives everything but the counts."""
    n_docs = n_entries = 0
    longest = 0.0
    with ExitStack() as stack:
        data, indices, indptr, hashes = (
            stack.enter_context((stage / f"{name}.bin").open("wb")) for name in ("data", "indices", "indptr", "hashes")
        )
        indptr.write(bytes(8))
        for piece in pieces:
            piece.data = piece.data.astype("<f4", copy=False)
            data.write(piece.data)
            indices.write(piece.indices.astype("<i4", copy=False))
            indptr.write(piece.indptr[1:].astype("<i8") + n_entries)
            hashes.write(row_hashes(piece).astype("<u8", copy=False).data)
            n_docs, n_entries = n_docs + piece.shape[0], n_entries + piece.nnz
            longest = max(longest, piece.sum(axis=1).max())
    if n_entries <= INT32_MAX:  # SciPy copies the indices to slice a matrix whose pointers are wider than they are
        np.fromfile(stage / "indptr.bin", "<i8").astype("<i4").tofile(stage / "indptr.bin")
    counts, row_keys = _map_counts(stage, n_docs, about.counts.shape[1], n_entries)
    corpus = replace(about, counts=counts)
    corpus.hashes = row_keys
    summary = corpus.summary()
    more_notes = length_notes(n_docs, summary.tokens, longest) if (stage / "texts.arrow").exists() and n_docs else []
    removed = to_table(corpus.removed_words)
    write_arrow(stage / "removed.arrow", removed.schema, [removed])
    tables = [path for path in sorted(stage.glob("*.arrow")) if path.stat().st_size <= _CHECKED_ON_OPENING]
    manifest = {
        "version": VERSION,
        "entries": n_entries,
        "fingerprint": corpus.fingerprint(),
        "summary": {name: value for name, value in asdict(summary).items() if name != "skipped"},
        "has_texts": (stage / "texts.arrow").exists(),
        "id_column": str(corpus.id_column),
        "text_column": corpus.text_column,
        "default_weighting": corpus.default_weighting,
        "item_kind": corpus.item_kind,
        "deduplicate": corpus.deduplicate,
        "notes": list(dict.fromkeys(corpus.notes + more_notes)),
        "pipeline": corpus.pipeline and corpus.pipeline.to_json(),
        "layout": corpus.layout and corpus.layout.options(),
        "skipped": corpus.skipped,
        "checksums": {path.name: zlib.crc32(path.read_bytes()) for path in tables},
    }
    (stage / "vocabulary.json").write_text(json.dumps(corpus.vocabulary), encoding="ascii")
    (stage / MANIFEST).write_text(json.dumps(manifest, default=int), encoding="ascii")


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


def _checked_table(folder: Path, checksums: dict[str, int], name: str, n_rows: int | None) -> pa.Table:
    if name in checksums and zlib.crc32((folder / name).read_bytes()) != checksums[name]:
        raise ValueError(f"{name} does not match its checksum")
    table = map_arrow(folder / name)
    table.validate(full=(folder / name).stat().st_size <= _CHECKED_ON_OPENING)
    if n_rows not in (None, len(table)):
        raise ValueError(f"{name} has the wrong number of rows")
    return table


def map_arrow(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def write_arrow(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with arrow_writer(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def text_table(texts: Any) -> pa.Table:
    return pa.table([to_array(list(texts)).cast(pa.large_string())], schema=TEXTS)
