"""Gives an agent's or a strategy's targets and orders for the bar after the last one."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from a3c.errors import InputError, as_input_error
from a3c.storage.saved_run import WeightsChoice
from envs.trading.backtest.figures import period
from envs.trading.backtest.playing import Leg, decode_weights
from envs.trading.broker.books import new_rules
from envs.trading.data.bar_sizes import bar_size
from envs.trading.data.columns import CLOSE, IS_LISTED, IS_OPEN
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import Market
from envs.trading.data.rebalancing import rebalances_now
from envs.trading.data.recent import LOOKBACK
from envs.trading.live.next_orders import Holdings, decide, size_orders
from envs.trading.settings import Settings
from launcher.loading.source import locator
from launcher.trading.arguments import with_absolute_paths
from launcher.trading.backtest import collected_warnings, for_other_data
from launcher.trading.ensembles import RunDirs, load_markets, open_runs
from launcher.trading.own_strategy import OwnStrategy, Strategy, find_own
from launcher.trading.saved_run import TradingRun
from launcher.trading.stored_prices import is_copy

_RECENT_GAPS = 500
_MOST_DRIFT = 1.25  # of positions, beyond the leverage
_LARGEST_OFFSET = pd.Timedelta("12h")  # behind UTC, of times whose zone is not known


@dataclass(frozen=True, repr=False)
class Signal:
    """Holds what to trade at the next open.

    Each mapping is by instrument. A single one has the name of its position, or else of its file.

    Attributes:
        as_of: the time of the last whole bar. A resampled bar is whole once its period, or its
            usual session, has ended.
        targets: shares of the equity.
        orders: signed shares or contracts that reach the targets, sized at the last close by the
            run's rules for lots, leverage and fees. Those of size zero are left out.
        positions: shares or contracts held before the orders.
        prices: the last closes.
        equity: the cash plus the value of the positions.
        warnings: the text of each warning.
    """

    as_of: pd.Timestamp
    targets: dict[str, float]
    orders: dict[str, float]
    positions: dict[str, float]
    prices: dict[str, float]
    equity: float
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """Returns the fields, as `--json` prints them."""
        return vars(self) | {"as_of": self.as_of.isoformat()}

    def table(self) -> pd.DataFrame:
        """Returns a row for each instrument, with its `close`, `target`, `held` and `order`."""
        columns = {"close": self.prices, "target": self.targets, "held": self.positions}
        return pd.DataFrame(
            columns | {"order": self.orders}, list(self.targets), dtype=float
        ).fillna(0)

    def __repr__(self) -> str:
        formats = {"target": "{:+.2%}".format, "order": "{:+,.8g}".format}
        table = self.table().to_string(formatters=formats, float_format="{:,.8g}".format)
        as_of = period(self.as_of, self.as_of).partition(" to ")[0]
        account = "the given positions" if any(self.positions.values()) else "no positions"
        return (
            f"After the bar of {as_of}, for an equity of {self.equity:,.2f} with {account}:\n\n"
            f"{table}\n\nOrders are for the next open, and are sized at these closes."
        )


def signal(
    run_dir: Strategy,
    data: Any = None,
    *,
    positions: Mapping[str, float] | float | None = None,
    cash: float | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Signal:
    """Returns the targets that a backtest would choose after the last bar, and the orders to them.

    Args:
        run_dir: a run, or a list of runs whose mean position is traded. Or a strategy of your
            own, as `backtest` takes it.
        data: recent bars, as `Trading-v0` takes them. By default, the run's own file as it is now.
        positions: what you hold, in shares or contracts. The agent sees them in place of those of
            its backtest. Without them, the orders are for an account that holds nothing.
        cash: your equity, less the value of the positions. By default, the equity is the run's.
        env_kwargs: changes to the arguments of `Trading-v0`, such as its `lot_size`.
        weights: "best" or "latest"; by default the best, if the run has any.
        trust: allows unpickling, which is needed for features that another process defined.

    Returns:
        The targets and the orders. Nothing is sent to a broker.

    Raises:
        InputError: the history is too short, the positions do not fit it, or the run has wrappers.
    """
    data, changes = with_absolute_paths(data, locator(Path())), env_kwargs or {}
    with collected_warnings() as notes:
        if (source := find_own(run_dir)) is None:
            runs = [
                _over_all_bars(run, data, changes)
                for run in open_runs(cast(RunDirs, run_dir), trust)
            ]
            markets = [market.without_unfinished_bar() for market in load_markets(runs)]
            legs = [run.leg(market, weights) for run, market in zip(runs, markets, strict=True)]
            settings, market, bars = runs[0].settings, markets[0], legs[0].data
        else:
            own = OwnStrategy.open(source, data, changes, weights)
            settings, market = own.settings, own.market.without_unfinished_bar()
            bars = own.data.over(market, settings)
        names, last = _shown_names(bars, settings.data, positions), int(bars.last_bars[0])
        _check_history(market, bars, settings)
        closes = bars.bars[last, :, CLOSE]
        multipliers = new_rules(settings, bars.names.tolist())["multiplier"]
        held = _sizes(positions, names)
        _check_listings(bars, held)
        holdings = Holdings(
            held * multipliers, _equity(held * multipliers * closes, cash, settings)
        )

        if source is None:
            targets, orders, refusal = _ask_agents(runs, legs, holdings, positions is not None)
        else:
            standing = own.standing_at(last)[np.newaxis]
            if last > 2 * own.next_due - (newest := own.weights.bars[-1]):
                warnings.warn(f"The last weights are {last - newest:,} bars old.", stacklevel=1)
            targets = decode_weights(standing, settings, bars, np.array([last]))[0, 0]
            orders, refusal = _orders_to(targets, holdings, settings, bars)
        if refusal:
            warnings.warn(f"An order is left out, since {refusal}.", stacklevel=1)
        is_due = source is None or last in own.weights.bars
        if settings.rebalance:
            is_due = rebalances_now(bars.local_times[: last + 1], settings.rebalance)
        if held.any() and not is_due:
            warnings.warn(
                "There are no orders, since this is no bar to rebalance on.", stacklevel=1
            )
            orders = 0 * orders

    for note in notes:
        warnings.warn(note, stacklevel=2)

    def by_name(values: np.ndarray) -> dict[str, float]:
        return dict(zip(names, (values + 0.0).tolist(), strict=True))

    as_of = pd.Timestamp(bars.times[last])
    wanted = {name: size for name, size in by_name(orders / multipliers).items() if size}
    return Signal(
        as_of, by_name(targets), wanted, by_name(held), by_name(closes), holdings.equity, notes
    )


def _ask_agents(
    runs: list[TradingRun], legs: list[Leg], holdings: Holdings, are_real: bool
) -> tuple[np.ndarray, np.ndarray, str]:
    """Returns the targets, the orders and any refusal's reason."""
    settings, bars = runs[0].settings, legs[0].data
    if len(runs) == 1 and are_real:
        actions, targets, earlier = decide(legs[0], settings, holdings)
        return targets, *size_orders(actions, earlier, holdings, settings, bars)
    # An ensemble's members decide on their own accounts, as they do in its backtest.
    each = [
        decide(leg, run.settings, None).weights[leg.data.places_of(bars.names)]
        for run, leg in zip(runs, legs, strict=True)
    ]
    return (targets := np.mean(each, axis=0)), *_orders_to(targets, holdings, settings, bars)


def _orders_to(
    targets: np.ndarray, holdings: Holdings, settings: Settings, bars: Dataset
) -> tuple[np.ndarray, str]:
    return size_orders(targets, np.nan * targets, holdings, settings.for_weights(), bars)


def _over_all_bars(run: TradingRun, data: Any, changes: Mapping[str, Any]) -> TradingRun:
    if run.is_wrapped:
        raise InputError(f"signal cannot apply the wrappers of {run.env.name}")
    whole = {"split": None, "period": (None, None)}
    return run.changed(whole | for_other_data(run.env.kwargs, data) | dict(changes))


def _shown_names(data: Dataset, source: Any, positions: Any) -> list[str]:
    """Returns the instruments' names. A single one is named by the positions, or by its file."""
    if data.is_portfolio:
        return data.names.tolist()
    if isinstance(positions, Mapping) and len(positions) == 1:
        return list(map(str, positions))
    is_named = isinstance(source, str | os.PathLike) and not is_copy(source)
    return [Path(source).stem if is_named else "instrument"]


def _sizes(positions: Any, names: list[str]) -> np.ndarray:
    if positions is not None and not isinstance(positions, Mapping | pd.Series):
        if len(names) > 1:
            raise InputError("positions: give a size for each instrument that you hold, by name")
        positions = {names[0]: positions}
    given = {} if positions is None else {str(name): size for name, size in positions.items()}
    if unknown := given.keys() - set(names):
        raise InputError(f"positions: the data has no {', '.join(sorted(unknown))}")
    with as_input_error("positions", (ValueError, TypeError)):
        return np.asarray_chkfinite([given.get(name, 0) for name in names], float)


def _equity(values: np.ndarray, cash: float | None, settings: Settings) -> float:
    if cash is None and values.any():
        if (exposure := np.abs(values).sum()) > _MOST_DRIFT * settings.leverage * settings.cash:
            raise InputError(
                f"positions of {exposure:,.0f} cannot belong to the run's equity of "
                f"{settings.cash:,.0f}. Give your cash too"
            )
        warnings.warn(
            f"No cash was given, so the equity is taken as {settings.cash:,g}.", stacklevel=1
        )
    equity = settings.cash if cash is None else cash + values.sum()
    if not 0 < equity < math.inf:
        raise InputError(f"the cash and the positions come to {equity:,.2f}, which cannot trade")
    return float(equity)


def _check_history(market: Market, data: Dataset, settings: Settings) -> None:
    """Refuses too few bars for sizing, and warns of bars that are out of date."""
    last = int(data.last_bars[0])
    if (settings.volatility_target or settings.impact) and last < LOOKBACK:
        raise InputError(
            f"the data has {last + 1} bars, and estimating volatility takes {LOOKBACK + 1}"
        )
    times = data.times[: last + 1]
    usual_wait = np.diff(times[-_RECENT_GAPS:]).max() + bar_size(times)
    now = pd.Timestamp.now("UTC").tz_localize(None)
    is_utc = settings.timezone or any(
        o.zoned_times is not None for o in market.instruments.values()
    )
    if (age := now - times[-1]) > usual_wait + (pd.Timedelta(0) if is_utc else _LARGEST_OFFSET):
        warnings.warn(f"The bars are stale: the last is {_in_words(age)} old.", stacklevel=1)
    if settings.delay:
        message = f"The agent was trained with a delay of {settings.delay} bars before its fills."
        warnings.warn(message, stacklevel=1)


def _check_listings(data: Dataset, held: np.ndarray) -> None:
    """Points out the instruments that lack the last bar. A delisted one cannot be held."""
    is_listed, is_open = data.bars[data.last_bars[0]].T[[IS_LISTED, IS_OPEN]] > 0

    def names(chosen: np.ndarray) -> str:
        return ", ".join(data.names[chosen][:10]) + (" and more" if chosen.sum() > 10 else "")

    if (is_stranded := ~is_listed & (held != 0)).any():
        raise InputError(
            f"positions: the bars of {names(is_stranded)} end before the others', which means a "
            "delisting. Bring them up to date, or count the position as cash"
        )
    for chosen, sequel in (
        (~is_listed, "so they count as delisted, and get no order"),
        (is_listed & ~is_open, "so their orders are sized at an older close"),
    ):
        if chosen.any():
            warnings.warn(
                f"The bars of {names(chosen)} end before the others', {sequel}.", stacklevel=1
            )


def _in_words(age: pd.Timedelta) -> str:
    return f"{age.days:,} days" if age.days > 1 else f"{age / pd.Timedelta('1h'):.1f} hours"
