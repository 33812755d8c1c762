"""Stage 1: opens paths, globs and folders as unpacked bytes."""

import glob
import io
import os
import re
import urllib.parse
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from envs.tables import packed, workbooks
from envs.tables.table import TableError
from envs.trading.prices.notation.headings import name_rank, role_of

MAX_BYTES = 2**31
FRAME = "the frame"  # in place of a file's name
_MOST_EXPANSION = 200  # prices shrink far less than this when they are packed
_ALWAYS_UNPACKED = 2**22  # bytes
_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|jsonl?|parquet|pq|xlsx?|gz|bz2|xz|zip))+$", re.I)
_PARTITION = re.compile(r"(?![A-Z\d]+=[XF]$)(\w+)=(.+)")  # but EURUSD=X and CL=F are tickers
_NOT_DATA = re.compile(r"[._~]|readme|licen[cs]e|thumbs\.db|desktop\.ini", re.IGNORECASE)


class File(NamedTuple):
    """Holds one file's unpacked bytes, or a frame that was given in place of a file."""

    name: str
    content: bytes | pd.DataFrame
    limit: int = 0  # the bytes to which a workbook or Parquet may expand


def open_files(source: Any) -> Iterator[File]:
    """Yields the files of a path, a glob, a frame or a list of these."""
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(source)
        frame.attrs = source.attrs
        yield File(FRAME, frame)
    elif isinstance(source, str | os.PathLike):
        for path in _expand(source):
            try:
                _check_size(path.stat().st_size, str(path), MAX_BYTES)
                with path.open("rb") as file:
                    content = packed.read_past(file, MAX_BYTES)
                limit = min(MAX_BYTES, max(_ALWAYS_UNPACKED, _MOST_EXPANSION * len(content)))
                yield from _unpack(content, str(path), limit)
            except packed.DAMAGE as error:
                reason = getattr(error, "strerror", None) or error
                raise TableError(f"cannot read {path}: {reason}") from None
    elif isinstance(source, list | tuple) and source:
        for part in source:
            yield from open_files(part)
    else:
        raise TableError(f"expected a path, a glob, a frame or a list of them, not {source!r:.60}")


def list_folder(source: Any) -> dict[str, list[Path]]:
    """Returns a folder's files by their names or their subfolders', or {} for another source."""
    if not (
        isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir()
    ):
        return {}
    files = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(map(_NOT_DATA.match, steps)):
            keys = partitions(str(path.relative_to(folder)))
            names = [value for key, value in keys.items() if name_rank(key) is not None]
            names += [
                v for k, v in keys.items() if role_of(k) != "time" and k not in ("year", "month")
            ]
            files[names[0] if names else stem(steps[len(keys)])].append(path)
    if not files:
        raise TableError(f"the folder {folder} holds no files")
    return files


def partitions(name: str) -> dict[str, str]:
    """Returns what the folders in a file's path state, as Hive's ticker=RY does."""
    pairs = (_PARTITION.fullmatch(step) for step in Path(name).parts[:-1])
    return {pair[1]: urllib.parse.unquote(pair[2]) for pair in pairs if pair}


def stem(name: str) -> str:
    return _SUFFIXES.sub("", Path(name).name)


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


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        stated = f"{MAX_BYTES / 2**30:g} GiB, unpacked"
        if limit < MAX_BYTES:
            stated = f"{_MOST_EXPANSION} times its packed size; if it is sound, unpack it first"
        raise TableError(f"{name} is larger than the limit of {stated}")


def _unpack(content: bytes, name: str, limit: int, in_archive: bool = False) -> Iterator[File]:
    content = packed.unpacked(content, limit)
    _check_size(len(content), name, limit)
    if not content.startswith(workbooks.ZIP) or workbooks.is_workbook(content):
        yield File(name, content, limit)
        return
    if in_archive:
        raise TableError(f"{name} is an archive inside an archive; unpack it first")
    archive = zipfile.ZipFile(io.BytesIO(content))
    _check_size(total := sum(member.file_size for member in archive.infolist()), name, limit)
    members = sorted(m for m in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", m))
    if not members:
        raise TableError(f"{name} holds no file")
    # Vendors put a report or a read-me beside the data.
    for member in [m for m in members if m.lower().endswith(".csv")] or members:
        inner = packed.read_past(archive.open(member), limit)
        share = limit * len(inner) // max(total, 1)  # for members that are packed themselves
        yield from _unpack(inner, f"{name}/{member}", share, in_archive=True)
