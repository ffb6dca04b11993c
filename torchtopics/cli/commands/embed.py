"""Write one embedding for each document of a file."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import torchtopics
from torchtopics.cli import options, sources
from torchtopics.errors import InputError
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.outputs import EMBEDDING_SUFFIXES, check_new

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="A new .csv, .parquet, .xlsx or .npy file."
    )
    parser.add_argument("--refine", action="store_true", help="Go on until each document has converged.")
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.estimators.estimator import TopicEstimator

    check_new(arguments.out, "--out", EMBEDDING_SUFFIXES)
    model = torchtopics.load(arguments.run, arguments.device)
    if arguments.refine and not isinstance(model, TopicEstimator):
        raise InputError("--refine is for topic models. An embedding has nothing to refine.")
    if sources.is_store(arguments.data):  # its words may not be the model's, and are matched piece by piece
        corpus = torchtopics.Corpus.read(arguments.data, **options.given(arguments, ReadOptions))
    else:
        corpus = options.read_for(model, arguments)
    write_embeddings(model, corpus, arguments.out, arguments.refine)
    print(f"Wrote {len(corpus):,} embeddings to {arguments.out}.")


def write_embeddings(model: "TopicEstimator", corpus: "Corpus", path: Path, refine: bool = False) -> None:
    """Stream the embeddings of a corpus into a file, beside the documents' own columns."""
    from torchtopics.formats import writing

    embedded = model.record.embedded(corpus, refine) if refine else model.record.embedded(corpus)
    pieces = ((piece.columns, embeddings) for piece, embeddings in embedded)
    writing.write_embeddings(path, pieces, list(model.get_feature_names_out()), len(corpus))
