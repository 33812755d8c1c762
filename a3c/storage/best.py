"""Decides whether a run's agent is the one in `best/`, or the one in its latest checkpoint.

Weights are only the best of those that the evaluator has seen. So it records how far it has got,
and `best/` gives way once training has gone further.
"""

import contextlib
import warnings
from pathlib import Path

import msgspec

from a3c.errors import InputError
from a3c.storage.checkpoints import checksums_of, latest_checkpoint, step_of
from a3c.storage.files import write_atomically

RECORD_FILE = "evaluated.json"
_UNSCORED_SHARE = 0.01  # of all steps: a live or killed run is always a little past its evaluator


class _Record(msgspec.Struct):
    best: str  # its checksums, so that no other weights in that folder can pass for it
    last_step: int


def record_of(best: Path, last_step: int) -> bytes:
    """Returns the record that this checkpoint is the best of those scored up to `last_step`."""
    return msgspec.json.encode(_Record(checksums_of(best).decode(), last_step))


def record_evaluation(run_dir: Path, last_step: int) -> None:
    """Records that the weights of `last_step` have been compared with those in `best/`."""
    if best := latest_checkpoint(run_dir / "best"):
        write_atomically(run_dir / RECORD_FILE, record_of(best, last_step))


def forget_evaluations_after(run_dir: Path, step: int) -> None:
    """Records that training goes on from `step`, so that any later weights are yet to be scored."""
    if (record := _read(run_dir / RECORD_FILE)) and record.last_step > step:
        write_atomically(run_dir / RECORD_FILE, msgspec.json.encode(_Record(record.best, step)))


def default_checkpoint(run_dir: Path, record_path: Path) -> Path | None:
    """Returns the checkpoint that stands for a run, and warns if the two were not compared."""
    try:
        best = latest_checkpoint(run_dir / "best")
    except InputError:
        best = None
        _warn(f"{run_dir / 'best'} is damaged, so the latest weights are used")
    try:
        latest = latest_checkpoint(run_dir / "checkpoints")
    except InputError:
        if not best:
            raise
        _warn(f"{run_dir / 'checkpoints'} is damaged, so the best weights are used")
        return best
    if not (best and latest):
        return best or latest

    record, reached = _read(record_path), step_of(latest)
    if record is None or record.best != checksums_of(best).decode():
        scored, reason = -1, f"nothing shows that the evaluator of {run_dir} chose its best/"
    elif (scored := record.last_step) < reached:
        reason = f"{run_dir} trained to step {reached:,}, but was last scored at step {scored:,}"
    else:
        return best
    if scored >= (1 - _UNSCORED_SHARE) * reached:
        _warn(f"The best weights are used, which are of step {step_of(best):,}: {reason}")
        return best
    _warn(f"The latest weights are used, unless you ask for the best: {reason}")
    return latest


def _read(path: Path) -> _Record | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=_Record)
    return None


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)
