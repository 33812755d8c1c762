"""Puts a user's wrappers on an environment, and looks through those that it has."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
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


def wrapper_above_score(env: Any) -> Any:
    """Returns the innermost wrapper that records the score or rescales rewards, or None."""
    wrappers = list(layers(env))[:-1]
    return next((one for one in reversed(wrappers) if _names(one) & _ABOVE_THE_SCORE), None)


def warn_of_unsaved_statistics(env: Any) -> None:
    if any("NormalizeObservation" in _names(layer) for layer in layers(env)):
        warnings.warn(
            "NormalizeObservation's statistics are not saved with the weights, so a saved agent "
            "will see other observations. Use policy.normalize_observations instead",
            stacklevel=1,
        )


def _names(layer: Any) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__}
