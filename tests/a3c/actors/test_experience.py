import contextlib
import dataclasses
import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c import spaces
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.actors import wire
from a3c.actors.loop import EpisodeAssembler
from a3c.actors.pool import Pool
from a3c.actors.steps import StepFormat, cut, for_sending, length_of, to_steps, window
from a3c.algorithms.base import build_algorithm
from a3c.algorithms.normalization import RunningReturns
from a3c.config.actors import ActorSettings
from a3c.config.schedules import Budget
from a3c.config.settings import PolicySettings
from a3c.config.trainer import settings_for
from a3c.networks.policy import build_policy
from a3c.parameters.store import Placement
from a3c.rollout import RolloutContext
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer
from envs.lookup import find_spec
from envs.vector.factory import make_vector_env
from tests.a3c.acting.test_runner import Hourglass
from tests.launcher.training.test_goals import Numbered

LIMIT = 10**6


class Played:
    def __init__(self, env_id, count=1, length=6):
        env = make_vector_env(find_spec(env_id), {}, 2)
        network = PolicySettings(core="gru", core_size=4, hidden_sizes=[8])
        self.policy = policy = build_policy(
            env.single_observation_space, env.single_action_space, network
        )
        runner = Runner(
            env,
            ActionSelector(policy, seed=0, compilation="graph"),
            length=length,
            context=RolloutContext(0),
        )
        self.format = StepFormat(policy.observation_space, policy.actions, policy.state_size, {})
        self.rollouts = [runner.next_rollout(version) for version in range(count)]
        returns = RunningReturns(0.9)
        self.experiences = [
            wire.Experience("a", r.version, to_steps(r, returns(r.rewards, r.starts)), r.episodes)
            for r in self.rollouts
        ]

    def receive(self, content):
        return self.format.checked(wire.decode_experience(content, LIMIT).steps)


@pytest.fixture(scope="module")
def skirmish():
    return Played("envs.skirmish:Skirmish")


@pytest.fixture(scope="module")
def cartpole():
    return Played("CartPole-v1", count=20)  # which spends a step on each reset


@pytest.mark.parametrize("compress", [False, True])
def test_a_rollout_arrives_as_it_was(skirmish, compress):
    steps = skirmish.receive(encode(skirmish.experiences[0], compress=compress))
    arrived = skirmish.format.to_rollout(list(cut(steps, 6)), version=0)
    sent = dataclasses.replace(skirmish.rollouts[0], episodes=[], extras=arrived.extras)
    np.testing.assert_equal(vars(arrived), vars(sent))


def encode(experience, space=None, **options):
    sent = dataclasses.replace(experience, steps=for_sending(experience.steps, space))
    return wire.encode_experience(sent, **options)


@pytest.mark.parametrize("in_episodes", [False, True])
def test_the_last_observation_before_a_time_limit_arrives(in_episodes):
    played, assembler = Played(Hourglass, count=3, length=5), EpisodeAssembler(LIMIT)
    experiences = played.experiences
    if in_episodes:
        experiences = [episode for one in experiences for episode in assembler.add(one)]
    sequences = [part for one in experiences for part in cut(played.receive(encode(one)), 2)]
    arrived = played.format.to_rollout(sequences, version=0)
    ages = arrived.observations[arrived.valid] + 1
    assert len(ages) == 30 and not arrived.valid.all()
    np.testing.assert_equal(arrived.next_observations[arrived.valid], ages)
    np.testing.assert_equal(arrived.next_masks[arrived.valid].argmax(axis=1), ages[:, 0] % 2)


def test_with_goals_the_last_observation_of_every_episode_arrives():
    played = Played(Numbered, length=30)
    steps = played.receive(encode(played.experiences[0], Numbered.observation_space))
    arrived = played.format.to_rollout(list(cut(steps, 4)), version=0)
    assert (arrived.terminated & arrived.valid).any() and arrived.cut_short.any()
    before, after = (
        seen["achieved_goal"][arrived.valid]
        for seen in (arrived.observations, arrived.next_observations)
    )
    np.testing.assert_equal(after, before + np.array([0, 1, 0]))


@pytest.mark.parametrize("name", ["final_observations.0", "next_masks"])
def test_only_a_learner_with_replay_needs_what_follows_each_step(name):
    played = Played(Hourglass)
    steps = for_sending(played.experiences[0].steps, None)
    del steps[name]
    assert played.format.checked(steps)
    layout = played.policy.observation_space, played.policy.actions, played.policy.state_size
    with pytest.raises(wire.BadMessage, match=f"this algorithm needs {name}"):
        StepFormat(*layout, {}, is_for_replay=True).checked(steps)


def changed(played, **arrays):
    experience = played.experiences[0]
    steps = {name: a for name, a in (experience.steps | arrays).items() if a is not None}
    return wire.encode_experience(dataclasses.replace(experience, steps=steps))


@pytest.mark.parametrize(
    ("name", "change", "fault", "words"),
    [
        ("rewards", lambda a: a * np.nan, "non_finite", "not finite"),
        ("rewards", lambda a: a - np.float32(3e38), "non_finite", "too large"),
        ("states", lambda a: a + np.inf, "non_finite", "not finite"),
        (
            "observations.0",
            lambda a: a[:-1],
            "malformed",
            r"float32\[6, 2, 13\], and not float32\[7",
        ),
        ("values", lambda a: a.astype(np.int32), "malformed", "int32"),
        ("values", lambda a: a.astype(float), "malformed", "dtype"),
        ("log_probs", lambda a: None, "malformed", "no log_probs"),
        ("actions.1", lambda a: a + 3, "malformed", "outside its space"),
        ("actions.0", lambda a: a * 0 + 3, "malformed", "mask forbids"),
        ("rewards", lambda a: np.zeros(LIMIT, np.uint8), "oversized", "over 1 MB"),
    ],
)
def test_bad_arrays_are_named(skirmish, name, change, fault, words):
    content = changed(skirmish, **{name: change(skirmish.experiences[0].steps[name])})
    with pytest.raises(wire.BadMessage, match=words) as caught:
        skirmish.receive(content)
    assert caught.value.fault == fault


@pytest.mark.parametrize(("shape", "fault"), [([10**8], "oversized"), ([8], "malformed")])
def test_a_bomb_is_not_inflated(shape, fault):
    array = {"dtype": "uint8", "shape": shape, "data": zlib.compress(bytes(10**7)), "zlib": True}
    content = msgpack.packb({"format": 1, "actor": "", "version": 0, "steps": {"rewards": array}})
    with pytest.raises(wire.BadMessage) as caught:
        wire.decode_experience(content, LIMIT)
    assert caught.value.fault == fault


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.data())
def test_whatever_arrives_is_dropped_or_can_be_trained_on(skirmish, data):
    content = wire.encode_experience(skirmish.experiences[0], compress=data.draw(st.booleans()))
    if data.draw(st.booleans()):
        start = data.draw(st.integers(0, len(content)))
        end = start + data.draw(st.integers(0, 4) | st.just(len(content)))
        content = content[:start] + data.draw(st.binary(max_size=4)) + content[end:]
    else:
        message = part = msgpack.unpackb(content)
        key = data.draw(st.sampled_from([*part, *["steps"] * 8]))
        while isinstance(part[key], dict) and data.draw(st.integers(0, 5)):
            part, key = part[key], data.draw(st.sampled_from(sorted(part[key])))
        part[key] = data.draw(ANYTHING | st.lists(st.integers(0, 7), max_size=4))
        content = msgpack.packb(message)
    with contextlib.suppress(wire.BadMessage):
        steps = {"returns": np.zeros((6, 2))} | skirmish.receive(content)
        rollout = skirmish.format.to_rollout(list(cut(steps, 4)), version=0)
        assert rollout.observations.shape[::2] == (4, 13)
        assert all(np.isfinite(leaf).all() for leaf in (rollout.observations, rollout.rewards))
        assert all(0 <= leaf.min() <= leaf.max() <= 3 for leaf in spaces.flatten(rollout.actions))


def assembled(played, max_bytes=LIMIT):
    assembler = EpisodeAssembler(max_bytes)
    return [episode for rollout in played.experiences for episode in assembler.add(rollout)]


def test_episodes_are_whole(cartpole):
    episodes, scored = assembled(cartpole), [e for r in cartpole.rollouts for e in r.episodes]
    assert sorted(length_of(e.steps) for e in episodes) == sorted(e.length for e in scored) != []
    assert [score for episode in episodes for score in episode.episodes] == scored
    for episode in episodes:
        steps = cartpole.receive(wire.encode_experience(episode))
        last = length_of(steps) - 1
        assert steps["valid"].all()
        assert (np.flatnonzero(steps["starts"]), np.flatnonzero(steps["terminated"])) == (0, last)
        np.testing.assert_array_equal(steps["next_values"][:-1], steps["values"][1:])
        position, speed = steps["observations.0"][:-1, 0, :2].T
        np.testing.assert_allclose(np.diff(position), 0.02 * speed[:-1], atol=1e-6)


def test_an_episode_too_large_for_a_message_goes_in_parts(cartpole):
    parts = assembled(cartpole, max_bytes=1000)
    assert max(sum(array.nbytes for array in part.steps.values()) for part in parts) <= 1000
    assert sum(length_of(p.steps) for p in parts) >= sum(
        length_of(e.steps) for e in assembled(cartpole)
    )


@pytest.mark.parametrize("has_ended", [True, False])
@pytest.mark.parametrize(
    "section",
    [{"algorithm": "impala"}, {"algorithm": "ppo", "epochs": 1, "minibatches": 1}],
    ids=["impala", "ppo"],
)
def test_padding_changes_no_update(cartpole, section, has_ended):
    steps = cartpole.format.checked(assembled(cartpole)[0].steps)
    end = length_of(steps) - (not has_ended)
    steps, results = window(steps, end - 5, end), []
    options = section | {
        "normalize_returns": True,
        "normalize_advantages": True,
        "compile": "eager",
    }
    for length in (5, 12):
        trainer = Trainer(
            build_algorithm(cartpole.policy, settings_for(options)),
            Budget(),
            Placement(),
            Stopwatch(),
        )
        if length == 5:
            initial = {name: variable.numpy() for name, variable in trainer.weights.items()}
        trainer.store.restore_or_initialize(None, initial.copy)
        trainer.refresh()
        rollout = cartpole.format.to_rollout(list(cut(steps, length)), version=0)
        rollout.observations[6:] = 1e3
        [metrics], size = trainer.train(rollout), trainer.store.layout.size_of(trainer.weights)
        results.append((metrics, trainer.counters.global_step, trainer.store.state[:size]))
        for name, variable in trainer.weights.items():
            variable.assign(initial[name])
    (metrics, count, weights), padded = results
    assert (pytest.approx(metrics, rel=1e-4, abs=1e-6), count) == padded[:2]
    np.testing.assert_allclose(weights, padded[2], atol=2e-5)


def batches_from(pool, rollouts, width=4):
    batches = []
    for number in range(rollouts):
        assert not pool.is_full
        pool.add(number, range(number * width, (number + 1) * width))
        while batch := pool.take():
            batches.append([entry.item for entry in batch])
    return batches


def test_by_default_each_sequence_is_trained_on_once_in_order():
    batches = batches_from(Pool(ActorSettings(batch_size=3), width=4, seed=0), rollouts=9)
    assert batches == np.arange(36).reshape(3, 12).tolist()


@settings(max_examples=40)
@given(
    st.floats(0.05, 20), st.integers(1, 3), st.integers(0, 5), st.sampled_from(["fifo", "uniform"])
)
def test_updates_keep_their_ratio_in_bounded_room(ratio, batch_size, spare, sampling):
    capacity = batch_size + spare
    pool = Pool(
        ActorSettings(
            updates_per_rollout=ratio, batch_size=batch_size, capacity=capacity, sampling=sampling
        ),
        width=4,
        seed=0,
    )
    batches = batches_from(pool, rollouts=60)
    assert len(batches) == pytest.approx(60 * ratio, abs=1 + ratio * batch_size)
    assert {len(set(batch)) for batch in batches} == {4 * batch_size}
    assert len(pool) <= 4 * capacity


def test_unlimited_updates_draw_evenly_and_still_slow_the_actors():
    options = ActorSettings(updates_per_rollout="unlimited", capacity=3, sampling="uniform")
    pool = Pool(options, width=2, seed=0)
    pool.add(0, range(6))
    assert pool.is_full
    drawn = [entry.item for _ in range(1500) for entry in pool.take()]
    assert np.bincount(drawn) == pytest.approx([500] * 6, rel=0.15)
    assert not pool.is_full


def test_stale_rollouts_are_dropped_and_counted():
    pool = Pool(ActorSettings(max_age=2, capacity=9), width=1, seed=0)
    for version in (-1, 7, 8, 5, 12):  # the last is from another learner's newer weights
        pool.add(version, [version])
    assert pool.drop_stale(version=10) == 2
    assert [pool.take()[0].item, pool.take()[0].item, pool.take()] == [8, 12, None]
