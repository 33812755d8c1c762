import contextlib
import dataclasses
import os
import types

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from envs.lookup import UnknownEnvironment, find_spec
from envs.rendering.camera import EpisodeCamera
from envs.vector.factory import make_vector_env
from tests.tiny_envs import Counter


def make(env_id, num_envs=2, kwargs=None, **options):
    return make_vector_env(find_spec(env_id), kwargs or {}, num_envs, **options)


def step(env, times=1):
    for _ in range(times):
        result = env.step(np.zeros(env.num_envs, int))
    return result


@pytest.mark.parametrize("vectorization", ["sync", "subprocess"])
def test_environments_have_seeds_of_their_own_and_reset_in_the_same_step(vectorization):
    with contextlib.closing(make(Counter, vectorization=vectorization)) as env:
        _, first = env.reset(seed=1)
        observations, _, terminated, _, info = step(env, 3)
        _, again = env.reset(seed=1)

    assert first["draw"][0] != first["draw"][1]
    assert (first["draw"] == again["draw"]).all()
    assert (os.getpid() in first["pid"]) == (vectorization == "sync")
    assert terminated.all()
    assert (observations[0, 0], info["final_obs"][0][0], info["episode"]["r"][0]) == (0, 3, 3)


@pytest.mark.slow
def test_a_failure_to_build_in_a_subprocess_names_its_line():
    def only_here(parent=os.getpid()):  # noqa: B008
        assert os.getpid() == parent
        return Counter()

    with pytest.raises(RuntimeError, match=r"AssertionError.*, line \d+\)$"):
        make(only_here, 1, vectorization="subprocess")


def test_a_native_vector_environment_is_preferred():
    assert isinstance(make("CartPole-v1").unwrapped, CartPoleVectorEnv)
    assert not isinstance(make("CartPole-v1", vectorization="sync").unwrapped, CartPoleVectorEnv)


@pytest.mark.parametrize("env_id", [Counter, "MountainCar-v0", "CartPole-v1"])
def test_a_time_limit_can_be_given_to_any_environment(env_id):
    env = make(env_id, kwargs={"max_episode_steps": 2})
    env.reset(seed=0)
    assert step(env, 2)[3].all()


class Limited(Counter):
    def __init__(self, max_episode_steps=5):
        super().__init__(length=max_episode_steps, truncates=True)


@pytest.mark.parametrize("limit", [-1, None])
@pytest.mark.parametrize(
    "env_id", ["MountainCar-v0", Limited, lambda: gymnasium.make("MountainCar-v0"), "CartPole-v1"]
)
def test_the_time_limit_can_be_lifted(env_id, limit):
    def first_ending(**options):
        env = make(env_id, 1, {"max_episode_steps": limit}, **options)
        observations, _ = env.reset(seed=0)
        for count in range(1, 521):  # CartPole stays up under this rule
            pushes = env_id == "CartPole-v1" and observations[0] @ [0.1, 0.5, 10, 2] > 0
            observations, _, terminated, truncated, _ = env.step(np.array([pushes], int))
            if terminated or truncated:
                return count, bool(truncated[0])
        return None

    assert first_ending() is None
    assert first_ending(step_limit=7) == (7, True)


@pytest.mark.parametrize("limit", [0, -2, 1.5, "ten", True])
def test_a_time_limit_is_a_number_of_steps(limit):
    with pytest.raises(ValueError, match="or -1 for no limit"):
        make("CartPole-v1", kwargs={"max_episode_steps": limit})


def test_a_registered_time_limit_applies():
    env = make("MountainCar-v0")
    env.reset(seed=0)
    assert step(env, 200)[4]["episode"]["l"].tolist() == [200, 200]


def old_space(kind, **attributes):
    return type(kind, (types.SimpleNamespace,), {})(**attributes)


class OldGym:
    observation_space = old_space("Box", low=0, high=99, shape=(1,), dtype=np.float32)
    action_space = old_space("Discrete", n=2)

    def __init__(self, timed_out):
        self.timed_out = timed_out

    def seed(self, seed):
        self.first = seed

    def reset(self):
        return np.float32([self.first])

    def step(self, action):
        return np.float32([0]), 2.0, True, {"TimeLimit.truncated": self.timed_out}


class HalfPorted(OldGym, gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 99, (1,))
    action_space = gymnasium.spaces.Discrete(2)


@pytest.mark.parametrize("timed_out", [False, True])
@pytest.mark.parametrize("env_class", [OldGym, HalfPorted])
def test_old_gym_environments_are_adapted(env_class, timed_out):
    env = make(env_class, kwargs={"timed_out": timed_out})
    assert env.single_action_space == gymnasium.spaces.Discrete(2)
    assert env.reset(seed=7)[0].tolist() == [[7], [8]]
    _, rewards, terminated, truncated, _ = step(env)
    assert (rewards[0], terminated[0], truncated[0]) == (2, not timed_out, timed_out)


def test_a_reference_is_an_attribute_or_else_an_id_that_the_module_registers(tmp_path, monkeypatch):
    (tmp_path / "registers.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'tests.tiny_envs:Counter')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert find_spec("tests.tiny_envs:Counter").entry_point is Counter
    assert find_spec("registers:Mine-v0").id == "Mine-v0"
    with pytest.raises(UnknownEnvironment, match="registers has no attribute Yours"):
        find_spec("registers:Yours")


@pytest.mark.parametrize(
    ("typed", "meant"), [("cartpole-v1", "CartPole-v1"), ("ALE/Pongg-v5", "ALE/Pong-v5")]
)
def test_an_unknown_id_gets_a_suggestion(typed, meant):
    with pytest.raises(UnknownEnvironment, match=f"did you mean {meant}"):
        find_spec(typed)


class Film(Counter):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None, broken=False):
        super().__init__(length=40)
        self.render_mode, self.broken = render_mode, broken

    def render(self):
        if self.broken:
            raise OSError("no display")
        return np.full((4, 4, 3), self.age, np.uint8)


def test_only_the_environment_that_is_filmed_is_set_to_draw():
    first, *others = (env.render_mode for env in make(Film, render=True).unwrapped.envs)
    assert first == "rgb_array" and set(others) == {None}


def test_the_camera_spreads_its_frames_over_one_episode_and_then_waits():
    camera = EpisodeCamera(make(Film, render=True), interval=3600)
    camera.reset(seed=0)
    step(camera, 80)
    assert [frame[0, 0, 0] for frame in camera.take()] == [1, 6, 11, 16, 21, 26, 31, 36]
    step(camera, 120)
    assert camera.take() == []


def test_a_broken_renderer_costs_only_the_pictures():
    camera = EpisodeCamera(make(Film, kwargs={"broken": True}, render=True), interval=0)
    camera.reset(seed=0)
    with pytest.warns(UserWarning, match="no display") as warnings:
        step(camera, 200)
    assert len(warnings) == 1


def test_the_wrappers_that_were_registered_with_an_id_are_applied():
    doubling = gymnasium.wrappers.TransformReward.wrapper_spec(func=lambda reward: 2 * reward)
    spec = dataclasses.replace(find_spec("CartPole-v1"), additional_wrappers=(doubling,))
    batch = make_vector_env(spec, {}, 2)
    batch.reset(seed=0)
    assert batch.step(np.zeros(2, int))[1].tolist() == [2, 2]


def named_count(num_envs):
    return gymnasium.make_vec("CartPole-v1", num_envs)


def passed_on(**arguments):
    return gymnasium.make_vec("CartPole-v1", **arguments)


@pytest.mark.parametrize("factory", [named_count, passed_on])
def test_a_factory_of_batches_gets_the_number_of_environments(factory):
    assert make_vector_env(find_spec(factory), {}, 5).reset(seed=0)[0].shape == (5, 4)
    with pytest.raises(ValueError, match="VectorEnv of 5, and it returns 2"):
        make_vector_env(find_spec(lambda num_envs: factory(num_envs=2)), {}, 5)
