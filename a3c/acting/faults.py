"""Checks what a batch of environments has returned, and says where it went wrong."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from a3c.errors import InputError

_BYTE_VALUES: Any = 256


class EnvironmentFault(Exception):
    """One environment of a batch gave something that cannot be used."""

    def __init__(self, index: int, problem: str, steps_ago: int = 0) -> None:
        super().__init__(problem)
        self.index, self.steps_ago = index, steps_ago


def locate(fault: Exception, name: str, steps_taken: int) -> InputError:
    """Returns an error that names the batch, the step and, if it is known, the environment."""
    which = ""
    if isinstance(fault, EnvironmentFault):
        which, steps_taken = f"environment {fault.index} of ", steps_taken - fault.steps_ago
    when = f"step {steps_taken:,}" if steps_taken else "first reset"
    return InputError(f"{which}{name}, at its {when}: {fault}")


def check_finite(history: np.ndarray, what: str) -> None:
    """Checks [T, B, ...] values, of which the last row is the newest."""
    if history.dtype.kind == "f" and np.count_nonzero(np.isfinite(history)) < history.size:
        t, index, *place = np.argwhere(~np.isfinite(history))[0].tolist()
        at = f" at {place}" if place else ""
        problem = f"{what} is {history[t, index, *place]}{at}"
        raise EnvironmentFault(index, problem, len(history) - 1 - t)


def check_choices(space: Any, history: np.ndarray, valid: np.ndarray) -> None:
    """Refuses a discrete observation outside its space, or one that its integers cannot hold.

    The observations are [T, B, ...], and a step has followed the last.
    """
    if isinstance(space, Box):
        if space.dtype != np.uint8 or history.dtype == np.uint8:
            return  # other boxes are kept as floats
        choices, counts = history, _BYTE_VALUES
    else:
        choices = history - getattr(space, "start", 0)
        counts = 2 if isinstance(space, MultiBinary) else getattr(space, "nvec", None)
    is_outside = (choices < 0) | (choices >= (space.n if counts is None else counts))
    is_outside |= choices % 1 != 0
    for t, index in np.argwhere(is_outside.reshape(*valid.shape, -1).any(-1) & valid).tolist():
        problem = f"the observation {history[t, index]} does not fit {space}"
        raise EnvironmentFault(index, problem, len(history) - t)
