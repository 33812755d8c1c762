"""Sets up Logbook in the same way in every process."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import logbook

from a3c.storage.secrets import for_showing
from launcher.protocol.messages import Output

log = logbook.Logger(__name__)

FILE_ONLY = {"file_only": True}


@contextlib.contextmanager
def logging_to(
    path: Path, process: str, level: str, show: Callable[[Output], None]
) -> Iterator[None]:
    """Appends records and Python's warnings to `path`, and passes them to `show` for the screen.

    A record logged with `extra=FILE_ONLY` is not shown. Secrets are hidden in both.
    """
    threshold = logbook.lookup_level(level.upper())
    row = "{record.time:%Y-%m-%d %H:%M:%S} {record.level_name:<7} " + process + ": {record.message}"
    file = logbook.FileHandler(path, encoding="utf-8", level=threshold, format_string=row)
    handlers = [
        logbook.NullHandler(),
        file,
        _Screen(show, threshold),
        logbook.Processor(_hide_secrets),
    ]
    setup = logbook.NestedSetup([logbook.Flags(errors="silent"), *handlers])  # a disk may be full
    try:
        with setup.applicationbound(), warnings.catch_warnings():
            warnings.showwarning = _log_warning
            yield
    finally:
        with contextlib.suppress(OSError):
            file.close()


class _Screen(logbook.Handler):
    def __init__(self, show: Callable[[Output], None], level: int) -> None:
        super().__init__(level=level, bubble=True)
        self._show = show

    def emit(self, record: logbook.LogRecord) -> None:
        if not record.extra["file_only"]:
            self._show(Output(record.message, is_warning=record.level == logbook.WARNING))


def _hide_secrets(record: logbook.LogRecord) -> None:
    record.message = for_showing(record.message)


def _log_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    log.warning("{}", re.sub(r"\x1b\[[\d;]*m(WARN: )?", "", str(message)))  # Gymnasium's colours
