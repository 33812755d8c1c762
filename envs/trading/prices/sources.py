"""Opens paths, globs and frames as tables. A file's kind is told by its content."""

import dataclasses
import glob
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from envs.tables import packed, workbooks
from envs.tables.table import Origin, Table, TableError
from envs.tables.text import in_utf8
from envs.trading.prices import vocabulary
from envs.trading.prices.frames import read_frame
from envs.trading.prices.json_files import is_json, read_json
from envs.trading.prices.options import Options
from envs.trading.prices.text_files import has_prices, read_text

MAX_BYTES = 2**31
_MOST_EXPANSION = 200  # prices shrink far less than this when they are packed
_ALWAYS_UNPACKED = 2**22  # bytes

_PARQUET = b"PAR1"


def open_tables(source: Any, options: Options, instrument: str = "") -> Iterator[Table]:
    """Yields the source's tables, whose messages name the `instrument` if there is one."""
    for table in _open(source, options):
        yield dataclasses.replace(table, origin=dataclasses.replace(table.origin, part=instrument))


def _open(source: Any, options: Options) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame | pd.Series):
        yield read_frame(pd.DataFrame(source), Origin("the frame"), options.decimal, "a frame")
    elif isinstance(source, str | os.PathLike):
        for path in _expand(source):
            try:
                _check_size(path.stat().st_size, str(path), MAX_BYTES)
                with path.open("rb") as file:
                    content = _read(file, str(path), MAX_BYTES)
                limit = min(MAX_BYTES, max(_ALWAYS_UNPACKED, _MOST_EXPANSION * len(content)))
                yield from _from_bytes(content, str(path), options, limit)
            except packed.DAMAGE as error:
                reason = getattr(error, "strerror", None) or error
                raise TableError(f"cannot read {path}: {reason}") from None
    elif isinstance(source, list | tuple) and source:
        for part in source:
            yield from _open(part, options)
    else:
        raise TableError(f"expected a path, a glob, a frame or a list of them, not {source!r:.60}")


def _expand(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise TableError(
            f"{path} is a directory; name one instrument's files, as in {path / '*.csv'}, or read "
            "a file for each instrument with read_panel"
        )
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise TableError(f"there is no file {path}")
    return matches


def _read(file: IO[bytes], name: str, limit: int) -> bytes:
    content = packed.read_past(file, limit)
    _check_size(len(content), name, limit)
    return content


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        stated = f"{MAX_BYTES / 2**30:g} GiB, unpacked"
        if limit < MAX_BYTES:
            stated = f"{_MOST_EXPANSION} times its packed size; if it is sound, unpack it first"
        raise TableError(f"{name} is larger than the limit of {stated}")


def _from_bytes(
    content: bytes, name: str, options: Options, limit: int, in_archive: bool = False
) -> Iterator[Table]:
    """Yields the tables of a file, which may unpack to `limit` bytes."""
    content = packed.unpacked(content, limit)
    _check_size(len(content), name, limit)
    if content.startswith(_PARQUET):
        frame = workbooks.read_with_engine(lambda f: _read_parquet(f, limit), content, Origin(name))
        yield read_frame(frame, Origin(name), options.decimal, "Parquet")
    elif workbooks.is_workbook(content):
        yield _from_workbook(content, name, options, limit)
    elif content.startswith(workbooks.ZIP):
        if in_archive:
            raise TableError(f"{name} is an archive inside an archive; unpack it first")
        archive = zipfile.ZipFile(io.BytesIO(content))
        _check_size(total := sum(member.file_size for member in archive.infolist()), name, limit)
        for member in _data_members(archive, name):
            inner = _read(archive.open(member), name, limit)
            share = limit * len(inner) // max(total, 1)  # for members that are packed themselves
            yield from _from_bytes(inner, f"{name}/{member}", options, share, in_archive=True)
    else:
        content = in_utf8(content, options.encoding, vocabulary.likeliest_code_page(content))
        read = read_json if is_json(content) and not options.uncorrected else read_text
        yield read(content, name, options)


def _read_parquet(file: IO[bytes], most_cells: int) -> pd.DataFrame:
    from pyarrow import parquet

    size = parquet.read_metadata(file)
    if size.num_rows * size.num_columns > most_cells:
        raise ValueError(f"it has over {most_cells:,} cells, the limit for a file of its size")
    return pd.read_parquet(file)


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


def _from_workbook(content: bytes, name: str, options: Options, limit: int) -> Table:
    text, decimal = workbooks.read_sheet(
        content,
        Origin(name),
        options.sheet,
        decimal=options.decimal,
        has_data=lambda text: has_prices(text, options),
        max_bytes=limit,
    )
    table = read_text(text.encode(), name, dataclasses.replace(options, decimal=decimal))
    return dataclasses.replace(table, kind="a workbook")
