"""Print a model's topics."""

import argparse
import math
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

from torchtopics.cli import options, tables
from torchtopics.cli.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

    from torchtopics.estimators.estimator import TopicEstimator
    from torchtopics.fitted import Fitted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    tables.add_out(parser)
    add_word_options(parser)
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


def add_word_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--words", type=int, default=10, metavar="N", help="Words for each topic. Default: 10.")


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.cli.saved_topics import read_topics

    tables.check_outputs(arguments)
    fitted, ranking = read_topics(Path(arguments.run)), (arguments.words, arguments.by, arguments.weight)
    _print(fitted, *ranking)
    if arguments.out:
        tables.write_outputs(topics_table(fitted, *ranking), arguments)


def topics_table(fitted: "Fitted", n_words: int, by: str | None = None, weight: float | None = None) -> "pd.DataFrame":
    """A row a topic, with all that is printed of it."""
    import pandas as pd

    from torchtopics.evaluation.words import top_words

    table = pd.DataFrame({"name": fitted.topic_names, "share": fitted.token_shares, "recurrence": fitted.recurrence})
    if supers := _super_topics(fitted):
        held = ([f"{number} ({share:.0%})" for number, share, topics in supers if k in topics] for k in table.index)
        table["super_topics"] = list(map(", ".join, held))
    table["words"] = list(map(", ".join, top_words(fitted, n_words, by, weight)))
    return table.dropna(axis=1, how="all").reset_index(names="topic")


def print_topics(model: "TopicEstimator") -> None:
    _print(model.record)


def _print(fitted: "Fitted", n_words: int = 10, by: str | None = None, weight: float | None = None) -> None:
    """A line a topic. Names have a column if some say more than the number and the top words."""
    from torchtopics.evaluation.words import top_words
    from torchtopics.models.ranking import is_given

    rows = zip(fitted.token_shares, top_words(fitted, n_words, by, weight), strict=True)
    pairs = zip(fitted.topic_names, fitted.default_names, strict=True)
    names = [printable(name) if is_given(name, default) else "" for name, default in pairs]
    width = max(map(_width, ["name", *names])) + 2
    heading, *names = (name + " " * (width - _width(name)) if any(names) else "" for name in ["name", *names])
    blank = "" if all(map(math.isnan, fitted.recurrence)) else " " * 8
    chances = [blank if math.isnan(chance) else f"{chance:6.0%}  " for chance in fitted.recurrence]
    print(f"topic  tokens  {'recurs  ' * any(chances)}{heading}words")
    for topic, (share, words) in enumerate(rows):
        print(f"{topic:5}  {share:6.1%}  {chances[topic]}{names[topic]}{', '.join(map(printable, words))}")
    if supers := _super_topics(fitted):
        print("\nsuper-topic  share  topics")
        for number, share, topics in supers:
            print(f"{number:11}  {share:5.0%}  {', '.join(map(str, topics))}")


def _super_topics(fitted: "Fitted") -> list[tuple[int, float, list[int]]]:
    """Pachinko's: each one's number, share and topics."""
    from torchtopics.models.ranking import held_topics

    if fitted.kind != "Pachinko":
        return []
    held = held_topics(fitted.prior("super_topic_prior"), fitted.prior("doc_topic_prior"))
    shares = dict(zip(held["super_topic"], held["share"], strict=True))
    return [(number, share, list(held["topic"][held["super_topic"] == number])) for number, share in shares.items()]


def _width(text: str) -> int:
    """The columns of a terminal that a text fills."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
