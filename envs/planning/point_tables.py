"""Reading cities from a table of points, with or without a heading."""

import csv
import re

import numpy as np

from envs.planning.cities import Cities
from envs.planning.text import Line, is_number

MOST_CITIES = 1000
NO_COORDINATES = "its distances are a matrix, and the network needs coordinates"
_HEADINGS = {
    "plane": (r"x|x[_ -]?coord\w*|easting", r"y|y[_ -]?coord\w*|northing"),
    "globe": (r"lat|latitude", r"lon|lng|long|longitude"),
}
_LABELS = ("", "id", "city", "node", "name", "index")

Row = list[str]


def from_table(all_lines: list[Line]) -> Cities:
    lines = _without_comments(all_lines)
    rows = _rows(lines)
    start = int(_has_heading(rows))
    check_size(len(rows) - start, lines[min(len(lines) - 1, MOST_CITIES + start)])
    metric, columns = _named_columns(rows[0]) or ("plane", _unnamed_columns(rows, start, lines[0]))

    points = []
    for line, row in zip(lines[start:], rows[start:], strict=True):
        points.append([line.to_number(row[column]) for column in columns])
        if metric == "globe" and abs(points[-1][0]) > 90:
            raise line.error(f"{row[columns[0]]} is no latitude")
    return Cities(np.array(points), metric)


def check_size(size: float, line: Line) -> int:
    if size not in range(2, MOST_CITIES + 1):
        raise line.error(f"there are {size:g} cities, and the limits are 2 and {MOST_CITIES:,}")
    return int(size)


def _without_comments(lines: list[Line]) -> list[Line]:
    kept = [line for line in lines if not re.match(r"\s*#(?!\d)|sep=.$|[,;]+$", line.text)] or lines
    if (start := lines.index(kept[0])) and not _names_columns(kept[0]):
        comment = lines[start - 1]  # NumPy writes a heading as one
        if _names_columns(heading := Line(comment.number, comment.text.lstrip("# "))):
            return [heading, *kept]
    return kept


def _names_columns(line: Line) -> bool:
    return _named_columns(_rows([line])[0]) is not None


def _rows(lines: list[Line]) -> list[Row]:
    """All as wide as the first, less the empty cells that end it."""
    delimiter = next((mark for mark in "\t;,|" if mark in lines[0].text.strip()), None)
    rows = [_cells(line, delimiter) for line in lines]
    width = max((column + 1 for column, cell in enumerate(rows[0]) if cell), default=1)
    for line, row in zip(lines, rows, strict=True):
        if len(row) < width or any(row[width:]):
            raise line.error(f"it has {len(row)} cells, and the first line has {width}")
    indent = 0 if any(row[0] for row in rows) or width == 1 else 1
    return [row[indent:width] for row in rows]


def _cells(line: Line, delimiter: str | None) -> Row:
    try:
        reader = csv.reader([line.text], delimiter=delimiter or " ", skipinitialspace=True)
        cells = next(reader) if delimiter else line.text.split()
    except csv.Error as error:
        raise line.error(str(error)) from None
    # With another delimiter, a comma is a decimal point.
    return [(cell if delimiter == "," else cell.replace(",", ".")).strip() for cell in cells]


def _has_heading(rows: list[Row]) -> bool:
    first = rows[0]
    if first == ["", "0", "1"] or (first == ["0", "1"] and all("." in r[0] for r in rows[1:])):
        return True  # as pandas heads columns that have no names
    return not any(map(is_number, first[-2:])) and len(set(first[-2:])) > 1


def _named_columns(heading: Row) -> tuple[str, list[int]] | None:
    for metric, patterns in _HEADINGS.items():
        first, second = (
            [column for column, name in enumerate(heading) if re.fullmatch(pattern, name, re.I)]
            for pattern in patterns
        )
        if len(first) == len(second) == 1:
            return metric, first + second
    return None


def _unnamed_columns(rows: list[Row], start: int, line: Line) -> list[int]:
    """Only where there can be no doubt."""
    body, width = rows[start:], len(rows[0])
    if width == 2:
        return [0, 1]
    if _is_matrix(body):
        raise line.error(NO_COORDINATES)
    if width == 3:
        firsts, _, lasts = zip(*body, strict=True)
        is_count = any(firsts == tuple(str(n + k) for k in range(len(body))) for n in (0, 1))
        if is_count or _is_text(firsts) or (start and rows[0][0].lower() in _LABELS):
            return [1, 2]
        if _is_text(lasts):
            return [0, 1]
    raise line.error("it should be TSPLIB's format, or a table with x and y, or lat and lon")


def _is_text(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(is_number, cells)) < len(cells)


def _is_matrix(rows: list[Row]) -> bool:
    """Square, perhaps after a column of labels, with a diagonal of zeros."""
    labels = len(rows[0]) - len(rows)
    return (
        len(rows) > 2
        and labels in (0, 1)
        and not any(row[labels + k].strip("0.-") for k, row in enumerate(rows))
    )
