"""Which files of a folder are read, and whether each is one document or holds many.

Files named .txt, .md, .rst, .html, .eml, .pdf or .docx, or with no suffix, are documents. One data file may stand
beside a vocabulary, labels, a README or licences. Two to nine text files of many lines with no paragraphs are an
error, unless `format` is `lines` or `files`, or there is `passage_words`.

Links are followed. Hidden files, and a README, a licence or a list of stop words among the documents, are skipped, as
is a PDF or Word file beside a .txt file of its name. A file that a list or a pattern names is read. Up to 20 named text
files of several lines with no paragraphs are read a line a document, and more than that a file a document.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchtopics.errors import InputError
from torchtopics.formats.columns import list_names
from torchtopics.formats.companions import companions, files_of_10x
from torchtopics.formats.documents import is_document, is_plain
from torchtopics.formats.files import first_lines, plain_name, suffix
from torchtopics.formats.kinds import COUNT_FORMATS, format_by_content, format_by_name, is_markup, is_one_document
from torchtopics.formats.layout import Account
from torchtopics.formats.options import ReadOptions
from torchtopics.formats.sources import in_natural_order

_FEW_TEXTS = 20
_PAPERS = ".pdf", ".docx"
_NOT_DATA = "hidden, or a program's own"
_PAPERWORK = re.compile(
    r"(?:(?i:read_?me|licen[cs]e|copying|changelog|stop_?words)|CHANGES|NOTICE|CITATION)(?:\.|$)"
).match
_BESIDE_DATA = re.compile(r"readme|licen[cs]e|copying|change(?:s|log)|notice|citation|.*vocab", re.IGNORECASE).match
_SYSTEM = re.compile(
    r"\.|~\$|__MACOSX$|_(?:SUCCESS|(?:common_)?metadata|started_\d+|committed_\d+|temporary)$"
    r"|(?:dataset_info|dataset_dict|state)\.json$"
).match
_PART = re.compile(r"(?:part|shard)[-_](?:[rm]-)?\d{4,}(?:-[\w-]+)?(?:\.txt)?$|\d{6}_\d+$").match


class Selection(NamedTuple):
    """Files under a common folder. Each is one document if `are_documents`, and is otherwise read by its format."""

    root: Path
    paths: list[Path]
    are_documents: bool


def select(sources: Sequence[Path], options: ReadOptions, account: Account) -> Selection:
    """A file that is named is always read. Of a folder's files, those that are not are recorded as skipped."""
    files = [path for path in sources if not path.is_dir()]
    if len(sources) == 1:
        if not files:
            return _in_folder(sources[0], options, account)
        return Selection(files[0].parent, files, is_one_document(files[0], options))
    used = _companions(files, options)
    for path in files:
        if _SYSTEM(path.name) and path.name[0] == "_":  # a pattern such as parts/* matches these too
            account.skip(path.name, _NOT_DATA)
            used.add(path)
    files = [path for path in files if path not in used]
    are_documents = options.format == "files" or (
        options.format is None and all(map(is_document, files)) and not _hold_many(files, options)
    )
    parts = [
        _in_folder(path, options, account) if path.is_dir() else Selection(path.parent, [path], are_documents)
        for path in sources
        if path not in used
    ]
    if not parts:
        raise InputError(f"None of {list_names([path.name for path in sources])} holds documents.")
    if len({part.are_documents for part in parts}) > 1:
        raise InputError("Some of the sources are documents and others are tables or counts. Read them separately.")
    paths = [Path(os.path.abspath(path)) for part in parts for path in part.paths]  # noqa: PTH100 (links stay)
    return Selection(Path(os.path.commonpath([path.parent for path in paths])), paths, parts[0].are_documents)


def _in_folder(folder: Path, options: ReadOptions, account: Account) -> Selection:
    if (folder / "model.json").exists():
        raise InputError(f"{folder} holds a model, not documents. Name the documents as DATA.")
    files = list(_walk(folder, folder, {folder.resolve()}, account))
    paths, are_documents = _choose(folder, files, options)
    used = set(paths)
    if not are_documents:
        paths.sort(key=in_natural_order)
        used |= _companions(paths, options)
    for path in files:
        if path not in used:
            account.skip(path.relative_to(folder).as_posix(), _why_unread(path, are_documents))
    if len(paths) == 1 and not are_documents and not files_of_10x(paths[0]):
        account.note(f"Read {paths[0].name}, the one data file in the folder.")
    return Selection(folder, paths, are_documents)


def _why_unread(path: Path, are_documents: bool) -> str:
    if _PAPERWORK(path.name):
        return "about the data"
    if _has_text_copy(path):
        return "has a text copy"
    return "not a document" if are_documents else "beside the data"


def _choose(folder: Path, files: list[Path], options: ReadOptions) -> tuple[list[Path], bool]:
    def names(paths: list[Path]) -> str:
        return list_names([path.relative_to(folder).as_posix() for path in paths])

    texts = list(filter(is_document, files))
    paperwork = {path for path in texts if _PAPERWORK(path.name)}
    if len(paperwork) <= len(texts) - len(paperwork):  # or else they are the corpus
        texts = [path for path in texts if path not in paperwork]
    texts = [path for path in texts if not _has_text_copy(path)]
    if options.format == "files":
        return texts or [path for path in files if path not in paperwork], True
    if matrices := [path for path in files if format_by_name(path) == "mm" and files_of_10x(path)]:
        if any("raw" in path.relative_to(folder).as_posix().split("_") for path in matrices) and len(matrices) > 1:
            raise InputError(f"{folder} holds raw counts beside others: {names(matrices)}. Pass the path of one.")
        return matrices, False
    few = len(texts) <= _FEW_TEXTS or len(paperwork) > len(texts) / 2
    data = [path for path in files if not _BESIDE_DATA(path.name) and _is_data(path, few, options)]
    others = [path for path in texts if not _BESIDE_DATA(path.name) and path not in data] if few else texts
    if len(papers := [path for path in others if suffix(path) in _PAPERS]) <= 3:  # a codebook or an article
        others = [path for path in others if path not in papers]
    if chosen := [path for path in data if options.format and format_by_name(path) == options.format]:
        return chosen, False
    if data and few and _size(data) > _size(others):
        if len(others) > 1 or not (len(data) == 1 or _are_numbered(data) or options.format):
            kinds = {format_by_name(path) for path in data} - {None}
            remedy = f", or --format {kinds.pop()} to read them all as one" if len(kinds) == 1 < len(data) else ""
            remedy += ", or --format files to read the texts beside them" * bool(others)
            raise InputError(f"{folder} holds data files: {names(data)}. Pass the path of one{remedy}.")
        return data, False
    if not texts:
        if len(files) == 1:
            return files, False
        raise InputError(f"{folder} holds no documents and no data file" + f": only {names(files)}" * bool(files) + ".")
    lists = [path for path in texts if not _is_labels(path, options)] if len(texts) < 10 else texts
    if options.format or all(_PART(plain_name(path).name) for path in texts) or _is_collection(texts[0], options):
        return lists or texts, False
    if 0 < len(lists) < 10 and _hold_many(lists, options, at_least=20):
        if len(lists) == 1:
            return lists, False
        raise InputError(
            f"{folder} holds a few files of many lines: {names(texts)}. If each line is a document, pass "
            "--format lines, or the path of one file. If each file is, pass --format files or --passage-words 200."
        )
    return texts, True


def _walk(root: Path, folder: Path, seen: set[Path], account: Account) -> Iterator[Path]:
    """The files at any depth, in order. Links are followed, but no folder is entered twice."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
    for entry in entries:
        path, reason = folder / entry.name, None
        if _SYSTEM(entry.name):
            reason = _NOT_DATA
        elif entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110
            reason = "a broken link"
        elif entry.is_file():
            yield path
        elif not entry.is_dir():
            reason = "not a file"
        elif (real := path.resolve()) in seen or (entry.is_symlink() and real.is_relative_to(root.resolve())):
            reason = "a link to a folder that is read anyway"
        else:
            seen.add(real)
            yield from _walk(root, path, seen, account)
        if reason:
            account.skip(path.relative_to(root).as_posix(), reason)


def _has_text_copy(path: Path) -> bool:
    return suffix(path) in _PAPERS and any(copy.is_file() for copy in (path.with_suffix(".txt"), Path(f"{path}.txt")))


def _companions(paths: list[Path], options: ReadOptions) -> set[Path]:
    """The vocabularies, genes and barcodes of those of the files that hold counts."""
    few = len(paths) <= _FEW_TEXTS
    counts = [path for path in paths if format_by_name(path) in (*COUNT_FORMATS, None) and _is_data(path, few, options)]
    return {other for path in counts for other in companions(path)}


def _is_data(path: Path, look_inside: bool, options: ReadOptions) -> bool:
    if is_plain(path) or suffix(path) == ".dat":
        return look_inside and format_by_content(path, ReadOptions(encoding=options.encoding)) in COUNT_FORMATS
    return format_by_name(path) is not None


def _are_numbered(paths: list[Path]) -> bool:
    """Whether names differ only in their numbers, or in the random ids that Spark and Arrow give to parts."""
    return len({re.sub(r"[0-9a-f-]{8,}|\d+", "0", plain_name(path).name) for path in paths}) == 1


def _hold_many(paths: list[Path], options: ReadOptions, at_least: int = 2) -> bool:
    """Whether text files are parts, or are too few to be a corpus and have lines that are not set in paragraphs."""
    if paths and all(_PART(plain_name(path).name) for path in paths):
        return True
    if not paths or len(paths) > _FEW_TEXTS or options.passage_words or not all(map(is_plain, paths)):
        return False
    heads = [first_lines(path, options.encoding, 200) for path in paths]
    lines = [line for head in heads for line in head]
    return len(lines) >= at_least * len(paths) and sum(map(str.isspace, lines)) < len(lines) / 10


def _is_collection(path: Path, options: ReadOptions) -> bool:
    """Whether a text file is markup that holds several documents."""
    lines = first_lines(path, options.encoding) if is_plain(path) else []
    closers = re.findall(r"</(?:doc|document|reuters|article|record)>", "".join(lines), re.IGNORECASE)
    return bool(options.document_tag) or (len(closers) > 1 and is_markup(lines))


def _is_labels(path: Path, options: ReadOptions) -> bool:
    """Whether a file has a label or a number on each line."""
    lines = [line.strip() for line in first_lines(path, options.encoding, 200)] if is_plain(path) else []
    if len(lines) < 20 or any(len(line.split()) > 2 or len(line) > 40 for line in lines):
        return False
    return len(set(lines)) <= len(lines) / 3 or all(re.search(r"\d", line) for line in lines)


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
