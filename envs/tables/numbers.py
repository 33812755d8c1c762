"""Parses numbers as exports write them: "$1,234.50", "1.234,5", "8,73M", "20,53,847", "(0.04)"."""

import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from envs.tables.table import Origin

DecimalMark = Literal[".", ","]

_LONGEST = 100  # characters; matching a longer cell would take quadratic time
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₿¢]|[A-Z]{3}|zł|kr\.?|Rs\.?|руб\.?|円|元)"
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "Mio": 1e6, "B": 1e9, "bn": 1e9, "Mrd": 1e9}
_SCALES |= {"T": 1e12, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8}
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)\s*{_CURRENCY}?\s*(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>[eE][-+]?\d+)?"
    rf"\s*(?:(?P<scale>{'|'.join(_SCALES)})\.?|%|{_CURRENCY})?"
)
_IN_ACCOUNTS = re.compile(r"^(?:\(([^-()]+)\)(%?)|([^-]+)-)$")  # (0.04) and 0.04- are negative
_SHAPE = str.maketrans("23456789", "11111111")  # few texts differ in more than these digits
_PLACEHOLDER = re.compile(r"[-–—.?*\s]*|null|none|nil|nan|n[/.]?[ad]\.?|<na>|#.*", re.IGNORECASE)
_WELL_FORMED = {
    decimal: re.compile(
        rf"(?:\d*|\d{{1,3}}(?:[{groups}' ]\d{{2,3}})*[{groups}' ]\d{{3}})(?:[{decimal}]\d*)?"
    )
    for decimal, groups in (".,", ",.")
}


class Numbers(NamedTuple):
    """Holds a column parsed as numbers."""

    values: np.ndarray  # float64, NaN where there is no number
    unreadable: np.ndarray  # true where a cell holds neither a number nor a placeholder


def in_ascii(text: str) -> str:
    """Replaces wide digits, no-break spaces and typographic signs by the plain ones."""
    text = unicodedata.normalize("NFKC", text).strip()
    return text.replace("\N{MINUS SIGN}", "-").replace("\u2019", "'")


def _match(text: str) -> re.Match[str] | None:
    text = in_ascii(text)
    if len(text) > _LONGEST:
        return None
    return _NUMBER.fullmatch(text) or _NUMBER.fullmatch(_IN_ACCOUNTS.sub(r"-\1\2\3", text))


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(text.strip()) is not None


def is_number(text: str) -> bool:
    return bool(_reading(text.translate(_SHAPE))[1])


@functools.lru_cache(2**14)
def _reading(shape: str) -> tuple[str, str]:
    """Returns a number's digits, and the decimal marks with which they can be read."""
    if (match := _match(shape)) is None:
        return "", ""
    digits = match["digits"]
    marks = [mark for mark in ".," if _WELL_FORMED[mark].fullmatch(digits)]
    if len(marks) == 2 and re.match(r"0[.,]|\d+[' ].*[.,]", digits):
        marks = [mark for mark in marks if mark in digits]  # 0.123 is never 123
    return digits, "".join(marks)


def parse_number(text: str, decimal: str) -> float | None:
    match = _match(text)
    if match is None or not _WELL_FORMED[decimal].fullmatch(match["digits"]):
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", match["digits"]).replace(",", ".")
    sign = "-" if "-" in match["sign"] + match["inner_sign"] else ""
    return float(sign + digits + (match["exponent"] or "")) * _SCALES.get(match["scale"], 1)


def to_numbers(cells: pd.Series, decimal: str) -> Numbers:
    if pd.api.types.is_numeric_dtype(cells):
        return Numbers(cells.to_numpy(float, na_value=np.nan), np.zeros(len(cells), bool))
    codes, distinct = pd.factorize(cells.to_numpy(object))
    parsed = [*(_read_cell(cell, decimal) for cell in distinct), math.nan]  # -1 is an empty cell
    unreadable = np.array([number is None for number in parsed])
    return Numbers(np.array(parsed, float)[codes], unreadable[codes])


def _read_cell(cell: object, decimal: str) -> float | None:
    if isinstance(cell, str):
        return math.nan if is_placeholder(cell) else parse_number(cell, decimal)
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None


def find_decimal(texts: Iterable[str], origin: Origin, *, dot_is_usual: bool) -> str:
    """Returns which mark is the decimal one, judging by every number in a sample of the table."""
    texts = list(texts)
    shapes = "\0".join(texts).translate(_SHAPE).split("\0")
    votes: Counter[str] = Counter()
    for shape, count in Counter(shapes).items():
        digits, marks = _reading(shape)
        votes[marks if not digits.isdigit() else "ungrouped" * (len(digits) > 3)] += count
    if votes["."] or votes[","] or not votes[".,"]:
        return "," if votes[","] > votes["."] else "."

    # Every mark has three digits after it. A file that leaves 12000 ungrouped groups nothing.
    readings = (_reading(text) for text in texts)
    marked = (d for d, marks in readings if len(marks) == 2 and re.search("[.,]", d))
    if not (example := next(marked, "")) or ((mark := example[-4]) == "." and votes["ungrouped"]):
        return "."
    question = f'{example} could have a decimal or a thousands mark; pass decimal="." or ","'
    if mark == ",":
        raise origin.error(question)
    if not dot_is_usual:
        origin.warn(f"{question}. It was read as a decimal")
    return mark
