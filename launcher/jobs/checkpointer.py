"""Decides when the chief saves the model, and when each worker saves its replay buffer."""

import math
import threading
import time
from collections.abc import Callable

from logbook import Logger

from a3c.replay.buffer import ReplayBuffer
from a3c.storage.files import DISK_FULL
from a3c.storage.saved_run import SavedRun
from a3c.training.trainer import Trainer
from launcher.protocol.messages import Channel, Plan, Role, Saved
from launcher.runs.directory import RunDirectory
from launcher.runs.location import RunLocation

log = Logger(__name__)

_RETRY_SECS, _LAST_SAVE_SECS = 10.0, 60.0


class Checkpointer:
    """Saves the shared parameters at intervals, and at the end."""

    def __init__(self, trainer: Trainer, plan: Plan, channel: Channel) -> None:
        self._trainer = trainer
        self._directory = SavedRun(plan.run_dir).checkpoints
        self._location = RunLocation(plan.run_dir)
        self._saving = threading.RLock()
        self._settings = plan.config.run
        self._channel = channel
        self._saved_step = plan.start_step
        self._retry_at = 0.0
        # A new chief saves at once, or one that kept dying might never do so.
        self._due_at = -math.inf if plan.role == Role.REJOINING else self._next_time()

    def save_if_due(self, before: Callable[[], None]) -> None:
        step, every = self._trainer.counters.global_step, self._settings.save_steps
        passed_a_multiple = every and step // every > self._saved_step // every
        now = time.monotonic()
        if (passed_a_multiple or now >= self._due_at) and now >= self._retry_at:
            before()
            self._try_to_save()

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

    def _try_to_save(self) -> None:
        try:
            with self._saving:
                self._save()
        except OSError as error:
            log.warning(
                "Cannot save to {}, and will keep trying: {}", self._directory, error.strerror
            )
            self._retry_at = time.monotonic() + _RETRY_SECS

    def _save(self) -> None:
        self._directory = SavedRun(self._location.find()).checkpoints
        counters = self._trainer.store.save(self._directory, self._settings.retention)
        step = counters.global_step
        log.notice("Saved step {:,}", step)
        self._saved_step, self._due_at = step, self._next_time()
        self._channel.send(Saved(counters))

    def _next_time(self) -> float:
        return time.monotonic() + (self._settings.save_secs or math.inf)


class ReplayKeeper:
    """Restores a replay buffer when a run resumes, and saves it as often as the model."""

    def __init__(self, memory: ReplayBuffer | None, plan: Plan, task: int) -> None:
        self._memory = memory
        self._path = RunDirectory(plan.run_dir).worker_path(task) / "replay.npz"
        self._interval, self._saved_at = plan.config.run.save_secs or math.inf, time.monotonic()
        if memory is not None and (plan.start_step or plan.attempt):
            memory.restore(self._path)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._interval:
            self.save()

    def save(self) -> None:
        self._saved_at = time.monotonic()
        try:
            if self._memory:
                self._memory.save(self._path)
        except OSError as error:
            log.warning("Cannot save {}: {}", self._path, error.strerror)
