"""Writes a run directory."""

import contextlib
import dataclasses
import fcntl
import importlib.metadata
import itertools
import json
import math
import platform
import re
import secrets
import socket
import subprocess
import time
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import cloudpickle
import psutil

from a3c.errors import InputError, as_input_error
from a3c.storage import migrations, python_objects
from a3c.storage.files import replacing, write_atomically
from a3c.storage.migrations import FORMAT_VERSION, LOCK_FILE
from a3c.storage.saved_run import SavedRun
from a3c.storage.secrets import without_secrets
from a3c.storage.yaml import format_yaml
from launcher.config.schema import Config
from launcher.runs.files import append_json_line, end_torn_line, read_json_lines, write_json
from launcher.runs.result import RunResult

_PACKAGES = ("a3c-lab", "tensorflow", "keras", "gymnasium", "ale-py", "numpy")
_STALE_SECS = 120.0  # for a launcher on another host, whose process cannot be seen


def new_log_dir(config: Config) -> Path:
    """Makes `runs/<env>/<time>-<tag>`, with a number after it if that is taken."""
    env = re.sub(r"[^\w.-]+", "-", config.env.name.rpartition(":")[2])
    name = "-".join(filter(None, [time.strftime("%Y%m%d-%H%M%S"), config.run.tag]))
    for attempt in itertools.count(1):
        path = Path("runs", env, name if attempt == 1 else f"{name}-{attempt}").absolute()
        with RunDirectory(path).writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
    return path


class RunDirectory(SavedRun):
    """Knows the files of a run, and writes those that belong to the launcher."""

    def __init__(self, path: Path) -> None:
        self.move_to(path)

    def move_to(self, path: Path) -> None:
        """Takes `path` as the directory's name from here on. It moves no file."""
        super().__init__(path)
        self.attributes_path = self.path / "attributes.json"
        self.episodes_path = self.path / "episodes.jsonl"
        self.evaluator_path = self.path / "evaluator"
        self.launches_path = self.file("launches.yaml")
        self.log_path = self.path / "train.log"
        self.metrics_path = self.path / "metrics.jsonl"
        self.processes_path = self.path / "processes.json"
        self.status_path = self.path / "status.json"
        self.test_path = self.path / "test.json"
        self.summary_path = self.path / "summary.json"

    def worker_path(self, task: int) -> Path:
        return self.path / f"worker_{task}"

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Turns an `OSError` into an `InputError` that names this directory."""
        return as_input_error(f"cannot write to the run directory {self.path}", OSError)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the directory against other launchers. The lock ends with this process."""
        with self.writing():
            self._refuse_if_foreign()
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / LOCK_FILE).open("a")
        with lock:
            self._lock(lock)
            with self.writing():
                if self.meta_path.exists():
                    self.migrate()
                else:
                    write_json(self.meta_path, _provenance())
                end_torn_line(self.log_path)
                self.write_processes([])
            try:
                yield
            finally:
                with contextlib.suppress(OSError):  # it must not hide why the run ended
                    self.processes_path.unlink()

    def migrate(self) -> None:
        """Brings the directory itself to the present format. The caller has claimed it."""
        self.check_format()
        migrations.migrate(self.path)
        self.move_to(self.path)  # to stop reading any copies

    def write_config(
        self, config: Config, model: Mapping[str, Any], files: Mapping[str, bytes]
    ) -> None:
        """Stores the config, the description of the model, and any other `files` by name."""
        for name, content in files.items():
            write_atomically(self.path / name, content)
        objects: dict[str, Any] = {}
        plain = as_stored(config, objects)
        if objects:
            with replacing(self.objects_path) as draft:
                draft.touch(0o600)  # since an object may hold a secret, which cannot be taken out
                draft.write_bytes(python_objects.as_own(pickled(objects)))
        else:  # the final test unpickles that file, so it must never be left from another run
            self.objects_path.unlink(missing_ok=True)
        model = {**model, "log_dir": str(self.path)}
        write_atomically(self.model_path, format_yaml(model).encode())
        write_atomically(self.config_path, format_yaml(plain).encode())

    def write_processes(self, processes: list[dict[str, Any]]) -> None:
        write_json(self.processes_path, processes, durable=False)  # useless after a reboot

    def append_metrics(self, row: Mapping[str, Any]) -> None:
        append_json_line(self.metrics_path, _finite(row))

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Writes `summary.json`, or warns that it cannot: the caller still has the result."""
        try:
            write_json(self.summary_path, _finite(summary))
        except OSError as error:
            warnings.warn(f"Cannot write {self.summary_path}: {error.strerror}", stacklevel=1)

    def read_attributes(self) -> dict[str, Any]:
        """Returns the values that callbacks have set on the environments."""
        with as_input_error(
            f"cannot read {self.attributes_path}", (OSError, ValueError, TypeError)
        ):
            exists = self.attributes_path.exists()
            return dict(json.loads(self.attributes_path.read_bytes())) if exists else {}

    def read_id(self) -> str:
        """Returns the random name that the directory keeps wherever it is moved or mirrored to."""
        return str(json.loads(self.meta_path.read_bytes())["run_id"])

    def read_result(self) -> RunResult | None:
        """Returns the result that the last launcher left in `summary.json`, if there is one."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            summary = dict(json.loads(self.summary_path.read_bytes()))
            known = {field.name for field in dataclasses.fields(RunResult)} & summary.keys()
            return RunResult(self.path, **{name: summary[name] for name in known})
        return None

    def last_reported_step(self) -> int:
        """Returns the step at which the summary, or else the metrics, leave the run."""
        if result := self.read_result():
            return result.env_steps
        match list(deque(read_json_lines(self.metrics_path), maxlen=1)):
            case [{"env_steps": int(step)}]:
                return step
        return 0

    def has_live_launcher(self) -> bool:
        """Returns whether the launcher that last wrote `status.json` is still running."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, psutil.Error):
            board = json.loads(self.status_path.read_bytes())
            if not self.processes_path.exists():
                return False
            if board["launcher"]["host"] != socket.gethostname():
                return time.time() - board["time"] < _STALE_SECS
            process = psutil.Process(board["launcher"]["pid"])
            is_the_same = process.create_time() <= board["time"]
            return is_the_same and process.status() != psutil.STATUS_ZOMBIE
        return False

    def _lock(self, file: IO[str]) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError) or self.has_live_launcher():
                raise InputError(
                    f"{self.path} is in use by another launcher. Stop it, or change run.log_dir"
                ) from None
            warnings.warn(
                f"Cannot lock {self.path} ({error.strerror}), so take care not to start two "
                "launchers in it at the same moment",
                stacklevel=1,
            )

    def _refuse_if_foreign(self) -> None:
        if self.path.is_file():
            raise InputError(f"cannot write to the run directory {self.path}: it is a file")
        if self.meta_path.exists():
            return
        for path in (self.config_path, self.model_path, self.summary_path, self.checkpoints):
            if path.exists():
                raise InputError(
                    f"{self.path} holds {path.name} but no meta.json, so it is not a run "
                    "directory. Set another run.log_dir"
                )


def as_stored(config: Config, objects: dict[str, Any] | None = None) -> dict[str, Any]:
    """Returns a config as plain data without its secrets. What needs pickling goes in `objects`."""
    objects = {} if objects is None else objects
    return without_secrets(python_objects.to_plain(config.as_data(), objects))


def pickled(value: Any) -> bytes:
    """Returns `value` as cloudpickle stores it, or raises an `InputError`."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(f"the config holds something that cannot be pickled: {error}") from error


def versions() -> dict[str, Any]:
    """Returns the versions of Python and of the main packages."""
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found


def _provenance() -> dict[str, Any]:
    commit = None
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        commit = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    origin = {"versions": versions(), "git_commit": commit}
    return {"format_version": FORMAT_VERSION, "run_id": secrets.token_hex(8), **origin}


def _finite(row: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces NaN and infinities with None, since JSON has neither."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in row.items()
    }
