"""Splits a table whose columns are of several instruments.

Each may have several columns, under two rows of headings or under headings such as AAPL.Close. Or
each has one column, of its closes, under its name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from envs.tables.numbers import Numbers, to_numbers
from envs.tables.table import Column, mostly
from envs.trading.prices.notation.headings import (
    PRICE_ROLES,
    canonical,
    exact_role,
    has_word,
    is_qualified,
    name_rank,
    other_role,
    plain,
    ranked_role,
    role_of,
    volume_rank,
)
from envs.trading.prices.notation.vendors import HABITS
from envs.trading.prices.options import KEY_ROLES, Options
from envs.trading.prices.roles.pieces import Piece
from envs.trading.prices.roles.prices import find_by_content

Labels = dict[Column, tuple[str, str]]  # the instrument's name and the field, such as "Close"

_TICKER = re.compile(r"\^?[A-Z]{1,6}([-.=][A-Z]{1,4})?")
_PAIR = re.compile(r"\('(.*)', '(.*)'\)")  # what pandas writes for two levels in one row
_MARKS = "._ :/|-"  # between a name and a field
_CLOSES = ("close", "adjusted")
_NOT_NAMES = "adj adjusted unadjusted raw prev previous prior bid ask mid avg average"
_SURE_FIELDS = {"close", "adjclose", "price", "high", "volume", "bid", "ask"}
_FIELD_ROLES = (*PRICE_ROLES, "volume", "bid", "ask", "return", "dividend", "split")
# The most that bars' ranges add up to, in moves of their closes: usually, and at all.
_USUAL_BARS, _WIDEST_BARS = 4, 10


def split(piece: Piece, options: Options, *, expected: bool = False) -> dict[str, Piece]:
    """Returns each instrument's columns, or nothing if the table is of one instrument.

    If names are `expected`, a lone column may be under one, and so may "T. Rowe Price".
    """
    columns = piece.other_columns
    close = options.columns.get("close")
    for labels in (*_by_levels(columns), *_by_affixes(columns, close)):
        if _are_several(labels, close):
            return _divide(piece, columns, labels)
    if options.columns.keys() - KEY_ROLES or not _are_closes(piece, columns, expected):
        return {}
    return _divide(piece, columns, {c: (name, "close") for c in columns if (name := _name_of(c))})


def stated_name(piece: Piece) -> str | None:
    """Returns the ticker that a second row of headings gives to all the columns."""
    for labels in _by_levels(list(piece.numbers)):
        name, *others = {name for name, _ in labels.values()} or {""}
        if not others and re.fullmatch(r"[A-Z\d^][A-Z\d.=-]*", name):
            return name
    return None


def _divide(piece: Piece, columns: list[Column], labels: Labels) -> dict[str, Piece]:
    """Gives each instrument its own columns, and the numbers that are of none in particular."""
    common = {c: piece.numbers[c] for c in columns if c in piece.numbers and c not in labels}
    numeric = {field for column, (_, field) in labels.items() if column in piece.numbers}
    own: dict[str, dict[Column, Numbers]] = defaultdict(dict)
    for (name, field), count in Counter(labels.values()).items():
        if count > 1:
            raise piece.named(name).origin.error(f"its {field} is in {count} columns")
    for column, (name, field) in labels.items():
        found = piece.numbers.get(column) or to_numbers(column.cells, piece.table.decimal)
        is_text = found.unreadable.sum() > (~np.isnan(found.values)).sum()
        is_kept = field in numeric and (column in piece.numbers or not is_text)
        own[name] |= {replace(column, heading=field): found} if is_kept else {}
    return {name: replace(piece.named(name), numbers=n and n | common) for name, n in own.items()}


def _by_levels(columns: list[Column]) -> Iterator[Labels]:
    """Yields both ways to read two levels of headings: with the names above, and below."""
    pairs = {}
    for column in columns:
        match = _PAIR.fullmatch(column.heading)
        if len(levels := match.groups() if match else column.levels) == 2 and all(levels):
            pairs[column] = levels[0], levels[1]
    for labels in (pairs, {column: (second, first) for column, (first, second) in pairs.items()}):
        # A title such as "Gold,Price" is no row of fields, if it is above "Last" or "Hoch".
        if not any(len(n) > 3 and not n.isupper() and exact_role(n) for n, _ in labels.values()):
            yield labels


def _by_affixes(columns: list[Column], close: str | int | None) -> Iterator[Labels]:
    """Yields the readings of the headings as AAPL.Close, and then as Close_AAPL."""
    ranks = {c: ranked_role(c.heading) for c in columns if role_of(c.heading) == "close"}
    surest = min(ranks, key=lambda column: ranks[column] or (), default=None)
    for step in (1, -1):
        cuts = {column: _cuts(column.heading, step) for column in columns}
        names = {
            name
            for pairs in cuts.values()
            for name, field in pairs
            if (field == close or exact_role(field) in _CLOSES) and not has_word(name, _NOT_NAMES)
        }
        fitting = {c: [cut for cut in pairs if cut[0] in names] for c, pairs in cuts.items()}
        labels = {c: max(fit, key=lambda cut: len(cut[0])) for c, fit in fitting.items() if fit}
        fields = [field for _, field in labels.values()]
        if surest and not (surest in labels and fields.count(labels[surest][1]) > 1):
            continue  # beside the close, SPY_price and VIX_price are features
        if any(len(n) > 2 and role_of(n) and plain(f) == "price" for n, f in labels.values()):
            continue  # such as "Open Price" and "Last Price"
        if sum(name.isupper() or not is_qualified(name) for name in names) > 1:  # not ma_close
            yield labels


def _cuts(heading: str, step: int) -> list[tuple[str, str]]:
    """Returns the ways to cut a heading into a name and a field, which is first if `step` is -1."""
    places = [at for at, letter in enumerate(heading[:100]) if letter in _MARKS]
    halves = ([heading[:at].strip(_MARKS), heading[at:].strip(_MARKS)][::step] for at in places)
    return [(name, field) for name, field in halves if name and field]


def _are_several(labels: Labels, close: str | int | None) -> bool:
    """Returns whether two names have a close under the same heading."""
    names = {name for name, _ in labels.values()}
    if any(plain(name) in _SURE_FIELDS or has_word(name, "bid ask") for name in names):
        return False
    fields = Counter(field for _, field in set(labels.values()))
    closes = [field for field, count in fields.items() if count > 1]
    return any(role_of(field) in _CLOSES for field in closes) if close is None else close in closes


def _name_of(column: Column) -> str:
    """Returns the heading, which in a frame may be a number such as 7203."""
    label = column.levels[0] if len(column.levels) == 1 else ""
    return column.heading or ("" if label == str(column.position) else label)


def _are_closes(piece: Piece, columns: list[Column], expected: bool) -> bool:
    """Tells a column of closes for each instrument from the prices of one."""
    numbers = {c: values for c, values in piece.in_time_order().items() if c in columns}
    headings = [_name_of(column) for column in numbers]
    if len(headings) < (1 if expected else 2) or not all(headings) or _has_fields(numbers):
        return False
    ranked = {column: found for column in numbers if (found := ranked_role(column.heading))}
    by_role = {ranked[c][0]: c for c in sorted(ranked, key=lambda c: -ranked[c][1])}
    others = [_name_of(column) for column in numbers if column not in ranked]
    has_tickers = any(map(_TICKER.fullmatch, others))

    if by_role.keys() >= set(PRICE_ROLES):  # O, H, L and C are also four companies
        could_be = has_tickers and re.fullmatch("[A-Z]{1,3}", by_role["close"].heading)
        return bool(could_be) and not _are_bars(numbers, by_role, _WIDEST_BARS)
    if close := by_role.get("close") or by_role.get("adjusted"):
        is_outnumbered = len(others) > len(ranked)
        if re.fullmatch("[A-Z]{1,2}|CLS", close.heading):  # beside AAPL, C is a company
            return has_tickers and (len(close.heading) < 3 or is_outnumbered)
        is_plain = exact_role(close.heading) or has_word(close.heading, "close")
        return expected and is_outnumbered and not is_plain
    if guessed := find_by_content(numbers):
        prices = [guessed[role] for role in PRICE_ROLES]
        if all(_TICKER.fullmatch(_name_of(column)) for column in prices):
            return not _are_bars(numbers, guessed, _USUAL_BARS)
        is_headed = sum(column in ranked for column in prices) > 1
        return not (is_headed or _are_bars(numbers, guessed, _WIDEST_BARS))
    has_volume = any(len(heading) > 2 and volume_rank(heading) is not None for heading in headings)
    has_volume |= any(other_role(heading) == "size" and heading != "SIZE" for heading in headings)
    return not (any(map(_is_field, headings)) or (has_volume and len(headings) == 2))


def _is_field(heading: str) -> bool:
    """Recognises "Open" and "BID", but not OPEN or LOW, which are tickers too."""
    if _TICKER.fullmatch(heading) and plain(heading) not in _SURE_FIELDS:
        return False
    return (exact_role(heading) or other_role(heading)) in _FIELD_ROLES


def _has_fields(numbers: Mapping[Column, np.ndarray]) -> bool:
    """Recognises a vendor's prices, an id, or a volume under a heading that could be a ticker."""
    names = {canonical(column.heading) for column in numbers}
    if any(h.role == "close" and names >= set(h.headings.split()) for h in HABITS):
        known = names & {word for habit in HABITS for word in habit.headings.split()}
        if len(known) > 1 or len(names) < 3:  # PRC alone may be a company
            return True
    whole = {c.heading: own for c, own in numbers.items() if not (own > np.floor(own)).any()}
    has_id = any(name_rank(h) is not None and mostly(np.diff(own) == 0) for h, own in whole.items())
    return has_id or any(len(h) > 2 and volume_rank(h) is not None for h in whole)


def _are_bars(
    numbers: Mapping[Column, np.ndarray], prices: Mapping[str, Column], most: int
) -> bool:
    """Returns whether four series move as a bar's prices do, and not each on its own.

    A real open is at least as near to the last close as it is to the last open, and a real range is
    at `most` a few times the move from one close to the next.
    """
    bars = np.stack([numbers[prices[role]] for role in PRICE_ROLES])
    opening, high, low, closing = bars[:, np.isfinite(bars).all(axis=0)]
    moves = (np.abs(np.diff(opening)).sum() + np.abs(np.diff(closing)).sum()) / 2
    gaps = (np.abs(a[1:] - b[:-1]).sum() for a, b in ((opening, closing), (closing, opening)))
    return bool(min(gaps) <= 1.5 * moves and np.abs(high - low)[1:].sum() <= most * moves)
