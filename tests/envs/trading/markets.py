"""Small markets, and playing them."""

import gymnasium
import numpy as np
import pandas as pd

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


def play(env, actions, seed=0):
    """The result of each step, up to the episode's end."""
    env.reset(seed=seed)
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2] or steps[-1][3]:
            break
    return steps
