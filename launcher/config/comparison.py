"""Says how two configs differ, for resuming a run or a series and for joining a cluster."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from a3c.config.schema import Section

_UNSET = "unset"
_DATA_SOURCE = ("env.kwargs.data", "env.kwargs.data_options")


def describe_changes(
    stored: Mapping[str, Any],
    current: Mapping[str, Any],
    config: Section | None = None,
    *,
    ignored: Iterable[str] = (),
    wording: str = "was {} and is now {}",
) -> list[str]:
    """Returns a line for each key in which two configs differ. Both are plain data.

    `data_digest` identifies the environment's data, so where it is known, the data may come from
    anywhere. A stored digest of None matches any, and then the data's source must be the same.

    Args:
        config: What `current` was made from. With it, a key that `stored` lacks is taken to have
            its default.
        ignored: Dotted keys that may differ, with everything under them.
        wording: A template for the stored value and the current one.
    """
    free = [*ignored, *(_missing_defaults(stored, config) if config else ())]
    free += _DATA_SOURCE if stored.get("data_digest") else ["data_digest"]
    return [
        "env.kwargs.data holds other prices"
        if key == "data_digest"
        else f"{key} {wording.format(reprlib.repr(old), reprlib.repr(new))}"
        for key, old, new in _differences(stored, current)
        if not any(f"{key}.".startswith(f"{name}.") for name in free)
    ]


def _missing_defaults(stored: Mapping[str, Any], section: Section) -> Iterator[str]:
    """Yields the dotted keys that `stored` lacks and that have their defaults in `section`."""
    for name, value in section:
        if name not in stored:
            if value == type(section).model_fields[name].default:
                yield name
        elif isinstance(value, Section) and isinstance(stored[name], dict):
            yield from (f"{name}.{key}" for key in _missing_defaults(stored[name], value))


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            inner = f"{key}.{name}" if key else name
            yield from _differences(old.get(name, _UNSET), new.get(name, _UNSET), inner)
    elif old != new and repr(old) != repr(new):  # NaN differs from itself
        yield key, old, new
