"""Write a run's report: one HTML file that works offline."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtopics.cli import flags, options, sources
from torchtopics.cli.runs import run_corpus, run_settings, topic_model
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError
from torchtopics.formats.outputs import REPORT

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the run's own.")
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"A new .html file. By default, RUN/{REPORT}.")
    options.add_device(parser)
    group = add_report_options(parser)
    group.add_argument(
        "--text", dest="no_text", action="store_false", help="Show excerpts, though the run was made with --no-text."
    )
    options.add_periods(group)
    options.add_read_options(parser)


def add_report_options(parser: argparse.ArgumentParser) -> Any:
    """The flags that `write_report` reads, but for those of `add_periods`. Returns their group."""
    group = parser.add_argument_group("the report")
    group.add_argument("--no-text", action="store_true", help="Leave the documents' excerpts out of the report.")
    group.add_argument(
        "--by", help="Show the topics' shares by these groups or dates.", **flags.several(flags.texts, "COLUMN")
    )
    return group


def configure(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    """Take defaults from the run, so that one that was made with --no-text stays without."""
    settings = run_settings(arguments.run)
    same_groups = arguments.data is None and not arguments.by and sources.can_read_again(settings.get("data", ""))
    names = ("no_text", "by", "freq", "date_format") if same_groups else ("no_text",)
    parser.set_defaults(**{name: settings[name] for name in names if name in settings})


def run(arguments: argparse.Namespace) -> None:
    if arguments.out and arguments.out.exists():
        raise InputError(f"{arguments.out} exists. Choose another --out, or remove it first.")
    model = topic_model(arguments.run, arguments.device)
    try:
        corpus = run_corpus(model, arguments, with_removed=not arguments.no_text)
    except InputError as error:
        if arguments.data is not None or arguments.by:
            raise
        corpus = None
        say(f"Note: {error}", "The report will have the topics, but no documents and no coherence.")
    print(f"Wrote {write_report(model, corpus, Path(arguments.run), arguments, arguments.out)}.")


def check_report_options(corpus: "Corpus", arguments: argparse.Namespace) -> None:
    """Refuse now what `write_report` would refuse after training."""
    from torchtopics.report.breakdowns import groups_of

    if arguments.by or not (arguments.time or arguments.prevalence):
        groups_of(corpus, arguments.by or (), arguments.freq, arguments.date_format)


def write_report(
    model: "TopicEstimator",
    corpus: "Corpus | None",
    folder: Path,
    arguments: argparse.Namespace,
    path: Path | None = None,
) -> Path:
    """Write the report of the run in `folder`, by default into it. The corpus is in the model's columns."""
    return model.report(
        path or folder / REPORT,
        corpus,
        text=not arguments.no_text,
        by=arguments.by,
        freq=arguments.freq,
        date_format=arguments.date_format,
        intervals=folder,
        title=folder.resolve().name,
    )
