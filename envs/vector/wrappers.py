"""Puts a user's wrappers on an environment, and looks through those that it has."""

import copy
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorWrapper

from envs.vector.closing import close_all

# By name, since Stable-Baselines3 and CleanRL have their own. Others may define the task's reward.
_ABOVE_THE_SCORE = {
    "RecordEpisodeStatistics",
    "Monitor",
    "NormalizeReward",
    "ClipReward",
    "ClipRewardEnv",
}
# A user's own normaliser of rewards has such a name, and an attribute with such a name.
_SCALES_REWARDS = re.compile(r"(?=.*(Reward|Return))(?=.*(Norm|Scal|Standardi))")
_RUNNING = re.compile(r"(\b|_)(rms|running|var|m2)(\b|_)")
INSTEAD_OF_VEC_NORMALIZE = (
    "In place of VecNormalize, set policy.normalize_observations and trainer.normalize_returns"
)


class Wrapper(NamedTuple):
    """Holds a class or function that takes an environment first, and its other arguments."""

    creator: Callable[..., Any]
    arguments: Mapping[str, Any] = {}

    @property
    def name(self) -> str:
        return getattr(self.creator, "__name__", type(self.creator).__name__)


class WrapperError(Exception):
    """Names a wrapper that could not be applied. Its cause says why."""


def apply_wrappers(env: Any, wrappers: Iterable[Wrapper]) -> Any:
    """Wraps an environment or a game, from the innermost wrapper. A failure closes it."""
    for wrapper in wrappers:
        try:
            if wrapper.name == "VecNormalize":
                raise TypeError(f"it wraps a batch. {INSTEAD_OF_VEC_NORMALIZE}")
            if VectorWrapper in getattr(wrapper.creator, "__mro__", ()):
                raise TypeError("it wraps a batch. Use its version for a single environment")
            wrapped = wrapper.creator(env, **wrapper.arguments)
            if not hasattr(wrapped, "step"):
                raise TypeError(f"it returned {type(wrapped).__name__}, and not an environment")
        except Exception as error:
            close_all([env])
            raise WrapperError(wrapper.name) from error
        env = wrapped
    return env


def layers(env: Any) -> Iterator[Any]:
    """Yields each wrapper from the outermost, and then the bare environment."""
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env


def owner_of(env: Any, name: str) -> Any:
    """Returns the outermost layer that has an attribute, or raises `AttributeError`."""
    own = []
    for layer in _layers_of_any_kind(env):
        own += [key for key in getattr(layer, "__dict__", ()) if not key.startswith("_")]
        if inspect.getattr_static(layer, name, inspect) is not inspect:
            return layer
    hints = "".join(f"; did you mean {close}?" for close in get_close_matches(name, own, n=1))
    raise AttributeError(f"the environment has no attribute {name}{hints}")


def set_on_layers(env: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        setattr(owner_of(env, name), name, copy.deepcopy(value))


def _layers_of_any_kind(env: Any) -> Iterator[Any]:
    """Also looks inside PettingZoo's wrappers, and our own for the old API."""
    while env is not None:
        yield env
        members = getattr(env, "__dict__", {})
        env = members.get("env", members.get("aec_env", members.get("_env")))


def skip(wrapper: Any) -> None:
    """Makes a wrapper pass `reset` and `step` straight on. Its spaces stay as it declares them."""
    wrapper.reset = lambda **arguments: wrapper.env.reset(**arguments)
    wrapper.step = lambda action: wrapper.env.step(action)


def wrapper_above_score(env: Any) -> Any:
    """Returns the innermost wrapper that records the score or rescales rewards, or None."""
    wrappers = list(layers(env))[:-1]
    return next(filter(_is_above_score, reversed(wrappers)), None)


def _is_above_score(wrapper: Any) -> bool:
    names = {kind.__name__ for kind in type(wrapper).__mro__}
    # Above running statistics, each evaluation would be on a scale of its own.
    learns = any(map(_SCALES_REWARDS.match, names)) and any(map(_RUNNING.search, vars(wrapper)))
    return learns or bool(names & _ABOVE_THE_SCORE)
