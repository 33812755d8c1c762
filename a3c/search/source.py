"""Makes rollouts by search."""

import numpy as np

from a3c.networks.attention import AttentionPolicy
from a3c.rollout import Episode, ExperienceSource, Rollout, RolloutContext
from a3c.search.champion import Champion
from a3c.search.games import Rivals, play_out, result_of
from a3c.search.network import SearchNetwork, as_observation, view_of
from a3c.search.planner import Interrupted, Move, Planner
from a3c.search.problem import View, problem_of
from a3c.search.settings import SearchSettings


class SearchSource(ExperienceSource):
    """Makes each rollout of one whole game for every environment."""

    def __init__(
        self,
        policy: AttentionPolicy,
        champion: Champion | None,
        settings: SearchSettings,
        context: RolloutContext,
    ) -> None:
        self._problem, self._count = problem_of(context.env()), context.env().num_envs
        self._champion, self._settings, self._stopwatch = champion, settings, context.stopwatch
        self._rng = np.random.default_rng(context.seed)
        network = SearchNetwork(policy, settings.compile, context.stopwatch)
        self._planner = Planner(self._problem, network, settings, context.should_stop)

    def next_rollout(self, version: int) -> Rollout | None:
        states = self._problem.generate(self._rng, self._count)
        try:
            rivals = self._play_rivals(states)
            moves = list(self._planner.play(states, rivals, self._rng))
        except Interrupted:
            return None
        rollout = self._record(moves, rivals, version)
        self._stopwatch.lap("problem")
        return rollout

    def _play_rivals(self, states: np.ndarray) -> Rivals | None:
        if not self._champion:
            return None
        champion = self._champion.chooser(self._rng)
        share = self._settings.self_share if self._settings.method == "ptp" else 0
        is_itself = self._rng.random((self._count, 1)) < share

        def choose(view: View) -> np.ndarray:
            theirs = champion(view)
            self._stopwatch.lap("policy")
            own = self._planner.greedy_scores(view) if share else theirs
            return np.where(is_itself, own, theirs)

        trajectory = play_out(self._problem, states, choose)
        return self._planner.rivals(trajectory, self._rng.random(self._count) < 0.5)

    def _record(self, moves: list[Move], rivals: Rivals | None, version: int) -> Rollout:
        states, actions, policies, values, following = map(np.stack, zip(*moves, strict=True))
        view, last = self._views(states), view_of(self._problem, following[-1])
        valid, final = actions >= 0, last["estimate"][:, 0]
        is_last = valid & ~np.append(valid[1:], np.zeros_like(valid[:1]), axis=0)
        extras = {"policies": policies}
        wins: list[dict[str, float]] = [{}] * self._count
        if rivals:
            theirs = view_of(self._problem, rivals.trajectory[-1])["estimate"][:, 0]
            results = result_of(final, theirs, rivals.player_is_first)
            faced = [rivals.trajectory[rivals.index_at(move)] for move in range(len(moves))]
            seen = as_observation(self._views(np.stack(faced)))
            extras |= {f"rival/{key}": part for key, part in seen.items()}
            extras["is_first"] = np.broadcast_to(rivals.player_is_first, valid.shape)
            wins = [{"win_rate": float(result > 0)} for result in results]
        extras["targets"] = np.tile(results if rivals else -final, (len(moves), 1))
        if self._settings.method == "nstep":
            n = self._settings.bootstrap_moves
            np.copyto(extras["targets"][:-n], values[n:], where=valid[n:])

        scores, zeros = -self._problem.objective(following[-1]), np.zeros(valid.shape, np.float32)
        games = zip(scores.tolist(), valid.sum(axis=0).tolist(), wins, strict=True)
        return Rollout(
            observations=as_observation(view),
            starts=np.arange(len(moves))[:, np.newaxis] == np.zeros(self._count),
            states=np.zeros((*valid.shape, 0), np.float32),
            masks=view["legal"],
            actions=np.maximum(actions, 0).astype(np.int32),
            used=None,
            log_probs=zeros,
            values=values.astype(np.float32),
            rewards=(is_last * scores).astype(np.float32),
            terminated=is_last,
            truncated=np.zeros_like(valid),
            next_values=zeros,
            valid=valid,
            last_observations=as_observation(last),
            version=version,
            episodes=[Episode(score, n, i, {}, won) for i, (score, n, won) in enumerate(games)],
            extras={name: array.astype(np.float32) for name, array in extras.items()},
        )

    def _views(self, states: np.ndarray) -> View:
        """Returns the views of [T, B, ...] states."""
        view = view_of(self._problem, states.reshape(-1, *states.shape[2:]))
        return {key: part.reshape(*states.shape[:2], *part.shape[1:]) for key, part in view.items()}
