"""Finds which of one instrument's columns holds which price, by its heading or its content."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from envs.tables.table import Column, mostly
from envs.trading.prices.notation import headings
from envs.trading.prices.notation.headings import PRICE_ROLES, name_rank, other_role, volume_rank
from envs.trading.prices.notation.vendors import HABITS
from envs.trading.prices.options import KEY_ROLES, Options
from envs.trading.prices.roles import returns, ticks
from envs.trading.prices.roles.pieces import Piece

Roles = dict[str, Column]
Values = Mapping[Column, np.ndarray]  # in time order

_FOR_TICKS = '. If they are ticks, pass resample="1min" to make bars of them'
# Places of the open, high, low and close: the usual ones first, for bars too flat to tell.
_ORDERS = [order for order in itertools.permutations(range(4)) if order[0] < order[3]]


def with_roles(piece: Piece, options: Options) -> Piece:
    """Returns the piece with its roles. One that holds only dividends or splits has no close."""
    if not (piece.has_numbers.any() or any(n.unreadable.any() for n in piece.numbers.values())):
        return piece
    events = options.event_columns([column.name for column in piece.numbers])
    keys = {role: key for role, key in options.columns.items() if role not in KEY_ROLES}
    roles = {role: piece.table.find(key, piece.numbers) for role, key in (events | keys).items()}
    piece = replace(piece, roles=roles)
    is_by_ex_date = events and headings.names_ex_date(piece.time_columns[0].heading)
    if (is_by_ex_date or len(events) == len(piece.numbers)) and not keys:
        return piece
    if options.returns:
        for column in _headed_as_returns(piece.numbers)[:1]:
            piece = replace(piece, roles={"close": column} | roles)
        return returns.as_gains(replace(piece, roles=_find_prices(piece, options)), options.returns)

    piece = _with_habits(piece)
    if options.resample and "spread" not in piece.roles:
        is_headed = any(column.heading for column in piece.numbers)
        is_known = is_headed or find_by_content(piece.in_time_order())
        piece = ticks.as_trades(piece, by_content=not is_known)
    return replace(piece, roles=_find_prices(piece, options))


def _with_habits(piece: Piece) -> Piece:
    columns = {headings.canonical(column.heading): column for column in piece.numbers}
    headed = {headings.role_of(c.heading) for c in piece.numbers if headings.is_sure(c.heading)}
    replaced = []
    for role, names, formula in HABITS:
        if role not in headed | piece.roles.keys() and columns.keys() >= set(names.split()):
            sources = [columns[name] for name in names.split()]
            values = formula(*(piece.numbers[column].values for column in sources))
            if not np.isnan(values).all():
                piece = piece.with_role(role, values, sources[0])
                replaced += sources if len(sources) == 1 else []
    return piece.without(*replaced)


def _find_prices(piece: Piece, options: Options) -> Roles:
    """Adds the prices, "volume" and "adjusted" to the roles that are known."""
    roles, numbers = dict(piece.roles), piece.in_time_order()
    free = {c: values for c, values in numbers.items() if c not in roles.values()}
    for role in (*PRICE_ROLES, "adjusted"):
        if role not in roles and (column := _by_heading(role, piece, free)):
            roles[role] = column
    if "volume" not in roles and (column := _find_volume(free)):
        roles["volume"] = column
    if "close" not in roles and "adjusted" in roles:
        roles["close"] = roles.pop("adjusted")
    if "open" not in piece.roles and roles.keys() >= set(PRICE_ROLES):
        roles["open"] = _true_open(piece, numbers, roles)

    named = {role: roles[role] for role in PRICE_ROLES if role in roles}
    if len(named) < 4 and "close" not in piece.roles:
        by_content = find_by_content(numbers)
        if by_content and all(by_content[role] is column for role, column in named.items()):
            if any(column.heading for column in by_content.values()):
                reading = {role: column.name for role, column in by_content.items()}
                piece.origin.warn(f"read columns={reading} from their values; pass that to confirm")
            return by_content | roles
    if "close" not in roles:
        others = [c for c in free if c not in roles.values() and name_rank(c.heading) is None]
        others = _headed_as_returns(others) or others
        if len(others) != 1 or named:
            names = [column.name for column in piece.table.columns]
            raise piece.origin.error(
                f'cannot tell which of {names} is the close; pass columns={{"close": ...}}'
                + _FOR_TICKS * (not options.resample)
            )
        roles["close"] = others[0]
    return roles


def _headed_as_returns(columns: Iterable[Column]) -> list[Column]:
    return [column for column in columns if other_role(column.heading) == "return"]


def _by_heading(role: str, piece: Piece, numbers: Values) -> Column | None:
    ranks = _ranks(role, numbers)
    best = [column for column in ranks if ranks[column] == min(ranks.values())]
    if [column.heading for column in numbers][:5] == [*PRICE_ROLES, "volume"]:
        best = [c for c in best if c.heading == role] or best  # as `read_bars` has left them
    if any(not np.array_equal(numbers[c], numbers[best[0]], equal_nan=True) for c in best[1:]):
        raise piece.origin.error(
            f"the {role} could be any of {[c.name for c in best]}, at positions "
            f'{[c.position for c in best]}; choose with columns={{"{role}": ...}}'
            + (_FOR_TICKS if any(headings.has_word(c.heading, "bid ask") for c in best) else "")
        )
    return best[0] if best else None


def _find_volume(numbers: Values) -> Column | None:
    ranks = {c: rank for c in numbers if (rank := volume_rank(c.heading)) is not None}
    # Exports for currencies have an empty volume beside their tick count.
    return min(ranks, key=lambda c: (not np.nansum(numbers[c]), ranks[c]), default=None)


def _ranks(role: str, columns: Iterable[Column]) -> dict[Column, int]:
    found = {column: headings.ranked_role(column.heading) for column in columns}
    return {column: own[1] for column, own in found.items() if own and own[0] == role}


def _true_open(piece: Piece, numbers: Values, roles: Roles) -> Column:
    """Prefers a column of first prices to an "open" that repeats the previous close."""
    opening, high, low, close = (numbers[roles[role]] for role in PRICE_ROLES)
    if mostly(opening[1:1000] == close[:-1][:999]):
        for column in (c for c in _ranks("open", numbers) if c not in roles.values()):
            first = numbers[column]
            is_inside = mostly(((low <= first) & (first <= high))[:1000])
            if is_inside and ((opening < low) | (opening > high)).any():
                piece.origin.warn(
                    f"{roles['open'].name} repeats the previous close, so {column.name} was read "
                    f'as the open; pass columns={{"open": "{column.name}"}} to confirm'
                )
                return column
    return roles["open"]


def find_by_content(numbers: Values) -> Roles | None:
    """Finds four neighbours, of which one is always the highest and one the lowest."""
    columns = list(numbers)
    for first in range(len(columns) - 3):
        group = columns[first : first + 4]
        bars = np.stack([numbers[column][:5000] for column in group], axis=1)
        usable = (bars > 0).all(axis=1)
        bars = bars[usable]
        highest, lowest = bars.max(axis=1), bars.min(axis=1)
        if not len(bars) or np.median(highest / lowest) > 3:
            continue
        for opening, high, low, closing in _ORDERS:
            holds = (bars[:, high] == highest) & (bars[:, low] == lowest)
            if holds.mean() >= 0.9 or (len(bars) > 2 and (~holds).sum() == 1):
                if _follows(bars[:, closing], bars[:, opening]):
                    opening, closing = closing, opening
                order = (opening, high, low, closing)
                roles = {role: group[at] for role, at in zip(PRICE_ROLES, order, strict=True)}
                for column in columns[first + 4 :]:
                    values = numbers[column][:5000][usable]
                    if not mostly((bars[:, low] <= values) & (values <= bars[:, high])):
                        return roles | {"volume": column}  # the first that is not one more price
                return roles
    return None


def _follows(later: np.ndarray, earlier: np.ndarray) -> bool:
    """Returns whether `later` clearly continues from the last bar's `earlier`, as an open does."""
    gaps, reversed_gaps = np.abs(later[1:] - earlier[:-1]), np.abs(earlier[1:] - later[:-1])
    return len(gaps) >= 20 and gaps.mean() < 0.7 * reversed_gaps.mean()
