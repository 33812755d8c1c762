"""Deals with impossible bars, whose prices are negative or lie outside their own range."""

import numpy as np

from envs.tables.table import Origin

_ROUNDING = 1e-6
# An index's open or a future's settlement is not a trade, and may lie a little outside the range.
_SLIGHTLY = 0.02  # of the price
_FEW = 0.02  # of the bars, or any two


def handle_impossible(
    origin: Origin, prices: dict[str, np.ndarray], among: np.ndarray, action: str | None
) -> np.ndarray:
    """Widens ranges in place, and returns the rows to drop.

    With no `action`, a few bars that are slightly off are widened, and any others are an error.
    """
    high, low = prices["high"], prices["low"]
    highest = np.maximum.reduce(list(prices.values()))
    lowest = np.minimum.reduce(list(prices.values()))

    def is_outside(share: float) -> np.ndarray:
        return among & ((highest / (1 + share) > high) | (lowest < low * (1 - share)))

    unfixable = among & ((lowest < 0) | np.isinf(highest))
    impossible = unfixable | is_outside(_ROUNDING)
    grave = impossible & (unfixable | is_outside(_SLIGHTLY) | (high < low))
    are_many = impossible.sum() > max(2, _FEW * among.sum())
    if action == "raise" or (action is None and are_many):
        _refuse(origin, prices, impossible)
    elif action is None:
        _refuse(origin, prices, grave)

    dropped = impossible if action == "drop" else unfixable
    for done, which in (("dropped", dropped), ("widened", impossible & ~dropped)):
        if len(rows := np.flatnonzero(which)):
            bars = "bar" if len(rows) == 1 else "bars"
            origin.warn(f"{done} {len(rows):,} impossible {bars} ({origin.listing(rows)})")
    prices["high"], prices["low"] = highest, lowest
    return dropped


def _refuse(origin: Origin, prices: dict[str, np.ndarray], which: np.ndarray) -> None:
    if not len(rows := np.flatnonzero(which)):
        return
    bar = ", ".join(f"{role} {values[rows[0]]:.10g}" for role, values in prices.items())
    others = f" (also {origin.listing(rows[1:])})" if len(rows) > 1 else ""
    advice = 'Correct the data, or pass impossible="drop" or "widen"'
    if len(rows) > max(2, len(which) / 10):
        advice = "So many suggest that a column is not what it seems: name them with columns="
    raise origin.error(f"impossible bar: {bar}{others}. {advice}", rows[0])
