import itertools
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from a3c.config.schedules import Budget, Counters
from a3c.rollout import Episode
from a3c.storage.checkpoints import saved_steps
from launcher import InputError, compare, read_episodes
from launcher.monitoring.display import Display
from launcher.monitoring.monitor import Monitor
from launcher.monitoring.status import StatusBoard
from launcher.protocol.messages import Report
from launcher.protocol.tasks import Task
from launcher.runs.directory import RunDirectory
from launcher.runs.episodes import RolloutEnd, append_episodes
from launcher.runs.journal import Journal
from launcher.runs.remote import Mirror
from tests.commands import Command
from tests.launcher.comparing.made_up_runs import write_run
from tests.runs import stored_run, train
from tests.tiny_envs import Counter


def log(run, start_step, steps, score):
    rollouts = [RolloutEnd(step, step / 100, 1) for step in steps]
    append_episodes(run.episodes_path, start_step, rollouts, [Episode(score, 5, 0)] * len(steps))


def test_going_back_to_a_checkpoint_voids_later_episodes_and_a_torn_line_harms_no_other():
    run = write_run("run", 0)
    log(run, 0, [10, 20, 30], 1)
    log(run, None, [40], 1)
    log(run, 30, [35, 45], 2)
    run.episodes_path.write_bytes(run.episodes_path.read_bytes() + b'{"rollouts":[[50,')
    log(run, 20, [], 3)
    log(run, None, [25], 3)
    table = read_episodes("run")
    assert table[["env_steps", "episode_return"]].values.tolist() == [[10, 1], [20, 1], [25, 3]]


def test_metrics_that_only_some_episodes_have_and_scores_that_are_not_finite_are_kept_apart():
    run = write_run("run", 0)
    episodes = [Episode(np.nan, 1, 0), Episode(0.1234567891, 2, 0, {}, {"success": 1.0})]
    append_episodes(run.episodes_path, 0, [RolloutEnd(1000, 0.5, 2)], episodes)
    expected = [[1000, 0.5, np.nan, 1, np.nan], [1000, 0.5, 0.1234568, 2, 1]]
    np.testing.assert_equal(read_episodes("run").to_numpy(), expected)
    assert compare("run", metric="success").groups.iqm[0] == 1


def test_a_short_episode_takes_under_eight_bytes():
    episodes = [Episode(22.0, 22, 0)] * 1400
    append_episodes(Path("log"), None, [RolloutEnd(1_000_000, 12.345, 14)] * 100, episodes)
    assert Path("log").stat().st_size < 8 * len(episodes)


def test_a_mirror_that_went_on_elsewhere_replaces_this_machines_lost_episodes():
    here = write_run("here", 0)
    log(here, 0, [10], 1)
    shutil.copytree("here", "mirror")
    log(here, None, [20], 1)
    here.move_to(Path("mirror"))
    log(here, 10, [20, 30], 2)
    mirror = Mirror("mirror")
    mirror.fetch(mirror.names(), Path("here"), with_logs=True)
    assert list(read_episodes("here").episode_return) == [1, 2, 2]


def test_losing_the_servers_voids_the_episodes_since_the_last_save():
    monitor = monitor_of("run")

    def report(step):
        ends, episodes = [RolloutEnd(step, 1, 1)], [Episode(1, 5, 0)]
        monitor.handle(Report(step, Counters(step), episodes=episodes, steps=5, rollouts=ends))

    report(10)
    report(30)
    monitor.rewind(10)
    report(20)
    assert list(read_episodes("run").env_steps) == [10, 20]


def monitor_of(name, start_step=0):
    run = write_run(name, 0) if not start_step else RunDirectory(Path(name))
    board = StatusBoard(run, [Task("worker", index, None, 1) for index in (0, 1)], None)
    return Monitor(run, board, Display(Budget()), [], start_step=start_step)


def test_the_final_return_is_that_of_the_last_episodes_whoever_reports_first():
    scores = np.random.default_rng(0).integers(500, size=(2, 40, 3)).tolist()

    def report(worker, rollouts):
        ends = [RolloutEnd(10 * (index + 1), index / 10, 3) for index in rollouts]
        episodes = [Episode(score, 5, 0) for index in rollouts for score in scores[worker][index]]
        counters = Counters(ends[-1].env_steps)
        return Report(rollouts[-1], counters, episodes=episodes, rollouts=ends), f"worker {worker}"

    orders = {
        "one": [(0, range(40)), (1, range(40))],
        "other": [(1, range(30)), (0, range(9)), (1, range(30, 40)), (0, range(9, 40))],
    }
    expected = np.swapaxes(scores, 0, 1).ravel()[-100:].mean()
    for name, order in orders.items():
        monitor = monitor_of(name)
        for worker, rollouts in order:
            monitor.handle(*report(worker, rollouts))
        for each in (monitor, monitor_of(name, start_step=400)):
            assert each.finish(Budget(), interrupted=False).episode_return == expected
        assert read_episodes(name).episode_return.tail(100).mean() == expected


def test_a_dead_workers_journal_adds_only_whole_entries_that_were_not_reported():
    monitor, journal = monitor_of("run"), Journal(Path("run/worker_1"))
    ends, episodes = [RolloutEnd(10, 1, 1)], [Episode(np.float32(1), np.int64(5), 0)]
    journal.add(ends[0], episodes)
    monitor.handle(
        Report(time.time(), Counters(10), {}, [Episode(1, 5, 0)], rollouts=ends), "worker 1"
    )
    for step in (20, 30):
        journal.add(RolloutEnd(step, 1, 1), episodes)
    journal.close()
    [file] = Path("run/worker_1").iterdir()
    file.write_bytes(file.read_bytes()[:-3])
    monitor.finish(Budget(), interrupted=False)
    assert list(read_episodes("run").env_steps) == [10, 20]


class Fatal(Counter):
    """Kills its process, once in a run, at the first step after its 30th episode."""

    def __init__(self):
        super().__init__(length=5)
        self.calls = itertools.count()

    def step(self, action):
        if next(self.calls) == 150 and not Path("killed").exists():
            Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


@pytest.mark.slow
def test_a_killed_worker_loses_no_finished_episode():
    cluster = {"num_ps": 1, "num_workers": 1}
    result = train(f"{__name__}:Fatal", cluster=cluster, run={"max_env_steps": 800})
    assert Path("killed").exists()
    assert read_episodes("run").episode_length.sum() == result.env_steps == 800


def test_a_run_of_the_release_has_no_log_to_read():
    with pytest.raises(InputError, match=r"has no episodes\.jsonl"):
        read_episodes(stored_run())


@pytest.mark.slow
def test_the_log_is_complete_and_repeats_across_a_resumption_from_the_mirror():
    first = train("CartPole-v1", run={"max_env_steps": 1000, "mirror": "mirror"})
    before = read_episodes("run")
    assert before.episode_return.mean() == pytest.approx(first.episode_return)
    assert before.env_steps.nunique() > len(before) / 2
    train("CartPole-v1", run={"max_env_steps": 1000, "log_dir": "again"})
    repeated = read_episodes("again").assign(training_secs=before.training_secs)
    pd.testing.assert_frame_equal(repeated, before)

    shutil.rmtree("run")
    train("CartPole-v1", run={"max_env_steps": 2000, "mirror": "mirror"})
    after = read_episodes(Path("mirror").absolute().as_uri())
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert 1500 < after.episode_length.sum() <= after.env_steps.max()
    assert "Resumed with another run.max_env_steps" in compare("run").notes[0]


@pytest.mark.slow
def test_a_killed_run_has_each_episode_once_when_it_has_resumed():
    env, cluster = {"id": "CartPole-v1", "kwargs": {}}, {"num_ps": 0}
    kwargs = {"max_episode_steps": 5}
    with Command(env=env, kwargs=kwargs, cluster=cluster, run={"save_secs": 1.5}) as command:

        def is_past_a_save():
            steps = saved_steps(command.run / "checkpoints")
            return steps and command.rows() and command.rows()[-1]["env_steps"] > steps[-1]

        command.wait_for(is_past_a_save)
    saved = saved_steps(command.run / "checkpoints")[-1]
    result = train(env, kwargs=kwargs, run={"max_env_steps": saved + 200})
    # Each of the four environments leaves one episode unfinished in each launch.
    assert 0 <= result.env_steps - read_episodes("run").episode_length.sum() <= 2 * 4 * 5
