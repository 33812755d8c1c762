"""Finds a run's directory again after it has been renamed."""

import contextlib
import os
import weakref
from pathlib import Path

from a3c.errors import InputError
from a3c.storage.saved_run import SavedRun


class RunLocation:
    """Keeps a run's directory open, and knows it by the random `run_id` in its `meta.json`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._meta = _meta_in(path)
        if self._meta is None:
            raise self._lost()
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def find(self) -> Path:
        """Returns where the directory is. Only Linux can tell the new name of a renamed one.

        Raises:
            InputError: the directory cannot be found.
        """
        try:
            if _meta_in(self._path) == self._meta:
                return self._path
        except OSError:  # a passing fault of the disk says nothing about the name
            return self._path
        with contextlib.suppress(OSError):
            renamed = Path(f"/proc/self/fd/{self._descriptor}").readlink()
            if _meta_in(renamed) == self._meta:
                return renamed
        raise self._lost()

    def _lost(self) -> InputError:
        return InputError(
            f"the run directory {self._path} was moved or deleted during training, so the steps "
            "since its last checkpoint cannot be saved"
        )


def _meta_in(path: Path) -> bytes | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return SavedRun(path).meta_path.read_bytes()
    return None
