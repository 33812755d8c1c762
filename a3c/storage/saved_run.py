"""Reads a run directory."""

import json
import os
from pathlib import Path
from typing import Any, Literal

import yaml

from a3c.errors import InputError
from a3c.storage import migrations, python_objects
from a3c.storage.best import RECORD_FILE, default_checkpoint
from a3c.storage.checkpoints import latest_checkpoint
from a3c.storage.migrations import FORMAT_VERSION
from a3c.storage.secrets import check_none_hidden, with_secrets
from a3c.storage.yaml import read_yaml

DEFAULTS_FILE = "defaults.yaml"
PROFILE_FILE = "training.json"

WeightsChoice = Literal["best", "latest"]


class SavedRun:
    """Finds the checkpoints of a run, and reads the description of its model.

    Opening a run migrates it to the present format.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._copies = migrations.open_for_reading(self.path)
        self.meta_path = self.path / "meta.json"
        self.config_path = self.file("config.yaml")
        self.model_path = self.file("model.yaml")
        self.objects_path = self.file("objects.pkl")
        self.checkpoints = self.path / "checkpoints"
        self.best = self.path / "best"

    def file(self, name: str) -> Path:
        """Returns the path from which to read one of the run's files."""
        return self._copies.get(name, self.path / name)

    def check_format(self) -> None:
        """Raises an `InputError` unless this is a run directory that this release can read."""
        if not self.meta_path.is_file():
            why = "it has no meta.json" if self.path.is_dir() else "there is no such directory"
            raise InputError(f"{self.path} is not a run directory: {why}")
        try:
            version = int(json.loads(self.meta_path.read_bytes())["format_version"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"cannot read the format_version in {self.meta_path}") from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade a3c-lab"
            )

    def checkpoint(self, weights: WeightsChoice | None = None) -> Path:
        """Returns the chosen checkpoint: by default the best, unless training has outrun it."""
        if weights not in (None, "best", "latest"):
            raise InputError(f'weights should be "best" or "latest", not {weights!r}')
        self.check_format()
        if weights:
            found = latest_checkpoint(self.best if weights == "best" else self.checkpoints)
        else:
            found = default_checkpoint(self.path, self.file(RECORD_FILE))
        if found:
            return found
        if weights == "best":
            raise InputError(f"{self.path} has no best weights: they come from `evaluation:`")
        raise InputError(f"{self.path} has no checkpoint")

    def read_model(self) -> dict[str, Any]:
        """Returns the content of `model.yaml`, in which Python objects stay placeholders."""
        try:
            model = yaml.safe_load(self.model_path.read_bytes())
        except (OSError, yaml.YAMLError) as error:
            reason = getattr(error, "strerror", None) or "it is not valid YAML"
            raise InputError(f"cannot read {self.model_path}: {reason}") from error
        for section in ("env", "policy", "trainer", "observation_space", "action_space"):
            if not isinstance(model, dict) or not isinstance(model.get(section), dict):
                raise InputError(f"cannot read {self.model_path}: it has no {section}")
        return model

    def read_defaults(self) -> dict[str, Any]:
        """Returns the settings that the run's first config left to defaults, by dotted key."""
        path = self.file(DEFAULTS_FILE)
        defaults = read_yaml(path) if path.exists() else None
        plain = defaults if isinstance(defaults, dict) else {}
        return python_objects.from_plain(plain, pickle_path=self.objects_path, trust=False)

    def read_data_profile(self) -> dict[str, Any] | None:
        """Returns what the run's domain recorded about the training data, if that can be read."""
        try:
            return dict(json.loads(self.file(PROFILE_FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def read_section(self, name: str, *, trust: bool) -> dict[str, Any]:
        """Returns one section of the model, with its Python objects and its secrets restored."""
        section = python_objects.from_plain(
            self.read_model()[name], name, pickle_path=self.objects_path, trust=trust
        )
        check_none_hidden(section := with_secrets(section, self.path, name), name)
        return section
