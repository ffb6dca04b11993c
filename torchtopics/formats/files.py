"""Opening files strictly, and writing them all or not at all."""

import bz2
import codecs
import gzip
import lzma
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from torchtopics.errors import InputError
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = "Pass the file's encoding with --encoding. Excel writes cp1252, cp932 in Japan, or utf-16."


def plain_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def suffix(path: Path) -> str:
    return plain_name(path).suffix.lower()


@contextmanager
def opened(path: Path, mode: str = "rb", where: Callable[[], str] = str, **text: str | None) -> Iterator[IO[Any]]:
    """Open a file that may be compressed. `where` says how far the reader got, should the file break off."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, **text) as file:
            yield file
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"{path}{where()}: the archive is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """A file's lines with their line ends, decoded strictly and without a byte-order mark."""
    try:
        codec = codecs.lookup(encoding).name
        "".encode(codec)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. {_ENCODINGS}") from error
    number = 0
    try:
        with opened(path, "rt", lambda: f", line {number + 1}", encoding=codec, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_DOCUMENT_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number}: over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. "
                        "Split the line, or write JSON Lines with a document a line."
                    )
                if number == 1 and "\0" in line:  # UTF-16 without a mark is valid UTF-8, but is not text
                    raise InputError(f"{path}, line 1: this is not {encoding} text. {_ENCODINGS}")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        # The decoder reads ahead of the lines that were handed out.
        ahead = error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(f"{path}, line {number + 1 + ahead}: this is not {encoding} text. {_ENCODINGS}") from error


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden, temporary folder on the same disk as `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=f".{path.name}.", dir=path.parent, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from error


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to build a file or folder, which is moved to `path` if the block succeeds."""
    with scratch_beside(path) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)
