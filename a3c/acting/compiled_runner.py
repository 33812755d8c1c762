"""Makes rollouts in an environment whose reset and step are compiled, with no Python in between."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError, NumbaExperimentalFeatureWarning

from a3c import spaces
from a3c.acting import faults
from a3c.acting.selector import ActionSelector
from a3c.errors import InputError, describe
from a3c.native.playing import Record, hold, play
from a3c.rollout import CompiledEnv, Episode, ExperienceSource, Rollout, RolloutContext, needs_final

_MOST_EXACT = 2**24  # whole number in float32
_PLAY_OPTIONS = {"nogil": True, "error_model": "numpy"}


def can_play(selector: ActionSelector, num_envs: int) -> bool:
    """Says whether the policy is native, and its observations pass through float32 unchanged."""
    leaves = spaces.leaves(selector.policy.observation_space)
    is_exact = all(np.abs(getattr(leaf, "start", 0)).max() < _MOST_EXACT / 2 for leaf in leaves)
    return is_exact and selector.is_native(num_envs)


class CompiledRunner(ExperienceSource):
    """Makes the rollouts that a `Runner` would, for a selector that `can_play`."""

    def __init__(
        self, env: CompiledEnv, selector: ActionSelector, length: int, context: RolloutContext
    ) -> None:
        self._env, self._selector, self._context = env, selector, context
        self._policy, self._shape = selector.policy, (length, env.num_envs)
        self._leaf_spaces = list(spaces.leaves(self._policy.observation_space))
        self._dtypes = [spaces.zeros(leaf).dtype for leaf in self._leaf_spaces]
        self._size = sum(math.prod(leaf.shape) for leaf in self._leaf_spaces)
        self._rng = np.random.default_rng([context.seed, 1])  # not the selector's numbers
        self._steps_taken = 0
        self._play, self._held = self._compile()
        self.restart()

    def restart(self) -> None:
        env, self._last = self._env, self._allocate()
        self._last.starts[-1] = True
        for index, inputs in enumerate(self._last.inputs[-1]):
            with self._naming_the_environment():
                env.reset(env.data, index, self._rng, inputs[: self._size])

    def next_rollout(self, version: int) -> Rollout | None:
        if self._context.should_stop():
            return None
        self._selector.refresh()
        env, last, record = self._env, self._last, self._allocate()
        for name in ("inputs", "scores", "lengths", "starts"):
            getattr(record, name)[0] = getattr(last, name)[-1]
        arguments = self._held, *self._arguments(record)
        with self._naming_the_environment():
            self._play(*arguments)
        self._last, self._steps_taken = record, self._steps_taken + len(record.rewards)
        env.after_rollout()
        try:
            rollout = self._as_rollout(record, version)
        except faults.EnvironmentFault as fault:
            raise faults.locate(fault, self._context.name, self._steps_taken) from None
        self._context.stopwatch.lap("rollout")
        return rollout

    def metrics(self) -> dict[str, Any]:
        return {"graph": self._selector.graph} if self._context.is_chief else {}

    @contextlib.contextmanager
    def _naming_the_environment(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"the compiled reset or step of {self._context.name} raised {describe(error)}. "
                "Compiled code keeps no traceback, so set env.compiled to false to look for it"
            ) from error

    def _arguments(self, record: Record) -> tuple[Any, ...]:
        env = self._env
        network = self._selector.native_policy().as_network(env.num_envs)
        return env.data, env.step_limit or 0, network, record

    def _compile(self) -> tuple[Callable[..., None], Any]:
        """Compiles `play` for any functions of the same types, so that it can be cached.

        Returns it with its first argument.
        """
        env, others = self._env, self._arguments(self._allocate())
        try:
            _check_data(self._env.data)
            rng, data, *rest = map(numba.typeof, [self._rng, *others])
            index, action, observation = numba.intp, numba.float64[::1], numba.float32[::1]
            with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
                reset = _function_type(env.reset, data, index, rng, observation)
                step = _function_type(env.step, data, index, action, rng, observation)
                _check_results(reset.signature.return_type, step.signature.return_type)
                # The cache would name a user's own type, and then fail for want of its module.
                holding, playing = (
                    kernel if _is_plain(data) else numba.njit(**_PLAY_OPTIONS)(kernel.py_func)
                    for kernel in (hold, play)
                )
                held = holding.compile((reset, step, rng))(env.reset, env.step, self._rng)
                return playing.compile((numba.typeof(held), data, *rest)), held
        except (NumbaError, TypeError, ValueError) as error:
            raise InputError(f"cannot compile {self._context.name}: {error}") from error

    def _allocate(self) -> Record:
        shape = length, num_envs = self._shape
        longer = length + 1, num_envs
        return Record(
            inputs=np.zeros((*longer, self._size + self._policy.state_size), np.float32),
            scores=np.zeros(longer),
            lengths=np.zeros(longer, np.intp),
            starts=np.zeros(longer, bool),
            samples=np.zeros((*shape, self._policy.actions.num_components), np.float32),
            log_probs=np.zeros(shape, np.float32),
            values=np.zeros(shape, np.float32),
            next_values=np.zeros(shape, np.float32),
            rewards=np.zeros(shape, np.float32),
            terminated=np.zeros(shape, bool),
            truncated=np.zeros(shape, bool),
            finals=np.empty((*shape, self._size), np.float32),
        )

    def _as_rollout(self, record: Record, version: int) -> Rollout:
        space, layout = self._policy.observation_space, self._policy.actions
        valid, actions = np.ones(self._shape, bool), layout.zeros(*self._shape)
        faults.check_finite(record.rewards, "the reward")
        observations = self._observations(record.inputs, valid)
        for leaf, history in zip(layout.leaves, actions, strict=True):
            history[...] = record.samples[..., leaf.components].reshape(history.shape)
        ended = record.starts[1:]
        finished = record.scores[1:][ended], record.lengths[1:][ended], ended.nonzero()[1]
        kept = needs_final(space, record.terminated, record.truncated)
        finals = self._leaves(record.finals[kept])
        return Rollout(
            observations=spaces.nest(space, [history[:-1] for history in observations]),
            starts=record.starts[:-1],
            states=record.inputs[:-1, :, self._size :].copy(),
            masks=None,
            actions=layout.nest(actions),
            used=None,
            log_probs=record.log_probs,
            values=record.values,
            rewards=record.rewards,
            terminated=record.terminated,
            truncated=record.truncated,
            next_values=record.next_values,
            valid=valid,
            last_observations=spaces.nest(space, [history[-1] for history in observations]),
            version=version,
            episodes=list(map(Episode, *(column.tolist() for column in finished))),
            final_observations=spaces.nest(space, self._typed(finals)),
        )

    def _observations(self, inputs: np.ndarray, valid: np.ndarray) -> list[np.ndarray]:
        """Returns each leaf's checked [T + 1, B, ...] observations."""
        leaves = self._leaves(inputs)
        for space, history in zip(self._leaf_spaces, leaves, strict=True):
            faults.check_finite(history, "the observation")
            faults.check_choices(space, history[:-1], valid)
        return self._typed(leaves)

    def _leaves(self, flat: np.ndarray) -> list[np.ndarray]:
        leaves, start = [], 0
        for space in self._leaf_spaces:
            stop = start + math.prod(space.shape)
            leaves.append(flat[..., start:stop].reshape(*flat.shape[:-1], *space.shape))
            start = stop
        return leaves

    def _typed(self, leaves: list[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(leaves, self._dtypes, strict=True)
        return [leaf.astype(dtype, order="C") for leaf, dtype in pairs]


def _function_type(function: Any, *arguments: Any) -> types.FunctionType:
    function.compile(arguments)
    return types.FunctionType(function.overloads[arguments].signature)


def _check_data(data: Any) -> None:
    if isinstance(data, tuple):
        for part in data:
            _check_data(part)
    elif isinstance(data, dict | list | set):
        raise ValueError(f"its data holds a {type(data).__name__}. Use arrays, numbers and tuples")


def _is_plain(kind: Any) -> bool:
    if isinstance(kind, types.BaseAnonymousTuple):
        return all(map(_is_plain, kind))
    return isinstance(kind, types.Array | types.Number | types.Boolean | types.NoneType)


def _check_results(of_reset: Any, of_step: Any) -> None:
    if of_reset != types.none:
        raise ValueError(f"reset returns {of_reset}, but should only fill its `observation`")
    is_triple = isinstance(of_step, types.BaseTuple) and len(of_step) == 3
    if not (is_triple and all(isinstance(one, types.Number | types.Boolean) for one in of_step)):
        raise ValueError(f"step returns {of_step}, and not (reward, terminated, truncated)")
