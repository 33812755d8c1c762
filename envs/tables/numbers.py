"""Parses numbers as exports write them: "$1,234.50", "1.234,5", "8,73M", "20,53,847"."""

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
    return _NUMBER.fullmatch(text) if len(text) <= _LONGEST else None


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(text.strip()) is not None


def is_number(text: str) -> bool:
    return any(parse_number(text, decimal) is not None for decimal in ".,")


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
    numbers = [match["digits"] for match in map(_match, texts) if match]
    votes: Counter[str] = Counter()
    undecided = []
    for digits in numbers:
        possible = [mark for mark in ".," if _WELL_FORMED[mark].fullmatch(digits)]
        if len(possible) == 2 and re.match(r"0[.,]|\d+[' ]", digits):
            possible = [mark for mark in possible if mark in digits]  # 0.123 is never 123
        if len(possible) == 1:
            votes[possible[0]] += 1
        elif possible and re.search("[.,]", digits):
            undecided.append(digits)
    if votes or not undecided:
        return "," if votes[","] > votes["."] else "."

    # Every mark has three digits after it. A file that leaves 12000 ungrouped groups nothing.
    mark = undecided[0][-4]
    if any(digits.isdigit() and len(digits) > 3 for digits in numbers) and mark == ".":
        return mark
    question = f'{undecided[0]} could have a decimal or a thousands mark; pass decimal="." or ","'
    if mark == ",":
        raise origin.error(question)
    if not dot_is_usual:
        origin.warn(f"{question}. It was read as a decimal")
    return mark
