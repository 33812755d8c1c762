"""Copies a host's log and TensorBoard events to the run directory on the chief's host."""

import contextlib
import os
import re
from pathlib import Path

from launcher.cluster.remote.wire import Chunk

_LOG = "train.log"
_EVENTS = re.compile(r"worker_\d+/events\.out\.tfevents\.[\w.-]+")
_CHUNK_BYTES = 2**18


class Shipper:
    """Reads the files that a host sends, a chunk at a time."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._sent: dict[str, int] = {}

    def read_new(self) -> list[Chunk]:
        """Returns a chunk of each file that has grown since the last call."""
        chunks = []
        for path in [*self._directory.glob(_LOG), *self._directory.glob("worker_*/*")]:
            name = path.relative_to(self._directory).as_posix()
            with path.open("rb") as file:
                offset = file.seek(self._sent.get(name, 0))
                content = file.read(_CHUNK_BYTES)
            if name == _LOG:  # whole lines, since others write between them
                content = content[: content.rfind(b"\n") + 1 or len(content)]
            if content:
                self._sent[name] = offset + len(content)
                chunks.append(Chunk(name, offset, content))
        return chunks

    def resend_events(self) -> None:
        """Starts the event files again, since a chunk lost with a connection would spoil them."""
        self._sent = {_LOG: self._sent.get(_LOG, 0)}


def deliver(chunk: Chunk, directory: Path) -> None:
    """Writes a chunk into the run directory, if it belongs to the log or to an event file."""
    if chunk.path != _LOG and not _EVENTS.fullmatch(chunk.path):
        return
    with contextlib.suppress(OSError, ValueError):
        (path := directory / chunk.path).parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("ab" if chunk.path == _LOG else "r+b") as file:
            file.seek(min(chunk.offset, file.seek(0, os.SEEK_END)))
            file.write(chunk.content)
