"""What reaches the terminal. Paths and documents may hold control codes, which are shown and never obeyed."""

import re
import sys
from typing import Any, TextIO

# Control characters but the line feed, marks that break or reorder a line, and a file name's undecodable bytes.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(message: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], message)


def printable(text: str) -> str:
    """A cell of a table, which must keep to one line and have its final width."""
    return text if text.isprintable() else repr(text)


def say(*lines: object) -> None:
    """Tell the user something that is not the command's result, above any progress bar."""
    from tqdm import tqdm

    for line in lines:
        tqdm.write(escaped(str(line)), file=sys.stderr)


class Escaping:
    """Stands in for standard output. Standard error is left to `say`, since progress bars need their control codes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(escaped(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
