"""Environments with habits that Gymnasium's own vector environments do not allow for."""

import contextlib
import re
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from a3c import InputError
from envs.vector import closing
from tests.a3c.acting.test_runner import make_runner
from tests.envs.vector.test_vector import make, step
from tests.tiny_envs import Counter

ROUTES = ["sync", pytest.param("subprocess", marks=pytest.mark.slow)]


class InPlace(gymnasium.Env):
    observation_space = spaces.Dict(count=spaces.Box(0, 9, (1,)))
    action_space = spaces.Discrete(2)
    seen = {"count": np.zeros(1, np.float32)}

    def reset(self, **_):
        self.age = self.seen["count"][0] = 0
        return self.seen, {}

    def step(self, _):
        self.age = self.seen["count"][0] = self.age + 1
        return self.seen, np.ones(1), np.zeros(1, bool), self.age == 3, None


@pytest.mark.parametrize("vectorization", ROUTES)
def test_an_observation_changed_in_place_and_a_reward_in_an_array(vectorization):
    with contextlib.closing(make(InPlace, vectorization=vectorization)) as env:
        env.reset(seed=0)
        observations, rewards, _, _, info = step(env, 3)
        assert [final["count"][0] for final in info["final_obs"]] == [3, 3]
        assert (observations["count"].sum(), rewards.tolist()) == (0, [1, 1])


class Lives(gymnasium.Wrapper):
    """Ends an episode at every step, as at a lost life, and resets only after a whole game."""

    is_over = True

    def reset(self, **arguments):
        return super().reset(**arguments) if self.is_over else (np.zeros(1, np.float32), {})

    def step(self, action):
        observation, reward, self.is_over, truncated, info = super().step(action)
        return observation, reward, True, truncated, info


def recorded():
    return wrappers.RecordEpisodeStatistics(Counter())


class ReportsItsOwn(Counter):
    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, 0.1, terminated, truncated, {"episode": {"r": 3}}


class Batch(gymnasium.vector.VectorWrapper):
    def __init__(self, num_envs):
        batch = SyncVectorEnv([Counter] * num_envs)
        recording = wrappers.vector.RecordEpisodeStatistics(batch)
        super().__init__(wrappers.vector.NormalizeReward(recording))


class MembersRecord(SyncVectorEnv):
    def __init__(self, num_envs):
        super().__init__([lambda: wrappers.NormalizeReward(recorded())] * num_envs)


@pytest.mark.parametrize(
    "creator",
    [
        lambda: wrappers.NormalizeReward(recorded()),
        lambda: wrappers.TransformReward(recorded(), lambda reward: reward / 10),
        lambda: wrappers.RecordEpisodeStatistics(wrappers.NormalizeReward(Counter())),
        lambda: wrappers.ClipReward(Counter(), 0, 0.5),
        lambda: Lives(recorded()),
        ReportsItsOwn,
        Batch,
        MembersRecord,
    ],
)
def test_the_score_is_that_of_the_whole_episode_before_rescaling(creator):
    env = make(creator)
    env.reset(seed=0)
    reports = [info["episode"] for _ in range(8) if "episode" in (info := step(env)[4])]
    assert [(one["r"].tolist(), one["l"].tolist()) for one in reports] == [([3, 3], [3, 3])] * 2


class Masked(Counter):
    def action_masks(self):
        return [self.steps % 2 == 0, self.steps % 2 == 1]


class MaskedBatch(SyncVectorEnv):
    def __init__(self, num_envs):
        super().__init__([Masked] * num_envs)


@pytest.mark.parametrize("creator", [Masked, lambda: wrappers.TimeLimit(Masked(), 2), MaskedBatch])
def test_the_masks_of_sb3_contrib_hold(creator):
    rollout = make_runner(creator, length=12, compilation="eager")[0].next_rollout(version=0)
    assert (rollout.masks.sum(axis=-1)[rollout.valid] == 1).all()
    assert (rollout.actions == rollout.masks.argmax(axis=-1))[rollout.valid].all()


def test_a_wrapper_that_changes_actions_must_give_masks_for_its_own():
    class Swapped(gymnasium.ActionWrapper):
        def action(self, action):
            return 1 - action

    with pytest.raises(InputError, match=r"Give that wrapper an action_masks\(\) method"):
        make_runner(lambda: Swapped(Masked()), length=1, compilation="eager")
    Swapped.action_masks = lambda self: self.env.action_masks()[::-1]
    assert make(lambda: Swapped(Masked())).reset(seed=0)[1]["action_mask"][0] == [False, True]


def test_a_terminal_observation_and_a_flag_may_be_none():
    class Terse(Counter):
        def step(self, action):
            observation, reward, terminated, _, info = super().step(action)
            return None if terminated else observation, reward, terminated, None, info

    rollout = make_runner(Terse, length=3, compilation="eager")[0].next_rollout(version=0)
    assert [episode.score for episode in rollout.episodes] == [3, 3]


def giving(space, good, bad):
    class Giver(gymnasium.Env):
        observation_space, action_space = space, spaces.Discrete(2)

        def reset(self, **_):
            self.age = 0
            return good, {}

        def step(self, _):
            self.age += 1
            return bad if self.age == 2 else good, 0, False, False, {}

    return Giver


PAIR = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (2,)))


@pytest.mark.parametrize(
    ("space", "good", "bad", "complaint"),
    [
        (spaces.Discrete(5), 0, 7, "the observation 7 does not fit Discrete(5)"),
        (spaces.Discrete(5, start=1), 1, 0, "the observation 0 does not fit"),
        (spaces.Discrete(5), 1.0, 1.5, "the observation is 1.5, which does not fit"),
        (spaces.MultiDiscrete([2, 9]), [1, 8], [2, 2], "the observation [2 2] does not fit"),
        (spaces.MultiBinary(2), [True, False], [2, 0], "the observation [2. 0.] does not fit"),
        (PAIR, {"a": 0, "b": [0, 0], "c": 1}, {"a": 0}, "the observation lacks the key 'b'"),
        (PAIR, {"a": 0, "b": [0, 0]}, {"a": 0, "b": 0}, "the observation['b'] is of shape ()"),
        (spaces.Box(0, 1, (1,)), [0], None, "the observation is None"),
    ],
)
def test_an_observation_outside_its_space_names_the_step(space, good, bad, complaint):
    runner, _ = make_runner(giving(space, good, bad), length=4, name="Odd-v0", compilation="eager")
    with pytest.raises(InputError, match=re.escape(f"Odd-v0, at its step 2: {complaint}")):
        runner.next_rollout(version=0)


def batch_with(change=lambda *result: result, mode=AutoresetMode.NEXT_STEP, declared=None):
    class Changed(SyncVectorEnv):
        def __init__(self, num_envs):
            super().__init__([Counter] * num_envs, autoreset_mode=mode)
            self.metadata = {"autoreset_mode": declared or mode}

        def step(self, actions):
            return change(*super().step(actions))

    return Changed


@pytest.mark.parametrize(
    ("creator", "complaint"),
    [
        (batch_with(lambda o, r, *rest: (o, 1.0, *rest)), "step 1: the reward has shape ()"),
        (batch_with(lambda o, *rest: (o[0], *rest)), "step 1: the observation is of shape (1,)"),
        (batch_with(lambda *result: result[:4]), "step 1: step() returned 4 values"),
        (batch_with(mode="SameStep", declared="NextStep"), "step 3: it should reset in the step"),
    ],
)
def test_a_batch_that_breaks_its_contract_names_the_step(creator, complaint):
    runner, _ = make_runner(creator, length=4, compilation="eager")
    with pytest.raises(InputError, match=re.escape(complaint)):
        runner.next_rollout(version=0)


def test_a_batch_may_give_a_column_of_rewards_and_one_flag_for_all():
    env = make(
        batch_with(lambda o, r, ends, _, info: (o, r[:, None], ends, False, info), "SameStep")
    )
    env.reset(seed=0)
    assert step(env, 3)[4]["episode"]["r"].tolist() == [3, 3]
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


@pytest.mark.parametrize(
    ("env_id", "kwargs", "complaint"),
    [
        (batch_with(mode=AutoresetMode.DISABLED), {}, "autoreset_mode is DISABLED"),
        (lambda: CartPoleVectorEnv(2), {}, "it returns a batch"),
        ("ALE/Pong-v5", {"mode": 1}, "no option mode"),
        ("ALE/Pong-v5", {"difficulty": 1}, "no option difficulty"),
        ("ALE/Pong-v5", {"obs_type": "ram"}, "obs_type 'ram' is not possible"),
    ],
)
def test_what_cannot_work_is_refused_by_name(env_id, kwargs, complaint):
    with pytest.raises(ValueError, match=complaint):
        make(env_id, kwargs=kwargs)


def test_atari_takes_the_obs_type_of_a_single_game():
    assert make("ALE/Pong-v5", 1, {"obs_type": "rgb"}).single_observation_space.shape[-1] == 3


@pytest.mark.parametrize(
    ("close", "complaint"),
    [(lambda _: time.sleep(60), "did not return"), (lambda _: 1 / 0, "raised ZeroDivisionError")],
)
def test_a_close_that_fails_is_a_warning(close, complaint, monkeypatch):
    monkeypatch.setattr(closing, "CLOSE_SECS", 0.05)
    with pytest.warns(UserWarning, match=rf"Stubborn.close\(\) {complaint}"):
        make(type("Stubborn", (Counter,), {"close": close})).close()


@pytest.mark.parametrize(
    ("creator", "mode"),
    [
        (
            lambda render_mode=None: gymnasium.make("CartPole-v1", render_mode=render_mode),
            "rgb_array",
        ),
        (lambda **arguments: gymnasium.make("CartPole-v1", **arguments), "rgb_array"),
        (lambda **arguments: Counter(**arguments), None),
    ],
)
def test_a_function_is_asked_for_frames_if_it_can_give_them(creator, mode):
    assert make(creator, render=True).render_mode == mode


def test_a_step_limit_lowers_a_native_batchs_own():
    env = make("CartPole-v1", step_limit=2)
    env.reset(seed=0)
    assert step(env, 2)[3].all()
