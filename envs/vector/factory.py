"""Builds a batch of environments, by the fastest means that each kind has."""

import dataclasses
import functools
import inspect
import os
import signal
import warnings
from collections.abc import Callable
from typing import Any, Literal

import gymnasium
from ale_py.registration import rom_id_to_name
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, VectorEnv

from envs.problems import ProblemVectorEnv, is_problem
from envs.spawning import STOP_SIGNALS, leave_to_parent
from envs.vector import old_gym
from envs.vector.atari import is_atari, make_atari
from envs.vector.batch_info import InTurnVectorEnv
from envs.vector.scores import EpisodeScores
from envs.vector.subprocesses import SubprocessVectorEnv
from envs.vector.two_player import TwoPlayerVectorEnv, has_players

Vectorization = Literal["auto", "sync", "subprocess"]


def make_vector_env(
    spec: EnvSpec,
    kwargs: dict[str, Any],
    num_envs: int,
    *,
    vectorization: Vectorization = "auto",
    threads: int = 1,
    render: bool = False,
    step_limit: int | None = None,
) -> VectorEnv:
    """Returns `num_envs` environments that report each episode's score in `info["episode"]`.

    "auto" takes the environment's own vector version where it has one, and otherwise steps them in
    turn. With `render`, they are set to draw RGB frames if they can. `step_limit` cuts off episodes
    that nothing else ends; native vector ones, Atari apart, must see to that. Of a two-player game,
    each seat counts as an environment.
    """
    if is_atari(spec):
        if vectorization != "auto":
            raise ValueError("Atari games run in ALE's own threads: leave vectorization at auto")
        return make_atari(spec, kwargs, num_envs, threads, step_limit)

    if spec.entry_point == "ale_py.env:AtariEnv":
        name = rom_id_to_name(spec.kwargs["game"])
        warnings.warn(
            f"{spec.id} gives raw, single frames. Did you mean ALE/{name}-v5?", stacklevel=1
        )

    native = spec.vector_entry_point and vectorization == "auto" and not spec.additional_wrappers
    creator = _load(spec.vector_entry_point if native else spec.entry_point)
    if is_problem(creator):
        if vectorization != "auto":
            raise ValueError("a planning problem is already a batch: leave vectorization at auto")
        return EpisodeScores(ProblemVectorEnv(creator(**(spec.kwargs | kwargs)), num_envs))
    if render and _draws_frames(creator):
        kwargs = {"render_mode": "rgb_array"} | kwargs
    if native:
        return EpisodeScores(gymnasium.make_vec(spec, num_envs, "vector_entry_point", **kwargs))

    makers = [functools.partial(_make_one, spec, kwargs, step_limit, os.getpid())] * num_envs
    options: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP, "copy": False}
    batch = SubprocessVectorEnv if vectorization == "subprocess" else InTurnVectorEnv
    try:
        return EpisodeScores(batch(makers, **options))
    except _HasPlayers:
        if vectorization == "subprocess":
            raise ValueError("games are played in turn: for more processes, use actors") from None
    arguments, time_limit = _with_time_limit(creator, spec.kwargs | kwargs)
    limit = min(filter(None, (time_limit, step_limit)), default=None)
    make_game = functools.partial(creator, **arguments)
    return EpisodeScores(TwoPlayerVectorEnv(make_game, num_envs, limit))


class _HasPlayers(Exception):
    """Signals that a factory made a game of several players, which is known only afterwards."""


def _make_one(
    spec: EnvSpec, kwargs: dict[str, Any], step_limit: int | None, parent_pid: int
) -> gymnasium.Env:
    if os.getpid() != parent_pid:
        leave_to_parent(*STOP_SIGNALS - {signal.SIGTERM})  # Gymnasium ends it with SIGTERM
    creator = _load(spec.entry_point)
    arguments, time_limit = _with_time_limit(creator, spec.kwargs | kwargs)
    env = creator(**arguments)
    if has_players(env):
        env.close()
        raise _HasPlayers
    env = old_gym.adapt(env)
    # Gymnasium then adds the time limit and the wrappers that were registered with the id.
    bare_spec = dataclasses.replace(spec, entry_point=lambda **_: env, kwargs={})
    made = gymnasium.make(bare_spec, max_episode_steps=time_limit, disable_env_checker=True)
    return gymnasium.wrappers.TimeLimit(made, step_limit) if step_limit else made


def _with_time_limit(
    creator: Callable[..., Any], arguments: dict[str, Any]
) -> tuple[dict[str, Any], int | None]:
    """Returns the arguments for `creator`, and `max_episode_steps`, which it need not take."""
    name = "max_episode_steps"
    others = {key: value for key, value in arguments.items() if key != name}
    is_taken = arguments.get(name) is not None and name in _parameters(creator)
    return arguments if is_taken else others, arguments.get(name)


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
