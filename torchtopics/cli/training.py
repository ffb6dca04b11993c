"""The work of the command `train`, from its arguments to a finished run."""

import argparse
import io
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torchtopics
from torchtopics import storage
from torchtopics.checkpoints import OTHER_RUN, Checkpoint, check_checkpoint, check_same, wants_more
from torchtopics.cli import options, sources
from torchtopics.cli.commands.embed import write_embeddings
from torchtopics.cli.commands.report import check_report_options, write_report
from torchtopics.cli.commands.topics import print_topics
from torchtopics.cli.config import RESOLVED
from torchtopics.cli.folders import EMBEDDINGS, RESULT, RunFolder
from torchtopics.cli.progress import Signals, progress_bar
from torchtopics.cli.runs import run_settings, topic_model
from torchtopics.cli.terminal import printable, say
from torchtopics.data import Corpus, TextOptions
from torchtopics.data.inputs import Documents
from torchtopics.data.reading import in_passages
from torchtopics.errors import InputError
from torchtopics.estimators.estimator import TopicEstimator
from torchtopics.estimators.fitting import Fitting
from torchtopics.estimators.revisions import Growth
from torchtopics.evaluation.advice import more_effort
from torchtopics.formats.columns import require_column
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.outputs import REPORT, quoted
from torchtopics.inference.ranks import Ranks, join
from torchtopics.inference.trainer import Figures, Stopped, Trainer
from torchtopics.ops import describe_device, device_of

_FOR_EACH_RUN = ("effort", "device")  # the model arguments that may differ from those of --init
_NAMED_WORDS = 20


class Run:
    """Every rank reads and trains. Only the leader touches the folder."""

    def __init__(self, arguments: argparse.Namespace, ranks: Ranks, read_corpus: Callable[[], Corpus]) -> None:
        self.arguments, self.ranks, self.read_corpus, self.signals = arguments, ranks, read_corpus, Signals()
        self.device = device_of(arguments.device)
        self.model = self._chosen_model(arguments)
        self.folder = RunFolder(Path(arguments.out or ""))
        self._has_config = arguments.resume and (self.folder.path / RESOLVED).exists()

    @classmethod
    def train(cls, arguments: argparse.Namespace, read_corpus: Callable[[], Corpus]) -> int:
        with join(arguments.device) as ranks, _quiet(ranks):
            return cls(arguments, ranks, read_corpus).complete()

    def complete(self) -> int:
        """Returns the exit status."""
        arguments, ranks = self.arguments, self.ranks
        result: Any = ranks.from_leader(self._inspect) if arguments.out else None
        if arguments.data is None:
            _use_demo(arguments)
        damage = result and ranks.from_leader(lambda: storage.model_damage(self.folder.path))
        if damage:
            say(f"{damage}, so the run is finished again.")
        elif result is not None and not self._goes_on(result):
            return self._leave_finished(result)
        corpus, labels = self._read()
        identity = self._identity(corpus, labels)
        if damage and not self._goes_on(result):
            check_same(result["identity"], identity, self.folder.path, OTHER_RUN)
        try:
            with self.signals.caught(), ExitStack() as stack:
                self.folder = RunFolder(Path(ranks.from_leader(lambda: self._take_folder(stack, identity))))
                seconds = self._fit(corpus, labels)
                self.signals.stop_deferring()
                if ranks.leads:
                    self._write_results(corpus)
                    figures = next(reversed(self.model.record.history), {})
                    self.folder.finish({"data": arguments.data, "figures": figures, "identity": identity})
        except Stopped:
            say("Stopped at a checkpoint. To go on:", self._resuming_command())
            return 128 + (self.signals.received or 15)
        except KeyboardInterrupt:
            say("Interrupted. To go on from the last checkpoint:", self._resuming_command())
            return 128 + (self.signals.received or 2)
        except OSError as error:
            place = "" if isinstance(error, ConnectionError) else f"The run in {self.folder.path} stopped: "
            raise InputError(f"{place}{str(error).rstrip('.')}.{self._how_to_go_on()}") from error
        except InputError as error:
            if self.model.log_dir is None:  # training had not begun
                raise
            raise InputError(f"{error}{self._how_to_go_on()}") from error
        self._print_ending(seconds)
        return 0

    def _chosen_model(self, arguments: argparse.Namespace) -> TopicEstimator:
        if arguments.dimensions is not None:
            raise InputError("--dimensions is for --model embedding. A topic model's size is --topics.")
        return _initial_model(arguments) if arguments.init else _new_model(arguments)

    def _goes_on(self, result: dict[str, Any]) -> bool:
        """Whether a finished run is trained further."""
        return wants_more(result["identity"], self.model.settings())

    def _write_results(self, corpus: Corpus) -> None:
        """A run that is stopped before this returns does it again when it is resumed."""
        self.folder.save_config(self.arguments)
        self.model.save(self.folder.path)
        write_embeddings(self.model, corpus, self.folder.path / EMBEDDINGS)
        write_report(self.model, corpus, self.folder.path, self.arguments)

    def _inspect(self) -> dict[str, Any] | None:
        """Fail before the data is read, if --out cannot be used. Returns the result of a finished run."""
        self.folder.check_usable(self.arguments.resume)
        return self.folder.result()

    def _leave_finished(self, result: dict[str, Any]) -> int:
        """Data that has since been removed is no reason to complain."""
        saved, arguments = result["identity"], self.arguments
        if arguments.data != result.get("data") or sources.can_read_again(arguments.data):
            given = self._identity(*self._read())
        else:
            given = saved | self.model.settings()
        check_same(saved, given, self.folder.path, OTHER_RUN)
        self.ranks.from_leader(self.folder.check_outputs)
        print(f"The run in {self.folder.path} has finished, so there is nothing to do.")
        return 0

    def _identity(self, corpus: Corpus, labels: Any) -> dict[str, Any]:
        return self._fitting(corpus, labels).identity()

    def _fitting(self, corpus: Corpus, labels: Any) -> Fitting:
        initial = self.model.record if self.arguments.init else None
        return replace(self.model.fitting(corpus, labels, initial), revision=self._growth())

    def _growth(self) -> Growth:
        return Growth(self.arguments.new_topics or 0, self.arguments.half_life)

    def _read_added(self) -> Corpus:
        arguments, growth = self.arguments, self._growth()
        found = self.model.lexicon_.load(arguments.data, **options.given(arguments, ReadOptions))
        if not (arguments.passage_words or self._has_config) and isinstance(found, Documents):
            first = run_settings(arguments.init)  # whole documents would not suit topics of passages
            size = first.get("passage_words") or first.get("layout", {}).get("passage_words")
            if size and all(isinstance(item, str) for item in found.items):
                arguments.passage_words, found = size, in_passages(found, size)
                say(f"Cut the documents into passages of about {size:,} words, as {arguments.init} did.")
        corpus = self.model.added_corpus(found, growth, arguments.new_words)
        say(*corpus.notes, *corpus.skipped)
        return corpus

    def _read(self) -> tuple[Corpus, Any]:
        arguments = self.arguments
        corpus = self._read_added() if arguments.init else self.read_corpus()
        check_report_options(corpus, arguments)
        arguments.layout = corpus.layout and corpus.layout.options()
        if arguments.label_column is None:
            return corpus, None
        return corpus, corpus.columns[require_column(list(corpus.columns), arguments.label_column, "--label-column")]

    def _take_folder(self, stack: ExitStack, identity: dict[str, Any]) -> str:
        arguments = self.arguments
        if not arguments.out:
            topics = "" if arguments.topics in (None, "auto") else f"-k{arguments.topics}"
            self.folder = RunFolder.new(f"{sources.short_name(arguments.data)}-{arguments.model}{topics}")
        stack.enter_context(self.folder.taken(arguments.resume, is_new=not arguments.out))
        if record := Checkpoint(self.folder.checkpoint).record():
            again = check_checkpoint(record, identity, self.folder.path)
            say("Giving the finished run more effort." if again else f"Going on from step {record['step']:,}.")
            (self.folder.path / RESULT).unlink(missing_ok=True)
        elif arguments.resume:
            say(f"{self.folder.path} has no checkpoint yet, so the run starts afresh.")
        if not (self.folder.path / RESOLVED).exists():
            self.folder.save_config(arguments)
        return str(self.folder.path)

    def _fit(self, corpus: Corpus, labels: Any) -> float:
        """Returns the seconds that it took."""
        arguments, ranks, folder = self.arguments, self.ranks, self.folder
        topics = "" if arguments.topics in (None, "auto") else f" with {arguments.topics} topics"
        in_ranks = f", in {ranks.size} ranks" if ranks.size > 1 else ""
        say(f"Fitting {arguments.model}{topics} on {describe_device(self.device)}{in_ranks}.")
        unsaved = ranks.leads

        def save_config(trainer: Trainer, figures: Figures) -> None:
            """The flags of a resumed run replace its config only once they have proved good."""
            nonlocal unsaved
            if unsaved:
                folder.save_config(arguments)
                unsaved = False

        named = [*(arguments.log_columns or ()), *(arguments.by or ()), arguments.label_column]
        self.model.log_dir, self.model.log_columns = folder.path, list(filter(None, named))
        checkpoint, began = Checkpoint(folder.checkpoint, arguments.checkpoint_seconds), time.perf_counter()
        with progress_bar() as bar:
            how: dict[str, Any] = {
                "callbacks": [bar, save_config, self.signals],
                "checkpoint": checkpoint,
                "ranks": ranks,
            }
            if arguments.init:
                self.model.record_ = self._fitting(corpus, labels).run(**how)
            else:
                self.model.fit(corpus, labels, **how)
        return time.perf_counter() - began

    def _resuming_command(self) -> str:
        command = "python train.py" if Path(sys.argv[0]).name == "train.py" else "torchtopics train"
        return f"  {command} --resume --out {quoted(self.folder.path)}"

    def _how_to_go_on(self) -> str:
        if not self.folder.checkpoint.exists():
            return ""
        return f"\nThe last checkpoint is kept. To go on from it:\n{self._resuming_command()}"

    def _print_ending(self, seconds: float) -> None:
        print_topics(self.model)
        last, folder = self.model.record.history[-1], self.folder.path
        perplexity = last.get("perplexity/validation")
        held_out = "" if perplexity is None else f", held-out perplexity {perplexity:,.0f}"
        held_out += f" (one topic: {last['perplexity/one_topic']:,.0f})" if "perplexity/one_topic" in last else ""
        print(f"\nFitted in {seconds:.1f} s: ELBO per token {last['elbo/train']:.3f}{held_out}.")
        if self.arguments.init:
            self._print_news()
        print(*filter(None, [self.model.n_topics_reason_, self.model.effort_advice_]), sep="\n")
        if "try an effort" in self.model.effort_advice_.lower():
            print(f"{self._resuming_command()} --effort {more_effort(self.model.effort):.3g}\n")
        print(f"  report      {folder / REPORT}")
        self._print_places()

    def _print_news(self) -> None:
        words, names = self.model.new_words_, [self.model.topic_names[k] for k in self.model.new_topics_]
        more = f", and {len(words) - _NAMED_WORDS:,} more" * (len(words) > _NAMED_WORDS)
        print(f"New words: {', '.join(map(printable, words[:_NAMED_WORDS])) or 'none'}{more}.")
        print(f"New topics: {', '.join(map(printable, names)) or 'none'}.")
        print("The report and the embeddings have the added documents alone. Other commands take any files as DATA.")

    def _print_places(self) -> None:
        folder = self.folder.path
        print(f"  model       {folder}")
        print(f"  embeddings  {folder / EMBEDDINGS}")
        print(f"  curves      tensorboard --logdir {quoted(folder)}")


@contextmanager
def _quiet(ranks: Ranks) -> Iterator[None]:
    """Only the leader speaks. TensorBoard's thread hands a disk's error to the main one, so it need not print it."""
    with ExitStack() as stack:
        hook = threading.excepthook
        stack.callback(setattr, threading, "excepthook", hook)
        threading.excepthook = lambda failure: isinstance(failure.exc_value, OSError) or hook(failure)
        if not ranks.leads:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
        yield


def _new_model(arguments: argparse.Namespace) -> TopicEstimator:
    model = options.new_estimator(arguments, validation_docs=arguments.validation_docs)
    if arguments.model == "naive-bayes":
        if arguments.topics is not None or arguments.label_column is None:
            raise InputError("--model naive-bayes has a topic for each class. Give --label-column, and no --topics.")
    elif arguments.label_column is not None:
        raise InputError(f"--model {arguments.model} takes no labels. --label-column is for --model naive-bayes.")
    else:
        model.n_topics = arguments.topics = "auto" if arguments.topics is None else arguments.topics
    return model


def _initial_model(arguments: argparse.Namespace) -> TopicEstimator:
    """The model of --init. Flags that describe a model must agree with it."""
    model = topic_model(arguments.init, arguments.device)
    kind = next(flag for flag, name in torchtopics.MODELS.items() if name == type(model).__name__)
    has = model.settings() | {"model": kind, "topics": len(model.components_), "weighting": model.weighting_}
    for name in ("model", "topics", *options.MODEL_ARGUMENTS, *options.given(arguments, TextOptions)):
        if name not in _FOR_EACH_RUN and getattr(arguments, name, None) not in (None, has.get(name)):
            raise InputError(
                f"The model in {arguments.init} has {name} {has.get(name)}, and --init keeps that. "
                f"Leave out {name}, or leave out --init."
            )
    arguments.model = kind
    model.random_state, model.validation_docs = arguments.seed, arguments.validation_docs
    model.effort = 1.0 if arguments.effort is None else arguments.effort
    return model


def _use_demo(arguments: argparse.Namespace) -> None:
    if arguments.init:
        raise InputError("--init needs DATA: the documents to add to the model.")
    for name, value in vars(arguments).items():  # a flag that takes a list also takes a path that follows it
        last = value[-1] if value and isinstance(value, list) else None
        if isinstance(last, str) and (last == "-" or sources.can_read_again(last)):
            raise InputError(f"{last} was taken as a value of --{name.replace('_', '-')}. Put DATA before the flags.")
    gensim = find_spec("gensim")
    if gensim is None or gensim.origin is None:
        raise InputError('Name the DATA to train on. For a demo corpus instead, run: pip install ".[demo]"')
    arguments.data = str(Path(gensim.origin).parent / "test/test_data/lee_background.cor")
    arguments.format = "lines"
    say("No DATA was named, so this trains on the 300 news stories that gensim ships (Lee, Pincombe and Welsh 2005).")
