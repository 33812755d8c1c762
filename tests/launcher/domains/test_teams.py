"""Games of more than two agents, who may join and leave."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from pettingzoo import ParallelEnv

from a3c import load_agent
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector, decide
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.rollout import RolloutContext
from envs.lookup import find_spec
from envs.vector.factory import make_vector_env
from launcher import evaluate, export
from tests.launcher.domains.test_games import agents_of
from tests.runs import train


class Shifts(ParallelEnv):
    """Agent k plays steps k and k + 1, and earns 1 for repeating the bit that it sees."""

    possible_agents = ["a", "b", "c", "never"]
    observation_space = action_space = staticmethod(lambda agent: spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed) if seed is not None else self.rng
        self.time, self.agents = 0, ["a"]
        return self.show(self.agents), {}

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = {who: float(move == self.bits[who]) for who, move in actions.items()}
        self.time += 1
        before, self.agents = self.agents, list("abc"[max(0, self.time - 1) : self.time + 1])
        done = {who: who not in self.agents for who in before}
        return self.show({*before, *self.agents}), rewards, done, {}, {}

    def show(self, agents):
        self.bits = {who: int(self.rng.integers(2)) for who in sorted(agents)}
        return self.bits

    def state(self):
        return np.array([self.time, len(self.agents)], float)


class Auction(ParallelEnv):
    """Three bid once, and each gains its bid less the mean bid."""

    possible_agents = ["a", "b", "c"]
    observation_space = staticmethod(lambda agent: spaces.Discrete(1))
    action_space = staticmethod(lambda agent: spaces.Discrete(4))

    def reset(self, seed=None, options=None):
        self.agents = list("abc")
        return dict.fromkeys("abc", 0), {}

    def step(self, actions):
        self.agents, total = [], sum(actions.values())
        rewards = {who: 3 * bid - total for who, bid in actions.items()}
        return dict.fromkeys("abc", 0), rewards, dict.fromkeys("abc", True), {}, {}


def one_game(**options):
    env = make_vector_env(find_spec(Shifts), {}, 4, **options)
    policy = build_policy(env.single_observation_space, env.single_action_space, PolicySettings())
    return Runner(env, ActionSelector(policy, seed=0), 4, RolloutContext(0)).next_rollout(0)


def test_rivals_are_trained_on_their_own_steps_and_rewards():
    rollout = one_game()
    assert rollout.valid.T.tolist() == [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [0] * 4]
    for seat in range(3):
        assert rollout.starts[seat, seat] and rollout.terminated[seat + 1, seat]
    earned = (rollout.actions == rollout.observations) * rollout.valid
    np.testing.assert_equal(rollout.rewards, earned)
    assert [episode.score for episode in rollout.episodes] == earned.sum(axis=0)[:3].tolist()


def test_a_team_shares_what_is_earned_after_one_has_left():
    rollout = one_game(cooperative=True)
    assert rollout.valid.T.tolist() == [[1] * 4, [0, 1, 1, 1], [0, 0, 1, 1], [0] * 4]
    acted = rollout.valid & rollout.used[..., 0]
    assert acted.T.tolist() == [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [0] * 4]
    earned = (rollout.actions == rollout.observations) * acted
    np.testing.assert_allclose(rollout.rewards[:, 0], earned.mean(axis=1))
    assert not rollout.ended[:3, 0].any() and rollout.terminated[3].all()
    assert [episode.score for episode in rollout.episodes] == [pytest.approx(earned.sum() / 3)]


@pytest.mark.parametrize("core", ["none", "gru"])
def test_only_the_critic_sees_the_state(core):
    own, rng = spaces.Box(-9, 9, (3,)), np.random.default_rng(0)
    space, options = spaces.Dict(agent=own, state=own), {"normalize_observations": True}
    policy = build_policy(
        space, own, PolicySettings(network="central_critic", core=core, **options)
    )
    for weight in policy.trainable_weights:
        weight.assign(rng.normal(0, 0.2, weight.shape))
    for moments in policy.normalizer.moments:
        moments.start_from(rng.normal(1, 2, (9, 3)))
    seen = {"agent": np.ones((2, 3), "f4"), "state": np.eye(2, 3, dtype="f4")}
    rest = policy.initial_state(2), np.ones(2, bool), None
    native = ActionSelector(policy, seed=0, greedy=True)(seen, *rest)
    traced, alone = decide(policy, seen, *rest, None), policy.for_one_agent()
    np.testing.assert_allclose(native.values, traced.values, atol=1e-4)
    assert abs(native.values[0] - native.values[1]) > 1e-3
    for actions in (traced.actions, decide(alone, seen["agent"], *rest, None).actions):
        np.testing.assert_allclose(actions, native.actions[[0, 0]], atol=1e-3)


def test_the_rewards_of_three_tell_a_team_from_rivals():
    assert agents_of({"id": Auction}) == "competitive"
    assert agents_of({"id": "mpe2.simple_spread_v4:parallel_env"}) == "cooperative"


@pytest.mark.slow
@pytest.mark.parametrize("actors", [None, {"count": 1}])
def test_a_team_learns_resumes_and_acts_without_the_state(actors, capsys):
    def launch(steps):
        trainer = {"algorithm": "impala", "learning_rate": 0.01, "discount": 0.5}
        env, run = {"id": Shifts, "agents": "cooperative"}, {"max_env_steps": steps}
        return train(env, trainer=trainer, cluster={"num_envs": 14}, run=run, actors=actors)

    launch(500)
    assert launch(6000).env_steps >= 6000
    printed = capsys.readouterr().out
    assert "a critic that sees state()" in printed and "16 environments" in printed
    assert evaluate("run", episodes=5).returns == [2] * 5
    agent, model = load_agent("run"), tf.saved_model.load(export("run", "model"))
    assert [(agent.act(bit), model.act(bit)["action"]) for bit in (0, 1)] == [(0, 0), (1, 1)]


@pytest.mark.slow
def test_three_rivals_learn_against_their_past_versions():
    train(Auction, trainer={"learning_rate": 0.03}, run={"max_env_steps": 1500})
    played = evaluate("run", episodes=300)
    assert played.mean_return == pytest.approx(3, abs=0.4)  # a bid of 3, against two random ones
    assert played.win_rate == pytest.approx(9 / 16, abs=0.1)
