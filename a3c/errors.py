"""Defines the error for input that the user can correct, and describes any other in a line."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
_OURS = tuple(str(Path(__file__).parents[1] / name) + "/" for name in ("a3c", "envs", "launcher"))


class InputError(ValueError):
    """Says why a config, an environment, a directory or a checkpoint cannot be used."""


@contextlib.contextmanager
def as_input_error(prefix: str = "", kind: Any = ValueError) -> Iterator[None]:
    """Raises an error of that kind, or of a tuple of kinds, as an `InputError` after `prefix`."""
    try:
        yield
    except kind as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise InputError(f"{prefix}: {reason}" if prefix else reason) from None


def describe(error: BaseException, *, with_origin: bool = False) -> str:
    """Returns an error's type and message, and the last line of user code in its traceback.

    Args:
        with_origin: Also name the line that raised, if that is in an installed package.
    """
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    frames = traceback.extract_tb(error.__traceback__)
    named = [frame for frame in frames if not frame.filename.startswith(_INSTALLED + _OURS)][-1:]
    if with_origin and frames and frames[-1] not in named:
        named = frames[-1:] * (not frames[-1].filename.startswith((*_OURS, "<"))) + named
    places = ", from ".join(f"{frame.filename}, line {frame.lineno}" for frame in named)
    return f"{text} ({places})" if places else text
