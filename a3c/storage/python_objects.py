"""Stores a config that holds Python objects, such as a class defined in a notebook.

The stored text has a placeholder for each object. What no other process could import is also
pickled, in a file of its own that is read only when the caller trusts it.
"""

import datetime
import functools
import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from a3c import plugins
from a3c.errors import InputError, describe

_OBJECT, _TUPLE, _PATH = "python_object", "python_tuple", "python_path"
_PLAIN = (type(None), bool, int, float, str, datetime.date, datetime.datetime)
_own_digests: set[bytes] = set()


def to_plain(value: Any, objects: dict[str, Any], key: str = "") -> Any:
    """Converts `value` to data that YAML can hold. What needs pickling goes in `objects`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Path):
        return {_PATH: str(value)}
    if type(value) in _PLAIN:
        return value
    if type(value) is dict and all(type(name) in _PLAIN for name in value):
        return {name: to_plain(item, objects, _join(key, name)) for name, item in value.items()}
    if type(value) is tuple:
        return {_TUPLE: to_plain(list(value), objects, key)}
    if type(value) is list:
        return [to_plain(item, objects, _join(key, index)) for index, item in enumerate(value)]
    reference = plugins.reference_to(value)
    if reference is None:
        objects[key] = value
    return {_OBJECT: reference or _label(value)}


def as_own(content: bytes) -> bytes:
    """Notes that this process made a pickle, which it may then load without being told to trust."""
    _own_digests.add(hashlib.sha256(content).digest())
    return content


def from_plain(value: Any, key: str = "", *, pickle_path: Path, trust: bool) -> Any:
    """Restores what `to_plain` converted. It unpickles others' files only with `trust`."""

    def restore(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [restore(item, _join(key, index)) for index, item in enumerate(value)]
        if not isinstance(value, Mapping):
            return value
        if set(value) == {_TUPLE} and isinstance(value[_TUPLE], list):
            return tuple(restore(value[_TUPLE], key))
        if set(value) == {_PATH}:
            return Path(str(value[_PATH]))
        if set(value) != {_OBJECT}:
            return {name: restore(item, _join(key, name)) for name, item in value.items()}
        label = str(value[_OBJECT])
        if trust and key in (objects := _unpickle(pickle_path, trust)):
            return objects[key]
        try:
            return plugins.resolve(label)  # also finds the class in the notebook that defined it
        except InputError as error:
            if key in (objects := _unpickle(pickle_path, trust)):
                return objects[key]
            if not pickle_path.exists():
                raise InputError(f"{key}: {error}") from error
            raise InputError(
                f"{key} is a Python object ({label}) kept in {pickle_path}. Loading it runs code: "
                "if you trust that file, pass trust=True, or --trust on the command line"
            ) from None

    return restore(value, key)


def _unpickle(path: Path, trust: bool) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        return (
            pickle.loads(content)
            if trust or hashlib.sha256(content).digest() in _own_digests
            else {}
        )
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except Exception as error:
        raise InputError(f"cannot load {path}: {describe(error)}") from error


def _label(value: Any) -> str:
    """Returns a text that identifies an object across processes, as far as is possible."""
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', None)}:{value.__qualname__}"
    kind = type(value).__qualname__
    if isinstance(value, functools.partial):
        content = repr(to_plain([value.func, value.args, value.keywords], {})).encode()
    elif hasattr(value, "__array__"):  # arrays and frames
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    elif isinstance(value, set | frozenset):
        content = repr(sorted(map(repr, value))).encode()
    else:
        content = repr(value).encode()
    if b" at 0x" in content:  # an address, which differs in the next process
        return f"instance of {kind}"
    return f"instance of {kind}, {hashlib.sha256(content).hexdigest()[:16]}"


def _join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)
