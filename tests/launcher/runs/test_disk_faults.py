"""Disks that are full or lack a feature. A limit on the size of files stands in for a full one."""

import contextlib
import errno
import fcntl
import os
import resource
import tempfile
from pathlib import Path

import pytest

from a3c.storage.files import write_atomically
from launcher import InputError, Launcher, RunError, export
from launcher.cli import main
from launcher.monitoring.status import StatusBoard
from launcher.runs.directory import RunDirectory
from tests.runs import stored_run, train


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 600], ids=["meta.json", "the config"])
def test_no_room_at_the_start_names_the_directory(size):
    complaint = f"cannot write to the run directory {Path('run').absolute()}: File too large"
    with pytest.raises(InputError, match=complaint), files_limited_to(size):
        train()


@pytest.mark.slow
def test_no_room_for_the_last_save_names_the_directory():
    complaint = "cannot save to .*run/checkpoints: File too large; step 0 is the last"
    with pytest.raises(RunError, match=complaint), files_limited_to(100_000):
        train(policy={"hidden_sizes": [128, 128]}, run={"max_env_steps": 20})


@pytest.mark.slow
def test_no_room_for_an_export_names_it_and_leaves_nothing():
    complaint = "cannot write to .*model: File too large"
    run = stored_run()
    with pytest.raises(InputError, match=complaint), files_limited_to(20_000):
        export(run, "model")
    assert list(Path.cwd().iterdir()) == [run]


@pytest.mark.slow
def test_no_room_for_the_shared_prices_names_the_temporary_directory():
    launcher = Launcher(stored_run("format-1-trading") / "config.yaml")
    complaint = f"cannot write to {tempfile.gettempdir()}.*TMPDIR"
    with pytest.raises(InputError, match=complaint), files_limited_to(200):
        launcher.run()


def test_any_other_fault_of_a_disk_is_a_line_that_names_the_file(monkeypatch, capsys):
    def write_too_much(*_, **__):
        with files_limited_to(1):
            write_atomically(Path("result"), b"too much")

    monkeypatch.setattr("launcher.cli._run", write_too_much)
    assert main(["status", "run"]) == 1
    assert capsys.readouterr().err.endswith("File too large: 'result'\n")


def test_a_file_system_without_locks_or_fsync_gets_a_warning(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(os, "fsync", unsupported)
    with pytest.warns(UserWarning, match="Cannot lock .*run"), RunDirectory(Path("run")).claimed():
        assert Path("run/meta.json").exists()
        StatusBoard(RunDirectory(Path("run")), [], None).write()
        with pytest.raises(InputError, match="in use"), RunDirectory(Path("run")).claimed():
            pass
