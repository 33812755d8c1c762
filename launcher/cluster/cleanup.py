"""Arranges that a killed launcher leaves no process or temporary file behind.

A killed process can do nothing, so a second one, the cleaner, outlives it. See `cleaner.py`.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import as_input_error
from launcher.cluster import cleaner

_SOCKET_FOLDER_BYTES = 90  # which leaves 13 for a name, since a socket's path is limited to 103
_SALT = os.urandom(8).hex()  # since containers that share a folder have the same process ids
_SHORT_TEMPORARY = "/tmp"
# A scheduler signals every process of a job. The pause spares a short run the start of a Python.
_SCRIPT = 'trap "" INT TERM HUP; sleep 1; exec "$@"'


@contextlib.contextmanager
def cleaned_up_if_killed() -> Iterator[None]:
    """Runs a cleaner, which acts only if this process dies within the context."""
    if os.environ.get(cleaner.MARK) == _identity():  # one is running, as for a run's callback
        yield
        return
    # -P: the files beside the cleaner's must not hide the standard library's.
    command = [sys.executable, "-P", cleaner.__file__, str(os.getpid()), _identity()]
    with contextlib.suppress(FileNotFoundError):  # local mode needs no temporary folder
        command += [tempfile.gettempdir(), _SHORT_TEMPORARY]
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError):  # a container's image may have no shell
            stack.enter_context(_running(["/bin/sh", "-c", _SCRIPT, "cleaner", *command]))
        os.environ[cleaner.MARK] = _identity()
        stack.callback(os.environ.pop, cleaner.MARK, None)
        yield


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    """Yields a temporary directory, which this process's cleaner can find."""
    with as_input_error("cannot make a temporary directory", OSError):
        temporary = tempfile.TemporaryDirectory(prefix=f"{_identity()}-")
    with temporary as directory:
        yield Path(directory)


def socket_folder() -> Path:
    """Names a new folder for Unix sockets, which nobody can guess and the cleaner can find."""
    name = f"{_identity()}-{os.urandom(4).hex()}"
    with as_input_error("cannot make a temporary directory", OSError):
        folder = Path(tempfile.gettempdir(), name)
    return folder if len(bytes(folder)) <= _SOCKET_FOLDER_BYTES else Path(_SHORT_TEMPORARY, name)


def _identity() -> str:
    return f"a3c-lab-{os.getpid()}-{_SALT}"


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[None]:
    """Runs a command in its own session, which a kill of this process's group does not reach."""
    null = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=null, stdout=null, stderr=null, start_new_session=True
    ) as process:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # it has ended already
                os.killpg(process.pid, signal.SIGKILL)
