"""Test how the topics' shares differ between groups, or move with a number or a date."""

import argparse

from torchtopics.cli import tables


def _pair(text: str) -> tuple[str, str]:
    column, _, group = text.partition("=")
    if not column or not group:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=GROUP.")
    return column, group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--covariates", "--by", nargs="+", required=True, metavar="COLUMN", help="Columns of groups, numbers or dates."
    )
    parser.add_argument(
        "--reference",
        type=_pair,
        nargs="+",
        default=[],
        metavar="COLUMN=GROUP",
        help="The group that a column's others are compared with. By default, the first in order.",
    )
    parser.add_argument(
        "--correction",
        default="holm",
        metavar="NAME",
        help="For testing many topics: holm, bonferroni, fdr_bh, fdr_by or none. Default: holm.",
    )
    tables.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model, corpus, shared = tables.open_run(arguments)
    table = model.topic_effects(
        corpus, arguments.covariates, reference=dict(arguments.reference), correction=arguments.correction, **shared
    )
    facts, changes = table.attrs, ["estimate", "low", "high"]
    contrasts = [
        f"{level} - {reference}" if isinstance(level, str) else f"per {facts['units'].get(covariate, 'unit')}"
        for covariate, level, reference in table[["covariate", "level", "reference"]].itertuples(index=False)
    ]
    shown = table.assign(
        contrast=contrasts, **(100 * table[changes]), test=table["significant"].map({True: "*", False: ""})
    )
    tables.print_table(
        shown[["covariate", "contrast", "topic", "name", *changes, "p_value", "p_adjusted", "test"]],
        dict.fromkeys(changes, "{:+#.3g}") | dict.fromkeys(("p_value", "p_adjusted"), "{:#.2g}"),
    )
    clusters = f" in {facts['clusters']:,} clusters" if facts["clusters"] < facts["documents"] else ""
    print(
        f"\nChanges in share are in percentage points, with {100 * arguments.confidence:g}% intervals, from "
        f"{facts['documents']:,} documents{clusters}. {arguments.weight.capitalize()} weigh equally.\n"
        f"* {table['significant'].sum():,} of {len(table):,} tests pass at the {100 * (1 - arguments.confidence):.3g}% "
        f"level (correction: {arguments.correction})."
    )
    tables.write_outputs(table, arguments, model.plot_topic_effects)
