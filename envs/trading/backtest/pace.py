"""Trades a baseline's signal in the agent's place, at the speed that its costs allow.

A slower baseline follows an exponential mean of its signal (Gârleanu and Pedersen 2013).
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from envs.trading.backtest.costs import has_costs
from envs.trading.backtest.playing import trade
from envs.trading.broker.books import new_books
from envs.trading.data.dataset import Dataset
from envs.trading.env import performance
from envs.trading.env.actions import Actions
from envs.trading.env.record import Record
from envs.trading.settings import Settings

_HALF_LIVES = (0, 0.5, 1, 2, 4, 8, 16, 64, 256)  # in steps
_WARM_UP = 1024  # steps of the signal before the first that is traded on
_MOST_SAMPLES = 500_000  # of the latest bars times instruments, on which each speed is tried


class Pace(NamedTuple):
    """Holds how a signal becomes targets."""

    half_life: float = 0  # in bars
    size: float | None = None  # the target for a signal of 1. Without it, the target is the sign

    @classmethod
    def choose(
        cls, signal: np.ndarray, data: Dataset, settings: Settings, *, size: float | None = None
    ) -> tuple[Self, bool]:
        """Returns the pace with the best Sharpe ratio after costs, and whether it pays them.

        Args:
            signal: [N, K], known at least on `signal_bars`.
            data: whose one episode is the training split.
            settings: with the costs and the agent's kind of actions.
            size: the root mean square of the targets, if they are in proportion to the signal.
        """
        if not has_costs(new_books(settings, data.names.tolist(), data.bars, 1).rules):
            return cls(0, size), True
        data = data.from_bar(data.last_bars[0] - _MOST_SAMPLES // len(data.names))
        bars, sharpes = slice(data.first_bars[0], data.last_bars[0]), {}
        for steps in _HALF_LIVES:
            pace = cls(steps * settings.skip_frame, size)
            if size:  # a mean is smaller than the signal
                before, after = (np.linalg.norm(x[bars]) for x in (signal, pace._mean(signal)))
                pace = pace._replace(size=size * before / (after or 1))
            record = act(pace.targets(signal), settings, data)
            sharpe = performance.sharpe_ratio(record.excess_returns, 1) or 0.0
            sharpes[pace] = -np.inf if record.is_ruined else sharpe
        best = max(sharpes, key=sharpes.__getitem__)
        return best, sharpes[best] > 0

    def targets(self, signal: np.ndarray) -> np.ndarray:
        mean = self._mean(signal)
        return np.sign(mean) if self.size is None else self.size * mean

    def _mean(self, signal: np.ndarray) -> np.ndarray:
        if not self.half_life:
            return signal
        return pd.DataFrame(signal).ewm(halflife=self.half_life).mean().to_numpy()


def signal_bars(data: Dataset, settings: Settings) -> np.ndarray:
    """Returns the bars of the data's one episode, and the earlier ones that a slow pace reads."""
    first = max(settings.window - 1, data.first_bars[0] - _WARM_UP * settings.skip_frame)
    return np.arange(min(first, data.first_bars[0]), data.last_bars[0])


def act(targets: np.ndarray, settings: Settings, data: Dataset) -> Record:
    """Trades [N, K] targets with the agent's size and limits on weights, and without its stops."""
    steps = np.arange(data.first_bars[0], data.last_bars[0], settings.skip_frame)
    actions = np.nan_to_num(targets[steps])
    if settings.actions == "target":
        actions = actions.clip(min(settings.targets), max(settings.targets))
    update = {"actions": "continuous", "order_size": settings.order_size_among(len(data.names))}
    settings = without_stops(settings).model_copy(update=update)
    decisions = Actions.of(settings, data).decode_at(actions, data.bars, steps)
    return trade(decisions, settings, data).record


def without_stops(settings: Settings) -> Settings:
    return settings.in_one_pass().model_copy(update={"stop_loss": None, "take_profit": None})
