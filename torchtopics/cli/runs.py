"""A run's model, and the documents that it was trained on."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

import torchtopics
from torchtopics.cli import options, sources
from torchtopics.cli.config import RESOLVED
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError
from torchtopics.formats.options import ReadOptions

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator


def topic_model(run: str | Path, device: str) -> Any:
    """The model of a run, for a command that needs topics."""
    model = torchtopics.load(run, device)
    if type(model).__name__ not in torchtopics.MODELS.values():
        raise InputError(
            f"{run} holds an embedding, which serves only `embed` and `similar`. This needs a topic model, such as "
            "that of --model lda."
        )
    return model


def run_settings(run: str) -> dict[str, Any]:
    """The run's resolved config. A saved model has none."""
    path = Path(run, RESOLVED)
    try:
        settings = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    return settings if isinstance(settings, dict) else {}


def run_corpus(model: "TopicEstimator", arguments: argparse.Namespace, with_removed: bool = False) -> "Corpus":
    """DATA in the model's columns or, without it, the data that RUN's config names, read as it was then.

    DATA with the name of the run's own file is taken to be that file, moved. Flags override the run's read options.
    If the run's own file has changed since, the terminal says so. If not, it may come `with_removed` words, which a
    model does not keep.
    """
    settings, data = run_settings(arguments.run), getattr(arguments, "data", None)
    trained_on = settings.get("data", "")
    if data is None and not trained_on:
        raise InputError(f"{arguments.run} does not record what it was trained on. Name the documents as DATA.")
    if data is None and not sources.can_read_again(trained_on):
        where = sources.described(trained_on)
        raise InputError(f"The run was trained on {where}, which is no longer there. Name its new place as DATA.")
    data = trained_on if data is None else data
    inherited = settings if trained_on and sources.names(data) == sources.names(trained_on) else {}
    merged = inherited.get("layout", {}) | inherited | options.given(arguments, ReadOptions) | {"data": data}
    is_own = bool(inherited) and sources.are_same(data, trained_on) and not options.given(arguments, ReadOptions)
    corpus = options.read_for(model, argparse.Namespace(**merged), with_removed and is_own and not settings.get("init"))
    if is_own:
        from torchtopics.cli.changes import what_changed

        if change := what_changed(Path(arguments.run), model, corpus, with_columns=not sources.is_store(data)):
            say(
                f"Note: {sources.described(data)} has changed since the run was trained: {change}. These results are "
                "for the data as it is now, with the topics as they were."
            )
    return corpus
