"""Lists, checks, adds and deletes the files in a directory of checkpoints."""

import contextlib
import hashlib
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from a3c.errors import InputError
from a3c.runtime import import_tensorflow
from a3c.storage.files import discard_draft, flush, replacing

STATE_FILE = "checkpoint"  # TensorFlow's list of the checkpoints
PARTS = ("data-00000-of-00001", "index")
CHECKSUMS = "sha256"  # the suffix of a file that `sha256sum --check` can read
_PREFIX = "model.ckpt"
_FILE_NAME = re.compile(rf"{re.escape(_PREFIX)}-(\d+)\.(index|data-\d+-of-\d+)")
_WRITTEN = ".saved"  # a folder with a whole checkpoint, whose files are yet to be moved out


@dataclass(frozen=True)
class Retention:
    """Says which checkpoints are kept."""

    keep_last: int
    keep_every: int | None = None  # also the first checkpoint at or past each multiple, in steps
    replaced: int | None = None  # the step of a checkpoint that the newest takes the place of

    def kept(self, steps: list[int]) -> list[int]:
        """Returns those of the ascending `steps` that are kept."""
        milestones: dict[int, int] = {}
        for step in steps:
            if self.keep_every and step >= self.keep_every:
                milestones.setdefault(step // self.keep_every, step)
        counted = [step for step in steps if step != self.replaced or step == steps[-1]]
        return sorted({*counted[-self.keep_last :], *milestones.values()})


def checkpoint_path(directory: Path, step: int) -> Path:
    """Returns the prefix of a checkpoint's files, which is how TensorFlow names it."""
    return directory / f"{_PREFIX}-{step}"


def file_of(checkpoint: Path, suffix: str) -> Path:
    return Path(f"{checkpoint}.{suffix}")


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def saved_steps(directory: Path) -> list[int]:
    """Returns the steps in ascending order. An incomplete checkpoint counts, to be reported."""
    files = directory.iterdir() if directory.is_dir() else ()
    return sorted({int(match[1]) for file in files if (match := _FILE_NAME.fullmatch(file.name))})


def latest_checkpoint(directory: Path, *, to_continue: bool = False) -> Path | None:
    """Returns the newest undamaged checkpoint, and warns of any damaged ones after it.

    `to_continue` is for the directory's one writer: it moves those out of the way of later saves.
    """
    if to_continue:
        _move_into_place(directory)
    damaged: dict[Path, str] = {}
    for step in reversed(saved_steps(directory)):
        checkpoint = checkpoint_path(directory, step)
        if damage := find_damage(checkpoint):
            damaged[checkpoint] = damage
            continue
        for skipped, reason in damaged.items():
            kept = f" Its files are now in {set_aside(skipped)}" if to_continue else ""
            message = f"{skipped} is damaged ({reason}), so step {step:,} is used instead.{kept}"
            warnings.warn(message, stacklevel=1)
        return checkpoint
    if damaged:
        raise unreadable(*next(iter(damaged.items())))
    if (directory / STATE_FILE).is_file():
        raise InputError(
            f"the checkpoints that {directory / STATE_FILE} lists are missing. Restore them, or "
            "delete that file to start again"
        )
    return None


def find_damage(checkpoint: Path) -> str | None:
    """Returns what is wrong with a checkpoint's files, or None."""
    for suffix in PARTS:
        if not file_of(checkpoint, suffix).is_file():
            return f"its .{suffix} file is missing"
    try:
        recorded = file_of(checkpoint, CHECKSUMS)
        if not recorded.exists():
            return _find_damage_by_reading(checkpoint)
        if recorded.read_bytes() != checksums_of(checkpoint):
            return "its files do not match their checksums"
    except OSError as error:
        return error.strerror
    return None


def _find_damage_by_reading(checkpoint: Path) -> str | None:
    """Has TensorFlow check a checkpoint that was copied without its checksums."""
    import_tensorflow()
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as plain:  # TensorFlow would take "lr[0.1]" for a glob
        (link := Path(plain, "checkpoints")).symlink_to(checkpoint.parent.absolute())
        try:
            reader = tf.train.load_checkpoint(str(link / checkpoint.name))
            for name in reader.get_variable_to_shape_map():
                reader.get_tensor(name)
        except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
            return "it is cut short or garbled"
    return None


def checksums_of(checkpoint: Path) -> bytes:
    """Computes the content of a checkpoint's file of checksums."""
    lines = []
    for suffix in PARTS:
        with (path := file_of(checkpoint, suffix)).open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")
    return "".join(lines).encode()


def unreadable(checkpoint: Path, reason: str) -> InputError:
    return InputError(
        f"cannot read checkpoint {checkpoint} ({reason}). Nothing was changed: restore its "
        "files, or move them away"
    )


@contextlib.contextmanager
def adding_checkpoint(directory: Path, step: int) -> Iterator[Path]:
    """Yields the prefix to write to. The checkpoint is then added atomically and durably."""
    _move_into_place(directory)
    directory.mkdir(exist_ok=True)  # without parents, or a renamed run would be split in two
    with replacing(directory / _WRITTEN) as folder:
        folder.mkdir()
        yield (draft := checkpoint_path(folder, step))
        file_of(draft, CHECKSUMS).write_bytes(checksums_of(draft))
    _move_into_place(directory)
    flush(directory)


def delete_checkpoint(checkpoint: Path) -> None:
    for suffix in (*reversed(PARTS), CHECKSUMS):
        file_of(checkpoint, suffix).unlink(missing_ok=True)


def set_aside(checkpoint: Path) -> Path:
    """Moves a damaged checkpoint's files to a new folder, and returns that folder."""
    folder = checkpoint.with_name(time.strftime("damaged-%Y%m%d-%H%M%S"))
    folder.mkdir(exist_ok=True)
    for file in checkpoint.parent.glob(f"{checkpoint.name}.*"):
        file.rename(folder / file.name)
    return folder


def _move_into_place(directory: Path) -> None:
    """Finishes a save that got as far as its one atomic rename, and discards one that did not."""
    discard_draft(directory / _WRITTEN)
    if (written := directory / _WRITTEN).is_dir():
        for suffix in (CHECKSUMS, *PARTS):
            for file in written.glob(f"*.{suffix}"):
                file.replace(directory / file.name)
        shutil.rmtree(written)
