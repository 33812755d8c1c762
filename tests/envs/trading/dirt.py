"""Random walks, and the faults of real files laid over them."""

import numpy as np
import pandas as pd

PRICES = ["open", "high", "low", "close"]
TICKS = 24  # of a walk, in each bar


def walk(seed, count, volatility=0.01):
    """A martingale, hour by hour."""
    step = volatility / TICKS**0.5
    moves = np.random.default_rng(seed).normal(-(step**2) / 2, step, (count + 1) * TICKS)
    return 100 * np.exp(moves.cumsum())


def daily_bars(path, first_hour=0):
    days = path[first_hour:][: len(path) - TICKS].reshape(-1, TICKS)
    prices = days[:, 0], days.max(axis=1), days.min(axis=1), days[:, -1]
    index = pd.date_range("2024-01-01", periods=len(days))
    volume = np.random.default_rng(0).uniform(1e3, 2e3, len(days))
    return pd.DataFrame(np.transpose(prices), index, PRICES).assign(volume=volume)


def scaled(frame, rows, factor, columns=PRICES):
    """The frame with some prices off by a factor, and highs and lows that hold them."""
    prices, factors = frame[PRICES].copy(), np.ones(len(frame))
    factors[rows] = factor
    prices[columns] = prices[columns].mul(factors, axis=0)
    return frame.assign(**prices.assign(high=prices.max(axis=1), low=prices.min(axis=1)))


def runs_of(seed, count, length, every):
    """The rows of runs that begin at random, one in each stretch of `every` bars."""
    firsts = np.arange(0, count - every, every)
    firsts += np.random.default_rng(seed).integers(1, every - length, len(firsts))
    return (firsts[:, np.newaxis] + np.arange(length)).ravel()


def halted(frame, rows):
    """The frame with no trading in these rows, while its value moves on unseen."""
    is_halted = np.isin(np.arange(len(frame)), rows)
    last = frame.close.mask(is_halted).ffill()
    prices = {name: frame[name].mask(is_halted, last) for name in PRICES}
    return frame.assign(**prices, volume=frame.volume.mask(is_halted, 0))
