"""The test that ends a planner's run."""

import dataclasses
import multiprocessing
from multiprocessing.connection import Connection
from pathlib import Path

from logbook import Logger

from a3c.errors import describe
from envs.spawning import spawning
from launcher.child import attach_to_parent
from launcher.results import RunError, RunResult
from launcher.run_directory import RunDirectory
from launcher.solving import FinalTest, final_test

log = Logger(__name__)


def with_final_test(result: RunResult, *, in_process: bool) -> RunResult:
    """It opens the run as any user would, and so can have no weights but the saved best."""
    log.notice("Testing the best weights")
    test = (_attempt if in_process else _in_child)(result.run_dir)
    if isinstance(test, str):
        raise RunError(f"the run is saved, but its test failed: {test}")
    log.notice("{}", test)
    result = dataclasses.replace(result, test_objective=test.mean_objective)
    RunDirectory(result.run_dir).write_summary(result.summary())
    return result


def _attempt(run_dir: Path) -> FinalTest | str:
    try:
        return final_test(run_dir, trust=True)  # this launcher has just written its config
    except Exception as error:
        return describe(error)


def _in_child(run_dir: Path) -> FinalTest | str:
    """A cluster's launcher must not start TensorFlow."""
    answer, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(target=_answer, args=(run_dir, theirs))
    with theirs, spawning():
        child.start()
    try:
        with answer:
            return answer.recv()
    except EOFError:
        return "its process died"
    finally:
        child.kill()
        child.join()


def _answer(run_dir: Path, pipe: Connection) -> None:
    attach_to_parent()
    pipe.send(_attempt(run_dir))
