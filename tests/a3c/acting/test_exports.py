"""Holds ONNX and TFLite models against the policy itself, on random weights and inputs."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from a3c import spaces as nests
from a3c.acting.export import write_saved_model
from a3c.acting.onnx_export import write_onnx
from a3c.acting.selector import decide
from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.policy import build_policy
from envs.planning import TSP
from envs.problems import ProblemEnv
from tests.tiny_envs import Strict

ONLY_ONNXRUNTIME = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "onnx", "a3c"]))  # importing one fails
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
names = [output.name for output in session.get_outputs()]
for size in sys.argv[1:]:
    outputs = session.run(None, dict(np.load(f"inputs{size}.npz")))
    np.savez(f"outputs{size}.npz", **dict(zip(names, outputs)))
"""


def box(*shape, dtype=np.float32):
    return (
        spaces.Box(0, 255, shape, dtype) if dtype == np.uint8 else spaces.Box(-3, 5, shape, dtype)
    )


def market(count):
    return spaces.Dict(account=box(3 * count + 2), market=box(8, 6 * count))


class Eigenvalues(keras.layers.Layer):
    def __init__(self, space):
        super().__init__()

    def call(self, observations):
        return tf.linalg.eigvalsh(observations)


TSP_SPACES = (env := ProblemEnv(TSP(6))).observation_space, env.action_space
CASES = {
    "nested": (
        Strict.observation_space,
        Strict.action_space,
        {"core": "lstm", "core_size": 8, "normalize_observations": True},
    ),
    "frames": (box(4, 36, 36, dtype=np.uint8), spaces.Discrete(5), {"normalize_layers": True}),
    "window": (box(12, 3), box(2), {"encoder": "sequence", "core": "gru", "core_size": 4}),
    "odd types": (
        spaces.Dict({"a b": spaces.MultiDiscrete([3, 4]), "État": spaces.MultiBinary(3)}),
        spaces.Tuple([box(2, dtype=np.float64), box(2, dtype=np.int64), spaces.Box(0, np.inf)]),
        {},
    ),
    "squashed": (box(3), box(2), {"network": "soft_actor_critic"}),
    "one instrument": (market(1), spaces.Discrete(3), {"network": "trading"}),
    "portfolio": (market(3), box(3), {"network": "trading"}),
    "attention": (*TSP_SPACES, {"network": "attention"}),
}


def random_policy(observation_space, action_space, settings):
    policy = build_policy(observation_space, action_space, PolicySettings(**settings))
    rng = np.random.default_rng(0)
    for weight in policy.trainable_weights:
        weight.assign_add(rng.normal(0, 0.05, weight.shape).astype(np.float32))
    for moments in policy.normalizer.moments:
        moments.start_from(rng.normal(2, 3, (50, moments.sums.shape[1])))
    return policy


def random_step(policy, size):
    """Returns a batch of inputs and the policy's outputs, both by their exported names."""
    space, rng = policy.observation_space, np.random.default_rng(size)
    space.seed(size)
    leaves = nests.flatten(nests.zeros(space, size))
    for row in range(size):
        for leaf, value in zip(leaves, nests.flatten(space.sample()), strict=True):
            leaf[row] = value
    names = ["/".join(map(str, ["observation", *path])) for path in nests.paths(space)]
    state = rng.normal(size=(size, policy.state_size)).astype(np.float32)
    mask = rng.random((size, policy.num_logits)) < 0.7
    inputs = dict(zip(names, leaves, strict=True)) | {"mask": mask, "state": state}

    arguments = nests.nest(space, leaves), state, np.zeros(size, bool), mask
    chosen = decide(policy, *tf.nest.map_structure(tf.constant, arguments), None)
    names = ["/".join(map(str, ["action", *path])) for path in nests.paths(policy.action_space)]
    outputs = dict(zip(names, tf.nest.flatten(chosen.actions), strict=True))
    outputs |= {"value": chosen.values, "next_state": chosen.state}
    return inputs, {name: tensor.numpy() for name, tensor in outputs.items()}


def assert_same(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(outputs[name], value, 1e-4, 1e-4, err_msg=name, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_onnx_matches_at_any_batch_size_without_tensorflow(case):
    policy, expected = random_policy(*CASES[case]), {}
    write_onnx(policy, Path("model.onnx"))
    for size in ("1", "7"):
        inputs, expected[size] = random_step(policy, int(size))
        if not policy.state_size:
            del inputs["state"], expected[size]["next_state"]
        np.savez(f"inputs{size}.npz", **inputs)
    subprocess.run([sys.executable, "-c", ONLY_ONNXRUNTIME, *expected], check=True)
    for size, outputs in expected.items():
        assert_same(dict(np.load(f"outputs{size}.npz")), outputs)


@pytest.mark.slow
def test_an_operation_that_onnx_lacks_is_named():
    policy = random_policy(box(2, 2), box(1), {"encoder": Eigenvalues})
    with pytest.raises(InputError, match=r"ONNX cannot express .*SelfAdjointEig"):
        write_onnx(policy, Path("model.onnx"))
    assert not Path("model.onnx").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_continuous_policy_converts_to_tflite():
    policy = random_policy(box(3), box(4), {"core": "lstm", "normalize_observations": True})
    write_saved_model(policy, Path("model"))
    content = tf.lite.TFLiteConverter.from_saved_model("model").convert()
    run = tf.lite.Interpreter(model_content=content).get_signature_runner()

    inputs, expected = random_step(policy, 1)
    outputs = run(**{name: batch[0] for name, batch in inputs.items()})
    outputs["next_state"] = outputs.pop("state")
    assert_same(outputs, {name: batch[0] for name, batch in expected.items()})
