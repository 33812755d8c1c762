"""Turns a file's bytes into text."""

import chardet

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(content: bytes, encoding: str | None = None, code_page: str = "cp1252") -> str:
    """Decodes by `encoding`. Without one, the content is taken for Unicode or for `code_page`."""
    encoding = (
        encoding
        or chardet.detect(
            content, include_encodings=(*_UNICODE, code_page), no_match_encoding=code_page
        )["encoding"]
    )
    try:
        return content.decode(encoding or "utf-8", "replace").removeprefix("\N{BOM}")
    except (LookupError, TypeError):
        raise ValueError(f"there is no encoding {encoding!r}") from None


def in_utf8(content: bytes, encoding: str | None, code_page: str) -> bytes:
    """Recodes the content, and holds no second copy of it if it is in UTF-8 already."""
    recoded = decode(content, encoding, code_page).encode()
    return content if recoded == content else recoded
