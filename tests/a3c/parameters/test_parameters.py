import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st

from a3c import Algorithm, TrainerSettings
from a3c.config.schedules import Budget, Counters, Schedule
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.parameters.store import Placement, _divide
from a3c.stopwatch import Stopwatch
from a3c.storage.checkpoints import Retention, latest_checkpoint, saved_steps
from a3c.training.trainer import Trainer

EPSILON, RATE = 1e-3, 0.1
GRADIENTS = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")


class Given(Algorithm):
    """Follows the gradient that a batch holds, and counts its batches twice."""

    Settings = TrainerSettings

    def __init__(self, policy, settings, shape):
        super().__init__(policy, settings)
        self.w = keras.Variable(np.ones(shape, "float32"), name="w")
        self.total = keras.Variable(0.0, trainable=False, name="total")

    def own_weights(self):
        return [self.w, self.total]

    def loss(self, batch, scheduled):
        self.total.assign_add(2)
        return tf.reduce_sum(self.w * batch["gradient"]), {}


def open_trainer(optimizer="adam", checkpoint=None, shape=(3,)):
    options = {"learning_rate": RATE, "optimizer_epsilon": EPSILON, "max_gradient_norm": None}
    settings = TrainerSettings(optimizer=optimizer, compile="graph", **options)
    policy = build_policy(Discrete(2), Discrete(2), PolicySettings(hidden_sizes=[]))
    trainer = Trainer(Given(policy, settings, shape), Budget(), Placement(), Stopwatch())
    trainer.store.restore_or_initialize(checkpoint, trainer.initial_values)
    trainer.refresh()
    return trainer


def apply_across_a_checkpoint(optimizer, gradients):
    """Makes three updates one by one, and the rest in one call."""
    before = open_trainer(optimizer, shape=(shape := gradients.shape[1:]))
    for gradient in gradients[:3]:
        before({"gradient": gradient})
    before.store.add([], (60, 0, 100))
    before.store.save(Path("saved"), Retention(1))
    after = open_trainer(optimizer, latest_checkpoint(Path("saved")), shape)
    after.each({"gradient": gradients[3:]})
    return after.algorithm.w.numpy().ravel(), after


def slow_adam(gradients):
    weights, mean, square = np.ones(3), 0, 0
    for t, gradient in enumerate(gradients, 1):
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        weights -= RATE * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * mean / (np.sqrt(square) + EPSILON)
    return weights


def slow_rmsprop(gradients):
    weights, square = np.ones(3), 1
    for gradient in gradients:
        square = 0.99 * square + 0.01 * gradient**2
        weights -= RATE * gradient / np.sqrt(square + EPSILON)
    return weights


def slow_muon(gradients):
    weights, mean = 1, 0
    for gradient in gradients.reshape(len(gradients), -1, gradients.shape[-1]):
        mean = 0.9 * mean + gradient
        left, values, right = np.linalg.svd(gradient + 0.9 * mean, full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(5):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        weights -= RATE * 0.2 * np.sqrt(max(gradient.shape)) * (left * values) @ right
    return weights.ravel()


@pytest.mark.parametrize(
    ("optimizer", "slow"), [("adam", slow_adam), ("rmsprop", slow_rmsprop), ("muon", slow_adam)]
)
def test_an_optimizer_matches_a_slow_version_across_a_checkpoint(optimizer, slow):
    weights, trainer = apply_across_a_checkpoint(optimizer, GRADIENTS)

    assert weights == pytest.approx(slow(GRADIENTS), abs=1e-5)
    assert trainer.algorithm.total.numpy() == 12  # what is not trainable is added up
    assert trainer.counters == Counters(60, 6, training_secs=pytest.approx(130, abs=30))


@pytest.mark.parametrize("shape", [(16, 40), (3, 3, 4, 16)])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_muon_matches_a_version_by_singular_values(shape, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr("a3c.parameters.optimizers.has_bfloat16", lambda: bfloat16)
    gradients = np.random.default_rng(0).normal(size=(6, *shape)).astype("float32")
    weights, _ = apply_across_a_checkpoint("muon", gradients)

    assert weights == pytest.approx(slow_muon(gradients), abs=tolerance)


def test_muon_leaves_a_matrix_that_has_no_gradient():
    trainer = open_trainer("muon", shape=(16, 16))
    trainer({"gradient": np.zeros((16, 16), "float32")})
    assert (trainer.algorithm.w.numpy() == 1).all()


def test_steps_are_counted_without_an_update():
    assert open_trainer().store.add([], (7, 0, 0)) == Counters(global_step=7)


def test_checkpoints_have_no_meta_graph_can_be_moved_and_are_thinned():
    store = open_trainer().store
    for _ in range(6):
        store.add([], (10, 0, 0))
        store.save(Path("saved").absolute(), Retention(keep_last=2, keep_every=25))
    shutil.move("saved", "moved")

    assert saved_steps(Path("moved")) == [30, 50, 60]
    assert not list(Path("moved").glob("*.meta"))
    assert tf.train.latest_checkpoint("moved") == "moved/model.ckpt-60"


@given(st.integers(1, 1000), st.integers(0, 1000), st.integers(1, 5))
def test_shards_hold_each_number_once_and_are_balanced_but_for_the_first(size, whole, count):
    parts = _divide(size + whole, count, whole)
    numbers = range(size + whole)
    assert [number for part in parts for number in numbers[part]] == list(numbers)
    assert len(parts) == count and parts[0].stop >= whole
    assert all(len(numbers[part]) <= -(-len(numbers) // count) for part in parts[1:])


@pytest.mark.parametrize(
    ("schedule", "budget", "expected"),
    [
        (Schedule(start=8), Budget(100), 8),
        (Schedule(start=8, end=0), Budget(100), 6),
        (Schedule(start=8, end=0), Budget(100, max_secs=10), 6),
        (Schedule(start=8, end=0), Budget(max_secs=10), 4),
        (Schedule(start=8, end=2, steps=10), Budget(100), 2),
        (Schedule(start=8, end=0, hold=0.5), Budget(100), 8),
        (Schedule(start=8, end=0, hold=0.25), Budget(40), 4),
        (Schedule(start=16, end=1, shape="exponential"), Budget(100), 8),
        (Schedule(start=8, end=0, shape="cosine"), Budget(75), 6),
    ],
)
def test_schedules(schedule, budget, expected):
    counters = Counters(global_step=25, training_secs=5)
    assert schedule.value(counters, budget) == pytest.approx(expected)
