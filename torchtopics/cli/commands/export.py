"""Write one workbook of a run's topics, top documents, shares and effects."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtopics.cli import options, sources, tables
from torchtopics.cli.commands.topics import add_word_options, topics_table
from torchtopics.cli.runs import run_corpus, run_settings, topic_model
from torchtopics.cli.terminal import say
from torchtopics.errors import InputError, whole_number
from torchtopics.formats.outputs import check_new

if TYPE_CHECKING:
    import pandas as pd

    from torchtopics.data import Corpus
    from torchtopics.fitted import Fitted

_MOST_DOCUMENTS = 1000  # of a topic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the data that the run was trained on.")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="A new .xlsx file.")
    add_word_options(parser)
    parser.add_argument("--documents", type=int, default=10, metavar="N", help="Documents for each topic. Default: 10.")
    parser.add_argument(
        "--text",
        action=argparse.BooleanOptionalAction,
        help="Give the top documents' texts and columns. By default, unless the run was made with --no-text.",
    )
    parser.add_argument(
        "--by", nargs="+", metavar="COLUMN", help="Give the shares by each of these. By default, as in the report."
    )
    parser.add_argument(
        "--covariates",
        nargs="+",
        metavar="COLUMN",
        help="Columns, or a formula, for the effects. By default, the run's --prevalence, or else those of --by.",
    )
    options.add_periods(parser)
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    check_new(arguments.out, "--out", [".xlsx"])
    n_documents = whole_number("--documents", arguments.documents, 1, _MOST_DOCUMENTS)

    from torchtopics.formats.writing import write_workbook

    model, settings = topic_model(arguments.run, arguments.device), run_settings(arguments.run)
    topics, corpus = topics_table(model.record, arguments.words), run_corpus(model, arguments)
    comparisons = _comparisons(model, corpus, arguments, settings)
    text = not settings.get("no_text") if arguments.text is None else arguments.text
    sheets = {"topics": topics, "top documents": _top_documents(model.record, corpus, n_documents, text), **comparisons}
    write_workbook(arguments.out, sheets)
    print(
        f"Wrote {arguments.out}:", *(f"  {name:<15}{len(table):>9,} rows" for name, table in sheets.items()), sep="\n"
    )


def _top_documents(fitted: "Fitted", corpus: "Corpus", n: int, text: bool) -> "pd.DataFrame":
    """One pass over the corpus finds those of all the topics."""
    import numpy as np
    import pandas as pd

    from torchtopics.analysis.documents import top_documents
    from torchtopics.data.covariates import as_part
    from torchtopics.formats.columns import unique_names
    from torchtopics.report.documents import find_top_documents

    parts, names = [], fitted.topic_names
    for k, rows in enumerate(find_top_documents(fitted, corpus, n).rows):
        if rows:
            found = top_documents(fitted, k, as_part(corpus[rows]), n).iloc[:, : None if text else 4]
            found["row"] = np.array(rows)[found["row"]]
            ranks = pd.DataFrame({"topic": k, "name": names[k], "rank": found.index + 1})
            parts.append(ranks.join(found.set_axis(unique_names(list(found), list(ranks)), axis=1)))
    if not parts:
        raise InputError("None of these documents has any of the model's words. Name others as DATA.")
    return pd.concat(parts, ignore_index=True)


def _comparisons(
    model: Any, corpus: "Corpus", arguments: argparse.Namespace, settings: dict[str, Any]
) -> dict[str, "pd.DataFrame"]:
    """The sheets of shares and of effects. Only a sheet that a flag asked for may fail the command."""
    from torchtopics.report.breakdowns import groups_of
    from torchtopics.report.columns import own_groups

    inherited = {} if arguments.by else settings
    by, freq, date_format = (getattr(arguments, name) or inherited.get(name) for name in ("by", "freq", "date_format"))
    groups = groups_of(corpus, by, freq, date_format) if by else own_groups(model.record, corpus, freq, date_format)
    sheets = {}
    for number, name in enumerate(groups, 1):
        length, written = groups.attrs["axes"].get(name, (None, None))
        if groups[name].dtype.kind != "M":  # a column of numbers beside one of dates
            written, length = None, length if str(length).replace(".", "").isdecimal() else None
        sheets[f"shares ({number})" if number > 1 else "shares"] = model.topic_shares(
            corpus, name, length, date_format=written
        )
    given = tables.covariates(arguments.covariates or [])
    if covariates := given or (not arguments.by and model.record.arguments.get("prevalence")) or list(groups):
        try:
            sheets["effects"] = model.topic_effects(corpus, covariates, date_format=date_format)
        except InputError as error:
            if given:
                raise
            say(f"Note: The workbook has no effects. {error} --covariates names other columns.")
    if not len(groups.columns):
        say(f"Note: The workbook has no shares{'' if sheets else ' or effects'}. Name columns with --by.")
    return sheets
