"""YAML files of settings. A key is a flag's name, and its value goes through the flag's own parsing."""

import argparse
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from torchtopics.errors import InputError

RESOLVED = "config.yaml"
_NOT_SETTINGS = {"help", "command", "config", "resume"}


class NamedLists(argparse.Action):
    """A flag that takes NAME=ITEM,ITEM once or more, and stores a mapping from the names to their lists."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.nargs = "+"

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        pairs = [] if earlier is self.default else list(earlier.items())  # a flag replaces the config's lists
        try:
            setattr(namespace, self.dest, _named_lists([*pairs, *values]))
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from error


class WordList(argparse.Action):
    """A flag that takes words and .txt files of words. It stores the words, so that a run does not need the files."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, _word_list(values))


def _word_list(entries: Iterable[str]) -> list[str]:
    words: list[str] = []
    for entry in entries:
        try:
            words += Path(entry).read_text("utf-8-sig").split() if entry.lower().endswith(".txt") else [entry]
        except (OSError, UnicodeError) as error:
            raise InputError(f"The word list {entry} cannot be read ({error}). Name a UTF-8 text file.") from error
    return words


def _named_lists(entries: Iterable[Any]) -> dict[str, list[str]]:
    """From texts of the form NAME=ITEM,ITEM, and from pairs of a name and a list or a text with commas."""
    lists: dict[str, list[str]] = {}
    for entry in entries:
        name, items = entry.partition("=")[::2] if isinstance(entry, str) else entry
        items = re.split("[,、，]", items) if isinstance(items, str) else items
        if not isinstance(items, list) or not name.strip() or not any(map(str.strip, items)):
            raise ValueError(f"{entry!r} is not of the form NAME=WORD,WORD.")
        if name.strip() in lists:
            raise ValueError(f"{name!r} is named twice.")
        lists[name.strip()] = list(filter(None, map(str.strip, items)))
    return lists


def _parse(action: argparse.Action, value: Any) -> Any:
    if isinstance(action, NamedLists):
        return _named_lists(value.items() if isinstance(value, dict) else [value] if isinstance(value, str) else value)
    if action.nargs == 0:
        return {"true": action.const, "false": action.default}[value.lower()]
    parse: Any = action.type or str
    if action.nargs == "+":
        items = [parse(item) for item in (value if isinstance(value, list) else [value])]
        return _word_list(items) if isinstance(action, WordList) else items
    if (action.type is None and not isinstance(value, str)) or (action.choices and value not in action.choices):
        raise ValueError(value)
    return parse(value)


def read_config(path: Path, parser: argparse.ArgumentParser) -> dict[str, Any]:
    """The file's settings, for `parser.set_defaults`, so that flags override them wherever they stand."""
    try:
        # This loader leaves every value a string, so `no` is Norwegian and `007` keeps its zeros.
        written = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(written, dict):
        raise InputError(f"{path} must hold lines of the form `topics: 50`.")
    actions = {action.dest: action for action in parser._actions if action.dest not in _NOT_SETTINGS}
    settings = {}
    for key, value in written.items():
        action = actions.get(key.replace("-", "_"))
        if action is None:
            near = get_close_matches(key, actions, 1)
            remedy = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(actions)}."
            raise InputError(f"{path} has the unknown key {key!r}. {remedy}")
        try:
            if value not in ("", "null", "~"):
                settings[action.dest] = _parse(action, value)
        except (ValueError, TypeError, KeyError, AttributeError, argparse.ArgumentTypeError) as error:
            remedy = f"Choose from {', '.join(action.choices)}." if action.choices else action.help or ""
            raise InputError(f"{path} has {key}: {value!r}, which is not valid. {remedy}") from error
    return settings


def write_config(path: Path, arguments: argparse.Namespace) -> None:
    """Every setting of a run but its folder, so that the file can start another."""
    left_out = _NOT_SETTINGS | {"out"}
    settings = {name: value for name, value in vars(arguments).items() if name not in left_out and value is not None}
    path.write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), encoding="utf-8")
