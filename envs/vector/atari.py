"""Runs Atari games through ALE's native vector environment."""

import inspect
import math
from typing import Any

import numpy as np
from ale_py import ALEInterface, AtariVectorEnv, LoggerMode
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from envs.vector.scores import EpisodeScores

_SET_BY_US = {"num_envs", "autoreset_mode"}
_ONLY_FOR_ONE_GAME = ("mode", "difficulty", "render_mode")


def is_atari(spec: EnvSpec) -> bool:
    return spec.namespace == "ALE"


def make_atari(
    spec: EnvSpec, kwargs: dict[str, Any], num_envs: int, threads: int, step_limit: int | None
) -> VectorEnv:
    """Builds the games from `AtariVectorEnv`'s options. Clipping and lives never affect scores."""
    options: dict[str, Any] = {"num_threads": threads} | spec.kwargs | kwargs
    clip_rewards = options.pop("reward_clipping", True)
    rows = options.pop("crop_rows", None)
    # ALE's own `episodic_life` restarts the game, so no game would be played to its end.
    end_at_lost_life = options.pop("episodic_life", False) | options.pop("life_loss_info", False)
    if steps := options.pop("max_episode_steps", None):
        options["max_num_frames_per_episode"] = steps * options["frameskip"]
    if step_limit:
        own_limit = options.get("max_num_frames_per_episode") or math.inf
        options["max_num_frames_per_episode"] = min(own_limit, step_limit * options["frameskip"])
    if (kind := options.pop("obs_type", None)) in ("rgb", "grayscale"):
        options.setdefault("grayscale", kind == "grayscale")
    if kind and kind != ("grayscale" if options.get("grayscale", True) else "rgb"):
        raise ValueError(f"obs_type {kind!r} is not possible: use rgb or grayscale, and only one")
    _check_options(options)
    ALEInterface.setLoggerMode(LoggerMode.Error)
    games = AtariVectorEnv(
        num_envs=num_envs, autoreset_mode=AutoresetMode.SAME_STEP, reward_clipping=False, **options
    )
    games.metadata = dict(games.metadata)  # ALE writes into the dict that all vector envs share
    VectorEnv.metadata.pop("autoreset_mode", None)
    scored = EpisodeScores(games if rows is None else _CropRows(games, rows))
    return _ClipAndCountLives(scored, clip_rewards, end_at_lost_life)


def _check_options(options: dict[str, Any]) -> None:
    known = inspect.signature(AtariVectorEnv).parameters.keys() - _SET_BY_US
    for name in options.keys() - known:
        if name in _ONLY_FOR_ONE_GAME and options.pop(name) is None:
            continue
        advice = ". Make the game with a function of your own" * (name in _ONLY_FOR_ONE_GAME)
        raise ValueError(f"ALE's vector environment has no option {name}{advice}")


class _CropRows(VectorWrapper):
    """Keeps the rows of each resized frame from `rows[0]` up to `rows[1]`."""

    def __init__(self, env: VectorEnv, rows: Any) -> None:
        super().__init__(env)
        whole = np.zeros(env.observation_space.shape or (), np.uint8)
        match rows:
            case [int(first), int(stop)] if 0 <= first < stop <= whole.shape[2]:
                self._kept = np.s_[:, :, first:stop]
            case _:
                env.close()
                raise ValueError(f"crop_rows should be [first, stop], from 0 to {whole.shape[2]}")
        self.single_observation_space = Box(0, 255, whole[self._kept].shape[1:], np.uint8)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(**arguments)
        return observations[self._kept], info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info["final_obs"] = info["final_obs"][self._kept]
        return observations[self._kept], rewards, terminated, truncated, info


class _ClipAndCountLives(VectorWrapper):
    """Clips rewards, and ends an episode at a lost life, as far as each is asked for."""

    def __init__(self, env: VectorEnv, clip_rewards: bool, end_at_lost_life: bool) -> None:
        super().__init__(env)
        self._clip_rewards = clip_rewards
        self._end_at_lost_life = end_at_lost_life

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(**arguments)
        self._lives = info["lives"]
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if self._clip_rewards:
            rewards = np.clip(rewards, -1, 1)
        if self._end_at_lost_life:
            terminated = terminated | ((info["lives"] < self._lives) & ~truncated)
            self._lives = info["lives"]
        return observations, rewards, terminated, truncated, info
