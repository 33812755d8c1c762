"""Writes a policy as an ONNX model, which takes a batch of any size."""

from pathlib import Path

import onnx
import tensorflow as tf
import tf2onnx

from a3c.acting.export import flat_outputs, input_specs, step
from a3c.errors import InputError
from a3c.networks.policy import Policy
from a3c.spaces import Nest

_OPSET = 17


def write_onnx(policy: Policy, path: Path) -> None:
    """Writes the greedy policy. docs/export.md describes its inputs and outputs."""
    for torso in getattr(policy, "torsos", ()):
        torso.runs_in_tensorflow = False

    def act_in_row(observation: Nest, mask: tf.Tensor, state: Nest = ()) -> Nest:
        state = tf.convert_to_tensor(state, tf.float32)
        result = flat_outputs(policy, step(policy, observation, state, mask, None))
        next_state = result.pop("state")  # an output cannot share the name of an input
        return result | {"next_state": next_state} if policy.state_size else result

    @tf.function(autograph=False)
    def act(*inputs: Nest) -> Nest:
        # Networks are written for a fixed batch size, and this rewrites each operation for any.
        return tf.vectorized_map(lambda row: act_in_row(*row), inputs)

    observation, state, mask = input_specs(policy, None)
    signature = [observation, mask, state] if policy.state_size else [observation, mask]
    model, _ = tf2onnx.convert.from_function(act, signature, opset=_OPSET)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    try:
        # tf2onnx only logs an operation that it cannot convert.
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(f"ONNX cannot express this network: {error}".splitlines()[0]) from None
    onnx.save(model, path)
