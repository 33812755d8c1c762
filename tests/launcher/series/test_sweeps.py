"""Sweeps over algorithms, their verdicts, and runs side by side."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from a3c.storage.yaml import format_yaml, read_yaml
from launcher import InputError, RunError, compare, sweep
from launcher.config.series import SweepSettings
from launcher.series.pool import Job, SideBySide
from launcher.series.search import Search, Space
from launcher.series.sweep_result import summarise
from tests.commands import ENVIRONMENT, is_running, wait_until
from tests.runs import local_config, summary

ALGORITHMS = {"trainer.epochs": [1, 2], "trainer.algorithm": ["a3c", "ppo"]}


def points_of(parameters, **settings):
    space = Space(SweepSettings(parameters=parameters, **settings))
    search, points = Search(space, Path("study.jsonl"), 0), []
    for trial in search.trials():
        points.append(space.values(space.suggest(trial)))
        search.study.tell(trial, 0)
    return points


def test_a_grid_tries_a_key_only_with_the_algorithms_that_have_it():
    assert points_of(ALGORITHMS | {"trainer.discount": [0.5]}) == [
        {"trainer.algorithm": "a3c", "trainer.discount": 0.5},
        {"trainer.algorithm": "ppo", "trainer.discount": 0.5, "trainer.epochs": 1},
        {"trainer.algorithm": "ppo", "trainer.discount": 0.5, "trainer.epochs": 2},
    ]


def test_replay_and_actor_critic_keys_each_go_to_their_own_algorithm():
    own = {"trainer.entropy_weight.start": [0.1], "trainer.batch_size": [8]}
    assert points_of({"trainer.algorithm": ["a3c", "dqn"]} | own) == [
        {"trainer.algorithm": "a3c", "trainer.entropy_weight.start": 0.1},
        {"trainer.algorithm": "dqn", "trainer.batch_size": 8},
    ]


@pytest.mark.parametrize("epochs", [{"low": 1, "high": 9}, list(range(1, 8))])
def test_so_does_a_search_or_a_part_of_a_grid(epochs):
    points = points_of(ALGORITHMS | {"trainer.epochs": epochs}, trials=7)
    kinds = {(point["trainer.algorithm"], "trainer.epochs" in point) for point in points}
    assert kinds == {("a3c", False), ("ppo", True)}


@pytest.mark.parametrize(
    ("sections", "complaint"),
    [
        ({"sweep": {"parameters": ALGORITHMS | {"trainer.max_rho": [1]}}}, "it is for impala"),
        ({"sweep": {"seeds": [0, 1], "parallel": True}}, "should be auto, or a whole number"),
        ({"sweep": {"seeds": [0, 1], "parallel": 2}, "cluster": {"gpus": [0]}}, "cluster.gpus"),
        ({"sweep": {"seeds": [0]}, "run": {"callbacks": ["no:thing"]}}, "cannot import no:thing"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(sections, complaint):
    with pytest.raises(InputError, match=complaint):
        sweep(local_config(**sections))
    assert not Path("run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "rivals", "words"),
    [
        ([154, 454, 168], [2], "cannot tell it from trial 2: the choice of seeds"),
        ([454, 460, 470], [], "Trial 1 is the best"),
    ],
)
def test_a_sweep_calls_a_trial_the_best_only_if_it_can_tell(first, rivals, words):
    space = Space(SweepSettings(parameters={"x": [first, [110, 140, 78]]}))
    search = Search(space, Path("study.jsonl"), 0)
    for trial in search.trials():
        trial.set_user_attr("scores", scores := space.values(space.suggest(trial))["x"])
        search.study.tell(trial, sum(scores) / 3)
    result = summarise(search.study, space, [4, 5, 6], "return", Path("chosen"), None)
    assert (result.rivals, words in repr(result)) == (rivals, True)
    row = json.loads(json.dumps(result.summary()["trials"], allow_nan=False))[1]
    assert (row["seed 5"], row["p_beats_best"], row["low"] < 78, row["high"] > 140) == (
        140,
        0,
        1,
        1,
    )


@pytest.mark.slow
def test_algorithms_side_by_side_score_as_they_do_one_at_a_time(capsys, monkeypatch):
    in_notebook = type("Pole", (CartPoleEnv,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Pole", in_notebook, raising=False)
    results, rows = [], []
    for parallel in (1, 2):
        config = local_config(
            in_notebook,
            kwargs={"max_episode_steps": 50},
            trainer={"algorithm": "ppo", "minibatches": 2},
            run={"log_dir": f"run-{parallel}"},
            sweep={"parameters": ALGORITHMS, "parallel": parallel},
        )
        rows.clear()
        results.append(sweep(config, callbacks=[rows.append]))
        assert [row["env_steps"] >= 200 for row in rows].count(True) == 3
    assert results[0].trials.equals(results[1].trials)
    assert results[0].trials.score.nunique() > 1
    assert read_yaml(Path("run-2/sweep/trial-3/seed-0/config.yaml"))["trainer"]["minibatches"] == 2
    assert set(compare("run-2").groups.group) == {"a3c", "ppo, epochs=1", "ppo, epochs=2"}
    printed = capsys.readouterr().out
    assert "The trials of a3c leave out trainer.minibatches, trainer.epochs" in printed
    assert "trial-2/seed-0: Finished" in printed


@pytest.mark.slow
def test_jobs_overlap_and_can_be_stopped_and_a_dead_process_fails_only_its_own():
    def until_stopped(callbacks):
        while not callbacks[0]({"cores": len(os.sched_getaffinity(0))}):
            time.sleep(0.05)
        return "stopped"

    outcomes, rows = {}, []

    def job(name, work, callbacks=()):
        return Job(name, work, list(callbacks), lambda outcome: outcomes.update({name: outcome}))

    jobs = [
        job("waits", until_stopped, [rows.append, lambda _: "after" in outcomes]),
        job("dies", lambda _: os._exit(3)),
        job("after", lambda _: 7),
    ]
    SideBySide(2, pin_cores=True).run(lambda: jobs.pop(0) if jobs else None)
    assert (outcomes["waits"], outcomes["after"]) == ("stopped", 7)
    assert isinstance(outcomes["dies"], RunError) and "status 3" in str(outcomes["dies"])
    assert rows[0]["cores"] == max(1, len(os.sched_getaffinity(0)) // 2)


@pytest.mark.slow
def test_ctrl_c_saves_every_run_and_leaves_no_process():
    config = local_config(run={"max_env_steps": None}, sweep={"seeds": [0, 1], "parallel": 2})
    Path("sweep.yaml").write_text(format_yaml(config))
    runs = [Path(f"run/sweep/trial-1/seed-{seed}") for seed in (0, 1)]
    command = [sys.executable, "-m", "launcher", "sweep", "--config", "sweep.yaml"]
    options = {"env": ENVIRONMENT, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(lambda: all((run / "metrics.jsonl").exists() for run in runs))
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()
    wait_until(lambda: not any(map(is_running, children)), timeout=10)
    for run in runs:
        assert summary(run)["status"] == "interrupted"
        assert list(run.glob(f"checkpoints/model.ckpt-{summary(run)['env_steps']}.index"))
