"""Goes from real prices to a report and the next order:  python examples/real_prices.py

The prices are twenty years of the S&P 500 and the NASDAQ Composite, from Yahoo Finance, as the
package `arch` ships them:  pip install arch
"""

from pathlib import Path

import pandas as pd
from arch.data import nasdaq, sp500

from launcher import Launcher, backtest, signal

FOLDER = Path("runs/indices")
PRICES = FOLDER / "prices.csv"


def config(seed: int) -> dict[str, object]:
    rules = {
        "data": PRICES,
        "features": ["returns", "distance", "macd", "volatility"],
        "window": 5,
        "actions": "continuous",
        "volatility_target": 0.1,
        "leverage": 2,
        "commission": 0.0001,
        "spread": 0.0001,
        "borrow_rate": 0.005,
        "reward": "risk_adjusted_return",
        "episode_bars": 128,
    }
    return {
        "env": {"id": "Trading-v0", "kwargs": rules},
        "trainer": {"discount": 0.9, "gae_lambda": 0.7, "learning_rate": {"start": 3e-3, "end": 0}},
        "cluster": {"num_envs": 64},
        "run": {"log_dir": FOLDER / f"seed-{seed}", "seed": seed, "max_env_steps": 500_000},
    }


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = pd.concat({"SP500": sp500.load(), "NASDAQ": nasdaq.load()}, names=["Ticker"])
    table.to_csv(PRICES)  # a long table, as your own might be

    runs = [Launcher(config(seed)).run().run_dir for seed in range(3)]
    print(backtest(runs), end="\n\n")
    print(signal(runs))  # which warns that these bars end in 2018
