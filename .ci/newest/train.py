"""Trains on the default cluster, and then trains and backtests on resampled prices."""

import contextlib
import tempfile

import numpy as np
import pandas as pd

from launcher import Launcher, backtest

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    cartpole = {
        "env": {"id": "CartPole-v1"},
        "cluster": {"max_restarts": 0},  # so that no error is recovered from
        "run": {"max_env_steps": 2000},
    }
    assert Launcher(cartpole).run().status == "finished"

    times = pd.date_range("2024-01-01", periods=3000, freq="min", name="time")
    closes = 100 + np.random.default_rng(0).normal(0, 0.05, len(times)).cumsum()
    pd.Series(closes, times, name="close").to_csv("prices.csv")
    prices = {"data": "prices.csv", "data_options": {"resample": "5min"}, "episode_bars": 32}
    trading = {
        "env": {"id": "Trading-v0", "kwargs": prices},
        "cluster": {"num_ps": 0},
        "run": {"max_env_steps": 2000},
    }
    backtest(Launcher(trading).run().run_dir)
