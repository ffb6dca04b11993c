"""Fit a topic model, or an embedding, to a file or folder."""

import argparse
from pathlib import Path

from torchtopics.cli import flags, options, sources, sweeps
from torchtopics.cli.commands.report import add_report_options
from torchtopics.cli.config import RESOLVED, read_config
from torchtopics.cli.starting import started
from torchtopics.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_data(parser, "Without it, 300 news stories.")
    parser.add_argument("--config", type=Path, metavar="FILE", help="A YAML file of these settings. Flags override it.")
    parser.add_argument("--out", type=str, metavar="RUN", help="The run's folder. By default, a new one under runs/.")
    parser.add_argument(
        "--resume", action="store_true", help="Go on with the run in --out, or give it a higher --effort."
    )
    parser.add_argument(
        "--init", type=str, metavar="RUN", help="Add DATA to a copy of this run's model, keeping its topics."
    )
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=60, metavar="X", help="The time between checkpoints. Default: 60."
    )
    stream = parser.add_argument_group("with --init")
    stream.add_argument(
        "--new-topics",
        type=flags.integer_or_auto,
        metavar="N",
        help="Topics to add at the end, or auto for one for each new theme. Default: 0.",
    )
    stream.add_argument(
        "--new-words",
        action=argparse.BooleanOptionalAction,
        help="Take in the words that pass the frequency limits in DATA. Default: yes.",
    )
    stream.add_argument(
        "--half-life", type=float, metavar="DOCUMENTS", help="After this many new documents, old ones count for half."
    )
    model = options.add_model_options(parser, options.TRAINED)
    model.add_argument(
        "--topics",
        type=flags.integer_or_auto,
        metavar="K",
        help="The number of topics. Default: auto, the most that the data support and that recur.",
    )
    model.add_argument(
        "--dimensions", type=flags.integer, metavar="N", help="The vectors' size, for --model embedding. Default: 64."
    )
    model.add_argument(
        "--label-column", type=str, metavar="NAME", help="The column of classes, for --model naive-bayes."
    )
    model.add_argument(
        "--validation-docs",
        type=flags.integer,
        metavar="N",
        help="Documents to keep out of training. By default, a few are withheld until its end.",
    )
    parser.add_argument(
        "--log-columns",
        help="Columns to show in TensorBoard's projector, beside the id and those of --by and --label-column.",
        **flags.several(flags.texts, "COLUMN"),
    )
    add_report_options(parser)
    options.add_read_options(parser)
    options.add_text_options(parser)


def configure(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Take defaults from the run that is resumed, and then from --config."""
    settings = read_config(arguments.config, add_arguments, not arguments.data) if arguments.config else {}
    out = arguments.out or settings.get("out", "")
    if arguments.resume and not out:
        raise InputError("--resume needs --out RUN, the folder of the run to go on with.")
    for saved in (Path(out, RESOLVED), Path(out, sweeps.SWEEP)):
        if arguments.resume and saved.exists():
            settings = read_config(saved, add_arguments) | settings
    if arguments.resume and not (arguments.data or settings.get("data") or Path(out, sweeps.SWEEP).exists()):
        raise InputError(f"{out} holds no run to go on with. Check the name, or name DATA to start a run there.")
    if arguments.resume and settings.get("init") and Path(out, RESOLVED).exists():
        settings.setdefault("new_words", False)  # a run that does not say began before a vocabulary could grow
    if arguments.init or settings.get("init"):
        parser.set_defaults(model=None)  # the kind of model is then that of --init
    parser.set_defaults(**settings)


def run(arguments: argparse.Namespace) -> int:
    if arguments.data is not None:
        arguments.data = sources.absolute(arguments.data)  # so that the run can be resumed from any folder
    for name in ("init", "vocabulary"):
        if isinstance(path := getattr(arguments, name), list):
            path[:] = [one and str(Path(one).absolute()) for one in path]
        elif path:
            setattr(arguments, name, str(Path(path).absolute()))
    return sweeps.sweep(arguments, _train) if sweeps.swept(arguments) else _train(arguments)


def _train(arguments: argparse.Namespace, is_first: bool = True) -> int:
    if not arguments.checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint-seconds must be 0 or more, not {arguments.checkpoint_seconds}.")
    for name in ("new_topics", "new_words", "half_life"):
        if not arguments.init and getattr(arguments, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} is for adding DATA to a model. Name its run with --init.")
    if arguments.init and arguments.new_words is None:
        arguments.new_words = True
    with started(arguments, is_first) as read_corpus:
        from torchtopics.cli.training import Run

        if arguments.model == "embedding":
            from torchtopics.cli.embedding_run import EmbeddingRun

            return EmbeddingRun.train(arguments, read_corpus)
        return Run.train(arguments, read_corpus)
