"""Writes each task's state and speed to `status.json`, and reads them for the `status` command."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from a3c.config.endpoints import Endpoint
from a3c.errors import InputError, as_input_error
from a3c.storage.checkpoints import checkpoint_path, file_of, find_damage, saved_steps
from a3c.storage.secrets import for_showing
from launcher.protocol.messages import Joined, Message, Report, Spawned
from launcher.protocol.tasks import Task
from launcher.runs.directory import RunDirectory
from launcher.runs.files import write_json

_STATE_AFTER_JOINING = {"worker": "training", "evaluator": "evaluating", "actor": "acting"}
_WRITE_SECS = 1.0


class StatusBoard:
    """Keeps `status.json` and `processes.json` up to date while a run lasts."""

    def __init__(
        self, directory: RunDirectory, tasks: Iterable[Task], actors_at: Endpoint | None
    ) -> None:
        self._directory = directory
        self._actors_address = actors_at.for_joining() if actors_at else None
        self._tasks: dict[str, dict[str, Any]] = {
            task.name: {"job": task.job, "task": task.index, "pid": None}
            | {"address": self._actors_address if task.job == "actor" else task.address}
            | {"state": "waiting", "steps_per_second": None, "restarts": 0, "last_failure": None}
            for task in tasks
        }
        self._step, self._written_at = 0, 0.0

    def note(self, task: str, message: Message) -> None:
        """Updates a task's entry from one of its messages."""
        entry = self._tasks[task]
        match message:
            case Spawned():
                entry["restarts"] += entry["pid"] is not None
                state = "serving" if entry["job"] == "ps" else "starting"
                entry.update(pid=message.pid, state=state, steps_per_second=None)
                self._write_processes()
            case Joined():
                entry["state"] = _STATE_AFTER_JOINING[entry["job"]]
            case Report():
                self._step, seconds = message.counters.global_step, sum(message.phase_secs.values())
                entry["steps_per_second"] = message.steps / seconds if seconds else None
                if entry["state"] == "stalled":
                    entry["state"] = _STATE_AFTER_JOINING[entry["job"]]
        if not isinstance(message, Report) or time.time() - self._written_at >= _WRITE_SECS:
            self.write()

    def note_failure(self, task: str, cause: str) -> None:
        """Records a task's failure. A server's failure takes every task down with it."""
        lost = self._tasks.values() if self._tasks[task]["job"] == "ps" else [self._tasks[task]]
        for entry in lost:
            entry.update(state="down", steps_per_second=None)
        self._tasks[task]["last_failure"] = for_showing(cause).partition("\n")[0]
        self._write_processes()
        self.write()

    def note_stall(self, task: str, cause: str) -> None:
        """Records that a task is alive but makes no progress, until its next report."""
        self._tasks[task].update(state="stalled", steps_per_second=None, last_failure=cause)
        self.write()

    def write(self) -> None:
        """Writes `status.json`, if the disk allows."""
        self._written_at = time.time()
        launcher = {"host": socket.gethostname(), "pid": os.getpid()}
        status = {"time": self._written_at, "launcher": launcher, "env_steps": self._step}
        status["actors_address"] = self._actors_address
        status["tasks"] = [*self._tasks.values()]
        with contextlib.suppress(OSError):  # a full disk is reported by the next save
            # Not durable, so that a slow disk does not hold up the supervisor every second.
            write_json(self._directory.status_path, status, durable=False)

    def _write_processes(self) -> None:
        alive = [e for e in self._tasks.values() if e["state"] not in ("waiting", "down")]
        keys = ("job", "task", "pid", "address")
        with contextlib.suppress(OSError):
            self._directory.write_processes([{key: entry[key] for key in keys} for entry in alive])


@dataclass(frozen=True)
class RunStatus:
    """Holds the state of a run and of its tasks, and prints as a table."""

    state: str  # running, killed, unstarted, or as in summary.json
    env_steps: int
    last_save: dict[str, float] | None
    tasks: list[dict[str, Any]]
    actors_address: str | None = None

    def summary(self) -> dict[str, Any]:
        """Returns the fields, for `status --json`."""
        return vars(self)

    def __str__(self) -> str:
        saved = "It has no checkpoint."
        if self.last_save:
            ago = _format_duration(time.time() - self.last_save["time"])
            saved = f"The last save was {ago} ago, at step {self.last_save['env_steps']:,}."
        rows = [("task", "state", "pid", "address", "steps/s", "restarts", "last failure")]
        for entry in self.tasks:
            speed = f"{entry['steps_per_second']:,.0f}" if entry["steps_per_second"] else ""
            name, where = f"{entry['job']} {entry['task']}", entry["address"] or ""
            cause, pid = entry["last_failure"] or "", str(entry["pid"] or "")
            rows.append((name, entry["state"], pid, where, speed, str(entry["restarts"]), cause))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        heading = f"{self.state.capitalize()}, at step {self.env_steps:,}. {saved}"
        if self.actors_address:
            heading += f" Actors can join at {self.actors_address}"
        return "\n".join([heading, "", *table] if self.tasks else [heading])


def read_status(run_dir: str | os.PathLike[str]) -> RunStatus:
    """Reads the status of a run, whether it is running or has ended."""
    directory = RunDirectory(Path(run_dir))
    directory.check_format()
    if not directory.model_path.exists() and any(directory.path.glob("*/meta.json")):
        raise InputError(f"{directory.path} holds a series of runs. Name one of its folders")
    board: dict[str, Any] = {"env_steps": 0, "tasks": []}
    with as_input_error(
        f"cannot read {directory.status_path}", (OSError, ValueError, LookupError, TypeError)
    ):
        with contextlib.suppress(FileNotFoundError):
            board = json.loads(directory.status_path.read_bytes())
        tasks, step = [dict(entry) for entry in board["tasks"]], int(board["env_steps"])

    is_running = directory.has_live_launcher()
    state = "running" if is_running else "killed"
    if not (directory.status_path.exists() or directory.model_path.exists()):
        state = "unstarted"
    if not is_running and (result := directory.read_result()):
        state, step = result.status, result.env_steps
    for entry in tasks:
        if not is_running:
            entry.update(state="ended", pid=None, steps_per_second=None)
        entry["alive"] = entry["state"] not in ("waiting", "down", "ended")
    last_save = _last_save(directory)
    step = max(step, int(last_save["env_steps"]) if last_save else 0)
    actors_address = board.get("actors_address") if is_running else None
    return RunStatus(state, step, last_save, tasks, actors_address)


def _last_save(directory: RunDirectory) -> dict[str, float] | None:
    for step in reversed(saved_steps(directory.checkpoints)):
        if not find_damage(checkpoint := checkpoint_path(directory.checkpoints, step)):
            with contextlib.suppress(OSError):  # the run may just have deleted it
                return {"env_steps": step, "time": file_of(checkpoint, "index").stat().st_mtime}
    return None


def _format_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"
