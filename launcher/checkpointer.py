"""When the chief saves."""

import math
import time
from pathlib import Path

from logbook import Logger

from a3c.trainer import Trainer
from launcher.config import RunSettings
from launcher.messages import Channel, Saved

log = Logger(__name__)


class Checkpointer:
    def __init__(
        self, trainer: Trainer, directory: Path, settings: RunSettings, channel: Channel
    ) -> None:
        self._trainer = trainer
        self._directory = directory
        self._settings = settings
        self._channel = channel
        self._saved = trainer.counters
        self._saved_at = time.monotonic()

    def save_if_due(self) -> None:
        step, every = self._trainer.counters.global_step, self._settings.save_steps
        passed_a_multiple = every and step // every > self._saved.global_step // every
        waited = time.monotonic() - self._saved_at
        if passed_a_multiple or waited >= (self._settings.save_secs or math.inf):
            self._save()

    def save_last(self) -> None:
        """A run that trained nothing writes nothing, so it can still be started differently."""
        self._channel.wait_for_others()
        if self._trainer.store.counters().global_step != self._saved.global_step:
            self._save()

    def _save(self) -> None:
        counters = self._trainer.store.save(self._directory, self._settings.retention)
        now = time.monotonic()
        speed = (counters.global_step - self._saved.global_step) / (now - self._saved_at)
        log.notice("Saved step {:,}; the cluster made {:,.0f} steps/s", counters.global_step, speed)
        self._saved, self._saved_at = counters, now
        self._channel.send(Saved(counters))
