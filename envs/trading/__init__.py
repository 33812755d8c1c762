"""Price data, and the environment `Trading-v0`."""

from envs.trading.prices.reader import read_bars

__all__ = ["read_bars"]
