"""Users' own environments, encoders, policies and algorithms."""

import functools
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import yaml

from a3c import A3C, Policy, PolicyOutput, load_agent
from a3c.storage import python_objects
from launcher import InputError, Launcher, evaluate
from tests.runs import metrics_rows, saved_variables, train
from tests.tiny_envs import Counter

pytestmark = pytest.mark.slow


class Normalized(keras.layers.Layer):
    def __init__(self, space, width):
        super().__init__()
        self.norm = keras.layers.BatchNormalization(momentum=0.5)
        self.dense = keras.layers.Dense(width)

    def call(self, observations):
        return self.dense(self.norm(observations))


class Linear(Policy):
    def __init__(self, observation_space, action_space, settings, extra_logits=0):
        super().__init__(observation_space, action_space, settings)
        self.dense = keras.layers.Dense(int(action_space.n) + 1 + extra_logits, name="all")

    def call(self, observations, state, starts):
        outputs = self.dense(observations)
        return PolicyOutput(outputs[..., 1:], outputs[..., 0], state)


class Repeating(A3C):
    """Skips every other rollout, uses the rest several times, and has state of both kinds."""

    def __init__(self, policy, settings, times):
        super().__init__(policy, settings)
        self.times, self.skip = times, False
        self.seen = keras.Variable(0.0, trainable=False, name="seen")
        self.guess = keras.Variable(0.0, name="guess")

    def own_weights(self):
        return [self.seen, self.guess]

    def learn(self, rollout, update):
        self.skip = not self.skip
        if not self.skip:
            self.seen.assign_add(rollout.num_steps)
            for _ in range(self.times):
                super().learn(rollout, update)

    def loss(self, batch, scheduled):
        loss, metrics = super().loss(batch, scheduled)
        return loss + tf.square(self.guess - 1), metrics | {"guess": self.guess.value}


def test_an_encoder_by_reference_shares_its_running_statistics():
    policy = {"encoder": f"{__name__}:Normalized", "encoder_kwargs": {"width": 3}}
    run = train(policy=policy | {"share_encoder": True}).run_dir
    mean = saved_variables(run)["policy/torso/encoder/normalized/batch_normalization/moving_mean"]
    assert mean == pytest.approx([1], abs=0.3)  # of the ages 0, 1 and 2
    assert evaluate(run, episodes=2).mean_return == 3


def test_a_policy_class_is_stored_by_name():
    run = train(policy={"network": Linear}, trainer={"compile": "eager"}).run_dir
    assert f"network: {__name__}:Linear" in (run / "config.yaml").read_text()
    assert not (run / "objects.pkl").exists()
    np.testing.assert_equal(
        load_agent(run).policy.dense.kernel.numpy(), saved_variables(run)["policy/all/kernel"]
    )


def test_a_policy_with_wrong_outputs_is_refused():
    with pytest.raises(InputError, match=r"have shapes \[\(1, 2, 3\)"):
        train(policy={"network": Linear, "kwargs": {"extra_logits": 1}})


def test_an_algorithm_decides_how_often_to_update_and_keeps_state():
    result = train(trainer={"algorithm": Repeating, "kwargs": {"times": 3}})
    variables, last = saved_variables("run"), metrics_rows("run")[-1]
    assert (result.env_steps, result.updates, variables["algorithm/seen"]) == (200, 15, 100)
    assert 0 < last["guess"] < variables["algorithm/guess"]
    assert last["weights_age"] == 1  # the mean of 0, 1 and 2


class TwoKinds(A3C):
    """Alternates batches that differ only in the name of a key."""

    def learn(self, rollout, update):
        def update_twice(batch):
            for key, value in {"x": 1, "y": 2}.items():
                assert update(batch | {key: np.float32(value)})[key] == value

        super().learn(rollout, update_twice)

    def loss(self, batch, scheduled):
        loss, metrics = super().loss(batch, scheduled)
        return loss, metrics | {key: batch[key] for key in batch.keys() & {"x", "y"}}


def test_each_kind_of_batch_has_its_own_metrics():
    assert train(trainer={"algorithm": TwoKinds}).updates == 20


def test_a_built_in_class_is_the_same_as_its_name():
    run = train(trainer={"algorithm": A3C}).run_dir
    assert "algorithm: a3c\n" in (run / "model.yaml").read_text()


class Tripwire:
    def __reduce__(self):
        return Path.touch, (Path("unpickled").absolute(),)


def test_a_class_that_cannot_be_imported_is_unpickled_only_on_trust():
    class Local(Counter):
        pass

    run = train(Local, kwargs={"length": np.int64(4)}).run_dir
    assert evaluate(run, episodes=1, trust=True).mean_return == 4
    longer = {"run.max_env_steps": 220}
    assert Launcher(run / "config.yaml", overrides=longer, trust=True).run().env_steps == 220

    (run / "objects.pkl").write_bytes(pickle.dumps({"env.id": Tripwire()}))
    assert load_agent(run).act([0.0]) in (0, 1)  # the policy itself is a built-in one
    for use in (lambda: evaluate(run), lambda: Launcher(run / "config.yaml")):
        with pytest.raises(InputError, match=r"env.id is a Python object .* trust=True"):
            use()
    assert not Path("unpickled").exists()


def test_a_partial_with_other_arguments_is_another_environment():
    train(functools.partial(Counter, length=2))
    assert train(functools.partial(Counter, length=2)).status == "finished"
    with pytest.raises(InputError, match=r"cannot resume .* env.id"):
        train(functools.partial(Counter, length=3))


def test_arguments_keep_their_types_without_pickling():
    arguments = {"goal": (0, [1, (2,)]), "map": Path("a"), "rule": np.linalg.LinAlgError, 3: None}
    objects = {}
    stored = yaml.safe_load(yaml.safe_dump(python_objects.to_plain(arguments, objects)))
    assert python_objects.from_plain(stored, pickle_path=Path("none"), trust=False) == arguments
    assert not objects
