"""The replay buffer against a list of every step that it was given."""

import dataclasses
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c import InputError, ReplayBuffer, Rollout
from a3c.replay.priorities import SumTree
from a3c.rollout import RewardScaling

DEPTH, DISCOUNT = 3, 0.9


class World:
    """Numbers every observation, and shows the last three numbers of an episode as a stack."""

    def __init__(self, width, seed=0, end_share=0.2, first_number=0):
        self.rng, self.end_share, self.count = np.random.default_rng(seed), end_share, first_number
        self.current = [self.fresh() for _ in range(width)]
        self.starts = np.ones(width, bool)
        self.steps = {}  # by the number of their observation

    def fresh(self):
        self.count += 1
        return (self.count,) * DEPTH

    def rollout(self, length):
        shape = length, len(self.current)
        seen, following, starts = (np.zeros((*shape, *s), int) for s in ([DEPTH], [DEPTH], []))
        terminated, truncated = self.rng.random((2, *shape)) < self.end_share / 2
        rewards = self.rng.normal(size=shape).astype("float32")
        for t, env in np.ndindex(shape):
            now = seen[t, env] = self.current[env]
            then = following[t, env] = (*now[1:], self.fresh()[0])
            starts[t, env], self.starts[env] = self.starts[env], (terminated | truncated)[t, env]
            self.current[env] = self.fresh() if self.starts[env] else then
            self.steps[now[-1]] = now, rewards[t, env], terminated[t, env], self.starts[env], then
        unused = dict.fromkeys(["used", "log_probs", "values", "next_values"])
        return Rollout(
            observations=observed(seen),
            starts=starts.astype(bool),
            states=np.zeros((*shape, 0)),
            masks=seen % 2 == 0,
            next_masks=following % 2 == 0,
            actions=(seen[..., -1] % 7,),
            rewards=rewards,
            terminated=terminated,
            truncated=truncated,
            valid=np.ones(shape, bool),
            last_observations=observed(np.array(self.current)),
            final_observations=observed(following[truncated & ~terminated]),
            version=0,
            **unused,
        )

    def check(self, batch, n_steps, is_whole=True):
        for i, number in enumerate(batch["observations"]["number"]):
            np.testing.assert_equal(batch["observations"]["stack"][i, :, 0], self.steps[number][0])
            assert batch["actions"][0][i] == number % 7
            total, last = 0.0, batch["next_observations"]["number"][i]
            for taken in range(1, n_steps + 1):
                _, reward, terminated, ended, then = self.steps[number]
                total, number = total + DISCOUNT ** (taken - 1) * reward, then[-1]
                if ended or number not in self.steps or (number == last and not is_whole):
                    break
            assert batch["rewards"][i] == pytest.approx(total, abs=1e-5)
            assert batch["discounts"][i] == pytest.approx(DISCOUNT**taken * (not terminated))
            assert batch["next_masks"][i].tolist() == [one % 2 == 0 for one in then]
            if not terminated:
                assert tuple(batch["next_observations"]["stack"][i, :, -1]) == then


def observed(stacks):
    return {"number": stacks[..., -1], "stack": stacks[..., np.newaxis].repeat(50, axis=-1)}


def sample(buffer, n_steps=1, count=100):
    return buffer.sample(count, np.random.default_rng(0), discount=DISCOUNT, n_steps=n_steps)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 3),
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=12),
    rows=st.integers(1, 30),
    n_steps=st.integers(1, 4),
    end_share=st.sampled_from([0, 0.2, 1.5]),
    exponent=st.sampled_from([0, 0.6]),
)
def test_transitions_are_what_happened(seed, width, lengths, rows, n_steps, end_share, exponent):
    world = World(width, seed, end_share)
    buffer = ReplayBuffer(rows * width, priority_exponent=exponent)
    for length in lengths:
        buffer.add(world.rollout(length))
    assert len(buffer) == min(rows, sum(lengths)) * width
    world.check(batch := sample(buffer, n_steps, 40), n_steps)
    assert set(batch["observations"]["number"]) <= set(list(world.steps)[-len(buffer) :])


def test_each_frame_is_stored_once():
    world, buffer = World(2, end_share=0.02), ReplayBuffer(2000)
    for _ in range(60):
        buffer.add(world.rollout(25))
    frame_bytes = 50 * 8
    assert 2000 * frame_bytes < buffer.steps.nbytes < 1.35 * 2000 * frame_bytes


def test_returns_never_cross_from_one_actors_sequence_to_anothers():
    worlds = [World(2, seed, 0, first_number=1000 * seed) for seed in range(2)]
    buffer = ReplayBuffer(100)
    for world in worlds * 3:
        buffer.add(dataclasses.replace(world.rollout(4), new_steps=8))
    worlds[0].steps |= worlds[1].steps
    worlds[0].check(sample(buffer, 3), 3, is_whole=False)


def test_invalid_steps_are_never_drawn():
    rollout = World(2).rollout(20)
    valid = rollout.observations["number"] % 3 == 0
    for exponent in (0, 1):
        buffer = ReplayBuffer(30, priority_exponent=exponent)
        for _ in range(2):
            buffer.add(dataclasses.replace(rollout, valid=valid))
        assert len(buffer) == valid[-15:].sum()
        assert not (sample(buffer)["observations"]["number"] % 3).any()


def test_rewards_have_the_latest_scale():
    world, buffer = World(1), ReplayBuffer(10)
    for divisor in (2, 4):
        raw = np.ones((3, 1), "float32")
        extras = {"scaled": RewardScaling(raw, np.float32(divisor), 10)}
        buffer.add(dataclasses.replace(world.rollout(3), rewards=raw / divisor, extras=extras))
    assert set(sample(buffer)["rewards"]) == {0.25}


def test_steps_are_drawn_by_their_errors_and_new_ones_by_the_largest():
    world, buffer = World(1, end_share=0), ReplayBuffer(4, priority_exponent=0.5)
    buffer.add(world.rollout(3))
    buffer.set_errors(np.arange(3), np.array([1, -4, 9]))
    buffer.add(world.rollout(1))
    batch = sample(buffer, count=900)
    assert np.bincount(batch["observations"]["number"])[1:] == pytest.approx(
        [100, 200, 300, 300], abs=2
    )
    assert batch["probabilities"] == pytest.approx(np.array([1, 2, 3, 3])[batch["places"]])


@given(st.lists(st.sampled_from([0, 1e-9, 0.5, 3]), min_size=1, max_size=40).filter(any))
def test_a_sum_tree_of_any_size_draws_in_proportion(priorities):
    tree, priorities = SumTree(len(priorities)), np.array(priorities)
    tree.set(np.arange(len(priorities)), priorities)
    counts = np.bincount(tree.draw(1000, np.random.default_rng(0)), minlength=len(priorities))
    assert counts == pytest.approx(1000 * priorities / priorities.sum(), abs=2)
    assert not counts[priorities == 0].any()


@pytest.mark.parametrize(
    ("width", "capacity", "kept"), [(3, 90, 90), (2, 200, 92), (4, 200, 94), (5, 20, 20)]
)
def test_a_saved_buffer_returns_for_any_number_of_environments(width, capacity, kept):
    before, buffer = World(3), ReplayBuffer(90)
    for _ in range(5):
        buffer.add(before.rollout(8))
    buffer.save(Path("replay.npz"))

    after, buffer = World(width, first_number=1000), ReplayBuffer(capacity)
    buffer.restore(Path("replay.npz"))
    buffer.add(after.rollout(1))
    assert len(buffer) == kept
    after.steps |= before.steps
    after.check(batch := sample(buffer, 3), 3, is_whole=False)
    assert (batch["observations"]["number"] < 1000).mean() > 0.6


@pytest.mark.parametrize(("width", "exponent"), [(3, 0.5), (2, 1)])
def test_a_saved_buffer_returns_with_its_priorities(width, exponent):
    buffer, errors = ReplayBuffer(12, priority_exponent=0.5), np.arange(1, 13.0)
    buffer.add(World(3, end_share=0).rollout(4))
    buffer.set_errors(np.arange(12), errors)
    numbers = buffer.read(["observations"], *np.divmod(np.arange(12), 3))["observations"]["number"]
    buffer.save(Path("replay.npz"))

    (buffer := ReplayBuffer(60, priority_exponent=exponent)).restore(Path("replay.npz"))
    buffer.add(World(width, first_number=1000).rollout(1))
    batch, error_of = sample(buffer, count=500), dict(zip(numbers, errors, strict=True))
    expected = [error_of.get(number, 12) ** exponent for number in batch["observations"]["number"]]
    assert batch["probabilities"] == pytest.approx(expected, rel=1e-5)


def test_a_restored_buffer_is_in_memory_once():
    def frames(count):
        pixels = np.random.default_rng(count).integers(256, size=(count + 1, 2, 8000), dtype="u1")
        return {"seen": pixels[:-1], "next_seen": pixels[1:], "valid": np.ones((count, 2), bool)}

    (first := ReplayBuffer(4000)).append(frames(2000))
    first.save(Path("replay.npz"))
    tracemalloc.start()
    (second := ReplayBuffer(4000)).restore(Path("replay.npz"))
    second.append(frames(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * second.steps.nbytes
    ages, envs = np.arange(1999)[:, np.newaxis], np.arange(2)
    before = first.steps.read(["next_seen"], ages + 1, envs)
    np.testing.assert_equal(second.steps.read(["next_seen"], ages, envs), before)


def test_a_sample_says_which_components_the_next_step_used():
    rollout = (world := World(2)).rollout(30)
    used = rollout.observations["number"][..., np.newaxis] % 2 == 0
    (buffer := ReplayBuffer(60)).add(dataclasses.replace(rollout, used=used))
    batch = sample(buffer)
    for number, flag in zip(batch["observations"]["number"], batch["next_used"], strict=True):
        *_, ended, then = world.steps[number]
        assert flag == ((number if ended or then[-1] not in world.steps else then[-1]) % 2 == 0)


@pytest.mark.parametrize(
    "spoil", [lambda whole: whole[:-50], lambda whole: whole[:2000] + b"spoilt" + whole[2006:]]
)
def test_a_damaged_file_leaves_the_buffer_empty(spoil):
    (buffer := ReplayBuffer(10)).add(World(1).rollout(10))
    buffer.save(path := Path("replay.npz"))
    path.write_bytes(spoil(path.read_bytes()))
    (buffer := ReplayBuffer(10)).restore(path)
    with pytest.raises(InputError, match="before a rollout is added"):
        sample(buffer)
    buffer.add(World(1).rollout(1))
    assert len(buffer) == 1
