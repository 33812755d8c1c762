"""Trains on the default cluster, and then on resampled prices."""

import contextlib
import tempfile

import numpy as np
import pandas as pd

from launcher import Launcher

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    cartpole = {
        "env": {"id": "CartPole-v1"},
        "cluster": {"max_restarts": 0},  # so that no error is recovered from
        "run": {"max_env_steps": 2000},
    }
    assert Launcher(cartpole).run().status == "finished"

    times = pd.date_range("1975-01-01", periods=2600, freq="W-FRI", name="time")
    closes = 100 + np.random.default_rng(0).normal(0, 0.5, len(times)).cumsum()
    pd.Series(closes, times, name="close").to_csv("prices.csv")
    prices = {"data": "prices.csv", "data_options": {"resample": "1M"}, "episode_bars": 32}
    trading = {
        "env": {"id": "Trading-v0", "kwargs": prices},
        "cluster": {"num_ps": 0},
        "run": {"max_env_steps": 2000},
    }
    assert Launcher(trading).run().status == "finished"
