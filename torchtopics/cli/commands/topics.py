"""Print a model's topics."""

import argparse
import math
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

from torchtopics.cli import options
from torchtopics.cli.terminal import printable

if TYPE_CHECKING:
    from torchtopics.estimators.estimator import TopicEstimator
    from torchtopics.fitted import Fitted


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
    from torchtopics.cli.saved_topics import read_topics

    _print(read_topics(Path(arguments.run)), arguments.words, arguments.by, arguments.weight)


def print_topics(model: "TopicEstimator") -> None:
    _print(model.record)


def _print(fitted: "Fitted", n_words: int = 10, by: str | None = None, weight: float | None = None) -> None:
    """A line a topic. Names have a column if some say more than the number and the top words."""
    from torchtopics.evaluation.words import top_words
    from torchtopics.models.ranking import held_topics

    rows = zip(fitted.token_shares, top_words(fitted, n_words, by, weight), strict=True)
    pairs = zip(fitted.topic_names, fitted.default_names, strict=True)
    names = ["" if name == default else printable(name) for name, default in pairs]
    width = max(map(_width, ["name", *names])) + 2
    heading, *names = (name + " " * (width - _width(name)) if any(names) else "" for name in ["name", *names])
    chances = ["" if math.isnan(chance) else f"{chance:6.0%}  " for chance in fitted.recurrence]
    print(f"topic  tokens  {'recurs  ' * any(chances)}{heading}words")
    for topic, (share, words) in enumerate(rows):
        print(f"{topic:5}  {share:6.1%}  {chances[topic]}{names[topic]}{', '.join(map(printable, words))}")
    if fitted.kind == "Pachinko":
        print("\nsuper-topic  share  topics")
        held = held_topics(fitted.prior("super_topic_prior"), fitted.prior("doc_topic_prior"))
        for number, share in dict(zip(held["super_topic"], held["share"], strict=True)).items():
            print(f"{number:11}  {share:5.0%}  {', '.join(map(str, held['topic'][held['super_topic'] == number]))}")


def _width(text: str) -> int:
    """The columns of a terminal that a text fills."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
