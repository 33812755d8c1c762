"""Defines the conditions that stand on the fields of `Settings` and of the reader's `Options`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class OnlyIf:
    """Marks an argument, in its `Annotated` type, as having an effect only if `holds`."""

    words: str
    holds: Callable[[Any], object]


class Needs(OnlyIf):
    """Marks an argument as `OnlyIf` does, but a change without effect is an error."""


@functools.cache
def conditions(kind: type) -> list[tuple[str, Any]]:
    """Returns the conditions on a class's fields, each with its field's name."""
    return [
        (name, mark)
        for name, annotation in inspect.get_annotations(kind).items()
        for mark in getattr(annotation, "__metadata__", ())
        if isinstance(mark, OnlyIf)
    ]
