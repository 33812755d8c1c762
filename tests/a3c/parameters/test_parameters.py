import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from a3c.config.schedules import Budget, Counters, Schedule
from a3c.parameters.layout import Group, Layout, UpdateRules
from a3c.parameters.store import ParameterStore, Placement
from a3c.storage.checkpoints import Retention, latest_checkpoint, saved_steps

EPSILON, RATE = 1e-3, 0.1
GRADIENTS = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")


def open_store(optimizer="adam", checkpoint=None, shape=(3,)):
    rules = UpdateRules([Group(["policy/w"])], optimizer, EPSILON)
    store = ParameterStore({"policy/w": shape, "policy/total": ()}, rules, Placement())
    store.restore_or_initialize(
        checkpoint, lambda: {"policy/w": np.ones(shape), "policy/total": np.zeros(())}
    )
    return store


def apply_all(store, gradients):
    for gradient in gradients:
        snapshot = store.apply([np.append(gradient, 2)], rates=[RATE], steps=10, seconds=0.5)
    return snapshot


def apply_across_a_checkpoint(optimizer, gradients):
    shape = gradients.shape[1:]
    before = open_store(optimizer, shape=shape)
    apply_all(before, gradients[:3])
    before.save(Path("saved"), Retention(1))
    return apply_all(open_store(optimizer, latest_checkpoint(Path("saved")), shape), gradients[3:])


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
    (vector,), counters = apply_across_a_checkpoint(optimizer, GRADIENTS)

    assert vector[:3] == pytest.approx(slow(GRADIENTS), abs=1e-5)
    assert vector[3] == 12  # what is not trainable is added up
    assert counters == Counters(global_step=60, updates=6, training_secs=3)


@pytest.mark.parametrize("shape", [(16, 40), (3, 3, 4, 16)])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_muon_matches_a_version_by_singular_values(shape, bfloat16, tolerance, monkeypatch):
    monkeypatch.setattr("a3c.parameters.optimizers.has_bfloat16", lambda: bfloat16)
    gradients = np.random.default_rng(0).normal(size=(6, *shape)).astype("float32")
    (vector,), _ = apply_across_a_checkpoint("muon", gradients)

    assert vector[:-1] == pytest.approx(slow_muon(gradients), abs=tolerance)


def test_muon_leaves_a_matrix_that_has_no_gradient():
    (vector,), _ = apply_all(open_store("muon", shape=(16, 16)), np.zeros((1, 16, 16), "float32"))
    assert (vector[:-1] == 1).all()


def test_reading_counts_steps_but_no_update():
    assert open_store().read(steps=7).counters == Counters(global_step=7)


def test_checkpoints_have_no_meta_graph_can_be_moved_and_are_thinned():
    store = open_store()
    for gradient in GRADIENTS:
        apply_all(store, [gradient])
        store.save(Path("saved").absolute(), Retention(keep_last=2, keep_every=25))
    shutil.move("saved", "moved")

    assert saved_steps(Path("moved")) == [30, 50, 60]
    assert not list(Path("moved").glob("*.meta"))
    assert tf.train.latest_checkpoint("moved") == "moved/model.ckpt-60"


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=20), st.integers(1, 5))
def test_shards_hold_each_variable_once_and_are_balanced(sizes, num_shards):
    layout = Layout({f"v{i}": (size,) for i, size in enumerate(sizes)}, num_shards)
    assert sorted(name for names in layout.shards for name in names) == sorted(layout.shapes)
    assert len(layout.shards) == min(num_shards, len(sizes))
    heaviest = max(layout.shards, key=layout.size)
    lightest = min(map(layout.size, layout.shards))
    # Moving even its smallest variable would not help the heaviest shard.
    assert layout.size(heaviest) - min(layout.size([name]) for name in heaviest) <= lightest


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
