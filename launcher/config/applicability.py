"""Tests the conditions on a config's fields, so that no setting is ignored in silence.

`facts` are any of `domain`, `observation_space` and `is_resuming`, and None if not known yet.
"""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from a3c.config.schema import Needs, OnlyIf, Section
from launcher.config.schema import Config


def ignored_settings(config: Config, **facts: Any) -> dict[str, str]:
    """Returns the dotted keys that have no effect in this config, each with the reason."""
    return {key: f"it applies only if {unmet.words}" for key, unmet in _unmet(config, facts)}


def ignored_changes(config: Config, **facts: Any) -> list[str]:
    """Returns a warning for each setting that was changed from its default to no effect."""
    ignored = ignored_settings(config, **facts).items()
    return [f"{key} has no effect: {reason}" for key, reason in ignored if config.is_changed(key)]


def refusals(config: Config, **facts: Any) -> list[str]:
    """Returns an error for each changed setting that lacks what it needs."""
    return [
        f"{key} would be ignored, unless {unmet.words}"
        for key, unmet in _unmet(config, facts)
        if isinstance(unmet, Needs) and config.is_changed(key)
    ]


class _NotKnownYet(Exception):
    pass


class _Known(SimpleNamespace):
    """Holds what a condition may read."""

    def __getattr__(self, name: str) -> Any:
        is_fact = name in ("domain", "observation_space", "is_resuming")
        raise _NotKnownYet if is_fact else AttributeError(f"a config has no section {name}")


def _unmet(config: Config, facts: dict[str, Any]) -> Iterator[tuple[str, OnlyIf]]:
    known = _Known(**dict(config), **{k: fact for k, fact in facts.items() if fact is not None})
    for key, condition in _conditions(config):
        with contextlib.suppress(_NotKnownYet):
            if not condition.holds(known):
                yield key, condition


def _conditions(section: Section, prefix: str = "") -> Iterator[tuple[str, OnlyIf]]:
    for name, value in section:
        yield from ((prefix + name, condition) for condition in section.conditions(name))
        if isinstance(value, Section):
            yield from _conditions(value, f"{prefix}{name}.")
