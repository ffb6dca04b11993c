"""Keyword arguments, sorted into those about files and those about words."""

from dataclasses import fields
from typing import Any

from torchtopics.errors import InputError
from torchtopics.formats.options import ReadOptions
from torchtopics.text.options import TextOptions


def split_options(options: dict[str, Any]) -> tuple[ReadOptions, TextOptions]:
    """Sort keyword arguments into the two kinds, and refuse any other."""
    read, text = ([field.name for field in fields(kind)] for kind in (ReadOptions, TextOptions))
    if unknown := options.keys() - {*read, *text}:
        raise InputError(f"Unknown option {min(unknown)!r}. The options are {', '.join(read + text)}.")
    return (
        ReadOptions(**{name: options[name] for name in read if options.get(name) is not None}),
        TextOptions(**{name: options[name] for name in text if options.get(name) is not None}),
    )
