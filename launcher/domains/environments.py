"""From a config's `env` section to environments, with errors in the config's terms."""

import contextlib
import warnings
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from a3c.errors import InputError, describe
from a3c.spaces import check_spaces, to_data
from envs.lookup import UnknownEnvironment, find_spec
from envs.vector.factory import make_vector_env
from launcher.config.schema import Config, EnvSettings
from launcher.trading import domain

_MAX_EVALUATION_ENVS = 32
_SEED_RANGE = 2**29  # ALE takes 32-bit seeds
TEST_SEED = 3 * _SEED_RANGE  # beyond all others, and the same for every run


def find(settings: EnvSettings) -> EnvSpec:
    try:
        return find_spec(settings.id)
    except UnknownEnvironment as error:
        raise InputError(f"env.id: {error}") from None
    except Exception as error:
        raise InputError(f"env.id: cannot import {settings.name}: {describe(error)}") from error


def build(settings: EnvSettings, num_envs: int, **options: Any) -> VectorEnv:
    """`options` are those of `make_vector_env`."""
    spec = find(settings)
    try:
        return make_vector_env(
            spec,
            settings.kwargs,
            num_envs,
            vectorization=settings.vectorization,
            **options,
        )
    except Exception as error:
        raise InputError(f"env: cannot build {settings.name}: {describe(error)}") from error


def build_for_evaluation(settings: EnvSettings, episodes: int, **options: Any) -> VectorEnv:
    return build(settings, min(episodes, _MAX_EVALUATION_ENVS), **options)


def check_same_spaces(name: str, now: tuple[Space, Space], trained: tuple[Space, Space]) -> None:
    for has, had in zip(now, trained, strict=True):
        if to_data(has) != to_data(had):
            raise InputError(f"{name} now has {has}, but was trained with {had}")


def probe_all_spaces(config: Config, env: domain.PreparedEnv) -> tuple[Space, Space]:
    """Those of training, which the evaluator's environment must share."""
    spaces = probe_spaces(env.for_workers, config)
    if env.for_evaluator and not config.trainer.PLANS:  # a planner takes any size
        try:
            check_same_spaces(config.env.name, probe_spaces(env.for_evaluator, config), spaces)
        except InputError as error:
            raise InputError(f"evaluation.env_kwargs: {error}") from None
    return spaces


def probe_spaces(settings: EnvSettings, config: Config) -> tuple[Space, Space]:
    """Builds one environment, so that a bad one is refused before any process starts."""
    if settings.vectorization == "subprocess":
        settings = settings.model_copy(update={"vectorization": "sync"})
    # The workers will give the same warnings again, into the log.
    with warnings.catch_warnings(action="ignore"), contextlib.closing(build(settings, 1)) as env:
        observation_space, action_space = env.single_observation_space, env.single_action_space
        domain.check_split_is_chosen(env, settings.name)
        is_two_player = env.metadata.get("players") == 2
    if config.self_play and not is_two_player:
        raise InputError(f"self_play would be ignored: {settings.name} is no game of two players")
    if is_two_player and config.cluster.num_envs % 2:
        raise InputError("cluster.num_envs must be even: it counts seats, and a game has two")
    try:
        check_spaces(observation_space, action_space)
    except InputError as error:
        raise InputError(f"{settings.name} has an {error}") from None
    return observation_space, action_space


def training_seed(seed: int, start_step: int, first_env: int, attempt: int = 0) -> int:
    """Consecutive over all workers' environments. They change on resuming, and on a restart."""
    return _draw([seed, start_step, attempt]) + first_env


def evaluation_seed(seed: int) -> int:
    """From a range that training never uses."""
    return 2 * _SEED_RANGE + _draw([seed])


def evaluator_seed(seed: int) -> int:
    """Not that of `evaluate`, whose score would be flattered by episodes that chose the weights."""
    return 2 * _SEED_RANGE + _draw([seed, 1])


def _draw(entropy: list[int]) -> int:
    return int(np.random.default_rng(entropy).integers(_SEED_RANGE))
