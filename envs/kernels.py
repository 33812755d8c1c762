"""Compiles environments' inner loops with Numba, and keeps its cache in step with their sources."""

import ast
import contextlib
import functools
import hashlib
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_ROOT = Path(__file__).parents[1]


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiles a function, with no checks for division by zero so that loops can be vectorised."""
    compiled = njit(function, error_model="numpy", forceinline=True, **options)
    try:
        compiled._cache = cache = FunctionCache(function)
    except RuntimeError:  # Numba has found no folder that it can write to
        return compiled
    cache._guard_against_spurious_io_errors = lambda: contextlib.suppress(OSError)  # a full disk
    # Numba stamps the function's own file, though it compiles in what that file imports.
    cache._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))
    # Numba numbers its files, so two processes that compiled for different types could clash.
    pattern = cache._cache_file._data_name_pattern
    cache._cache_file._data_name = lambda _: pattern.format(number=uuid.uuid4().int % 10**12)
    return compiled


def in_place(function: Callable[..., Any]) -> Any:
    """Compiles a kernel that makes and returns no array, without reference counts or the GIL."""
    return kernel(function, _nrt=False, nogil=True)


@functools.cache
def _source_digest(path: Path) -> str:
    """Hashes a source file, and every file of ours that it imports directly or indirectly."""
    sources = [path]
    for source in sources:  # which grows as imports are found
        sources += sorted(_imported_files(source) - set(sources))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


@functools.cache
def _imported_files(path: Path) -> set[Path]:
    modules = []
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    stems = (_ROOT.joinpath(*name.split(".")) for name in modules if name.startswith("envs."))
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    return {file for file in files if file.is_file()}
