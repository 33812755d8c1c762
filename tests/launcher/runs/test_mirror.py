import errno
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from a3c.storage.checkpoints import saved_steps
from launcher import InputError, Launcher, backtest, evaluate
from launcher.runs.remote import Mirror, complete_steps
from tests.commands import Command, wait_until
from tests.ports import free_ports
from tests.runs import metrics_rows, saved_variables, train
from tests.trading_runs import prices, trading_config

pytestmark = pytest.mark.slow


class S3:
    """moto's server, on loopback."""

    def __init__(self):
        [self.port] = free_ports(1)

    def start(self):
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen(command, stdout=-3, stderr=-3)
        wait_until(self._answers)
        Mirror("s3://bucket")._files.mkdir("bucket")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def variables(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "NO_PROXY": "127.0.0.1",
        }

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def s3(monkeypatch):
    server = S3()
    for name, value in server.variables().items():
        monkeypatch.setenv(name, value)
    server.start()
    yield server
    server.stop()


def test_a_new_machine_has_everything_from_s3_alone(s3):
    url = "s3://bucket/runs/mine"
    config = trading_config(
        prices(),
        run={"mirror": url, "save_steps": 20, "keep_last": 1},
        evaluation={"episodes": 1, "every_secs": 1000},
    )
    first = Launcher(config).run()
    expected, rows = backtest("run").total_return, metrics_rows("run")
    assert complete_steps(Mirror(url).names(), "checkpoints") == [first.env_steps]
    shutil.rmtree("run")

    assert backtest(url).total_return == expected
    assert evaluate(url, episodes=1).env_steps == first.env_steps
    warm = Launcher(
        trading_config(prices(), run={"log_dir": "warm", "initial_ckpt_dir": url})
    ).run()
    assert "Starting from the weights" in (warm.run_dir / "train.log").read_text()
    resumed = Launcher(f"{url}/config.yaml", overrides={"run.max_env_steps": 80}).run()
    assert (resumed.env_steps, resumed.updates) == (80, 4)
    assert metrics_rows(resumed.run_dir)[: len(rows)] == rows
    assert len(list(resumed.run_dir.glob("worker_0/events*"))) == 2
    assert complete_steps(Mirror(url).names(), "checkpoints") == [80]


def test_training_goes_on_through_an_outage_and_the_mirror_catches_up(s3):
    run = {"mirror": "s3://bucket/run", "save_secs": 2}
    with Command(cluster={"num_ps": 0}, run=run, variables=s3.variables()) as command:
        command.wait_for(lambda: complete_steps(Mirror(run["mirror"]).names(), "checkpoints"))
        s3.stop()
        command.wait_for(lambda: "Cannot upload" in command.log())
        saves = command.log().count("Saved step")
        command.wait_for(lambda: command.log().count("Saved step") > saves)
        s3.start()
        command.wait_for(lambda: "up to date again" in command.log())
        assert command.interrupt()[0] == 143
    assert evaluate(run["mirror"], episodes=1).env_steps == saved_steps(Path("run/checkpoints"))[-1]


@pytest.fixture
def mirrored():
    """At steps 100 and 200, with the run itself gone."""
    train(run={"mirror": "copy", "save_steps": 100})
    shutil.move("run", "lost")
    return f"file://{Path.cwd()}/copy"


def test_the_same_config_resumes_from_the_mirror(mirrored):
    assert train(run={"mirror": "copy"}).status == "finished"
    np.testing.assert_equal(saved_variables("run"), saved_variables("lost"))
    assert saved_steps(Path("copy/checkpoints")) == [100, 200]  # though only one was fetched
    assert "already finished" in Path("run/train.log").read_text().partition("Saved step 200")[2]


def test_a_damaged_checkpoint_is_fetched_again(mirrored):
    shutil.move("lost", "run")
    Path("run/checkpoints/model.ckpt-200.index").write_bytes(b"spoilt")
    train(run={"mirror": "copy"})
    assert "already finished" in Path("run/train.log").read_text()


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("suffix", ["sha256", "index", "data-00000-of-00001"])
def test_a_half_uploaded_checkpoint_is_never_chosen(mirrored, suffix):
    file = Path(f"copy/checkpoints/model.ckpt-200.{suffix}")
    file.unlink() if suffix == "sha256" else file.write_bytes(file.read_bytes()[:50])
    assert evaluate(mirrored, episodes=1).env_steps == 100


def test_another_runs_mirror_is_left_alone(mirrored):
    train()
    with pytest.raises(InputError, match="holds another run"):
        train(run={"mirror": "copy", "max_env_steps": 400})
    assert saved_steps(Path("copy/checkpoints")) == [100, 200]


def test_a_url_that_leads_nowhere_is_bad_input():
    with pytest.raises(InputError, match="there is nothing at"):
        evaluate(f"file://{Path.cwd()}/none")
    with pytest.raises(InputError, match="cannot open nonesuch://a"):
        train(run={"mirror": "nonesuch://a"})


@pytest.mark.parametrize("folder", ["copy", "copy/checkpoints"])
def test_a_folder_that_cannot_be_listed_is_an_error_and_not_empty(monkeypatch, folder):
    mirror, scandir = Mirror("copy"), os.scandir
    assert mirror.names() == set()
    mirror.write("checkpoints/a", b"")
    assert mirror.names() == {"checkpoints/a"}

    def failing(path):
        if Path(path) == Path(folder).absolute():
            raise OSError(errno.EIO, "Input/output error")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", failing)
    with pytest.raises(InputError, match=r"cannot copy .*Input/output error"):
        evaluate(f"file://{Path.cwd()}/copy")
