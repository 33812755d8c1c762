"""Compiles inner loops with Numba.

The cache notices edits within a kernel's folder, so kernels use nothing from another folder.
"""

import contextlib
import functools
import hashlib
import uuid
from collections.abc import Callable
from pathlib import Path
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
    cache._cache_file._source_stamp = _digest(Path(function.__code__.co_filename).parent)
    # Numba numbers its files, so two processes that compiled for different types could clash.
    pattern = cache._cache_file._data_name_pattern
    cache._cache_file._data_name = lambda _: pattern.format(number=uuid.uuid4().int % 10**12)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compiles a small function into its callers, so that their loops can be vectorised."""
    return kernel(function, _nrt=False, forceinline=True, fastmath={"contract"})


def in_place(function: Callable[..., Any]) -> Any:
    """Compiles a kernel that makes and returns no array, without costly reference counting."""
    return kernel(function, _nrt=False)


def releasing_gil(function: Callable[..., Any]) -> Any:
    """Compiles a long kernel, during which a process can still send its heartbeats."""
    return kernel(function, nogil=True)


@functools.cache
def _digest(folder: Path) -> str:
    sources = sorted(folder.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
