"""Tells a table of returns from one of prices, and reads it if the user has said what it holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from envs.tables.table import Origin, mostly
from envs.trading.prices.notation.headings import other_role
from envs.trading.prices.notation.vendors import NO_RETURN
from envs.trading.prices.roles.pieces import Piece

_TOTAL_LOSS = 1e-6  # what is left after a return of -100%, since a price of 0 means none
_FEWEST = 6
_PEGGED = 0.002  # a price that strays less from 1 is a stablecoin's or a money fund's


def as_gains(piece: Piece, kind: str) -> Piece:
    """Makes the close 1 + each return, which is compounded once the rows are in order."""
    column, values = piece.roles["close"], piece.values("close")
    values = np.where(np.isin(values, NO_RETURN[kind]), np.nan, values)
    gains = values / (100 if kind == "percent" else 1) + (kind != "relative")
    for row in np.flatnonzero((gains < 0) & piece.dated)[:1]:
        advice = '. If 1 means 1%, pass returns="percent"' * (kind != "percent")
        raise piece.origin.error(f"{values[row]:g} would be a loss of over 100%{advice}", row)
    piece = replace(piece, roles={r: c for r, c in piece.roles.items() if r == "volume"})
    return piece.with_role("close", np.maximum(gains, _TOTAL_LOSS), column).without(column)


def refuse_returns(pieces: Sequence[Piece]) -> None:
    """Refuses closes that scatter about 0 or 1, where prices would wander."""
    pieces = [piece for piece in pieces if "close" in piece.roles]
    kinds = [_kind(piece, len(pieces)) for piece in pieces]
    if mostly(map(bool, kinds)):
        kind = max(filter(None, dict.fromkeys(kinds)), key=kinds.count)
        raise Origin(pieces[0].origin.name).error(
            f'these look like returns, and not prices; pass returns="{kind}". A gain of 1% is 1 in '
            '"percent", 0.01 in "fraction" and 1.01 in "relative". For prices, pass returns=False'
        )


def _kind(piece: Piece, instruments: int) -> str | None:
    values = piece.values("close")
    values = values[np.isfinite(values) & (values > -60)][:5000]  # which leaves out codes for none
    is_headed = other_role(piece.roles["close"].heading) == "return"
    if len(values) < (1 if is_headed else _FEWEST) or "high" in piece.roles:
        return None
    # Independent values have a scatter of 1.41, and a random walk one of about 3 / sqrt(n).
    scatter = np.abs(np.diff(values)).sum() / (np.abs(values - np.median(values)).sum() or np.inf)
    is_noise = scatter > 0.7 + 2.5 / np.sqrt(len(values) * min(instruments, 4))
    if values.min() > 0.5 and scatter < 0.5 and len(values) > _FEWEST:
        return None  # an index, even if it is headed "Total Return"
    if values.min() >= 0 and np.median(np.abs(values - 1)) < 0.15:
        is_about_one = (values < 1).mean() > 0.15 < (values > 1).mean() and values.std() > _PEGGED
        return "relative" if is_headed or (is_noise and is_about_one) else None
    if is_headed or (0.15 < (values < 0).mean() < 0.85 and scatter > 0.7):
        return "percent" if values.min() < -1 or np.abs(values).mean() > 0.2 else "fraction"
    return None
