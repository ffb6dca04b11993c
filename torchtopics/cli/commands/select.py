"""Fit several numbers of topics on one split, and recommend one."""

import argparse
from pathlib import Path

from torchtopics.cli import options, sources
from torchtopics.errors import InputError

_TABLE, _PLOT = "selection.csv", "selection.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="A folder for the table and the plot. By default, a new one under runs/.",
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

    if arguments.out and any((arguments.out / name).exists() for name in (_TABLE, _PLOT)):
        raise InputError(f"{arguments.out} holds an earlier selection. Choose another --out, or remove it first.")
    model = options.new_estimator(arguments)
    selection = model.select(options.read_corpus(arguments), arguments.topics, progress=True)
    print(selection)
    folder = arguments.out or _unused(Path("runs", f"{sources.short_name(arguments.data)}-select"))
    write_table(folder / _TABLE, selection.table)
    with staged(folder / _PLOT) as stage:
        selection.plot().savefig(stage, dpi=150)
    print(f"\n  table  {folder / _TABLE}\n  plot   {folder / _PLOT}")


def _unused(folder: Path) -> Path:
    found, number = folder, 1
    while found.exists():
        number += 1
        found = folder.with_name(f"{folder.name}-{number}")
    return found
