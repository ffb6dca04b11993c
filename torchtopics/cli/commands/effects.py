"""Test how the topics' shares differ between groups, or move with a number or a date."""

import argparse
import csv
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from torchtopics.cli import tables
from torchtopics.errors import DataWarning

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_POINTS = 5
_STARS = {True: "*", False: ""}
_P_VALUES = dict.fromkeys(("p_value", "p_adjusted"), "{:#.2g}")


def _pair(text: str) -> tuple[str, str]:
    column, _, group = text.partition("=")
    if not column or not group:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=GROUP.")
    return column, group


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--covariates",
        "--by",
        "--formula",
        nargs="+",
        required=True,
        metavar="COLUMN",
        help='Columns of groups, numbers or dates, or a formula such as "party * bs(year, df=8)".',
    )
    parser.add_argument(
        "--over",
        nargs="+",
        metavar="COLUMN[=VALUE,...]",
        help="Predict the shares over these covariates: a curve for a number or a date, and a point for each group.",
    )
    parser.add_argument(
        "--contrast",
        nargs=1,
        metavar="COLUMN[=VALUE,REFERENCE]",
        help="Compare this covariate's groups, or two of its values, at each value of --over.",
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
    parser.add_argument(
        "--as-fitted",
        action="store_true",
        help="Take the topics and proportions as exact. That is quicker, but understates effects on short documents.",
    )
    tables.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model, corpus, shared = tables.open_run(arguments)
    available = list(corpus.columns)
    ask = partial(
        model.topic_effects,
        corpus,
        tables.covariates(arguments.covariates),
        reference=dict(arguments.reference),
        correction=arguments.correction,
        as_fitted=arguments.as_fitted,
        **shared,
    )
    over, contrast = (_values(texts, available) for texts in (arguments.over, arguments.contrast))
    table = ask(over=over, contrast=contrast)
    shown = tables.of_topics(table, model, arguments)
    if over and not contrast:
        tables.print_table(_thinned(shown).drop(columns="std_error"), dict.fromkeys(("share", "low", "high"), "{:.1%}"))
    else:
        _print_comparisons(_thinned(shown))
    _print_joint_tests(_effects_of(ask, shown) if over or contrast else shown)
    _print_notes(table, arguments)
    tables.write_outputs(table, arguments, model.plot_topic_effects)


def _values(texts: list[str] | None, available: list[Any]) -> dict[str, Any] | None:
    """From COLUMN, or COLUMN=VALUE,VALUE."""
    pairs = ((text, "") if text in available else text.partition("=")[::2] for text in texts or ())
    return {name: next(csv.reader([values])) if values else None for name, values in pairs} or None


def _effects_of(ask: Callable[[], "pd.DataFrame"], shown: "pd.DataFrame") -> "pd.DataFrame":
    """The table of terms, for the topics that are shown. The first table has given the same warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        table = ask()
    return table[table["topic"].isin(shown["topic"])]


def _thinned(table: "pd.DataFrame") -> "pd.DataFrame":
    """Each topic's curve at a few points, one topic after another."""
    for axis in table.attrs.get("axes", ()):
        points = table[axis].unique()
        kept = points[[round(i * (len(points) - 1) / (_PRINTED_POINTS - 1)) for i in range(_PRINTED_POINTS)]]
        table = table[table[axis].isin(kept)].sort_values("topic", kind="stable")
    return table


def _print_comparisons(table: "pd.DataFrame") -> None:
    from torchtopics.analysis.effects import contrast_names

    changes, table = ["estimate", "low", "high"], table[table["estimate"].notna() | table["p_value"].isna()]
    shown = table.loc[:, :"p_adjusted"].drop(columns=["level", "reference", "std_error"])
    shown[changes] *= 100
    shown.insert(shown.columns.get_loc("topic"), "contrast", contrast_names(table, " - "), allow_duplicates=True)
    shown.insert(shown.shape[1], "test", table["significant"].map(_STARS), allow_duplicates=True)
    if len(shown):
        tables.print_table(shown, dict.fromkeys(changes, "{:+#.3g}") | _P_VALUES)


def _print_joint_tests(table: "pd.DataFrame") -> None:
    """Those of the splines, and of the terms with several comparisons."""
    wide = table[table.duplicated(["covariate", "topic"], keep=False) | table["estimate"].isna()]
    wide = wide.dropna(subset="p_joint").drop_duplicates(["covariate", "topic"])
    if len(wide):
        print("\nJoint tests that a term has no effect on a topic")
        passes = (wide["p_joint_adjusted"] < 1 - table.attrs["confidence"]).map(_STARS)
        tests = {"p_value": wide["p_joint"], "p_adjusted": wide["p_joint_adjusted"], "test": passes}
        tables.print_table(wide[["covariate", "topic", "name"]].assign(**tests), _P_VALUES)


def _print_notes(table: "pd.DataFrame", arguments: argparse.Namespace) -> None:
    facts, is_tested = table.attrs, "significant" in table
    clusters = f" in {facts['clusters']:,} clusters" if facts["clusters"] < facts["documents"] else ""
    print(
        f"\n{'Changes in share are in percentage points' if is_tested else 'Shares are predicted'}, with "
        f"{100 * arguments.confidence:g}% intervals, from {facts['documents']:,} documents{clusters}. "
        f"{arguments.weight.capitalize()} weigh equally.\n"
        + (
            "The intervals include the uncertainty of the topics."
            if facts["draws"]
            else "The topics are taken as exact."
        )
    )
    level = f"at the {100 * (1 - arguments.confidence):.3g}% level (correction: {arguments.correction})."
    passed = f"* {table['significant'].sum():,} of {len(table):,} tests pass" if is_tested else "A starred test passes"
    print(passed, level)
    if facts.get("axes"):
        print(f"A curve is printed at {_PRINTED_POINTS} points. --out and --plot have all of them.")
    elif is_tested and (table["estimate"].isna() & table["p_value"].notna()).any():
        print("--over COLUMN gives a spline's curve.")
