"""Reads cities from TSPLIB's format, or from a table of points."""

import re
from pathlib import Path

import numpy as np

from envs.planning.cities import DISTANCES, Cities
from envs.planning.lines import Line, read_text, split_lines
from envs.planning.point_tables import NO_COORDINATES, check_size, from_table

_TSPLIB_MARK = re.compile(r"(NAME|TYPE|DIMENSION)\s*:|\w+_SECTION\s*:?$", re.I)
_KEYWORD = re.compile(
    r"(NAME|TYPE|COMMENT|DIMENSION|CAPACITY|[A-Z_]+_(?:TYPE|FORMAT|SECTION)|EOF)\b\s*:?\s*(.*)",
    re.I,
)


def read_cities(path: Path, encoding: str | None = None, decimal: str | None = None) -> Cities:
    """Reads a TSPLIB file or a table of points, and tells the two apart by their content."""
    text = read_text(path, encoding)
    lines = split_lines(text)
    if not any(_TSPLIB_MARK.match(line.text) for line in lines):
        return from_table(text, decimal)
    if decimal not in (None, "."):
        raise ValueError("decimal is for tables: TSPLIB's numbers have decimal points")
    return _from_tsplib(lines)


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
    size = check_size(dimension.to_number(dimension.text), dimension)
    if metric.text == "EXPLICIT":
        raise metric.error(NO_COORDINATES)
    if metric.text not in DISTANCES:
        known = ", ".join(filter(str.isupper, DISTANCES))
        raise metric.error(f"EDGE_WEIGHT_TYPE {metric.text[:20]!r} is not one of {known}")
    return size, metric.text
