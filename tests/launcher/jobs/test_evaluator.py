import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from a3c import load_agent
from a3c.storage.checkpoints import saved_steps
from launcher import InputError, Launcher, evaluate
from launcher.loading.config import load_config
from tests.runs import local_config, metrics_rows, summary, train
from tests.tiny_envs import Afterlife, Counter, Noise

pytestmark = pytest.mark.slow

EVERY_UPDATE = {"every_secs": 0, "episodes": 2}


class Scripted(Counter):
    """In the evaluator, pays the next of `scores` in each evaluation."""

    def __init__(self, scores=None):
        super().__init__(length=1)
        self.scores = iter(scores or [])

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.score = next(self.scores, 0)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.score, *rest


def scripted(scores, steps=200, **evaluation):
    config = local_config(Scripted, run={"max_env_steps": steps})
    evaluation = EVERY_UPDATE | {"env_kwargs": {"scores": scores}} | evaluation
    return Launcher(config | {"evaluation": evaluation}).run()


def test_the_best_weights_are_kept_through_a_resumption():
    result = scripted([1, 5, 2, 3], steps=80)
    run = result.run_dir
    assert (result.status, result.best_return, summary(run)["best_return"]) == ("finished", 5, 5)
    rows = [row for row in metrics_rows(run) if "evaluation_return" in row]
    scores = {row["evaluation_env_steps"]: row["evaluation_return"] for row in rows}
    assert scores == {20: 1, 40: 5, 60: 2, 80: 3}
    assert evaluate(run).env_steps == 40
    assert evaluate(run, weights="latest").env_steps == 80

    assert scripted([4, 3], steps=100).best_return == 4  # the old best, scored anew
    assert saved_steps(run / "best") == [40]
    scripted([4, 6], steps=120)
    assert saved_steps(run / "best") == [120]


def test_evaluations_by_steps_alone_repeat_in_local_mode():
    def outcome(name):
        evaluation = {"every_secs": 0, "every_steps": 100, "episodes": 2, "greedy": False}
        train("CartPole-v1", evaluation=evaluation, run={"log_dir": name, "max_env_steps": 400})
        scores = [r["evaluation_return"] for r in metrics_rows(name) if "evaluation_return" in r]
        weights = [variable.numpy() for variable in load_agent(name).policy.weights]
        return scores, saved_steps(Path(name, "best")), [array.tobytes() for array in weights]

    first = outcome("first")
    assert len(first[0]) == 4
    assert outcome("second") == first


def test_a_dead_runs_best_is_not_taken_for_the_next_ones():
    run = scripted([1], steps=20).run_dir
    shutil.rmtree(run / "checkpoints")
    train(policy={"hidden_sizes": [3]}, run={"max_env_steps": 40})
    assert evaluate(run).env_steps == 40
    assert [saved_steps(aside) for aside in run.glob("best-*")] == [[20]]


@pytest.mark.parametrize(
    ("evaluation", "status", "steps"),
    [
        ({"target": 5}, "stopped", 80),
        ({"target": 5, "first_step": 100}, "stopped", 160),
        ({"patience": 2}, "stopped", 120),
        ({"patience": 2, "min_improvement": 2}, "stopped", 60),
        ({"patience": 2, "every_steps": 100}, "finished", 200),
    ],
)
def test_a_target_or_a_plateau_stops_the_run(evaluation, status, steps):
    result = scripted([1, 2, 3, 5, 5, 4, 9], **evaluation)
    assert (result.status, result.env_steps) == (status, steps)


def test_bad_evaluation_settings_are_refused_before_training():
    config = local_config() | {"evaluation": {"env_kwargs": {"actions": 3}}}
    with pytest.raises(InputError, match=r"evaluation\.env_kwargs: .* has Discrete\(3\)"):
        Launcher(config).run()
    assert not Path("run").exists()


def test_trading_is_evaluated_on_the_validation_split():
    config = load_config({"env": {"id": "Trading-v0"}, "evaluation": {}})
    assert config.evaluation.env_kwargs == {"split": "validation"}


def test_the_evaluators_process_stops_a_synchronous_cluster_at_its_target():
    config = local_config(
        Afterlife,
        trainer={"algorithm": "ppo"},
        cluster={"num_ps": 1, "num_workers": 2},
        run={"max_env_steps": None},
    )
    config["evaluation"] = {"every_secs": 0.2, "greedy": False, "episodes": 64, "target": 0.9}
    jobs = set()

    def note_jobs(_):
        jobs.update(entry["job"] for entry in json.loads(Path("run/processes.json").read_text()))

    result = Launcher(config, callbacks=[note_jobs]).run()
    assert jobs == {"ps", "worker", "evaluator"}
    assert (result.status, result.best_return >= 0.9) == ("stopped", True)
    assert evaluate("run").env_steps == saved_steps(Path("run/best"))[0] <= result.env_steps

    # With no time for any other, the last weights are still scored.
    config["run"] |= {"log_dir": "short", "max_env_steps": 400}
    result = Launcher(config | {"evaluation": {"every_secs": 1000}}).run()
    assert saved_steps(Path("short/best")) == [result.env_steps]


def test_a_video_shows_the_first_episode():
    run = train("CartPole-v1", run={"max_env_steps": 20, "picture_secs": None}).run_dir
    length = evaluate(run, episodes=2, video="films/pole.gif", max_episode_steps=50).returns
    with Image.open("films/pole.gif") as gif:
        assert gif.size == (600, 400)
        assert 2 < gif.n_frames <= max(length) + 1
    evaluate(run, episodes=2, video="pole.mp4")
    with av.open("pole.mp4") as movie:
        frames = [frame.to_ndarray(format="gray") for frame in movie.decode(video=0)]
    assert len(frames) - 1 in length
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 100

    with pytest.raises(InputError, match=r"should end in \.gif"):
        evaluate(run, video="pole.txt")
    with pytest.raises(InputError, match="has no best weights"):
        evaluate(run, weights="best")


def test_a_video_of_nothing_is_refused_and_overwrites_nothing():
    run = train(Noise, kwargs={"space": Counter.observation_space}).run_dir
    Path("old.gif").write_text("old")
    with pytest.raises(InputError, match="renders no rgb_array"):
        evaluate(run, video="old.gif", trust=True)
    assert Path("old.gif").read_text() == "old"
