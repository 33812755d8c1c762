"""From a file or a mapping, plus overrides, to a checked `Config`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pydantic

from a3c.errors import InputError
from a3c.storage import python_objects
from a3c.storage.saved_run import SavedRun
from launcher.config.errors import explain
from launcher.config.schema import Config, EnvSettings, is_url
from launcher.config.yaml import parse_yaml, read_yaml
from launcher.domains import environments
from launcher.runs.remote import as_local
from launcher.trading import domain

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def load_config(
    source: ConfigSource, overrides: Mapping[str, Any] | None = None, *, trust: bool = False
) -> Config:
    """Raises one `InputError` that lists everything wrong with the config."""
    data = read_source(source, trust=trust)
    assign_all(data, overrides or {})
    data.setdefault("env", {})
    domain.settle_arguments(data, Path())

    problems = _environment_problems(data["env"])
    try:
        config = Config.model_validate(data)
    except pydantic.ValidationError as error:
        problems += explain(error, Config)
    if len(problems) > 1:
        raise InputError("\n  ".join([f"the config has {len(problems)} errors:", *problems]))
    if problems:
        raise InputError(problems[0])
    return config


def read_source(source: ConfigSource, *, trust: bool) -> dict[str, Any]:
    """A mapping of the caller's own, not yet checked."""
    if is_url(source):
        source = _fetched(str(source))
    return _copy(source) if isinstance(source, Mapping) else _read(Path(source).expanduser(), trust)


def assign_all(data: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        _assign(data, key, _copy(value, depth=key.count(".") + 1))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments, whose values are YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        key = key.strip()
        if not (equals and all(key.split("."))):
            raise InputError(f"--set {assignment}: should be KEY=VALUE, such as run.seed=1")
        overrides.pop(key, None)  # the last one wins, over any given in between
        overrides[key] = parse_yaml(text, f"--set {key}")
    return overrides


def _fetched(url: str) -> Path:
    """A mirror's own config, in a copy of its run."""
    run, _, name = url.rpartition("/")
    if name != "config.yaml":
        raise InputError(f"{url}: a config at a URL must be the config.yaml of a run's mirror")
    return as_local(run, to_resume=True) / name


def _read(path: Path, trust: bool) -> dict[str, Any]:
    data = read_yaml(path)
    if not isinstance(data, dict):
        what = "is empty" if data is None else "is not a mapping of sections"
        raise InputError(f"{path} {what}. The smallest config is `env: {{id: CartPole-v1}}`")
    run = SavedRun(path.parent)
    data = python_objects.from_plain(data, pickle_path=run.objects_path, trust=trust)
    domain.settle_arguments(data, path.parent)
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
    for name in ("evaluation", "test"):
        if isinstance(part := data.get(name), dict) and isinstance(part.get("files"), list):
            part["files"] = [path.parent / Path(str(file)).expanduser() for file in part["files"]]
    return data


def _copy(value: Any, depth: int = 0) -> Any:
    """Copies mappings, so that neither the caller's nor an alias's twin is changed."""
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


def _environment_problems(section: Any) -> list[str]:
    try:
        environments.find(EnvSettings(id=section["id"]))
    except (pydantic.ValidationError, TypeError, KeyError):
        return []  # the schema reports these
    except InputError as error:
        return [str(error)]
    return []
