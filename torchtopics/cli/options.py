"""The flags that several commands share, and the objects that they describe."""

import argparse
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import torchtopics
from torchtopics.cli import flags
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError
from torchtopics.formats.options import ReadOptions
from torchtopics.text.options import TextOptions

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator

TRAINED = torchtopics.MODELS | {"embedding": "Embedding"}  # what `train` fits
# The estimators' arguments that have a flag of the same name, where a model has them.
MODEL_ARGUMENTS = (
    "doc_topic_prior",
    "doc_topic_rate",
    "topic_word_prior",
    "n_super_topics",
    "seed_words",
    "seed_strength",
    "prevalence",
    "correlated",
    "content",
    "time",
    "batch",
    "weighting",
    "effort",
    "device",
)


def add_read_options(parser: argparse.ArgumentParser) -> None:
    flags.add_fields(parser.add_argument_group("reading files"), ReadOptions)


def add_text_options(parser: argparse.ArgumentParser) -> None:
    flags.add_fields(parser.add_argument_group("words"), TextOptions)


def add_device(parser: Any) -> None:
    parser.add_argument(
        "--device", type=str, default="auto", help="cpu, cuda or cuda:N. By default, a GPU if there is one."
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run's folder, or a saved model's.")


def add_model_options(parser: argparse.ArgumentParser, models: Collection[str] = torchtopics.MODELS) -> Any:
    """Everything but the number of topics, which commands take in different ways. Returns the group."""
    group = parser.add_argument_group("the model")
    group.add_argument("--model", choices=models, default="lda", help="Default: lda.")
    group.add_argument(
        "--seed", type=flags.integer, default=0, metavar="N", help="One seed gives one result. Default: 0."
    )
    add_device(group)
    group.add_argument(
        "--effort",
        type=float,
        metavar="X",
        help="Scales the search and the training; 0.2 is one quick fit. Default: 1.",
    )
    group.add_argument(
        "--weighting",
        choices=("counts", "log", "binary", "given"),
        help="What the model sees of each count. Default: counts, or binary for a user-item table.",
    )
    for flag, text in {
        "--doc-topic-prior": "Fix alpha, or the Gamma shape: one number, or one for each topic.",
        "--doc-topic-rate": "Fix Gamma-Poisson's rate: one number, or one for each topic.",
        "--topic-word-prior": "Fix the word prior: one number, or one for each word.",
    }.items():
        group.add_argument(flag, help=text, **flags.several(flags.floats, "X"))
    group.add_argument(
        "--super-topics",
        dest="n_super_topics",
        type=flags.integer,
        metavar="N",
        help="Pachinko's number of groups of topics.",
    )
    group.add_argument(
        "--seed-words",
        action=flags.NamedLists,
        convert=flags.named_lists,
        nargs="+",
        metavar="NAME=WORD,WORD",
        help="Topics for themes of your own, such as economy=tax,jobs. In a config, a list of words under each name.",
    )
    group.add_argument("--seed-strength", type=float, metavar="X", help="Scales the seed words' weight. Default: 1.")
    columns = parser.add_argument_group("the documents' columns")
    columns.add_argument(
        "--prevalence", type=str, metavar="FORMULA", help='What shapes the topics\' shares: "party + bs(year, df=8)".'
    )
    columns.add_argument("--correlated", action=argparse.BooleanOptionalAction, help="Let topics come together.")
    for flag, text in {
        "--content": "Each of its groups words a topic in its own way.",
        "--time": "The wording drifts along its dates or numbers.",
        "--batch": "Each of its groups scales every word, which is left out of the embeddings.",
    }.items():
        columns.add_argument(flag, type=str, metavar="COLUMN", help=text)
    add_periods(columns)
    return group


def add_periods(group: Any) -> None:
    group.add_argument(
        "--freq",
        type=str,
        metavar="PERIOD",
        help='day, week, month, quarter, year, decade, "5 years", or a width for numbers. By default, from the span.',
    )
    group.add_argument(
        "--date-format", type=str, metavar="FORMAT", help="Such as %%d/%%m/%%Y, where the dates leave it open."
    )


def given(arguments: argparse.Namespace, *kinds: type) -> dict[str, Any]:
    """The values that the user gave for the fields of some dataclasses."""
    values = {field.name: getattr(arguments, field.name, None) for kind in kinds for field in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}


def read_corpus(arguments: argparse.Namespace) -> "Corpus":
    """DATA with a vocabulary of its own, for fitting."""
    corpus = torchtopics.Corpus.read(arguments.data, **given(arguments, ReadOptions, TextOptions))
    say(*corpus.notes, corpus.summary())
    return corpus


def read_for(model: "TopicEstimator", arguments: argparse.Namespace, as_trained: bool = False) -> "Corpus":
    """DATA in a fitted model's columns. It is counted `as_trained` if that gives the corpus of the fit again."""
    found = model.lexicon_.load(arguments.data, **given(arguments, ReadOptions))
    if as_trained:
        with suppress(InputError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the run has told them
            if (again := model.training_corpus(found)).fingerprint() == model.fingerprint_:
                found = again
    corpus = model.lexicon_.corpus(found)
    say(*corpus.notes, *corpus.skipped)
    return corpus


def new_estimator(arguments: argparse.Namespace, **more: Any) -> "TopicEstimator":
    estimator = getattr(torchtopics, TRAINED[arguments.model])
    values = {name: value for name in MODEL_ARGUMENTS if (value := getattr(arguments, name, None)) is not None}
    if unknown := values.keys() - {field.name for field in fields(estimator)}:
        raise InputError(f"--{min(unknown).replace('_', '-')} does not apply to --model {arguments.model}.")
    if values.keys() & {"time", "prevalence"}:  # without them, these two are the report's alone
        values |= {"freq": arguments.freq if "time" in values else None, "date_format": arguments.date_format}
    return estimator(random_state=arguments.seed, **values, **given(arguments, TextOptions), **more)
