"""Variable groups and target copies, as updates carry them out."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from a3c import Algorithm, InputError, Schedule, TargetCopy, TrainerSettings, VariableGroup
from a3c.config.schedules import Budget
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.parameters.store import Placement
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer
from tests.a3c.acting.test_runner import make_runner
from tests.a3c.parameters.test_synchronous import two_servers  # noqa: F401
from tests.tiny_envs import Counter


class Slopes(Algorithm):
    """Its policy's weights and one of its own slide down losses of constant slope."""

    class Settings(TrainerSettings):
        own_rate: Schedule = Schedule(start=0.5)

    def __init__(self, policy, settings):
        super().__init__(policy, settings)
        self.own = keras.Variable(0.0, name="own")
        self.hard, self.soft = policy.clone(), policy.clone()
        self.seen = []

    def own_weights(self):
        return [self.own]

    def variable_groups(self):
        return {
            "policy": VariableGroup(self.policy.trainable_weights),
            "own": VariableGroup([self.own], learning_rate="own_rate", max_gradient_norm=1),
        }

    def target_copies(self):
        return [
            TargetCopy(self.policy, self.hard, period=3),
            TargetCopy(self.policy, self.soft, share=0.25),
        ]

    def learn(self, rollout, update):
        results = update({"rewards": rollout.rewards})
        np.testing.assert_equal(results["doubled"], 2 * rollout.rewards)
        layers = self.policy, self.hard, self.soft
        biases = [float(layer.value_head.bias[0]) for layer in layers]
        self.seen.append([self.run_counters.updates, float(self.own), *biases])

    def loss(self, batch, scheduled):
        both = -self.policy.value_head.bias[0] - 1000 * self.own
        # If a loss reached the other group, its gradient would cancel.
        losses = {
            "policy": both + 2000 * self.own,
            "own": both + 2 * self.policy.value_head.bias[0],
        }
        return losses, {"doubled": 2 * batch["rewards"]}


def start(placement, algorithm=Slopes, **settings):
    model = PolicySettings(hidden_sizes=[2])
    policy = build_policy(Counter.observation_space, Counter().action_space, model)
    # With so large an epsilon, RMSProp takes a thousandth of the gradient.
    settings = {"optimizer": "rmsprop", "optimizer_epsilon": 1e6, "compile": "graph"} | settings
    own = algorithm(policy, Slopes.Settings(learning_rate=1000, own_rate=500, **settings))
    trainer = Trainer(own, Budget(), placement, Stopwatch())
    if placement.is_chief:
        trainer.store.restore_or_initialize(None, trainer.initial_values)
    else:
        trainer.store.join()
    trainer.refresh()
    return trainer


def expected(count):
    rows, soft = [], 0.0
    for n in range(1, count + 1):
        soft += 0.25 * (n - soft)
        rows.append([n, 0.5 * n, n, n - n % 3, soft])
    return pytest.approx(np.array(rows), abs=1e-3)


@pytest.fixture(scope="module")
def rollout():
    return make_runner(Counter, length=2)[0].next_rollout(version=0)


def test_each_group_has_its_loss_rate_and_clipping_and_targets_follow(rollout):
    trainer = start(Placement())
    algorithm = trainer.algorithm
    np.testing.assert_equal(algorithm.soft.get_weights(), algorithm.policy.get_weights())
    (metrics,), *_ = (trainer.train(rollout) for _ in range(7))
    assert np.array(algorithm.seen) == expected(7)
    assert metrics["clipped_gradient_norm"] == pytest.approx(np.sqrt(2))
    assert {"own_loss", "policy_loss"} < metrics.keys() and "doubled" not in metrics


@pytest.mark.slow
@pytest.mark.parametrize("sync", [True, False])
def test_targets_move_once_however_many_workers_there_are(two_servers, rollout, sync):  # noqa: F811
    trainers = [start(Placement(two_servers, task, 3), sync=sync) for task in range(3)]

    def train(trainer):
        if not sync:  # or its targets would follow the weights as it last saw them
            trainer.refresh()
        trainer.train(rollout)

    try:
        with ThreadPoolExecutor(3 if sync else 1) as pool:
            list(pool.map(train, trainers * 4))
    finally:
        for trainer in trainers:
            trainer.store.close()
    seen = np.unique([row for trainer in trainers for row in trainer.algorithm.seen], axis=0)
    assert seen == expected(4 if sync else 12)


class Delayed(Slopes):
    """Moves its policy in every third update, down a slope that changes with each."""

    def variable_groups(self):
        delayed = VariableGroup(self.policy.trainable_weights, period=3)
        return super().variable_groups() | {"policy": delayed}

    def learn(self, rollout, update):
        update({"slope": np.float32(self.run_counters.updates + 1)})
        weights = [self.policy.value_head.bias[0], self.policy.logits_head.bias[0]]
        self.seen.append([float(weight) for weight in (*weights, self.hard.value_head.bias[0])])

    def loss(self, batch, scheduled):
        biases = self.policy.value_head.bias[0] + self.policy.logits_head.bias[0]
        return {"policy": batch["slope"] * biases, "own": 0 * self.own}, {}


def check_delayed(rollout, placements, sync=False):
    adam = {"optimizer": "adam", "optimizer_epsilon": 1e-9}
    trainers = [start(placement, Delayed, sync=sync, **adam) for placement in placements]
    try:
        with ThreadPoolExecutor(len(trainers)) as pool:
            for _ in range(10):
                list(pool.map(lambda trainer: trainer.train(rollout), trainers))
    finally:
        for trainer in trainers:
            trainer.store.close()
    weight, optimizer, path = keras.Variable(0.0), keras.optimizers.Adam(1000.0, epsilon=1e-9), []
    for slope in range(1, 11):
        if slope % 3 == 0:  # it never sees the other slopes
            optimizer.apply([tf.constant(float(slope))], [weight])
        path.append([float(weight)] * 3)
    for trainer in trainers:
        assert np.array(trainer.algorithm.seen) == pytest.approx(np.array(path), rel=1e-4)


def test_a_group_with_a_period_stands_still_between_its_updates(rollout):
    check_delayed(rollout, [Placement()])


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_period_holds_on_several_servers_and_in_step(two_servers, rollout, workers):  # noqa: F811
    check_delayed(rollout, [Placement(two_servers, i, workers) for i in range(workers)], sync=True)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"own_weights": lambda self: []}, "list it in own_weights"),
        ({"own_weights": lambda self: [self.own, *self.soft.weights]}, "is in 0 variable groups"),
        ({"target_copies": lambda self: [TargetCopy(self.policy, self.policy)]}, "two layers"),
        ({"variable_groups": lambda self: {"a": VariableGroup([], period=1.5)}}, "whole number"),
        ({"loss": lambda self, *_: ({"policy": tf.constant(0.0)}, {})}, "the losses are"),
        (
            {"variable_groups": lambda self: {"a": VariableGroup([], learning_rate="fast")}},
            "fast, is not a schedule",
        ),
    ],
)
def test_a_wrong_declaration_is_named(members, words, rollout):
    with pytest.raises(InputError, match=words):
        start(Placement(), type("Wrong", (Slopes,), members)).train(rollout)
