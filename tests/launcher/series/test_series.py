import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from optuna.trial import TrialState

from a3c.config.schedules import Budget
from a3c.storage.yaml import format_yaml
from envs.trading.data.market import load_market
from envs.trading.settings import Settings
from launcher import InputError, RunError, backtest, sweep, walk_forward
from launcher.cli import main
from launcher.config.series import SweepSettings, WalkForwardSettings
from launcher.series.folds import cut_folds
from launcher.series.scoring import RUINED, trading_score
from launcher.series.search import Pruning, Search, Space
from launcher.series.sweep_result import summarise
from tests.envs.trading.markets import HOLD, SELL, frame_of, make, play
from tests.runs import local_config, saved_variables
from tests.trading_runs import prices, trading_config


def folds_of(**settings):
    market = load_market(Settings.parse({"data": prices(count=366)}))
    return cut_folds(market, WalkForwardSettings(**settings), validates="validation" in settings)


def test_folds_roll_or_expand_and_their_tests_tile_the_rest():
    assert folds_of(train=166, test=100) == [(0, 166, 166, 266), (100, 266, 266, 366)]
    expanding = folds_of(train=166, folds=2, expanding=True, validation=0.5)
    assert expanding == [(0, 83, 166, 265), (0, 133, 265, 366)]
    by_month = folds_of(train="9 months", test="1 month")
    assert [(fold.start, fold.test) for fold in by_month] == [(0, 274), (31, 305), (60, 335)]
    with pytest.raises(InputError, match="leaves none of 366 bars"):
        folds_of(train="2 years")


def interrupt_in(folder):
    def callback(_):
        if Path(folder).exists():
            raise KeyboardInterrupt

    return callback


@pytest.mark.slow
def test_walk_forward_joins_unseen_folds_and_resumes():
    config = trading_config(
        prices(), walk_forward={"folds": 3, "warm_start": True}, evaluation={"episodes": 2}
    )
    with pytest.raises(KeyboardInterrupt):
        walk_forward(config, callbacks=[interrupt_in("run/walk-forward/fold-2")])
    first_log = Path("run/walk-forward/fold-1/train.log").read_text()
    result = walk_forward(config)

    assert Path("run/walk-forward/fold-1/train.log").read_text() == first_log
    assert "fold-2/best" in Path("run/walk-forward/fold-3/train.log").read_text()
    assert result.equity.index.equals(prices().index[200:])
    assert (result.folds.test_start - result.folds.train_end > pd.Timedelta("44D")).all()
    assert (1 + result.folds.total_return).prod() - 1 == pytest.approx(result.total_return)
    assert (result.audit_difference < 1e-12, "Folds" in result.report.read_text()) == (True, True)
    alone = backtest("run/walk-forward/fold-1")
    np.testing.assert_allclose(alone.equity.equity, result.equity.equity[: len(alone.equity)])
    assert alone.looks == 2
    with pytest.raises(InputError, match=r"walk_forward.folds was 3 and is now 5"):
        walk_forward(config, overrides={"walk_forward.folds": 5})


@pytest.mark.slow
def test_no_fold_learns_from_its_test_or_anything_later():
    frame, weights = prices(), []
    for name, data in (("a", frame), ("b", pd.concat([frame[:299], 3 * prices(9)[299:]]))):
        walk_forward(trading_config(data, walk_forward={"folds": 2}, run={"log_dir": name}))
        weights.append(saved_variables(f"{name}/walk-forward/fold-2") | {"training_secs": 0})
    np.testing.assert_equal(*weights)


@pytest.mark.slow
def test_the_test_split_changes_nothing_that_training_or_a_sweep_chose():
    space = {
        "trainer.learning_rate": {"low": 1e-3, "high": 0.1, "log": True},
        "env.kwargs.window": [3, 8],
    }
    frame, results = prices(), []
    for name, data in (("a", frame), ("b", pd.concat([frame[:340], 3 * prices(9)[340:]]))):
        sections = {"sweep": {"parameters": space, "trials": 3}, "evaluation": {"episodes": 2}}
        results.append(sweep(trading_config(data, run={"log_dir": name}, **sections)))
    ours, changed = results
    pd.testing.assert_frame_equal(ours.trials, changed.trials)
    assert ours.trials.score.nunique() > 1
    np.testing.assert_equal(*(saved_variables(r.run_dir) | {"training_secs": 0} for r in results))
    assert not list(Path().rglob("looks.jsonl"))

    tested = [backtest(result.run_dir) for result in results]
    assert tested[0].total_return != tested[1].total_return
    assert (tested[0].trials, "chosen from 3" in tested[0].verdict) == (3, True)


@pytest.mark.slow
def test_a_grid_with_seeds_survives_a_bad_trial_and_an_interruption(capfd):
    grid = {"policy.hidden_sizes": [[4], [0], [8, 8]]}
    config = local_config("CartPole-v1") | {"sweep": {"parameters": grid, "seeds": [3, 4]}}
    config["run"]["mirror"] = "mirror"
    with pytest.raises(KeyboardInterrupt):
        sweep(config, callbacks=[interrupt_in("run/sweep/trial-3/seed-4")])
    log = Path("run/sweep/trial-3/seed-3/train.log").read_text()
    plan = Path("run/sweep/plan.yaml")  # as a release with fewer keys would have left it
    plan.write_text(plan.read_text().replace("  bfloat16: false\n", ""))
    Path("sweep.yaml").write_text(format_yaml(config))
    capfd.readouterr()
    assert main(["sweep", "--config", "sweep.yaml", "--json"]) == 0

    shown = capfd.readouterr()
    printed = json.loads(shown.out)
    assert [trial["state"] for trial in printed["trials"]] == ["complete", "complete", "failed"]
    assert "1 of 3 trials failed" in shown.err
    assert "policy.hidden_sizes" in printed["trials"][2]["error"]
    assert printed["score"] == max(trial["score"] for trial in printed["trials"][:2])
    assert (
        Path(printed["run_dir"]).resolve().parent.name == f"trial-{printed['trials'][0]['trial']}"
    )
    assert Path("run/sweep/trial-3/seed-3/train.log").read_text() == log
    assert Path(printed["plot"]).stat().st_size > 5000
    assert len(pd.read_csv("run/sweep/trials.csv")) == 3
    assert json.loads(Path("mirror/sweep/trial-1/seed-3/sweep.json").read_text()) == {"trials": 3}


def fail_in(folders):
    def callback(_):
        if any(Path(folder).exists() for folder in folders):
            raise RunError("the server is down")

    return callback


@pytest.mark.slow
def test_a_sweep_retries_after_an_outage_and_walk_forward_says_whose_settings_it_ran():
    grid = {"parameters": {"trainer.learning_rate": [0.01, 0.02, 0.03]}}
    config = trading_config(prices(), sweep=grid, walk_forward={"folds": 1})
    with pytest.warns(UserWarning, match="2 of 3 trials failed.*the server is down"):
        assert sweep(config, callbacks=[fail_in(["run/sweep/trial-2"])]).has_failed
    swept = sweep(config)
    assert (list(swept.trials.state), swept.has_failed) == (["complete"] * 3, False)

    with pytest.warns(UserWarning, match="not with those that its sweep chose"):
        own = walk_forward(config)
    assert (own.trials, "chosen from" in own.verdict) == (1, False)
    shutil.rmtree("run/walk-forward")
    with pytest.warns(UserWarning, match=r"a sweep chose on .* 28% of the tested bars"):
        assert "chosen from 3" in walk_forward(config, overrides=swept.parameters).verdict


@pytest.mark.parametrize("metric", ["sharpe", "total_return"])
def test_ruin_scores_below_a_loss_and_any_loss_below_never_trading(metric):
    def score(first_action, last_price):
        env = make(frame_of(100, 100, 100, 199, 150, last_price))
        play(env, [first_action, HOLD, HOLD, HOLD])
        return trading_score(env.record(), metric)

    assert RUINED == score(SELL, 201) < score(SELL, 190) < score(HOLD, 190) == 0


def search_of(*choices):
    space = Space(SweepSettings(parameters={"x": list(choices)}))
    return space, Search(space, Path("study.jsonl"), 0)


@pytest.mark.slow
def test_a_ruined_trial_is_last_in_the_table_and_a_tie_is_said():
    space, search = search_of(RUINED, -3.0, -3.0)
    for trial in search.trials():
        score = space.values(space.suggest(trial))["x"]
        trial.set_user_attr("scores", [score])
        search.study.tell(trial, score)
    result = summarise(search.study, space, [0], "sharpe", Path("chosen"), None)
    rows = json.loads(json.dumps(result.summary()["trials"], allow_nan=False))
    assert [(row["trial"], row["score"]) for row in rows] == [(2, -3), (3, -3), (1, None)]
    assert rows[-1]["state"] == "ruined"
    assert "only ties with trial 3" in repr(result)


@pytest.mark.parametrize("lost_bytes", [1, 20])
def test_a_journal_with_a_torn_line_resumes_and_its_failures_can_be_retried(lost_bytes):
    space, search = search_of(1, 2, 3)
    for trial, state in zip(search.trials(), ["FAIL", "COMPLETE", "FAIL"], strict=True):
        space.suggest(trial)
        search.study.tell(trial, 5.0 if state == "COMPLETE" else None, TrialState[state])
    journal = Path("study.jsonl")
    journal.write_bytes(journal.read_bytes()[:-lost_bytes])

    space, search = search_of(1, 2, 3)
    search.reopen_failed()
    for trial in search.trials():
        search.study.tell(trial, float(space.suggest(trial)["x"]))
    assert [trial.value for trial in search_of(1, 2, 3)[1].study.trials] == [1, 5, 3]


@pytest.mark.parametrize(
    ("budget", "counter"), [(Budget(100), "env_steps"), (Budget(own={"games": 100}), "games")]
)
def test_a_trial_below_the_median_is_pruned(budget, counter):
    search = Search(Space(SweepSettings(parameters={"x": [5, 6, 7, 1, 9]})), Path("study.jsonl"), 0)
    stopped_at = []
    for trial in search.trials():
        level = float(trial.suggest_categorical("x", list("56719")))
        pruning = Pruning(trial, budget, "episode_return")
        row = {"env_steps": 0, "updates": 0, "training_secs": 0, "episode_return": level}
        stopped_at.append(next((n for n in range(101) if pruning(row | {counter: n})), None))
        search.study.tell(trial, level)
    assert stopped_at == [None, None, None, 30, None]


def test_an_interruption_changes_no_suggestion():
    space = Space(SweepSettings(parameters={"x": {"low": 0.0, "high": 1.0}}, trials=8))

    def suggestions(name, stop_at=None):
        search = Search(space, Path(name), seed=0)
        for trial in search.trials():
            x = space.suggest(trial)["x"]
            if trial.number == stop_at:
                return suggestions(name)
            search.study.tell(trial, -abs(x - 0.3))
        return [trial.params["x"] for trial in search.study.trials]

    assert suggestions("stopped", stop_at=6) == suggestions("straight")
    assert len(set(suggestions("straight"))) == 8


@pytest.mark.parametrize(
    ("sections", "complaint"),
    [
        ({}, "needs sweep.parameters"),
        (
            {"sweep": {"parameters": {"trainer.learning_rat": [1, 2]}}},
            "did you mean trainer.learning_rate",
        ),
        ({"sweep": {"parameters": {"env.kwargs.windw": [3, 4]}}}, "did you mean window"),
        ({"sweep": {"parameters": {"trainer.discount": 0.9}}}, "should be a list of values"),
        (
            {"sweep": {"parameters": {"trainer.discount": {"low": 1, "high": 0}}}},
            "low must be under",
        ),
        ({"sweep": {"parameters": {"env.kwargs.split": ["test"]}}}, "cannot be swept"),
        (
            {"sweep": {"seeds": [1]}, "kwargs": {"splits": [0.8, 0, 0.2]}},
            "the validation split has",
        ),
        ({"sweep": {"seeds": [1]}, "kwargs": {"split": None}}, "split must be train"),
        (
            {"sweep": {"seeds": [1]}, "evaluation": {"env_kwargs": {"split": "test"}}},
            "must be validation",
        ),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(sections, complaint):
    with pytest.raises(InputError, match=complaint):
        sweep(trading_config(prices(), **sections))
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_sweep_over_a_setting_without_effect_says_so():
    config = local_config(sweep={"parameters": {"policy.core_size": [4, 8]}})
    with pytest.warns(UserWarning, match="varies policy.core_size, which has no effect"):
        assert "only ties" in repr(sweep(config))


@pytest.mark.slow
def test_each_fold_can_choose_its_settings_and_train_several_seeds():
    space = {"parameters": {"env.kwargs.window": [3, 8]}}
    plan = {"folds": 2, "seeds": [0, 1], "sweep": True}
    config = trading_config(prices(), walk_forward=plan, sweep=space)
    result = walk_forward(config, baselines={"short": lambda bars: 0 * bars.close - 1})
    assert list(result.members) == ["seed-0", "seed-1"]
    assert {"short", "ridge regression"} < set(result.baselines)
    for number, fold in result.folds.iterrows():
        chosen = Path(f"run/walk-forward/fold-{number}/sweep/chosen")
        assert f"window: {fold['env.kwargs.window']}" in (chosen / "config.yaml").read_text()
        profile = json.loads((chosen / "training.json").read_text())
        assert pd.Timestamp(profile["chosen_on"]["times"][-1]) < fold.test_start
    assert walk_forward(config).total_return == result.total_return
    with pytest.raises(InputError, match="commission cannot be swept within folds"):
        walk_forward(config | {"sweep": {"parameters": {"env.kwargs.commission": [0, 0.1]}}})


@pytest.mark.slow
def test_trials_that_trade_alike_count_as_one():
    space = {"parameters": {"run.save_secs": [100, 200, 300]}}
    result = sweep(trading_config(prices(), sweep=space))
    assert (result.independent_trials, result.overfitting_probability) == pytest.approx((1, 0.5))
    assert "p-value" in repr(result)
    assert "chosen from 3 (as alike as 1.0 independent ones)" in backtest(result.run_dir).verdict
