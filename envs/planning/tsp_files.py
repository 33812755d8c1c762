"""Reads cities from TSPLIB's format, or from a table of points."""

import re
from collections import defaultdict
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
    sections: defaultdict[str, list[Line]] = defaultdict(list)
    section = ""
    for line in lines:
        if keyword := _KEYWORD.fullmatch(line.text):
            section = keyword[1].upper()
            if section == "EOF":
                break
            if section in header and section != "COMMENT":
                raise line.error(f"{section} is given twice")
            header[section] = Line(line.number, keyword[2].upper())
        else:
            sections[section].append(line)

    size, metric = _read_header(header, lines[-1])
    if metric != "EXPLICIT":
        return Cities(_read_points(sections["NODE_COORD_SECTION"], size, lines[-1]), metric)
    if not (rows := sections["DISPLAY_DATA_SECTION"] or sections["NODE_COORD_SECTION"]):
        raise header["EDGE_WEIGHT_TYPE"].error(f"{NO_COORDINATES}: add a DISPLAY_DATA_SECTION")
    form = header.get("EDGE_WEIGHT_FORMAT") or Line(lines[-1].number, "missing")
    matrix = _read_matrix(sections["EDGE_WEIGHT_SECTION"], size, form)
    return Cities(_read_points(rows, size, lines[-1]), metric, matrix)


def _read_matrix(rows: list[Line], size: int, form: Line) -> np.ndarray:
    """Reads symmetric distances, for which the upper half by columns is the lower half by rows."""
    half = re.fullmatch(r"(UPPER|LOWER)(_DIAG)?_(ROW|COL)", form.text)
    if not half and form.text != "FULL_MATRIX":
        raise form.error(f"EDGE_WEIGHT_FORMAT is {form.text[:20]}, and should name a matrix")
    is_given = np.ones((size, size), bool)
    if half:
        is_given = np.tri(size, k=0 if half[2] else -1, dtype=bool)
        is_given = is_given.T if (half[1] == "UPPER") == (half[3] == "ROW") else is_given
    numbers = [row.to_number(word) for row in rows for word in row.text.split()]
    if len(numbers) != (needed := is_given.sum()):
        raise [form, *rows][-1].error(
            f"there are {len(numbers)} distances, and {needed} are needed"
        )
    matrix = np.zeros((size, size))
    matrix[is_given] = numbers
    matrix = np.where(is_given, matrix, matrix.T)
    if (matrix != matrix.T).any():
        raise rows[0].error("the distances are not symmetric")
    return matrix


def _read_points(rows: list[Line], size: int, last: Line) -> np.ndarray:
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
        raise [last, *rows][-1].error(f"the cities end after {len(rows)} of {size}")
    return points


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
    if metric.text not in (*DISTANCES, "EXPLICIT"):
        known = ", ".join(filter(str.isupper, DISTANCES))
        raise metric.error(f"EDGE_WEIGHT_TYPE {metric.text[:20]!r} is not one of {known}")
    return size, metric.text
