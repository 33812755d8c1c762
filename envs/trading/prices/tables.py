"""Stage 2: turns a file's bytes, or a frame, into a table. The content tells the format."""

import functools
import io
import itertools
import json
import re
from collections import Counter
from dataclasses import replace

import pandas as pd

from envs.tables import delimited, workbooks
from envs.tables.delimited import Row, RowRules, trimmed
from envs.tables.numbers import find_decimal, is_number, is_placeholder
from envs.tables.table import Column, Origin, Table, check_not_sparse, mostly
from envs.tables.text import decode
from envs.trading.prices.notation import json_rows
from envs.trading.prices.notation.dates import is_clock, is_timestamp
from envs.trading.prices.notation.headings import count_roles, exact_role, name_rank, role_of
from envs.trading.prices.notation.times import could_be_numeric_time, has_format
from envs.trading.prices.options import Options
from envs.trading.prices.sources import File, partitions

PARQUET = b"PAR1"
NOTES = "read_bars"  # the key in a frame's `attrs` of what its columns cannot say
_NOTES_LINE = re.compile(rb"# read_bars: (\{.*\})\r?\n")
# A blank line, a title and a header with nothing over its dates, as in Kenneth French's files.
_NEXT_BLOCK = re.compile(rb"\n[ ,]*\r?\n(?: *[A-Za-z].*\n){1,3}[ ,]+[A-Za-z\d<].*\n *(\d[^\s,]*)")


def to_table(file: File, options: Options, part: str = "") -> Table:
    """Returns the file's table, whose messages name the instrument `part`."""
    origin, content = Origin(file.name, part=part), file.content
    if isinstance(content, pd.DataFrame):
        kind, table = "a frame", _from_frame(content, origin, options)
    elif content.startswith(PARQUET):
        kind, table = "Parquet", _from_frame(read_parquet(file), origin, options)
    elif workbooks.is_workbook(content):
        text, decimal = workbooks.read_sheet(
            content,
            origin,
            options.sheet,
            decimal=options.decimal,
            has_data=lambda text: bool(delimited.find_layout(text.encode(), _rules(options))),
            max_bytes=file.limit,
        )
        kind = "a workbook"
        table = _from_text(text.encode(), origin, replace(options, decimal=decimal))
        table = replace(table, has_text_numbers=bool(decimal))
    elif json_rows.is_json(text := decode(content, options.encoding, origin)):
        kind, table = "JSON", _from_frame(json_rows.to_frame(text, origin), origin, options)
    else:
        content = content if (recoded := text.encode()) == content else recoded
        del text, recoded  # two more copies of what may be gigabytes
        kind, table = "delimited text", _from_text(content, origin, options)

    table = replace(table, kind=kind)
    for key, value in partitions(file.name).items():
        is_key = name_rank(key) is not None or (role_of(key) == "time" and is_timestamp(value))
        if is_key and key not in (column.heading for column in table.columns):
            cells = pd.Series(value, table.columns[0].cells.index, object)
            table.columns.append(Column(len(table.columns), key, cells))
    return table


def frame_as_csv(frame: pd.DataFrame | pd.Series) -> bytes:
    """Returns a file that is read as the frame is."""
    notes = f"# {NOTES}: {json.dumps(frame.attrs[NOTES])}\n" if NOTES in frame.attrs else ""
    frame = pd.DataFrame(frame)
    titles = _index_titles(frame.index)
    has_header = list(frame.columns) != list(range(frame.shape[1]))
    return (notes + frame.rename_axis(titles).to_csv(index=any(titles), header=has_header)).encode()


def read_parquet(file: File) -> pd.DataFrame:
    with workbooks.explained(Origin(file.name)):
        from pyarrow import parquet

        size = parquet.read_metadata(io.BytesIO(file.content))
        if size.num_rows * size.num_columns > file.limit:
            raise ValueError(f"it has over {file.limit:,} cells, the limit for a file of its size")
        return pd.read_parquet(io.BytesIO(file.content))


def _from_frame(frame: pd.DataFrame, origin: Origin, options: Options) -> Table:
    """Returns the frame's columns, and its index unless that only counts the rows."""
    if frame.empty:
        raise origin.no_data("it is empty")
    check_not_sparse(len(frame), len(frame.columns), frame.size, origin)
    labels = [label if isinstance(label, tuple) else (label,) for label in frame.columns]
    # Of several levels of headings, such as price and ticker, the one that names the prices.
    levels = itertools.zip_longest(*labels)
    texts = ([h.strip() if isinstance(h, str) else "" for h in own] for own in levels)
    headings = max(texts, key=count_roles)
    cells = frame.reset_index(drop=True).items()
    columns = [
        Column(at, headings[at], own, tuple(str(level).strip() for level in labels[at]))
        for at, (_, own) in enumerate(cells)
    ]
    for level, title in enumerate(_index_titles(frame.index)):
        own = pd.Series(frame.index.get_level_values(level))
        own = own.dt.to_timestamp() if isinstance(own.dtype, pd.PeriodDtype) else own
        columns += [Column(len(columns), title, own)] if title else []

    samples = (column.sample for column in columns if column.cells.dtype.kind == "O")
    numbers = [c for own in samples for c in own if isinstance(c, str) and is_number(c)]
    decimal = options.decimal or find_decimal(numbers, origin, dot_is_usual=True)
    return Table(origin, columns, decimal, frame.attrs.get(NOTES, {}), bool(numbers))


def _index_titles(index: pd.Index) -> list[str]:
    """Heads each level of an index, such as the keys of `pandas.concat`. Row numbers get ""."""
    titles = []
    for level, title in enumerate(index.names):
        cells = index.get_level_values(level)
        counts_rows = cells.dtype.kind in "iu" and cells.max() < 1e7 and not _are_months(cells)
        texts = (cell for cell in cells[:100] if isinstance(cell, str))
        are_names = mostly(not (is_timestamp(text) or is_clock(text)) for text in texts)
        usual = "asset" if are_names and index.nlevels > 1 else "time"
        titles.append(str(title or ("" if counts_rows else usual)))
    return titles


def _are_months(numbers: pd.Index) -> bool:
    return numbers.min() > 180_000 and all(map(could_be_numeric_time, numbers[:100]))


def _from_text(content: bytes, origin: Origin, options: Options) -> Table:
    """Returns the table in UTF-8 text, whose rows of data are known by their dates."""
    content = delimited.without_padding(content)
    layout = delimited.find_layout(content, rules := _rules(options))
    if layout is None:
        problem = "found no rows with a date and a price. If it has dates, pass their date_format"
        raise origin.no_data(problem if content.strip() else "it is empty")

    data = [layout.rows[index] for index in layout.keyed if index >= layout.start]
    headings = _align(layout.headings, data, layout.key_position)
    start = sum(map(len, layout.lines[: layout.start]))
    if headings[:1] == [""] and layout.header and (block := _NEXT_BLOCK.search(content, start)):
        if len(block[1]) > 4:  # the same figures by year are no loss
            origin.warn("it holds several tables, and the first was read")
        return _from_text(content[: block.start() + 1], origin, options)

    origin = replace(origin, first_line=layout.start + 1)
    if last := delimited.cut_off_row(content, layout, rules):
        is_volume = role_of("".join(headings[len(last) - 1 :][:1])) == "volume"
        content = content if is_volume else content[: -len(content.splitlines()[-1])]
        done = "its volume may be too low" if is_volume else "it was left out"
        origin.warn(f"its last line has no newline and looks cut off, so {done}")
    decimal: str | None = options.decimal
    if not decimal and layout.separator == "," and b'"' not in content:
        decimal = "."
    elif not decimal:
        sample = data + delimited.sample_rows(content, layout.separator)
        cells = [cell for row in sample for at, cell in enumerate(row) if at != layout.key_position]
        decimal = find_decimal(cells, origin, dot_is_usual=layout.has_no_commas)
    names = _name_positions(headings, data[:: 1 + len(data) // 40], options)
    columns = delimited.read_columns(content, layout, headings, origin, names, decimal=decimal)
    return Table(origin, columns, decimal, _notes(content, origin))


def _notes(content: bytes, origin: Origin) -> dict[str, object]:
    line = _NOTES_LINE.match(content)
    return json_rows.parse(line[1].decode(), origin) if line else {}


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
    written = (at for at, c in enumerate(row) if is_timestamp(c) or has_format(c, date_format))
    counted = (at for at, cell in enumerate(row) if _is_numeric_time(cell))
    dates = itertools.chain(written, counted)
    return next((at for at in dates if any(map(_is_value, row[:at] + row[at + 1 :]))), None)


def _is_value(cell: str) -> bool:
    return is_number(cell) or re.fullmatch(r"[\d.]{1,6}:\d|1:\d{1,4}", cell) is not None  # a split


def _is_numeric_time(cell: str) -> bool:
    if not re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]*)?([eE]\+?[0-9]+)?", cell):
        return False
    return could_be_numeric_time(float(cell)) or (len(cell) == 6 and cell.isdigit())


def _may_be_data(cells: Row, date_position: int, width: int) -> bool:
    """Accepts a row with a bad date or with no prices."""
    if cells == [str(number) for number in range(len(cells))]:
        return False  # what pandas writes for no header
    if any(exact_role(cell) == "time" for cell in cells[date_position:][:1]):
        return False  # a header of tickers such as 0700
    date = "".join(cells[date_position:][:1])
    is_numeric = any if re.search(r"\d\W+(19|20)\d\d", date) else mostly
    return is_timestamp(date) or (len(cells) >= width and is_numeric(map(is_number, cells)))


def _align(header: Row, data: list[Row], date_position: int) -> Row:
    """Completes a header that is a field short, which lacks the time of day or the first column."""
    width = Counter(len(trimmed(row)) for row in data).most_common(1)[0][0]
    if not header or len(header) != width - 1 or date_position == len(header):
        return list(header)
    names_time = [role_of(heading) == "time" for heading in header] + [False] * 2
    after = date_position + 1
    if not names_time[date_position]:
        return ["", *header]
    has_clock = mostly(is_clock(row[after]) for row in data if len(row) > after)
    if has_clock and not names_time[after]:
        return [*header[:after], "", *header[after:]]
    return ["", *header] if date_position and names_time[date_position - 1] else list(header)
