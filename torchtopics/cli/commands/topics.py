"""Print a model's topics."""

import argparse
from typing import Any

import torchtopics
from torchtopics.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--words", type=int, default=10, metavar="N", help="Words for each topic. Default: 10.")


def run(arguments: argparse.Namespace) -> None:
    print_topics(torchtopics.load(arguments.run, "cpu"), arguments.words)


def print_topics(model: Any, n_words: int = 10) -> None:
    rows = zip(model.token_shares_, model.top_words(n_words), strict=True)
    print("topic  tokens  words")
    for topic, (share, words) in enumerate(rows):
        print(f"{topic:5}  {share:6.1%}  {', '.join(word if word.isprintable() else repr(word) for word in words)}")
