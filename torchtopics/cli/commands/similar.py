"""List the documents that are nearest to a text, or to one of them."""

import argparse

import torchtopics
from torchtopics.cli import options, sources, tables
from torchtopics.cli.runs import run_corpus

_EXCERPT = 70  # characters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the data that the run was trained on.")
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--query", metavar="TEXT", help="The text to search for.")
    query.add_argument("--row", type=int, metavar="N", help="The document of DATA to search for, counted from 0.")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="How many documents to list. Default: 10.")
    tables.add_out(parser)
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    tables.check_outputs(arguments)
    model = torchtopics.load(arguments.run, arguments.device)
    corpus = run_corpus(model, arguments)
    table = model.similar(arguments.row if arguments.query is None else arguments.query, corpus, arguments.top)
    shown = table.iloc[:, :3]
    if corpus.texts is not None:
        shown = shown.join(table.iloc[:, -1].map(_excerpt))
    tables.print_table(shown, {"distance": "{:.3f}"})
    tables.write_outputs(table, arguments)


def _excerpt(text: str) -> str:
    return " ".join(text[: 20 * _EXCERPT].split())[:_EXCERPT].ljust(_EXCERPT)
