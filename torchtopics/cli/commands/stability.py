"""Refit from several random starts, and tell which topics recur. DATA may be a run, to check its own topics."""

import argparse
from pathlib import Path
from typing import Any

from torchtopics.cli import options, runs, sources, tables
from torchtopics.errors import InputError
from torchtopics.text.options import TextOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    parser.add_argument("--refits", type=int, default=5, metavar="N", help="Fits after the first. Default: 5.")
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="The least cosine of two topics that are the same. Default: 0.8."
    )
    tables.add_out(parser)
    model = options.add_model_options(parser)
    model.add_argument("--topics", type=int, metavar="K", help="The number of topics. Default: 20.")
    options.add_read_options(parser)
    options.add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.analysis.stability import SAME_TOPIC

    tables.check_outputs(arguments)
    model, corpus, source = _subject(arguments)
    threshold = SAME_TOPIC if arguments.threshold is None else arguments.threshold
    table = model.stability(corpus, arguments.refits, threshold=threshold, progress=True)
    tables.print_table(table, {"share": "{:.1%}", "similarity": "{:.2f}", "least_similarity": "{:.2f}"})
    always, most = table["recurs"] == arguments.refits, table["recurs"] > arguments.refits / 2
    print(
        f"\nOf the {len(table)} topics of {source}, {always.sum()} recur in every refit and {most.sum()} "
        f"in most, at a similarity of {threshold:g} or more.\nThose {most.sum()} hold {table['share'][most].sum():.0%} "
        "of the tokens."
    )
    tables.write_outputs(table, arguments)


def _subject(arguments: argparse.Namespace) -> tuple[Any, Any, str]:
    """The estimator, its documents, and where its topics come from."""
    if not (isinstance(arguments.data, str) and Path(arguments.data, "model.json").is_file()):
        model = options.new_estimator(arguments, n_topics=20 if arguments.topics is None else arguments.topics)
        return model, options.read_corpus(arguments), f"seed {arguments.seed}"
    names = (name for name in ("topics", "freq", "date_format", *options.MODEL_ARGUMENTS) if name != "device")
    settings = [name for name in names if getattr(arguments, name, None) is not None]
    if given := settings + list(options.given(arguments, TextOptions)) + ["model"] * (arguments.model != "lda"):
        raise InputError(
            f"A run is refitted with its own settings. Leave out --{given[0].replace('_', '-')}, or name its DATA."
        )
    model = runs.topic_model(arguments.data, arguments.device)
    model.set_params(random_state=(model.random_state or 0) + arguments.seed)
    corpus = runs.run_corpus(model, argparse.Namespace(**vars(arguments) | {"run": arguments.data, "data": None}))
    return model, corpus, arguments.data
