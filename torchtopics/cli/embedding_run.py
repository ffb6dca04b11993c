"""The work of `train --model embedding`."""

import argparse
import time
from typing import Any

from torchtopics.cli import options
from torchtopics.cli.commands.embed import write_embeddings
from torchtopics.cli.folders import EMBEDDINGS
from torchtopics.cli.terminal import say
from torchtopics.cli.training import Run
from torchtopics.data import Corpus
from torchtopics.embedding.training import MAX_COMPONENTS, checked
from torchtopics.errors import InputError, whole_number
from torchtopics.formats.outputs import quoted
from torchtopics.ops import describe_device

_FOR_TOPIC_MODELS = ("topics", "init", "label_column", "validation_docs", "by", "freq", "date_format")


class EmbeddingRun(Run):
    """It has no report and no checkpoint: one that was stopped starts afresh, and one that finished stays as it is."""

    def _chosen_model(self, arguments: argparse.Namespace) -> Any:
        for name in _FOR_TOPIC_MODELS:
            if getattr(arguments, name) is not None:
                remedy = " Its size is --dimensions." * (name == "topics")
                raise InputError(f"--{name.replace('_', '-')} does not apply to --model embedding.{remedy}")
        if self.ranks.size > 1:
            raise InputError("--model embedding trains in one process. Start it without torchrun.")
        model: Any = options.new_estimator(arguments)
        if arguments.dimensions is not None:
            model.n_components = whole_number("--dimensions", arguments.dimensions, 1, MAX_COMPONENTS)
        arguments.dimensions = checked(model.settings())[0]
        return model

    def _goes_on(self, result: dict[str, Any]) -> bool:
        return False

    def _identity(self, corpus: Corpus, labels: Any) -> dict[str, Any]:
        return {"the data's fingerprint": corpus.fingerprint(), "the model": "Embedding", **self.model.settings()}

    def _fit(self, corpus: Corpus, labels: Any) -> float:
        arguments, began = self.arguments, time.perf_counter()
        say(f"Fitting an embedding of {arguments.dimensions} dimensions on {describe_device(self.device)}.")
        self.signals.stop_deferring()
        self.model.set_params(log_dir=self.folder.path, log_columns=arguments.log_columns or ()).fit(corpus)
        return time.perf_counter() - began

    def _write_results(self, corpus: Corpus) -> None:
        """The model comes last, since a folder with a model and no checkpoint is not taken for an unfinished run."""
        self.folder.save_config(self.arguments)
        write_embeddings(self.model, corpus, self.folder.path / EMBEDDINGS)
        self.model.save(self.folder.path)

    def _print_ending(self, seconds: float) -> None:
        folder = self.folder.path
        print(f"Fitted in {seconds:.1f} s.\n")
        self._print_places()
        query = '--query "some words"' if self.model.lexicon_.item_kind == "words" else "--row 0"
        print(f"  search      torchtopics similar {quoted(folder)} {query}")
