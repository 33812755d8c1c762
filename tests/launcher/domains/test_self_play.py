import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test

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
from launcher import InputError, Launcher, evaluate
from tests.runs import ROOT, metrics_rows, train


class HigherCard(ParallelEnv):
    """Three rounds, each won by the higher card. Each sees the other's last, and 2 is illegal."""

    def __init__(self, players=2):
        self.possible_agents = list("abc"[:players])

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


def test_a_game_takes_a_time_limit_that_it_does_not_know():
    assert train(HigherCard, kwargs={"max_episode_steps": 2}).status == "finished"
    assert metrics_rows("run")[-1]["episode_length"] == 2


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
        ({"env": HigherCard, "kwargs": {"players": 3}}, "3 players"),
        ({"env": HigherCard, "cluster": {"num_envs": 3}}, "must be even"),
        ({"self_play": {}}, "self_play would be ignored"),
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
