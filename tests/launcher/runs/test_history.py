"""The record of a run's launches, and what a launch says of the earlier ones."""

import shutil
from pathlib import Path

import pytest

from a3c.storage.checkpoints import saved_steps
from a3c.storage.yaml import read_yaml
from launcher import InputError, Launcher, RunError, evaluate
from launcher.monitoring.status import read_status
from launcher.runs.directory import RunDirectory
from tests.runs import local_config, metrics_rows, summary, train

SLOW_RATE, USUAL_RATE = {"learning_rate": 1e-5}, {"learning_rate": 7e-4}
RECORDS = ("config.yaml", "model.yaml", "launches.yaml", "summary.json", "metrics.jsonl")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(
        trainer=SLOW_RATE, run={"seed": 3, "log_dir": tmp_path_factory.mktemp("r")}
    ).run_dir


@pytest.fixture
def run(original):
    return shutil.copytree(original, Path("run").absolute())


def launches(run):
    return read_yaml(run / "launches.yaml")


def records(run):
    return [(run / name).read_bytes() for name in RECORDS]


@pytest.mark.parametrize("seed", [3, None])
def test_the_same_launch_again_gets_no_warning(run, seed, capsys):
    train(trainer=SLOW_RATE, run={"seed": seed})
    assert "warning" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("run_settings", "others", "complaint"),
    [
        ({"seed": 5}, {}, "run.seed is 5, but .* began with 3.* new run.log_dir.* run.seed=3$"),
        ({"seed": 0, "max_env_steps": 400}, {}, "run.seed is 0, but"),
        ({"seed": 5, "mirror": "copy"}, {}, "a new run.log_dir and run.mirror"),
        (
            {},
            {"trainer": USUAL_RATE},
            "finished.*learning_rate was 1e-05 and is now 0.0007.*max_env_steps$",
        ),
        ({}, {"cluster": {"num_envs": 2}}, "finished.*cluster.num_envs was 4 and is now 2"),
        ({}, {"evaluation": {}}, "finished.*evaluation was None"),
        ({"max_env_steps": 100}, {}, "finished.*run.max_env_steps was 200 and is now 100"),
    ],
)
def test_another_experiment_never_gets_this_ones_result(run, run_settings, others, complaint):
    before = records(run)
    with pytest.raises(InputError, match=complaint):
        train(run={"seed": 3} | run_settings, **{"trainer": SLOW_RATE} | others)
    assert records(run) == before


def test_settings_that_do_not_bear_on_the_result_may_change(run):
    others = {"trainer": SLOW_RATE, "cluster": {"stall_secs": 99}}
    assert train(run={"seed": 3, "keep_last": 9}, **others).env_steps == 200


@pytest.mark.slow
@pytest.mark.parametrize("record", ["kept", "missing", "damaged"])
def test_resuming_shows_the_changes_and_keeps_the_earlier_settings(run, record, capsys):
    if record == "missing":
        (run / "launches.yaml").unlink()
    elif record == "damaged":
        (run / "launches.yaml").write_text("- {torn")
    train(trainer=USUAL_RATE, run={"seed": 3, "max_env_steps": 220})

    changes = [
        "trainer.learning_rate was 1e-05 and is now 0.0007",
        "run.max_env_steps was 200 and is now 220",
    ]
    for text in (capsys.readouterr().out, (run / "train.log").read_text()):
        assert all(line in text for line in changes)
    first, second = launches(run)
    assert (first["seed"], first["config"]["trainer"]["learning_rate"]) == (3, 1e-5)
    assert (second["seed"], second["start_step"], second["changes"]) == (3, 200, changes)
    assert read_yaml(run / "config.yaml")["run"]["seed"] == 3
    assert len(list(run.glob("launches-damaged-*"))) == (record == "damaged")
    assert train(trainer=USUAL_RATE, run={"seed": 3}).env_steps == 220  # its first stage again


def test_an_edit_of_the_runs_own_config_is_a_change(run):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("discount: 0.99", "discount: 0.5"))
    with pytest.raises(InputError, match=r"trainer\.discount was 0\.99 and is now 0\.5"):
        Launcher(config).run()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"cluster": {"gpus": [99]}}, InputError),
        ({"trainer": {"value_weight": 1e300}}, RunError),  # at the first update
    ],
)
def test_a_resumption_that_fails_changes_nothing(run, change, error):
    before = records(run)
    with pytest.raises(error):
        train(run={"seed": 3, "max_env_steps": 400}, **change)
    assert records(run) == before
    assert (read_status(run).state, read_status(run).env_steps) == ("finished", 200)


@pytest.mark.slow
def test_without_checkpoints_it_says_that_it_starts_again(run, capsys):
    shutil.rmtree(run / "checkpoints")
    rows = metrics_rows(run)
    (run / "test.json").write_text("{}")
    train(run={"seed": 5, "max_env_steps": 40})

    shown = capsys.readouterr().out
    assert f"warning: The run had reached step 200, but {run}/checkpoints holds no" in shown
    assert [(each["seed"], each["start_step"]) for each in launches(run)] == [(3, 0), (5, 0)]
    [aside] = run.glob("logs-until-*")
    assert (metrics_rows(aside), summary(aside)["env_steps"]) == (rows, 200)
    assert max(row["env_steps"] for row in metrics_rows(run)) == 40
    assert not (run / "test.json").exists()


def train_and_then(action):
    def once(_):
        if Path("run/meta.json").exists():
            action()

    Launcher(local_config(run={"max_env_steps": None}), callbacks=[once]).run()


@pytest.mark.slow
def test_a_renamed_run_is_saved_under_its_new_name():
    with pytest.raises(InputError, match=r"was moved during training.*renamed/config\.yaml"):
        train_and_then(lambda: Path("run").rename("renamed"))
    assert [path.name for path in Path().iterdir()] == ["renamed"]
    assert saved_steps(Path("renamed/checkpoints")) == [summary("renamed")["env_steps"]]
    assert evaluate("renamed", episodes=1).env_steps == read_status("renamed").env_steps > 0


@pytest.mark.slow
def test_a_deleted_run_is_an_error():
    with pytest.raises(InputError, match="was moved or deleted during training"):
        train_and_then(lambda: shutil.rmtree("run"))
    assert not Path("run").exists()


def test_status_tells_a_run_that_never_began_and_a_series_from_a_killed_run():
    with pytest.raises(InputError, match="initial_ckpt_dir"):
        train(trainer={"algorithm": "ppo"}, run={"initial_ckpt_dir": "nowhere"})
    assert read_status("run").state == "unstarted"
    with RunDirectory(Path("run/trial-0")).claimed(), pytest.raises(InputError, match="a series"):
        read_status("run")
