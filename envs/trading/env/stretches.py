"""Cuts the training bars into stretches, over which an account can be differentiated."""

from typing import Any

import numpy as np
import pandas as pd

from envs.trading.broker.books import new_books
from envs.trading.data import columns
from envs.trading.data.dataset import Dataset
from envs.trading.data.observations import LIMIT
from envs.trading.data.recent import LOOKBACK
from envs.trading.data.sampling import pick_episodes
from envs.trading.env.actions import Actions
from envs.trading.env.mandate import broadest_portfolios
from envs.trading.settings import Settings

_NOT_MODELLED = (
    *("stop_loss", "take_profit", "drawdown_call", "target_call", "maintenance_margin"),
    *("fixed_fee", "max_volume_share", "volatility_target", "reward", "potential", "reward_scale"),
)


def unmodelled(settings: Settings) -> list[str]:
    """Lists the arguments whose effect on the profit has no useful gradient."""
    names = [n for n in _NOT_MODELLED if getattr(settings, n) != Settings.model_fields[n].default]
    if settings.actions != "continuous":
        return [*names, "actions"]
    if not settings.has_weights:
        return [*names, "order_size"]
    return names + ["rebalance_band"] * (settings.rebalance_band != 0)


class Stretches:
    """Holds what follows from a decision at each bar of the data's episodes.

    A decision fills at an open, and is valued at the open at which the next one fills.

    Attributes:
        terms: The account's constants, as `a3c.algorithms.account.Terms` names them.
        num_bars: The decisions that the training bars hold.
    """

    def __init__(self, settings: Settings, data: Dataset) -> None:
        self._episodes, self._skip = data.episodes, settings.skip_frame
        self._is_drawn = bool(settings.episode_bars or settings.episode_time)
        bars, actions = data.bars_for(settings), Actions.of(settings, data)
        rules = new_books(settings, data.names.tolist(), bars, 1).rules
        self._first, last = int(data.first_bars.min()), int(data.last_bars.max())
        is_ahead = bars[self._first + 1 : last + 1, :, columns.IS_AHEAD] > 0
        late = settings.delay or int(is_ahead.any())
        deciding = np.arange(self._first, last - late - self._skip)  # so no price is after `last`
        if len(deciding) < 2 * self._skip:
            raise ValueError("the training bars are too few to hold a position through")
        self.num_bars = len(deciding) // self._skip
        entries = deciding[:, np.newaxis] + 1 + (settings.delay or is_ahead[: len(deciding)])

        def at(rows: np.ndarray, column: int) -> np.ndarray:
            return np.take_along_axis(bars[..., column], rows, axis=0)

        def sound_open(rows: np.ndarray) -> np.ndarray:
            return at(rows, columns.OPEN).clip(at(rows, columns.FLOOR), at(rows, columns.CEILING))

        exits, opens = entries + self._skip, sound_open(entries)
        growth = at(exits, columns.GROWTH) / at(entries, columns.GROWTH)
        quoted = rules["pays_quoted_spread"] * at(entries, columns.SPREAD) / 2
        years = np.convolve(bars[:, 0, columns.YEARS], np.ones(self._skip))
        arrays = {
            "features": data.inputs[:, deciding, columns.VOLUME + 1 :]
            .swapaxes(0, 1)
            .clip(-LIMIT, LIMIT),
            "is_listed": bars[deciding, :, columns.IS_LISTED],
            "is_held": at(entries, columns.IS_LISTED),
            "can_fill": at(entries, columns.IS_TRADED) * (opens == at(entries, columns.OPEN)),
            "returns": sound_open(exits) / opens * growth - 1,
            "costs": rules["fee_rate"] + rules["slippage"] + quoted,
            "years": years[deciding + settings.delay + self._skip],
        }
        if rules["impact"].any():
            arrays["impact"] = _impact(bars, rules, settings.cash)[deciding + 1 + settings.delay]
        if settings.rebalance:
            arrays["decides"] = actions.data[-1][deciding]
        if actions.mandate.needed_net:
            arrays["broadest"] = broadest_portfolios(tuple(actions.mandate), bars, deciding)
        self._arrays = {name: np.ascontiguousarray(one, np.float32) for name, one in arrays.items()}
        self.bars_per_year = float(1 / self._arrays["years"].mean())
        _, _, most_each, _, is_long_only, is_neutral, *_ = actions.data
        size = settings.order_size_among(len(data.names)).amount
        self.terms: dict[str, Any] = {
            "size": size,
            "is_long_only": is_long_only,
            "is_neutral": is_neutral,
            "most_gross": settings.leverage / size,
            "largest_action": most_each,
            "mandate": actions.mandate if settings.has_mandate else None,
            "borrow_rates": rules["borrow_rate"].astype(np.float32),
            "funding_rate": settings.funding_rate,
            "cash_rate": settings.cash_rate,
        }

    def sample(self, length: int, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns `count` stretches of `length` decisions, or of all that there are."""
        length = min(length, self.num_bars)
        latest = len(self._arrays["years"]) - 1 - (length - 1) * self._skip
        # Starts beyond the ends are moved in, or the first and last bars would be seldom drawn.
        firsts = rng.integers(-length // 2, latest + length // 2 + 1, count)
        if self._is_drawn:
            firsts = pick_episodes(self._episodes, rng.random(count))[0] - self._first
        return self.starting_at(firsts.clip(0, latest), length)

    def starting_at(self, firsts: np.ndarray, length: int) -> dict[str, np.ndarray]:
        """Returns [length, len(firsts), ...] arrays, counting from the first training bar."""
        rows = firsts + self._skip * np.arange(length)[:, np.newaxis]
        return {name: array.take(rows, axis=0) for name, array in self._arrays.items()}


def _impact(bars: np.ndarray, rules: np.ndarray, equity: float) -> np.ndarray:
    """Returns the [N, K] rate of impact for trading all the equity, at its starting value."""
    closes = pd.DataFrame(columns.adjusted(bars))
    volatility = (closes.pct_change() ** 2).rolling(LOOKBACK, 1).mean().shift() ** 0.5
    volume = pd.DataFrame(bars[..., columns.VOLUME]).rolling(LOOKBACK, 1).mean()
    traded = (volume * rules["multiplier"] * bars[..., columns.OPEN]).clip(equity * 1e-6)
    return (rules["impact"] * volatility * (equity / traded) ** 0.5).fillna(0).to_numpy()
