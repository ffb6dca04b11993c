"""Count a file's words once, into a corpus store that opens at once."""

import argparse

import torchtopics
from torchtopics.cli import options, sources
from torchtopics.cli.terminal import say
from torchtopics.formats.options import ReadOptions
from torchtopics.text.options import TextOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="A new folder for the store.")
    options.add_read_options(parser)
    options.add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.data import prepare

    prepare(arguments.data, arguments.out, **options.given(arguments, ReadOptions, TextOptions))
    corpus = torchtopics.Corpus.read(arguments.out)
    say(*corpus.notes, corpus.summary())
    print(f"Wrote the store {arguments.out}. Name it as DATA in any command.")
