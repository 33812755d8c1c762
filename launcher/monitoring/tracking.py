"""Sends a run's config and metrics to its `run.callbacks`, without making training wait."""

import contextlib
import functools
import importlib.util
import inspect
import json
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from logbook import Logger

from a3c import plugins
from a3c.errors import InputError, as_input_error, describe
from a3c.storage import python_objects
from launcher.config.references import TRACKERS
from launcher.config.schema import Config
from launcher.config.showing import flattened, redacted
from launcher.monitoring.monitor import Callback, asks_to_stop
from launcher.runs.directory import RunDirectory
from launcher.runs.history import History

log = Logger(__name__)

_RETRY_SECS = 5.0
_LAST_ROWS_SECS = 30.0
# Set before a library is imported, unless the user has set them. By their own defaults, both report
# their use to their makers, and MLflow refuses a store of files.
_VARIABLES = {
    "mlflow": {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"},
    "wandb": {"WANDB_ERROR_REPORTING": "false"},
}


class Tracker(Protocol):
    """Records one launch of a run. It is built and called in one background thread."""

    def log(self, row: dict[str, Any]) -> object:
        """Records a row of metrics. Returning True stops the run."""

    def close(self, status: str) -> None:
        """Ends the record of a launch that was `finished`, `interrupted` or `failed`."""


OpenTracker = Callable[[str, str, dict[str, Any]], Tracker]  # of the run's id, name and config


def find_trackers(names: Iterable[str]) -> dict[str, OpenTracker]:
    """Imports what `run.callbacks` names, or raises an `InputError`."""
    with as_input_error("run.callbacks", InputError):
        return {name: _find(name) for name in names}


@contextlib.contextmanager
def tracking(
    trackers: Mapping[str, OpenTracker], config: Config, directory: RunDirectory, history: History
) -> Iterator[list[Callback]]:
    """Yields a callback for each tracker, and at the end gives them a limited time to catch up."""
    if not trackers:
        yield []
        return
    # A run that lost its checkpoints and starts again is a new run to the tracker.
    run_id = f"{directory.read_id()}-{history.models}"
    path = directory.path
    run_name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    plain = json.loads(json.dumps(python_objects.to_plain(config.as_data(), {}), default=str))
    settings = flattened(redacted(plain))
    senders = [
        _Sender(name, functools.partial(open_tracker, run_id, run_name, dict(settings)))
        for name, open_tracker in trackers.items()
    ]
    status = "interrupted"
    try:
        yield [sender.send for sender in senders]
        status = "finished"
    except Exception:
        status = "failed"
        raise
    finally:
        deadline = time.monotonic() + _LAST_ROWS_SECS
        for sender in senders:
            sender.end(status)
        for sender in senders:
            sender.wait(deadline)


def numbers_in(row: Mapping[str, Any]) -> dict[str, float]:
    """Returns the metrics of a row that can be plotted."""
    known = {name: value for name, value in row.items() if value is not None and name != "time"}
    return {name: value for name, value in known.items() if math.isfinite(value)}


class _Sender:
    """Feeds one tracker from a queue, in a daemon thread, which cannot delay the exit."""

    def __init__(self, name: str, open_tracker: Callable[[], Tracker]) -> None:
        self._name, self._open_tracker = name, open_tracker
        self._queue: queue.SimpleQueue[dict[str, Any] | str] = queue.SimpleQueue()  # or a status
        self._ending = threading.Event()
        self._rows = self._delivered = 0
        self._stop_requested = False
        self._reported: set[type] = set()  # the kinds of error, of which each is told once
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def send(self, row: dict[str, Any]) -> bool:
        self._rows += 1
        self._queue.put(row)
        return self._stop_requested

    def end(self, status: str) -> None:
        self._queue.put(status)
        self._ending.set()

    def wait(self, deadline: float) -> None:
        self._thread.join(max(0, deadline - time.monotonic()))
        if self._thread.is_alive():
            log.warning("{} is not answering, so the run ends without it", self._name)
        if missed := self._rows - self._delivered:
            rows = f"{missed:,} of {self._rows:,} rows"
            log.warning("{} did not get {}. All are in metrics.jsonl", self._name, rows)

    def _run(self) -> None:
        if (tracker := self._open()) is None:
            return
        while not isinstance(item := self._queue.get(), str):
            with self._surviving():
                self._stop_requested |= asks_to_stop(tracker.log(item))
                self._delivered += 1
        with self._surviving():
            tracker.close(item)

    def _open(self) -> Tracker | None:
        """Tries until it works, and a last time once training has ended. The rows wait."""
        while True:
            is_last = self._ending.is_set()
            with self._surviving():
                return self._open_tracker()
            if is_last:
                return None
            self._ending.wait(_RETRY_SECS)

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if type(error) not in self._reported:
                reason = redacted(describe(error).partition("\n")[0])
                log.warning("{} failed, and training goes on: {}", self._name, reason)
            self._reported.add(type(error))


class _FunctionTracker:
    """Gives each row to a user's function."""

    def __init__(self, function: Callback, *_: object) -> None:
        self._function = function

    def log(self, row: dict[str, Any]) -> object:
        return self._function(row)

    def close(self, status: str) -> None:
        """Does nothing, since a function has nothing to close."""


def _find(name: str) -> OpenTracker:
    if name in TRACKERS and not importlib.util.find_spec(name):
        raise InputError(f'{name} is not installed. Run: pip install "a3c-lab[{name}]"')
    for variable, value in _VARIABLES.get(name, {}).items():
        os.environ.setdefault(variable, value)
    found = plugins.resolve(TRACKERS.get(name, name))
    if isinstance(found, type):
        if not (hasattr(found, "log") and hasattr(found, "close")):
            raise InputError(f"the class {name} needs the methods log(row) and close(status)")
        return found
    with as_input_error(f"{name} should be a function of one row", (TypeError, ValueError)):
        inspect.signature(found).bind({})
    return functools.partial(_FunctionTracker, found)
