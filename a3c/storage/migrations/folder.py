"""Collects what the steps of a migration change, without writing to the disk."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from a3c.errors import InputError
from a3c.storage.yaml import format_yaml, parse_yaml


@dataclass
class Folder:
    """Holds the folder of a run or a series, as the steps so far have left it."""

    path: Path
    changed: dict[str, bytes] = field(default_factory=dict)  # in the order of writing
    corrections: list[str] = field(default_factory=list)  # for the user, a sentence each

    @property
    def is_series(self) -> bool:
        return (self.path / "plan.yaml").is_file()

    def read(self, name: str) -> bytes | None:
        """Returns a file's content, or None if there is no such file."""
        with contextlib.suppress(FileNotFoundError):
            return self.changed.get(name) or (self.path / name).read_bytes()
        return None

    def read_yaml(self, name: str) -> Any:
        """Returns a file's data, or None if it is missing or damaged."""
        content = self.read(name) or b""
        with contextlib.suppress(InputError, yaml.YAMLError, ValueError):
            # As each is read elsewhere: only a config is typed by hand, and limited in size.
            return parse_yaml(content, name) if name == "config.yaml" else yaml.safe_load(content)
        return None

    def write(self, name: str, content: bytes) -> None:
        if content != self.read(name):
            self.changed[name] = content

    def write_yaml(self, name: str, data: Any) -> None:
        if data != self.read_yaml(name):  # or else keep the user's comments
            self.write(name, format_yaml(data).encode())
