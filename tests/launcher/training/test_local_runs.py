"""The launcher and the worker, end to end in one process."""

import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium import spaces
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from a3c.storage.checkpoints import saved_steps
from launcher import InputError, Launcher, RunError, evaluate
from launcher.config.schema import RunSettings
from launcher.domains.environments import evaluation_seed, training_seed
from launcher.jobs import checkpointer
from launcher.runs import uploader
from tests.runs import local_config, metrics_rows, saved_variables, summary, train
from tests.tiny_envs import Counter, Noise

pytestmark = pytest.mark.slow

ENDLESS = {"max_env_steps": None}


@pytest.fixture
def hangup_restored():
    handler = signal.getsignal(signal.SIGHUP)
    yield
    signal.signal(signal.SIGHUP, handler)


@pytest.mark.parametrize(
    ("is_compiled", "phases"), [(False, {"policy", "environment"}), (True, {"rollout"})]
)
def test_a_run_leaves_its_results(is_compiled, phases, capsys):
    env = {"id": "CartPole-v1", "compiled": is_compiled}
    trainer = {"compile": "auto", "normalize_returns": False}  # so that gradients need clipping
    result = train(env, trainer=trainer, run={"max_env_steps": 2000})

    run = Path("run").absolute()
    assert (result.status, result.run_dir) == ("finished", run)
    assert 2000 <= result.env_steps < 2020
    assert summary(run) == result.summary()
    assert json.loads((run / "meta.json").read_text())["format_version"] == 2
    assert not (run / "processes.json").exists()
    last = metrics_rows(run)[-1]
    assert (last["env_steps"], last["episode_return"]) == (result.env_steps, result.episode_return)
    assert last["clipped_gradient_norm"] == pytest.approx(0.5) and last["gradient_norm"] > 0.5
    assert last["weights_age"] == 0
    assert saved_variables(run)["global_step"] == result.env_steps
    assert set(result.profile) == {*phases, "gradient", "parameters", "bookkeeping"}
    # Two torsos of (4 + 1) * 16, and heads of (16 + 1) * 3.
    assert "The model has 211 parameters" in (run / "train.log").read_text()
    screen = capsys.readouterr().out
    assert f"Results are in {run}" in screen
    assert "\x1b" not in screen
    assert ("A compiled version of CartPole-v1 stands in" in screen) == is_compiled

    events = EventAccumulator(str(run / "worker_0")).Reload()
    assert events.Graph().node
    assert set(events.PluginTagToContent("images")) == {"episode/picture"}
    assert set(events.PluginTagToContent("text")) == {"model"}
    assert "policy/logits/kernel" in events.PluginTagToContent("histograms")
    assert set(events.PluginTagToContent("scalars")) >= {
        "episode/return",
        "episode/length",
        *(f"time_share/{phase}" for phase in phases),
        *(f"train/{name}" for name in ("policy_loss", "value_loss", "entropy", "weights_age")),
        *(f"train/{name}" for name in ("gradient_norm", "clipped_gradient_norm")),
    }


def test_a_seed_repeats_exactly_and_another_does_not():
    def weights(name, seed):
        run = {"log_dir": name, "seed": seed, "max_env_steps": 600}
        variables = saved_variables(train("CartPole-v1", run=run).run_dir)
        del variables["training_secs"]
        return {name: value.tobytes() for name, value in variables.items()}

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_workers_resumptions_and_evaluation_never_share_seeds():
    first = training_seed(0, 0, first_env=0)
    assert training_seed(0, 0, first_env=16) == first + 16
    assert abs(training_seed(0, 500, first_env=0) - first) > 1000
    assert abs(training_seed(1, 0, first_env=0) - first) > 1000
    assert 2**30 <= evaluation_seed(0) < 2**31 - 1000


def test_nested_observations_with_images_train_and_keep_their_mean_frame():
    space = spaces.Dict(
        {
            "view": spaces.Box(0, 255, (8, 8, 3), np.uint8),
            "rest": spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (6, 2), np.float64)]),
        }
    )
    result = train(Noise, kwargs={"space": space}, policy={"core": "gru"})
    mean = saved_variables(result.run_dir)["policy/torso/encoder/view_encoder/mean"]
    assert mean == pytest.approx(np.full((8, 8, 3), 127.5), abs=20)
    assert result.env_steps == result.updates * 20 == 200


def test_checkpoints_follow_the_step_interval_and_the_retention():
    train(run={"max_env_steps": 390, "save_steps": 50, "keep_last": 2, "keep_every": 150})
    assert saved_steps(Path("run/checkpoints")) == [160, 300, 360, 400]


def test_checkpoints_follow_the_clock():
    train(run={"max_env_steps": 60, "save_secs": 1e-6})
    assert saved_steps(Path("run/checkpoints")) == [20, 40, 60]


@pytest.mark.parametrize(("took", "wait"), [(0.01, 30), (1.8, 60), (100, 600)])
def test_by_default_saves_are_as_frequent_as_their_cost_allows(took, wait):
    assert checkpointer.secs_until_next_save(RunSettings().save_secs, took) == pytest.approx(wait)


def test_the_default_saves_push_out_no_other_checkpoint_here_or_in_the_mirror(monkeypatch):
    monkeypatch.setattr(checkpointer, "_SHORTEST_SECS", 0)  # so that every update is saved
    monkeypatch.setattr(checkpointer, "_SAVING_SHARE", float("inf"))
    monkeypatch.setattr(uploader, "_POLL_SECS", 0.01)
    train(run={"max_env_steps": 240, "save_steps": 100, "keep_last": 9, "mirror": "copy"})
    assert Path("run/train.log").read_text().count("Saved step") == 12
    for folder in ("run", "copy"):
        assert saved_steps(Path(folder, "checkpoints")) == [100, 200, 240]


def test_a_time_budget_ends_the_run_for_good():
    result = train(run=ENDLESS | {"max_secs": 1})
    assert result.status == "finished"
    assert result.training_secs >= 1
    assert train(run=ENDLESS | {"max_secs": 1}).env_steps == result.env_steps


def test_a_callback_watches_and_stops():
    rows = []
    callbacks = [rows.append, lambda row: ["a drawn line"], lambda row: np.bool_(len(rows) == 2)]
    result = Launcher(local_config(run=ENDLESS), callbacks=callbacks).run()
    assert result.status == "stopped"
    assert len(rows) >= 2
    assert rows == metrics_rows("run")
    assert saved_variables("run")["global_step"] == result.env_steps


def test_a_callbacks_error_is_raised_after_saving():
    with pytest.raises(ZeroDivisionError):
        Launcher(local_config(run=ENDLESS), callbacks=[lambda row: 1 / 0]).run()
    assert summary("run")["status"] == "failed"
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"]


@pytest.mark.parametrize(
    ("number", "raised"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit), (signal.SIGHUP, SystemExit)],
)
@pytest.mark.usefixtures("hangup_restored")
def test_a_signal_saves_and_is_then_passed_on(number, raised):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may be under nohup
    before = signal.getsignal(number)
    with pytest.raises(raised):
        Launcher(
            local_config(run=ENDLESS), callbacks=[lambda _: os.kill(os.getpid(), number)]
        ).run()
    assert summary("run")["status"] == "interrupted"
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"]
    assert signal.getsignal(number) is before


@pytest.mark.usefixtures("hangup_restored")
def test_under_nohup_a_closed_terminal_changes_nothing():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    def hang_up_and_then_stop(_):
        os.kill(os.getpid(), signal.SIGHUP)
        return True

    result = Launcher(local_config(run=ENDLESS), callbacks=[hang_up_and_then_stop]).run()
    assert result.status == "stopped"


def test_an_environments_error_names_its_line_and_keeps_the_progress():
    with pytest.raises(
        RunError, match=r"the simulator caught fire \(.*tiny_envs.py, line"
    ) as caught:
        train(kwargs={"fails_at": 12})
    assert isinstance(caught.value.__cause__, RuntimeError)
    assert "Traceback" in Path("run/train.log").read_text()
    assert (summary("run")["status"], summary("run")["env_steps"]) == ("failed", 40)
    assert saved_steps(Path("run/checkpoints")) == [40]


class Poisoned(Counter):
    def __init__(self, poison):
        super().__init__()
        self.poison = poison

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.poison if self.steps > 10 else reward, *rest


@pytest.mark.parametrize(
    ("poison", "error", "complaint"),
    [
        (np.nan, InputError, "Poisoned in worker 0, at its step 11: the reward is nan"),
        (1e30, RunError, "gradient is not finite at step 40"),
    ],
)
def test_nothing_non_finite_reaches_the_weights(poison, error, complaint):
    with pytest.raises(error, match=complaint):
        train(Poisoned, kwargs={"poison": poison})
    assert all(np.isfinite(value).all() for value in saved_variables("run").values())


def test_two_launchers_cannot_share_a_directory():
    def intrude(_):
        with pytest.raises(InputError, match="in use by another launcher"):
            train()
        assert json.loads(Path("run/processes.json").read_text())[0]["pid"] == os.getpid()
        return True

    assert Launcher(local_config(run=ENDLESS), callbacks=[intrude]).run().status == "stopped"


def test_each_run_without_a_log_dir_gets_a_new_one():
    launcher = Launcher(local_config(run={"log_dir": None, "tag": "try", "max_env_steps": 20}))
    first, second = launcher.run().run_dir, launcher.run().run_dir
    assert first != second
    assert first.parent == Path.cwd() / "runs/Counter"
    assert first.name.endswith("-try")


def test_a_users_own_directory_is_not_overwritten():
    Path("run").mkdir()
    Path("run/config.yaml").write_text("mine")
    with pytest.raises(InputError, match="not a run directory"):
        train()
    assert [path.read_text() for path in Path("run").iterdir()] == ["mine"]


class Talker(Counter):
    def __init__(self):
        self.action_space = spaces.Text(5)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"env": Talker}, "Talker has an unsupported action space Text"),
        ({"kwargs": {"lenght": 3}}, "unexpected keyword argument 'lenght'"),
        ({"run": {"log_dir": "file/run"}}, "cannot write to the run directory"),
        ({"run": {"log_dir": "file"}}, "it is a file"),
        ({"run": {"initial_ckpt_dir": "nowhere"}}, "run.initial_ckpt_dir: .*no such directory"),
        ({"cluster": {"gpus": [99]}}, "names GPU 99"),
        ({"trainer": {"algorithm": "json:JSONDecoder"}}, "must be a subclass of Algorithm"),
    ],
)
def test_bad_input_names_its_cause(settings, complaint):
    shutil.copy(__file__, "file")
    with pytest.raises(InputError, match=complaint):
        train(**settings)


@pytest.mark.parametrize(
    ("how", "vectorization", "cause"),
    [(sys.exit, "sync", "SystemExit: 9"), (os._exit, "subprocess", "died, with exit code 9")],
)
def test_an_environment_that_exits_is_a_failure_and_the_run_is_saved(how, vectorization, cause):
    env = {"id": "tests.tiny_envs:Quitter", "vectorization": vectorization}
    with pytest.raises(RunError, match=cause):
        train(env, kwargs={"how": how})
    assert saved_steps(Path("run/checkpoints")) == [40]


def test_a_subprocesss_error_is_raised_and_not_also_printed(capfd):
    env = {"id": "tests.tiny_envs:Counter", "vectorization": "subprocess"}
    with pytest.raises(RunError, match="caught fire"):
        train(env, kwargs={"fails_at": 2}, cluster={"num_envs": 2})
    assert "caught fire" not in "".join(capfd.readouterr())
    assert "tiny_envs.py" in Path("run/train.log").read_text()


def test_unwritable_metrics_do_not_end_the_run(capsys):
    Path("run/metrics.jsonl").mkdir(parents=True)
    assert train().status == "finished"
    assert "warning: Cannot write" in capsys.readouterr().out


def test_the_callers_random_numbers_are_left_alone_and_a_drawn_seed_is_recorded():
    before = random.getstate(), np.random.get_state()
    train(run={"seed": None})
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)
    assert isinstance(yaml.safe_load(Path("run/config.yaml").read_text())["run"]["seed"], int)


def test_evaluation_cuts_an_endless_episode_short():
    result = evaluate(train(kwargs={"length": None}).run_dir, episodes=2, max_episode_steps=50)
    assert (result.returns, result.cut_short) == ([50, 50], 2)
