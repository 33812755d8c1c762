"""Runs Gumbel search (Danihelka et al. 2022, "Policy improvement by planning with Gumbel").

Every game has a tree, and each simulation adds one node to each. A value is that of the whole game.
"""

from typing import NamedTuple

import numpy as np

from a3c.kernels import in_place, kernel

_VISIT_OFFSET = 50.0


class _Nodes(NamedTuple):
    """Holds the trees of B games, each with M nodes and A actions. Node 0 is the root."""

    logits: np.ndarray  # [B, M, A] -inf where illegal
    children: np.ndarray  # [B, M, A] 0 where there is none yet
    parents: np.ndarray  # [B, M]
    visits: np.ndarray  # [B, M]
    estimates: np.ndarray  # [B, M] the value that each was first given
    values: np.ndarray  # [B, M] the mean of the estimates in its subtree


class _Halving(NamedTuple):
    """Holds the state of sequential halving at each root."""

    scores: np.ndarray  # [B, A] Gumbel noise plus logits
    survivors: np.ndarray  # [B, A] actions, of which the first `alive` are still considered
    alive: np.ndarray  # [B]
    share: np.ndarray  # [B] simulations for each round
    spent: np.ndarray  # [B] in this round


class Trees:
    """Searches a batch of games, with one tree for each.

    Call `select` and `expand` in turn, `simulations` times, and then `conclude`. Values that are
    not `bounded` are scaled to the range of the tree's nodes.
    """

    def __init__(
        self,
        logits: np.ndarray,
        values: np.ndarray,
        noise: np.ndarray,
        *,
        simulations: int,
        considered: int,
        value_scale: float,
        bounded: bool,
    ) -> None:
        shape = (len(logits), simulations + 1)
        self._nodes = nodes = _Nodes(
            np.empty((*shape, logits.shape[1]), np.float32),
            np.zeros((*shape, logits.shape[1]), np.int32),
            *np.zeros((2, *shape), np.int32),
            *np.zeros((2, *shape)),
        )
        nodes.logits[:, 0], nodes.visits[:, 0] = logits, 1
        nodes.estimates[:, 0] = nodes.values[:, 0] = values
        scores = noise + logits.astype(float)
        count = np.minimum(np.isfinite(logits).sum(axis=1), min(considered, simulations))
        rounds = np.ceil(np.log2(np.maximum(count, 2))).astype(int)
        order = np.argsort(-scores, axis=1, kind="stable")
        self._halving = _Halving(scores, order, count, simulations // rounds, np.zeros_like(count))
        self._scaling = float(value_scale), bounded
        self.size = 1

    def select(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each game's node and the action to try from it, or -1 if the game ends there."""
        self._edges = _select(self._nodes, self._halving, *self._scaling)
        return self._edges

    def expand(self, logits: np.ndarray, values: np.ndarray) -> None:
        """Adds what the selected actions led to as node `size`, and backs up its values."""
        self._nodes.logits[:, self.size] = logits
        _back_up(self._nodes, self.size, *self._edges, values.astype(float))
        self.size += 1

    def conclude(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the actions to play (-1 for none), the improved policies and the root values."""
        actions, policies = _conclude(self._nodes, self._halving, *self._scaling)
        return actions, policies, self._nodes.values[:, 0]


@kernel
def _select(
    nodes: _Nodes, halving: _Halving, scale: float, bounded: bool
) -> tuple[np.ndarray, np.ndarray]:
    games, _, width = nodes.logits.shape
    parents, actions = np.zeros(games, np.int64), np.full(games, -1)
    bonus, policy = np.empty(width), np.empty(width)
    for game in range(games):
        count = halving.alive[game]
        if count == 0:
            continue
        gain = scale if bounded else scale / _value_range(nodes, game)
        if count > 2 and halving.spent[game] == max(1, halving.share[game] // count) * count:
            _rank_survivors(nodes, halving, game, gain, bonus)
            halving.alive[game], halving.spent[game] = (count + 1) // 2, 0
        node, action = 0, halving.survivors[game, halving.spent[game] % halving.alive[game]]
        halving.spent[game] += 1
        while action >= 0 and nodes.children[game, node, action]:
            node = nodes.children[game, node, action]
            action = _select_below_root(nodes, game, node, gain, policy)
        parents[game], actions[game] = node, action
    return parents, actions


@in_place
def _back_up(
    nodes: _Nodes, new: int, parents: np.ndarray, actions: np.ndarray, values: np.ndarray
) -> None:
    for game in range(len(values)):
        node, value = parents[game], values[game]
        if actions[game] >= 0:
            nodes.children[game, node, actions[game]], nodes.parents[game, new] = new, node
            nodes.estimates[game, new], node = value, new
        while True:
            nodes.visits[game, node] += 1
            error = value - nodes.values[game, node]
            nodes.values[game, node] += error / nodes.visits[game, node]
            if node == 0:
                break
            node = nodes.parents[game, node]


@kernel
def _conclude(
    nodes: _Nodes, halving: _Halving, scale: float, bounded: bool
) -> tuple[np.ndarray, np.ndarray]:
    games, _, width = nodes.logits.shape
    actions, policies, bonus = np.full(games, -1), np.zeros((games, width)), np.empty(width)
    for game in range(games):
        if halving.alive[game]:
            gain = scale if bounded else scale / _value_range(nodes, game)
            _rank_survivors(nodes, halving, game, gain, bonus)
            actions[game] = halving.survivors[game, 0]
            _improved_policy(nodes, game, 0, gain, policies[game])
    return actions, policies


@kernel
def _rank_survivors(
    nodes: _Nodes, halving: _Halving, game: int, gain: float, bonus: np.ndarray
) -> None:
    _completed_bonus(nodes, game, 0, gain, bonus)
    survivors = halving.survivors[game, : halving.alive[game]]
    scores = halving.scores[game][survivors] + bonus[survivors]
    survivors[:] = survivors[np.argsort(-scores, kind="mergesort")]


@in_place
def _select_below_root(nodes: _Nodes, game: int, node: int, gain: float, policy: np.ndarray) -> int:
    """Returns the action whose share of the visits is furthest below its improved probability."""
    total = _improved_policy(nodes, game, node, gain, policy)
    best, widest = -1, -np.inf
    for action in range(len(policy)):
        if nodes.logits[game, node, action] > -np.inf:
            child = nodes.children[game, node, action]
            gap = policy[action] - (nodes.visits[game, child] if child else 0) / (1 + total)
            if gap > widest:
                best, widest = action, gap
    return best


@in_place
def _improved_policy(nodes: _Nodes, game: int, node: int, gain: float, out: np.ndarray) -> int:
    """Writes softmax(logits + sigma(completed q)) to `out`. Returns the children's visits."""
    total = _completed_bonus(nodes, game, node, gain, out)
    highest = -np.inf
    for action in range(len(out)):
        out[action] += nodes.logits[game, node, action]
        highest = max(highest, out[action])
    weights = 0.0
    for action in range(len(out)):
        out[action] = np.exp(out[action] - highest) if out[action] > -np.inf else 0.0
        weights += out[action]
    for action in range(len(out)):
        out[action] /= weights
    return total


@in_place
def _completed_bonus(nodes: _Nodes, game: int, node: int, gain: float, out: np.ndarray) -> int:
    """Writes sigma(completed q), up to a constant, to `out`. Returns the children's visits."""
    children, logits = nodes.children[game, node], nodes.logits[game, node]
    total, most, highest = 0, 0, -np.inf
    for action in range(len(out)):
        if children[action]:
            visits = nodes.visits[game, children[action]]
            total, most, highest = total + visits, max(most, visits), max(highest, logits[action])
    weights = weighted = 0.0
    for action in range(len(out)):
        if children[action]:
            prior = np.exp(logits[action] - highest)
            weights += prior
            weighted += prior * nodes.values[game, children[action]]
    mixed = nodes.estimates[game, node]
    if total:
        mixed = (mixed + total * weighted / weights) / (1 + total)
    for action in range(len(out)):
        advantage = nodes.values[game, children[action]] - mixed if children[action] else 0.0
        out[action] = (_VISIT_OFFSET + most) * gain * advantage
    return total


@in_place
def _value_range(nodes: _Nodes, game: int) -> float:
    """Returns the range of the visited nodes' values, which need scaling but no shifting."""
    low = high = nodes.values[game, 0]
    for node in range(1, nodes.visits[game, 0]):
        if nodes.visits[game, node]:
            low, high = min(low, nodes.values[game, node]), max(high, nodes.values[game, node])
    return high - low if high - low > 1e-6 * abs(high) else np.inf  # ignores rounding error
