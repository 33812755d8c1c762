"""Keeping standard output for a command's result."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, from Python or from C, stays out of the result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def print_result(work: Callable[[], Any], *, as_json: bool) -> None:
    """`work` returns something that has a `summary()`."""
    with stdout_to_stderr() if as_json else contextlib.nullcontext():
        result = work()
    print(json.dumps(result.summary(), allow_nan=False, default=str) if as_json else result)
