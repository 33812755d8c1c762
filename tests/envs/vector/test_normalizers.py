"""Which wrappers count as learning statistics, and what skipping them leaves."""

import gc
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation

from envs.lookup import find_spec
from envs.vector.factory import make_vector_env
from envs.vector.normalizers import UnsavedStatistics, find_normalizers, skip_normalizers
from tests.tiny_envs import FaintCue


def transformed(env, function):
    return wrappers.TransformObservation(env, function, None)


def clipped(env):
    return transformed(env, lambda observation: np.clip(observation, -10, 10))


def frozen(env):
    env.update_running_mean = False
    return env


def locked(env):
    env.lock = threading.Lock()  # which cannot be copied
    return env


def centred_by_closure(env):
    seen = []
    return transformed(env, lambda one: (seen.append(one), one - np.mean(seen, axis=0))[1])


class Centred(gymnasium.Wrapper):
    """Subtracts a slowly moving average, with no help from `ObservationWrapper`."""

    def __init__(self, env, reward_scale=1):
        super().__init__(env)
        self.mean, self.reward_scale = 0.0, reward_scale

    def step(self, action):
        observation, reward, *others = self.env.step(action)
        self.mean += 0.001 * (observation - self.mean)
        return observation - self.mean, self.reward_scale * reward, *others


class MinMax(gymnasium.ObservationWrapper):
    lowest, highest = np.inf, -np.inf

    def observation(self, one):
        self.lowest, self.highest = np.minimum(self.lowest, one), np.maximum(self.highest, one)
        return (one - self.lowest) / (self.highest - self.lowest + 1e-8)


class Smoothed(gymnasium.ObservationWrapper):
    """Remembers the last episode, since nothing clears it."""

    level = 0.0

    def observation(self, observation):
        self.level = 0.98 * self.level + 0.02 * observation
        return self.level


class Miscalibrated(gymnasium.ObservationWrapper):
    """Adds an error that lasts for an episode."""

    def __init__(self, env):
        super().__init__(env)
        self.generator = np.random.default_rng()

    def reset(self, **arguments):
        sources = np.random, self.np_random, self.unwrapped.np_random, self.generator
        self.error = sum(source.normal() for source in sources)
        return super().reset(**arguments)

    def observation(self, observation):
        return observation + self.error


class WithAction(gymnasium.Wrapper):
    def step(self, action):
        observation, *others = self.env.step(action)
        return np.append(observation[:-1], action), *others


class Holder(gymnasium.Env):
    def __init__(self, inner, limit=np.inf):
        self.inner, self.limit = inner, limit
        self.observation_space, self.action_space = inner.observation_space, inner.action_space

    def reset(self, **arguments):
        observation, info = self.inner.reset(**arguments)
        return observation.clip(-self.limit, self.limit), info

    def step(self, action):
        observation, *others = self.inner.step(action)
        return observation.clip(-self.limit, self.limit), *others


def batch_of(make):
    return SyncVectorEnv([make] * 2)


def stacked(env):
    return wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2))


def doubled(env):
    return transformed(env, lambda observation: 2 * observation)


@pytest.mark.parametrize(
    "build",
    [
        lambda learn: learn(FaintCue()),
        lambda learn: wrappers.NormalizeReward(doubled(stacked(learn(stacked(FaintCue()))))),
        lambda learn: wrappers.TimeAwareObservation(wrappers.TimeLimit(learn(FaintCue()), 5)),
        lambda learn: WithAction(learn(FaintCue())),
        lambda learn: doubled(Holder(learn(FaintCue()))),
        lambda learn: batch_of(lambda: learn(FaintCue())),
    ],
)
@pytest.mark.parametrize(
    "learn",
    [
        NormalizeObservation,
        lambda env: clipped(NormalizeObservation(env)),
        Centred,
        lambda env: locked(Centred(env)),
        MinMax,
        centred_by_closure,
    ],
)
def test_skipping_leaves_what_the_other_wrappers_alone_would_give(build, learn):
    env, plain = build(learn), build(lambda env: env)
    assert len(names := find_normalizers(env)) == 1
    assert skip_normalizers(env) == names
    for one in (env, plain):
        one.action_space.seed(0)
        one.played = one.reset(seed=0)[0], *one.step(one.action_space.sample())[:4]
    np.testing.assert_equal(env.played, plain.played)
    assert not find_normalizers(env)


def test_gymnasiums_version_for_a_batch_is_skipped_with_its_clipping():
    class Normalized(wrappers.vector.TransformObservation):
        def __init__(self, num_envs):
            inner = wrappers.vector.NormalizeObservation(batch_of(FaintCue))
            super().__init__(inner, lambda observations: observations.clip(-5, 5))

    env = make_vector_env(find_spec(Normalized), {}, 2, skipped=["NormalizeObservation"])
    np.testing.assert_equal(env.reset(seed=0)[0], batch_of(FaintCue).reset(seed=0)[0])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: frozen(NormalizeObservation(env)),
        lambda env: transformed(env, lambda one: one + np.random.default_rng().normal(size=2)),
        lambda env: wrappers.DelayObservation(env, 3),
        wrappers.NormalizeReward,
        Smoothed,
        clipped,
        stacked,
    ],
)
def test_a_wrapper_that_learns_nothing_of_observations_is_left_alone(wrap):
    assert skip_normalizers(wrap(FaintCue())) == []


def test_a_wrappers_own_randomness_is_never_taken_for_learning():
    assert not any(find_normalizers(Miscalibrated(FaintCue())) for _ in range(20))


def test_made_up_steps_leave_no_trace():
    class Listing(gymnasium.ObservationWrapper):
        def observation(self, observation):
            self.add(observation)
            return observation

        def __del__(self):
            self.close()

    class Writing(gymnasium.ObservationWrapper):
        def observation(self, observation):
            self.path.write_text(str(observation))
            return observation

    traces, env = [], Writing(Listing(FaintCue()))
    env.path, env.env.add = Path("seen.txt"), traces.append
    env.unwrapped.close = lambda: traces.append("closed")
    assert not find_normalizers(env)
    gc.collect(1)
    assert (traces, env.path.exists()) == ([], False)


def with_statistics(env):
    env.obs_rms = NormalizeObservation(env).obs_rms
    return env


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda env: transformed(NormalizeObservation(env), np.tanh), "below TransformObservation"),
        (lambda env: Holder(NormalizeObservation(env), limit=5), "below Holder"),
        (lambda env: Centred(env, reward_scale=2), "Centred learns from earlier episodes"),
        (lambda env: Miscalibrated(NormalizeObservation(env)), "below Miscalibrated"),
        (with_statistics, "FaintCue keeps running statistics"),
    ],
)
def test_what_the_network_cannot_replace_is_refused(wrap, words):
    with pytest.raises(UnsavedStatistics, match=f"{words}.* set policy.normalize_observations"):
        skip_normalizers(wrap(FaintCue()))
