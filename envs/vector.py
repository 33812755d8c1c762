"""A batch of environments, by the fastest means that each kind has."""

import dataclasses
import functools
import inspect
import os
import signal
from collections.abc import Callable
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from envs import old_gym
from envs.atari import is_atari, make_atari
from envs.scores import EpisodeScores
from envs.spawning import leave_to_parent, spawning

Vectorization = Literal["auto", "sync", "subprocess"]


def make_vector_env(
    spec: EnvSpec,
    kwargs: dict[str, Any],
    num_envs: int,
    *,
    vectorization: Vectorization = "auto",
    threads: int = 1,
    render: bool = False,
) -> VectorEnv:
    """`num_envs` environments that report each episode's score in `info["episode"]`.

    "auto" takes the environment's own vector version where it has one, and otherwise steps
    them in turn. With `render`, they are set to draw RGB frames if they can.
    """
    if is_atari(spec):
        if vectorization != "auto":
            raise ValueError("Atari games run in ALE's own threads: leave vectorization at auto")
        return make_atari(spec, kwargs, num_envs, threads)

    native = spec.vector_entry_point and vectorization == "auto" and not spec.additional_wrappers
    creator = _load(spec.vector_entry_point if native else spec.entry_point)
    if render and _draws_frames(creator):
        kwargs = {"render_mode": "rgb_array"} | kwargs
    if native:
        return EpisodeScores(gymnasium.make_vec(spec, num_envs, "vector_entry_point", **kwargs))

    makers = [functools.partial(_make_one, spec, kwargs, os.getpid())] * num_envs
    options: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP, "copy": False}
    if vectorization == "subprocess":
        with spawning():
            return EpisodeScores(AsyncVectorEnv(makers, context="spawn", **options))
    return EpisodeScores(SyncVectorEnv(makers, **options))


def _make_one(spec: EnvSpec, kwargs: dict[str, Any], parent_pid: int) -> gymnasium.Env:
    if os.getpid() != parent_pid:
        leave_to_parent(signal.SIGINT)  # Gymnasium ends its subprocesses with SIGTERM
    creator = _load(spec.entry_point)
    arguments = spec.kwargs | kwargs
    time_limit = arguments.pop("max_episode_steps", None)
    if time_limit is not None and "max_episode_steps" in _parameters(creator):
        arguments["max_episode_steps"] = time_limit
    env = old_gym.adapt(creator(**arguments))
    # Gymnasium then adds the time limit and the wrappers that were registered with the id.
    bare_spec = dataclasses.replace(spec, entry_point=lambda **_: env, kwargs={})
    return gymnasium.make(bare_spec, max_episode_steps=time_limit, disable_env_checker=True)


def _load(entry_point: Any) -> Callable[..., Any]:
    if entry_point is None:
        raise ValueError("it exists only as a vector environment: leave vectorization at auto")
    return entry_point if callable(entry_point) else load_env_creator(entry_point)


def _draws_frames(creator: Callable[..., Any]) -> bool:
    metadata = getattr(creator, "metadata", None)
    modes = metadata.get("render_modes", ()) if isinstance(metadata, dict) else ()
    return "rgb_array" in modes and "render_mode" in _parameters(creator)


def _parameters(creator: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(creator).parameters)
