"""Runs each environment in its own process, which suits slow ones."""

import contextlib
import functools
import multiprocessing.connection
import os
import signal
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from envs.randomness import SeedsGlobals, seed_globals
from envs.spawning import STOP_SIGNALS, leave_to_parent, spawning
from envs.vector.batch_info import RaggedInfo


class SubprocessVectorEnv(RaggedInfo, AsyncVectorEnv):
    """Extends Gymnasium's, so that a failure is reported once and never makes `close` hang."""

    def __init__(self, make: Callable[[], gymnasium.Env], num_envs: int, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as folder, spawning():
            report, seeds = Path(folder, "failure"), np.random.randint(2**31, size=num_envs)
            in_child = functools.partial(_make_in_child, make, os.getpid(), report)
            makers = [functools.partial(in_child, seed) for seed in seeds.tolist()]
            try:
                super().__init__(makers, context="spawn", **options)
            except (EOFError, ConnectionError):
                self._end_processes()
                cause = report.read_text() if report.exists() else "it died"
                raise RuntimeError(f"in a process of its own, {cause}") from None

    def reset(self, **arguments: Any) -> Any:
        with self._ending_on_failure():
            return super().reset(**arguments)

    def step(self, actions: Any) -> Any:
        with self._ending_on_failure():
            return super().step(actions)

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        super().close_extras(timeout, terminate)
        del self.error_queue  # frees its semaphores now, since a worker exits with no clean-up

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        # Gymnasium gives the subprocess's traceback as warnings. It belongs with the error.
        with warnings.catch_warnings(record=True) as accounts:
            try:
                yield
            except Exception as error:
                exit_codes = self._end_processes()
                if exit_codes and isinstance(error, EOFError | ConnectionError):
                    raise RuntimeError(
                        f"an environment's process died, with exit code {exit_codes[0]}"
                    ) from None
                for account in accounts:
                    error.add_note(str(account.message))
                raise

    def _end_processes(self) -> list[int]:
        """Returns the exit codes of those that had ended by themselves."""
        sentinels = [process.sentinel for process in self.processes]
        ended = multiprocessing.connection.wait(sentinels, timeout=1)
        for process in self.processes:
            if process.sentinel not in ended:
                process.kill()
            process.join()
        self.closed = True
        return [
            p.exitcode for p in self.processes if p.sentinel in ended and p.exitcode is not None
        ]


def _make_in_child(
    make: Callable[[], gymnasium.Env], parent_pid: int, report: Path, seed: int
) -> gymnasium.Env:
    if os.getpid() == parent_pid:  # Gymnasium builds one here too, to see its spaces
        return make()
    leave_to_parent(*STOP_SIGNALS - {signal.SIGTERM})  # Gymnasium ends it with SIGTERM
    seed_globals(seed)
    try:
        return SeedsGlobals(make())
    except Exception as error:  # Gymnasium passes on only those of later calls
        origin = traceback.extract_tb(error.__traceback__)[-1]
        report.write_text(f"{error!r} ({origin.filename}, line {origin.lineno})")
        raise
