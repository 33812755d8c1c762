"""Compiles the search's inner loops with Numba.

Numba's cache notices edits only to a kernel's own file, so kernels use nothing from another.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiles a function, and caches it on disk where that is possible."""
    compiled = njit(function, error_model="numpy", **options)
    try:
        compiled._cache = cache = FunctionCache(function)
    except RuntimeError:  # Numba has found no folder that it can write to
        return compiled
    cache._guard_against_spurious_io_errors = lambda: contextlib.suppress(OSError)  # a full disk
    return compiled


def in_place(function: Callable[..., Any]) -> Any:
    """Compiles a kernel that makes and returns no array, without costly reference counting."""
    return kernel(function, _nrt=False)
