"""Reads delimited text as a table of prices, whose rows of data are known by their dates."""

import functools
import itertools
import re
from collections import Counter

from envs.tables import delimited
from envs.tables.delimited import Row, RowRules, trimmed
from envs.tables.numbers import find_decimal, is_number, is_placeholder, parse_number
from envs.tables.table import Origin, Table, mostly
from envs.tables.truncation import CUT_OFF
from envs.trading.prices.calendar_text import is_clock, is_timestamp
from envs.trading.prices.options import Options
from envs.trading.prices.times import could_be_numeric_time, has_format
from envs.trading.prices.vocabulary import count_roles, exact_role, name_rank, role_of


def read_text(content: bytes, name: str, options: Options) -> Table:
    """Returns the table that UTF-8 text holds. `name` is for messages."""
    content = delimited.without_padding(content)
    layout = delimited.find_layout(content, rules := _rules(options))
    if layout is None:
        problem = "found no rows with a date and a price. If it has dates, pass their date_format"
        raise Origin(name).no_data(problem if content.strip() else "it is empty")

    origin = Origin(name, first_line=layout.start + 1)
    if delimited.ends_cut_off(content, layout, rules):
        origin.warn(CUT_OFF)
    data = [layout.rows[index] for index in layout.keyed if index >= layout.start]
    headings = _align(layout.headings, data, layout.key_position)

    sample = data + delimited.sample_rows(content, layout.separator)
    cells = [cell for row in sample for at, cell in enumerate(row) if at != layout.key_position]
    decimal = options.decimal or find_decimal(cells, origin, dot_is_usual=layout.has_no_commas)
    names = [] if options.uncorrected else _name_positions(headings, data, options)
    columns = delimited.read_columns(content, layout, headings, origin, names, decimal=decimal)
    return Table(origin, columns, decimal)


def has_prices(text: str, options: Options) -> bool:
    """Returns whether any of the first rows has a date and a number."""
    return delimited.find_layout(text.encode(), _rules(options)) is not None


def _name_positions(headings: Row, data: list[Row], options: Options) -> list[int]:
    """Returns the positions of the columns that may hold instruments' names."""

    def holds_names(heading: str, cells: Row) -> bool:
        if name_rank(heading) is not None:
            return bool(cells) and not any(re.fullmatch(r"-?\d*[.,]\d.*", cell) for cell in cells)
        words = [cell for cell in cells if cell[0].isalpha() and not is_number(cell)]
        are_values = (w.lower() in ("true", "false", "inf") or is_placeholder(w) for w in words)
        return 2 * len(words) > len(cells) and not all(are_values)

    chosen = options.columns.get("instrument")
    return [
        at
        for at, (heading, *cells) in enumerate(itertools.zip_longest(headings, *data, fillvalue=""))
        if chosen in (at, heading) or holds_names(heading, list(filter(None, cells)))
    ]


def _rules(options: Options) -> RowRules:
    find_date = functools.partial(_date_position, date_format=options.date_format)
    return RowRules(find_date, _may_be_data, count_roles, 3)


def _date_position(row: Row, date_format: str | None) -> int | None:
    """Returns the position of a row's date, if it has a date and another number."""
    if len(row) < 2:
        return None
    numbers = [at for at, cell in enumerate(row) if is_number(cell)]
    written = [
        i for i, cell in enumerate(row) if is_timestamp(cell) or has_format(cell, date_format)
    ]
    counted = [at for at in numbers if _is_numeric_time(row[at])]
    return next((at for at in written + counted if set(numbers) - {at}), None)


def _is_numeric_time(cell: str) -> bool:
    number = parse_number(cell, ".")
    if number is None or not re.fullmatch(r"-?[\d.]+([eE]\+?\d+)?", cell):
        return False
    return could_be_numeric_time(number) or re.fullmatch(r"\d{6}", cell) is not None


def _may_be_data(cells: Row, date_position: int, width: int) -> bool:
    """Accepts a row with a bad date or with no prices."""
    if cells == [str(number) for number in range(len(cells))]:
        return False  # what pandas writes for no header
    if any(exact_role(cell) == "time" for cell in cells[date_position:][:1]):
        return False  # a header of tickers such as 0700
    has_date = any(map(is_timestamp, cells[date_position:][:1]))
    return has_date or (len(cells) >= width and mostly(map(is_number, cells)))


def _align(header: Row, data: list[Row], date_position: int) -> Row:
    """Completes a header that is a field short, which lacks the time of day or the first column."""
    width = Counter(len(trimmed(row)) for row in data).most_common(1)[0][0]
    if not header or len(header) != width - 1:
        return list(header)
    names_time = [role_of(heading) == "time" for heading in header] + [False] * 2
    after = date_position + 1
    if not names_time[date_position]:
        return ["", *header]
    has_clock = mostly(is_clock(row[after]) for row in data if len(row) > after)
    if has_clock and not names_time[after]:
        return [*header[:after], "", *header[after:]]
    return ["", *header] if date_position and names_time[date_position - 1] else list(header)
