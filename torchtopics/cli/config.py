"""YAML files of settings. A key is a flag's name, and jsonargparse checks its value against the flag's declaration."""

import argparse
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from torchtopics.cli.flags import NamedLists, Values
from torchtopics.errors import InputError

RESOLVED = "config.yaml"
_NOT_SETTINGS = {"command", "config", "resume"}
_SHARED = ("data", "out")  # by all the runs of one config


class Alternatives(list[Any]):
    """Several values of one setting, each for a run of its own."""


def read_config(path: Path, add_arguments: Callable[[Any], Any], with_layout: bool = False) -> dict[str, Any]:
    """The file's settings for the flags that `add_arguments` declares. As defaults, they yield to any flag.

    A run's config has the `layout` of its own data, which would misread any other.
    """
    import jsonargparse

    parser, converters = jsonargparse.ArgumentParser(exit_on_error=False), {}

    def whole_value(convert: Any, **options: Any) -> argparse.Action:
        converters[options["dest"]] = convert
        return argparse.Action(**options)

    for action in (Values, NamedLists):
        parser.register("action", action, whole_value)
    for switch in ("store_true", argparse.BooleanOptionalAction):
        parser.register("action", switch, jsonargparse.ActionYesNo)
    add_arguments(parser)
    keys, settings = sorted(parser.get_defaults().as_dict().keys() - _NOT_SETTINGS), {}

    def default(name: str) -> Any:
        """jsonargparse's own is False for a switch that is left open."""
        add_arguments(plain := argparse.ArgumentParser())
        return plain.get_default(name)

    def parsed(name: str, value: Any) -> Any:
        convert = converters.get(name)
        return convert(value) if convert else parser.parse_object({name: value}, defaults=False)[name]

    written = _texts(path)
    if written.pop("version", None) is None and path.name == RESOLVED and "checkpoint_seconds" in written:
        written = _from_version_1(written)
    layout = written.pop("layout", None) or {}
    if not isinstance(layout, dict):
        raise InputError(f"In {path}, layout must hold lines of the form `separator: ';'`.")
    for key, value in ((layout if with_layout else {}) | written).items():
        name = key.replace("-", "_")
        name = "n_super_topics" if name == "super_topics" else name
        if name not in keys:
            near = get_close_matches(name, keys, 1)
            remedy = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(keys)}."
            raise InputError(f"{path} has the unknown key {key!r}. {remedy}")
        try:
            if name not in _SHARED and _lists_alternatives(value, takes_list=name in converters):
                values = [default(name) if one == "null" else parsed(name, one) for one in value]
                values = list({repr(one): one for one in values}.values())
                settings[name] = Alternatives(values) if len(values) > 1 else values[0]
            elif value is not None:
                settings[name] = parsed(name, value)
        except (ValueError, argparse.ArgumentError) as error:
            reason = str(error).removeprefix(f'Parser key "{name}":').strip()
            raise InputError(f"{path} has {key}: {value!r}, which is not valid. {reason}") from error
    return settings


def _lists_alternatives(value: Any, takes_list: bool) -> bool:
    """For a setting that takes a list, only a list of lists does."""
    return bool(value) and isinstance(value, list) and not (takes_list and all(isinstance(one, str) for one in value))


def _from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's config that has no version was written under the first word rules, and the first scale of effort."""
    if settings.get("init"):
        return settings
    searches = settings.get("model") in ("lda", "gamma-poisson", "pachinko")
    effort = {"effort": f"{float(settings.get('effort') or 1) / 5:.6g}"} if searches else {}
    return settings | effort | {"word_rules": "1"}


def _texts(path: Path) -> dict[str, Any]:
    """Values stay strings, so `no` is Norwegian and `007` keeps its zeros. An unquoted blank or null is None."""
    text = path.read_bytes()
    try:
        written, tree = yaml.load(text, yaml.BaseLoader), yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if tree is None or not written:
        return {}
    if not isinstance(written, dict):
        raise InputError(f"{path} must hold lines of the form `topics: 50`.")
    return written | {key.value: None for key, node in tree.value if node.value in ("", "null", "~") and not node.style}


def write_config(path: Path, arguments: argparse.Namespace) -> None:
    """Every setting of a run but its folder, so that the file can start another."""
    left_out = _NOT_SETTINGS | {"out"}
    settings = {name: value for name, value in vars(arguments).items() if name not in left_out and value is not None}
    settings |= {name: list(values) for name, values in settings.items() if isinstance(values, Alternatives)}
    path.write_text(yaml.safe_dump({"version": 2} | settings, allow_unicode=True, sort_keys=False), encoding="utf-8")
