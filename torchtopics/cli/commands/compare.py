"""Fit the whole family of models on one split, and compare them."""

import argparse
from typing import TYPE_CHECKING

import torchtopics
from torchtopics.cli import options, sources, tables
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMATS = {
    "parameters": "{:,}".format,
    "seconds": "{:.2f}".format,
    "doubled": "{:+.1%}".format,
    "converged": lambda converged: "yes" if converged else "no",
    "perplexity": "{:,.1f}".format,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    tables.add_out(parser)
    group = parser.add_argument_group("the models")
    group.add_argument("--topics", type=int, default=20, metavar="K", help="The number of topics. Default: 20.")
    group.add_argument("--label-column", metavar="NAME", help="The column of classes. Naive Bayes needs one.")
    names = ", ".join(torchtopics.MODELS)
    group.add_argument("--models", nargs="+", choices=torchtopics.MODELS, metavar="NAME", help=f"Default: {names}.")
    group.add_argument("--super-topics", dest="n_super_topics", type=int, metavar="N", help="For Pachinko.")
    group.add_argument("--effort", type=float, metavar="X", help="Scales every model's training steps. Default: 1.")
    group.add_argument("--weighting", choices=("counts", "log", "binary", "given"), help="As for train.")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="For the split and the fits. Default: 0.")
    options.add_device(group)
    options.add_read_options(parser)
    options.add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.estimators.comparing import compare

    tables.check_outputs(arguments)
    corpus, column = options.read_corpus(arguments), arguments.label_column
    if column is not None and column not in corpus.columns:
        raise InputError(f"DATA has no column {column!r}. Its columns are: {', '.join(map(str, corpus.columns))}.")
    if column is None and arguments.models is None:
        say("Naive Bayes is left out, since it needs a --label-column.")
    settings = {
        name: value for name in options.MODEL_ARGUMENTS if (value := getattr(arguments, name, None)) is not None
    }
    table = compare(
        corpus,
        arguments.topics,
        None if column is None else corpus.columns[column],
        models=arguments.models,
        random_state=arguments.seed,
        progress=True,
        **settings,
    )
    _print_table(table)
    tables.write_outputs(table.reset_index(), arguments)


def _print_table(table: "pd.DataFrame") -> None:
    from torchtopics.estimators.comparing import SETTLED

    print(
        "Fitted on {training_documents:,} documents, and scored on {test_documents:,} others.\n".format(**table.attrs)
    )
    print(table.rename_axis(index=None, columns="model").to_string(formatters=_FORMATS))
    print("\nperplexity  of half of each held-out document, given its other half. Lower is better.")
    print(f"doubled     its change with twice the steps. A fit has converged unless it falls by over {SETTLED:.0%}.")
    if not table["converged"].all():
        print("Raise --effort to give the models more steps.")
    print(f"\nBest prediction: {table['perplexity'].idxmin()}.")
