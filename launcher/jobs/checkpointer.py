"""Decides when the chief saves the model, and when each worker saves its replay buffer."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from typing import Literal

from logbook import Logger

from a3c.replay.buffer import ReplayBuffer
from a3c.storage.files import DISK_FULL
from a3c.storage.saved_run import SavedRun
from a3c.training.trainer import Trainer
from launcher.protocol.logs import FILE_ONLY
from launcher.protocol.messages import Channel, Plan, Role, Saved
from launcher.runs.directory import RunDirectory
from launcher.runs.location import RunLocation

log = Logger(__name__)

_RETRY_SECS, _LAST_SAVE_SECS = 10.0, 60.0
_SHORTEST_SECS, _LONGEST_SECS = 30.0, 600.0  # between saves, with `save_secs: auto`
_SAVING_SHARE = 0.03  # of the time


def secs_until_next_save(save_secs: float | Literal["auto"] | None, last_took: float = 0) -> float:
    """Returns the wait that `run.save_secs` asks for, after a save of `last_took` seconds."""
    if save_secs == "auto":
        return min(max(last_took / _SAVING_SHARE, _SHORTEST_SECS), _LONGEST_SECS)
    return save_secs or math.inf


class Checkpointer:
    """Saves the shared parameters at intervals, and at the end.

    Most saves of `save_secs: auto` are interim: the next save replaces them, so that they do not
    push older checkpoints out of `keep_last`. One in every ten minutes counts as any other.
    """

    def __init__(self, trainer: Trainer, plan: Plan, channel: Channel) -> None:
        self._trainer = trainer
        self._directory = SavedRun(plan.run_dir).checkpoints
        self._location = RunLocation(plan.run_dir)
        self._saving = threading.RLock()
        self._settings = plan.config.run
        self._channel = channel
        is_cloned = plan.config.trainer.demonstrations and not plan.start_step
        self._saved_step = -1 if is_cloned else plan.start_step  # which is worth saving untrained
        self._interim_step: int | None = None
        self._retry_at, self._counted_at = 0.0, time.monotonic()
        self._due_at = time.monotonic() + secs_until_next_save(self._settings.save_secs)
        if plan.role == Role.REJOINING:  # or a chief that kept dying might never save
            self._due_at = -math.inf

    def save_if_due(self, before: Callable[[], None]) -> None:
        step, every = self._trainer.counters.global_step, self._settings.save_steps
        passed_a_multiple = every and step // every > max(0, self._saved_step) // every
        now = time.monotonic()
        if (passed_a_multiple or now >= self._due_at) and now >= self._retry_at:
            before()
            is_early = self._settings.save_secs == "auto" and now - self._counted_at < _LONGEST_SECS
            self._try_to_save(is_interim=is_early and not passed_a_multiple)

    def save_new_steps(self) -> None:
        """Saves any new steps, if the disk allows. It may be called from any thread."""
        with self._saving:
            if self._has_new_steps():
                self._try_to_save()

    def save_last(self) -> None:
        """Saves any new steps. A run that trained nothing can still be started differently."""
        self._channel.wait_for_others()
        deadline = time.monotonic() + _LAST_SAVE_SECS
        with self._saving:
            while self._has_new_steps():
                try:
                    return self._save()
                except OSError as error:
                    problem = f"{self._directory}: {error.strerror}"
                    if error.errno not in DISK_FULL or time.monotonic() > deadline:
                        kept = f"step {self._saved_step:,} is the last that was saved"
                        raise OSError(f"cannot save to {problem}; {kept}") from error
                    log.warning("The last save is waiting a minute for room in {}", problem)
                    time.sleep(2)
        return None

    def _has_new_steps(self) -> bool:
        return self._trainer.store.counters().global_step != self._saved_step

    def _try_to_save(self, *, is_interim: bool = False) -> None:
        try:
            with self._saving:
                self._save(is_interim=is_interim)
        except OSError as error:
            log.warning(
                "Cannot save to {}, and will keep trying: {}", self._directory, error.strerror
            )
            self._retry_at = time.monotonic() + _RETRY_SECS

    def _save(self, *, is_interim: bool = False) -> None:
        self._directory = SavedRun(self._location.find()).checkpoints
        keep_last, began = self._settings.keep_last + is_interim, time.monotonic()
        retention = dataclasses.replace(
            self._settings.retention, keep_last=keep_last, replaced=self._interim_step
        )
        counters = self._trainer.store.save(self._directory, retention)
        step, now = counters.global_step, time.monotonic()
        log.notice("Saved step {:,}", step, extra=FILE_ONLY if is_interim else {})
        self._saved_step, self._interim_step = step, step if is_interim else None
        self._counted_at = self._counted_at if is_interim else now
        self._due_at = now + secs_until_next_save(self._settings.save_secs, now - began)
        self._channel.send(Saved(counters))


class ReplayKeeper:
    """Restores a replay buffer when a run resumes, and saves it as `run.save_secs` says."""

    def __init__(self, memory: ReplayBuffer | None, plan: Plan, task: int) -> None:
        self._memory = memory
        self._path = RunDirectory(plan.run_dir).worker_path(task) / "replay.npz"
        self._save_secs = plan.config.run.save_secs
        self._due_at = time.monotonic() + secs_until_next_save(self._save_secs)
        if memory is not None and (plan.start_step or plan.attempt):
            memory.restore(self._path)

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        try:
            if self._memory:
                self._memory.save(self._path)
        except OSError as error:
            log.warning("Cannot save {}: {}", self._path, error.strerror)
        now = time.monotonic()
        self._due_at = now + secs_until_next_save(self._save_secs, now - began)
