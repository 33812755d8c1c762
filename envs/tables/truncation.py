"""Recognises text that was cut off within its last line.

Many sound files lack a final newline too, so the last line must also differ from those above it.
"""

import re
from collections.abc import Sequence

_DIGITS = re.compile(r"(?P<whole>\d+)(?:[.,](?P<fraction>\d*))?$")
_TAIL = 40  # characters of a cell; searching all of it would take quadratic time
_ENOUGH_DECIMALS = 6
_RARE = 0.05  # the share of numbers that may be as short as one that is reported
_NEIGHBOURS = 20  # the rows whose sizes a last number is compared with


def looks_cut_off(rows: Sequence[Sequence[str]]) -> bool:
    """Returns whether the last row has lost cells or digits that the rows above it have."""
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
