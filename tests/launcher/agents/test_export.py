import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from a3c import load_agent
from launcher import InputError, export
from launcher.cli import main
from tests.runs import ROOT, train
from tests.tiny_envs import Strict

ONLY_TENSORFLOW = """
import pickle, sys
sys.modules.update(dict.fromkeys(["a3c", "envs", "launcher", "gymnasium"]))  # importing one fails
import tensorflow as tf
model = tf.saved_model.load("exported")
state, actions = model.initial_state(), []
for observation, mask in pickle.load(open("steps.pkl", "rb")):
    step = model.act(observation, state, mask)
    state = step["state"]
    actions.append(tf.nest.map_structure(lambda leaf: leaf.numpy(), step["action"]))
pickle.dump(actions, open("actions.pkl", "wb"))
"""


@pytest.mark.slow
def test_the_export_needs_only_tensorflow_and_gives_the_same_actions():
    policy = {"core": "lstm", "core_size": 8, "normalize_observations": True}
    run = train(Strict, policy=policy, trainer={"algorithm": "ppo", "learning_rate": 0.01}).run_dir
    assert main(["export", str(run), "exported"]) == 0

    agent, rng = load_agent(run), np.random.default_rng(0)
    Strict.observation_space.seed(0)
    masks = [{"choices": ([1, 1], np.arange(5) != rng.integers(5))} for _ in range(20)]
    steps = [(Strict.observation_space.sample(), agent.policy.actions.flat_mask(m)) for m in masks]
    Path("steps.pkl").write_bytes(pickle.dumps(steps))
    subprocess.run([sys.executable, "-c", ONLY_TENSORFLOW], check=True)

    exported = pickle.loads(Path("actions.pkl").read_bytes())
    for (observation, mask), theirs in zip(steps, exported, strict=True):
        ours = agent.act(observation, mask=mask)
        assert ours in Strict.action_space
        for one, other in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
            assert one == pytest.approx(other, abs=1e-5)


def test_a_plain_policy_takes_an_observation_alone_and_nothing_is_overwritten():
    run = train(kwargs={"actions": 3}, run={"max_env_steps": 20}).run_dir
    model = tf.saved_model.load(export(run, "exported"))

    assert model.act(np.ones(1))["action"] == load_agent(run).act([1])
    legal = [True, False, True]
    assert {int(model.sample([1.0], mask=legal)["action"]) for _ in range(50)} == {0, 2}
    inputs = {"observation": [1.0], "state": tf.zeros([0]), "mask": [False, True, False]}
    served = model.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
    assert served["action"] == 1
    with pytest.raises(InputError, match="already exists"):
        export(run, run)


@pytest.mark.slow
def test_the_examples_for_onnx_and_for_a_batch_run():
    train("CartPole-v1", policy={"normalize_observations": True}, run={"log_dir": "RUN_DIR"})
    assert main(["export", "RUN_DIR", "OUT_DIR", "--format", "onnx"]) == 0
    page, names = (ROOT / "docs/export.md").read_text(), {}
    for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
        exec(block, names)

    observations = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    inputs = {"observation": observations, "mask": np.ones((50, 2), bool)}
    (actions,) = names["session"].run(["action"], inputs)
    assert actions.tolist() == names["agent"].act_batch(observations).tolist()
    assert set(actions) == {0, 1}
    with pytest.raises(InputError, match="format should be"):
        export("RUN_DIR", "other", format="tflite")
