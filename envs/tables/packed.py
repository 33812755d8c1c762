"""Reads and unpacks a file's bytes, up to a limit."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def read_past(file: IO[bytes], limit: int) -> bytes:
    """Reads to the end, or to one byte past `limit`, by which the caller sees the excess."""
    content = io.BytesIO()
    while chunk := file.read(min(2**22, limit + 1 - content.tell())):
        content.write(chunk)
    return content.getvalue()


def unpacked(content: bytes, limit: int) -> bytes:
    """Undoes gzip, bzip2 or xz, as far as one byte past `limit`. Other content stays as it is."""
    for magic, decompressor in _DECOMPRESSORS.items():
        if content.startswith(magic):
            content = read_past(decompressor(io.BytesIO(content)), limit)
    return content
