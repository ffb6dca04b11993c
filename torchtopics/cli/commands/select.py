"""Fit several numbers of topics on one split, and recommend one."""

import argparse
from pathlib import Path

from torchtopics.cli import options, sources
from torchtopics.errors import InputError
from torchtopics.formats.outputs import TABLE_SUFFIXES

_TABLE, _PLOT = "selection.csv", "selection.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR|FILE",
        help="A folder for the table and the plot, or a new .csv, .parquet or .xlsx file, with the plot beside it as a "
        ".png. By default, a new folder under runs/.",
    )
    model = options.add_model_options(parser)
    model.add_argument(
        "--topics", type=int, nargs="+", metavar="K", help="Default: 5 10 20 40 80, or 2 3 5 10 20 for a small corpus."
    )
    options.add_read_options(parser)
    options.add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.formats.files import staged
    from torchtopics.formats.writing import write_table

    if arguments.out and (taken := [path for path in _places(arguments.out) if path.exists()]):
        raise InputError(
            f"{taken[0]} exists, and may be of an earlier selection. Choose another --out, or remove it first."
        )
    model = options.new_estimator(arguments)
    selection = model.select(options.read_corpus(arguments), arguments.topics, progress=True)
    print(selection)
    table, plot = _places(arguments.out or _unused(Path("runs", f"{sources.short_name(arguments.data)}-select")))
    write_table(table, selection.table, "select")
    with staged(plot) as stage:
        selection.plot().savefig(stage, dpi=150)
    print(f"\n  table  {table}\n  plot   {plot}")


def _places(out: Path) -> tuple[Path, Path]:
    """Those of the table and of the plot."""
    if out.suffix.lower() in TABLE_SUFFIXES and not out.is_dir():
        return out, out.with_suffix(".png")
    return out / _TABLE, out / _PLOT


def _unused(folder: Path) -> Path:
    found, number = folder, 1
    while found.exists():
        number += 1
        found = folder.with_name(f"{folder.name}-{number}")
    return found
