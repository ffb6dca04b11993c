"""Print a model's topics."""

import argparse
import math
import unicodedata
from typing import TYPE_CHECKING

import torchtopics
from torchtopics.cli import options
from torchtopics.cli.terminal import printable

if TYPE_CHECKING:
    from torchtopics.estimators.estimator import TopicEstimator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--words", type=int, default=10, metavar="N", help="Words for each topic. Default: 10.")
    parser.add_argument(
        "--by",
        choices=("probability", "relevance", "frex"),
        help="How to rank the words. Relevance and FREX favour those that other topics lack. Default: probability, "
        "but genes go by how distinctive they are.",
    )
    parser.add_argument(
        "--weight",
        type=float,
        metavar="X",
        help="Probability's part in relevance (0.6), or exclusivity's in FREX (0.5).",
    )


def run(arguments: argparse.Namespace) -> None:
    print_topics(torchtopics.load(arguments.run, "cpu"), arguments.words, arguments.by, arguments.weight)


def print_topics(
    model: "TopicEstimator", n_words: int = 10, by: str | None = None, weight: float | None = None
) -> None:
    """A line a topic. Names have a column if some say more than the number and the top words."""
    rows = zip(model.token_shares_, model.top_words(n_words, by, weight), strict=True)
    pairs = zip(model.topic_names, model.record.default_names, strict=True)
    names = ["" if name == default else printable(name) for name, default in pairs]
    width = max(map(_width, ["name", *names])) + 2
    heading, *names = (name + " " * (width - _width(name)) if any(names) else "" for name in ["name", *names])
    chances = ["" if math.isnan(chance) else f"{chance:6.0%}  " for chance in model.topic_recurrence_]
    print(f"topic  tokens  {'recurs  ' * any(chances)}{heading}words")
    for topic, (share, words) in enumerate(rows):
        print(f"{topic:5}  {share:6.1%}  {chances[topic]}{names[topic]}{', '.join(map(printable, words))}")
    if hasattr(model, "super_topics"):
        print("\nsuper-topic  share  topics")
        for (number, share), held in model.super_topics().groupby(["super_topic", "share"])["topic"]:
            print(f"{number:11}  {share:5.0%}  {', '.join(map(str, held))}")


def _width(text: str) -> int:
    """The columns of a terminal that a text fills."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
