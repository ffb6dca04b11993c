"""What a user names as data, as files and folders on disk: patterns are expanded, and pipes and archives copied."""

import glob
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from torchtopics.errors import InputError
from torchtopics.formats.files import opened
from torchtopics.formats.kinds import suffix_by_signature
from torchtopics.formats.layout import printable
from torchtopics.formats.options import MAX_UNPACKED_BYTES

Source = str | os.PathLike[str]
Sources = Source | Iterable[Source]


@contextmanager
def on_disk(sources: Sources, scratch: Path | None = None) -> Iterator[list[Path]]:
    """Paths that can be read twice. Errors in the block name the sources and not their copies, and are printable."""
    copies: dict[Path, str] = {}
    with ExitStack() as stack:

        def place_for(name: str) -> Path:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
            return Path(folder, name)

        try:
            paths = []
            for name in _expand(sources):
                path = Path(name)
                label = "standard input" if name == "-" else name
                if name == "-" or name == "/dev/stdin" or not (path.is_file() or path.is_dir()):
                    with ExitStack() as reading:
                        stream = sys.stdin.buffer if name == "-" else reading.enter_context(path.open("rb"))
                        path = _copy(stream, place_for("input" if name == "-" else path.name))
                    copies[path] = label
                if path.suffix.lower() == ".zip" and path.is_file():
                    path = _unpack(path, place_for(path.stem))
                    copies[path] = label
                paths.append(path)
            yield paths
        except InputError as error:
            message = str(error)
            for path, label in copies.items():
                message = message.replace(str(path), label)
            error.args = (printable(message),)
            raise


def in_natural_order(path: Path | str) -> list[Any]:
    """A key by which part 2 comes before part 10."""
    return [int(run) if place % 2 else run for place, run in enumerate(re.split(r"(\d+)", str(path)))]


def _expand(sources: Sources) -> list[str]:
    names = []
    for source in [sources] if isinstance(sources, str | bytes) or not isinstance(sources, Iterable) else sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Expected paths, but got {type(source).__name__}. For a matrix, use Corpus.from_counts.")
        name = os.fspath(source)
        if not name.strip():
            raise InputError("The path is empty. Name a file or a folder, or . for the working folder.")
        if name == "-" or os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a text passed as a path)
            names.append(name)
        elif re.search(r"[*?[]", name) and (matches := glob.glob(name, recursive=True)):  # noqa: PTH207
            inner = "**" in name  # the files in a folder are then matched themselves
            names += sorted((match for match in matches if not (inner and Path(match).is_dir())), key=in_natural_order)
        else:
            fault = "matches no file" if "*" in name else "does not exist"
            remedy = "Download it first." if re.match(r"\w+://", name) else "Check the path."
            raise InputError(f"{name[:300]} {fault}. {remedy}")
    if not names:
        raise InputError("There is no file to read. Name at least one.")
    return names


def _copy(stream: IO[bytes], path: Path) -> Path:
    """A pipe has no name to tell that it is compressed, so the copy gets one."""
    start = stream.read(16)
    if not path.suffix:
        path = path.with_name(path.name + suffix_by_signature(start))
    with path.open("wb") as file:
        file.write(start)
        shutil.copyfileobj(stream, file)
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return path.rename(path.with_suffix(".xlsx"))
    return path


def _unpack(path: Path, folder: Path) -> Path:
    """The archive's one file, or its one folder, or else a folder with all that it holds."""
    try:
        with opened(path) as file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES >> 30} GB. Unpack it first.")
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
            if len(set(names)) < len(names):
                raise InputError(f"{path} holds two files of one name. Unpack it, and rename one.")
            folder.mkdir()
            archive.extractall(folder, names)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or locked by a password ({error}). Unpack it.") from error
    while folder.is_dir() and len(inside := list(folder.iterdir())) == 1:
        folder = inside[0]
    return folder
