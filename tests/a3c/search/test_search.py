import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.algorithms.base import build_algorithm
from a3c.algorithms.gaz import GAZSettings
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.rollout import RolloutContext
from a3c.search.games import SearchNode, play_out
from a3c.search.network import SearchNetwork, as_observation, view_of
from a3c.search.planner import search
from a3c.stopwatch import Stopwatch
from envs.planning import TSP, JobShop
from envs.problems import ProblemVectorEnv

pytestmark = pytest.mark.slow

ACTIONS, DEPTH = 5, 3


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


class Maze:
    """A game with random logits and values at every node, numbered as in a heap."""

    def __init__(self, seed, is_bounded):
        rng, self.is_bounded = np.random.default_rng(seed), is_bounded
        count, inner = (sum(ACTIONS**level for level in range(d)) for d in (DEPTH + 1, DEPTH))
        self.logits = rng.normal(size=(count, ACTIONS)).astype(np.float32)
        self.logits[
            (rng.random(self.logits.shape) < 0.3) | (np.arange(count) >= inner)[:, None]
        ] = -np.inf
        self.values = rng.uniform(-1, 1, count) * (0.05 if is_bounded else 1000)

    def make_values_exact(self):
        """Those of following the logits."""
        for node in reversed(range(len(self.values))):
            if np.isfinite(self.logits[node]).any():
                self.values[node] = (
                    softmax(self.logits[node]) @ self.values[ACTIONS * node + 1 :][:ACTIONS]
                )

    def at(self, nodes):
        return SearchNode((nodes,), self.logits[nodes], self.values[nodes])

    def step(self, position, actions):
        return self.at(np.where(actions >= 0, ACTIONS * position[0] + 1 + actions, position[0]))


class ObviousSearch:
    def __init__(self, maze, root, scale):
        self.maze, self.root, self.scale = maze, root, scale
        self.seen = {root: [maze.values[root]]}  # the values backed up through each node

    def counts(self, node):
        return np.array([len(self.seen.get(ACTIONS * node + 1 + a, ())) for a in range(ACTIONS)])

    def sigma(self, node):
        counts, prior = self.counts(node), softmax(self.maze.logits[node].astype(float))
        q = np.array([np.mean(self.seen.get(ACTIONS * node + 1 + a, 0)) for a in range(ACTIONS)])
        mean = np.average(q, weights=prior * (counts > 0)) if counts.any() else 0
        q[counts == 0] = (self.maze.values[node] + counts.sum() * mean) / (1 + counts.sum())
        if not self.maze.is_bounded:
            means = [np.mean(values) for values in self.seen.values()]
            q = (q - min(means)) / (max(means) - min(means))
        return (50 + counts.max()) * self.scale * q

    def policy(self, node):
        return softmax(self.maze.logits[node] + self.sigma(node))

    def simulate(self, action):
        path = [self.root, ACTIONS * self.root + 1 + action]
        while (node := path[-1]) in self.seen and (
            legal := np.isfinite(self.maze.logits[node])
        ).any():
            gaps = self.policy(node) - self.counts(node) / (1 + self.counts(node).sum())
            path.append(ACTIONS * node + 1 + np.where(legal, gaps, -np.inf).argmax())
        for node in path:
            self.seen.setdefault(node, []).append(self.maze.values[path[-1]])

    def run(self, noise, simulations, considered):
        scores = noise + self.maze.logits[self.root]
        legal = np.flatnonzero(np.isfinite(scores))
        survivors = sorted(legal, key=lambda a: -scores[a])[: min(considered, simulations)]
        share, left = simulations // max(1, math.ceil(math.log2(len(survivors)))), simulations
        while left:
            each = max(1, share // len(survivors)) if len(survivors) > 2 else left
            for action in (survivors * each)[:left]:
                self.simulate(action)
                left -= 1
            survivors.sort(key=lambda a: -(scores + self.sigma(self.root))[a])
            survivors = survivors[: math.ceil(len(survivors) / 2)]
        return survivors[0], self.policy(self.root), np.mean(self.seen[self.root])


def searched(maze, roots, noise, simulations, considered, scale=1.0):
    options = GAZSettings(simulations=simulations, considered_actions=considered, value_scale=scale)
    return search(maze, maze.at(roots), noise, options, Stopwatch(), should_stop=lambda: False)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.booleans(),
    st.integers(1, 40),
    st.integers(1, 6),
    st.sampled_from([0.02, 1]),
)
def test_the_search_is_the_obvious_one(seed, is_bounded, simulations, considered, scale):
    maze, roots = Maze(seed, is_bounded), np.array([0, 1, 2, 7, 40])  # the last is finished
    noise = np.random.default_rng(seed).gumbel(size=(len(roots), ACTIONS))
    results = searched(maze, roots, noise, simulations, considered, scale)
    for root, own_noise, action, policy, value in zip(roots, noise, *results, strict=True):
        if not np.isfinite(maze.logits[root]).any():
            assert action == -1
            continue
        expected = ObviousSearch(maze, root, scale).run(own_noise, simulations, considered)
        assert (action, value) == (expected[0], pytest.approx(expected[2]))
        np.testing.assert_allclose(policy, expected[1], atol=1e-5)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.booleans(), st.integers(1, 12))
def test_with_exact_values_the_search_is_never_worse_than_the_prior(seed, is_bounded, simulations):
    maze = Maze(seed, is_bounded)
    maze.make_values_exact()
    roots = np.array([node for node in range(6, 31) if np.isfinite(maze.logits[node]).any()])
    noise = np.random.default_rng(seed).gumbel(size=(len(roots), ACTIONS))
    actions, policies, _ = searched(maze, roots, noise, simulations, ACTIONS)
    for root, own_noise, action, policy in zip(roots, noise, actions, policies, strict=True):
        q = maze.values[ACTIONS * root + 1 :][:ACTIONS]
        assert q[action] >= q[np.argmax(maze.logits[root] + own_noise)]  # the prior's own draw
        if simulations >= ACTIONS:  # so that no q is a guess
            assert policy @ q >= maze.values[root] - 1e-4 * np.abs(q).max()


def algorithm_for(problem, **options):
    env = ProblemVectorEnv(problem, 16)
    network = PolicySettings(network="attention", kwargs={"width": 8, "layers": 1})
    policy = build_policy(env.single_observation_space, env.single_action_space, network)
    rng = np.random.default_rng(0)
    policy.set_weights([rng.normal(0, 0.3, weight.shape) for weight in policy.weights])
    algorithm = build_algorithm(
        policy, GAZSettings(algorithm="gaz", compile="graph", simulations=4, **options)
    )
    context = RolloutContext(seed=0, env=lambda: env)
    return algorithm, algorithm.experience(context)


@pytest.mark.parametrize(("small", "large"), [(TSP(4), TSP(15)), (JobShop(2, 2), JobShop(12, 2))])
def test_the_network_takes_any_size_and_ignores_what_is_done(small, large):
    policy = algorithm_for(small)[0].policy
    network = SearchNetwork(policy, "eager")
    line = play_out(
        large, large.generate(np.random.default_rng(0), 3), lambda view: network(view).logits
    )
    view = view_of(large, line[-3])
    logits, summaries = policy.assess(as_observation(view))
    output = network(view)  # which leaves those items out
    np.testing.assert_allclose(output.logits, np.where(view["legal"], logits, -np.inf), atol=1e-4)
    np.testing.assert_allclose(output.summaries, summaries, atol=1e-4)
    finished = view_of(large, line[-1])
    np.testing.assert_array_equal(network(finished).summaries[:, -1:], finished["estimate"])


def test_solitary_targets_are_the_objective_or_a_later_root():
    problem = TSP(6)
    vanilla = algorithm_for(problem, method="vanilla")[1].next_rollout(0)
    nstep = algorithm_for(problem, method="nstep", bootstrap_moves=2)[1].next_rollout(0)
    final = -vanilla.last_observations["estimate"][:, 0]
    np.testing.assert_array_equal(vanilla.extras["targets"], [final] * 4)
    np.testing.assert_array_equal(nstep.extras["targets"], [*nstep.values[2:], final, final])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "greedy_scalar"},
        {"self_share": 0},
        {"self_share": 0, "opponent_in_tree": "sampled"},
    ],
    ids=["greedy_scalar", "ptp-greedy", "ptp-sampled"],
)
def test_a_contest_is_won_by_the_shorter_tour_and_a_tie_by_the_first(options):
    problem = TSP(4)  # with only three tours, so that many games are tied
    algorithm, source = algorithm_for(problem, first_champion="initial", **options)
    rollout, instances = source.next_rollout(0), problem.generate(np.random.default_rng(0), 16)
    rivals = problem.objective(play_out(problem, instances, algorithm.champion.chooser(None))[-1])
    own = instances
    for actions in rollout.actions:
        own = problem.step(own, actions)
    margins, is_first = (rivals - problem.objective(own)).round(9), rollout.extras["is_first"][0]
    assert [-episode.score for episode in rollout.episodes] == problem.objective(own).tolist()
    assert 0 < np.count_nonzero(margins) < 16
    np.testing.assert_array_equal(
        rollout.extras["targets"] > 0, [np.where(margins, margins > 0, is_first)] * 2
    )
    rivals_left = rollout.extras["rival/remaining"][0].sum(axis=-1)
    if "method" in options:
        assert not is_first.any() and not rivals_left.any()
    else:
        assert set(zip(is_first, rivals_left, strict=True)) == {(1, 3), (0, 2)}


def test_the_arena_takes_only_better_weights():
    problem = TSP(8)
    algorithm, _ = algorithm_for(problem, first_champion="initial", arena_instances=50)
    policy, champion = algorithm.policy, algorithm.champion
    rng, held, outcomes = np.random.default_rng(1), policy.get_weights(), set()
    for _ in range(8):
        policy.set_weights([rng.normal(0, 0.3, weight.shape) for weight in policy.weights])
        scores = champion.challenge(problem)
        outcomes.add(is_better := scores["arena/learner"] < scores["arena/champion"])
        held = policy.get_weights() if is_better else held
        np.testing.assert_equal([weight.numpy() for weight in champion.weights[:-1]], held)
    assert outcomes == {True, False}


def test_augmentation_turns_and_mirrors_and_does_nothing_else():
    def first_batch(augment):
        algorithm, source = algorithm_for(
            TSP(5), method="vanilla", min_replay_steps=1, augment=augment
        )
        algorithm.rng, batches = np.random.default_rng(0), []
        algorithm.learn(source.next_rollout(0), batches.append)
        assert len(batches) == 16 * algorithm.settings.updates_per_game
        return batches[0]

    plain, augmented = first_batch(False), first_batch(True)
    before, after = (batch.pop("own/vectors").reshape(256, -1, 2) for batch in (plain, augmented))
    np.testing.assert_equal(augmented, plain)
    np.testing.assert_allclose(
        after @ after.swapaxes(1, 2), before @ before.swapaxes(1, 2), atol=1e-4
    )
    assert set(np.sign(np.linalg.det(before.swapaxes(1, 2) @ after))) == {-1, 1}
