"""Acts with a native policy in one kernel: for a step, or a compiled environment's rollout."""

from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from a3c.kernels import in_place, kernel, releasing_gil
from a3c.native.forward import forward
from a3c.native.sampling import draw


class Network(NamedTuple):
    """Holds what a kernel needs of a `NativePolicy`."""

    operations: np.ndarray
    weights: np.ndarray
    width: int  # of a row of memory, which begins with the observation and then the state
    first_options: np.ndarray  # for each number of an observation, what it counts from
    logits: int  # where they begin in that row
    num_logits: int
    value: int
    log_stds: np.ndarray
    components: np.ndarray
    is_greedy: bool
    epsilons: np.ndarray
    noise: float
    generator: np.ndarray


class Record(NamedTuple):
    """Holds T steps of B environments. Arrays of T + 1 rows begin where the last rollout ended."""

    inputs: np.ndarray  # [T + 1, B, observation + state], flat
    scores: np.ndarray  # [T + 1, B] of the episode, before each step; reset a step after its end
    lengths: np.ndarray  # [T + 1, B] likewise
    starts: np.ndarray  # [T + 1, B]
    samples: np.ndarray  # [T, B, num_components]
    log_probs: np.ndarray  # [T, B], as the rest are
    values: np.ndarray
    next_values: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    finals: np.ndarray  # [T, B, observation], written only where an episode ends


@kernel
def act(network: Network, memory: np.ndarray, legal: np.ndarray, drawn: np.ndarray) -> None:
    """Runs the network on rows that hold its inputs, and fills `drawn` as `draw` does."""
    forward(network.operations, network.weights, memory)
    _draw(network, memory, legal, drawn)


@kernel
def hold(reset: Any, step: Any, rng: np.random.Generator) -> Any:
    """Returns these in a typed list, which is passed to a kernel far faster than they are."""
    held = List()
    held.append((reset, step, rng))
    return held


@releasing_gil
def play(held: Any, data: Any, step_limit: int, network: Network, record: Record) -> None:
    """Fills the record from its first row. An episode's last step also resets its environment."""
    reset, step, rng = held[0]
    (length, num_envs), size = record.rewards.shape, len(network.first_options)
    memory = np.zeros((num_envs, network.width), np.float32)
    legal = np.ones((num_envs, network.num_logits), np.bool_)
    drawn = np.empty((3, num_envs, len(network.components)))
    spare = np.zeros((1, network.width), np.float32)

    _evaluate(network, record.inputs[0], memory)
    for t in range(length):
        _record_outputs(network, memory, record, t)
        _draw(network, memory, legal, drawn)
        for env in range(num_envs):
            following = record.inputs[t + 1, env]
            reward, terminated, truncated = step(data, env, drawn[1, env], rng, following[:size])
            _record_step(record, t, env, drawn, reward)
            truncated = truncated or record.lengths[t + 1, env] == step_limit
            record.terminated[t, env], record.truncated[t, env] = terminated, truncated
            record.starts[t + 1, env] = terminated or truncated
            if truncated and not terminated:
                if not np.isfinite(following).all():
                    continue  # so that the caller finds it
                _evaluate(network, record.inputs[t + 1, env : env + 1], spare)
                record.next_values[t, env] = spare[0, network.value]
            if terminated or truncated:
                for i in range(size):
                    record.finals[t, env, i] = following[i]
                following[:] = 0
                reset(data, env, rng, following[:size])
        _evaluate(network, record.inputs[t + 1], memory)
        for env in range(num_envs):
            if not record.starts[t + 1, env]:
                record.next_values[t, env] = memory[env, network.value]


@in_place
def _evaluate(network: Network, inputs: np.ndarray, memory: np.ndarray) -> None:
    size = len(network.first_options)
    for env in range(len(memory)):
        for i in range(size):
            memory[env, i] = inputs[env, i] - network.first_options[i]
        for i in range(size, inputs.shape[1]):
            memory[env, i] = inputs[env, i]
    forward(network.operations, network.weights, memory)


@in_place
def _draw(network: Network, memory: np.ndarray, legal: np.ndarray, drawn: np.ndarray) -> None:
    how = network.is_greedy, network.epsilons, network.noise, network.generator
    draw(network.components, memory[:, network.logits :], legal, network.log_stds, *how, drawn)


@in_place
def _record_outputs(network: Network, memory: np.ndarray, record: Record, t: int) -> None:
    for env in range(len(memory)):
        record.values[t, env] = memory[env, network.value]
        for i in range(len(network.first_options), record.inputs.shape[2]):
            record.inputs[t + 1, env, i] = memory[env, i]


@in_place
def _record_step(record: Record, t: int, env: int, drawn: np.ndarray, reward: float) -> None:
    for component in range(drawn.shape[2]):
        record.samples[t, env, component] = drawn[0, env, component]
        record.log_probs[t, env] += drawn[2, env, component]
    is_first = record.starts[t, env]
    record.rewards[t, env] = reward
    record.scores[t + 1, env] = reward if is_first else record.scores[t, env] + reward
    record.lengths[t + 1, env] = 1 if is_first else record.lengths[t, env] + 1
