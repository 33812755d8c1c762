"""Measures a task by playing it at random, for the choice of its settings."""

import contextlib
import dataclasses
import time
import warnings
from statistics import fmean

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers import TimeLimit

from a3c.acting import infos
from a3c.actions import ActionLayout
from a3c.errors import InputError, describe
from envs.randomness import private_globals
from envs.vector.wrappers import layers
from launcher.config.schema import EnvSettings
from launcher.domains import environments

_ENOUGH_EPISODES, _ENOUGH_STEPS, _LONGEST_SECS = 20, 5000, 3.0
_SUCCESS_KEYS = ("is_success", "success")


@dataclasses.dataclass(frozen=True)
class Survey:
    """Holds what random play shows of a task. None of it depends on names or units."""

    observation_space: Space
    actions: ActionLayout
    step_secs: float
    episode_steps: float  # on average, or all the steps played if no episode ended
    time_limit: int | None
    has_signal: bool  # whether any two steps had different rewards, or two episodes different ends
    success_key: str | None  # of `info`


def _time_limits(batch: VectorEnv) -> list[int]:
    """Finds those that a factory or a wrapper has added, which no spec shows."""
    wrappers = layers(environments.first_of(batch))
    return [one._max_episode_steps for one in wrappers if type(one) is TimeLimit]


@private_globals(0)
def survey(settings: EnvSettings) -> Survey:
    """Plays up to 20 episodes, 5,000 steps or three seconds."""
    with warnings.catch_warnings(action="ignore"):  # the workers will give them again
        batch = environments.build(settings, 1)
    with contextlib.closing(batch), warnings.catch_warnings(action="ignore"):
        observation_space, action_space = environments.usable_spaces(settings.name, batch)
        layout, rng = ActionLayout(action_space), np.random.default_rng(0)
        resets_late = batch.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP
        rewards, lengths, secs = set[float](), list[int](), list[float]()
        success_key, is_reset, began = None, False, time.monotonic()
        try:
            _, info = batch.reset(seed=0)
            while len(lengths) < _ENOUGH_EPISODES and len(secs) < _ENOUGH_STEPS:
                masks = infos.read_masks(info, layout, np.full(batch.num_envs, not is_reset))
                actions, before = layout.random_actions(masks, rng), time.perf_counter()
                _, earned, terminated, truncated, info = batch.step(actions)
                secs.append(time.perf_counter() - before)
                rewards.update(() if is_reset else earned.tolist())
                is_reset = resets_late and bool((terminated | truncated).any())
                if "episode" in info:
                    lengths.append(int(info["episode"]["l"].max()))
                    last = info if resets_late else info.get("final_info", {})
                    success_key = next((key for key in _SUCCESS_KEYS if key in last), success_key)
                if time.monotonic() - began > _LONGEST_SECS:
                    break
        except Exception as error:
            raise InputError(f"{settings.name} fails in random play: {describe(error)}") from error
        limit = settings.kwargs.get(
            "max_episode_steps", environments.find(settings).max_episode_steps
        )
        limit = min(filter(None, [limit, *_time_limits(batch)]), default=None)
    return Survey(
        observation_space,
        layout,
        step_secs=float(np.median(secs)) / batch.num_envs,
        episode_steps=fmean(lengths or [len(secs)]),
        time_limit=limit if limit and 0 < limit < np.inf else None,
        has_signal=len(rewards) > 1 or len(set(lengths)) > 1,
        success_key=success_key,
    )
