"""Small trading runs."""

import numpy as np

from tests.envs.trading.markets import random_frame
from tests.runs import local_config


def prices(seed=0, count=400):
    frame = random_frame(seed, count, volatility=0.01)
    return frame.assign(tone=np.random.default_rng(seed).normal(size=count))


def trading_config(data, *, kwargs=None, run=None, **sections):
    arguments = {"data": data, "window": 4, "episode_bars": 20, "actions": "target"}
    arguments |= {"commission": 0.001, "order_size": 20, "features": ["tone"]}
    config = local_config(
        "Trading-v0",
        kwargs=arguments | (kwargs or {}),
        policy={"encoder": "dense"},
        run={"max_env_steps": 40, "picture_secs": None} | (run or {}),
    )
    return config | sections
