"""Small markets, and playing them."""

import warnings

import gymnasium
import numpy as np
import pandas as pd

from envs.trading.backtest import playing
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import load_market
from envs.trading.env.simulation import Simulation
from envs.trading.settings import Settings
from tests.envs.trading.dirt import halted, scaled

HOLD, BUY, SELL, CLOSE = range(4)


def frame_of(*bars):
    """Daily bars, each a single price or (open, high, low, close)."""
    rows = [bar if isinstance(bar, tuple) else (bar,) * 4 for bar in bars]
    index = pd.date_range("2024-01-01", periods=len(rows))
    return pd.DataFrame(rows, index, ["open", "high", "low", "close"], dtype=float)


def random_frame(seed, count=60, volatility=0.03):
    """With gaps between bars, and wicks."""
    rng = np.random.default_rng(seed)
    opens, closes = (100 * np.exp(rng.normal(0, volatility, 2 * count).cumsum())).reshape(-1, 2).T
    wicks = np.exp(rng.exponential(volatility / 2, (2, count)) * rng.integers(2, size=(2, count)))
    highs, lows = np.maximum(opens, closes) * wicks[0], np.minimum(opens, closes) / wicks[1]
    frame = frame_of(*zip(opens, highs, lows, closes, strict=True))
    return frame.assign(volume=rng.uniform(1, 9, count))


def make(data, **arguments):
    defaults = {"cash": 1000, "window": 2, "disable_env_checker": True}
    return gymnasium.make("envs:Trading-v0", data=data, **defaults | arguments).unwrapped


def warnings_of(data, **arguments):
    """What making the environment warns of, a line for each."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        make(data, **arguments)
    return "\n".join(str(one.message) for one in caught)


def play(env, actions, seed=0):
    """The result of each step, up to the episode's end."""
    env.reset(seed=seed)
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2] or steps[-1][3]:
            break
    return steps


def random_portfolio(seed, count=60, volatility=0.03):
    """One instrument trades daily, one on weekdays, and one misses bars at random."""
    daily, weekdays, thin = (random_frame([seed, k], count, volatility) for k in range(3))
    return {
        "daily": daily,
        "weekdays": weekdays[weekdays.index.day_of_week < 5],
        "thin": thin[np.append(True, np.random.default_rng(seed).random(count - 1) < 0.8)],
    }


def dirty(seed):
    """Two zones, with bad ticks and a halt."""
    ticked = scaled(random_frame([seed, 0], 60, 0.01), [20, 21, 35, 50], [0.7, 0.7, 1.4, 0.7])
    paused = halted(scaled(random_frame([seed, 1], 60, 0.01), [21, 22], 1.4), range(40, 45))
    return {"ticked": ticked.tz_localize("Asia/Tokyo"), "paused": paused.tz_localize("UTC")}


def partial_bars(seed, count=60, volatility=0.03):
    """One instrument has no opens, and one no highs and lows."""
    one, other = (random_frame([seed, k], count, volatility) for k in range(2))
    ends = other[["open", "close"]]
    return {
        "a": one.assign(open=one.close),
        "b": other.assign(high=ends.max(axis=1), low=ends.min(axis=1)),
    }


class Hasher:
    """An agent whose action turns on every part of what it sees, but not on its last digits."""

    def __init__(self, space):
        self.space = space

    def reset(self):
        pass

    def act(self, observation):
        seen = np.concatenate([part.ravel() for part in observation.values()]).astype(float)
        self.space.seed(int(abs(3 * seen @ np.cos(np.arange(len(seen))))))
        return self.space.sample()


def prepare(data, **arguments):
    """What a backtest needs: settings, the market and its dataset."""
    settings = Settings.parse({"data": data, "cash": 1000, "window": 2} | arguments).in_one_pass()
    market = load_market(settings)
    return settings, market, Dataset.derive(market, settings)


def hashed_pass(data, **arguments):
    settings, market, dataset = prepare(data, **arguments)
    agent = Hasher(Simulation(settings, 1, dataset).action_space)
    return playing.play([playing.Leg(agent, dataset, market.span.stop)], settings)
