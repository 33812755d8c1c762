import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from a3c import InputError, ReplayBuffer
from a3c.algorithms.a3c import sample_histories
from a3c.algorithms.returns import replayed_returns
from a3c.networks.auxiliary import CellGrid
from launcher import evaluate
from tests.runs import metrics_rows, saved_variables, train
from tests.tiny_envs import Strict

TASKS = {"pixel_control_weight": 0.1, "reward_prediction_weight": 1, "value_replay_weight": 1}


def memory_of(steps, capacity):
    """Of two environments that observe the time, in episodes of 5. One step in 20 is rewarded."""
    times = np.arange(steps)[:, np.newaxis].repeat(2, axis=1)
    everything = {
        "observations": times,
        "starts": times % 5 == 0,
        "valid": times >= 0,
        "rewards": -1.0 * (times % 20 == 3),
    }
    memory = ReplayBuffer(capacity, per_environment=True)
    for first in range(0, steps, 7):
        memory.append({key: array[first : first + 7] for key, array in everything.items()})
    return memory


def test_the_memory_keeps_the_newest_steps_in_order():
    memory = memory_of(100, capacity=30)
    held = memory.read(["observations"], np.arange(30), np.array(1))["observations"]
    assert held.tolist() == list(range(70, 100))
    assert memory.steps.nbytes == 30 * 2 * (8 + 1 + 1 + 8)


def test_half_the_histories_are_rewarded_and_none_crosses_an_episodes_start():
    histories = sample_histories(memory_of(300, capacity=200), 4000, np.random.default_rng(0))
    times = histories["observations"]
    assert (np.diff(times, axis=0) == 1).all()
    assert set(times[-1] % 5) == {2, 3, 4}
    assert (histories["signs"] == np.where(times[-1] % 20 == 3, -1, 0)).all()
    assert np.mean(histories["signs"] != 0) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_replayed_returns_match_a_slow_version(seed):
    rng = np.random.default_rng(seed)
    rewards, values = rng.normal(size=(2, 12)).astype("float32")
    terminated, truncated = rng.random((2, 12)) < 0.2

    def slow(t):
        if terminated[t]:
            return rewards[t]
        return values[t] if truncated[t] or t == 11 else rewards[t] + 0.8 * slow(t + 1)

    arrays = map(tf.constant, (rewards, values, terminated, truncated))
    returns, known = replayed_returns(*arrays, discount=0.8)
    assert returns.numpy() == pytest.approx(list(map(slow, range(12))), abs=1e-5)
    assert (known.numpy() == (returns.numpy() != values)).all()


def test_a_cells_reward_is_its_mean_change_in_an_image_or_a_window():
    frames = np.zeros((2, 1, 2, 7, 6), np.float32)  # two channels, and rows that do not divide
    frames[1, 0, 0, 3:5, 4:6] = frames[1, 0, :, 6, :2] = 255
    image = CellGrid(spaces.Box(0, 255, (2, 7, 6)), 3).changes(frames).numpy()
    assert image[:, 0].tolist() == [[0, 0, 0, 0, 0, 0.5, 0.5, 0, 0], [0] * 9]

    market = spaces.Dict(account=spaces.Box(-1, 1, (4,)), market=spaces.Box(-9, 9, (8, 2)))
    windows = np.zeros((2, 1, 8, 2), np.float32)
    windows[0, 0, -1, 1] = -3
    window = CellGrid(market, 4).changes({"account": np.ones((2, 1, 4)), "market": windows})
    assert window.numpy()[0, 0].tolist() == [0] * 7 + [1.5]


def test_pixel_control_is_refused_without_pixels():
    with pytest.raises(InputError, match="pixel control needs an image or a window"):
        train(trainer={"pixel_control_weight": 1})


class Lamp(gymnasium.Env):
    """Action 1 toggles a lamp in the picture's corner. A step pays if it starts in the light."""

    observation_space = spaces.Box(0, 255, (4, 4), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.picture = np.zeros((4, 4), np.uint8)
        return self.picture, {}

    def step(self, action):
        reward = float(self.picture.any())
        self.picture = self.picture.copy()
        self.picture[:2, :2] ^= np.uint8(255 * action)
        return self.picture, reward, False, False, {}


@pytest.mark.slow
def test_each_task_learns_what_it_should():
    """The entropy bonus keeps play random, so the rewards and changes stay of both kinds."""
    trainer = {"discount": 0, "pixel_control_discount": 0, "entropy_weight": 1}
    trainer |= TASKS | {"pixel_control_weight": 1, "learning_rate": 3e-3, "replay_steps": 100}
    run = train(Lamp, trainer=trainer, run={"max_env_steps": 6000, "picture_secs": None}).run_dir

    assert "MB: 100 steps of 4 environments" in (run / "train.log").read_text()
    last = metrics_rows(run)[-1]
    assert last["pixel_control_loss"] < 0.1  # 1 if it ignores the action
    assert last["reward_prediction_loss"] < 0.1  # 0.69 by guessing
    assert last["value_replay_loss"] < 0.025  # 0.25 if it ignores the picture


@pytest.mark.slow
@pytest.mark.parametrize("env", [Strict, "Trading-v0"])
def test_the_tasks_take_any_actions_or_a_market_window_and_are_saved(env):
    run = train(env, policy={"core": "lstm"}, trainer=TASKS, run={"picture_secs": None}).run_dir
    moved = saved_variables(run)["adam/mean/algorithm/pixel_control/deconvolution/kernel"]
    assert moved.any()
    assert evaluate(run, episodes=1, max_episode_steps=5).episodes == 1
