"""Records a run in MLflow."""

import contextlib
import fcntl
import itertools
import os
import re
from pathlib import Path
from typing import Any

from logbook import Logger
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from a3c.errors import InputError
from launcher.monitoring.tracking import numbers_in

log = Logger(__name__)

_EXPERIMENT = "a3c-lab"
_ID_TAG = "a3c_lab.run_id"
_STATUSES = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}
_LONGEST_KEY = 230  # in bytes, which leaves room for a prefix and a number within MLflow's 250


class MlflowTracker:
    """Logs through a client of its own, which leaves any active run of the user's alone."""

    def __init__(self, run_id: str, name: str, config: dict[str, Any]) -> None:
        self._client = client = _new_client()
        has_files = client.tracking_uri.partition(":")[0] in ("file", client.tracking_uri)
        self._metrics, parameters = _Keys(are_paths=has_files), _Keys(are_paths=has_files)
        experiment = _find_experiment(client)
        earlier = client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run_id}'")
        run = (
            earlier[0] if earlier else client.create_run(experiment, None, {_ID_TAG: run_id}, name)
        )
        self._id = run.info.run_id
        client.update_run(self._id, status="RUNNING")

        # MLflow refuses to change a parameter, so one that a resumption changed becomes a tag.
        first, tags = run.data.params, run.data.tags
        now = {parameters.of(key): str(value) for key, value in config.items()}
        new = [Param(key, value) for key, value in now.items() if key not in first]
        changed = [
            RunTag(f"changed.{key}", value)
            for key, value in now.items()
            if value != tags.get(f"changed.{key}", first.get(key, value))
        ]
        client.log_batch(self._id, params=new, tags=changed)

    def log(self, row: dict[str, Any]) -> None:
        at = round(row["time"] * 1000), row["env_steps"]
        numbers = numbers_in(row).items()
        metrics = [Metric(self._metrics.of(name), value, *at) for name, value in numbers]
        self._client.log_batch(self._id, metrics)

    def close(self, status: str) -> None:
        self._client.set_terminated(self._id, _STATUSES[status])


class _Keys:
    """Gives each name a key of its own that MLflow takes, as it refuses a batch for one name."""

    def __init__(self, *, are_paths: bool) -> None:
        self._are_paths = are_paths  # so that `entropy` and `entropy/head` cannot both exist
        self._keys: dict[str, str] = {}

    def of(self, name: str) -> str:
        if name not in self._keys:
            text = re.sub(r"[^/\w.\- ]", "_", name).encode()[:_LONGEST_KEY].decode(errors="ignore")
            key = "/".join(re.sub(r"^\.+|^$", "_", part) for part in text.split("/"))
            flat = key.replace("/", ".")
            choices = itertools.chain([key, flat], (f"{flat}.{n}" for n in itertools.count(2)))
            self._keys[name] = next(filter(self._is_free, choices))
            if self._keys[name] != name:
                log.notice(
                    "MLflow cannot take the name {!r}, and gets {!r}", name, self._keys[name]
                )
        return self._keys[name]

    def _is_free(self, key: str) -> bool:
        taken = self._keys.values()
        is_nested = (key.startswith(f"{other}/") or other.startswith(f"{key}/") for other in taken)
        return key not in taken and not (self._are_paths and any(is_nested))


def _new_client() -> MlflowClient:
    """Takes turns with other runs, since two that create one SQLite store at once may damage it."""
    with Path(__file__).open() as lock:  # unlike a file in /tmp, it cannot be planted or replaced
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        return MlflowClient()


def _find_experiment(client: MlflowClient) -> str:
    """Returns the id of the experiment that the environment names, or else of our own."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
    if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        known = client.get_experiment(chosen)
        if name and name != known.name:
            log.warning("MLFLOW_EXPERIMENT_ID chooses {!r}, in place of {!r}", known.name, name)
    elif name:
        known = client.get_experiment_by_name(name)
    else:  # MLflow keeps the name of a deleted experiment taken
        for number in itertools.count(1):
            name = f"{_EXPERIMENT}-{number}" if number > 1 else _EXPERIMENT
            if not _is_deleted(known := client.get_experiment_by_name(name)):
                break
        if name != _EXPERIMENT:
            log.notice("MLflow's experiment {} is deleted, so {} is used", _EXPERIMENT, name)
    if _is_deleted(known):
        raise InputError(
            f"the experiment {known.name!r} is deleted. The rows are sent once you run "
            f"`mlflow experiments restore -x {known.experiment_id}`"
        )
    return known.experiment_id if known else client.create_experiment(name)


def _is_deleted(experiment: Any) -> bool:
    return experiment is not None and experiment.lifecycle_stage == "deleted"
