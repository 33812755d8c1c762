"""Finds and builds algorithms, networks and other classes: a built-in's just as a user's.

A config gives one as "module:Name", or as the class itself. A built-in is only a short name for a
"module:Name", and adding one takes its file and a line here.
"""

import contextlib
import pkgutil
import re
import sys
from typing import Any, NamedTuple

from a3c.errors import InputError, describe


class Network(NamedTuple):
    """Registers a network, with what a config's check must know without importing Keras."""

    reference: str
    has_encoders: bool = False  # as `policy.encoder`, `policy.core` and their keys describe


# An algorithm's file is imported for its settings, so it takes TensorFlow from `a3c.lazy`.
ALGORITHMS = {
    "a3c": "a3c.algorithms.a3c:A3C",
    "ppo": "a3c.algorithms.ppo:PPO",
    "impala": "a3c.algorithms.impala:IMPALA",
    "dqn": "a3c.algorithms.dqn:DQN",
    "sac": "a3c.algorithms.sac:SAC",
    "td3": "a3c.algorithms.td3:TD3",
    "direct": "a3c.algorithms.direct:Direct",
    "gaz": "a3c.algorithms.gaz:GAZ",
}
NETWORKS = {
    "actor_critic": Network("a3c.networks.policy:ActorCritic", has_encoders=True),
    "attention": Network("a3c.networks.attention:AttentionPolicy"),
    "central_critic": Network("a3c.networks.policy:CentralCritic", has_encoders=True),
    "portfolio": Network("a3c.networks.portfolio:PortfolioPolicy"),
    "soft_actor_critic": Network("a3c.networks.soft_actor_critic:SoftActorCritic", True),
    "trading": Network("a3c.networks.trading:TradingPolicy"),
}

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def is_reference(text: str) -> bool:
    """Returns whether the text has the form "module:Name"."""
    return _REFERENCE.fullmatch(text) is not None


def reference_to(value: Any) -> str | None:
    """Returns the "module:Name" by which any process can import a class or function, or None."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if name is None or module == "__main__" or module not in sys.modules:
        return None
    with contextlib.suppress(AttributeError, ValueError):  # such as for a class inside a function
        if pkgutil.resolve_name(reference := f"{module}:{name}") is value:
            return reference
    return None


def resolve(reference: str) -> Any:
    """Imports and returns what a "module:Name" refers to."""
    try:
        return pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(f"cannot import {reference}: {describe(error)}") from error


def instantiate(key: str, plugin: str | type, base: type, /, *args: Any, **kwargs: Any) -> Any:
    """Builds the subclass of `base` that the setting `key` names."""
    try:
        cls = resolve(plugin) if isinstance(plugin, str) else plugin
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{key}: {plugin} must be a subclass of {base.__name__}")
    try:
        return cls(*args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{key}: cannot build {cls.__name__}: {describe(error)}") from error
