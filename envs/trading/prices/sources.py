"""Opens paths, globs and frames as tables. A file's kind is told by its content."""

import bz2
import glob
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from envs.tables.numbers import find_decimal
from envs.tables.table import Column, Origin, Table, TableError
from envs.tables.text import decode
from envs.trading.prices import vocabulary
from envs.trading.prices.bars import Options
from envs.trading.prices.text_files import read_text

MAX_BYTES = 2**31

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _PARQUET, _OLD_EXCEL = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def open_tables(source: Any, options: Options) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame | pd.Series):
        yield _from_frame(pd.DataFrame(source), Origin("the frame"), options.decimal)
    elif isinstance(source, str | os.PathLike):
        for path in _expand(source):
            try:
                with path.open("rb") as file:
                    content = _read(file, str(path), size=path.stat().st_size)
                yield from _from_bytes(content, str(path), options)
            except _DAMAGE as error:
                reason = getattr(error, "strerror", None) or error
                raise TableError(f"cannot read {path}: {reason}") from None
    elif isinstance(source, list | tuple) and source:
        for part in source:
            yield from open_tables(part, options)
    else:
        raise TableError(f"expected a path, a glob, a frame or a list of them, not {source!r:.60}")


def _expand(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise TableError(f"{path} is a directory; name its files, as in {path / '*.csv'}")
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise TableError(f"there is no file {path}")
    return matches


def _read(file: IO[bytes], name: str, size: int = 0) -> bytes:
    """Reads a file up to the limit.

    `size`, where it is known, refuses a large file before any of it is read.
    """
    content = io.BytesIO()
    while size <= MAX_BYTES and (chunk := file.read(2**24)):
        size = max(size, content.tell() + content.write(chunk))
    if size > MAX_BYTES:
        raise TableError(f"{name} is larger than the limit of {MAX_BYTES / 2**30:g} GiB, unpacked")
    return content.getvalue()


def _from_bytes(
    content: bytes, name: str, options: Options, in_archive: bool = False
) -> Iterator[Table]:
    for magic, decompressor in _DECOMPRESSORS.items():
        if content.startswith(magic):
            content = _read(decompressor(io.BytesIO(content)), name)
    if content.startswith(_PARQUET):
        yield _from_frame(
            _with_pandas(pd.read_parquet, content, name), Origin(name), options.decimal
        )
    elif content.startswith(_OLD_EXCEL):
        yield _from_workbook(content, name, options)
    elif content.startswith(_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
        _read(io.BytesIO(), name, size=sum(member.file_size for member in archive.infolist()))
        if "[Content_Types].xml" in archive.namelist():
            yield _from_workbook(content, name, options)
        elif in_archive:
            raise TableError(f"{name} is an archive inside an archive; unpack it first")
        else:
            for member in _data_members(archive, name):
                inner = _read(archive.open(member), name)
                yield from _from_bytes(inner, f"{name}/{member}", options, in_archive=True)
    else:
        text = decode(content, options.encoding, vocabulary.likeliest_code_page(content))
        yield read_text(text, name, options)


def _data_members(archive: zipfile.ZipFile, name: str) -> list[str]:
    files = [
        member
        for member in sorted(archive.namelist())
        if not (member.endswith("/") or Path(member).name.startswith("."))
    ]
    if not files:
        raise TableError(f"{name} holds no file")
    # Vendors put a report or a read-me beside the data.
    return [member for member in files if member.lower().endswith(".csv")] or files


def _from_workbook(content: bytes, name: str, options: Options) -> Table:
    """Reads a sheet as text, since it has titles and footers just as a text file has."""
    sheet = options.sheet
    sheets = _with_pandas(pd.read_excel, content, name, sheet_name=sheet, header=None, dtype=object)
    if sheet is None:
        filled = {title: cells for title, cells in sheets.items() if not cells.empty}
        if len(filled) != 1:
            raise TableError(f"{name} has the sheets {list(sheets)}; choose one with sheet=")
        (sheets,) = filled.values()
    text = sheets.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False)
    return read_text(text, name, options)


def _with_pandas(read: Callable[..., Any], content: bytes, name: str, **options: Any) -> Any:
    try:
        return read(io.BytesIO(content), **options)
    except ImportError as error:
        raise TableError(
            f"{name} needs a3c-lab's `formats` extra: {error}".partition("\n")[0]
        ) from None
    except Exception as error:  # each engine has errors of its own
        raise TableError(f"cannot read {name}: {error}") from None


def _from_frame(frame: pd.DataFrame, origin: Origin, decimal: str | None) -> Table:
    # Of several levels of headings, such as price and ticker, the one that names the prices.
    levels = [
        [heading.strip() if isinstance(heading, str) else "" for heading in level]
        for level in map(frame.columns.get_level_values, range(frame.columns.nlevels))
    ]
    headings = max(levels, key=vocabulary.count_roles)
    columns = [
        Column(position, heading, frame.iloc[:, position].reset_index(drop=True))
        for position, heading in enumerate(headings)
    ]
    for level, title in enumerate(frame.index.names):
        cells = pd.Series(frame.index.get_level_values(level))
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.to_timestamp()
        if title or not pd.api.types.is_integer_dtype(cells) or cells.max() > 10**7:
            columns.append(Column(len(columns), str(title or "time"), cells))
    texts = (cell for column in columns for cell in column.sample() if isinstance(cell, str))
    return Table(origin, columns, decimal or find_decimal(texts, origin, dot_is_usual=True))
