"""Merge, split, drop and rename a run's topics, into a new run."""

import argparse
import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtopics.cli import flags, options, sources, tables
from torchtopics.cli.commands import report
from torchtopics.cli.commands.embed import write_embeddings
from torchtopics.cli.commands.topics import print_topics
from torchtopics.cli.runs import run_corpus, run_settings, topic_model
from torchtopics.errors import InputError
from torchtopics.formats.locks import is_vacant
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.outputs import REPORT

if TYPE_CHECKING:
    from torchtopics.data import Corpus
    from torchtopics.estimators.estimator import TopicEstimator

configure = report.configure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the run's own.")
    parser.add_argument(
        "--out", type=Path, metavar="NEW", help="The new run's folder, by default under runs/; or the file of --tree."
    )
    group = parser.add_argument_group("the changes", "A TOPIC is its number or its name in RUN.")
    several: dict[str, Any] = {"nargs": "+", "metavar": "TOPIC", "default": []}
    group.add_argument("--merge", action="append", help="Make these one topic. Repeat it for other groups.", **several)
    group.add_argument("--split", action="extend", help="Make two topics of each.", **several)
    group.add_argument("--drop", action="extend", help="Leave these out. The others share their tokens.", **several)
    group.add_argument("--topics", type=flags.integer, metavar="K", help="Merge along the tree until K are left.")
    group.add_argument(
        "--rename", nargs=2, action="append", default=[], metavar=("TOPIC", "NAME"), help="Repeat it for other topics."
    )
    group.add_argument("--names", type=Path, metavar="FILE", help="A CSV file with the columns topic and name.")
    group.add_argument("--tree", action="store_true", help="Print the topics' tree, and change nothing.")
    group.add_argument("--plot", type=Path, metavar="FILE", help="With --tree, a new .png, .svg or .pdf file for it.")
    options.add_device(parser)
    options.add_periods(report.add_report_options(parser))
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from torchtopics.estimators.revisions import Refinement

    _check(arguments)
    model = topic_model(arguments.run, arguments.device)

    def number(topic: str) -> int:
        return model.record.topic_number(int(topic) if topic.isdecimal() else topic)

    names = _read_names(arguments.names) if arguments.names else []
    named = {number(topic): name for topic, name in (*names, *arguments.rename)}
    merge, split, drop = [list(map(number, group)) for group in arguments.merge], arguments.split, arguments.drop
    if any(len(set(group)) < 2 for group in merge):
        raise InputError("--merge needs two topics or more, as in --merge 3 7.")
    corpus = run_corpus(model, arguments)
    if arguments.tree:
        return _show_tree(model, corpus, arguments)
    _check_columns(corpus, arguments)
    if arguments.topics is not None:
        merge = model.cut_topic_tree(arguments.topics, corpus)
    if merge or split or drop:
        refinement = Refinement.of(model.record, merge, list(map(number, split)), list(map(number, drop)), named)
        model = model.refined(refinement, corpus)
    else:
        model.topic_names = named
    folder = _write_run(model, corpus, arguments)
    print_topics(model)
    print(f"\nWrote the model, its embeddings and {folder / REPORT}.")
    return None


def _check(arguments: argparse.Namespace) -> None:
    moves = arguments.merge or arguments.split or arguments.drop
    changes = moves or arguments.rename or arguments.names
    if arguments.tree:
        if changes:
            raise InputError("--tree only shows the tree. Make the changes in a command of their own.")
        return tables.check_outputs(arguments)
    if arguments.plot:
        raise InputError("--plot draws the tree. Add --tree.")
    if not changes and arguments.topics is None:
        raise InputError("Say what to change: --merge, --split, --drop, --topics, --rename or --names. Or see --tree.")
    if moves and arguments.topics is not None:
        raise InputError("--topics chooses the merges itself. Leave out --merge, --split and --drop, or do them next.")
    if (out := arguments.out) and not is_vacant(out):
        raise InputError(f"{out} exists. Choose another --out: a refined run never replaces another.")
    return None


def _check_columns(corpus: "Corpus", arguments: argparse.Namespace) -> None:
    settings = run_settings(arguments.run)
    uses = {name: settings.get(name) for name in ("time", "prevalence")}
    report.check_report_options(corpus, argparse.Namespace(**vars(arguments), **uses))


def _read_names(path: Path) -> list[tuple[str, str]]:
    """An apostrophe that only keeps a spreadsheet from taking a name for a formula is left out."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            separator = ";" if ";" in file.readline() else ","
            file.seek(0)
            header, *rows = [*csv.reader(file, delimiter=separator)] or [[]]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
    header = [name.strip().lower() for name in header]
    if not {"topic", "name"} <= set(header):
        raise InputError(f"{path} must be a CSV file with the columns topic and name.")
    names: dict[str, str] = {}
    for row in rows:
        if any(row[len(header) :]):
            raise InputError(f"{path} has more values than columns in {','.join(row)!r}. Put the name in quotes.")
        topic, name = (dict(zip(header, row, strict=False)).get(key, "").strip() for key in ("topic", "name"))
        if name and topic in names:
            raise InputError(f"{path} names topic {topic} twice. Keep one of the rows.")
        if name:
            names[topic] = name[1:] if name[:2] in ("'=", "'+", "'-", "'@") else name
    return list(names.items())


def _show_tree(model: "TopicEstimator", corpus: "Corpus", arguments: argparse.Namespace) -> None:
    from torchtopics.formats.files import staged

    tree = model.topic_tree(corpus)
    tree["topics"] = [" ".join(map(str, topics)) for topics in tree["topics"]]
    tree.insert(5, "topics_left", range(len(tree), 0, -1))
    tables.print_table(tree, {"height": "{:.3f}", "share": "{:.1%}", "topics": "{:.60}"})
    tables.write_outputs(tree, arguments)
    if arguments.plot:
        figure = model.plot_topic_tree(corpus, arguments.topics)
        with staged(arguments.plot) as stage:
            figure.savefig(stage, format=arguments.plot.suffix[1:].lower(), dpi=130)
        print(f"Wrote {arguments.plot}.")


def _write_run(model: "TopicEstimator", corpus: "Corpus", arguments: argparse.Namespace) -> Path:
    """The folder appears whole or not at all. It has no checkpoint, so no --resume can train over it."""
    from contextlib import closing

    from torchtopics.cli.folders import EMBEDDINGS, RunFolder
    from torchtopics.formats.files import staged
    from torchtopics.report.tensorboard import TensorBoardLog

    settings = _settings(model, corpus, arguments)
    folder = arguments.out or RunFolder.new(f"{Path(arguments.run).resolve().name}-refined").path
    with staged(folder.resolve()) as stage:
        model.save(stage)
        RunFolder(stage).save_config(argparse.Namespace(**settings))
        write_embeddings(model, corpus, stage / EMBEDDINGS)
        report.write_report(model, corpus, stage, arguments)
        columns = [name for name in (*settings.get("log_columns", ()), *(arguments.by or ())) if name in corpus.columns]
        with closing(TensorBoardLog(stage, model.lexicon_, 0, 0)) as log:
            log.finish(model.record, model.record.arguments, corpus, columns)
    return folder


def _settings(model: "TopicEstimator", corpus: "Corpus", arguments: argparse.Namespace) -> dict[str, Any]:
    """The run's, with the new model's arguments, and the data and report of this command."""
    settings, own = run_settings(arguments.run), model.record.arguments
    for name in ("version", "init", "new_topics", "new_words", "half_life"):
        settings.pop(name, None)
    if arguments.data is not None:
        reading = options.given(argparse.Namespace(**settings), ReadOptions)
        settings = {name: value for name, value in settings.items() if name not in reading}
        settings |= {"data": sources.absolute(arguments.data)}
    settings |= {name: own[name] for name in options.MODEL_ARGUMENTS if name in settings and name in own}
    settings |= {name: getattr(arguments, name) for name in ("no_text", "by", "freq", "date_format")}
    settings |= {"layout": corpus.layout and corpus.layout.options(), **options.given(arguments, ReadOptions)}
    return settings | ({} if model.record.classes is not None else {"topics": model.n_topics_})
