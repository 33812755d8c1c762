"""Reading cities from TSPLIB's format, or from a table of points."""

import csv
import re
from pathlib import Path

import numpy as np

from envs.planning.cities import DISTANCES, Cities
from envs.planning.text import Line, is_number, read_lines

MOST_CITIES = 1000
_KEYWORD = re.compile(
    r"(NAME|TYPE|COMMENT|DIMENSION|CAPACITY|[A-Z_]+_(?:TYPE|FORMAT|SECTION)|EOF)\b\s*:?\s*(.*)",
    re.I,
)
_HEADINGS = {
    "plane": ({"x"}, {"y"}),
    "globe": ({"lat", "latitude"}, {"lon", "lng", "long", "longitude"}),
}


def read_cities(path: Path) -> Cities:
    lines = read_lines(path)
    is_tsplib = any(
        re.match(r"(NAME|TYPE|DIMENSION)\s*:|\w+_SECTION", line.text, re.I) for line in lines
    )
    return _from_tsplib(lines) if is_tsplib else _from_table(lines)


def _from_tsplib(lines: list[Line]) -> Cities:
    header: dict[str, Line] = {}
    rows, section = [], ""
    for line in lines:
        if keyword := _KEYWORD.fullmatch(line.text):
            section = keyword[1].upper()
            if section == "EOF":
                break
            if section in header and section != "COMMENT":
                raise line.error(f"{section} is given twice")
            header[section] = Line(line.number, keyword[2].upper())
        elif section == "NODE_COORD_SECTION":
            rows.append(line)

    size, metric = _read_header(header, lines[-1])
    points = np.full((size, 2), np.nan)
    first = 0 if rows and rows[0].text.split()[0] == "0" else 1
    for row in rows:
        numbers = [row.to_number(word) for word in row.text.split()]
        if len(numbers) != 3:
            raise row.error(f"it has {len(numbers)} numbers, where a city has its own, x and y")
        if numbers[0] - first not in range(size):
            raise row.error(f"there is no city {numbers[0]:g}, since DIMENSION is {size}")
        if not np.isnan(points[city := int(numbers[0]) - first, 0]):
            raise row.error(f"city {numbers[0]:g} is given twice")
        points[city] = numbers[1:]
    if len(rows) < size:
        raise (rows or lines)[-1].error(f"the cities end after {len(rows)} of {size}")
    return Cities(points, metric)


def _read_header(header: dict[str, Line], last: Line) -> tuple[int, str]:
    if (kind := header.get("TYPE")) and kind.text.split()[:1] != ["TSP"]:
        raise kind.error(f"its TYPE is {kind.text[:20]!r}, and only TSP can be solved")
    if fixed := header.get("FIXED_EDGES_SECTION"):
        raise fixed.error("fixed edges cannot be kept to")
    for key in ("DIMENSION", "EDGE_WEIGHT_TYPE"):
        if key not in header:
            raise last.error(f"the file ends with no {key}")
    dimension, metric = header["DIMENSION"], header["EDGE_WEIGHT_TYPE"]
    size = _check_size(dimension.to_number(dimension.text), dimension)
    if metric.text == "EXPLICIT":
        raise metric.error("its distances are a matrix, and the network needs coordinates")
    if metric.text not in DISTANCES:
        known = ", ".join(filter(str.isupper, DISTANCES))
        raise metric.error(f"EDGE_WEIGHT_TYPE {metric.text[:20]!r} is not one of {known}")
    return size, metric.text


def _from_table(lines: list[Line]) -> Cities:
    lines = [line for line in lines if not re.match(r"#|sep=.$|[,;]+$", line.text)] or lines
    delimiter = next((mark for mark in "\t;,|" if mark in lines[0].text), None)
    rows = [_cells(line, delimiter) for line in lines]
    names = [cell.lower() for cell in rows[0]]
    has_heading = not any(is_number(cell.replace(",", ".")) for cell in names[-2:])
    metric, columns = _choose_columns(names, lines[0])
    _check_size(len(rows) - has_heading, lines[min(len(lines) - 1, MOST_CITIES + has_heading)])

    points = []
    for line, cells in list(zip(lines, rows, strict=True))[has_heading:]:
        if len(cells) != len(names):
            raise line.error(f"it has {len(cells)} cells, and the first line has {len(names)}")
        # With another delimiter, a comma is a decimal point.
        words = [cells[c] if delimiter == "," else cells[c].replace(",", ".") for c in columns]
        points.append([line.to_number(word) for word in words])
        if metric == "globe" and abs(points[-1][0]) > 90:
            raise line.error(f"{words[0]} is no latitude")
    return Cities(np.array(points), metric)


def _cells(line: Line, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.text.split()
    try:
        cells = next(
            csv.reader([line.text.rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True)
        )
    except csv.Error as error:
        raise line.error(str(error)) from None
    return [cell.strip() for cell in cells]


def _choose_columns(names: list[str], line: Line) -> tuple[str, list[int]]:
    for metric, wanted in _HEADINGS.items():
        found = [column for kind in wanted for column, name in enumerate(names) if name in kind]
        if len(found) == 2:
            return metric, found
    if len(names) not in (2, 3):
        raise line.error("it should be TSPLIB's format, or a table with x and y, or lat and lon")
    return "plane", [-2, -1]


def _check_size(size: float, line: Line) -> int:
    if size not in range(2, MOST_CITIES + 1):
        raise line.error(f"there are {size:g} cities, and the limits are 2 and {MOST_CITIES:,}")
    return int(size)
