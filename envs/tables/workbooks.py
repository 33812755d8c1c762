"""Turns the sheets of an Excel workbook into delimited text, since both have titles and totals."""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from envs.tables.numbers import DecimalMark, is_number
from envs.tables.table import Origin, check_not_sparse

ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')


def is_workbook(content: bytes) -> bool:
    """Recognises both .xlsx, which is a zip archive, and .xls."""
    if content.startswith(ZIP):
        with contextlib.suppress(zipfile.BadZipFile):
            return "[Content_Types].xml" in zipfile.ZipFile(io.BytesIO(content)).namelist()
    return content.startswith(_OLD_EXCEL)


def read_sheet(
    content: bytes,
    origin: Origin,
    sheet: str | int | None,
    *,
    decimal: DecimalMark | None,
    has_data: Callable[[str], bool],
    max_bytes: int,
    advice: str = "choose one with sheet=",
) -> tuple[str, DecimalMark | None]:
    """Returns the text of `sheet`, or else of the only one that `has_data`, and its decimal mark.

    That mark is `decimal` if some numbers are stored as text, and otherwise None.
    """

    sheets = read_sheets(content, origin, sheet, max_bytes)
    texts = [_as_text(cells, decimal) for cells in sheets.values() if not cells.empty]
    if len(texts) > 1:
        texts = [(text, mark) for text, mark in texts if has_data(text)]
        if len(texts) != 1:
            raise origin.error(f"it has the sheets {list(sheets)}; {advice}")
    return texts[0] if texts else ("", None)


def read_sheets(
    content: bytes, origin: Origin, sheet: str | int | None, max_bytes: int
) -> dict[Any, pd.DataFrame]:
    """Returns the cells of `sheet`, or else of every sheet, as they were typed."""
    with explained(origin):
        if content.startswith(ZIP):
            _check_size(zipfile.ZipFile(io.BytesIO(content)), max_bytes)
        chosen = None if sheet is None else [sheet]
        return pd.read_excel(
            io.BytesIO(content), chosen, header=None, dtype=object, na_filter=False
        )


def _as_text(cells: pd.DataFrame, decimal: DecimalMark | None) -> tuple[str, DecimalMark | None]:
    if decimal and not any(isinstance(c, str) and is_number(c) for c in cells.to_numpy().flat):
        decimal = None

    def written(cell: object) -> object:
        if isinstance(cell, str):
            return re.sub(r"[\r\n]+", " ", cell)
        is_fraction = isinstance(cell, float) and pd.notna(cell)
        return str(cell).replace(".", ",") if is_fraction and decimal == "," else cell

    rows = pd.DataFrame([map(written, row) for row in cells.to_numpy()], dtype=object)
    return rows.to_csv(header=False, index=False), decimal


@contextlib.contextmanager
def explained(origin: Origin) -> Iterator[None]:
    """Explains the failure of a reader of pandas that needs an optional library."""
    try:
        yield
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise origin.error(f"it needs a3c-lab's `formats` extra: {reason}") from None
    except Exception as error:  # each engine has errors of its own
        raise origin.error(f"cannot read it: {error}") from None


def _check_size(archive: zipfile.ZipFile, max_bytes: int) -> None:
    """Refuses a stray cell far from the rest, since pandas would fill in all those between."""
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise ValueError(f"it is larger than the limit of {max_bytes / 2**20:,.0f} MiB, unpacked")
    for member in archive.namelist():
        if "/worksheets/" in member and (cells := _FILLED_CELL.findall(archive.read(member))):
            from openpyxl.utils import column_index_from_string

            width = max(column_index_from_string(name.decode()) for name in {c for c, _ in cells})
            check_not_sparse(max(int(row) for _, row in cells), width, len(cells), Origin(""))
