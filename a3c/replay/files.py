"""Writes and reads an .npz file in pieces, so that a replay buffer is never in memory twice."""

import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from a3c.storage.files import replacing

DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)

_LOCAL_HEADER = struct.Struct("<26xHH")  # of a member, up to the lengths of its name and extras


def save_arrays(path: Path, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Writes what `np.savez` would, but needs only one of the arrays at a time."""
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


class StoredArray:
    """Stands for an array in a file, and reads only the elements that are asked for."""

    def __init__(self, path: Path, member: zipfile.ZipInfo) -> None:
        with path.open("rb") as file:
            file.seek(member.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            npy.read_magic(file)
            self.shape, is_fortran, dtype = npy.read_array_header_1_0(file)
            self._layout: Any = dtype, "r", file.tell(), self.shape, "F" if is_fortran else "C"
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        self._path = path

    def __getitem__(self, index: Any) -> np.ndarray:
        # Mapped anew each time, or the pages that have been read would count as the process's own.
        return np.array(np.memmap(self._path, *self._layout)[index])


def open_arrays(path: Path) -> dict[str, StoredArray]:
    """Checks a file that `save_arrays` wrote, and returns its arrays by name."""
    with zipfile.ZipFile(path) as archive:
        if name := archive.testzip():
            raise ValueError(f"{name} fails its checksum")
        members = archive.infolist()
    return {member.filename.removesuffix(".npy"): StoredArray(path, member) for member in members}
