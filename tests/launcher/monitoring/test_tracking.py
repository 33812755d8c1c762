import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from a3c.storage.yaml import format_yaml
from launcher import InputError, Launcher
from launcher.config.showing import redacted
from launcher.monitoring import tracking
from tests.commands import ENVIRONMENT
from tests.runs import local_config, metrics_rows, train
from tests.tiny_envs import Counter

CALLS = []
RELEASE = threading.Event()
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db",
    "DO_NOT_TRACK": "true",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}
SECRETS = {"feed": "amqp://me:hunter2@broker/prices", "api_key": "hunter2", "odd (name)": 3}


class Connected(Counter):
    def __init__(self, **_):
        super().__init__()


class Recorder:
    def __init__(self, run_id, name, config):
        CALLS.append((run_id, name, config))

    def log(self, row):
        CALLS.append(row)

    def close(self, status):
        CALLS.append(status)


class DownAtFirst(Recorder):
    def __init__(self, *_):
        if not RELEASE.is_set():
            RELEASE.set()
            raise ConnectionError("cannot reach https://me:hunter2@tracker")


def fail(row):
    raise SystemExit("it is broken")


def hang(row):
    RELEASE.wait()


def stop(row):
    return True


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    folders = {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CACHE", "CONFIG", "DATA")}
    for name, value in (OFFLINE | folders).items():
        monkeypatch.setenv(name, value)
    CALLS.clear()
    RELEASE.clear()
    yield OFFLINE | folders
    RELEASE.set()


def tracked(*names, **run):
    callbacks = [name if name == "mlflow" else f"{__name__}:{name}" for name in names]
    return train(f"{__name__}:Connected", kwargs=SECRETS, run={"callbacks": callbacks} | run)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"password": 1234, "dbPassword": "x"}, {"password": "***", "dbPassword": "***"}),
        ({"broker": [{"APIKey": "x", "auth": ["a", "b"]}]}, None),
        ("s3://id:se/cr@et@bucket/run", "s3://***@bucket/run"),
        ("https://host/prices.csv?sig=abc", "https://host/prices.csv?***"),
        ("host=db password='a b' user=me", "host=db password=*** user=me"),
        ("Authorization: Bearer abc", "Authorization: ***"),
    ],
)
def test_secrets_are_hidden(given, expected):
    assert redacted(given) == (expected or {"broker": [{"APIKey": "***", "auth": "***"}]})


def test_ordinary_settings_are_not_hidden():
    plain = {"max_tokens": 5, "keys": "/keys", "monkey": "a:b", "passes": 2, "token": None}
    assert redacted(plain) == plain


@pytest.mark.parametrize(
    ("callbacks", "complaint"),
    [
        (["tensorboard"], "should be mlflow, wandb or package.module:function"),
        ([lambda row: None], "in a module that can be imported"),
        (["missing:function"], "run.callbacks: cannot import missing:function"),
        (["math:pi"], "should be a function of one row"),
        (["os:getcwd"], "should be a function of one row"),
        (["pathlib:Path"], "needs the methods log"),
        ("wandb", r'wandb is not installed. Run: pip install "a3c-lab\[wandb\]"'),
    ],
)
def test_a_bad_callback_is_refused_before_anything_is_written(callbacks, complaint, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=complaint):
        Launcher(local_config(run={"callbacks": callbacks})).run()
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_tracker_gets_every_row_and_one_id_until_the_run_starts_again_from_nothing():
    tracked("Recorder")
    (run_id, name, config), *rows, status = CALLS
    assert (name, rows, status) == ("run", metrics_rows("run"), "finished")
    assert (config["trainer.rollout_length"], "hunter2" in str(config)) == (5, False)
    tracked("Recorder", max_env_steps=400)
    shutil.rmtree("run/checkpoints")
    tracked("Recorder")
    assert [call[0] == run_id for call in CALLS if type(call) is tuple] == [True, True, False]


@pytest.mark.slow
def test_trackers_that_fail_or_hang_cost_a_warning_and_a_function_can_stop_the_run(monkeypatch):
    monkeypatch.setattr(tracking, "_LAST_ROWS_SECS", 0.5)
    assert tracked("fail", "hang", "stop", max_env_steps=None).status == "stopped"
    log = Path("run/train.log").read_text()
    assert (log.count("it is broken"), log.count("hang is not answering")) == (1, 1)


@pytest.mark.slow
def test_rows_wait_for_a_tracker_that_is_down_at_the_start():
    tracked("DownAtFirst")
    assert [*metrics_rows("run"), "finished"] == CALLS
    assert "https://***@tracker" in Path("run/train.log").read_text()


@pytest.mark.slow
def test_mlflow_has_one_run_across_a_resumption():
    mlflow = pytest.importorskip("mlflow")
    tracked("mlflow")
    tracked("mlflow", max_env_steps=400)
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("a3c-lab").experiment_id])
    history = client.get_metric_history(run.info.run_id, "episode_return")
    rows = [(row["env_steps"], row["episode_return"]) for row in metrics_rows("run")]
    assert [(point.step, point.value) for point in history] == rows
    assert (run.info.status, run.data.params["run.max_env_steps"]) == ("FINISHED", "200")
    assert run.data.tags["changed.run.max_env_steps"] == "400"
    assert b"hunter2" not in Path("mlflow.db").read_bytes()


ODD_NAMES = ["a", "a/b", "c/d", "c", "p&l", "p%l", "info//x", "info/..", "/", "..x", "é" * 300, "*"]
ODD_ROW = {"time": 1, "env_steps": 20} | {name: n for n, name in enumerate(ODD_NAMES, 100)}


@pytest.mark.slow
@pytest.mark.parametrize("store", ["sqlite:///{}/mlflow.db", "file://{}/mlruns"])
def test_mlflow_takes_any_name_and_the_chosen_experiment(store, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.format(Path.cwd()))
    open_tracker = tracking.find_trackers(["mlflow"])["mlflow"]

    def experiment_of_a_run():
        tracker = open_tracker("id", "name", dict.fromkeys(ODD_NAMES, "x" * 9000))
        tracker.log(ODD_ROW)
        [run] = mlflow.MlflowClient().search_runs([each.experiment_id for each in active()])
        assert sorted(run.data.metrics.values()) == sorted(ODD_ROW.values())[1:]
        return mlflow.MlflowClient().get_experiment(run.info.experiment_id)

    def active():
        return mlflow.MlflowClient().search_experiments()

    for expected in ("a3c-lab", "a3c-lab-2"):
        used, client = experiment_of_a_run(), mlflow.MlflowClient()
        assert used.name == expected
        client.delete_experiment(used.experiment_id)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mine := client.create_experiment("mine"))
    client.delete_experiment(mine)
    with pytest.raises(InputError, match=f"'mine' is deleted.*experiments restore -x {mine}"):
        experiment_of_a_run()
    client.restore_experiment(mine)
    assert experiment_of_a_run().name == "mine"


@pytest.mark.slow
def test_wandb_gets_the_rows_under_one_id_and_no_secret_from_the_command_line(offline):
    pytest.importorskip("wandb")
    config = local_config(f"{__name__}:Connected", run={"callbacks": ["wandb"]})
    Path("config.yaml").write_text(format_yaml(config))
    script = """
import sys, launcher.cli
for steps in 200, 400:
    launcher.cli.main([*sys.argv[1:], f"run.max_env_steps={steps}"])
"""
    arguments = ["--config", "config.yaml", "--set", "env.kwargs.password=hunter2"]
    subprocess.run(
        [sys.executable, "-c", script, *arguments], env=ENVIRONMENT | offline, check=True
    )

    run_id = json.loads(Path("run/meta.json").read_text())["run_id"]
    files = sorted(Path("wandb").glob("offline-run-*/*.wandb"))
    assert [file.name for file in files] == [f"run-{run_id}-1.wandb"] * 2
    recorded = b"".join(file.read_bytes() for file in files)
    assert b"trainer.rollout_length" in recorded
    assert all(repr(row["loss"]).encode() in recorded for row in metrics_rows("run"))
    assert b"hunter2" not in recorded
    assert not list(Path("wandb").glob("offline-run-*/files/wandb-metadata.json"))
