"""Stage 4: gathers an instrument's pieces into sound rows in time order."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from envs.tables.table import Origin, counted, mostly
from envs.trading.prices.notation.headings import PRICE_ROLES, other_role, role_of, volume_rank
from envs.trading.prices.options import Options
from envs.trading.prices.roles.pieces import Piece

# Columns for this stage's own use, under names that no file has.
_OFFSET, _GAIN, _ADJUSTED = "\0offset", "\0gain", "\0adjusted"
_HEADINGS = {"bid": "bid", "ask": "ask", "spread": "spread", "adjusted": _ADJUSTED, "gain": _GAIN}
_ASK = "Are they several instruments, for read_panel or for a folder as `data`?"
_ROUNDING = 1e-6
# An index's open or a future's settlement is not a trade, and may lie a little outside the range.
_SLIGHTLY = 0.02  # of the price
_FEW = 0.02  # of the bars, or any two
_FAR_APART = np.log(1.8)  # as a price is from its dividend, or from itself before a split
_FIRST_PRICE = 100.0  # before the first of a table of returns


@dataclass(frozen=True)
class Rows:
    """Holds one instrument's prices, and what else their source said about them."""

    origin: Origin
    bars: pd.DataFrame
    zoned_times: pd.DatetimeIndex | None = None  # as they were written, if that was with offsets
    adjusted: np.ndarray | None = None  # the adjusted close, which is also among the columns
    notes: Mapping[str, Any] = field(default_factory=dict)  # "currencies", "early_columns", "group"

    @property
    def local_times(self) -> pd.DatetimeIndex:
        return self.bars.index if self.zoned_times is None else self.zoned_times


def gather(pieces: Sequence[Piece], options: Options) -> Rows:
    """Returns a row for each time, or for each tick if they are to be resampled."""
    first, others = pieces[0].origin, f" and {len(pieces) - 1} more" * (len(pieces) > 1)
    origin = Origin(first.name + others, part=first.part)
    if not any("close" in piece.roles for piece in pieces):
        raise origin.no_data("it has no prices")
    frames = [_to_frame(piece, options) for piece in pieces if piece.roles]
    priced = [frame for frame in frames if frame["close"].notna().any()]
    if len({_OFFSET in frame for frame in priced}) > 1:
        raise origin.error(
            "only some of its times have an offset from UTC; give all of them an offset, or none"
        )
    are_trades = bool(options.resample) and all(map(are_ticks, priced))
    if are_trades and len(priced) == len(frames):
        frames = _without_overlaps(frames, origin)
    rows = (pd.concat(frames) if len(frames) > 1 else frames[0]).sort_index(kind="stable")

    is_kept = rows["close"].notna().to_numpy().copy()
    if not are_trades:
        is_kept[is_kept] = _last_of_each_time(rows[is_kept], origin)
    bars = _with_all_events(_with_total_return(rows) if _GAIN in rows else rows, is_kept, options)
    if options.returns:
        closes = _FIRST_PRICE * bars["close"].cumprod()
        bars = bars.assign(**dict.fromkeys(PRICE_ROLES, closes))
    adjusted = bars.pop(_ADJUSTED).to_numpy() if _ADJUSTED in bars else None
    offsets = bars.pop(_OFFSET).to_numpy() if _OFFSET in bars else None
    local = bars.index + offsets if _OFFSET in priced[0] else None
    return Rows(origin, bars, local, adjusted, _notes(pieces) | _group(pieces, options))


def are_ticks(bars: pd.DataFrame) -> bool:
    """Returns whether each row has only one price."""
    return bars["high"].equals(bars["low"])


def is_running_product(ratios: np.ndarray | pd.Series) -> bool:
    """Tells the product of all earlier or later splits, which repeats, from each on its date."""
    ratios = np.asarray(ratios)
    is_split = (ratios > 0) & (ratios != 1)
    return 2 * (is_split[1:] & (ratios[1:] == ratios[:-1])).sum() > is_split.sum()


def _to_frame(piece: Piece, options: Options) -> pd.DataFrame:
    """Returns the dated rows in the table's order. Those that are not bars have no prices."""
    origin, roles = piece.origin, piece.roles
    prices = dict.fromkeys(PRICE_ROLES, np.full(len(piece.dated), np.nan))
    is_bar = np.zeros(len(piece.dated), bool)
    if "close" in roles:
        prices = _four_prices(piece)
        is_bar = _find_bars(piece, prices, options)
    for role in roles.keys() & {"dividend", "split"}:
        piece.check_numbers(roles[role], role)

    volume = np.nan_to_num(piece.values("volume"), posinf=0).clip(0) if "volume" in roles else 0.0
    content = {role: np.where(is_bar, values, np.nan) for role, values in prices.items()}
    content["volume"] = np.broadcast_to(volume, len(is_bar))
    content |= {heading: piece.values(r) for r, heading in _HEADINGS.items() if r in roles}
    used = [column for role, column in roles.items() if role in content or role == "gain"]
    column = None if "volume" in options.columns else roles.get("volume")
    if column and role_of(column.heading) is None and volume_rank(column.heading) is not None:
        used.remove(column)  # a rare heading stays too, since a feature may name it
    for column in (column for column in piece.numbers if column not in used):
        values, unreadable = piece.numbers[column]
        names = (f"{column.name}_{n}" if n > 1 else column.name for n in itertools.count(1))
        content[next(name for name in names if name not in content)] = values
        if len(rows := np.flatnonzero(unreadable & is_bar)):
            origin.warn(f"{column.name} is left empty where it is text ({origin.listing(rows)})")
    if piece.times.offsets is not None:
        content[_OFFSET] = piece.times.offsets
    frame = pd.DataFrame(content, index=pd.DatetimeIndex(piece.times.values, name="time"))
    return frame if piece.dated.all() else frame[piece.dated]


def _four_prices(piece: Piece) -> dict[str, np.ndarray]:
    """Returns the four prices, with NaN for a missing one, which some vendors write as zero."""
    given = {role: piece.values(role) for role in PRICE_ROLES if role in piece.roles}
    given = {role: np.where(values == 0, np.nan, values) for role, values in given.items()}
    given = {role: v for role, v in given.items() if role == "close" or not np.isnan(v).all()}
    if 1 < len(given) < 4:
        absent = " or ".join(role for role in PRICE_ROLES if role not in given)
        piece.origin.warn(f"found no {absent}, so the other prices stand in; name it with columns=")
    close = given["close"]
    opening = given.get("open", close)
    high = given.get("high", np.maximum(opening, close))
    low = given.get("low", np.minimum(opening, close))
    close_only = np.isnan(opening) & np.isnan(high) & np.isnan(low)
    prices = zip(PRICE_ROLES, (opening, high, low, close), strict=True)
    return {role: np.where(close_only, close, values) for role, values in prices}


def _find_bars(piece: Piece, prices: dict[str, np.ndarray], options: Options) -> np.ndarray:
    """Marks the rows that are bars, and refuses or reports the others."""
    is_missing: Any = np.isnan(list(prices.values()))
    # Text may stand in a row with no price, such as a dividend's.
    among = ~is_missing.all(axis=0) | (len(piece.roles.keys() & set(PRICE_ROLES)) == 1)
    for role in (role for role in (*PRICE_ROLES, "volume", "adjusted") if role in piece.roles):
        piece.check_numbers(piece.roles[role], role, among)
    piece.check_times(~is_missing.any(axis=0))
    is_bar = piece.dated & ~is_missing.any(axis=0)
    if not is_bar.any():
        raise piece.origin.no_data("no row has both a time and prices")

    times = piece.times.values
    listed = times[piece.dated & ~is_missing.all(axis=0)]
    is_unlisted = ((times < listed.min()) | (times > listed.max())) & bool(piece.origin.part)
    piece.report_dropped(~is_bar & ~is_unlisted & ~(_has_event(piece) & is_missing.all(axis=0)))
    is_bar &= ~_handle_impossible(piece.origin, prices, is_bar, options.impossible)
    if not is_bar.any():
        raise piece.origin.error("no row has both a time and possible prices")
    return is_bar


def _has_event(piece: Piece) -> np.ndarray:
    found = np.zeros(len(piece.dated), bool)
    if "dividend" in piece.roles:
        found |= piece.values("dividend") > 0
    if "split" in piece.roles and not is_running_product(ratios := piece.values("split")):
        found |= (ratios > 0) & (ratios != 1)
    return found & piece.dated


def _handle_impossible(
    origin: Origin, prices: dict[str, np.ndarray], among: np.ndarray, action: str | None
) -> np.ndarray:
    """Widens ranges in place, and returns the rows to drop.

    With no `action`, a few bars that are slightly off are widened, and any others are an error.
    """
    high, low = prices["high"], prices["low"]
    highest, lowest = np.max(list(prices.values()), axis=0), np.min(list(prices.values()), axis=0)

    def is_outside(share: float) -> np.ndarray:
        return among & ((highest / (1 + share) > high) | (lowest < low * (1 - share)))

    unfixable = among & ((lowest < 0) | np.isinf(highest))
    impossible = unfixable | is_outside(_ROUNDING)
    grave = impossible & (unfixable | is_outside(_SLIGHTLY) | (high < low))
    is_strict = action == "raise" or impossible.sum() > max(2, _FEW * among.sum())
    rows = np.flatnonzero(impossible if is_strict else grave)
    if action in (None, "raise") and len(rows):
        bar = ", ".join(f"{role} {values[rows[0]]:.10g}" for role, values in prices.items())
        others = f" (also {origin.listing(rows[1:])})" if len(rows) > 1 else ""
        advice = 'Correct the data, or pass impossible="drop" or "widen"'
        if len(rows) > max(2, len(among) / 10):
            advice += ". If a column is not what it seems, name them with columns="
        raise origin.error(f"impossible bar: {bar}{others}. {advice}", rows[0])

    dropped = impossible if action == "drop" else unfixable
    for done, which in (("dropped", dropped), ("widened", impossible & ~dropped)):
        if len(rows := np.flatnonzero(which)):
            origin.warn(f"{done} {counted(len(rows), 'impossible bar')} ({origin.listing(rows)})")
    prices["high"], prices["low"] = highest, lowest
    return dropped


def _without_overlaps(frames: list[pd.DataFrame], origin: Origin) -> list[pd.DataFrame]:
    """Keeps the ticks that share a time, unless they are in files that overlap."""
    frames = [frame[:: -1 if frame.index[0] > frame.index[-1] else 1] for frame in frames]
    frames = sorted((f.sort_index(kind="stable") for f in frames), key=lambda f: f.index[0])
    for at, (earlier, later) in enumerate(itertools.pairwise(list(frames))):
        if earlier.index[-1] > (start := later.index[0]):
            overlap = earlier[start : later.index[-1]]
            these, those = (own.set_index("close", append=True).index for own in (overlap, later))
            if len(overlap) and not mostly(these.isin(those)):
                raise origin.error(f"they overlap from {start}, with other prices. {_ASK}")
            origin.warn(f"dropped {len(overlap):,} ticks that two files have, from {start}")
            frames[at] = earlier.drop(overlap.index)
    return frames


def _last_of_each_time(bars: pd.DataFrame, origin: Origin) -> np.ndarray:
    times, close = bars.index.to_numpy(), bars["close"].to_numpy()
    replaced = np.append(times[:-1] == times[1:], False)
    conflicts = (replaced[:-1] & (close[:-1] != close[1:])).sum()
    if conflicts > max(10, len(bars) / 3):
        raise origin.error(
            f"{conflicts:,} of {len(bars):,} rows share their time with another price. {_ASK} "
            'Are they ticks, for resample="1min"? Or is the time of day in a column to name with '
            'columns={"date": ..., "time": ...}?'
        )
    moves = np.abs(np.diff(np.log(close)))[replaced[:-1]]
    if conflicts > 2 and mostly(moves > _FAR_APART):
        raise origin.error(
            f"rows with one time have prices that are far apart, first at {bars.index[replaced][0]}"
            ". Remove the wrong rows. If a file lists dividends, rename their column Dividends"
        )
    if replaced.any():
        advice = '. If they are trades, resample="1min" counts them all' * are_ticks(bars)
        origin.warn(
            f"dropped {counted(replaced.sum(), 'row')} with a duplicate time, first at "
            f"{bars.index[replaced][0]}; the later row was kept{advice}"
        )
    return ~replaced


def _with_total_return(rows: pd.DataFrame) -> pd.DataFrame:
    """Compounds each row's return, dividends and splits included, into an adjusted close."""
    close = rows["close"]
    gains = rows[_GAIN].fillna(close / close.ffill().shift())
    index = gains.where(~rows.index.duplicated(keep="last")).fillna(1).cumprod()
    adjusted = index * (close / index).dropna().iloc[-1]
    return rows.drop(columns=_GAIN).assign(adjusted=adjusted, **{_ADJUSTED: adjusted})


def _with_all_events(rows: pd.DataFrame, is_kept: np.ndarray, options: Options) -> pd.DataFrame:
    """Returns the kept rows, each with the events of the rows dropped since the one before."""
    bars = rows if is_kept.all() else rows[is_kept]
    columns = options.event_columns(rows.columns)
    columns = {r: h for r, h in columns.items() if r != "split" or not is_running_product(rows[h])}
    if is_kept.all() or not columns:
        return bars
    local = pd.DatetimeIndex(rows.index + rows.get(_OFFSET, pd.Timedelta(0)))
    local = local.where(local.notna(), rows.index)  # a file of events may have plain dates
    local = local.normalize() if local[is_kept].is_normalized else local
    places = np.searchsorted(np.maximum.accumulate(local[is_kept]), local)
    moves = np.diff(np.log(bars["close"]), prepend=np.nan)
    is_bar = rows["close"].notna().to_numpy()

    def listed(role: str) -> pd.DataFrame:
        values = rows[columns[role]].to_numpy() if role in columns else 0
        events = pd.DataFrame({"bar": places, "time": local, "value": values})
        is_real = (events["value"].fillna(0) != 0) & (places < len(bars))
        # An event counts once, though its bar is in two files or it also has a row of its own.
        of_bars = events[is_real & is_bar].drop_duplicates("time", keep="last")
        return pd.concat([of_bars, events[is_real & ~is_bar]]).drop_duplicates()

    dividends, splits = listed("dividend"), listed("split")
    for bar, time, ratio in splits[splits["value"] > 0].itertuples(index=False):
        if abs(moves[bar] + np.log(ratio)) < abs(moves[bar]):  # a dividend is for each new share
            dividends.loc[(dividends["bar"] == bar) & (dividends["time"] < time), "value"] /= ratio
    totals = {
        "dividend": dividends.groupby("bar")["value"].sum(),
        "split": splits.groupby("bar")["value"].prod(),
    }
    for role, heading in columns.items():
        values = bars[heading].to_numpy().copy()
        values[totals[role].index] = totals[role]
        bars = bars.assign(**{heading: values})
    return bars


def _group(pieces: Sequence[Piece], options: Options) -> dict[str, str]:
    """Returns the note of the earliest value in the column of groups."""
    wanted = (options.group_column or "").casefold()
    for piece in pieces if wanted else ():
        for column in (one for one in piece.table.columns if one.heading.casefold() == wanted):
            rows = piece.origin.rows
            cells = (column.cells if rows is None else column.cells.iloc[rows])[:: piece.step]
            if name := next(filter(None, (str(cell).strip() for cell in cells.dropna())), None):
                return {"group": name}
    return {}


def _notes(pieces: Sequence[Piece]) -> dict[str, Any]:
    notes = {key: value for piece in pieces for key, value in piece.table.notes.items()}
    currencies = {*notes.get("currencies", ()), *itertools.chain(*map(_currencies, pieces))}
    return notes | ({"currencies": sorted(currencies)} if currencies else {})


def _currencies(piece: Piece) -> Iterator[str]:
    rows = slice(None) if piece.origin.rows is None else piece.origin.rows
    for column in (c for c in piece.table.columns if other_role(c.heading) == "currency"):
        for cell in column.cells.iloc[rows][piece.has_numbers & piece.dated].dropna().unique():
            code = "GBp" if cell == "GBp" else str(cell).strip().upper()  # GBp is pence
            is_own_name = code == piece.origin.part.upper()  # as in a table of coins
            if len(code) == 3 and not is_own_name:
                yield code
