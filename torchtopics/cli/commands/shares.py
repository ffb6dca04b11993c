"""Give each topic's share by group or by period, with intervals."""

import argparse

from torchtopics.cli import tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--by", nargs="+", required=True, metavar="COLUMN", help="Columns of groups or of dates.")
    parser.add_argument(
        "--freq", metavar="PERIOD", help="day, week, month, quarter or year. By default, from the span."
    )
    tables.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model, corpus, shared = tables.open_run(arguments)
    table = model.topic_shares(corpus, arguments.by, arguments.freq, **shared)
    tables.print_table(table, dict.fromkeys(("share", "low", "high"), "{:.1%}") | {"documents": "{:,}"})
    print(
        f"\n{arguments.weight.capitalize()} weigh equally. Low to high is a {100 * arguments.confidence:g}% interval."
    )
    tables.write_outputs(table, arguments, model.plot_topic_shares)
