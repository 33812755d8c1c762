"""Finds and skips wrappers that learn statistics of the observations, which no checkpoint holds.

They are known by their behaviour, so that a user's own counts, and one with frozen statistics does
not. A copy of each likely wrapper is played over made-up observations. The environment never steps.
"""

import copy
import re
import types
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorObservationWrapper, VectorWrapper

from envs.randomness import private_globals
from envs.vector.wrappers import layers, skip

_STEPS = 32  # of a made-up episode
# In the name of a class or an attribute, these suggest running statistics.
_STATISTIC = re.compile(r"(?i)norm|standardi|running|mean|avg|rms|std|stats|(\b|_)(var|mu)(\b|_)")
_NOT_OF_OBSERVATIONS = re.compile(r"(?i)^(?!.*obs).*(reward|return|episode|score)")
_RECORDER = re.compile(r"(?i)path|file|dir(\b|_)|log|record|url")
_LIBRARIES = re.compile(r"gymnasium\.|envs\.vector\.|a3c\.")


class UnsavedStatistics(ValueError):
    """Says why the network cannot take the place of something that learns statistics."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}, so a saved agent would see other observations than in training. Remove "
            "that normalisation, and set policy.normalize_observations: true. If it is part of the "
            "task, set env.skipped_wrappers: []"
        )


def skip_normalizers(env: Any, names: Collection[str] | None = None) -> list[str]:
    """Makes each wrapper that learns statistics pass observations on as they are, and names them.

    A wrapper that clips the result is skipped too, since its bounds would not suit raw numbers.

    Args:
        env: An environment or a batch, which is changed in place.
        names: The classes to consider. By default, all are.

    Raises:
        UnsavedStatistics: Normalising in the network would not have the same effect.
    """
    skipped = []
    for layer, above in list(_stack(env)):
        name = type(layer).__name__
        if _hides_statistics(layer):
            raise UnsavedStatistics(f"{name} keeps running statistics that cannot be saved")
        if not ((names is None or name in names) and _learns(layer)):
            continue
        if not _only_rescales(layer):
            raise UnsavedStatistics(f"{name} learns from earlier episodes, which cannot be saved")
        for outer, inner in above:
            if _may_change_observations(outer) and not _is_affine(outer, inner):
                if not _only_clips(outer, inner):
                    raise UnsavedStatistics(
                        f"{name}'s statistics cannot be saved below {type(outer).__name__}"
                    )
                skip(outer)
        skip(layer)
        skipped.append(name)
    return list(dict.fromkeys(skipped))


def find_normalizers(env: Any) -> list[str]:
    """Names whatever learns statistics of the observations, in an environment or a batch."""
    found = (layer for layer, _ in _stack(env) if _hides_statistics(layer) or _learns(layer))
    return list(dict.fromkeys(type(layer).__name__ for layer in found))


def _stack(env: Any, above: tuple[Any, ...] = ()) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yields each layer, also of environments that one holds, with the (outer, inner) above it."""
    yield env, above
    for inner in [env.env] if _is_wrapper(env) else _held_by(env):
        if inner is not env and not any(inner is outer for outer, _ in above):
            yield from _stack(inner, ((env, inner), *above))


def _held_by(env: Any) -> list[Any]:
    attributes = getattr(env, "__dict__", {}).values()
    members = (one for at in attributes for one in (at if type(at) in (list, tuple) else [at]))
    return [one for one in members if hasattr(type(one), "step") and hasattr(type(one), "reset")]


def _is_wrapper(layer: Any) -> bool:
    return isinstance(layer, gymnasium.Wrapper | VectorWrapper)


def _is_observation_wrapper(layer: Any) -> bool:
    return isinstance(layer, gymnasium.ObservationWrapper | VectorObservationWrapper)


def _hides_statistics(layer: Any) -> bool:
    """Says whether it has them, by their usual name, where they cannot be skipped."""
    if isinstance(layer, AsyncVectorEnv):
        return any(layer.call("has_wrapper_attr", "obs_rms"))
    if getattr(layer, "__dict__", {}).get("obs_rms") is None:
        return False
    return not _is_wrapper(layer) or (
        _may_change_observations(layer) and not _play(layer, layer.env)
    )


def _may_change_observations(layer: Any) -> bool:
    is_batch = isinstance(layer, VectorEnv) and not _is_wrapper(layer)
    is_own = not (is_batch or _LIBRARIES.match(type(layer).__module__))
    is_skipped = "step" in getattr(layer, "__dict__", ())
    return (is_own or _is_observation_wrapper(layer)) and not is_skipped


def _might_learn(layer: Any) -> bool:
    """Says whether a wrapper is worth playing, since even a copy's steps may have side effects."""
    if not (_is_wrapper(layer) and _may_change_observations(layer)):
        return False
    names = [type(layer).__name__, *vars(layer)]
    if _LIBRARIES.match(type(layer).__module__):
        return names[0] in ("NormalizeObservation", "TransformObservation")
    if any(_STATISTIC.search(name) and not _NOT_OF_OBSERVATIONS.match(name) for name in names):
        return True
    return _is_observation_wrapper(layer) and not any(map(_RECORDER.search, names))


def _learns(layer: Any) -> bool:
    """Says whether the observations of one episode have a lasting effect on those of the next."""
    if not _might_learn(layer):
        return False
    # The last shift undoes the one before, in any state that copies share, such as a closure's.
    first, again, shifted, _ = (_play(layer, layer.env, earlier=shift) for shift in (0, 0, 2, -2))
    if not (first and again and shifted):
        return False
    late, change = slice(_STEPS // 2, None), shifted.seen - again.seen
    noise, effect = np.abs(again.seen - first.seen), np.abs(change)
    if change[late].mean() > 0.9 * effect[late].mean():
        return False  # a history or a filter repeats what it saw, where statistics offset it
    return effect[late].mean() > max(3 * noise[late].mean(), 0.15 * effect[:4].mean())


def _only_rescales(wrapper: Any) -> bool:
    played = _play(wrapper, wrapper.env, earlier=0)
    if not (played and played.is_otherwise_unchanged):
        return False
    given, seen = (rows - rows.mean(axis=0) for rows in (played.given, played.seen))
    norms = np.linalg.norm(given, axis=0) * np.linalg.norm(seen, axis=0)
    return bool(((given * seen).sum(axis=0) > 0.8 * norms).all())  # each number's correlation


def _only_clips(layer: Any, inner: Any) -> bool:
    played = _play(layer, inner)
    if not (_is_wrapper(layer) and played and played.is_otherwise_unchanged):
        return False
    return np.allclose(played.seen, played.given)


def _is_affine(layer: Any, inner: Any) -> bool:
    """Says whether it only copies, stacks or scales, so that normalising can as well follow it."""
    # Each has another seed, since noise would be of another size beside raw numbers.
    zero, small, large = (_play(layer, inner, scale=size, seed=size) for size in (0, 1, 1000))
    if not (zero and small and large):
        return True  # one that needs the real environment usually only records
    return np.allclose((large.seen - zero.seen) / 1000, small.seen - zero.seen, atol=1e-3)


class _Played(NamedTuple):
    given: np.ndarray  # [steps, numbers] from below
    seen: np.ndarray  # [steps, numbers] from above
    is_otherwise_unchanged: bool  # in shapes, actions, rewards, flags and info


def _play(
    layer: Any, inner: Any, *, scale: float = 1, earlier: float | None = None, seed: int = 0
) -> _Played | None:
    """Plays a copy of `layer` over numbers within ±`scale`, or returns None if that fails.

    With `earlier`, it first plays an episode whose numbers are shifted by that much. `seed` decides
    the wrapper's own randomness.
    """
    with warnings.catch_warnings(action="ignore"), suppress(Exception), _seeded(inner, seed) as rng:
        script = _Script(inner, scale, rng)
        twin = _copy_onto(script, layer, inner)
        (actions := copy.deepcopy(layer.action_space)).seed(0)
        action = actions.sample()
        for script.shift in [0] if earlier is None else [earlier, 0]:
            twin.reset()
            script.given.clear()
            steps = [copy.deepcopy(twin.step(action)) for _ in range(_STEPS)]
        given, seen = np.array(script.given), np.array([_numbers(step[0]) for step in steps])
        is_unchanged = (
            given.shape == seen.shape
            and layer.observation_space.shape == inner.observation_space.shape
            and np.array_equal(_numbers(action), _numbers(script.action))
            and all(np.array_equal(step[1:4], script.outcome) and not step[4] for step in steps)
        )
        return _Played(given, seen, is_unchanged)
    return None


@contextmanager
def _seeded(env: Any, seed: int) -> Iterator[np.random.Generator]:
    """Lends the bare environment a new generator, and seeds the global ones, for a while."""
    # A batch's generator cannot be set, so a spare environment takes its place.
    bare: gymnasium.Env = env.unwrapped if isinstance(env, gymnasium.Env) else gymnasium.Env()
    own, bare.np_random = bare.np_random, np.random.default_rng([seed, 1])
    try:
        with private_globals(seed):
            yield bare.np_random
    finally:
        bare.np_random = own


def _copy_onto(script: "_Script", layer: Any, inner: Any) -> Any:
    """Copies a layer, with `script` for `inner`, and a dummy for any file, lock or connection."""
    copies = {id(one): one for one in layers(inner)} | {id(inner): script}
    twin = copies[id(layer)] = object.__new__(type(layer))
    for name, value in vars(layer).items():
        vars(twin)[name] = mock.MagicMock()
        if isinstance(value, np.random.Generator):
            vars(twin)[name] = script.np_random
        elif not _is_method_of_builtin(value):  # which a copy would share, such as `file.write`
            with suppress(Exception):
                vars(twin)[name] = copy.deepcopy(value, dict(copies))
    return twin


def _is_method_of_builtin(value: Any) -> bool:
    is_builtin = isinstance(value, types.BuiltinMethodType)
    return is_builtin and not isinstance(value.__self__, types.ModuleType)


class _Script:
    """Stands in for an environment, and makes up its observations."""

    def __init__(self, env: Any, scale: float, np_random: np.random.Generator) -> None:
        self._env, self._scale, self._rng = env, scale, np.random.default_rng(0)
        self.np_random = np_random  # for the wrapper
        self.shift, self.given = 0.0, list[np.ndarray]()
        self.outcome: Any = 100.0, False, False
        if isinstance(env, VectorEnv):
            self.outcome = tuple(np.full(env.num_envs, part) for part in self.outcome)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def close(self) -> None:
        """Leaves the real environment open, should a discarded copy close what it wraps."""

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self._make_up(self._env.observation_space), {}

    def step(self, action: Any) -> tuple[Any, ...]:
        self.action, observation = action, self._make_up(self._env.observation_space)
        self.given.append(_numbers(observation))
        return observation, *self.outcome, {}

    def _make_up(self, space: Any) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._make_up(part) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(map(self._make_up, space))
        if space.shape is None:
            return ""
        return np.float32(self.shift + self._scale * self._rng.uniform(-1, 1, space.shape))


def _numbers(value: Any) -> np.ndarray:
    """Flattens a nested value, less any text."""
    if isinstance(value, dict | tuple | str):
        parts: Iterable[Any] = () if isinstance(value, str) else value
        if isinstance(value, dict):
            parts = (value[key] for key in sorted(value))
        return np.concatenate([[], *map(_numbers, parts)])
    return np.array(value, np.float32).ravel()
