"""The kinds of flag, and the flags of a dataclass. A converter takes a flag's values, or a key's value in a config."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from docstring_parser import parse_from_object

from torchtopics.errors import InputError


class Values(argparse.Action):
    """A flag of several values, which `convert` makes one setting of. Given none, the setting is `const`."""

    def __init__(self, convert: Callable[[Any], Any], **options: Any) -> None:
        super().__init__(**options)
        self.convert = convert

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        try:
            setattr(namespace, self.dest, self.const if values == [] else self.convert(values))
        except InputError:  # a file that cannot be read is no mistake of usage
            raise
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from error


class NamedLists(Values):
    """A flag for `named_lists` that may be repeated. Its first use replaces the config's lists."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        super().__call__(parser, namespace, values if earlier is self.default else [*earlier.items(), *values])


def integer(text: str) -> int:
    """In a config, jsonargparse would refuse an `int` with leading zeros."""
    return int(text)


def integer_or_auto(text: str) -> int | str:
    return text if text == "auto" else int(text)


def number(text: str) -> int | float:
    return int(text) if str(text).isdecimal() else float(text)


def texts(value: Any) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise ValueError("Give one value, or a plain list of them.")
    return entries


def floats(value: Any) -> list[float]:
    return list(map(float, texts(value)))


def words(value: Any, split: Callable[[str], list[str]] = str.split) -> list[str]:
    """Entries, with each .txt file replaced by those in it, so that a run does not need the files."""
    found: list[str] = []
    for entry in texts(value):
        if not entry.lower().endswith(".txt"):
            found.append(entry)
            continue
        try:
            found += filter(None, map(str.strip, split(Path(entry).read_text("utf-8-sig"))))
        except (OSError, UnicodeError) as error:
            raise InputError(f"The word list {entry} cannot be read ({error}). Name a UTF-8 text file.") from error
    return found


def phrases(value: Any) -> bool | list[str]:
    """A config's true or false, or else entries, of which a file has one a line."""
    switch = {"true": True, "yes": True, "false": False, "no": False}.get(str(value).lower())
    return words(value, str.splitlines) if switch is None else switch


def named_lists(value: Any) -> dict[str, list[str]]:
    """From texts of the form NAME=ITEM,ITEM, and from names that each have a list or a text with commas."""
    lists: dict[str, list[str]] = {}
    for entry in value.items() if isinstance(value, dict) else value if isinstance(value, list) else [value]:
        name, items = entry if isinstance(entry, tuple) else texts([entry])[0].partition("=")[::2]
        items = re.split("[,、，]", items) if isinstance(items, str) else texts(items)
        if not name.strip() or not any(map(str.strip, items)):
            raise ValueError(f"{entry!r} is not of the form NAME=WORD,WORD.")
        if name.strip() in lists:
            raise ValueError(f"{name!r} is named twice.")
        lists[name.strip()] = list(filter(None, map(str.strip, items)))
    return lists


def several(convert: Callable[[Any], Any], metavar: str, nargs: str = "+") -> dict[str, Any]:
    """The arguments of `add_argument` for a flag of several values."""
    return {"action": Values, "convert": convert, "nargs": nargs, "metavar": metavar}


_BY_TYPES: list[tuple[set[Any], dict[str, Any]]] = [
    ({bool}, {"action": argparse.BooleanOptionalAction}),
    ({int}, {"type": integer, "metavar": "N"}),
    ({float}, {"type": float, "metavar": "X"}),
    ({int, float}, {"type": number, "metavar": "N"}),
    ({str}, {"type": str, "metavar": "NAME"}),
    ({Sequence[str]}, several(words, "WORD|FILE.txt")),
    ({bool, Sequence[str]}, several(phrases, "PHRASE|FILE.txt", "*") | {"const": True}),
]


def add_fields(group: Any, kind: type) -> None:
    """A flag for each field of a dataclass, by its annotation and docstring. A flag that is not given is None."""
    helps = {field.arg_name: field.description or "" for field in parse_from_object(kind).params}
    for name, hint in get_type_hints(kind).items():
        types = set(get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]) - {NoneType}
        if set(map(get_origin, types)) == {Callable}:  # only Python can pass a function
            continue
        parsing = next((parsing for known, parsing in _BY_TYPES if known == types), None)
        if parsing is None:
            raise TypeError(f"No kind of flag takes {kind.__name__}.{name}: {hint}.")
        flag = name.replace("_", "-")
        group.add_argument(f"--{flag}", help=helps.get(name, "").replace("%", "%%"), **parsing)
        if "const" in parsing:
            group.add_argument(f"--no-{flag}", dest=name, action="store_const", const=False, help=f"Undo --{flag}.")
