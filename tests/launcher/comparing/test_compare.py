import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from a3c.storage.yaml import format_yaml, read_yaml
from launcher import InputError, compare
from launcher.cli import main
from tests.launcher.comparing.made_up_runs import write_group, write_run
from tests.runs import ROOT, stored_run
from tests.test_docs import run_blocks

PPO = {"trainer.algorithm": "ppo"}
TEXT = '=1+1<img src=x onerror="alert(1)">$x^$'


def labels_of(*changes):
    for index, own in enumerate(changes):
        write_run(f"runs/{index}", 100 - index, own, steps=100)
    return list(compare("runs").groups.group)


def test_runs_that_differ_by_seed_and_bookkeeping_are_one_group():
    write_group("runs/ppo", [400, 410, 420], PPO)
    write_group("runs/a3c", [100, 110])
    own = {"run.tag": "x", "run.save_secs": 5, "cluster.pin_cores": False, "evaluation": {}}
    write_run("elsewhere", 150, own, seed=7)
    result = compare(["runs", "elsewhere", "runs/ppo/seed-0"])
    assert result.groups[["group", "seeds", "iqm"]].values.tolist() == [
        ["ppo", 3, 410],
        ["a3c", 3, 120],
    ]
    assert list(result.runs.score) == [400, 410, 420, 100, 110, 150]
    assert (result.best, result.notes) == ({"CartPole-v1": "ppo"}, [])
    assert list(result.improvement.probability) == [1, 0]
    assert not Path("runs/comparison").exists()


def test_a_lead_that_seeds_could_explain_is_not_called_the_best():
    write_group("runs/ppo", [154, 454, 168], PPO)
    write_group("runs/a3c", [110, 140, 78])
    result = compare("runs")
    assert result.best == {"CartPole-v1": None}
    assert 'cannot tell it from "a3c": the choice of seeds' in repr(result)
    assert "at least 3 seeds" in repr(compare(["runs/ppo/seed-1", "runs/a3c"]))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([{}, {"trainer.learning_rate": 0.01}], ["learning_rate=0.0007", "learning_rate=0.01"]),
        ([{}, PPO, PPO | {"trainer.epochs": 2}], ["a3c", "ppo, epochs=4", "ppo, epochs=2"]),
        ([PPO, PPO | {"actors": {}}], ["actors.count=null", "actors.count=2"]),
        ([{"env.kwargs.size": (1, 2)}, {"env.kwargs.size": [1.0, 2]}], ["a3c"]),
        ([{"env.kwargs.token": "a"}, {"env.kwargs.token": "b"}], ["token=***", "token=*** (2)"]),
    ],
)
def test_a_label_names_what_differs(changes, expected):
    assert labels_of(*changes) == expected


def test_a_difference_that_no_label_shows_is_noted():
    assert labels_of({}, PPO | {"cluster.num_envs": 4}) == ["a3c", "ppo"]
    assert compare("runs").notes == ["Beyond their labels, the groups differ in cluster.num_envs."]


def test_a_run_that_lacks_newer_keys_joins_its_group():
    old, _ = write_group("runs", [1, 2], PPO)
    config = read_yaml(old.config_path)
    del config["policy"]["bfloat16"], config["env"]["compiled"], config["trainer"]["max_kl"]
    del config["trainer"]["epochs"]
    old.config_path.write_text(format_yaml(config))
    assert list(compare("runs").groups.seeds) == [2]


def test_curves_end_with_the_fewest_steps_but_go_on_for_the_longest_time():
    write_group("runs", [90, 100], secs=20)
    write_run("runs/short", 110, seed=2, steps=600, secs=12, status="stopped")
    curves = compare("runs").curves
    for axis, ramp, end in (("env_steps", 500, 600), ("training_secs", 10, 20)):
        own = curves[curves.axis == axis]
        np.testing.assert_allclose(own.iqm, 100 * np.minimum(1, own.x / ramp), atol=1)
        assert own.x.max() == pytest.approx(end, rel=0.02)
        assert (own.low < own.iqm).all() and (own.iqm < own.high).all()


def test_seeds_whose_times_do_not_overlap_still_have_a_curve():
    write_run("runs/quick", 100, secs=1)
    write_run("runs/slow", 100, seed=1, secs=500)
    over_time = compare("runs").curves.query("axis == 'training_secs'").iqm.to_numpy()
    assert list(over_time[[0, 1, -1]]) == pytest.approx([3, 51.5, 100])


def test_runs_of_different_lengths_can_be_scored_at_one_step():
    write_run("runs/long", 100)
    write_run("runs/short", 150, PPO, steps=200)
    at_ends, alike = compare("runs"), compare("runs", steps=200)
    assert (list(at_ends.groups.group), "--steps 200" in at_ends.notes[0]) == (["a3c", "ppo"], True)
    assert (list(alike.groups.iqm), alike.notes) == ([58.5, 39], [])


def test_incomplete_runs_and_copies_do_not_count_and_each_is_named():
    write_group("runs", [10, 20])
    write_run("runs/failed", 999, seed=2, steps=600, status="failed")
    write_run("runs/killed", 999, seed=3, steps=600, status=None)
    shutil.copytree("runs/seed-1", "runs/z-copy")
    write_run("runs/damaged", 999).config_path.write_text("[")
    Path("runs/loop").symlink_to(Path("runs").absolute())
    result = compare("runs")
    assert list(result.runs.score[result.runs.counted]) == [10, 20]
    for note, word in zip(result.notes, ["damaged", "z-copy", "failed", "killed"], strict=True):
        assert f"runs/{word}" in note
    assert list(compare("runs", steps=600).groups.seeds) == [4]


def test_a_group_still_in_training_is_shown_but_decides_nothing():
    write_group("runs/ppo", [400, 410, 420], PPO)
    write_group("runs/a3c", [100, 110, 120], status=None)
    result = compare("runs")
    assert (list(result.groups.iqm), result.best) == ([410, 110], {"CartPole-v1": None})
    assert compare("runs", steps=1000).best == {"CartPole-v1": "ppo"}


def test_a_lead_is_not_called_the_best_if_failures_a_shared_seed_or_a_scale_made_it():
    def verdict(*folders, **options):
        return compare(["a3c", *folders], **options).verdicts["CartPole-v1"]

    write_group("a3c", [100, 110, 120])
    write_group("ppo", [400, 410, 420], PPO)
    write_run("failed", 1, PPO, seed=3, steps=50, status="failed")
    assert "scores highest" in verdict("ppo")
    assert "its failed runs are left out" in verdict("ppo", "failed")
    for level in (400, 410, 420):
        write_run(f"repeats/{level}", level, PPO)
    assert "at least 3 seeds" in verdict("repeats")
    write_group("scaled", [1000, 1100, 1200], {"env.kwargs.reward_scale": 10})
    assert "their returns have different scales" in verdict("scaled")
    assert "scales" not in verdict("scaled", metric="episode_length")


def test_any_metric_of_the_episodes_or_the_rows_can_be_compared():
    write_run("run", 100)
    assert [compare("run", metric=m).groups.iqm[0] for m in ("success", "entropy")] == [0.5, 0.5]
    assert compare("run", metric="episode_length").groups.iqm[0] == 10


def test_the_releases_runs_are_read_from_their_rows_and_each_environment_stands_alone():
    result = compare(stored_run(""))
    assert len(result.runs) == len(list(ROOT.glob("tests/fixtures/format-1*/")))
    scores = dict(zip(result.groups.environment, result.groups.iqm, strict=True))
    assert scores["Pendulum-v1"] == pytest.approx(-100.866, abs=1e-3)
    assert any("means of 100 episodes" in note for note in result.notes)
    evaluated = compare("stored/format-1-planner", metric="evaluation_return")
    assert evaluated.groups.iqm[0] == pytest.approx(-2.1212, abs=1e-3)


def test_rows_that_a_crash_undid_are_dropped_from_a_run_with_no_episode_log():
    run = write_run("run", 1, steps=300)
    run.episodes_path.unlink()
    run.metrics_path.unlink()
    for time, (step, value) in enumerate([(100, 1), (290, 99), (200, 2), (300, 3)]):
        row = {"time": time, "env_steps": step, "training_secs": step, "episode_return": value}
        run.append_metrics(row)
    assert compare("run").curves.iqm.max() == 3


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"runs": "nowhere"}, "nowhere is not a directory"),
        ({"runs": "run/checkpoints"}, "there is no run in"),
        ({"runs": []}, "at least one run"),
        ({"metric": "entropi"}, "nearest names are entropy"),
        ({"steps": 0}, "at least 1"),
        ({"steps": 5}, "by step 5"),
        ({"out": "run/meta.json"}, "cannot write to"),
    ],
)
def test_bad_input_is_named(arguments, complaint):
    write_run("run", 1).checkpoints.mkdir()
    with pytest.raises(InputError, match=complaint):
        compare(**{"runs": "run"} | arguments)


@pytest.mark.slow
def test_the_command_writes_a_page_and_tables_in_which_text_stays_text(browser, capfd):
    write_group("=runs/a", [400, 410, 420], {"env.id": TEXT, "env.kwargs.name": TEXT})
    write_group("=runs/b", [100, 110, 120], {"env.id": TEXT})
    assert main(["compare", "=runs", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert printed["best"] == {TEXT: f"name={TEXT}"}
    table = pd.read_csv("runs/comparison/runs.csv")
    assert (table.environment[0], table.run[0]) == (f"'{TEXT}", "'=runs/a/seed-0")

    for width in (400, 1200):
        browser.set_window_size(width, 900)
        browser.get(Path(printed["report"]).as_uri())
        assert printed["verdicts"][TEXT] in browser.find_element("tag name", "body").text
        images, overflow, fetched = browser.execute_script(
            "const page = document.documentElement;"
            "return [[...document.images].map(image => image.naturalWidth > 0),"
            "page.scrollWidth - page.clientWidth, performance.getEntriesByType('resource')]"
        )
        assert (images, overflow, fetched, browser.get_log("browser")) == ([True] * 3, 0, [], [])


@pytest.mark.slow
def test_the_examples_in_the_docs_run():
    write_group("runs/algorithms", [1, 2, 3])
    write_run("runs/mine", 1)
    assert "<img" in run_blocks("comparing.md")["result"]._repr_html_()
    assert len(run_blocks("metrics.md")["episodes"]) == 100
