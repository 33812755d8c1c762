"""Turns a file's bytes into text."""

import io
import itertools
import re

import chardet

from envs.tables.table import Origin

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "cp1250", "cp1254", "gb18030", "cp950", "cp932", "cp949")


def decode(content: bytes, encoding: str | None, origin: Origin) -> str:
    """Decodes by `encoding`, or else by the one that chardet finds."""
    encoding = (
        encoding
        or chardet.detect(
            _words(content), include_encodings=_UNICODE + _CODE_PAGES, empty_input_encoding="cp1252"
        )["encoding"]
    )
    if not encoding:
        raise origin.error("it is not a text file")
    try:
        return content.decode(encoding).removeprefix("\N{BOM}")
    except (LookupError, TypeError):
        raise origin.error(f"there is no encoding {encoding!r}") from None
    except UnicodeError:
        raise origin.error(f"it is not text in {encoding}; pass its encoding") from None


def _words(content: bytes) -> bytes:
    """Returns the words outside ASCII, since a table's digits would drown them for chardet."""
    if b"\0" in content:  # UTF-16, in which every byte counts
        return content
    lines = itertools.islice((line for line in io.BytesIO(content) if not line.isascii()), 1000)
    words = re.findall(rb"[@-\xff]{2,}", b"".join(lines))
    return b" ".join(word for word in words if not word.isascii())
