"""Give each topic's share by group or by period, with intervals."""

import argparse

from torchtopics.cli import tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by", nargs="+", required=True, metavar="COLUMN", help="Columns of groups, or of time as dates or numbers."
    )
    parser.add_argument(
        "--freq",
        metavar="PERIOD",
        help='day, week, month, quarter, year, decade, several as in "5 years", or a width for numbers. '
        "By default, the model's for its --time column, or else from the span.",
    )
    tables.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model, corpus, shared = tables.open_run(arguments)
    table = model.topic_shares(corpus, arguments.by, arguments.freq, **shared)
    tables.print_table(
        tables.of_topics(table, model, arguments),
        dict.fromkeys(("share", "low", "high"), "{:.1%}") | {"documents": "{:,}"},
    )
    interval = f" Low to high is a {100 * arguments.confidence:g}% interval." * bool(table["low"].notna().any())
    lacking = " A group of one document or cluster has no interval." * bool(table["low"].isna().any())
    print(f"\n{arguments.weight.capitalize()} weigh equally.{interval}{lacking}")
    tables.write_outputs(table, arguments, model.plot_topic_shares)
