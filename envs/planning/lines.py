"""Reads an instance file as numbered lines, so that errors can point into it."""

import math
import reprlib
import warnings
from pathlib import Path
from typing import NamedTuple

from envs.tables import packed, workbooks
from envs.tables.table import Origin
from envs.tables.text import decode

_MOST_BYTES = 2**20


class Line(NamedTuple):
    """Holds one line of a file, and its number from 1."""

    number: int
    text: str

    def error(self, problem: str) -> ValueError:
        return ValueError(f"line {self.number}: {problem}")

    def to_number(self, word: str | float) -> float:
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not abs(value) < 1e15:
            raise self.error(f"{reprlib.repr(word)} is not a usable number")
        return value


def read_text(path: Path, encoding: str | None) -> str:
    """Returns the text of an instance file, which may be packed or a workbook, and is not blank."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    try:
        content = packed.unpacked(content, _MOST_BYTES) if len(content) <= _MOST_BYTES else content
    except packed.DAMAGE as error:
        raise ValueError(f"cannot unpack it: {error}") from None
    if len(content) > _MOST_BYTES:
        raise ValueError("it is over the limit of 1 MiB")
    if workbooks.is_workbook(content):
        sheet, _ = workbooks.read_sheet(
            content,
            Origin(""),
            None,
            decimal=None,
            has_data=bool,
            max_bytes=16 * _MOST_BYTES,
            advice="save one as CSV",
        )
        content, encoding = sheet.encode(), None
    text = decode(content, encoding, Origin("")).replace("\x1a", " ").replace("\xa0", " ")
    if "\0" in text:
        raise ValueError("it is not a text file")
    if not text.strip():
        raise ValueError("it is empty")
    if text[-1].isdigit():
        warnings.warn(f"{path} ends with no newline: is its last number whole?", stacklevel=2)
    return text


def split_lines(text: str) -> list[Line]:
    """Returns the lines that are not blank, stripped."""
    return [Line(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
