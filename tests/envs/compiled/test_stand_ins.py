"""Compiled environments against the ordinary ones that they stand for."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.wrappers import TransformReward

from envs.compiled.lookup import find_compiled
from envs.lookup import find_spec
from envs.trading.env import TradingVectorEnv
from envs.vector.factory import make_vector_env
from examples.compiled_environment import Docking
from tests.envs.trading.markets import random_frame, random_portfolio


def compiled(name, num_envs=1, **kwargs):
    spec = find_spec(name)
    return find_compiled(spec, make_vector_env(spec, kwargs, num_envs))


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("CartPole-v1", {}),
        ("CartPole-v1", {"sutton_barto_reward": True, "max_episode_steps": 15}),
        (CartPoleEnv, {"max_episode_steps": 15}),
        ("Pendulum-v1", {}),
        ("Pendulum-v1", {"g": 25.0, "max_episode_steps": 70}),
    ],
)
def test_classic_control_follows_gymnasium(name, kwargs):
    ours, theirs = compiled(name, **kwargs), gymnasium.make(find_spec(name), **kwargs)
    observation = np.empty(theirs.observation_space.shape, np.float32)
    theirs.action_space.seed(0)
    for seed in range(20):
        ours.reset(ours.data, 0, rng := np.random.default_rng(seed), observation)
        np.testing.assert_allclose(observation, theirs.reset(seed=seed)[0], atol=1e-6)
        for length in range(1, 501):
            action = theirs.action_space.sample()
            flat = np.array(action, float).ravel()
            reward, terminated, truncated = ours.step(ours.data, 0, flat, rng, observation)
            expected, *results, _ = theirs.step(action)
            np.testing.assert_allclose(observation, expected, atol=1e-5)
            truncated |= length == ours.step_limit
            assert [pytest.approx(reward, abs=1e-5), terminated, truncated] == results
            if terminated or truncated:
                break
            theirs.unwrapped.state = ours.data[0][0, :4].copy()  # or rounding errors would grow


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make_data", [random_frame, random_portfolio])
@pytest.mark.parametrize(
    "arguments",
    [
        {"reward": "scaled_return", "actions": "target", "slippage": 0.001},
        {"reward": "shaped", "actions": "continuous", "leverage": 3, "stop_loss": 0.02},
        {"reward": "differential_sharpe", "actions": "orders", "skip_frame": 2},
        {"actions": "continuous", "volatility_target": 0.2, "delay": 1, "impact": 0.1},
        {"reward": "risk_adjusted_return", "actions": "continuous"},
        {"reward": "pnl", "reward_scale": 0.5, "drawdown_call": 0.02, "target_call": 0.03},
    ],
)
def test_trading_equals_its_own_batch(make_data, arguments):
    arguments = arguments | {"data": make_data(0), "window": 4, "episode_bars": 9}
    ours, theirs = compiled("Trading-v0", 3, **arguments), TradingVectorEnv(3, **arguments)
    expected, rng = theirs.reset(seed=1)[0], np.random.default_rng(1)

    def flat(observations):
        return np.hstack([observations[key].reshape(3, -1) for key in ("account", "market")])

    observations = np.empty_like(flat(expected))
    for index in range(3):
        ours.reset(ours.data, index, rng, observations[index])
    theirs.action_space.seed(0)
    for _ in range(60):
        np.testing.assert_allclose(observations, flat(expected), atol=1e-6)
        actions = theirs.action_space.sample()
        expected, rewards, terminated, truncated, _ = theirs.step(actions)
        for index, action in enumerate(actions.reshape(3, -1).astype(float)):
            results = ours.step(ours.data, index, action, rng, observations[index])
            assert results == (pytest.approx(rewards[index]), terminated[index], truncated[index])
            if any(results[1:]):
                ours.reset(ours.data, index, rng, observations[index])


class HeavyPendulum(PendulumEnv):
    def reset(self, **arguments):
        self.m = np.random.uniform(1, 2)
        return super().reset(**arguments)


class RewardedDocking(Docking):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


class WindyDocking(Docking):
    def __init__(self):
        super().__init__(wind=0.5)


def with_random_gravity():
    return PendulumEnv(g=np.random.uniform(5, 15))


def test_a_subclass_that_keeps_the_steps_keeps_the_compiled_version():
    assert compiled(WindyDocking).data[1] == 0.5


@pytest.mark.parametrize(
    "name", [HeavyPendulum, RewardedDocking, with_random_gravity, "Acrobot-v1"]
)
def test_nothing_stands_in_for_what_may_behave_otherwise(name):
    assert compiled(name) is None


def test_nothing_stands_in_under_a_wrapper():
    wrapper = functools.partial(TransformReward, func=abs)
    spec = wrapper(gymnasium.make("Pendulum-v1", disable_env_checker=True)).spec
    assert find_compiled(spec, make_vector_env(spec, {}, 1)) is None


@pytest.mark.parametrize(
    "arguments",
    [
        {"engine": "backtrader"},
        {"reward": lambda before, after: after.equity},
        {"reward": "shaped", "potential": lambda state: state.cash},
    ],
)
def test_trading_that_needs_python_is_not_compiled(arguments):
    assert compiled("Trading-v0", data=random_frame(0), window=4, **arguments) is None


def test_an_environment_with_masks_is_not_compiled():
    class Masked(Docking):
        a3c_compiled = Docking.a3c_compiled

        def reset(self, **arguments):
            return super().reset(**arguments)[0], {"action_mask": [True, False]}

    with pytest.warns(UserWarning, match="cannot give masks"):
        assert compiled(Masked) is None


def test_a_malformed_offer_is_refused():
    class Short(WindyDocking):
        def a3c_compiled(self, num_envs):
            offer = super().a3c_compiled(num_envs)
            return offer if num_envs == 1 else offer[:2]

    with pytest.raises(ValueError, match="data is a tuple"):
        compiled(Short, 2)
