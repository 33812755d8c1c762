"""The error for input that the user can put right, and a one-line account of any other."""

import sysconfig
import traceback
from pathlib import Path

_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
_OURS = tuple(str(Path(__file__).parents[1] / name) + "/" for name in ("a3c", "envs", "launcher"))


class InputError(ValueError):
    """A config, environment, directory or checkpoint that cannot be used; the message says why."""


def describe(error: BaseException) -> str:
    """The error's type and message, and the last line of the user's own code that it passed."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_INSTALLED + _OURS):
            return f"{text} ({frame.filename}, line {frame.lineno})"
    return text
