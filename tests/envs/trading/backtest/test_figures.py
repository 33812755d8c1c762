import json
from pathlib import Path

import backtrader as bt
import empyrical
import numpy as np
import pandas as pd
import pytest

from envs.trading.backtest import playing
from envs.trading.backtest.breakdown import monthly_returns
from envs.trading.backtest.result import conclude
from envs.trading.backtest.verdict import Trials
from envs.trading.env.chart import thin
from tests.envs.trading.markets import (
    BUY,
    CLOSE,
    HOLD,
    SELL,
    frame_of,
    hashed_pass,
    make,
    play,
    prepare,
    random_frame,
    random_portfolio,
)


@pytest.mark.parametrize("market", [random_frame, random_portfolio])
@pytest.mark.parametrize("seed", range(3))
def test_returns_and_risk_are_empyricals(market, seed):
    record = hashed_pass(market(seed, 400, 0.01), commission=0.001).record
    returns, figures = record.history.equity.pct_change().dropna(), record.summary()
    yearly = {"annualization": record.bars_per_year}
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "annual_return": empyrical.annual_return(returns, **yearly),
        "sharpe": empyrical.sharpe_ratio(returns, **yearly),
        "sortino": empyrical.sortino_ratio(returns, **yearly),
        "max_drawdown": -empyrical.max_drawdown(returns),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    months = monthly_returns(record.history.equity).drop(columns="year").stack().dropna()
    assert months.tolist() == pytest.approx(
        empyrical.aggregate_returns(returns, "monthly").tolist()
    )


@pytest.mark.parametrize("seed", range(3))
def test_trades_and_drawdown_length_are_those_of_backtraders_analyzers(seed):
    frame = random_frame(seed, 300, 0.01)
    record = hashed_pass(frame, commission=0.001, order_size=2, actions="target").record
    sizes = record.history.order_size.shift(-1, fill_value=0)

    class Follower(bt.Strategy):
        def next(self):
            if size := sizes.get(self.data.datetime.datetime(), 0):
                (self.buy if size > 0 else self.sell)(size=abs(size))

    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    cerebro.broker.setcash(1000)
    cerebro.broker.setcommission(0.001)
    cerebro.addstrategy(Follower)
    cerebro.addanalyzer(bt.analyzers.TradeAnalyzer)
    cerebro.addanalyzer(bt.analyzers.DrawDown)
    trades, drawdown = (analyzer.get_analysis() for analyzer in cerebro.run()[0].analyzers)
    expected = {
        "closed_trades": trades.total.closed,
        "open_trades": trades.total.open,
        "win_rate": trades.won.total / trades.total.closed,
        "profit_factor": trades.won.pnl.total / -trades.lost.pnl.total,
        "drawdown_bars": drawdown.max.len,
    }
    assert trades.total.closed > 20
    assert {name: record.summary()[name] for name in expected} == pytest.approx(expected)


def test_exposure_turnover_fees_and_a_trades_prices():
    env = make(frame_of(100, 100, 100, 110, 120, 120, 90), order_size=2, fixed_fee=1)
    play(env, [BUY, BUY, CLOSE, HOLD, SELL])
    record = env.record()
    figures, (long, short) = record.summary(), record.trades().itertuples()
    assert (long.size, long.entry_price, long.exit_price, long.profit) == (4, 105, 120, 57)
    assert (short.side, np.isnan(short.exit_price), short.profit) == ("short", True, -1)
    assert (figures["exposure"], figures["fees"]) == (3 / 5, 4)
    assert figures["turnover"] == pytest.approx((200 + 220 + 480 + 180) / record.equity.mean())


class AlwaysShort:
    def reset(self):
        pass

    def act(self, _):
        return 2


@pytest.mark.slow
def test_a_ruined_account_has_no_ratios_though_its_mean_return_is_positive():
    bars = frame_of(100, 100, 100, 199, 150, 201, 100)
    settings, _, data = prepare(bars, actions="target", rebalance_band=None)
    played = playing.play([playing.Leg(AlwaysShort(), data, 7)], settings)
    result = conclude(played, Path("out"), title="", trials=Trials())
    figures = json.loads(dict(result.files())["summary.json"])

    assert result.equity.equity.pct_change().mean() > 0
    assert (figures["ruined"], figures["total_return"]) == (True, pytest.approx(-1.01))
    ratios = ("sharpe", "sortino", "sharpe_low", "sharpe_high", "deflated_sharpe")
    assert [figures[name] for name in ratios] == [None] * 5
    assert figures["verdict"] == "No edge: the account was ruined."


def test_a_loss_that_is_still_open_is_shown_beside_the_win_rate():
    env = make(frame_of(100, 100, 100, 101, 100, 50), order_size=2)
    play(env, [BUY, CLOSE, BUY, HOLD])
    figures = env.record().summary()
    assert (figures["win_rate"], figures["open_profit"]) == (1, -100)


def test_a_year_is_a_year_where_the_tested_bars_are_sparser_than_the_file():
    hours = pd.date_range(end="2022-12-31", periods=2000, freq="h")
    times = hours.append(pd.date_range("2023-01-01", "2024-01-01"))
    frame = frame_of(*np.append(np.full(2002, 100), np.linspace(100, 110, 364))).set_axis(times)
    env = make(frame, period=["2023-01-01", None])
    play(env, [BUY] + [HOLD] * 400)
    assert env.record().summary()["annual_return"] == pytest.approx(0.1, rel=0.01)


def test_thinning_keeps_the_ends_and_every_spike():
    values = np.random.default_rng(0).random(100_003)
    values[[777, 55_555]] = 9, -9
    x, y = thin(np.arange(len(values)), values)
    assert {0, 777, 55_555, 100_002} <= set(x) and len(x) < 2100
    np.testing.assert_equal(y, values[x])
