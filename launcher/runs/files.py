"""Reads and writes JSON files, so that a crash or a full disk leaves them readable."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.storage.files import write_atomically


def write_json(path: Path, data: Any, *, durable: bool = True) -> None:
    """Replaces a JSON file atomically."""
    write_atomically(path, json.dumps(data, indent=2).encode() + b"\n", durable=durable)


def append_json_line(path: Path, data: Any) -> None:
    """Adds a line to a file of JSON lines."""
    append_line(path, json.dumps(data).encode())


def append_line(path: Path, line: bytes) -> None:
    end_torn_line(path)
    with path.open("ab") as file:
        file.write(line + b"\n")


def end_torn_line(path: Path) -> None:
    """Ends a line that a crash left incomplete, so that it does not corrupt the next."""
    with path.open("ab+") as file:
        if file.tell():
            file.seek(-1, 2)
            if file.read(1) != b"\n":
                file.write(b"\n")


def read_json_lines(path: Path) -> Iterator[Any]:
    """Yields each complete line's value. A missing file has none."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                yield json.loads(line)
