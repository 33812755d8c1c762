"""Reads a config as it was written, and sets its dotted keys before it is checked."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from a3c.config.schema import check_path
from a3c.errors import InputError
from a3c.storage import python_objects
from a3c.storage.saved_run import SavedRun
from a3c.storage.secrets import with_secrets, without_secrets
from a3c.storage.yaml import parse_value, read_yaml
from launcher.config.schema import TEXT_KEYS, is_url
from launcher.domains.base import Locate
from launcher.runs.remote import as_local

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


class ConfigData(dict[str, Any]):
    """Holds a config that is not yet checked, and the folder that its paths are relative to."""

    folder = Path()


def read_source(source: ConfigSource, *, trust: bool) -> ConfigData:
    """Reads a config into a mapping that the caller may change."""
    if is_url(source):
        source = _fetched(str(source))
    if not isinstance(source, Mapping):
        path = Path(source).expanduser()
        data, folder = ConfigData(_read(path, trust)), path.parent
    else:
        data, folder = ConfigData(_copy(source)), getattr(source, "folder", Path())
    data.folder = folder.absolute()
    return data


def locator(folder: Path, overridden: Collection[str] = ()) -> Locate:
    """Finds paths in `folder`, or in the working directory if their key has been overridden."""

    def locate(key: str, path: Any) -> Path:
        is_override = any(f"{key}.".startswith(f"{name}.") for name in overridden)
        return check_path((Path() if is_override else folder) / Path(str(path)).expanduser())

    return locate


def assign_all(data: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        _assign(data, key, _copy(value, depth=key.count(".") + 1))


def fill_in(data: dict[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """Sets each of these dotted keys that `data` does not have, and returns those keys."""
    filled = []
    for key, value in defaults.items():
        *parents, last = key.split(".")
        section: Any = data
        for name in parents:
            section = (section.get(name) or {}) if isinstance(section, dict) else section
        if isinstance(section, dict) and last not in section:
            assign_all(data, {key: value})
            filled.append(key)
    return filled


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parses `--set` arguments, whose values are YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.strip()
        if not (equals and all(key.split("."))):
            raise InputError(
                f"--set {without_secrets(assignment)}: should be KEY=VALUE, such as run.seed=1"
            )
        overrides.pop(key, None)  # the last one wins, over any given in between
        overrides[key] = parse_value(text, key, TEXT_KEYS)
    return overrides


def _fetched(url: str) -> Path:
    """Copies a mirrored run, and returns the path of its config."""
    run, _, name = url.rpartition("/")
    if name != "config.yaml":
        raise InputError(f"{without_secrets(url)} is not the config.yaml of a run's mirror")
    return as_local(run, to_resume=True) / name


def _read(path: Path, trust: bool) -> dict[str, Any]:
    run = SavedRun(path.parent)
    data = read_yaml(run.config_path if path.name == "config.yaml" else path, TEXT_KEYS)
    if not isinstance(data, dict):
        what = "is empty" if data is None else "is not a mapping of sections"
        raise InputError(f"{path} {what}. The smallest config is `env: {{id: CartPole-v1}}`")
    data = python_objects.from_plain(data, pickle_path=run.objects_path, trust=trust)
    data = with_secrets(data, run.path)
    section = data.get("run")
    is_runs_own = (
        path.name == "config.yaml" and run.model_path.is_file() and run.meta_path.is_file()
    )
    if is_runs_own and isinstance(section, dict):
        # It resumes that run wherever it has been moved to, unless its log_dir has been edited.
        as_written = run.read_model().get("log_dir")
        if section.get("log_dir") in (None, as_written):
            section["log_dir"] = run.path
    start = section.get("initial_ckpt_dir") if isinstance(section, dict) else None
    if isinstance(start, str) and not is_url(start):
        data["run"]["initial_ckpt_dir"] = path.parent / Path(start).expanduser()
    if isinstance(actors := data.get("actors"), dict) and isinstance(actors.get("keys"), str):
        actors["keys"] = path.parent / Path(actors["keys"]).expanduser()
    return data


def _copy(value: Any, depth: int = 0) -> Any:
    """Copies mappings, so that neither the caller's nor one shared by a YAML alias is changed."""
    is_argument = depth > 2  # of a user's class, to which its exact type may matter
    if type(value) is dict or (isinstance(value, Mapping) and not is_argument):
        return {key: _copy(item, depth + 1) for key, item in value.items()}
    return value


def _assign(data: dict[str, Any], dotted_key: str, value: Any) -> None:
    *parents, last = dotted_key.split(".")
    for name in parents:
        if data.get(name) is None:
            data[name] = {}
        elif isinstance(data[name], int | float):  # a constant that is to become a schedule
            data[name] = {"start": data[name]}
        elif not isinstance(data[name], dict):
            raise InputError(f"cannot set {dotted_key}: {name} has no keys")
        data = data[name]
    data[last] = value
