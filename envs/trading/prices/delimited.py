"""Text files: the encoding, the separator, the header, and where the data starts."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from typing import NamedTuple

import pandas as pd

from envs.trading.prices.bars import Options
from envs.trading.prices.calendar_text import is_clock, is_timestamp
from envs.trading.prices.numbers import find_decimal, is_number, parse_number
from envs.trading.prices.table import Column, Origin, Table, mostly
from envs.trading.prices.times import could_be_numeric_time, has_format
from envs.trading.prices.vocabulary import count_roles, role_of

_HEAD_BYTES = 2**18
_HEAD_LINES = 200
# A tie goes to the one less likely to be inside a cell. The last is any run of blanks.
_SEPARATORS = (";", "\t", "|", ",", " ")
_LEGACY_ENCODINGS = ("cp1252", "cp1251", "cp1250", "cp1254", "gb18030", "cp932", "cp949")

Row = list[str]


class _Layout(NamedTuple):
    separator: str
    rows: list[Row]  # the first lines of the file, split
    dated: list[int]  # which of them are data
    date_position: int


def read_delimited(content: bytes, name: str, options: Options) -> Table:
    content = _as_utf8(content)
    head = content[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES]
    lines = [line.decode(errors="replace") for line in head]
    layout = max(
        (_try_separator(lines, s, options.date_format) for s in _SEPARATORS),
        key=lambda found: len(found.dated),
    )
    if not layout.dated:
        problem = "found no rows with a date and a price. If it has dates, pass their date_format"
        raise Origin(name).error(problem if content.strip() else "it is empty")

    header, start = _find_header(layout)
    origin = Origin(name, first_line=start + 1)
    data = [layout.rows[index] for index in layout.dated if index >= start]
    headings = _align(header, data, layout.date_position)

    sample = data + _split(_lines_from_all_over(content), layout.separator)
    cells = [cell for row in sample for at, cell in enumerate(row) if at != layout.date_position]
    # Had its numbers any commas, a comma-separated file would have had to quote them.
    dot_is_usual = layout.separator == "," and '"' not in lines[start]
    decimal = options.decimal or find_decimal(cells, origin, dot_is_usual=dot_is_usual)

    file = io.BytesIO(content)
    file.seek(sum(map(len, head[:start])))
    width = max(len(headings), *map(len, layout.rows[start:]))
    frame = _parse(file, origin, layout.separator, width, decimal)
    headings += [""] * (width - len(headings))
    columns = [Column(at, heading, frame[at]) for at, heading in enumerate(headings)]
    return Table(origin, columns, decimal)


def _as_utf8(content: bytes) -> bytes:
    head = content[:_HEAD_BYTES]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    elif head[:200].count(0) > len(head[:200]) // 4:
        encoding = "utf-16-le" if head[0] else "utf-16-be"
    else:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(head)
            return content.removeprefix(codecs.BOM_UTF8)
        except UnicodeDecodeError:
            # They all agree on digits, so the right one is whichever makes sense of the header.
            def sense(encoding: str) -> int:
                return count_roles(
                    re.split(r"[,;|\t\r\n]", head[:2000].decode(encoding, "replace"))
                )

            encoding = max(_LEGACY_ENCODINGS, key=sense)
    return content.decode(encoding, "replace").encode()


def _split(lines: list[str], separator: str) -> list[Row]:
    def split(line: str) -> Row:
        line = line.replace("\t", " ").strip() if separator == " " else line.rstrip("\r\n")
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            return []
        return [cell.strip() for cell in cells]

    return list(map(split, lines))


def _lines_from_all_over(content: bytes) -> list[str]:
    starts = range(0, len(content), max(2**12, len(content) // 100))
    pieces = (content[start : start + 2**12].splitlines()[1:-1] for start in starts)
    return [line.decode(errors="replace") for piece in pieces for line in piece[:10]]


def _try_separator(lines: list[str], separator: str, date_format: str | None) -> _Layout:
    rows = _split(lines, separator)
    positions = [_date_position(row, date_format) for row in rows]
    counts = Counter(position for position in positions if position is not None)
    usual = counts.most_common(1)[0][0] if counts else 0
    dated = [index for index, position in enumerate(positions) if position == usual]
    return _Layout(separator, rows, dated, usual)


def _date_position(row: Row, date_format: str | None) -> int | None:
    """Where a row's date is, if it has a date and another number."""
    numbers = [at for at, cell in enumerate(row) if is_number(cell)]
    written = [
        at for at, cell in enumerate(row) if is_timestamp(cell) or has_format(cell, date_format)
    ]
    counted = [at for at in numbers if _is_numeric_time(row[at])]
    return next((at for at in written + counted if set(numbers) - {at}), None)


def _is_numeric_time(cell: str) -> bool:
    number = parse_number(cell, ".")
    if number is None or not re.fullmatch(r"-?[\d.]+([eE]\+?\d+)?", cell):
        return False
    return could_be_numeric_time(number) or re.fullmatch(r"\d{6}", cell) is not None


def _find_header(layout: _Layout) -> tuple[Row, int]:
    """The headings, if there are any, and the index of the first row of data."""
    rows, dated = layout.rows, layout.dated
    width = len(_trimmed(rows[dated[len(dated) // 2]]))

    def is_data(index: int) -> bool:
        """Even one with a bad date or no prices: those are to be reported, not skipped."""
        cells = _trimmed(rows[index])
        if cells == [str(number) for number in range(len(cells))]:
            return False  # what pandas writes for no header
        has_date = any(map(is_timestamp, cells[layout.date_position :][:1]))
        return has_date or index in dated or (len(cells) >= width and mostly(map(is_number, cells)))

    # A line of the title may pass for data ("Exported,2024-01-02,3"), but a clear header wins.
    words = [index for index in range(dated[-1]) if any(rows[index]) and not is_data(index)]
    header = max(words, key=lambda index: count_roles(rows[index]), default=None)
    is_early = header is not None and sum(index < header for index in dated) < 3
    if header is None or count_roles(rows[header]) < 3 or not is_early:
        wide = [i for i in words if i < dated[0] and len(_trimmed(rows[i])) >= max(2, width - 1)]
        header = max(reversed(wide), key=lambda index: count_roles(rows[index]), default=None)
    first = 0 if header is None else header + 1
    start = next(index for index in range(first, len(rows)) if is_data(index))
    return ([] if header is None else _trimmed(rows[header])), start


def _align(header: Row, data: list[Row], date_position: int) -> Row:
    """A header that is a field short has left out the time of day, or the first column."""
    width = Counter(len(_trimmed(row)) for row in data).most_common(1)[0][0]
    if not header or len(header) != width - 1:
        return list(header)
    names_time = [(role_of(heading) or ("",))[0] == "time" for heading in header] + [False] * 2
    after = date_position + 1
    if not names_time[date_position]:
        return ["", *header]
    has_clock = mostly(is_clock(row[after]) for row in data if len(row) > after)
    if has_clock and not names_time[after]:
        return [*header[:after], "", *header[after:]]
    return ["", *header] if date_position and names_time[date_position - 1] else list(header)


def _trimmed(row: Row) -> Row:
    filled = [at for at, cell in enumerate(row) if cell]
    return row[: filled[-1] + 1] if filled else []


def _parse(
    file: io.BytesIO, origin: Origin, separator: str, width: int, decimal: str
) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(width),
                decimal=decimal,
                skipinitialspace=True,
                skip_blank_lines=False,  # so that rows keep their line numbers
                encoding_errors="replace",
            )
    except pd.errors.ParserError as error:
        if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            problem = f"it has {match[3]} fields, and the rows before it have {match[1]}"
            raise origin.error(problem, int(match[2]) - 1) from None
        if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise origin.error("a quotation mark is never closed", int(match[1])) from None
        raise origin.error(str(error).strip()) from None
