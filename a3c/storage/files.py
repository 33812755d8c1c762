"""Writes files atomically: after a crash, a reader sees the old content or the new, never a part.

A path has one writer at a time. Its draft has a fixed name, so crashes do not pile up drafts.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
DISK_FAULTS = (*DISK_FULL, errno.EFBIG, errno.EROFS, errno.EIO)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replaces the file at `path` with `content`. See `replacing`."""
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(content)


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a draft path to write a file or a directory at, and then renames it to `path`.

    The draft has the same suffix as `path`. If the block raises, `path` stays as it was.
    With `durable`, this waits for the disk, so that the result also survives a power failure.
    """
    discard_draft(path)
    try:
        yield (draft := _draft_of(path))
        if durable:
            for part in [*draft.rglob("*"), draft]:
                flush(part)
        draft.replace(path)
    except OSError as error:
        if error.errno in DISK_FAULTS:
            error.filename = str(path)  # a failed write names no file
        raise
    finally:
        discard_draft(path)
    if durable:
        flush(path.parent)


def discard_draft(path: Path) -> None:
    """Deletes what an unfinished write to `path` has left, if anything."""
    shutil.rmtree(_draft_of(path), ignore_errors=True)
    with contextlib.suppress(OSError):
        _draft_of(path).unlink()


def flush(path: Path) -> None:
    """Waits until a file's content, or a directory's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems have no fsync
            raise
    finally:
        os.close(descriptor)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".draft-{path.name}")
