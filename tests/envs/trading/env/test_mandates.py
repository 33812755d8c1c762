"""A mandate's limits, the rebalancing calendar, and fills at the close."""

import numpy as np
import pandas as pd
import pytest

from envs.trading import planted_signal
from envs.trading.backtest import breakdown
from envs.trading.backtest.baselines import run_baselines
from envs.trading.data.rebalancing import rebalancing_bars
from envs.trading.env.actions import Actions
from tests.envs.trading.markets import hashed_pass, make, prepare

pytestmark = pytest.mark.filterwarnings("ignore")

GROUPS = {"a": ["S1", "S2", "S3"], "b": ["S3", "S4"]}
PRICES = planted_signal(160, instruments=6)


@pytest.mark.parametrize("seed", range(12))
def test_every_target_keeps_all_limits_at_once(seed):
    rng = np.random.default_rng(seed)
    lowest = rng.choice([-0.6, -0.1, 0, 0.3])
    limits = {"max_weight": rng.uniform(0.2, 0.5), "max_group_weight": rng.uniform(0.3, 0.6)}
    limits |= {"net_exposure": [lowest, lowest + rng.choice([0, 0.2])], "groups": GROUPS}
    sizing = {"volatility_target": 0.3} if seed % 2 else {}
    settings, _, data = prepare(PRICES, actions="continuous", leverage=2, **limits, **sizing)
    steps = np.arange(70, 150)
    actions = rng.uniform(-1, 1, (80, 6)) * rng.integers(2, size=(80, 6))
    targets = Actions.of(settings, data).decode_at(actions, data.bars, steps)[:, 0]
    sizes, net = np.abs(targets) - 1e-9, targets.sum(axis=1)
    assert sizes.max() <= limits["max_weight"] and sizes.sum(axis=1).max() <= 2
    assert max(sizes[:, :3].sum(1).max(), sizes[:, 2:4].sum(1).max()) <= limits["max_group_weight"]
    assert lowest - 1e-9 <= net.min() and net.max() <= limits["net_exposure"][1] + 1e-9
    assert sizes.max() > 0.1


def test_targets_within_the_limits_are_left_alone():
    settings, _, data = prepare(PRICES, actions="continuous", max_weight=0.2, net_exposure=[0, 1])
    actions = np.array([[0.2, -0.1, 0, 0.05, 0.1, -0.2]])
    decided = Actions.of(settings, data).decode_at(actions, data.bars, np.array([5]))
    np.testing.assert_allclose(decided[:, 0], actions)


def test_baselines_keep_the_limits_and_backtrader_agrees():
    played = hashed_pass(PRICES, actions="continuous", max_weight=0.1, net_exposure=[-0.2, 0.2])
    assert played.audit() < 1e-9
    for record in (played.record, *run_baselines(played, {}).values()):
        first = breakdown.weights(record).iloc[1]  # a bar's drift after the first fills
        assert first.abs().max() < 0.105 and abs(first.sum()) < 0.21


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"max_weight": 0.05, "net_exposure": [0.9, 1]}, "cannot all hold.* at most 0.3"),
        ({"weights": "long_only", "net_exposure": [-1, -0.5]}, "cannot hold"),
        ({"net_exposure": [0.2, 0.1]}, "lowest, highest"),
        ({"max_group_weight": 0.2}, "needs groups"),
        ({"max_group_weight": 0.2, "groups": {"a": ["XOM"]}}, "has no XOM"),
        ({"max_group_weight": 0.2, "groups": "sector"}, "no column sector"),
        ({"rebalance": "sometimes"}, "calendar rule"),
    ],
)
def test_limits_that_cannot_hold_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        make(PRICES, actions="continuous", **arguments)


def test_groups_may_be_a_column():
    table = pd.concat(PRICES, names=["ticker"]).reset_index()
    table["Sector"] = np.where(table.ticker < "S3", "oil", "banks")
    _, _, data = prepare(table, actions="continuous", groups="sector", max_group_weight=0.2)
    assert data.groups.astype(int).tolist() == [[0, 0, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0]]


def test_a_calendar_trades_at_the_start_and_after_each_months_last_bar():
    record = hashed_pass(PRICES, actions="continuous", rebalance="ME").record
    days = record.fills().index.unique()
    months = pd.Series(record.times).groupby(pd.DatetimeIndex(record.times).month).first()
    assert days[1:].tolist() == months[1:].tolist()


@pytest.mark.parametrize(("last", "is_due"), [("2024-08-29", False), ("2024-08-30", True)])
def test_the_last_weekday_of_a_month_is_known_without_the_next_bar(last, is_due):
    assert rebalancing_bars(pd.bdate_range("2024-06-03", last).to_numpy(), "ME")[-1] == is_due
