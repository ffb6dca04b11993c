"""What the commands that give a table share: their flags, and their table and plot."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtopics.cli import options, sources
from torchtopics.cli.runs import run_corpus, topic_model
from torchtopics.cli.terminal import printable
from torchtopics.formats.outputs import PLOT_SUFFIXES, TABLE_SUFFIXES, check_new

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator

_PRINTED_ROWS = 200
_FORMATS = {"M": "{:%Y-%m-%d}", "f": "{:.10g}"}


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="A new .csv, .parquet or .xlsx file for the table.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the data that the run was trained on.")
    add_out(parser)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="A new .png, .svg or .pdf file for the plot.")
    parser.add_argument("--topics", nargs="+", metavar="TOPIC", help="The topics to show, by number or name.")
    parser.add_argument(
        "--weight",
        choices=("documents", "tokens"),
        default="documents",
        help="What weighs equally. Default: documents.",
    )
    clusters = parser.add_mutually_exclusive_group()
    clusters.add_argument(
        "--cluster",
        metavar="COLUMN",
        help="Documents that agree in it are not independent. Default: the id, which passages share with their source.",
    )
    clusters.add_argument(
        "--no-cluster", dest="cluster", action="store_const", const=False, help="Take every document as independent."
    )
    parser.add_argument("--date-format", metavar="FORMAT", help="Such as %%d/%%m/%%Y, where the dates leave it open.")
    parser.add_argument("--confidence", type=float, default=0.95, metavar="X", help="Default: 0.95.")
    options.add_device(parser)
    options.add_read_options(parser)


def check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse a file that cannot be written before any work is done."""
    check_new(arguments.out, "--out", TABLE_SUFFIXES)
    check_new(getattr(arguments, "plot", None), "--plot", PLOT_SUFFIXES)


def covariates(given: list[str]) -> str | list[str]:
    """A flag's values: a formula, which the shell may have split, or the names of columns."""
    return " ".join(given) if len(given) == 1 or {"+", "*", ":"} & set(given) else given


def open_run(arguments: argparse.Namespace) -> tuple["TopicEstimator", "Corpus", dict[str, Any]]:
    """The model, its documents, and the arguments that `topic_shares` and `topic_effects` have in common."""
    check_outputs(arguments)
    model = topic_model(arguments.run, arguments.device)
    shared = {name: getattr(arguments, name) for name in ("weight", "cluster", "date_format", "confidence")}
    return model, run_corpus(model, arguments), shared


def print_table(table: "pd.DataFrame", formats: dict[str, str]) -> None:
    """The table's first rows, with some columns in `formats`, and users' text made safe for a terminal."""
    shown = table.head(_PRINTED_ROWS)
    columns = {
        printable(name): [
            "-" if missing else printable(formats.get(name, _FORMATS.get(values.dtype.kind, "{}")).format(value))
            for value, missing in zip(values, values.isna(), strict=True)
        ]
        for name, values in shown.items()
    }
    import pandas as pd

    with pd.option_context("display.unicode.east_asian_width", True):
        print(pd.DataFrame(columns).to_string(index=False))
    if len(table) > len(shown):
        print(f"These are {len(shown)} of {len(table):,} rows. --out FILE writes them all.")


def _topics(table: "pd.DataFrame", arguments: argparse.Namespace) -> list[str | int] | None:
    """Those of --topics, as names or numbers."""
    names = set(table["name"])
    return arguments.topics and [t if t in names or not t.isdecimal() else int(t) for t in arguments.topics]


def of_topics(table: "pd.DataFrame", model: "TopicEstimator", arguments: argparse.Namespace) -> "pd.DataFrame":
    return table[table["topic"].isin(model.record.topic_numbers(_topics(table, arguments), table["topic"].unique()))]


def write_outputs(
    table: "pd.DataFrame", arguments: argparse.Namespace, plot: Callable[..., "Figure"] | None = None
) -> None:
    """The table first, so that a plot with no room for it loses nothing."""
    from torchtopics.formats.files import staged
    from torchtopics.formats.writing import write_table

    if arguments.out:
        write_table(arguments.out, table, arguments.command)
        print(f"Wrote {arguments.out}.")
    if plot and arguments.plot:
        with staged(arguments.plot) as stage:
            plot(table, _topics(table, arguments)).savefig(stage, format=arguments.plot.suffix[1:].lower(), dpi=130)
        print(f"Wrote {arguments.plot}.")
