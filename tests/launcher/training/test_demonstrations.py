import dataclasses
import json
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from a3c import DQN, load_agent
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.replay.demonstrations import read_demonstrations
from launcher import InputError, evaluate
from tests.runs import train

pytestmark = pytest.mark.filterwarnings("ignore:.*is set to None|.*longer than|`eval_env`|env_spec")


class Aim(gymnasium.Env):
    """Pays 1 at each of two steps for an action near 3 + the observation, or at that option."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, is_discrete=False):
        self.action_space = spaces.Discrete(3, start=2) if is_discrete else spaces.Box(1, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.seen = 0, self.np_random.integers(-1, 2, 1).astype("f4")
        return self.seen, {}

    def step(self, action):
        self.steps += 1
        return (
            self.seen,
            float(abs(action - self.seen - 3).item() < 0.2),
            self.steps == 2,
            False,
            {},
        )


@pytest.fixture
def record(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))

    def record(is_discrete=False):
        env, buffers = Aim(is_discrete), []
        for index, seen in enumerate(np.tile([[-1], [0], [1]], (2, 1)).astype("f4")):
            action = np.int64(seen.item() + 3) if is_discrete else seen + 3
            ends = {"terminations": [False, index > 0], "truncations": [False, index == 0]}
            steps = {"observations": [seen] * 3, "actions": [action] * 2, "rewards": [1.0] * 2}
            buffers.append(EpisodeBuffer(**steps, **ends))
        own = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers("aim-v0", buffers, **own)
        return Path("aim-v0")

    return record


def test_episodes_become_a_rollout_on_the_policys_scale(record):
    shown = read_demonstrations(record(), Aim.observation_space, Aim().action_space)
    np.testing.assert_allclose(shown.actions, shown.observations / 2)
    np.testing.assert_equal(shown.next_observations[:2], shown.observations[:2])
    assert shown.starts[:, 0].tolist() == [True, False] * 6
    assert (shown.truncated.sum(), shown.terminated.sum(), shown.ended[1::2].all()) == (1, 5, True)


@pytest.mark.parametrize("priority_exponent", [0, 0.5])
def test_half_of_each_replayed_batch_is_demonstrated(record, priority_exponent):
    own = Aim.observation_space, Aim(is_discrete=True).action_space
    shown, seen = read_demonstrations(record(is_discrete=True), *own), []
    settings = DQN.Settings(min_replay_steps=1, n_steps=1, priority_exponent=priority_exponent)
    dqn = DQN(build_policy(*own, PolicySettings()), settings)
    dqn.take_demonstrations(shown)
    played = dataclasses.replace(shown, rewards=0 * shown.rewards)
    dqn.learn(played, lambda batch: seen.append(batch) or {"errors": batch["rewards"]})
    assert [(len(batch["discounts"]), batch["rewards"].mean()) for batch in seen] == [(128, 0.5)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "is_discrete", "sections"),
    [
        ("ppo", False, {"policy": {"core": "gru", "core_size": 8}}),
        ("sac", False, {"cluster": {"num_ps": 1}}),
        ("dqn", True, {"actors": {"count": 1}}),
    ],
)
def test_a_budget_of_no_steps_clones_and_the_run_can_go_on(
    record, algorithm, is_discrete, sections
):
    trainer = {"algorithm": algorithm, "demonstrations": record(is_discrete), "compile": "auto"}
    sections |= {"kwargs": {"is_discrete": is_discrete}, "trainer": trainer}
    result = train(Aim, run={"max_env_steps": 0}, **sections)
    assert (result.status, result.env_steps) == ("finished", 0)
    assert evaluate("run").mean_return == 2
    assert load_agent("run").act(np.ones(1)) == pytest.approx(4, abs=0.1)
    assert train(Aim, run={"max_env_steps": 100}, **sections).env_steps >= 100


def test_a_dataset_that_does_not_fit_is_refused_by_name(record):
    trainer = {"demonstrations": record()}
    with pytest.raises(InputError, match=r"aim-v0 has the action space Box.*environment Discrete"):
        train(Aim, kwargs={"is_discrete": True}, trainer=trainer)
    with pytest.raises(InputError, match="aim-v0 has the observation space"):
        train("Pendulum-v1", trainer=trainer)
    with pytest.raises(InputError, match=r"cannot read the Minari dataset .*missing"):
        train(Aim, trainer={"demonstrations": "missing"})
    path = Path("aim-v0/data/metadata.json")
    path.write_text(json.dumps({"env_spec": json.dumps({"entry_point": "os:abort"})}))
    with pytest.raises(InputError, match="does not record its spaces"):
        train(Aim, trainer=trainer)
