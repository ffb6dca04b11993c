"""Refit from several random starts, and tell which topics recur."""

import argparse

from torchtopics.cli import options, sources, tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser)
    parser.add_argument("--refits", type=int, default=5, metavar="N", help="Fits after the first. Default: 5.")
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="The least cosine of two topics that are the same. Default: 0.8."
    )
    tables.add_out(parser)
    model = options.add_model_options(parser)
    model.add_argument("--topics", type=int, default=20, metavar="K", help="The number of topics. Default: 20.")
    options.add_read_options(parser)
    options.add_text_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.analysis.stability import SAME_TOPIC

    tables.check_outputs(arguments)
    model = options.new_estimator(arguments).set_params(n_topics=arguments.topics)
    threshold = SAME_TOPIC if arguments.threshold is None else arguments.threshold
    table = model.stability(options.read_corpus(arguments), arguments.refits, threshold=threshold, progress=True)
    tables.print_table(table, {"share": "{:.1%}", "similarity": "{:.2f}", "least_similarity": "{:.2f}"})
    always, most = table["recurs"] == arguments.refits, table["recurs"] > arguments.refits / 2
    print(
        f"\nOf the {len(table)} topics of seed {arguments.seed}, {always.sum()} recur in every refit and {most.sum()} "
        f"in most, at a similarity of {threshold:g} or more.\nThose {most.sum()} hold {table['share'][most].sum():.0%} "
        "of the tokens."
    )
    tables.write_outputs(table, arguments)
