"""An instance file as numbered lines, and errors that point into it."""

import codecs
import math
import reprlib
import warnings
from pathlib import Path
from typing import NamedTuple

_MOST_BYTES = 2**20


class Line(NamedTuple):
    number: int
    text: str

    def error(self, problem: str) -> ValueError:
        return ValueError(f"line {self.number}: {problem}")

    def stripped(self) -> "Line":
        return Line(self.number, self.text.strip())

    def to_number(self, word: str) -> float:
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not abs(value) < 1e15:
            raise self.error(f"{reprlib.repr(word)} is not a usable number")
        return value


def read_lines(path: Path) -> list[Line]:
    """Stripped of all but tabs, and without the blank ones. There is at least one."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError("it is over the limit of 1 MiB")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("it is not a text file")
    lines = [Line(n, line.strip(" \x1a\xa0")) for n, line in enumerate(text.splitlines(), 1)]
    if not any(line.text.strip() for line in lines):
        raise ValueError("it is empty")
    if text[-1].isdigit():
        warnings.warn(f"{path} ends with no newline: is its last number whole?", stacklevel=2)
    return [line for line in lines if line.text.strip()]


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
