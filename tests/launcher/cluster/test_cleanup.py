import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from launcher.cluster.cleanup import cleaned_up_if_killed
from tests.commands import ENVIRONMENT, is_running, wait_until

LAUNCHER = """
import subprocess, time
from launcher.cluster.cleanup import cleaned_up_if_killed, scratch_directory

def start(**options):
    return subprocess.Popen(["sleep", "600"], stdout=-3, **options).pid

earlier = start()
with cleaned_up_if_killed(), scratch_directory() as scratch:
    (scratch / "prices.npy").touch()
    daemon = int(subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True))
    print(earlier, daemon, start(start_new_session=True), start(env={"PATH": "/bin"}), flush=True)
    time.sleep(600)
"""


@pytest.mark.slow
def test_a_killed_launcher_leaves_only_what_was_there_before_its_run():
    Path("tmp/a3c-lab-1-another-run").mkdir(parents=True)
    variables = ENVIRONMENT | {"TMPDIR": str(Path("tmp").absolute())}
    with contextlib.ExitStack() as stack:
        launcher = subprocess.Popen([sys.executable, "-c", LAUNCHER], env=variables, stdout=-1)
        stack.enter_context(launcher)
        stack.callback(launcher.kill)
        earlier, *started = (psutil.Process(int(pid)) for pid in launcher.stdout.readline().split())
        stack.callback(earlier.kill)
        [cleaner] = (p for p in psutil.Process(launcher.pid).children() if "-P" in p.cmdline())
        assert len(list(Path("tmp").iterdir())) == 2
        wait_until(lambda: any("psutil" in m.path for m in cleaner.memory_maps()), timeout=30)
        wait_until(lambda: cleaner.status() == psutil.STATUS_SLEEPING)  # it has listed them
        launcher.kill()
        wait_until(lambda: not any(map(is_running, [cleaner, *started])), timeout=30)
        assert is_running(earlier)
    assert [path.name for path in Path("tmp").iterdir()] == ["a3c-lab-1-another-run"]


def test_a_run_that_ends_leaves_no_cleaner_and_no_variable():
    before = psutil.Process().children(), dict(os.environ)
    with cleaned_up_if_killed(), cleaned_up_if_killed():
        assert len(psutil.Process().children()) == len(before[0]) + 1
    assert (psutil.Process().children(), dict(os.environ)) == before
