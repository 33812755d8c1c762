"""Looks through the wrappers that a user has put on an environment."""

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import VectorWrapper

# By name, since Stable-Baselines3 and CleanRL have their own. Others may define the task's reward.
_ABOVE_THE_SCORE = {
    "RecordEpisodeStatistics",
    "Monitor",
    "NormalizeReward",
    "ClipReward",
    "ClipRewardEnv",
}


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
