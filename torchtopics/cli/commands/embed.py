"""Write one embedding for each document of a file."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torchtopics
from torchtopics.cli import options
from torchtopics.errors import InputError

if TYPE_CHECKING:
    from torchtopics.data import Corpus

_FLOATS = 1 << 22  # written at a time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("data", metavar="DATA", help="Texts or counts.")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="A new .csv, .parquet or .npy file.")
    parser.add_argument("--refine", action="store_true", help="Go on until each document has converged.")
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.out.exists():
        raise InputError(f"{arguments.out} exists. Choose another --out, or remove it first.")
    model = torchtopics.load(arguments.run, arguments.device)
    corpus = options.read_for(model, arguments)
    write_embeddings(model, corpus, arguments.out, arguments.refine)
    print(f"Wrote {len(corpus):,} embeddings to {arguments.out}.")


def write_embeddings(model: Any, corpus: "Corpus", path: Path, refine: bool = False) -> None:
    """Stream the embeddings of a corpus in the model's columns into a file, beside the documents' own columns."""
    from torchtopics import data

    model._warn_of_empty(corpus.counts)
    names = list(model.get_feature_names_out())
    pieces = ((piece.columns, model._embed(piece.counts, refine)) for piece in corpus.chunks(_FLOATS // len(names)))
    data.write_embeddings(path, pieces, names, len(corpus))
