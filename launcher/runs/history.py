"""Keeps `launches.yaml`, the record of each launch of a run and of the settings that it changed."""

import contextlib
import datetime
import itertools
import time
from collections.abc import Iterable
from typing import Any

import pydantic
import yaml
from logbook import Logger

from a3c.errors import InputError
from a3c.storage.files import write_atomically
from a3c.storage.yaml import format_yaml, read_yaml
from launcher.config.comparison import describe_changes
from launcher.config.schema import Config
from launcher.runs.directory import RunDirectory, as_stored, versions

log = Logger(__name__)

# A run may be moved, its seed is checked apart, and `model.yaml` fixes the environment.
_NOT_COMPARED = ("run.log_dir", "run.seed", "env.kwargs")


class Launch(pydantic.BaseModel):
    """Holds one entry of the record."""

    time: str | None = None
    start_step: int | None = None  # 0 for a new model; None if the entry comes from config.yaml
    seed: int | None = None
    versions: dict[str, str] = {}
    changes: list[str] = []
    config: dict[str, Any] | None = None  # left out if nothing changed


_LAUNCHES = pydantic.TypeAdapter(list[Launch])


class History:
    """Compares a config with a run's earlier launches, and adds a launch to them."""

    def __init__(self, directory: RunDirectory) -> None:
        self._directory = directory
        self._is_damaged = False
        self._launches = self._read() or self._launch_of_the_config()

    @property
    def first_seed(self) -> int | None:
        """Returns the seed that the present model began with, if it is known."""
        return next((each.seed for each in reversed(self._launches) if not each.start_step), None)

    @property
    def run_settings(self) -> list[dict[str, Any]]:
        """Returns each `run` section that the present model has had, the earliest first."""
        sections: list[dict[str, Any]] = []
        for launch in self._launches:
            sections = sections if launch.start_step else []
            sections += [launch.config.get("run", {})] if launch.config else []
        return sections

    @property
    def models(self) -> int:
        """Returns how often the run has started from step 0."""
        return sum(not each.start_step for each in self._launches)

    @property
    def changes_in_training(self) -> list[str]:
        """Returns a line for each setting that was changed on resuming the present model."""
        resumptions = itertools.takewhile(lambda each: each.start_step, reversed(self._launches))
        return [change for each in resumptions for change in each.changes]

    def changes(self, config: Config, *, ignored: Iterable[str] = ()) -> list[str]:
        """Returns a line for each setting that differs from the last launch's."""
        last = next((each.config for each in reversed(self._launches) if each.config), None)
        if last is None:
            return []
        return describe_changes(last, as_stored(config), config, ignored=[*_NOT_COMPARED, *ignored])

    def add(self, config: Config, start_step: int) -> None:
        """Records that `config` was launched from the checkpoint of `start_step`."""
        changes = self.changes(config) if start_step else []
        is_known = start_step and self._launches and not changes
        launch = Launch(
            time=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            start_step=start_step,
            seed=config.run.seed,
            versions=versions(),
            changes=changes,
            config=None if is_known else as_stored(config),
        )
        self._launches.append(launch)
        path = self._directory.launches_path
        if self._is_damaged:
            path.rename(path.with_stem(time.strftime("launches-damaged-%Y%m%d-%H%M%S")))
        entries = [each.model_dump(exclude_none=True) for each in self._launches]
        write_atomically(path, format_yaml(entries).encode())

    def _read(self) -> list[Launch]:
        path = self._directory.launches_path
        try:
            return _LAUNCHES.validate_python(yaml.safe_load(path.read_bytes()))
        except FileNotFoundError:
            pass
        except (OSError, ValueError, yaml.YAMLError):
            log.warning("{} is damaged, so the record starts again from config.yaml", path)
            self._is_damaged = True
        return []

    def _launch_of_the_config(self) -> list[Launch]:
        """Returns what `config.yaml` tells of a run whose record is lost."""
        with contextlib.suppress(InputError, LookupError, TypeError, ValueError):
            config = read_yaml(self._directory.config_path)
            return [Launch(seed=config["run"]["seed"], config=config)]
        return []
