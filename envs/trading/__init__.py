"""Provides price data, and the environment `Trading-v0`."""

import warnings

from envs.trading.generators import mean_reverting, planted_signal, random_walk, sine
from envs.trading.prices.reader import read_bars, read_panel

# Python 3.12 and later warn of the escapes in backtrader's docstrings as they compile it.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*backtrader")

__all__ = ["mean_reverting", "planted_signal", "random_walk", "read_bars", "read_panel", "sine"]
