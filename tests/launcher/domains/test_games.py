import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test

from a3c import load_agent
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.acting.self_play import PastVersions
from a3c.config.settings import PolicySettings, SelfPlaySettings
from a3c.networks.policy import build_policy
from a3c.rollout import RolloutContext
from a3c.storage.checkpoints import checkpoint_path, saved_steps
from envs.lookup import find_spec
from envs.skirmish import Skirmish
from envs.vector.factory import make_vector_env
from launcher import InputError, Launcher, evaluate, export
from launcher.domains.games import GameDomain
from launcher.loading.config import load_config
from tests.runs import ROOT, metrics_rows, train


class HigherCard(ParallelEnv):
    """Three rounds, each won by the higher card. Each sees the other's last, and 2 is illegal."""

    possible_agents = ["a", "b"]

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.round = ["a", "b"], 0
        return self.views(2, 2), {}

    def step(self, actions):
        a, b = int(actions["a"]), int(actions["b"])
        assert 2 not in (a, b)
        self.round += 1
        over = dict.fromkeys("ab", self.round == 3)
        return self.views(b, a), {"a": a - b, "b": b - a}, dict.fromkeys("ab", False), over, {}

    def views(self, *cards):
        mask = np.array([1, 1, 0], np.int8)
        return {
            p: {"observation": c, "action_mask": mask} for p, c in zip("ab", cards, strict=True)
        }


class Matrix(ParallelEnv):
    """One move each, paid by a table of pairs, and then up to `delay` steps that cost each 1."""

    possible_agents = ["a", "b"]

    def __init__(self, table, delay=0):
        self.table, self.delay, self.rng = table, delay, np.random.default_rng(0)

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.left, self.has_moved = ["a", "b"], self.rng.integers(self.delay + 1), 0
        return {"a": 0, "b": 1}, {}

    def step(self, actions):
        paid = (-1, -1) if self.has_moved else self.table[2 * actions["a"] + actions["b"]]
        self.left, self.has_moved = self.left - 1, True
        over = dict.fromkeys("ab", self.left < 0)
        return {"a": 0, "b": 1}, dict(zip("ab", paid, strict=True)), over, {}, {}


class Relay(Matrix):
    """Player a earns 2 by choosing 1, and leaves. A step later, b earns 4 by choosing 0."""

    def step(self, actions):
        assert list(actions) == self.agents
        who = self.agents.pop(0)
        earned = 2 * actions["a"] if who == "a" else 4 * (1 - actions["b"])
        info = {"action_mask": [0, 0], "reward_parts": {who: earned}, "scored": earned > 0}
        return {"b": 1}, {who: earned}, {who: True}, {}, {who: info}


SHARED = [(0, 0), (1, 1), (0, 0), (0, 0)]
PRISONERS = [(3, 3), (0, 5), (5, 0), (1, 1)]


def agents_of(env, **sections):
    with GameDomain().prepare(load_config({"env": env, **sections})) as prepared:
        return prepared.config.env.agents


@pytest.mark.parametrize(
    ("table", "delay", "agents"),
    [
        (SHARED, 0, "cooperative"),
        ([(0, 0.2), (1.2, 1), (0.2, 0), (0, 0)], 0, "cooperative"),  # with a share of their own
        ([(-1, -1)] * 4, 5, "cooperative"),
        ([(1, -1), (-1, 1), (0, 0), (0, 0)], 0, "competitive"),
        ([(1, 0), (0, 1), (0, 1), (1, 0)], 0, "competitive"),
        ([(1, -1)] * 4, 0, "competitive"),
        ([(1, 0), (0, 1), (0, 1), (0, 0)], 0, "competitive"),  # nothing for a loss or a draw
        ([(0, 0), (3, 1), (1, 3), (4, 4)], 0, "cooperative"),  # half of each reward is shared
        ([(0, -2), (-2, 0), (-2, 0), (0, -2)], 30, "competitive"),  # time costs far more
    ],
)
def test_the_rewards_tell_a_team_from_rivals(table, delay, agents):
    assert agents_of({"id": Matrix, "kwargs": {"table": table, "delay": delay}}) == agents


def test_a_game_of_mixed_motives_must_say_what_it_is():
    env = {"id": Matrix, "kwargs": {"table": PRISONERS}}
    with pytest.raises(InputError, match=r"Set env\.agents to cooperative or competitive"):
        agents_of(env)
    assert agents_of(env | {"agents": "cooperative"}) == "cooperative"
    assert agents_of(env, self_play={}) == "competitive"


@pytest.mark.slow
def test_a_team_learns_together_and_its_return_is_the_mean(capsys):
    env = {"id": Relay, "agents": "cooperative", "info_metrics": ["scored"]}
    learner = {"trainer": {"learning_rate": 0.03}, "run": {"max_env_steps": 1500}}
    result = train(env, kwargs={"table": None}, evaluation={"episodes": 3}, **learner)
    assert "The agents cooperate" in capsys.readouterr().out
    played = evaluate("run", episodes=5)
    assert (result.best_return, played.returns, played.win_rate) == (3, [3] * 5, None)
    assert (played.mean_length, played.info_metrics) == (2, {"scored": 1})
    last = metrics_rows("run")[-1]
    assert last["reward/a"] + last["reward/b"] == pytest.approx(last["episode_return"])
    with pytest.raises(InputError, match="no place for an opponent"):
        evaluate("run", opponent="run")


def test_past_versions_take_their_share_and_are_not_trained_on():
    env = make_vector_env(find_spec(HigherCard), {}, 8)
    policy = build_policy(env.single_observation_space, env.single_action_space, PolicySettings())
    past = PastVersions(env, policy, SelfPlaySettings(past_share=0.25), "graph", 0, lambda: 0)
    policy.logits_head.bias.assign([50, 0, 99])
    past.reset(seed=0)
    past.step(np.zeros(8, int))  # at which it takes its snapshot
    policy.logits_head.bias.assign([0, 50, 99])
    runner = Runner(
        past,
        ActionSelector(policy, seed=0, compilation="graph"),
        length=60,
        context=RolloutContext(0),
    )
    rollout = runner.next_rollout(version=1)

    facing = np.arange(8) ^ 1
    faces_past = ~rollout.valid[:, facing]
    assert faces_past.mean() == 0.25 / 2
    assert abs(faces_past[:, ::2].sum() - faces_past[:, 1::2].sum()) <= 12  # either seat
    np.testing.assert_array_equal(rollout.rewards[rollout.valid], faces_past[rollout.valid])
    assert len(rollout.episodes) == rollout.num_steps / 3
    assert {(e.score, e.metrics.get("win_rate")) for e in rollout.episodes} == {(0, None), (3, 1)}
    assert rollout.truncated[2::3].all() and rollout.next_values[2::3].all()


def test_a_game_keeps_its_opponent_to_the_end():
    env = make_vector_env(find_spec(HigherCard), {}, 2)
    policy = build_policy(env.single_observation_space, env.single_action_space, PolicySettings())
    settings = SelfPlaySettings(past_share=1, snapshot_updates=1)
    past = PastVersions(env, policy, settings, "graph", 0, lambda: version)
    past.reset(seed=0)
    margins = []
    for version in range(1, 46):
        policy.logits_head.bias.assign(np.roll([50, -50, 0], version % 2))
        margins.append(abs(past.step(np.ones(2, int))[1][0]))
    games = {tuple(game) for game in np.reshape(margins, (-1, 3))[1:].tolist()}
    assert games == {(0, 0, 0), (1, 1, 1)}


@pytest.mark.slow
def test_a_game_takes_a_time_limit_that_it_does_not_know():
    assert train(HigherCard, kwargs={"max_episode_steps": 2}).status == "finished"
    assert metrics_rows("run")[-1]["episode_length"] == 2


@pytest.mark.slow
def test_a_saved_agent_follows_the_mask_in_its_observation():
    train(HigherCard, run={"max_env_steps": 20})
    agent, model = load_agent("run"), tf.saved_model.load(export("run", "model"))
    for legal, mask in enumerate(np.eye(3, dtype="f4")):
        observation = {"observation": np.int32(0), "action_mask": mask}
        assert agent.act(observation) == model.act(observation)["action"] == legal
    assert agent.act_batch({"observation": [0] * 3, "action_mask": np.eye(3)}).tolist() == [0, 1, 2]


def test_the_example_game_is_pettingzoos_kind():
    parallel_api_test(Skirmish(), num_cycles=100)
    env = make_vector_env(find_spec(Skirmish), {}, 2)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(100):
        _, rewards, *_, info = env.step(env.action_space.sample())
        parts = info.get("final_info", info)["reward_parts"]
        assert rewards.sum() == 0
        np.testing.assert_allclose(parts["damage"] + parts["victory"], rewards)


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        (
            {"env": "mpe2.simple_adversary_v3:parallel_env"},
            "both adversary_0, with the obs.*agent_0",
        ),
        ({"self_play": {}}, "self_play would be ignored"),
        ({"env": Matrix, "kwargs": {"table": SHARED}, "self_play": {}}, "gain together"),
        ({"env": {"id": "CartPole-v1", "agents": "cooperative"}}, "env.agents would be ignored"),
    ],
)
def test_what_cannot_be_self_played_is_refused(sections, words):
    with pytest.raises(InputError, match=words):
        train(**sections)


@pytest.mark.slow
def test_the_example_beats_a_random_player_and_its_early_self():
    overrides = {"run.log_dir": "run", "cluster.num_ps": 0, "run.max_env_steps": 80_000}
    run = Launcher(ROOT / "examples/self_play.yaml", overrides=overrides).run().run_dir
    early = checkpoint_path(run / "checkpoints", saved_steps(run / "checkpoints")[0])
    assert evaluate(run, episodes=200).win_rate >= 0.9
    assert evaluate(run, episodes=200, greedy=False, opponent=early).win_rate >= 0.7
    assert {"win_rate", "reward/victory", "entropy/target/0"} <= metrics_rows(run)[-1].keys()


@pytest.mark.slow
def test_actors_play_each_other_and_an_evaluator_plays_at_random():
    actors, budget = {"count": 1, "rollouts": "episodes"}, {"max_env_steps": 2400}
    result = train(
        HigherCard,
        trainer={"algorithm": "ppo"},
        actors=actors,
        evaluation={"episodes": 64},
        run=budget,
    )
    assert result.best_return == pytest.approx(1.5, abs=0.4)
    assert max(row.get("win_rate", 0) for row in metrics_rows("run")) > 0
