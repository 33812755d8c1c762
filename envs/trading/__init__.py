"""Provides price data, and the environment `Trading-v0`."""

from envs.trading.generators import mean_reverting, planted_signal, random_walk, sine
from envs.trading.prices.panel import read_panel
from envs.trading.prices.reader import read_bars

__all__ = ["mean_reverting", "planted_signal", "random_walk", "read_bars", "read_panel", "sine"]
