"""Writes a policy as a SavedModel, which needs nothing of this package."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from a3c import spaces
from a3c.acting.selector import decide
from a3c.networks.policy import Policy
from a3c.parameters.saver import raising_os_errors
from a3c.spaces import Nest


def write_saved_model(policy: Policy, directory: Path) -> None:
    """Writes functions that take one observation at a time. docs/export.md describes them."""
    signature = input_specs(policy)
    blank, all_legal = [0.0] * policy.state_size, [True] * policy.num_logits

    def act(observation: Nest, state: Nest = blank, mask: Nest = all_legal) -> Nest:
        return step(policy, observation, state, mask, None)

    def sample(observation: Nest, state: Nest = blank, mask: Nest = all_legal) -> Nest:
        seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        return step(policy, observation, state, mask, seed)

    def serve(observation: Nest, state: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        return flat_outputs(policy, act(observation, state, mask))

    model = tf.Module()
    model.weights = [weight.value for weight in policy.variables]
    model.act, model.sample, serving = (
        tf.function(function, input_signature=signature, autograph=False)
        for function in (act, sample, serve)
    )
    model.initial_state = tf.function(lambda: tf.zeros([policy.state_size]), input_signature=[])
    with raising_os_errors():
        tf.saved_model.save(model, str(directory), signatures=serving)


def step(
    policy: Policy, observation: Nest, state: tf.Tensor, mask: tf.Tensor, seed: tf.Tensor | None
) -> Nest:
    """Returns the action, the next state and the value, for one observation with no batch axis."""
    if policy.observes_mask:
        parts = [tf.reshape(part, [-1]) > 0 for part in tf.nest.flatten(observation["action_mask"])]
        if sum(part.shape[0] for part in parts) == policy.num_logits:
            mask &= tf.concat(parts, axis=0)
    observation, state, mask = tf.nest.map_structure(
        lambda one: one[tf.newaxis], (observation, state, mask)
    )
    chosen = decide(policy, observation, state, tf.zeros([1], tf.bool), mask, seed)
    result = {"action": chosen.actions, "state": chosen.state, "value": chosen.values}
    return tf.nest.map_structure(lambda batch: batch[0], result)


def input_specs(policy: Policy, *leading: int | None) -> list[Nest]:
    """Returns the specs of the observation, the state and the mask, after any `leading` axes."""
    arrays = {
        "observation": spaces.zeros(policy.observation_space),
        "state": np.zeros(policy.state_size, np.float32),
        "mask": np.zeros(policy.num_logits, bool),
    }
    return [_named_specs(part, name, leading) for name, part in arrays.items()]


def flat_outputs(policy: Policy, result: dict[str, Nest]) -> dict[str, tf.Tensor]:
    """Replaces a nested action in the result of `step` by entries such as "action/verb"."""
    if not tf.nest.is_nested(result["action"]):
        return result
    pairs = zip(policy.actions.leaves, tf.nest.flatten(result["action"]), strict=True)
    others = {name: tensor for name, tensor in result.items() if name != "action"}
    return others | {f"action/{leaf.name}": action for leaf, action in pairs}


def _named_specs(arrays: Nest, name: str, leading: tuple[int | None, ...]) -> Nest:
    """Returns a named spec for each array. A serving signature is flat, and needs the names."""
    if isinstance(arrays, dict):
        return {key: _named_specs(part, f"{name}/{key}", leading) for key, part in arrays.items()}
    if isinstance(arrays, tuple):
        return tuple(
            _named_specs(part, f"{name}/{key}", leading) for key, part in enumerate(arrays)
        )
    return tf.TensorSpec([*leading, *arrays.shape], arrays.dtype, name)
