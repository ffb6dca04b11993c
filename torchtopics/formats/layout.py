"""The record of how data was read: its layout, and all that was left out. Standard library only."""

import re
from dataclasses import asdict, dataclass, field
from os import PathLike, fspath
from typing import Any, NamedTuple

from torchtopics.formats.options import ReadOptions

_CONTROL_CODES = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NAMES_KEPT = 1000
_NAMES_SHOWN = 10


def printable(text: str) -> str:
    """Text with its control codes escaped, so that a terminal shows them and does not obey them."""
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], text)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Layout(ReadOptions):
    """The read options as they were settled. A field is None if it does not apply, or differs between files."""

    def options(self) -> dict[str, Any]:
        """Plain values for `Corpus.read`, which read the same data in the same way again."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __str__(self) -> str:
        usual = {
            "encoding": "utf-8",
            "quote": "double",
            "first_line": 1,
            "header_rows": 1,
            "table": "texts",
            "transpose": False,
        }
        values = {name: value for name, value in self.options().items() if usual.get(name) != value}
        order = ["format", "sheet", "separator", "quote", "first_line", "header", "header_rows", "table"]
        parts = []
        for name in [name for name in dict.fromkeys([*order, *values]) if name in values]:
            value, words = values[name], name.replace("_", " ")
            if isinstance(value, bool):
                parts.append(words if value else f"no {words}")
            else:
                is_keyword = name in ("format", "quote", "table") or value == "none" or not isinstance(value, str)
                parts.append(f"{words} {value if is_keyword else repr(value[:80])}")
        remark = {"lines": " Each line is a document.", "files": " Each file is a document."}.get(self.format or "", "")
        return f"Layout: {', '.join(parts) or 'differs between the files'}.{remark}"


class Skipped(NamedTuple):
    """Rows or files that are not documents: why, how many, and the first thousand of them."""

    reason: str
    number: int
    names: list[str]

    def __str__(self) -> str:
        more = f" and {self.number - _NAMES_SHOWN:,} more" if self.number > _NAMES_SHOWN else ""
        return f"Skipped ({self.reason}): {', '.join(self.names[:_NAMES_SHOWN])}{more}"


@dataclass
class Account:
    """What the readers settle, skip and remark, as they go. It is complete once every batch has been read."""

    notes: list[str] = field(default_factory=list)
    source: str = ""  # the file being read, where there are several
    _settled: dict[str, set[Any]] = field(default_factory=dict)
    _skipped: dict[str, Skipped] = field(default_factory=dict)

    def settle(self, **values: Any) -> None:
        for name, value in values.items():
            self._settled.setdefault(name, set()).add(fspath(value) if isinstance(value, PathLike) else value)

    def note(self, sentence: str) -> None:
        if printable(sentence) not in self.notes:
            self.notes.append(printable(sentence))

    def skip(self, name: str, reason: str) -> None:
        _, number, names = self._skipped.get(reason) or (reason, 0, [])
        if number < _NAMES_KEPT:
            names.append(printable(f"{self.source} {name}".strip()))
        self._skipped[reason] = Skipped(reason, number + 1, names)

    def note_unused(self, options: ReadOptions) -> None:
        for name, value in vars(options).items():
            if value != getattr(ReadOptions, name) and name not in self._settled:
                self.note(f"{flag(name)} was not used: it does not apply to this data.")

    @property
    def layout(self) -> Layout:
        return Layout(**{name: min(values) for name, values in self._settled.items() if len(values) == 1})

    def for_corpus(self) -> dict[str, Any]:
        """A corpus's notes, layout and skipped rows. The layout is the first note."""
        layout = self.layout if self._settled else None
        notes = [str(layout)] if layout else []
        return {"notes": notes + self.notes, "layout": layout, "skipped": list(self._skipped.values())}
