import functools
import re
import shutil
from pathlib import Path

import backtrader as bt
import gymnasium
import numpy as np
import pandas as pd
import psutil
import pytest
from gymnasium.utils.env_checker import check_env
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from envs.trading.env import TradingEnv
from envs.trading.generators import GENERATORS, sine
from envs.trading.settings import Settings
from launcher import InputError, Launcher, evaluate
from launcher.loading.config import load_config
from launcher.monitoring.status import read_status
from launcher.trading.domain import TradingDomain
from tests.envs.trading.markets import BUY, HOLD, make, play, random_frame
from tests.runs import ROOT, local_config, train

HOURS = pd.date_range("2024-01-01", "2024-03-01", freq="h", inclusive="left")
WEEKDAYS_ONLY = pd.Series(100.0, HOURS[HOURS.day_of_week < 5], name="close")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("engine", "actions"), [("fast", "orders"), ("backtrader", "continuous")])
def test_gymnasiums_checks_pass(engine, actions):
    check_env(make(random_frame(0), engine=engine, actions=actions, episode_bars=20))


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_a_batch_steps_as_single_environments_do_and_resets_at_once(engine):
    options = {"data": random_frame(0, 8), "cash": 1000, "window": 2, "engine": engine}
    actions = np.random.default_rng(0).integers(4, size=(6, 3))
    batch = gymnasium.make_vec("envs:Trading-v0", 3, **options)
    first, _ = batch.reset(seed=0)
    steps = [batch.step(row) for row in actions]
    observations, _, _, truncated, info = steps[-1]
    assert truncated.all()
    np.testing.assert_equal(observations, first)
    for index in range(3):
        alone = play(make(**options), actions[:, index])
        assert [step[1][index] for step in steps] == [step[1] for step in alone]
        np.testing.assert_equal(info["final_obs"][index], alone[-1][0])
        assert info["final_info"]["equity"][index] == alone[-1][4]["equity"]


def times_seen(env, seed=0):
    play(env, [HOLD] * 10**4, seed)
    return env.record().history.index


@pytest.mark.parametrize(
    ("options", "edges"),
    [
        ({"splits": [0.5, 0.25, 0.25]}, [(1, 17), (20, 27), (30, 39)]),
        ({"splits": ["2024-01-11", "2024-01-31"], "embargo": "3D"}, [(1, 6), (10, 26), (30, 39)]),
        ({"splits": [0.5, 0.25, 0.25], "embargo": 0}, [(1, 19), (21, 29), (31, 39)]),
    ],
)
def test_splits_are_in_time_order_with_an_embargo(options, edges):
    frame = random_frame(0, 40)
    for split, expected in zip(["train", "validation", "test"], edges, strict=True):
        seen = times_seen(make(frame, split=split, **options))
        assert list(seen[[0, -1]]) == list(frame.index[list(expected)])


def test_splits_are_cut_from_the_period():
    frame, period = random_frame(0, 60), ["2024-01-11", "2024-02-20"]
    for split, expected in ((None, [10, 49]), ("train", [10, 27]), ("test", [40, 49])):
        seen = times_seen(make(frame, period=period, split=split, splits=[0.5, 0.25, 0.25]))
        assert list(seen[[0, -1]]) == list(frame.index[expected])


def test_later_splits_keep_the_scaling_that_training_ended_with():
    frame = random_frame(0, 100)
    observation, info = make(frame, split="test", features=["volume"]).reset()
    trained_on = frame.volume[:68]
    expected = (frame.volume[info["time"]] - trained_on.mean()) / trained_on.std()
    assert observation["market"][-1, 5] == pytest.approx(expected)


def test_no_sampled_episode_holds_a_long_gap():
    def longest_gap(**options):
        env = make(WEEKDAYS_ONLY, episode_bars=40, skip_frame=40, **options)
        return max(times_seen(env, seed).diff().max() for seed in range(30))

    assert longest_gap(max_gap="6h") == pd.Timedelta("1h") < longest_gap()


def starts(data, **options):
    batch = gymnasium.make_vec("envs:Trading-v0", 500, data=data, window=2, **options)
    return pd.DatetimeIndex(batch.reset(seed=0)[1]["time"])


def test_starts_follow_the_files_own_clock_unless_a_zone_is_given():
    in_tokyo = WEEKDAYS_ONLY.tz_localize("Asia/Tokyo")
    monday_morning = {"episode_bars": 3, "start_weekdays": ["Mon"], "start_hours": [5]}
    assert set(starts(in_tokyo, **monday_morning).strftime("%a %H")) == {"Sun 20"}
    assert set(starts(in_tokyo, timezone="UTC", **monday_morning).strftime("%a %H")) == {"Mon 05"}


def test_episodes_by_time_and_a_bias_to_recent_data():
    seen = times_seen(make(pd.Series(1.0, HOURS), episode_time="1D"))
    assert seen[-1] - seen[0] == pd.Timedelta("1D")
    drawn = starts(pd.Series(1.0, HOURS), episode_bars=1, recency_half_life="5D")
    assert (drawn > HOURS[-1] - pd.Timedelta("5D")).mean() == pytest.approx(0.5, abs=0.07)


def test_a_column_a_function_and_an_indicator_are_features():
    frame = random_frame(0)
    average = frame.close.rolling(5).mean()
    features = [
        "average",
        lambda bars: bars.close.rolling(5).mean().dropna(),
        functools.partial(bt.ind.SMA, period=5),
        {"indicator": "SMA", "period": 5},
    ]
    env = make(frame.assign(average=average), features=features)
    assert env.reset()[1]["time"] == frame.index[5]  # the first window with no warm-up in it
    observation, *_, info = play(env, [HOLD] * 20)[-1]
    past = average[: info["time"]]
    expected = (past.iloc[-1] - past.mean()) / past.std()
    assert observation["market"][-1, 5:] == pytest.approx([expected] * 4, abs=1e-5)


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: bars.close.shift(-1),
        lambda bars: bars.close / bars.close.mean(),
        lambda bars: bars.close.rolling(5, center=True, min_periods=1).mean(),
        lambda bars: bars.close.groupby(bars.index.month).transform("last"),
        lambda bars: bars.close.rolling(9).mean().bfill(),
        lambda bars: bars.close.shift(-1) > 1.2 * bars.close,
        "label",
    ],
)
def test_a_feature_that_looks_ahead_is_refused_by_name(feature):
    frame = random_frame(0)
    frame["label"] = frame.close.pct_change().shift(-1)
    with pytest.raises(ValueError, match="feature crystal_ball looks ahead"):
        make(frame, features={"crystal_ball": feature})


@pytest.mark.slow
def test_the_differential_sharpe_survives_a_long_flat_spell():
    env = make("random_walk", reward="differential_sharpe")
    assert np.isfinite([step[1] for step in play(env, [BUY, HOLD, 3] + [HOLD] * 60_000)]).all()


def test_the_scaled_return_charges_whole_fees_on_quiet_data():
    quiet = random_frame(0, volatility=2e-5)
    env = make(quiet, reward="scaled_return", commission=5e-4, actions="target")
    entry, reversal = (step[1] for step in play(env, [1, 2]))
    assert reversal / entry == pytest.approx(2, rel=0.2)


def test_a_year_of_daily_bars_is_enough_for_the_example():
    arguments = load_config(ROOT / "examples/trading.yaml").env.kwargs | {"window": 30}
    for split, steps in (("train", 116), ("validation", 7), ("test", 37)):
        with pytest.warns(UserWarning, match=f"episode_bars is cut to {steps},"):
            env = make(**arguments | {"data": random_frame(0, 252), "split": split})
        assert len(play(env, [0] * 999)) == steps


@pytest.mark.slow
def test_warnings_about_the_data_reach_the_runs_log():
    arguments = {"data": random_frame(0), "window": 2, "episode_bars": 99}
    run = train("Trading-v0", kwargs=arguments, run={"max_env_steps": 20, "picture_secs": None})
    assert "episode_bars is cut to 38" in (run.run_dir / "train.log").read_text()


def test_a_users_own_class_is_kept_off_the_test_split():
    class Mine(TradingEnv):
        pass

    class Deaf(TradingEnv):
        def __init__(self, **_):
            super().__init__()

    with pytest.raises(InputError, match="the test split too"):
        train(Deaf)
    with TradingDomain().prepare(load_config({"env": {"id": Mine}})) as prepared:
        assert prepared.training_kwargs == prepared.stored_kwargs == {"split": "train"}


def test_shaping_telescopes_and_users_can_bring_a_reward():
    def total(**options):
        return sum(step[1] for step in play(make(random_frame(0), **options), [BUY, HOLD, 3]))

    assert total(reward="shaped", shaping_discount=1) == pytest.approx(total())
    assert total(reward="shaped", shaping_discount=0.5) != pytest.approx(total())
    assert total(reward=lambda before, after: after.position > 0, reward_scale=3) == 6


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"comission": 0.1}, "did you mean commission?"),
        ({"order_size": "half"}, "order_size: should be a number of units"),
        ({"window": 60}, "60 usable bars, too few for a window of 60"),
        ({"episode_time": "99D"}, "episode_time fits in 58 bars"),
        ({"features": [lambda _: np.arange(60)]}, "cannot be checked for looking ahead"),
        ({"episode_bars": 9, "max_gap": "1h"}, "max_gap"),
        ({"max_gap": "1h"}, "max_gap needs episode_bars"),
        ({"targets": [0, 2]}, 'targets needs actions="target"'),
        ({"split": "test", "splits": [0.5, 0.1, 0.1]}, "add up to 1"),
        ({"features": ["rsi"]}, "feature rsi is not"),
        ({"data_options": {"day_first": True}}, "day_first"),
    ],
)
def test_bad_arguments_are_named(options, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        make(random_frame(0), **options)


def test_the_launcher_finds_data_beside_its_config_and_trains_on_the_training_split():
    Path("project").mkdir()
    Path("project/config.yaml").write_text("env: {id: Trading-v0, kwargs: {data: prices.csv}}")
    arguments = load_config("project/config.yaml").env.kwargs
    assert arguments == {"data": str(Path.cwd() / "project/prices.csv"), "split": "train"}


@pytest.mark.parametrize("name", ["Trading", "envs.trading.env:TradingVectorEnv", TradingEnv])
def test_no_name_for_the_environment_trains_on_the_test_data(name):
    assert load_config({"env": {"id": name}}).env.kwargs == {"split": "train"}


@pytest.mark.slow
def test_the_example_trains_on_a_file_and_logs_a_chart():
    random_frame(0, 400).to_csv("prices.csv")
    overrides = {"env.kwargs.data": "prices.csv", "run.max_env_steps": 1200}
    overrides |= {"cluster.num_ps": 0, "cluster.num_envs": 4}
    result = Launcher(ROOT / "examples/trading.yaml", overrides=overrides).run()
    events = EventAccumulator(str(result.run_dir / "worker_0")).Reload()
    assert result.status == "finished"
    assert set(events.PluginTagToContent("images")) == {"episode/picture"}


@pytest.mark.slow
def test_a_run_on_generated_prices_resumes_on_a_processor_that_rounds_otherwise(monkeypatch):
    arguments = {"data": "sine", "data_options": {"bars": 300}, "window": 4, "episode_bars": 5}
    first = train("Trading-v0", kwargs=arguments)
    rounded_otherwise = functools.wraps(sine)(lambda **options: sine(**options) * (1 + 2**-52))
    monkeypatch.setitem(GENERATORS, "sine", rounded_otherwise)
    further = {"max_env_steps": 2 * first.env_steps}
    assert train("Trading-v0", kwargs=arguments, run=further).env_steps > first.env_steps
    with pytest.raises(InputError, match=r"env.kwargs.data holds other prices"):
        train("Trading-v0", kwargs=arguments | {"data_options": {"bars": 300, "period": 9}})


@pytest.mark.slow
def test_a_run_keeps_its_frame_without_pickling_and_refuses_other_prices():
    frame = random_frame(0, 100).tz_localize("America/New_York")
    arguments = {"data": frame, "window": 4, "episode_bars": 5, "start_hours": [0]}
    train("Trading-v0", kwargs=arguments)
    with pytest.raises(InputError, match=r"env.kwargs.data holds other prices"):
        train("Trading-v0", kwargs=arguments | {"data": frame * 2})

    moved = Path(shutil.move("run", "moved"))
    assert not (moved / "objects.pkl").exists()
    assert Launcher(moved / "config.yaml").run().status == "finished"
    assert evaluate(moved, episodes=2).mean_length == 10  # one pass over the validation split


@pytest.mark.slow
def test_workers_map_one_copy_of_the_bars():
    random_frame(0, 100).to_csv("prices.csv")
    mapped = []

    def look(_):
        pids = [task["pid"] for task in read_status("run").tasks if task["state"] == "training"]
        workers = [psutil.Process(pid).memory_maps() for pid in pids if not mapped]
        paths = [m.path for maps in workers for m in maps if m.path.endswith("/bars.npy")]
        if len(paths) == 2:
            mapped[:] = paths
        return bool(mapped)

    config = local_config(
        "Trading-v0",
        kwargs={"data": "prices.csv"},
        cluster={"num_ps": 1},
        run={"max_env_steps": 10**5},
    )
    assert Launcher(config, callbacks=[look]).run().status == "stopped"
    assert mapped[0] == mapped[1]
    assert not Path(mapped[0]).exists()


def test_the_reference_lists_every_argument():
    reference = (ROOT / "docs/trading-reference.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in reference] == []
