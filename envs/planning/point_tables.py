"""Reads cities from a table of points, with or without a header."""

import re

import numpy as np

from envs.planning.cities import Cities
from envs.planning.lines import Line
from envs.tables import delimited
from envs.tables.delimited import Row, RowRules, trimmed
from envs.tables.numbers import find_decimal, in_ascii, is_number, parse_number
from envs.tables.table import FOOTER_ROWS, Origin

MOST_CITIES = 1000
NO_COORDINATES = "its distances are a matrix, and the network needs coordinates"
_UNKNOWN_FORMAT = "it should be TSPLIB's format, or a table with x and y, or lat and lon"
_HEADINGS = {
    "plane": (r"x|x[_ -]?coord\w*|easting", r"y|y[_ -]?coord\w*|northing"),
    "globe": (
        r"lat|lat+itud[eo]?|latitudine|breite(ngrad)?|широта|纬度|緯度|위도",
        r"lon|lng|long|longt?itud[eo]?|longitudine|länge(ngrad)?|долгота|经度|経度|경도",
    ),
}
_WORD = re.compile(r"[A-Z]?[a-z]+(?![^\W\d_])|[A-Z]?[a-z]+(?=[A-Z])|[^\W\d_]+")  # splits geoLat too
_GLUED = re.compile(r"(lat(itude)?|lng|lon(g(itude)?)?)$", re.I)  # as in INTPTLAT
_DEGREES = re.compile(r"([\d.,]+) ?°? ?(?:[NE]|(?P<is_negative>[SW]))?")
_LONGEST_HEADING = 100
_LABELS = ("", "id", "city", "node", "name", "index")
_UNIT = re.compile(r"[\[(]?(deg\w*|°|k?m|mi)[\])]?", re.I)
_COMMENT = re.compile(r"\s*#(?!\d)|sep=.$")
_TOTAL = re.compile(
    r"(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|average|avg|mean|итого|合计|合計):?",
    re.I,
)


def from_table(text: str, decimal: str | None) -> Cities:
    """Reads the cities. `decimal` is the decimal mark, for when no coordinate settles it."""
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    content = "\n".join(_without_comments(text.splitlines())).encode()
    content = delimited.without_padding(content)
    if (layout := delimited.find_layout(content, _RULES)) is None:
        raise Line(1, "").error(_UNKNOWN_FORMAT)
    if _named_columns(heading := layout.headings) and layout.header is not None:
        layout = layout._replace(start=layout.header + 1)  # a first city may lack its numbers
    origin = Origin("", layout.start + 1)
    table = delimited.read_columns(content, layout, heading, origin, dtype=str, na_filter=False)
    rows = enumerate(zip(*(column.cells.str.strip() for column in table), strict=True))
    body = {Line(layout.start + 1 + at, ""): list(row) for at, row in rows if any(row)}
    first = Line(1 + (layout.start if layout.header is None else layout.header), "")
    if not heading and _is_pandas_header(*body.values()):
        heading = body.pop(next(iter(body)))
    if heading and body and sum(map(bool, map(_UNIT.fullmatch, next(iter(body.values()))))) > 1:
        del body[next(iter(body))]
    _drop_footer(body, origin)
    check_size(len(body), [first, *body][: MOST_CITIES + 2][-1])

    width = len(trimmed(heading or next(iter(body.values()))))
    for line, row in body.items():
        if any(row[width:]):
            raise line.error(f"it has {len(trimmed(row))} cells, and the first row has {width}")
    metric, columns = _named_columns(heading) or (
        "plane",
        _unnamed_columns(heading, [row[:width] for row in body.values()], first),
    )
    cells = [(line, row[column]) for line, row in body.items() for column in columns]
    if metric == "globe":
        cells = [(line, _signed(cell)) for line, cell in cells]
    elif not decimal:  # degrees never reach the thousands
        texts = (cell for _, cell in cells)
        decimal = find_decimal(texts, origin, dot_is_usual=layout.has_no_commas)
    points = np.reshape([_coordinate(line, cell, decimal) for line, cell in cells], (-1, 2))
    if metric == "globe" and re.search(r"(?<![^\W_])rad", heading[columns[0]], re.I):
        points = np.degrees(points)
    for line, (latitude, _) in zip(body, points, strict=True):
        if metric == "globe" and abs(latitude) > 90:
            raise line.error(f"{latitude:g} is no latitude")
    return Cities(points, metric)


def check_size(size: float, line: Line) -> int:
    if size not in range(2, MOST_CITIES + 1):
        raise line.error(f"there are {size:g} cities, and the limits are 2 and {MOST_CITIES:,}")
    return int(size)


def _without_comments(lines: list[str]) -> list[str]:
    """Blanks the comments, except a header just above the data, which NumPy writes as one."""
    kept = ["" if _COMMENT.match(line) else line for line in lines]
    start = next((at for at, line in enumerate(kept) if line.strip(" \t,;")), 0)
    above = "".join(filter(str.strip, lines[:start][-1:])).lstrip("# ")
    if [_names_columns(line) for line in (above, kept[start])] == [True, False]:
        kept[start - 1] = above
    return kept


def _names_columns(line: str) -> bool:
    return _named_columns(re.split(r"[\s,;|]+", line)) is not None


def _key_position(row: Row) -> int | None:
    return (
        0 if sum(is_number(_signed(cell)) for cell in row) > 1 and not _named_columns(row) else None
    )


def _may_be_data(cells: Row, key_position: int, width: int) -> bool:
    """Accepts a whole row with one bad coordinate, or with the same placeholder for both."""
    is_damaged = any(map(_is_plain_number, cells[-2:])) or len(set(cells[-2:])) == 1
    return len(cells) >= max(2, width - 1) and is_damaged and not _named_columns(cells)


_RULES = RowRules(_key_position, _may_be_data, lambda row: 2 if _named_columns(row) else 0, 2)


def _is_pandas_header(first: Row, *others: Row) -> bool:
    """Recognises the numbers with which pandas heads columns that have no names."""
    has_floats = all(re.search("[.,]", row[0]) for row in others)
    return trimmed(first) == ["", "0", "1"] or (trimmed(first) == ["0", "1"] and has_floats)


def _drop_footer(body: dict[Line, Row], origin: Origin) -> None:
    """Removes the totals and the notes below the last city, with a warning."""
    for line, row in reversed(list(body.items())[-FOOTER_ROWS:]):
        if any(map(_is_plain_number, row)) and not any(map(_TOTAL.fullmatch, row)):
            break
        origin.warn(f"dropped line {line.number}, which is a total or has no coordinates")
        del body[line]


def _signed(cell: str) -> str:
    """Turns degrees such as "3.7° W" into "-3.7", and leaves any other cell as it is."""
    match = _DEGREES.fullmatch(cell)
    return ("-" if match["is_negative"] else "") + match[1] if match else cell


def _coordinate(line: Line, cell: str, decimal: str | None) -> float:
    """Reads a cell by the table's decimal mark, or else by the only mark that it has."""
    number = parse_number(cell, decimal) if decimal else None
    return line.to_number(in_ascii(cell).replace(",", ".") if number is None else number)


def _named_columns(heading: Row) -> tuple[str, list[int]] | None:
    """Finds the coordinates by whole headings, or else by a word, as in "Latitude (deg)"."""
    whole = [[name] for name in heading]
    words = [_WORD.findall(_GLUED.sub(r" \g<0>", name[:_LONGEST_HEADING])) for name in heading]
    for metric, names in (("plane", whole), ("globe", words), ("plane", words)):
        first, second = (
            [at for at, own in enumerate(names) if any(re.fullmatch(pattern, w, re.I) for w in own)]
            for pattern in _HEADINGS[metric]
        )
        if len(first) > 1 or len(second) > 1:  # "lat" comes before "lat of the depot"
            first, second = ([at for at in own if len(names[at]) == 1] for own in (first, second))
        if len(first) == len(second) == 1 and first != second:
            return metric, first + second
    return None


def _unnamed_columns(heading: Row, body: list[Row], line: Line) -> list[int]:
    """Returns the positions of the coordinates, but only where there can be no doubt."""
    if not any(row[0] for row in [*body, heading or [""]]):  # the table is indented
        return [1 + at for at in _unnamed_columns(heading[1:], [row[1:] for row in body], line)]
    if len(body[0]) == 2:
        return [0, 1]
    if _is_matrix(body):
        raise line.error(NO_COORDINATES)
    if len(body[0]) == 3:
        firsts, _, lasts = zip(*body, strict=True)
        is_count = any(firsts == tuple(str(n + k) for k in range(len(body))) for n in (0, 1))
        if is_count or _is_text(firsts) or (heading and heading[0].lower() in _LABELS):
            return [1, 2]
        if _is_text(lasts):
            return [0, 1]
    raise line.error(_UNKNOWN_FORMAT)


def _is_plain_number(cell: str) -> bool:
    """Tells a number from a label such as "LOC1", which would pass for an amount of money."""
    return is_number(_signed(cell)) and not cell[0].isalpha()


def _is_text(cells: tuple[str, ...]) -> bool:
    return 2 * sum(map(_is_plain_number, cells)) < len(cells)


def _is_matrix(rows: list[Row]) -> bool:
    """Recognises a square with a diagonal of zeros, perhaps after a column of labels."""
    labels = len(rows[0]) - len(rows)
    return (
        len(rows) > 2
        and labels in (0, 1)
        and not any(row[labels + k].strip("0.,-") for k, row in enumerate(rows))
    )
