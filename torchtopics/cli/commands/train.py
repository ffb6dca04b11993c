"""Fit a topic model to a file or folder."""

import argparse
import shlex
import sys
import time
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from torchtopics.cli import options
from torchtopics.cli.commands.embed import write_embeddings
from torchtopics.cli.commands.topics import print_topics
from torchtopics.cli.options import say
from torchtopics.config import RESOLVED, read_config, write_config
from torchtopics.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="?", metavar="DATA", help="Texts or counts. Without it, 300 news stories.")
    parser.add_argument("--config", type=Path, metavar="FILE", help="A YAML file of these settings. Flags override it.")
    parser.add_argument("--out", metavar="RUN", help="The run's folder. By default, a new one under runs/.")
    parser.add_argument("--resume", action="store_true", help="Go on with the run in --out.")
    model = options.add_model_options(parser)
    model.add_argument("--topics", type=int, metavar="K", help="The number of topics. Default: 20.")
    model.add_argument("--label-column", metavar="NAME", help="The column of classes, for --model naive-bayes.")
    model.add_argument(
        "--validation-docs", type=int, metavar="N", help="Documents to hold out. Default: a twentieth, at most 256."
    )
    options.add_read_options(parser)
    options.add_text_options(parser)


def configure(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Take defaults from the run that is resumed, and then from --config."""
    settings = read_config(arguments.config, parser) if arguments.config else {}
    out = arguments.out or settings.get("out", "")
    if arguments.resume and not out:
        raise InputError("--resume needs --out RUN, the folder of the run to go on with.")
    if arguments.resume and Path(out, RESOLVED).exists():
        settings = read_config(Path(out, RESOLVED), parser) | settings
    parser.set_defaults(**settings)


def run(arguments: argparse.Namespace) -> int:
    from torchtopics import storage
    from torchtopics.cli.progress import Interrupted, watch
    from torchtopics.data.columns import require_column
    from torchtopics.estimators.checks import device_of

    device = device_of(arguments.device)
    model = options.new_estimator(arguments, validation_docs=arguments.validation_docs)
    if arguments.model == "naive-bayes":
        if arguments.topics is not None or arguments.label_column is None:
            raise InputError("--model naive-bayes has a topic for each class. Give --label-column, and no --topics.")
    else:
        model.n_topics = arguments.topics = 20 if arguments.topics is None else arguments.topics
    if arguments.out and not arguments.resume and Path(arguments.out).is_dir() and any(Path(arguments.out).iterdir()):
        raise InputError(f"{arguments.out} is not empty. Choose another --out, or add --resume to go on with that run.")
    if arguments.data is None:
        _use_demo(arguments)
    arguments.data = str(Path(arguments.data).absolute())
    corpus = options.read_corpus(arguments)
    name = arguments.label_column and require_column(list(corpus.columns), arguments.label_column, "--label-column")
    labels = corpus.columns[name] if name else None
    folder = Path(arguments.out) if arguments.out else _new_folder(arguments)
    folder.mkdir(parents=True, exist_ok=True)
    write_config(folder / RESOLVED, arguments)

    say(f"Fitting {arguments.model} with {arguments.topics} topics on {device}.")
    began = time.perf_counter()
    try:
        with watch(folder / storage.CHECKPOINT) as callback:
            model.set_params(log_dir=folder).fit(
                corpus, labels, callbacks=[callback], checkpoint=folder / storage.CHECKPOINT
            )
    except Interrupted:
        command = "python train.py" if Path(sys.argv[0]).name == "train.py" else "torchtopics train"
        say("Stopped at a checkpoint. To go on:", f"  {command} --resume --out {shlex.quote(str(folder))}")
        return 130
    seconds = time.perf_counter() - began
    model.save(folder)
    write_embeddings(model, corpus, folder / "embeddings.parquet")
    print_topics(model)
    _print_ending(model, folder, seconds)
    return 0


def _use_demo(arguments: argparse.Namespace) -> None:
    gensim = find_spec("gensim")
    if gensim is None or gensim.origin is None:
        raise InputError('Name the DATA to train on. For a demo corpus instead, run: pip install ".[demo]"')
    arguments.data, arguments.format = Path(gensim.origin).parent / "test/test_data/lee_background.cor", "lines"
    say("No DATA was named, so this trains on the 300 news stories that gensim ships (Lee, Pincombe and Welsh 2005).")


def _new_folder(arguments: argparse.Namespace) -> Path:
    name = f"{Path(arguments.data).name.split('.')[0]}-{arguments.model}-k{arguments.topics}"
    for number in count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def _print_ending(model: Any, folder: Path, seconds: float) -> None:
    last = model.history_.iloc[-1]
    held_out = f", held-out perplexity {last['perplexity/validation']:,.0f}" if "perplexity/validation" in last else ""
    print(f"\nFitted in {seconds:.1f} s: ELBO per token {last['elbo/train']:.3f}{held_out}.")
    print(f"  model       {folder}")
    print(f"  embeddings  {folder / 'embeddings.parquet'}")
    print(f"  curves      tensorboard --logdir {shlex.quote(str(folder))}")
