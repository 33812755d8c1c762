"""Keeps a worker's unreported episodes in a file, so that they outlive the worker.

A message to the launcher after each rollout would slow a fast run, while an append takes
microseconds. The file is never flushed to the disk: it has to survive only its process.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from a3c.rollout import Episode
from launcher.runs.episodes import RolloutEnd

_FILE = "unreported.bin"
_LENGTH_BYTES = 4  # before each entry


class Entry(NamedTuple):
    """Holds the episodes that ended in one rollout."""

    time: float  # which tells whether a report has had them after all
    end: RolloutEnd
    episodes: list[Episode]


class Journal:
    """Writes the file in a worker's folder. A full disk loses entries, and does not end the run."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._encoder = msgspec.msgpack.Encoder(enc_hook=lambda number: number.item())  # NumPy's
        try:
            folder.mkdir(exist_ok=True)
            self._file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        except OSError:
            self._file = os.open(os.devnull, os.O_WRONLY)

    def add(self, end: RolloutEnd, episodes: list[Episode]) -> None:
        entry = self._encoder.encode(Entry(time.time(), end, episodes))
        with contextlib.suppress(OSError):
            os.write(self._file, len(entry).to_bytes(_LENGTH_BYTES) + entry)

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            os.ftruncate(self._file, 0)

    def close(self) -> None:
        """Closes the file, and deletes it if all has been reported."""
        with contextlib.suppress(OSError):
            if not os.fstat(self._file).st_size:
                self._path.unlink()
        os.close(self._file)


def take_journal(folder: Path) -> list[Entry]:
    """Returns the whole entries that a dead worker has left, and deletes its file."""
    entries, start = [], 0
    with contextlib.suppress(OSError, msgspec.DecodeError):
        content = (folder / _FILE).read_bytes()
        (folder / _FILE).unlink()
        while (start := start + _LENGTH_BYTES) < len(content):
            length = int.from_bytes(content[start - _LENGTH_BYTES : start])
            entries.append(msgspec.msgpack.decode(content[start : start + length], type=Entry))
            start += length
    return entries
