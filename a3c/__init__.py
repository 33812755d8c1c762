"""Networks, algorithms and shared parameters. Knows Gymnasium's spaces, but no environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from a3c.errors import InputError
from a3c.runtime import import_tensorflow

if TYPE_CHECKING:
    from a3c.acting.agent import Agent, load_agent
    from a3c.algorithms.a3c import A3C
    from a3c.algorithms.base import Algorithm
    from a3c.algorithms.impala import IMPALA
    from a3c.algorithms.ppo import PPO
    from a3c.networks.policy import Policy, PolicyOutput
    from a3c.rollout import Rollout

__all__ = [
    "A3C",
    "IMPALA",
    "PPO",
    "Agent",
    "Algorithm",
    "InputError",
    "Policy",
    "PolicyOutput",
    "Rollout",
    "load_agent",
]

# Imported on first use, so that the launcher can read this package's settings without TensorFlow.
_MODULE_OF = {
    "A3C": "a3c.algorithms.a3c",
    "Agent": "a3c.acting.agent",
    "Algorithm": "a3c.algorithms.base",
    "IMPALA": "a3c.algorithms.impala",
    "PPO": "a3c.algorithms.ppo",
    "Policy": "a3c.networks.policy",
    "PolicyOutput": "a3c.networks.policy",
    "Rollout": "a3c.rollout",
    "load_agent": "a3c.acting.agent",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_tensorflow()
    return getattr(import_module(_MODULE_OF[name]), name)
