"""Prints the steps a second of A2C in JAX on gymnax's CartPole, and its last return."""

import argparse
import itertools
import time
from typing import Any, NamedTuple

import gymnax
import jax
import optax
from jax import numpy as jnp

_LENGTH, _DISCOUNT = 20, 0.99
_UPDATES_PER_CALL = 50
_ENV, _PARAMETERS = gymnax.make("CartPole-v1")
_OPTIMIZER = optax.chain(optax.clip_by_global_norm(0.5), optax.rmsprop(7e-4, 0.99, 1e-5))

Layers = list[tuple[jax.Array, jax.Array]]


class Carts(NamedTuple):
    """Holds a batch of environments."""

    observations: jax.Array
    states: Any


class Training(NamedTuple):
    """Holds everything that one update passes to the next."""

    weights: dict[str, Layers]
    slots: Any
    carts: Carts


def new_network(key: jax.Array, outputs: int, last_gain: float) -> Layers:
    shapes, gains = itertools.pairwise([4, 64, 64, outputs]), [2**0.5, 2**0.5, last_gain]
    return [
        (jax.nn.initializers.orthogonal(gain)(own_key, shape), jnp.zeros(shape[1]))
        for own_key, shape, gain in zip(jax.random.split(key, 3), shapes, gains, strict=True)
    ]


def run_network(layers: Layers, inputs: jax.Array) -> jax.Array:
    for index, (matrix, bias) in enumerate(layers):
        inputs = (jnp.tanh(inputs) if index else inputs) @ matrix + bias
    return inputs


def play(actor: Layers, carts: Carts, key: jax.Array) -> tuple[Carts, tuple[jax.Array, ...]]:
    """Returns the carts, and [T, B] observations, actions, rewards and ends of episodes."""
    step_all = jax.vmap(_ENV.step, in_axes=(0, 0, 0, None))

    def step(carts: Carts, key: jax.Array) -> tuple[Carts, tuple[jax.Array, ...]]:
        keys = jax.random.split(key, 1 + len(carts.observations))
        actions = jax.random.categorical(keys[0], run_network(actor, carts.observations))
        *moved, rewards, terminated, truncated, _ = step_all(
            keys[1:], carts.states, actions, _PARAMETERS
        )
        return Carts(*moved), (carts.observations, actions, rewards, terminated | truncated)

    return jax.lax.scan(step, carts, jax.random.split(key, _LENGTH))


def discounted_returns(rewards: jax.Array, ended: jax.Array, last_values: jax.Array) -> jax.Array:
    def step_back(following: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        total = step[0] + jnp.where(step[1], 0, _DISCOUNT * following)
        return total, total

    return jax.lax.scan(step_back, last_values, (rewards, ended), reverse=True)[1]


def loss(
    weights: dict[str, Layers], observations: jax.Array, actions: jax.Array, returns: jax.Array
) -> jax.Array:
    advantages = returns - run_network(weights["critic"], observations)[:, 0]
    log_probs = jax.nn.log_softmax(run_network(weights["actor"], observations))
    chosen = jnp.take_along_axis(log_probs, actions[:, jnp.newaxis], axis=1)[:, 0]
    return jnp.mean(advantages**2 / 4 - chosen * jax.lax.stop_gradient(advantages))


def update(training: Training, key: jax.Array) -> tuple[Training, jax.Array]:
    """Makes one rollout and one update, and counts the episodes that ended."""
    weights = training.weights
    carts, (observations, actions, rewards, ended) = play(weights["actor"], training.carts, key)
    last_values = run_network(weights["critic"], carts.observations)[:, 0]
    returns = discounted_returns(rewards / 10, ended, last_values)
    gradient = jax.grad(loss)(
        weights, observations.reshape(-1, 4), actions.ravel(), returns.ravel()
    )
    changes, slots = _OPTIMIZER.update(gradient, training.slots)
    return Training(optax.apply_updates(weights, changes), slots, carts), ended.sum()


@jax.jit
def train(training: Training, seed: int) -> tuple[Training, jax.Array]:
    keys = jax.random.split(jax.random.key(seed), _UPDATES_PER_CALL)
    training, episodes = jax.lax.scan(update, training, keys)
    return training, episodes.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("num_envs", type=int)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    keys = jax.random.split(jax.random.key(0), 2 + arguments.num_envs)
    weights = {"actor": new_network(keys[0], 2, 0.01), "critic": new_network(keys[1], 1, 1)}
    carts = Carts(*jax.vmap(_ENV.reset, in_axes=(0, None))(keys[2:], _PARAMETERS))
    training = Training(weights, _OPTIMIZER.init(weights), carts)
    for seed in (1, 2):  # the second call has other types, and is compiled again
        training, _ = jax.block_until_ready(train(training, seed))

    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < arguments.seconds:
        calls += 1
        training, episodes = jax.block_until_ready(train(training, 2 + calls))
    steps = _UPDATES_PER_CALL * _LENGTH * arguments.num_envs
    print(calls * steps / elapsed, steps / int(episodes))


if __name__ == "__main__":
    main()
