"""Runs each environment in its own process, which suits slow ones."""

import contextlib
import multiprocessing.connection
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv

from envs.spawning import spawning
from envs.vector.batch_info import RaggedInfo


class SubprocessVectorEnv(RaggedInfo, AsyncVectorEnv):
    """Extends Gymnasium's, so that a failure is reported once and never makes `close` hang."""

    def __init__(self, makers: Sequence[Callable[[], gymnasium.Env]], **options: Any) -> None:
        with spawning():
            super().__init__(makers, context="spawn", **options)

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
