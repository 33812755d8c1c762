"""Brings a stored run or series up to the present format. Nothing else knows of older ones.

Each step takes a folder from one format to the next. `meta.json` is written last, and a step
leaves alone what it has already changed, so an interrupted migration is simply made again.
"""

import atexit
import contextlib
import fcntl
import functools
import json
import shutil
import tempfile
import warnings
from pathlib import Path

from a3c.storage.files import write_atomically
from a3c.storage.migrations import format_2
from a3c.storage.migrations.folder import Folder

_STEPS = {1: format_2.migrate}  # by the format that each starts from
FORMAT_VERSION = len(_STEPS) + 1
LOCK_FILE = ".lock"


def migrate(path: Path) -> None:
    """Migrates a folder in place, and says which corrections apply to it.

    The caller holds the folder's lock. The runs of a series are migrated with it.
    """
    if _is_due(path):
        for meta in sorted(path.glob("*/**/meta.json")) if Folder(path).is_series else ():
            if _is_due(meta.parent):
                _write(_migrated(meta.parent), meta.parent)
        _write(folder := _migrated(path), path)
        _tell(folder)


def open_for_reading(path: Path) -> dict[str, Path]:
    """Migrates a folder, and returns the paths of any files that stand in for its own.

    Those are temporary copies, for a folder that is read-only or in use by an older launcher.
    """
    if not _is_due(path):
        return {}
    try:
        with (path / LOCK_FILE).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            migrate(path)
        return {}
    except OSError:
        return _copies(path, (path / "meta.json").read_bytes())


@functools.cache
def _copies(path: Path, _meta: bytes) -> dict[str, Path]:
    scratch = Path(tempfile.mkdtemp(prefix="a3c-lab-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    _write(folder := _migrated(path), scratch)
    _tell(folder)
    return {name: scratch / name for name in folder.changed}


def _is_due(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        meta = json.loads((path / "meta.json").read_bytes())
        return "run_id" in meta and meta["format_version"] in _STEPS
    return False  # whoever needs a run reports what is wrong


def _migrated(path: Path) -> Folder:
    """Returns the folder with all its changes, of which none is written yet."""
    folder, meta = Folder(path), json.loads((path / "meta.json").read_bytes())
    for version in range(meta["format_version"], FORMAT_VERSION):
        _STEPS[version](folder)
    meta["format_version"] = FORMAT_VERSION
    meta["corrections"] = [*meta.get("corrections", []), *folder.corrections]
    folder.changed["meta.json"] = json.dumps(meta, indent=2).encode() + b"\n"
    return folder


def _write(folder: Folder, target: Path) -> None:
    for name, content in folder.changed.items():
        write_atomically(target / name, content)


def _tell(folder: Folder) -> None:
    if folder.corrections:
        heading = f"{folder.path} is from an earlier release. These corrections apply to it:"
        warnings.warn("\n- ".join([heading, *folder.corrections]), stacklevel=1)
