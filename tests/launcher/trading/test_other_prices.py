"""Saved agents on other prices."""

import gymnasium
import pytest

from a3c import load_agent
from launcher import Launcher, backtest
from tests.trading_runs import prices, trading_config

pytestmark = pytest.mark.slow


def test_an_agent_decides_as_in_a_backtest_on_the_latest_bars_alone():
    frame = prices().assign(tone=lambda bars: bars.tone + bars.close)
    config = trading_config(frame)
    run = Launcher(config).run().run_dir
    expected = backtest(run, frame[-60:]).equity.position

    arguments = config["env"]["kwargs"] | {"data": frame[-60:], "episode_bars": None}
    env, agent = gymnasium.make("envs:Trading-v0", **arguments), load_agent(run)
    observation, info = env.reset(seed=0)
    positions = [info["position"]]
    for _ in expected[1:]:
        observation, *_, info = env.step(agent.act(observation))
        positions.append(info["position"])
    assert positions == expected.tolist()
    assert expected.nunique() > 1

    batch = gymnasium.make_vec("envs:Trading-v0", 2, **arguments)
    observations, info = batch.reset(seed=0)
    for position in expected[1:-1]:  # the last step restarts the episodes
        observations, *_, info = batch.step(agent.act_batch(observations))
        assert info["position"].tolist() == [position] * 2
