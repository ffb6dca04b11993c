"""Whether a run's data is still what it was trained on."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from torchtopics.cli.folders import EMBEDDINGS
from torchtopics.data import Corpus
from torchtopics.formats.columns import conform, list_names, to_table


def what_changed(run: Path, model: Any, corpus: Corpus, with_columns: bool) -> str | None:
    """A clause that says so, or None. The run's embeddings keep the documents' columns as they were."""
    try:
        saved = parquet.ParquetFile(run / EMBEDDINGS)
    except (OSError, pa.ArrowException):
        saved = None
    if saved and saved.metadata.num_rows != len(corpus):
        return f"it had {saved.metadata.num_rows:,} documents, and has {len(corpus):,}"
    if getattr(model, "fingerprint_", None) not in (None, corpus.fingerprint()):
        return "its documents have other words, or another order"
    if not saved or not with_columns:
        return None
    table, shared = to_table(corpus.columns), set(saved.schema_arrow.names) - set(model.get_feature_names_out())
    changed = [name for name in table.schema.names if name in shared and _differs(table, saved.read([name]))]
    return f"it has other values in {list_names(changed)}" if changed else None


def _differs(table: pa.Table, column: pa.Table) -> bool:
    try:
        return not conform(table, column.schema).equals(column)
    except pa.ArrowException:
        return True
