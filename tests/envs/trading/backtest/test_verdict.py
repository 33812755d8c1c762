from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.dirty_markets import MARKETS
from benchmarks.verdicts import FAMILIES, dirty_edges, false_edges, found_edges
from envs.trading.backtest import luck
from envs.trading.backtest.breakdown import sound_returns
from envs.trading.backtest.playing import trade
from envs.trading.backtest.result import conclude
from envs.trading.backtest.timing import chosen_exposures
from envs.trading.backtest.verdict import Trials, judge
from tests.envs.trading.markets import BUY, HOLD, frame_of, make, play, prepare

BARS = 600
TIMES = pd.date_range("2024-01-01", periods=BARS + 2, freq="h")


def played_on(moves, targets, ticks=1, times=TIMES, **costs):
    """`targets[t]` is held through `moves[t]`. Each bar's prices are multiplied by its tick."""
    path = 100 * np.cumprod(np.append([1, 1, 1], 1 + moves))
    opens, closes = path[:-1] * ticks, path[1:] * ticks
    columns = {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    frame = pd.DataFrame({"open": opens, "close": closes, **columns}, times)
    settings, _, dataset = prepare(frame, actions="continuous", **costs)
    return trade(np.asarray(targets, float).reshape(-1, 1, 1), settings, dataset)


def verdict_on(moves, targets, trials=Trials(), **options):  # noqa: B008
    return judge(played_on(moves, targets, **options).record, trials)


def report_on(*arguments, **options):
    return conclude(played_on(*arguments, **options), Path("out"), title="", trials=Trials())


def trend(moves, bars):
    return pd.Series(moves).rolling(bars, min_periods=1).sum().shift(fill_value=0).to_numpy()


def sticky(rng, bars):
    return np.repeat(rng.choice([-1, 0, 1], BARS // bars), bars)


NO_EDGE = [
    lambda rng, moves: sticky(rng, 1),
    lambda rng, moves: sticky(rng, 20),
    lambda rng, moves: np.sign(trend(moves, 30)),
    lambda rng, moves: -np.sign(trend(moves, 100)),
    lambda rng, moves: 1.0 * (trend(moves, 10) < 0),
    lambda rng, moves: np.tanh(-30 * trend(moves, 50)),
    lambda rng, moves: 1.0 * (trend(moves, BARS) < 0),  # holds on until it is back in profit
    lambda rng, moves: 1.0 * (rng.random(BARS) < 0.01),
]


def planted(seed, t_statistic=3, bars=5):
    rng = np.random.default_rng(seed)
    signal = np.repeat(rng.choice([-1, 1], BARS // bars), bars)
    return 0.005 * (rng.normal(size=BARS) + signal * t_statistic / BARS**0.5), signal


@pytest.mark.slow
def test_luck_is_seldom_taken_for_an_edge():
    claims = 0
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        storms = np.exp(np.repeat(rng.normal(0, 0.6, BARS // 50), 50)) if seed % 3 == 0 else 1
        moves = (
            0.005 * storms * (rng.standard_t(5, BARS) if seed % 5 == 0 else rng.normal(size=BARS))
        )
        claims += verdict_on(moves, NO_EDGE[seed % len(NO_EDGE)](rng, moves)).edge
    print(f"{claims} claims in 1,000")
    assert claims <= 50


@pytest.mark.slow
def test_a_planted_edge_is_found():
    found = sum(verdict_on(*planted(seed, bars=(1, 5, 20)[seed % 3])).edge for seed in range(500))
    print(f"{found} found in 500")
    assert found >= 425


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_no_family_of_series_makes_an_edge_of_luck(family):
    wrong = false_edges(family, range(50))
    assert (wrong["Hold"], wrong["Short"], wrong["Rebalance"]) == (0, 0, 0)
    assert np.mean(list(wrong.values())) <= 0.05


@pytest.mark.slow
def test_a_planted_edge_is_found_in_every_kind_of_market():
    assert np.mean([found_edges(family, range(30)) for family in FAMILIES]) >= 0.8


@pytest.mark.slow
def test_buying_the_dips_of_a_rising_random_walk_is_not_skill():
    shocks = np.random.default_rng(0).normal(0, 0.005, (1500, BARS))
    claims = sum(verdict_on(each + 0.0008, trend(each, 100) < 0).edge for each in shocks)
    assert claims <= 0.05 * len(shocks)


@pytest.mark.parametrize("order_size", ["50%", 5])
def test_only_an_order_changes_the_exposure(order_size):
    bars = frame_of(100, 100, (100, 110, 100, 110), (130, 130, 90, 90), 70, 150)
    env = make(bars, order_size=order_size)
    play(env, [BUY, HOLD, HOLD, HOLD])
    assert chosen_exposures(env.record()).ravel() == pytest.approx([0.5] * 4)


def test_a_share_is_of_the_equity_at_the_open_and_ends_with_a_stop():
    bars = frame_of(100, 100, 100, 120, (120, 120, 60, 60), 60)
    env = make(bars, actions="continuous", stop_loss=0.3)
    play(env, [[0.5], [0.25], [0.25], [0]])
    assert chosen_exposures(env.record()).ravel() == pytest.approx([0.5, 0.25, 0.25, 0])


def test_a_holder_who_barely_trims_has_no_edge_even_if_the_trims_are_right():
    moves = np.random.default_rng(0).normal(0.001, 0.005, BARS)
    verdict = verdict_on(moves, np.where(moves > 0, 1, 0.999))
    assert verdict.random_beaten > 0.99 and verdict.sharpe_low > 0
    assert not verdict.edge


def test_many_trials_raise_the_bar():
    moves, signal = planted(1)
    once, often = verdict_on(moves, signal), verdict_on(moves, signal, Trials(999, 3, 1))
    assert once.edge and not often.edge
    assert often.deflated_sharpe < 0.9 < once.deflated_sharpe
    assert "1000 trials: the agent was chosen from 999, and" in str(often)
    assert "looked at 3 times, with 2 sets of decisions" in str(often)


@pytest.mark.parametrize("targets", [np.ones(BARS), np.arange(BARS) % 7 > 0])
def test_a_rising_market_is_not_skill(targets):
    markets = np.random.default_rng(0).normal(0.002, 0.005, (20, BARS))
    verdicts = [verdict_on(moves, targets) for moves in markets]
    assert all(verdict.sharpe_low > 0 for verdict in verdicts)
    assert sum(verdict.edge for verdict in verdicts) <= 3  # one in twenty is expected


@pytest.mark.slow
def test_a_cycle_does_not_hide_an_edge():
    moves = 0.01 * np.sin(2 * np.pi * (np.arange(BARS) + 0.5) / 10)
    assert verdict_on(moves, np.sign(moves)).edge


def test_good_timing_that_costs_eat_is_no_edge():
    verdict = verdict_on(*planted(0, t_statistic=6, bars=1), commission=0.003)
    assert not verdict.edge
    assert "lost money after costs" in verdict.sentence


@pytest.mark.slow
def test_dirty_random_walks_make_no_edge():
    shares = np.array([list(dirty_edges(name, range(6)).values()) for name in MARKETS])
    assert shares.mean() <= 0.05 and shares.max() < 0.5


@pytest.mark.filterwarnings("ignore:the price")
@pytest.mark.parametrize("factor", [0.8, 0.98])  # the second is four deviations
def test_buying_bad_ticks_is_no_edge(factor):
    is_bad = np.isin(np.arange(BARS + 2) % 25, [10, 11])
    moves = np.random.default_rng(0).normal(0, 0.005, BARS)
    assert not verdict_on(moves, is_bad[1:-1], ticks=np.where(is_bad, factor, 1)).edge


@pytest.mark.filterwarnings("ignore:the price")
def test_an_edge_must_survive_without_the_suspect_bars():
    moves, signal = planted(1, t_statistic=5)
    moves[40::40], signal[40::40] = -0.5, -1  # splits that the file does not explain
    verdict = verdict_on(moves, 0.1 * signal)
    assert verdict.edge and "Without the suspect prices, its Sharpe ratio is" in verdict.evidence

    played = played_on(moves, 0.1 * signal, commission=0.005)
    assert judge(played.record, Trials()).sentence == "No edge: the profit rests on suspect prices."
    on_splits = [
        own[40::40] for own in (played.record.excess_returns, sound_returns(played.record))
    ]
    assert on_splits[0].min() > 0.04 > 0 >= on_splits[1].max() - 1e-12


@pytest.mark.filterwarnings("ignore:the price")
def test_a_real_edge_outlives_a_few_bad_ticks():
    ticks = np.where(np.arange(BARS + 2) % 100 == 50, 0.8, 1)
    moves, signal = planted(1, t_statistic=6, bars=20)
    record = played_on(moves, signal, ticks=ticks).record
    assert judge(record, Trials()).edge
    assert sound_returns(record)[49::100] == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_an_edge_without_costs_says_so_and_gives_the_cost_that_ends_it():
    free = report_on(*planted(1, t_statistic=5))
    assert free.edge and free.before_costs and free.verdict.startswith("Edge before costs: ")
    assert f"gone at a cost of {1e4 * free.break_even_cost:.3g} basis points" in free.verdict
    paying = report_on(*planted(1, t_statistic=5), commission=free.break_even_cost)
    assert paying.total_return == pytest.approx(0, abs=1e-4)
    assert not paying.before_costs and "before costs" not in paying.verdict


@pytest.mark.slow
def test_one_session_has_a_verdict_and_no_annual_figures():
    minutes = pd.date_range("2024-01-02 09:30", periods=BARS + 2, freq="30s")
    result = report_on(*planted(1, t_statistic=5), times=minutes, commission=1e-5)
    annual = ("annual_return", "sharpe", "sortino", "volatility", "alpha", "sharpe_low")
    assert [getattr(result, name) for name in annual] == [None] * len(annual)
    assert result.edge and "There are no annual figures" in repr(result)
    assert report_on(planted(1)[0], -planted(1)[1], times=minutes).lost_to


def test_a_profit_under_the_interest_on_cash_is_not_called_a_loss():
    moves, signal = planted(0, t_statistic=6)
    assert "earned less than cash" in verdict_on(moves, -0.01 * signal, cash_rate=0.5).sentence


def test_never_trading():
    assert verdict_on(planted(0)[0], np.zeros(BARS)).sentence == "No edge: the agent never traded."


def test_random_policies_hold_the_same_positions():
    weights = np.repeat([[1, 0], [0, 0], [-0.5, 2], [1, 2]], [3, 5, 2, 7], axis=0).astype(float)
    steady = np.ones_like(weights) * [1, 10]
    returns = luck.random_timings(weights, steady, 20, np.random.default_rng(0))
    assert returns == pytest.approx((weights * steady).sum())


def test_the_bootstrap_allows_for_correlated_returns():
    rng = np.random.default_rng(0)
    independent, repeated = rng.normal(size=64_000), np.repeat(rng.normal(size=16_000), 4)
    spreads = [luck.resampled_sharpes(each, 999, rng).std() for each in (independent, repeated)]
    assert spreads == pytest.approx([64_000**-0.5, 16_000**-0.5], rel=0.1)


@pytest.mark.parametrize("trials", [5, 50, 1000])
def test_the_expected_best_is_that_of_a_simulation(trials):
    best = np.random.default_rng(0).normal(size=(2000, trials)).max(axis=1).mean()
    assert luck.expected_best(trials) == pytest.approx(best, abs=0.06)
