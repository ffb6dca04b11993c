"""Opening files strictly, and writing them all or not at all."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any

from torchtopics.errors import InputError
from torchtopics.formats import locks
from torchtopics.formats.options import MAX_DOCUMENT_CHARACTERS


def _open_zstandard(path: Path, mode: str, **text: Any) -> IO[Any]:
    import pyarrow as pa

    file = io.BufferedReader(pa.CompressedInputStream(path.open("rb"), "zstd"))
    return io.TextIOWrapper(file, **text) if "t" in mode else file


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
_BLOCK_CHARACTERS = 2_000_000
_ENCODINGS = "Pass the file's encoding with --encoding. Excel writes cp1252, cp932 in Japan, or utf-16."


def plain_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def suffix(path: Path) -> str:
    return plain_name(path).suffix.lower() if (last := path.suffix.lower()) in _OPENERS else last


@contextmanager
def opened(path: Path, mode: str = "rb", where: Callable[[], str] = str, **text: str | None) -> Iterator[IO[Any]]:
    """Open a file that may be compressed. `where` says how far the reader got, should the file break off."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, **text) as file:
            yield file
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None) or path == plain_name(path):
            raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
        raise InputError(f"{path}{where()}: the archive is truncated or damaged ({error}). Copy it again.") from error


@contextmanager
def seekable(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for a reader that jumps about in it. A compressed one is first unpacked."""
    with opened(path) as file:
        if path == plain_name(path):
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def first_lines(path: Path, encoding: str, n_lines: int = 2000) -> list[str]:
    """Enough of a file's start to tell how it is laid out: `n_lines`, or at least five if they are very long."""
    lines, size = [], 0
    with closing(read_lines(path, encoding)) as source:
        for line in islice(source, n_lines):
            lines.append(line)
            if (size := size + len(line)) > 1_000_000 and len(lines) >= 5:
                break
    return lines


def optional_module(name: str, extra: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f'Reading {path} needs the extra {extra!r}: pip install "torchtopics[{extra}]".') from error


def read_lines(path: Path, encoding: str, n_single: int | None = None) -> Generator[str, None, None]:
    """A file's lines with their line ends, decoded strictly and without a byte-order mark.

    After `n_single` lines, the others come in blocks of whole lines.
    """
    try:
        codec = codecs.lookup(encoding).name
        "".encode(codec)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. {_ENCODINGS}") from error
    number = 0
    try:
        with opened(path, "rt", lambda: f", line {number + 1}", encoding=codec, newline="") as file:
            next_line = partial(file.readline, MAX_DOCUMENT_CHARACTERS + 1)
            for number, line in enumerate(islice(iter(next_line, ""), n_single), 1):
                if len(line) > MAX_DOCUMENT_CHARACTERS:
                    raise _too_long(path, number)
                if number == 1:
                    if "\0" in line:  # UTF-16 without a mark is valid UTF-8, but is not text
                        raise InputError(f"{path}, line 1: this is not {encoding} text. {_ENCODINGS}")
                    line = line.removeprefix("\ufeff")
                yield line
            while block := file.read(_BLOCK_CHARACTERS):
                number += count_lines(block)
                if len(rest := next_line()) > MAX_DOCUMENT_CHARACTERS:
                    raise _too_long(path, number + 1)
                number += count_lines(block[-1] + rest) - count_lines(block[-1])
                yield block + rest
    except UnicodeError as error:
        # The decoder reads ahead of the lines that were handed out.
        ahead = error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(f"{path}, line {number + 1 + ahead}: this is not {encoding} text. {_ENCODINGS}") from error


def count_lines(text: str) -> int:
    """The line ends in a text, as `read_lines` knows them."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _too_long(path: Path, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. "
        "Split the line, or write JSON Lines with a document a line."
    )


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden, temporary folder on the same disk as `path`. Those that killed processes left there are removed.

    It is inside a folder that exists, since that may be a disk of its own, or all that the user may write to.
    """
    try:
        place = path if path.is_dir() else path.parent
        place.mkdir(parents=True, exist_ok=True)
        locks.clear_abandoned(place)
        with (
            tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=place, ignore_cleanup_errors=True) as folder,
            locks.in_use(Path(folder)),
        ):
            (work := Path(folder, locks.WORK)).mkdir()
            yield work
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from error


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A place to build a file or folder, which is moved to `path` if the block succeeds.

    An empty folder is filled, not replaced: it has its own permissions, and may be a shell's working folder.
    """
    with scratch_beside(path) as folder:
        yield (stage := folder / path.name)
        if stage.is_dir() and path.is_dir() and locks.is_vacant(path):
            # Readers know a store or a model by its JSON, so that comes last.
            for part in sorted(stage.iterdir(), key=lambda part: (part.suffix == ".json", part.stem == "store")):
                part.replace(path / part.name)
        else:
            stage.replace(path)
