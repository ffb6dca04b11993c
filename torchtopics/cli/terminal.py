"""What reaches the terminal. Paths and documents may hold control codes, which are shown and never obeyed."""

import sys
from contextlib import suppress
from typing import Any, TextIO

from torchtopics.formats import layout


def escaped(message: str) -> str:
    """Our own messages have line feeds."""
    return "\n".join(map(layout.printable, message.split("\n")))


def printable(text: str) -> str:
    """A cell of a table, which must keep to one line and have its final width."""
    return text if text.isprintable() else repr(text)


def say(*lines: object) -> None:
    """Tell the user something that is not the command's result, above any progress bar."""
    from tqdm import tqdm

    with suppress(OSError):  # a terminal that has hung up
        for line in lines:
            tqdm.write(escaped(str(line)), file=sys.stderr)


class Escaping:
    """Stands in for standard output. Standard error is left to `say`, since progress bars need their control codes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"  # a console's may lack some of the letters
        return self._stream.write(escaped(text).encode(encoding, "backslashreplace").decode(encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
