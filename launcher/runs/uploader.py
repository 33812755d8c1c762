"""Keeps a run and its mirror in step, without making training wait for the mirror."""

import concurrent.futures
import contextlib
import re
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from logbook import Logger

from a3c.errors import InputError
from a3c.storage import checkpoints
from a3c.storage.checkpoints import CHECKSUMS, PARTS, checkpoint_path, file_of, saved_steps
from a3c.storage.saved_run import SavedRun
from a3c.storage.secrets import for_showing
from launcher.config.schema import RunSettings
from launcher.runs.directory import RunDirectory
from launcher.runs.remote import (
    APPENDED,
    META,
    OUTDATED_BY_TRAINING,
    REPLACED,
    Mirror,
    complete_steps,
    reason_for,
)

log = Logger(__name__)

_Result = TypeVar("_Result")
_ANSWER_SECS = 30.0
_POLL_SECS, _RETRY_SECS = 1.0, 5.0
_APPENDED_SECS = 60.0  # between uploads of a file that keeps growing
_LAST_TRIES_SECS, _LAST_UPLOAD_SECS = 30.0, 120.0


@contextlib.contextmanager
def mirrored(settings: RunSettings, directory: RunDirectory) -> Iterator[None]:
    """Downloads the mirror if it is ahead of the run, and then uploads in the background."""
    if settings.mirror is None:
        yield
        return
    mirror = Mirror(str(settings.mirror))
    _catch_up(mirror, directory)
    uploader = _Uploader(mirror, directory.path, settings.retention)
    finished = _in_background(uploader.run)
    try:
        yield
    finally:
        uploader.ending.set()
        if not (concurrent.futures.wait([finished], _LAST_UPLOAD_SECS).done and finished.result()):
            log.warning("The mirror is behind. To bring it up to date, run this config again")


def read_mirrored_defaults(url: str) -> dict[str, Any]:
    """Returns the defaults that the run at a URL began with, if there is one with a checkpoint."""
    mirror = Mirror(url)
    names = _in_background(mirror.names).result(_ANSWER_SECS)
    if not complete_steps(names, "checkpoints"):
        return {}
    # Whatever there is to say about the run is said once it has been fetched.
    with tempfile.TemporaryDirectory() as copy, warnings.catch_warnings(action="ignore"):
        mirror.fetch_description(names, Path(copy))
        return SavedRun(copy).read_defaults()


def _catch_up(mirror: Mirror, directory: RunDirectory) -> None:
    try:
        names = _in_background(mirror.names).result(_ANSWER_SECS)
    except PermissionError as error:  # unlike an outage, it would last for the whole run
        raise InputError(
            f"cannot use the mirror {mirror.name}: {for_showing(str(error))}"
        ) from None
    except Exception as error:
        log.warning(
            "Cannot reach {} ({}). Going on from what is here", mirror.name, reason_for(error)
        )
        return
    here, there = saved_steps(directory.checkpoints), complete_steps(names, "checkpoints")
    try:
        if here and there and not mirror.holds_run(directory.path, names):
            raise InputError(f"{mirror.name} holds another run. Change run.mirror or run.log_dir")
        newer = (checkpoint_path(directory.checkpoints, s) for s in here if s >= there[-1])
        if there and all(map(checkpoints.find_damage, newer)):  # also if none here is as new
            log.notice("Fetching the run from {}", mirror.name)
            mirror.fetch(names, directory.path, with_logs=True)
            directory.migrate()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot fetch the run from {mirror.name}: {reason_for(error)}") from None


class _Uploader:
    """Uploads whatever changes in a run directory, until `ending` is set."""

    def __init__(self, mirror: Mirror, directory: Path, retention: checkpoints.Retention) -> None:
        self.ending = threading.Event()
        self._mirror, self._directory, self._retention = mirror, directory, retention
        self._sent: dict[str, object] = {}  # each file's size and time when it was uploaded
        self._remote: set[str] = set()
        self._ever_here: set[int] = set()  # the steps of local checkpoints
        self._listed_at: list[int] | None = None  # the local steps when `_remote` was listed
        self._appended_due = 0.0

    def run(self) -> bool:
        """Returns whether the mirror has everything in the end."""
        is_down = False
        while not self.ending.wait(_RETRY_SECS if is_down else _POLL_SECS):
            is_down = not self._attempt(is_last=False, is_down=is_down)
        deadline = time.monotonic() + _LAST_TRIES_SECS
        while not self._attempt(is_last=True, is_down=is_down):
            if time.monotonic() + _RETRY_SECS > deadline:
                return False
            is_down = True
            time.sleep(_RETRY_SECS)
        return True

    def _attempt(self, *, is_last: bool, is_down: bool) -> bool:
        try:
            self._synchronise(is_last)
        except Exception as error:  # each file system has errors of its own
            if not is_down:
                name, reason = self._mirror.name, reason_for(error)
                log.warning("Cannot upload to {}, and will keep trying: {}", name, reason)
            self._listed_at = None
            return False
        if is_down:
            log.notice("The mirror is up to date again")
        return True

    def _check_remote(self, here: list[int]) -> None:
        self._remote = names = self._mirror.names()
        there = complete_steps(names, "checkpoints")
        is_ours = self._mirror.holds_run(self._directory, names)
        if there and not is_ours:
            raise InputError("it holds another run, which is left as it is")
        if there and there[-1] > max(here, default=-1):
            raise InputError(f"it is further on, at step {there[-1]:,}, and is left as it is")
        self._sent = {name: at for name, at in self._sent.items() if is_ours and name in names}
        self._listed_at = here

    def _synchronise(self, is_last: bool) -> None:
        if (here := saved_steps(self._directory / "checkpoints")) != self._listed_at:
            self._check_remote(here)
        self._ever_here.update(here)
        self._send_changed(REPLACED)
        for result in self._remote & OUTDATED_BY_TRAINING:
            if not (self._directory / result).exists():
                self._delete(result)
        has_sent = self._send_checkpoints(here)
        self._send_best()
        if has_sent or is_last or time.monotonic() >= self._appended_due:
            self._send_changed(APPENDED)
            self._appended_due = time.monotonic() + _APPENDED_SECS

    def _send_changed(self, pattern: re.Pattern[str]) -> None:
        root = self._directory
        paths = [*root.glob("*"), *root.glob("*/events.*")]
        for path in sorted(paths, key=lambda path: path.name == META):  # which states their format
            if pattern.fullmatch(name := path.relative_to(root).as_posix()):
                status = path.stat()
                if self._sent.get(name) != (stamp := (status.st_size, status.st_mtime_ns)):
                    self._write(name, path.read_bytes())
                    self._sent[name] = stamp

    def _send_checkpoints(self, here: list[int]) -> bool:
        """Uploads new checkpoints, the newest first, and returns whether there were any.

        Once the newest is in the mirror, those that the run has deleted go there too. Those of
        another machine go by the run's retention rule.
        """
        folder, has_sent = "checkpoints", False
        for step in sorted(set(here) - set(complete_steps(self._remote, folder)), reverse=True):
            has_sent |= self._send_checkpoint(checkpoint_path(Path(folder), step))
        there = complete_steps(self._remote, folder)
        if here and here[-1] in there:
            counted = [step for step in there if step in here or step not in self._ever_here]
            self._delete_checkpoints(folder, kept={*here, *self._retention.kept(counted)})
        return has_sent

    def _send_best(self) -> None:
        """Uploads the run's best checkpoint, if it has one, in place of the mirror's."""
        here = saved_steps(self._directory / "best")
        for step in here:
            # Not by the mirror's list, where an earlier model may have one of the same step.
            marker = file_of(remote := checkpoint_path(Path("best"), step), CHECKSUMS).as_posix()
            if marker not in self._sent:
                if not self._send_checkpoint(remote):
                    return
                self._sent[marker] = step
        if here:
            self._delete_checkpoints("best", kept=set(here))

    def _delete_checkpoints(self, folder: str, kept: set[int]) -> None:
        pattern = re.compile(rf"{folder}/model\.ckpt-(\d+)\..*")
        for match in filter(None, map(pattern.fullmatch, sorted(self._remote, reverse=True))):
            if int(match[1]) not in kept:
                self._delete(match[0])

    def _send_checkpoint(self, remote: Path) -> bool:
        local = self._directory / remote
        try:
            contents = {suffix: file_of(local, suffix).read_bytes() for suffix in PARTS}
            contents[CHECKSUMS] = checkpoints.checksums_of(local)
        except FileNotFoundError:
            return False  # it is still being moved into place, or has just been deleted
        if checkpoints.find_damage(local):
            return False
        for suffix, content in contents.items():
            self._write(file_of(remote, suffix).as_posix(), content)
        return True

    def _write(self, name: str, content: bytes) -> None:
        self._mirror.write(name, content)
        self._remote.add(name)

    def _delete(self, name: str) -> None:
        self._mirror.delete(name)
        self._remote.discard(name)
        self._sent.pop(name, None)


def _in_background(work: Callable[[], _Result]) -> concurrent.futures.Future[_Result]:
    """Runs `work` in a daemon thread. An executor would delay the exit if a host hung."""
    future: concurrent.futures.Future[_Result] = concurrent.futures.Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future
