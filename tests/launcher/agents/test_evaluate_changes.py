from pathlib import Path

import pytest

from launcher import InputError, Launcher, evaluate
from tests.runs import train
from tests.trading_runs import prices, trading_config


@pytest.mark.slow
def test_overrides_change_one_evaluation_and_not_the_run():
    train(kwargs={"length": 4}, run={"max_env_steps": 20})
    assert evaluate("run", overrides={"env.kwargs.length": 7}).mean_return == 7
    assert evaluate("run", overrides={"env.kwargs": {}}).mean_return == 3
    assert evaluate("run").mean_return == 4

    for key, value, words in [
        ("run.seed", 1, "cannot set run.seed: evaluate takes only env.id"),
        ("env.compiled", False, "cannot set env.compiled"),
        ("env.kwargs.lenth", 2, "unexpected keyword argument 'lenth'"),
        ("env.kwargs.actions", 3, r"now has Discrete\(3\), but was trained with Discrete\(2\)"),
        ("env.kwargs", 3, r"^env\.kwargs: "),
        ("env.wrappers", "a:B", "^env.wrappers: should be a list"),
        ("env.id", "Nothing-v0", "unknown environment Nothing-v0"),
    ]:
        with pytest.raises(InputError, match=words):
            evaluate("run", overrides={key: value})


@pytest.mark.slow
def test_a_trading_run_warns_of_changes_that_need_a_backtest_or_do_nothing():
    Launcher(trading_config(prices())).run()
    Path("other.csv").write_text(prices(seed=1).to_csv())
    with pytest.warns(UserWarning, match="use backtest"):
        other = evaluate("run", greedy=False, overrides={"env.kwargs.data": "other.csv"})
    with pytest.warns(UserWarning, match="shaping_discount has no effect"):
        own = evaluate("run", greedy=False, overrides={"env.kwargs.shaping_discount": 0.5})
    assert other.returns != own.returns
