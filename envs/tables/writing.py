"""Writes tables that are safe to open in a spreadsheet."""

import csv

import pandas as pd

_STARTS_A_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def as_csv(table: pd.DataFrame) -> bytes:
    """Returns a table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    texts = table.select_dtypes(["str", "object"])
    safe = {name: texts[name].replace(_STARTS_A_FORMULA, "'", regex=True) for name in texts}
    return table.assign(**safe).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode()
