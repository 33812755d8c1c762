"""Runs games of two players, in PettingZoo's parallel API, as a batch of seats."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envs.vector.batch_info import RaggedInfo
from envs.vector.closing import close_all
from envs.vector.contract import as_number, fit_unless_terminal

_OF_ONE_STEP = {"reward_parts", "action_used"}


def has_players(env: object) -> bool:
    return hasattr(env, "possible_agents")


class TwoPlayerVectorEnv(RaggedInfo):
    """Seats 2i and 2i + 1 are the players of game i.

    A competitive game is over once either player is done. In a cooperative one, both seats get the
    mean of the rewards until both players are done, and `metadata["team_size"]` is 2.
    """

    a3c_domain = "two_player"

    def __init__(
        self, make: Callable[[], Any], num_seats: int, step_limit: int | None, cooperative: bool
    ) -> None:
        self._games = [make() for _ in range(-(-num_seats // 2))]
        first = self._games[0]
        self._players = _check(first)
        self._step_limit, self._is_cooperative = step_limit, cooperative
        self._steps = np.zeros(len(self._games), int)
        self.num_envs = 2 * len(self._games)
        self.single_observation_space = first.observation_space(self._players[0])
        self.single_action_space = first.action_space(self._players[0])
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = getattr(first, "render_mode", None)
        self.metadata = {
            **getattr(first, "metadata", {}),
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "team_size": 2 if cooperative else 1,
        }
        self._parting: dict[int, dict[str, Any]] = {}  # the last info of each player who waits
        self._is_done = np.zeros(self.num_envs, bool)
        self._observations: list[Any] = [None] * self.num_envs

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        info: dict[str, Any] = {}
        self._parting.clear()
        for game in range(len(self._games)):
            self._begin(game, info, None if seed is None else seed + game)
        return self._batched(), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        chosen, info = list(iterate(self.action_space, actions)), {}  # type: ignore[var-annotated]
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        self._steps += 1
        for game, env in enumerate(self._games):
            seats = slice(2 * game, 2 * game + 2)
            is_done = self._is_done[seats]
            moves = zip(self._players, chosen[seats], is_done, strict=True)
            seen, *outcomes, told = env.step({who: move for who, move, out in moves if not out})
            earned, has_ended, has_timed_out = np.array(
                [[as_number(one.get(who) or 0) for who in self._players] for one in outcomes]
            )
            rewards[seats] = earned.mean() if self._is_cooperative else earned
            is_done |= (has_ended + has_timed_out) > 0
            is_at_limit = self._steps[game] == self._step_limit
            are_done = is_done.all() if self._is_cooperative else is_done.any()
            is_over = are_done or is_at_limit or not env.agents
            is_cut = is_over and (has_timed_out.any() or is_at_limit)
            for seat, own in self._observe(game, seen, told, is_over and not is_cut):
                if is_over:
                    own = self._parting.pop(seat, {}) | own
                    own = {"final_obs": self._observations[seat], "final_info": own}
                elif self._is_done[seat]:
                    own.pop("action_mask", None)  # it only waits, and that may allow nothing
                    self._parting.setdefault(seat, {k: own[k] for k in own.keys() - _OF_ONE_STEP})
                self._add_info(info, own, seat)
            if is_over:
                truncated[seats], terminated[seats] = is_cut, (has_ended > 0) | (not is_cut)
                self._begin(game, info, None)
        return self._batched(), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        return (self._games[0].render(),)

    def close_extras(self, **_: Any) -> None:
        close_all(self._games)

    def _begin(self, game: int, info: dict[str, Any], seed: int | None) -> None:
        self._steps[game], self._is_done[2 * game : 2 * game + 2] = 0, False
        for seat, own in self._observe(game, *self._games[game].reset(seed=seed)):
            self._add_info(info, own, seat)

    def _observe(
        self, game: int, seen: Mapping[Any, Any], told: Mapping[Any, Any], is_terminal: bool = False
    ) -> list[tuple[int, dict[str, Any]]]:
        """Returns each seat with its info."""
        infos = []
        for seat, player in enumerate(self._players, 2 * game):
            space, last = self.single_observation_space, self._observations[seat]
            observation = seen.get(player, last)
            is_unread = is_terminal or self._is_done[seat]
            self._observations[seat] = fit_unless_terminal(space, observation, is_unread, last)
            info = dict(told.get(player) or {})
            if isinstance(observation, Mapping) and "action_mask" in observation:
                info.setdefault("action_mask", observation["action_mask"])  # PettingZoo's other way
            infos.append((seat, info))
        return infos

    def _batched(self) -> Any:
        space = self.single_observation_space
        room: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, self._observations, room)


def _check(game: Any) -> list[Any]:
    if hasattr(game, "agent_iter"):
        raise ValueError("its players take turns. Use PettingZoo's parallel API")
    players = list(game.possible_agents)
    if len(players) != 2:
        raise ValueError(f"it has {len(players)} players, and only games of two can be trained")
    for space_of in (game.observation_space, game.action_space):
        first, second = map(space_of, players)
        if first != second:
            raise ValueError(f"one policy cannot play both {first} and {second}")
    return players
