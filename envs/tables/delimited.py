"""Finds the separator, the header and the first row of delimited text, and parses its cells.

`find_layout` looks only at the start of the text, and `read_columns` then parses all of it.
"""

import csv
import io
import itertools
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from envs.tables.table import MOST_COLUMNS, Column, Origin, check_not_sparse

_HEAD_BYTES = 2**18
_HEAD_LINES = 200
_TRIAL_LINES = 30  # of those, on which each separator is tried
# A tie goes to the one less likely to be inside a cell. The last is any run of blanks.
_SEPARATORS = (";", "\t", "|", ",", " ")
_PADDING = "".join(_SEPARATORS).encode()
_LONG_PADDING = 64  # separators in a row

Row = list[str]
_DIGITS = re.compile(r"(?P<whole>\d+)(?:[.,](?P<fraction>\d*))?$")
_TAIL = 40  # characters of a cell; searching all of it would take quadratic time
_ENOUGH_DECIMALS = 6
_RARE = 0.05  # the share of numbers that may be as short as one that is reported
_NEIGHBOURS = 20  # the rows whose sizes a last number is compared with


class RowRules(NamedTuple):
    """Tells one kind of table's data from its header and its title."""

    # Returns the position of the cell that marks a row as data, such as its date, or None.
    key_position: Callable[[Row], int | None]
    # Takes a row with no key, and the usual key position and width. It accepts damaged data,
    # which must be reported and not skipped as a title.
    may_be_data: Callable[[Row, int, int], bool]
    count_known_headings: Callable[[Row], int]
    clear_header: int  # a row with this many known headings is the header


class Layout(NamedTuple):
    """Describes how the first lines of a text divide into a title, a header and data."""

    separator: str
    lines: list[bytes]
    rows: list[Row]  # those lines, split
    keyed: list[int]  # the indices of the rows that have a key
    key_position: int
    header: int | None = None  # the index of the row of headings
    start: int = 0  # the index of the first row of data

    @property
    def headings(self) -> Row:
        return [] if self.header is None else trimmed(self.rows[self.header])

    @property
    def levels(self) -> list[Row]:
        """Returns the header and the fuller of the rows beside it, or nothing if there is none."""
        if self.header is None:
            return []
        beside = [at for at in (self.header + 1, self.header - 1) if 0 <= at < self.start]
        other = max(beside, key=lambda at: sum(map(bool, self.rows[at])), default=None)
        if other is None:
            return []
        upper, lower = (self.rows[at] for at in sorted((self.header, other)))
        # A merged cell is saved in the first of its columns.
        merged: Iterable[str] = itertools.accumulate(upper, lambda left, cell: cell or left)
        return [list(merged), lower]

    @property
    def has_no_commas(self) -> bool:
        """Tells that the numbers hold no commas, since they would have needed quotes."""
        return self.separator == "," and b'"' not in self.lines[self.start]


def without_padding(content: bytes) -> bytes:
    """Removes the empty rows at the end, and the many empty columns that spreadsheets may save."""
    end = len(content.rstrip(_PADDING + b"\r\n"))
    if line_end := re.compile(rb"\r\n?|\n").search(content, end):
        content = content[: line_end.end()]
    head = content[:_HEAD_BYTES]
    if not any(separator.encode() * _LONG_PADDING in head for separator in _SEPARATORS):
        return content
    return re.sub(rb"(?<![%b])[%b]++(?=[\r\n]|\Z)" % (_PADDING, _PADDING), b"", content)


def find_layout(content: bytes, rules: RowRules) -> Layout | None:
    """Returns the layout of UTF-8 text, or None if none of its first rows is data."""
    lines = content[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES]
    filled = [line for line in lines if line.strip(_PADDING + b"\r\n")]
    trial = filled[:: 1 + len(filled) // _TRIAL_LINES]
    present = [each for each in _SEPARATORS if each.encode() in b"".join(trial)] or [" "]
    separator = max(present, key=lambda each: len(_try_separator(trial, each, rules).keyed))
    layout = _try_separator(lines, separator, rules)
    return _with_header(layout, rules) if layout.keyed else None


def sample_rows(content: bytes, separator: str) -> list[Row]:
    """Returns a few hundred rows at most, from all over the text."""
    starts = range(0, len(content), max(2**12, len(content) // 100))
    pieces = (content[start : start + 2**12].splitlines()[1:-1] for start in starts)
    return [_split(line, separator) for piece in pieces for line in piece[:4]]


def cut_off_row(content: bytes, layout: Layout, rules: RowRules) -> Row:
    """Returns the row of data in the middle of which the text seems to stop, if there is one."""
    if content.endswith((b"\r", b"\n")):
        return []
    lines = content[-_HEAD_BYTES:].splitlines()[-_HEAD_LINES:]
    *earlier, last = (trimmed(_split(line, layout.separator)) for line in lines)
    data = [row for row in earlier if rules.key_position(row) == layout.key_position]
    is_data = rules.key_position(last) == layout.key_position
    return last if is_data and _looks_cut_off([*data, last]) else []


def read_columns(
    content: bytes,
    layout: Layout,
    headings: Row,
    origin: Origin,
    verbatim: Iterable[int] = (),
    **options: Any,
) -> list[Column]:
    """Parses every line from the layout's start on. The options are those of `pandas.read_csv`.

    The `verbatim` columns stay text, where pandas would take NA, TRUE and 0700 for other things.
    """
    codes: dict[int, dict[str, int]] = {
        at: defaultdict(itertools.count().__next__) for at in verbatim
    }
    file = io.BytesIO(content)
    file.seek(sum(map(len, layout.lines[: layout.start])))
    width = max(len(headings), *map(len, layout.rows[layout.start :]))
    height = max(content.count(b"\n"), content.count(b"\r"))
    filled = len(content.translate(None, b"\r\n " + layout.separator.encode()))
    check_not_sparse(height, width, filled // 4, origin)  # four bytes to a cell
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=range(width),
                skipinitialspace=True,
                skip_blank_lines=False,  # so that rows keep their line numbers
                converters={at: own.__getitem__ for at, own in codes.items()},
                **options,
            )
    except pd.errors.ParserError as error:  # pandas gives the place only in its message
        if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            problem = f"it has {match[3]} fields, and the rows before it have {match[1]}"
            raise origin.error(problem, int(match[2]) - 1) from None
        if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise origin.error("a quotation mark is never closed", int(match[1])) from None
        raise origin.error(str(error).strip()) from None
    for at, own in codes.items():
        texts = np.array([text.strip() or None for text in own], object)
        frame[at] = pd.Series(texts[frame[at].to_numpy(int)], dtype=object)
    above = [[*row, *[""] * width] for row in (headings, *layout.levels)]
    return [Column(at, above[0][at], frame[at], tuple(r[at] for r in above[1:])) for at in frame]


def trimmed(row: Row) -> Row:
    """Returns the row without the empty cells at its end."""
    filled = [at for at, cell in enumerate(row) if cell]
    return row[: filled[-1] + 1] if filled else []


def _split(line: bytes, separator: str) -> Row:
    text = line.decode(errors="replace")  # the last line of the head may end within a character
    text = text.replace("\t", " ").strip() if separator == " " else text.rstrip("\r\n")
    if '"' not in text and separator != " ":
        return [cell.strip() for cell in text.split(separator)] if text else []
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _try_separator(lines: list[bytes], separator: str, rules: RowRules) -> Layout:
    rows = [_split(line, separator) for line in lines]
    positions = [rules.key_position(row[:MOST_COLUMNS]) if any(row) else None for row in rows]
    counts = Counter(position for position in positions if position is not None)
    usual = counts.most_common(1)[0][0] if counts else 0
    keyed = [index for index, position in enumerate(positions) if position == usual]
    return Layout(separator, lines, rows, keyed, usual)


def _with_header(layout: Layout, rules: RowRules) -> Layout:
    """Adds the index of the header, if there is one, and that of the first row of data."""
    rows, keyed = [row[:MOST_COLUMNS] for row in layout.rows], layout.keyed
    width = len(trimmed(rows[keyed[len(keyed) // 2]]))

    def is_data(index: int) -> bool:
        return index in keyed or rules.may_be_data(trimmed(rows[index]), layout.key_position, width)

    # A line of the title may pass for data ("Exported,2024-01-02,3"), but a clear header wins.
    words = [index for index in range(keyed[-1]) if any(rows[index]) and not is_data(index)]
    known = {index: rules.count_known_headings(rows[index]) for index in words}
    header = max(words, key=known.__getitem__, default=None)
    if header is None or known[header] < rules.clear_header or sum(i < header for i in keyed) > 2:
        wide = [i for i in words if i < keyed[0] and len(trimmed(rows[i])) >= max(2, width - 1)]
        header = max(reversed(wide), key=known.__getitem__, default=None)
    start = next(filter(is_data, range(0 if header is None else header + 1, len(rows))))
    return layout._replace(header=header, start=start)


def _looks_cut_off(rows: Sequence[Sequence[str]]) -> bool:
    """Returns whether the last row has lost cells or digits that the rows above it have.

    Many sound files lack a final newline too, so that alone is no sign.
    """
    *earlier, last = rows
    if not earlier:
        return False
    if len(last) < min(map(len, earlier)):
        return True
    column = [row[len(last) - 1] for row in earlier if len(row) == len(last)]
    others = [match for cell in column if (match := _DIGITS.search(cell[-_TAIL:]))]
    number = _DIGITS.search(last[-1][-_TAIL:])
    if not (number and others):
        return False
    return _lacks_decimals(number, others) or _lacks_whole_digits(number, others)


def _lacks_decimals(number: re.Match[str], others: list[re.Match[str]]) -> bool:
    fractions = [other["fraction"] or "" for other in others]
    if number["fraction"] == "":  # it ends with the decimal mark
        return all(fractions)
    decimals = len(number["fraction"] or "")
    as_short = 1 + sum(len(fraction) <= decimals for fraction in fractions)
    if decimals < _ENOUGH_DECIMALS and as_short <= _RARE * (1 + len(fractions)):
        return True
    missing = min(map(len, fractions)) - decimals
    # Where trailing zeros are left out, one number in a thousand is three digits short.
    is_padded = any(len(fraction) > 1 and fraction.endswith("0") for fraction in fractions)
    is_always_marked = number["fraction"] is None and any(f == "0" for f in fractions)
    return missing >= (1 if is_padded or is_always_marked else 3)


def _lacks_whole_digits(number: re.Match[str], others: list[re.Match[str]]) -> bool:
    """Recognises a number that is far smaller than its neighbours, but not a volume of zero."""
    if number["fraction"] is not None:
        return False
    smallest = min(float(other["whole"]) for other in others[-_NEIGHBOURS:])
    return 0 < 5 * float(number["whole"]) < smallest
