"""Score a model on documents that it has not seen."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import torchtopics
from torchtopics.cli import options, sources, tables
from torchtopics.cli.runs import run_corpus, topic_model
from torchtopics.cli.terminal import Escaping

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator

# Each section's scores: the key, its label, its format and what it means, which may quote other scores.
_SECTIONS = {
    "Prediction (lower is better)": [
        ("perplexity", "perplexity", ",.1f", "by document completion; one topic has {baseline_perplexity:,.1f}"),
        ("bound_perplexity", "bound perplexity", ",.1f", "by the variational bound of Blei, Ng and Jordan (2003)"),
        ("out_of_vocabulary", "unknown tokens", ".1%", "outside the vocabulary, and so not scored"),
    ],
    "Topics' top words (higher is better)": [
        ("npmi", "NPMI", ".3f", "coherence, from -1 to 1"),
        ("umass", "UMass", ".3f", "coherence, at most 0"),
        ("c_v", "C_v", ".3f", "coherence, at most 1"),
        ("diversity", "diversity", ".3f", "the share that are distinct"),
        ("exclusivity", "exclusivity", ".3f", "a topic's part of their probability in all topics"),
    ],
    "Labels (higher is better)": [
        ("nmi", "NMI", ".3f", "with each document's largest topic"),
        ("accuracy", "accuracy", ".3f", "of a linear classifier; the commonest label has {majority_accuracy:.3f}"),
    ],
    "Recommending held-out items or words (higher is better)": [
        ("precision_at_10", "precision at 10", ".3f", "the most popular have {popular_precision_at_10:.3f}"),
        ("ndcg_at_10", "NDCG at 10", ".3f", "the most popular have {popular_ndcg_at_10:.3f}"),
    ],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "Without it, the run's own validation documents.")
    parser.add_argument("--label-column", metavar="NAME", help="Also score the embeddings against these labels.")
    parser.add_argument("--held-out", metavar="DATA", help="The items to recommend to the users whose history is DATA.")
    parser.add_argument("--reference", metavar="DATA", help="The documents for coherence. Default: DATA.")
    parser.add_argument("--words", type=int, default=10, metavar="N", help="Top words of each topic. Default: 10.")
    parser.add_argument("--window", type=int, metavar="N", help="Coherence within N words, not whole documents.")
    parser.add_argument("--refine", action="store_true", help="Go on until each document has converged.")
    parser.add_argument("--json", action="store_true", help="Print the scores as JSON.")
    tables.add_out(parser)
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import pandas as pd

    tables.check_outputs(arguments)
    model = topic_model(arguments.run, arguments.device)
    corpus = _read(model, arguments, arguments.data)
    scores = model.evaluate(
        corpus,
        arguments.label_column,
        held_out=arguments.held_out and _read(model, arguments, arguments.held_out),
        reference=arguments.reference and _read(model, arguments, arguments.reference),
        n_words=arguments.words,
        window=arguments.window,
        refine=arguments.refine,
    )
    if arguments.json:
        print(json.dumps(scores, indent=2))
    else:
        _print(model, scores, arguments)
    with redirect_stdout(Escaping(sys.stderr) if arguments.json else sys.stdout):  # the JSON stays alone
        tables.write_outputs(pd.DataFrame(scores.items(), columns=["score", "value"]), arguments)


def _print(model: "TopicEstimator", scores: dict[str, float], arguments: argparse.Namespace) -> None:
    held_out = scores["held_out_documents"]
    which = f"{held_out:,} held-out documents" if held_out else "documents that it was trained on, which flatter it"
    if arguments.held_out:
        which = f"the held-out items of {held_out:,} users"
    print(f"{type(model).__name__} with {len(model.components_)} topics on {model.weighting_}, predicting {which}.")
    if not held_out and (last := model.record.history[-1].get("perplexity/validation")):
        print(f"On documents that it had not seen yet, its perplexity at the end of training was {last:,.1f}.")
    for title, rows in _SECTIONS.items():
        if rows[0][0] in scores:
            print(f"\n{title}")
        for key, label, form, meaning in rows:
            if key in scores:
                print(f"  {label:<17}{scores[key]:>9{form}}  {meaning.format(**scores)}")


def _read(model: "TopicEstimator", arguments: argparse.Namespace, data: sources.Data | None) -> "Corpus":
    """A store stays on disk with its own vocabulary, and `evaluate` matches it to the model's a piece at a time."""
    if isinstance(data, str) and sources.is_store(data):
        return torchtopics.Corpus.read(data)
    return run_corpus(model, argparse.Namespace(**vars(arguments) | {"data": data}))
