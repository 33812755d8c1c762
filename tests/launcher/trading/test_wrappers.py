"""`Trading-v0` under `env.wrappers`, and as a user's own function or class builds it."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformAction

from a3c import load_agent
from envs.trading.env import TradingEnv
from launcher import AgentStrategy, InputError, Launcher, backtest, evaluate, signal, walk_forward
from tests.runs import local_config
from tests.trading_runs import prices

RULES = {"window": 4, "actions": "target", "order_size": 20, "features": ["tone"]}


def wrapped(data=None, **arguments):
    data = prices() if data is None else data
    env = gymnasium.make("envs:Trading-v0", data=data, **RULES | arguments)
    env = TransformAction(env, lambda action: 2 - action, env.action_space)
    return FrameStackObservation(FlattenObservation(env), 2)


def with_its_own_split():
    return wrapped(split="train")


def with_a_default_split(split="train"):
    return wrapped(split=split)


def with_no_split(**_):
    return wrapped()


class Subclass(TradingEnv):
    def __init__(self, split):
        super().__init__(data=prices(), split=split, **RULES)


def config(env, **sections):
    return local_config(env, run={"max_env_steps": 40, "picture_secs": None}, **sections)


def assert_trades_as_in(env, result):
    agent = load_agent("run")
    (observation, info), is_over = env.reset(), False
    equity = [info["equity"]]
    while not is_over:
        observation, _, _, is_over, info = env.step(agent.act(observation))
        equity.append(info["equity"])
    assert len(set(equity)) > 10
    np.testing.assert_allclose(result.equity["equity"], equity)


@pytest.mark.slow
def test_a_backtest_acts_through_the_wrappers_on_the_test_split():
    Launcher(config(wrapped, kwargs={"episode_bars": 20}, evaluation={"episodes": 1})).run()
    result = backtest("run", env_kwargs={"commission": 0.002})

    assert_trades_as_in(wrapped(split="test", commission=0.002), result)
    assert result.audit_difference < 1e-9

    assert backtest("run", prices(seed=1)).bars > 5 * result.bars
    for split, use in (("train", "training"), ("validation", "validation")):
        with pytest.warns(UserWarning, match=f"overlap the {use} period"):
            assert "No verdict" in backtest("run", env_kwargs={"split": split}).verdict
    with pytest.raises(InputError, match="cannot apply the wrappers"):
        AgentStrategy.__init__(object.__new__(AgentStrategy), "run")


@pytest.mark.slow
def test_walk_forward_keeps_one_account_under_wrappers():
    result = walk_forward(config(wrapped, walk_forward={"folds": 2}))
    assert (len(result.folds), result.bars) == (2, 199)
    assert (1 + result.folds["total_return"]).prod() == pytest.approx(1 + result.total_return)
    assert result.audit_difference < 1e-9


@pytest.mark.slow
def test_a_subclass_is_backtested_too():
    Launcher(config(Subclass, kwargs={"split": "train"}, policy={"encoder": "dense"})).run()
    assert backtest("run").equity.index[-1] == prices().index[-1]


@pytest.mark.slow
def test_a_function_that_keeps_the_split_to_itself_trains_but_cannot_be_backtested(capsys):
    Launcher(config(with_its_own_split, evaluation={"episodes": 1})).run()
    assert "The evaluation has no validation split" in capsys.readouterr().out
    with pytest.raises(InputError, match="must take split, and pass that on to Trading-v0"):
        backtest("run")
    assert evaluate("run", episodes=1).played_on == "the training split"
    other = {"env.id": with_a_default_split}
    assert evaluate("run", episodes=1, overrides=other).played_on == "the validation split"


def test_a_function_that_would_train_on_the_test_split_is_refused():
    with pytest.raises(InputError, match="would train on all its data"):
        Launcher(config(with_no_split)).run()


def reverse_actions(env):
    return TransformAction(env, lambda action: 2 - action, env.action_space)


WRAPPERS = [reverse_actions, FlattenObservation, {FrameStackObservation: {"stack_size": 2}}]


def config_with_wrappers(**sections):
    kwargs = RULES | {"data": prices(), "episode_bars": 100}  # longer than the test split
    return config({"id": "Trading-v0", "wrappers": WRAPPERS}, kwargs=kwargs, **sections)


@pytest.mark.slow
def test_a_backtest_acts_through_the_configs_wrappers_too():
    Launcher(config_with_wrappers()).run()
    result = backtest("run")
    assert not any("episode_bars" in warning for warning in result.warnings)

    assert_trades_as_in(wrapped(split="test"), result)
    with pytest.raises(InputError, match="cannot apply the wrappers"):
        signal("run", prices())


@pytest.mark.slow
def test_walk_forward_takes_the_configs_wrappers_with_a_default_network_that_fits_them():
    result = walk_forward(config_with_wrappers(walk_forward={"folds": 2}) | {"policy": {}})
    assert (len(result.folds), result.bars) == (2, 199)
