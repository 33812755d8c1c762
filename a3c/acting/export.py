"""Writes a policy as a SavedModel, which needs nothing of this package."""

from pathlib import Path

import tensorflow as tf

from a3c import spaces
from a3c.acting.selector import decide
from a3c.networks.policy import Policy
from a3c.parameters.saver import raising_os_errors
from a3c.spaces import Nest


def write_saved_model(policy: Policy, directory: Path) -> None:
    """Writes functions that take one observation at a time. docs/export.md describes them."""
    signature = [
        _input_specs(spaces.zeros(policy.observation_space), "observation"),
        tf.TensorSpec([policy.state_size], name="state"),
        tf.TensorSpec([policy.num_logits], tf.bool, name="mask"),
    ]
    blank, all_legal = [0.0] * policy.state_size, [True] * policy.num_logits

    def act(observation: Nest, state: Nest = blank, mask: Nest = all_legal) -> Nest:
        return _step(policy, observation, state, mask, None)

    def sample(observation: Nest, state: Nest = blank, mask: Nest = all_legal) -> Nest:
        seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        return _step(policy, observation, state, mask, seed)

    def serve(observation: Nest, state: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        result = act(observation, state, mask)
        if not tf.nest.is_nested(result["action"]):
            return result
        pairs = zip(policy.actions.leaves, tf.nest.flatten(result.pop("action")), strict=True)
        return result | {f"action/{leaf.name}": action for leaf, action in pairs}

    model = tf.Module()
    model.weights = [weight.value for weight in policy.variables]
    model.act, model.sample, serving = (
        tf.function(function, input_signature=signature, autograph=False)
        for function in (act, sample, serve)
    )
    model.initial_state = tf.function(lambda: tf.zeros([policy.state_size]), input_signature=[])
    with raising_os_errors():
        tf.saved_model.save(model, str(directory), signatures=serving)


def _step(
    policy: Policy, observation: Nest, state: tf.Tensor, mask: tf.Tensor, seed: tf.Tensor | None
) -> Nest:
    observation, state, mask = tf.nest.map_structure(
        lambda one: one[tf.newaxis], (observation, state, mask)
    )
    chosen = decide(policy, observation, state, tf.zeros([1], tf.bool), mask, seed)
    result = {"action": chosen.actions, "state": chosen.state, "value": chosen.values}
    return tf.nest.map_structure(lambda batch: batch[0], result)


def _input_specs(arrays: Nest, name: str) -> Nest:
    """Returns a named spec for each array. A serving signature is flat, and needs the names."""
    if isinstance(arrays, dict):
        return {key: _input_specs(part, f"{name}/{key}") for key, part in arrays.items()}
    if isinstance(arrays, tuple):
        return tuple(_input_specs(part, f"{name}/{key}") for key, part in enumerate(arrays))
    return tf.TensorSpec(arrays.shape, arrays.dtype, name)
