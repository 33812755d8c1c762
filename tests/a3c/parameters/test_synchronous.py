"""Trainers in threads, which meet on real parameter servers."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from a3c import PPO
from a3c.config.schedules import Budget
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.parameters.barrier import ABSENT, ARRIVED, EXPECTED, JOINING, BarrierEvent, advance
from a3c.parameters.store import Placement
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer
from tests.a3c.acting.test_runner import make_runner
from tests.a3c.parameters.servers import serve, socket_addresses
from tests.tiny_envs import Counter, resetting_late

CODES = {"-": ABSENT, "e": EXPECTED, "a": ARRIVED, "j": JOINING}


@pytest.mark.parametrize(
    ("before", "is_first_round", "event", "is_late", "after", "counts"),
    [
        ("eee", False, BarrierEvent.LATER_UPDATE, True, "aee", True),
        ("eaa", False, BarrierEvent.LATER_UPDATE, False, "eee", True),
        ("eaa", False, BarrierEvent.LEAVE, False, "-ee", False),
        ("aea", False, BarrierEvent.TIME_OUT, True, "e-e", False),
        (
            "jea",
            False,
            BarrierEvent.TIME_OUT,
            False,
            "jea",
            False,
        ),  # rounds are closing: no one is dead
        ("-ea", False, BarrierEvent.LATER_UPDATE, False, "-ea", False),
        ("-ea", False, BarrierEvent.FIRST_UPDATE, False, "jea", False),
        ("eaj", False, BarrierEvent.LATER_UPDATE, False, "eej", True),
        ("eaj", True, BarrierEvent.FIRST_UPDATE, False, "eee", True),
        ("---", False, BarrierEvent.FIRST_UPDATE, False, "e--", False),
    ],
)
def test_the_barriers_rules(before, is_first_round, event, is_late, after, counts):
    step = advance([CODES[code] for code in before], is_first_round, 0, event, is_late)
    assert step.statuses == [CODES[code] for code in after]
    assert step.counts == counts


@pytest.fixture
def two_servers():
    with socket_addresses(2) as addresses:
        yield serve(addresses)


@pytest.fixture
def make_pair(two_servers):
    trainers = []

    def make(**settings):
        placements = [Placement(two_servers, task, 2) for task in range(2)]
        trainers.extend(make_trainers(placements, **settings))
        return trainers

    yield make
    for trainer in trainers:
        trainer.store.close()


def make_trainers(placements, initial=None, **settings):
    trainers = []
    for placement in placements:
        model = PolicySettings(hidden_sizes=[4], normalize_observations=True)
        policy = build_policy(Counter.observation_space, Counter().action_space, model)
        algorithm = PPO(policy, PPO.Settings(compile="graph", **settings))
        trainer = Trainer(algorithm, Budget(), placement, Stopwatch())
        if placement.is_chief:
            trainer.store.restore_or_initialize(
                None, lambda trainer=trainer: initial or weights_of(trainer)
            )
        else:
            trainer.store.join()
        trainer.refresh()
        trainers.append(trainer)
    return trainers


def weights_of(trainer):
    return {name: variable.numpy() for name, variable in trainer.weights.items()}


def unequal_rollouts():
    """With different numbers of valid steps, and rewards of different sizes."""
    envs = resetting_late(Counter), lambda: Counter(length=5)
    first, second = (make_runner(env, length=8)[0].next_rollout(version=0) for env in envs)
    return first, dataclasses.replace(second, rewards=-3 * second.rewards)


def side_by_side(first, second):
    def join(name):
        axis = 0 if name == "last_observations" else 1
        return np.concatenate([getattr(first, name), getattr(second, name)], axis)

    arrays = [name for name, value in vars(first).items() if isinstance(value, np.ndarray)]
    return dataclasses.replace(first, **{name: join(name) for name in arrays})


def together(trainers, rollouts):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(Trainer.train, trainers, rollouts))


@pytest.mark.slow
def test_two_workers_give_the_same_updates_as_one_with_both_batches(make_pair):
    # RMSProp, since Adam's first steps would hide a gradient of the wrong size.
    settings = {"minibatches": 1, "epochs": 2, "normalize_advantages": False}
    settings |= {"optimizer": "rmsprop", "learning_rate": 0.1, "max_gradient_norm": 0.1}
    pair, rollouts = make_pair(**settings), unequal_rollouts()
    (alone,) = make_trainers([Placement()], weights_of(pair[0]), **settings)

    for _ in range(2):
        histories, expected = together(pair, rollouts), alone.train(side_by_side(*rollouts))
        assert histories[0] == histories[1]
        assert histories[0] == [pytest.approx(row, rel=1e-3, abs=1e-5) for row in expected]
    assert expected[0]["gradient_norm"] > expected[0]["clipped_gradient_norm"]
    assert pair[0].counters.updates == 4
    assert pair[0].counters.global_step == alone.counters.global_step
    for name, value in weights_of(alone).items():
        assert (weights_of(pair[0])[name] == weights_of(pair[1])[name]).all()
        assert weights_of(pair[0])[name] == pytest.approx(value, rel=1e-4, abs=1e-5)


@pytest.mark.slow
def test_a_missing_worker_is_dropped_and_rejoins_in_step(make_pair):
    pair = steady, late = make_pair(minibatches=1, epochs=3, sync_timeout=2)
    rollouts = unequal_rollouts()
    assert len(steady.train(rollouts[0])) == 3  # after one time-out
    assert steady.counters.updates == 3

    with ThreadPoolExecutor() as pool:
        rejoining = pool.submit(late.train, rollouts[1])
        while not rejoining.done():
            steady.train(rollouts[0])
            time.sleep(0.5)
    assert len(rejoining.result()) == 3
    assert late.counters == steady.counters
    first, second = together(pair, rollouts)
    assert first == second


@pytest.mark.slow
def test_no_one_waits_once_told_to_stop_nor_for_a_worker_that_has_left(make_pair):
    stopped, remaining = make_pair(minibatches=1, epochs=3, sync_timeout=10_000)
    rollout = unequal_rollouts()[0]
    with stopped.store.participating(should_stop=lambda: True):
        assert len(stopped.train(rollout, should_stop=lambda: True)) == 1
    assert stopped.counters.updates == 0
    assert len(remaining.train(rollout)) == remaining.counters.updates == 3


@pytest.mark.slow
def test_workers_stop_for_kl_together(make_pair):
    pair = make_pair(epochs=50, learning_rate=0.05, max_kl=0.01)
    runner, _ = make_runner(Counter, length=8)
    rollouts = [runner.next_rollout(version=0) for _ in pair]
    paid = [dataclasses.replace(r, rewards=r.actions.astype("float32")) for r in rollouts]
    first, second = together(pair, paid)
    assert first == second
    assert [row["kl"] > 0.01 for row in first] == [False] * (len(first) - 1) + [True]
