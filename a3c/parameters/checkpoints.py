"""The files in a directory of checkpoints. Imports without TensorFlow."""

import re
from dataclasses import dataclass
from pathlib import Path

from a3c.errors import InputError

STATE_FILE = "checkpoint"  # TensorFlow's list of them
_PREFIX = "model.ckpt"
_FILE_NAME = re.compile(rf"{re.escape(_PREFIX)}-(\d+)\.(index|data-\d+-of-\d+)")


@dataclass(frozen=True)
class Retention:
    keep_last: int
    keep_every: int | None = None  # also the first checkpoint at or past each multiple, in steps

    def kept(self, steps: list[int]) -> list[int]:
        """Which of the ascending `steps` stay."""
        milestones: dict[int, int] = {}
        for step in steps:
            if self.keep_every and step >= self.keep_every:
                milestones.setdefault(step // self.keep_every, step)
        return sorted({*steps[-self.keep_last :], *milestones.values()})


def checkpoint_path(directory: Path, step: int) -> Path:
    """The prefix of a checkpoint's files, which is how TensorFlow names it."""
    return directory / f"{_PREFIX}-{step}"


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def saved_steps(directory: Path) -> list[int]:
    """Ascending. Half a checkpoint counts, so that damage is reported rather than passed over."""
    files = directory.iterdir() if directory.is_dir() else ()
    return sorted({int(match[1]) for file in files if (match := _FILE_NAME.fullmatch(file.name))})


def latest_checkpoint(directory: Path) -> Path | None:
    steps = saved_steps(directory)
    if not steps and (directory / STATE_FILE).is_file():
        raise InputError(
            f"the checkpoints that {directory / STATE_FILE} lists are missing. Restore them, or "
            "delete that file to start again"
        )
    return checkpoint_path(directory, steps[-1]) if steps else None


def check_whole(checkpoint: Path) -> None:
    for suffix in ("index", "data-00000-of-00001"):
        if not Path(f"{checkpoint}.{suffix}").is_file():
            raise unreadable(checkpoint, f"its .{suffix} file is missing")


def unreadable(checkpoint: Path, reason: str) -> InputError:
    return InputError(
        f"cannot read checkpoint {checkpoint} ({reason}). Nothing was changed: restore its "
        "files, or move them away to use the checkpoint before it"
    )


def delete_checkpoint(checkpoint: Path) -> None:
    for file in checkpoint.parent.glob(f"{checkpoint.name}.*"):
        file.unlink()
