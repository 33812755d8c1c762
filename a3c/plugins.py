"""Finds and builds users' own classes, given as "module:Name" or as the class itself."""

import contextlib
import pkgutil
import re
import sys
from typing import Any

from a3c.errors import InputError, describe

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def is_reference(text: str) -> bool:
    """Returns whether the text has the form "module:Name"."""
    return _REFERENCE.fullmatch(text) is not None


def reference_to(value: Any) -> str | None:
    """Returns the "module:Name" by which any process can import a class or function, or None."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if name is None or module == "__main__" or module not in sys.modules:
        return None
    with contextlib.suppress(AttributeError, ValueError):  # such as for a class inside a function
        if pkgutil.resolve_name(reference := f"{module}:{name}") is value:
            return reference
    return None


def resolve(reference: str) -> Any:
    """Imports and returns what a "module:Name" refers to."""
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(f"cannot import {reference}: {describe(error)}") from error


def instantiate(key: str, plugin: str | type, base: type, /, *args: Any, **kwargs: Any) -> Any:
    """Builds the subclass of `base` that the setting `key` names."""
    try:
        cls = resolve(plugin) if isinstance(plugin, str) else plugin
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{key}: {plugin} must be a subclass of {base.__name__}")
    try:
        return cls(*args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{key}: cannot build {cls.__name__}: {describe(error)}") from error
