import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from a3c import load_agent
from a3c.storage.checkpoints import (
    PARTS,
    adding_checkpoint,
    file_of,
    latest_checkpoint,
    saved_steps,
)
from launcher import Launcher, evaluate
from launcher.monitoring.status import read_status
from tests.commands import ENVIRONMENT, Command
from tests.launcher.runs.test_resuming import DAMAGE
from tests.runs import local_config, saved_variables, train

pytestmark = pytest.mark.slow

CHECKPOINTS = Path("run/checkpoints")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(run={"save_steps": 100, "log_dir": tmp_path_factory.mktemp("run")}).run_dir


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(original, damage):
    shutil.copytree(original, "run")
    suffix, spoil = DAMAGE[damage]
    file = CHECKPOINTS / f"model.ckpt-200.{suffix}"
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()
    with pytest.warns(UserWarning, match="model.ckpt-200 is damaged .* step 100 is used"):
        assert latest_checkpoint(CHECKPOINTS).name == "model.ckpt-100"


@pytest.mark.parametrize("suffix", PARTS)
@pytest.mark.parametrize("kept", [0, 50, -1])
def test_without_checksums_one_that_is_cut_short_gives_way_too(original, suffix, kept):
    shutil.copytree(original, "run", ignore=shutil.ignore_patterns("*.sha256"))
    assert latest_checkpoint(CHECKPOINTS).name == "model.ckpt-200"
    file = CHECKPOINTS / f"model.ckpt-200.{suffix}"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.warns(UserWarning, match="is cut short.* step 100 is used"):
        assert latest_checkpoint(CHECKPOINTS).name == "model.ckpt-100"
    assert read_status("run").last_save["env_steps"] == 100


def test_resuming_from_the_one_before_keeps_the_damaged_files(original):
    shutil.copytree(original, "run")
    (CHECKPOINTS / "model.ckpt-200.index").write_bytes(b"spoilt")
    with pytest.warns(UserWarning, match="damaged"):
        assert evaluate("run", episodes=1).env_steps == 100
    assert train(run={"keep_last": 1}).env_steps == saved_variables("run")["global_step"] == 200
    assert "from step 100" in Path("run/train.log").read_text()
    assert [path.read_bytes() for path in CHECKPOINTS.glob("damaged-*/*.index")] == [b"spoilt"]


def test_damaged_best_weights_give_way_to_the_latest():
    config = local_config() | {"evaluation": {"episodes": 1}}
    Launcher(config).run()
    next(Path("run/best").glob("*.index")).write_bytes(b"spoilt")
    with pytest.warns(UserWarning, match="latest weights are used"):
        load_agent("run")
    Launcher(config, overrides={"run.max_env_steps": 220}).run()
    assert latest_checkpoint(Path("run/best")).name == "model.ckpt-220"


# Dies at the nth change to the disk.
SAVE_AND_DIE = """
import itertools, os, pathlib, sys
from a3c.storage.checkpoints import PARTS, adding_checkpoint, file_of
changes = itertools.count()
def die(event, _):
    if event in ("open", "os.rename", "os.rmdir", "os.mkdir") and next(changes) == int(sys.argv[1]):
        os._exit(9)
sys.addaudithook(die)
with adding_checkpoint(pathlib.Path("."), 2) as draft:
    for suffix in PARTS:
        file_of(draft, suffix).write_text("new")
"""


@pytest.mark.filterwarnings("error")
def test_a_kill_at_any_point_of_a_save_leaves_only_whole_checkpoints():
    outcomes = []
    for moment in range(99):
        with adding_checkpoint(folder := Path(str(moment)), 1) as draft:
            for suffix in PARTS:
                file_of(draft, suffix).write_text("old")
        command = [sys.executable, "-c", SAVE_AND_DIE, str(moment)]
        has_died = subprocess.run(command, cwd=folder, env=ENVIRONMENT).returncode == 9
        outcomes.append(latest_checkpoint(folder, to_continue=True).name[-1])
        assert len(list(folder.iterdir())) == 3 * len(saved_steps(folder))
        if not has_died:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count("1"), outcomes.count("2")) > 3


def test_a_full_disk_stops_neither_training_nor_later_saves():
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs the privilege to mount a small disk")
    Path("run").mkdir()
    mounting = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs -o size=4m none run && exec "$@"',
        "-",
    ]
    with Command(prefix=mounting, cluster={"num_workers": 1}, run={"save_secs": 1}) as command:
        command.run = Path(f"/proc/{command.process.pid}/cwd/run")
        checkpoints, filler = command.run / "checkpoints", command.run / "filler"
        command.wait_for(lambda: saved_steps(checkpoints))
        with filler.open("wb", buffering=0) as file:
            while "keep trying: No space left" not in (line := _fill_and_read(file, command)):
                assert line
        before = latest_checkpoint(checkpoints)
        filler.unlink()
        command.wait_for(lambda: latest_checkpoint(checkpoints) != before)
        status, stdout, _ = command.interrupt()
    assert (status, "failed" in stdout) == (143, False)


def _fill_and_read(file, command):
    with contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))
    return command.process.stdout.readline()


def test_a_torn_line_of_the_log_does_not_spoil_the_next(original):
    shutil.copytree(original, "run")
    with Path("run/train.log").open("a") as file:
        file.write("torn")
    train()
    assert "torn" in Path("run/train.log").read_text().splitlines()
