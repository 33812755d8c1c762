"""Keeping `run.mirror` up with a run, and a run up with its mirror, without ever waiting on it."""

import concurrent.futures
import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from logbook import Logger

from a3c.errors import InputError
from a3c.parameters import checkpoints
from a3c.parameters.checkpoints import CHECKSUMS, PARTS, checkpoint_path, file_of, saved_steps
from launcher.mirror import GROWING, META, SETTLED, Mirror, complete_steps
from launcher.run_directory import RunDirectory

log = Logger(__name__)

_Result = TypeVar("_Result")
_ANSWER_SECS = 30.0
_POLL_SECS, _RETRY_SECS = 1.0, 5.0
_GROWING_SECS = 60.0  # between uploads of a file that keeps growing
_LAST_UPLOAD_SECS = 120.0


@contextlib.contextmanager
def mirrored(url: str | Path | None, directory: RunDirectory) -> Iterator[None]:
    """First catches up with the mirror if it is ahead, and then uploads in the background."""
    if url is None:
        yield
        return
    mirror = Mirror(str(url))
    _catch_up(mirror, directory)
    uploader = _Uploader(mirror, directory.path)
    finished = _in_background(uploader.run)
    try:
        yield
    finally:
        uploader.ending.set()
        if not (concurrent.futures.wait([finished], _LAST_UPLOAD_SECS).done and finished.result()):
            log.warning("The mirror is behind. To bring it up to date, run this config again")


def _catch_up(mirror: Mirror, directory: RunDirectory) -> None:
    try:
        names = _in_background(mirror.names).result(_ANSWER_SECS)
    except Exception as error:
        log.warning("Cannot reach {} ({}). Going on from what is here", mirror.url, _brief(error))
        return
    here, there = saved_steps(directory.checkpoints), complete_steps(names, "checkpoints")
    try:
        if here and mirror.holds_another_run(names, directory.path):
            raise InputError(f"{mirror.url} holds another run. Change run.mirror or run.log_dir")
        if there and there[-1] > max(here, default=-1):
            log.notice("Fetching the run from {}", mirror.url)
            mirror.fetch(names, directory.path, to_resume=True)
            directory.check_format()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot fetch the run from {mirror.url}: {_brief(error)}") from error


class _Uploader:
    def __init__(self, mirror: Mirror, directory: Path) -> None:
        self.ending = threading.Event()
        self._mirror, self._directory = mirror, directory
        self._sent: dict[str, object] = {}  # each file as it then was
        self._remote: set[str] | None = None
        self._growing_due = 0.0

    def run(self) -> bool:
        """True if the mirror has everything in the end."""
        is_down, pause = False, _POLL_SECS
        while True:
            is_last = self.ending.wait(pause)
            try:
                self._synchronise(is_last)
                if is_down:
                    log.notice("The mirror is up to date again")
                is_down, pause = False, _POLL_SECS
            except Exception as error:  # each file system has errors of its own
                if not is_down:
                    log.warning(
                        "Cannot upload to {}, and will keep trying: {}",
                        self._mirror.url,
                        _brief(error),
                    )
                is_down, pause, self._remote = True, _RETRY_SECS, None
            if is_last:
                return not is_down

    def _synchronise(self, is_last: bool) -> None:
        if self._remote is None:
            names = self._mirror.names()
            if self._mirror.holds_another_run(names, self._directory):
                raise InputError("it holds another run, which is left as it is")
            self._sent = {name: stamp for name, stamp in self._sent.items() if name in names}
            self._remote = names
        self._send_changed(SETTLED)
        if "summary.json" in self._remote and not (self._directory / "summary.json").exists():
            self._delete("summary.json")
        has_news = self._send_checkpoints("checkpoints")
        self._send_checkpoints("best")
        if has_news or is_last or time.monotonic() >= self._growing_due:
            self._send_changed(GROWING)
            self._growing_due = time.monotonic() + _GROWING_SECS

    def _send_changed(self, pattern: re.Pattern[str]) -> None:
        for path in [
            self._directory / META,
            *self._directory.glob("*"),
            *self._directory.glob("*/events.*"),
        ]:
            if pattern.fullmatch(name := path.relative_to(self._directory).as_posix()):
                status = path.stat()
                if self._sent.get(name) != (stamp := (status.st_size, status.st_mtime_ns)):
                    self._write(name, path.read_bytes())
                    self._sent[name] = stamp

    def _send_checkpoints(self, folder: str) -> bool:
        """The newest first. Those that retention has deleted go only once a later one is there."""
        assert self._remote is not None
        here, has_news = saved_steps(self._directory / folder), False
        for step in sorted(set(here) - set(complete_steps(self._remote, folder)), reverse=True):
            has_news |= self._send_checkpoint(checkpoint_path(Path(folder), step))
        if safe := set(here) & set(complete_steps(self._remote, folder)):
            pattern = re.compile(rf"{folder}/model\.ckpt-(\d+)\..*")
            for match in filter(None, map(pattern.fullmatch, sorted(self._remote, reverse=True))):
                step = int(match[1])
                if step not in here and (step < max(safe) or folder == "best"):
                    self._delete(match[0])
        return has_news

    def _send_checkpoint(self, remote: Path) -> bool:
        local = self._directory / remote
        try:
            contents = {suffix: file_of(local, suffix).read_bytes() for suffix in PARTS}
            contents[CHECKSUMS] = checkpoints.checksums_of(local)
        except FileNotFoundError:
            return False  # it is only now being moved into place, or retention has had it
        if checkpoints.find_damage(local):
            return False
        for suffix, content in contents.items():
            self._write(file_of(remote, suffix).as_posix(), content)
        return True

    def _write(self, name: str, content: bytes) -> None:
        assert self._remote is not None
        self._mirror.write(name, content)
        self._remote.add(name)

    def _delete(self, name: str) -> None:
        assert self._remote is not None
        self._mirror.delete(name)
        self._remote.discard(name)


def _in_background(work: Callable[[], _Result]) -> concurrent.futures.Future[_Result]:
    """In a daemon thread, since an executor's would hold up the exit until a dead host answered."""
    future: concurrent.futures.Future[_Result] = concurrent.futures.Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
