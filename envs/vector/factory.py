"""Builds a batch of environments, by the fastest means that each kind has."""

import contextlib
import dataclasses
import functools
import inspect
import math
import numbers
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import gymnasium
from ale_py.registration import rom_id_to_name
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from envs.lookup import load_creator
from envs.problems import ProblemVectorEnv, is_problem
from envs.vector import env_pool, old_gym
from envs.vector.atari import is_atari, make_atari
from envs.vector.closing import close_all
from envs.vector.contract import CheckedEnv, CheckedVectorEnv
from envs.vector.games import GameVectorEnv, has_players
from envs.vector.in_turn import InTurnVectorEnv
from envs.vector.normalizers import skip_normalizers
from envs.vector.scores import EpisodeScore, EpisodeScores
from envs.vector.subprocesses import SubprocessVectorEnv
from envs.vector.wrappers import INSTEAD_OF_VEC_NORMALIZE, Wrapper, apply_wrappers, layers, skip

Vectorization = Literal["auto", "sync", "subprocess"]
_TIME_LIMIT = "max_episode_steps"
_NEVER = 2**31 - 1  # steps, for an environment that must be given some limit


def make_vector_env(
    spec: EnvSpec,
    kwargs: dict[str, Any],
    num_envs: int,
    *,
    wrappers: Sequence[Wrapper] = (),
    vectorization: Vectorization = "auto",
    threads: int = 1,
    render: bool = False,
    step_limit: int | None = None,
    skipped: Collection[str] = (),
    cooperative: bool = False,
    observes_state: bool = False,
) -> VectorEnv:
    """Returns `num_envs` environments that report each episode's score in `info["episode"]`.

    "auto" takes the environment's own vector version where it has one, and otherwise steps them in
    turn, as it also does to put `wrappers` around each. With `render`, the first is set to draw
    RGB frames if it can. `step_limit` cuts off episodes that nothing else ends; see
    `can_limit_steps`. `skipped` names wrappers for `skip_normalizers`. Of a game, each seat
    counts as an environment, and the last two arguments are `GameVectorEnv`'s.
    """
    if _TIME_LIMIT in kwargs:
        spec, kwargs = _set_time_limit(spec, kwargs, _is_native(spec, vectorization, wrappers))
    if is_atari(spec):
        if vectorization != "auto":
            raise ValueError("Atari games run in ALE's own threads: leave vectorization at auto")
        if wrappers:
            raise ValueError(
                "Atari games run as one batch, and env.kwargs set their preprocessing. For "
                f"wrappers, use the id ale_py:AtariEnv with the kwarg game: {spec.kwargs['game']}"
            )
        return make_atari(spec, kwargs, num_envs, threads, step_limit)

    if spec.entry_point == "ale_py.env:AtariEnv" and not wrappers:
        name = rom_id_to_name(spec.kwargs["game"])
        warnings.warn(
            f"{spec.id} gives raw, single frames. Did you mean ALE/{name}-v5?", stacklevel=1
        )

    native = _is_native(spec, vectorization, wrappers)
    if not (native or spec.entry_point):
        advice = "wrappers go around single ones" if wrappers else "leave vectorization at auto"
        raise ValueError(f"it exists only as a vector environment: {advice}")
    creator = load_creator(spec.vector_entry_point if native else spec.entry_point)
    if is_problem(creator):
        if vectorization != "auto":
            raise ValueError("a planning problem is already a batch: leave vectorization at auto")
        if wrappers:
            raise ValueError("a planning problem is already a batch, and takes no wrappers")
        return EpisodeScores(ProblemVectorEnv(creator(**(spec.kwargs | kwargs)), num_envs))
    undrawn = kwargs
    if render and _draws_frames(creator, None if native else spec.kwargs | kwargs):
        kwargs = {"render_mode": "rgb_array"} | kwargs
    if native:
        kwargs = kwargs | _native_step_limit(spec, creator, kwargs, step_limit)
        made = _make_batch(spec, creator, kwargs, num_envs)
        if skipped:
            skip_normalizers(made, skipped)
        return EpisodeScores(CheckedVectorEnv(made))

    make = functools.partial(_make_one, spec, kwargs, wrappers, skipped, step_limit)
    options: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP, "copy": False}
    try:
        if vectorization == "subprocess":
            return SubprocessVectorEnv(make, num_envs, **options)
        # Only the first is drawn, and the mode alone makes a step of LunarLander ten times slower.
        others = functools.partial(_make_one, spec, undrawn, wrappers, skipped, step_limit)
        return InTurnVectorEnv([make, *[others] * (num_envs - 1)], **options)
    except _IsBatch:
        return make_vector_env(
            dataclasses.replace(spec, entry_point=None, vector_entry_point=creator),
            kwargs,
            num_envs,
            wrappers=wrappers,
            vectorization=vectorization,
            step_limit=step_limit,
            skipped=skipped,
        )
    except _HasPlayers:
        if vectorization == "subprocess":
            raise ValueError("games are played in turn: for more processes, use actors") from None
    arguments, time_limit = _with_time_limit(creator, spec.kwargs | kwargs)
    limit = min(filter(None, (time_limit, step_limit)), default=None)

    def make_game() -> Any:
        return apply_wrappers(creator(**arguments), wrappers)

    return GameVectorEnv(
        make_game, num_envs, limit, cooperative=cooperative, observes_state=observes_state
    )


def can_limit_steps(spec: EnvSpec, vectorization: Vectorization, wrappers: Sequence[Any]) -> bool:
    """Says whether `step_limit` works. A native batch must take `max_episode_steps` for that."""
    if is_atari(spec) or not _is_native(spec, vectorization, wrappers):
        return True
    return _TIME_LIMIT in _parameters(load_creator(spec.vector_entry_point))


def _is_native(spec: EnvSpec, vectorization: Vectorization, wrappers: Sequence[Any]) -> bool:
    is_wrapped = wrappers or spec.additional_wrappers
    return bool(spec.vector_entry_point and vectorization == "auto" and not is_wrapped)


def _set_time_limit(
    spec: EnvSpec, kwargs: dict[str, Any], is_native: bool
) -> tuple[EnvSpec, dict[str, Any]]:
    """Checks `max_episode_steps`. For -1 or None, it also lifts the environment's own limit."""
    limit, others = kwargs[_TIME_LIMIT], _without_time_limit(kwargs)
    if limit not in (None, -1, math.inf):
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or limit < 1 or limit % 1:
            raise ValueError(
                f"{_TIME_LIMIT} should be a number of steps, or -1 for no limit, and not {limit!r}"
            )
        return spec, others | {_TIME_LIMIT: math.floor(limit)}
    creator = load_creator(spec.vector_entry_point if is_native else spec.entry_point)
    if parameter := creator and _parameters(creator).get(_TIME_LIMIT):
        needs_limit = is_native or parameter.default not in (None, -1)
    else:
        needs_limit = is_native and bool(spec.max_episode_steps)  # taken among its **kwargs
    registered = None if is_native else _NEVER
    spec = dataclasses.replace(
        spec, max_episode_steps=registered, kwargs=_without_time_limit(spec.kwargs)
    )
    return spec, others | ({_TIME_LIMIT: _NEVER} if needs_limit else {})


def _without_time_limit(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if key != _TIME_LIMIT}


def _native_step_limit(
    spec: EnvSpec, creator: Callable[..., Any], kwargs: dict[str, Any], step_limit: int | None
) -> dict[str, int]:
    """Returns the argument that lowers a native batch's own time limit, if that is needed."""
    if not (step_limit and (parameter := _parameters(creator).get(_TIME_LIMIT))):
        return {}
    own = (spec.kwargs | kwargs).get(_TIME_LIMIT, spec.max_episode_steps or parameter.default)
    return {_TIME_LIMIT: step_limit} if isinstance(own, int | float) and step_limit < own else {}


class _HasPlayers(Exception):
    """Signals that a factory made a game of several players, which is known only afterwards."""


class _IsBatch(Exception):
    """Signals that a factory made a batch, and passes on arguments such as `num_envs`."""


def _make_batch(
    spec: EnvSpec, creator: Callable[..., Any], kwargs: dict[str, Any], num_envs: int
) -> VectorEnv:
    if "num_envs" in kwargs:
        raise ValueError("leave num_envs out of its arguments, and set cluster.num_envs")

    def create(**arguments: Any) -> VectorEnv:
        made = creator(**arguments)
        if not (isinstance(made, VectorEnv) and made.num_envs == num_envs):
            close_all([made])
            found = f"{getattr(made, 'num_envs', 1)} in a {type(made).__name__}"
            raise ValueError(f"num_envs asks for a VectorEnv of {num_envs}, and it returns {found}")
        return env_pool.adapt(made)

    checked = dataclasses.replace(spec, vector_entry_point=create)
    return gymnasium.make_vec(checked, num_envs, "vector_entry_point", **kwargs)


def _make_one(
    spec: EnvSpec,
    kwargs: dict[str, Any],
    wrappers: Sequence[Wrapper],
    skipped: Collection[str],
    step_limit: int | None,
) -> gymnasium.Env:
    creator = load_creator(spec.entry_point)
    arguments, time_limit = _with_time_limit(creator, spec.kwargs | kwargs)
    env = creator(**arguments)
    if has_players(env):
        close_all([env])
        raise _HasPlayers
    if isinstance(env, VectorEnv) or hasattr(env, "step_wait"):  # as Stable-Baselines3's have
        close_all([env])
        if isinstance(env, VectorEnv) and _passes_on_arguments(creator):
            raise _IsBatch
        advice = f". {INSTEAD_OF_VEC_NORMALIZE}" * (type(env).__name__ == "VecNormalize")
        raise ValueError(
            "it returns a batch. Return one environment, or take the argument num_envs and return "
            f"a Gymnasium VectorEnv of that many{advice}"
        )
    if spec.max_episode_steps == _NEVER:  # a factory may have added a limit, by `gymnasium.make`
        for layer in layers(env):
            if type(layer) is gymnasium.wrappers.TimeLimit:
                skip(layer)
    env = old_gym.adapt(env)
    # Gymnasium then adds the time limit and the wrappers that were registered with the id.
    bare_spec = dataclasses.replace(
        spec, entry_point=lambda **_: env, kwargs={}, order_enforce=False
    )
    made = gymnasium.make(bare_spec, max_episode_steps=time_limit, disable_env_checker=True)
    made = apply_wrappers(made, wrappers)
    if skipped:
        skip_normalizers(made, skipped)
    if step_limit:
        made = gymnasium.wrappers.TimeLimit(made, step_limit)
    return EpisodeScore(CheckedEnv(made))


def _with_time_limit(
    creator: Callable[..., Any], arguments: dict[str, Any]
) -> tuple[dict[str, Any], int | None]:
    """Returns the arguments for `creator`, and `max_episode_steps`, which it need not take."""
    is_taken = arguments.get(_TIME_LIMIT) is not None and _TIME_LIMIT in _parameters(creator)
    return arguments if is_taken else _without_time_limit(arguments), arguments.get(_TIME_LIMIT)


def _draws_frames(creator: Callable[..., Any], trial_arguments: dict[str, Any] | None) -> bool:
    """Asks a class's metadata. A function or a wrapper has none, so one is built as a trial."""
    parameters, metadata = _parameters(creator), getattr(creator, "metadata", None)
    is_taken = "render_mode" in parameters
    if isinstance(metadata, dict) and (is_taken or not _lists_frames(metadata)):
        return _lists_frames(metadata)
    if trial_arguments is None or not (is_taken or _passes_on_arguments(creator)):
        return is_taken
    arguments, _ = _with_time_limit(creator, {"render_mode": "rgb_array"} | trial_arguments)
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        close_all([env := creator(**arguments)])
        return env.render_mode == "rgb_array" and _lists_frames(env.metadata)
    return False


def _lists_frames(metadata: Mapping[str, Any]) -> bool:
    return "rgb_array" in metadata.get("render_modes", ())


def _passes_on_arguments(creator: Callable[..., Any]) -> bool:
    return any(one.kind is one.VAR_KEYWORD for one in _parameters(creator).values())


def _parameters(creator: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(creator).parameters
