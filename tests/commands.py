"""Runs from the command line, watched from outside."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from a3c.storage.yaml import format_yaml
from launcher.runs.files import read_json_lines
from tests.runs import ROOT, local_config

CLUSTER = {"num_ps": 1, "num_workers": 2}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Command:
    """An endless run, in a process group of its own."""

    def __init__(
        self, *flags, stdout=subprocess.PIPE, prefix=(), folder=".", variables=None, **sections
    ):
        sections["cluster"] = CLUSTER | sections.get("cluster", {})
        sections["run"] = {"max_env_steps": None} | sections.get("run", {})
        if "env" not in sections:  # at full speed, it would take the cores from other tests
            sections.setdefault("kwargs", {"pause": 0.002})
        config = local_config(**sections)
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "config.yaml").write_text(format_yaml(config))
        self.run, self.descendants = Path(folder, "run"), []
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "launcher", "--config", "config.yaml", *flags],
            cwd=folder,
            env=ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "100"} | (variables or {}),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait_for(self, condition):
        """Returns the pids in processes.json."""
        wait_until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.process.communicate()
        self.descendants += psutil.Process(self.process.pid).children(recursive=True)
        listed = json.loads((self.run / "processes.json").read_text())
        return {(entry["job"], entry["task"]): entry["pid"] for entry in listed}

    def wait_for_training(self, *, without=None):
        """Until every worker has a speed, and the process `without` has been replaced."""

        def is_training():
            tasks = self.tasks().values()
            is_busy = (t["steps_per_second"] for t in tasks if t["job"] == "worker")
            is_whole = all(t["pid"] not in (None, without) and t["state"] != "down" for t in tasks)
            return tasks and is_whole and all(is_busy) and self.rows()

        return self.wait_for(is_training)

    def tasks(self):
        with contextlib.suppress(FileNotFoundError):
            listed = json.loads((self.run / "status.json").read_text())["tasks"]
            return {(entry["job"], entry["task"]): entry for entry in listed}
        return {}

    def rows(self):
        return list(read_json_lines(self.run / "metrics.jsonl"))

    def log(self):
        return (self.run / "train.log").read_text() if (self.run / "train.log").exists() else ""

    def finish(self):
        stdout, stderr = self.process.communicate(timeout=180)
        wait_until(lambda: not any(map(is_running, self.descendants)), timeout=30)
        return self.process.returncode, stdout, stderr

    def interrupt(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()
