"""Records a run in MLflow."""

import fcntl
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from launcher.monitoring.tracking import numbers_in

_ID_TAG = "a3c_lab.run_id"
_STATUSES = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}


class MlflowTracker:
    """Logs through a client of its own, which leaves any active run of the user's alone."""

    def __init__(self, run_id: str, name: str, config: dict[str, Any]) -> None:
        self._client = client = _new_client()
        title = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "a3c-lab"
        known = client.get_experiment_by_name(title)
        experiment = known.experiment_id if known else client.create_experiment(title)
        earlier = client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run_id}'")
        run = (
            earlier[0] if earlier else client.create_run(experiment, None, {_ID_TAG: run_id}, name)
        )
        self._id = run.info.run_id
        client.update_run(self._id, status="RUNNING")

        # MLflow refuses to change a parameter, so one that a resumption changed becomes a tag.
        first, tags = run.data.params, run.data.tags
        now = {_allowed(key): str(value) for key, value in config.items()}
        new = [Param(key, value) for key, value in now.items() if key not in first]
        changed = [
            RunTag(f"changed.{key}", value)
            for key, value in now.items()
            if value != tags.get(f"changed.{key}", first.get(key, value))
        ]
        client.log_batch(self._id, params=new, tags=changed)

    def log(self, row: dict[str, Any]) -> None:
        at = round(row["time"] * 1000), row["env_steps"]
        metrics = [Metric(_allowed(name), value, *at) for name, value in numbers_in(row).items()]
        self._client.log_batch(self._id, metrics)

    def close(self, status: str) -> None:
        self._client.set_terminated(self._id, _STATUSES[status])


def _new_client() -> MlflowClient:
    """Takes turns with other runs, since two that create one SQLite store at once may damage it."""
    with Path(tempfile.gettempdir(), f"a3c-lab-{os.getuid()}.mlflow.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return MlflowClient()


def _allowed(name: str) -> str:
    """Replaces the characters for which MLflow would refuse a whole batch."""
    return re.sub(r"[^/\w.\- ]", "_", name)
