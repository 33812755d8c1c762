"""Runs games of several agents, in PettingZoo's parallel API, as a batch of seats."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from envs.vector.batch_info import RaggedInfo
from envs.vector.closing import close_all
from envs.vector.contract import as_number, fit_observation, fit_unless_terminal, readable_part

_OF_ONE_STEP = {"reward_parts", "action_used"}
_EXCLUDED = "excluded_from_training"


def has_players(env: object) -> bool:
    return hasattr(env, "possible_agents")


def state_space_of(game: Any) -> spaces.Box | None:
    """Returns the space of a game's `state()`, or None unless that is a vector of numbers."""
    try:
        game.reset(seed=0)
        state = np.asarray(game.state(), np.float32)
    except (NotImplementedError, AttributeError, TypeError, ValueError):
        return None
    return spaces.Box(-np.inf, np.inf, state.shape) if state.ndim == 1 and state.size else None


class GameVectorEnv(RaggedInfo):
    """Gives each of a game's possible agents a seat, and lays the games' seats side by side.

    The steps of a seat whose agent is not in the game are excluded from training. In a team, all
    seats get the mean reward, and so does one whose agent has left, with its actions marked unused.
    Every seat's score is reported when its game ends.

    Args:
        make: Builds a game.
        num_seats: The least number of seats.
        step_limit: Steps after which a game is cut short, or None.
        cooperative: Whether the agents are a team.
        observes_state: Whether a seat's observation is {"agent": its own, "state": `state()`}.
    """

    a3c_domain = "game"

    def __init__(
        self,
        make: Callable[[], Any],
        num_seats: int,
        step_limit: int | None,
        *,
        cooperative: bool,
        observes_state: bool,
    ) -> None:
        first = make()
        self._players = _check(first)
        self._size = size = len(self._players)
        self.games = [first, *(make() for _ in range(1, -(-num_seats // size)))]
        self._step_limit, self._is_cooperative = step_limit, cooperative
        self.num_envs = size * len(self.games)
        self._own_space = space = readable_part(first.observation_space(self._players[0]))
        self._state_space = state_space_of(first) if observes_state else None
        if observes_state and not self._state_space:
            raise ValueError("env.observes_state needs state() to return a vector of numbers")
        if self._state_space:
            space = spaces.Dict(agent=space, state=self._state_space)
        self.single_observation_space = space
        self.single_action_space = first.action_space(self._players[0])
        self.observation_space = batch_space(space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = getattr(first, "render_mode", None)
        self.metadata = {
            **getattr(first, "metadata", {}),
            "autoreset_mode": AutoresetMode.SAME_STEP,
            "seats": size,
            "team_size": size if cooperative else 1,
        }
        self._steps = np.zeros(len(self.games), int)
        self._scores = np.zeros(self.num_envs)
        self._is_playing, self._has_joined = np.zeros((2, self.num_envs), bool)
        self._parting: dict[int, dict[str, Any]] = {}  # the last info of each agent who has left
        self._blank = _first_member(self._own_space)
        self._observations = [self._blank] * self.num_envs
        self._states: list[Any] = [None] * len(self.games)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        info: dict[str, Any] = {}
        self._parting.clear()
        for game in range(len(self.games)):
            self._begin(game, info, None if seed is None else seed + game)
        return self._batched(), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        chosen, info = list(iterate(self.action_space, actions)), dict[str, Any]()
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        is_counted = (self._has_joined if self._is_cooperative else self._is_playing).copy()
        self._steps += 1
        for game in range(len(self.games)):
            seats = self._seats_of(game)
            rewards[seats], terminated[seats], truncated[seats] = self._play(game, chosen, info)
        if not is_counted.all():
            info[_EXCLUDED] = ~is_counted
        return self._batched(), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        return (self.games[0].render(),)

    def close_extras(self, **_: Any) -> None:
        close_all(self.games)

    def _play(self, game: int, chosen: list[Any], info: dict[str, Any]) -> tuple[Any, ...]:
        """Makes a move in one game. Returns its seats' rewards, terminations and truncations."""
        env, seats = self.games[game], self._seats_of(game)
        was_playing, had_joined = self._is_playing[seats].copy(), self._has_joined[seats].copy()
        moves = zip(self._players, chosen[seats], was_playing, strict=True)
        seen, *outcomes, told = env.step({who: move for who, move, is_in in moves if is_in})
        earned, *flags = np.array(
            [[as_number(one.get(who) or 0) for who in self._players] for one in outcomes]
        )
        has_ended, has_timed_out = np.array(flags) > 0
        is_playing = self._note_players(game, is_done=has_ended | has_timed_out)
        self._scores[seats] += earned

        is_duel = self._size == 2 and not self._is_cooperative
        is_at_limit = self._steps[game] == self._step_limit
        has_left = was_playing & ~is_playing
        is_over = is_at_limit or not is_playing.any() or (is_duel and has_left.any())
        is_cut = is_over and (has_timed_out.any() or is_at_limit)
        infos = self._observe(game, seen, told, is_over and not is_cut)
        if is_over:
            terminated, truncated = has_ended | (not is_cut), np.full(self._size, is_cut)
        else:  # a new agent's episode begins with the next step
            terminated = is_playing & ~(had_joined if self._is_cooperative else was_playing)
            truncated = has_left & has_timed_out & (not self._is_cooperative)
            terminated |= has_left & ~has_timed_out & (not self._is_cooperative)

        for index, (seat, own) in enumerate(infos):
            if self._is_cooperative and not was_playing[index]:
                own["action_used"] = False
            if is_over:
                own = self._parting.pop(seat, {}) | own
                own = {"final_obs": self._observation_of(seat), "final_info": own}
            elif not is_playing[index]:
                own.pop("action_mask", None)  # it only waits, and that may allow nothing
                if has_left[index]:
                    self._parting[seat] = {key: own[key] for key in own.keys() - _OF_ONE_STEP}
                if truncated[index]:
                    own["final_obs"] = self._observation_of(seat)
            self._add_info(info, own, seat)
        if is_over:
            self._report_scores(game, info)
            self._begin(game, info, None)
        return earned.mean() if self._is_cooperative else earned, terminated, truncated

    def _begin(self, game: int, info: dict[str, Any], seed: int | None) -> None:
        seats = self._seats_of(game)
        self._steps[game], self._scores[seats], self._has_joined[seats] = 0, 0, False
        self._observations[seats] = [self._blank] * self._size
        seen, told = self.games[game].reset(seed=seed)
        self._note_players(game, is_done=np.zeros(self._size, bool))
        for seat, own in self._observe(game, seen, told):
            self._add_info(info, own, seat)

    def _note_players(self, game: int, is_done: np.ndarray) -> np.ndarray:
        seats, listed = self._seats_of(game), set(self.games[game].agents)
        if unknown := listed.difference(self._players):
            raise ValueError(f"the agent {unknown.pop()!r} is not among its possible_agents")
        self._is_playing[seats] = np.array([who in listed for who in self._players]) & ~is_done
        self._has_joined[seats] |= self._is_playing[seats]
        return self._is_playing[seats]

    def _report_scores(self, game: int, info: dict[str, Any]) -> None:
        seats, count = self._seats_of(game), self.num_envs
        scores, has_joined = self._scores[seats], self._has_joined[seats]
        report = info.setdefault("episode", {"r": np.zeros(count), "l": np.zeros(count, int)})
        report["r"][seats] = scores.sum() / has_joined.sum() if self._is_cooperative else scores
        report["l"][seats] = self._steps[game]
        info.setdefault("_episode", np.zeros(count, bool))[seats] = (
            has_joined | self._is_cooperative
        )
        info.setdefault("game_over", np.zeros(count, bool))[seats] = True

    def _observe(
        self, game: int, seen: Mapping[Any, Any], told: Mapping[Any, Any], is_terminal: bool = False
    ) -> list[tuple[int, dict[str, Any]]]:
        """Returns each seat with its info."""
        if self._state_space and not is_terminal:
            self._states[game] = fit_observation(self._state_space, self.games[game].state())
        infos = []
        for seat, player in enumerate(self._players, self._size * game):
            observation = seen.get(player, last := self._observations[seat])
            is_unread = is_terminal or not self._is_playing[seat]
            self._observations[seat] = fit_unless_terminal(
                self._own_space, observation, is_unread, last
            )
            info = dict(told.get(player) or {})
            info.pop("episode", None)
            if self._has_joined[seat] and isinstance(observation, Mapping):
                info.setdefault("action_mask", observation.get("action_mask"))  # its other place
            infos.append((seat, info))
        return infos

    def _seats_of(self, game: int) -> slice:
        return slice(self._size * game, self._size * (game + 1))

    def _observation_of(self, seat: int) -> Any:
        own = self._observations[seat]
        return (
            {"agent": own, "state": self._states[seat // self._size]} if self._state_space else own
        )

    def _batched(self) -> Any:
        space = self.single_observation_space
        room: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, list(map(self._observation_of, range(self.num_envs))), room)


def _first_member(space: Any) -> Any:
    """Returns an observation for a seat that nobody has taken."""
    if isinstance(space, spaces.Dict):
        return {key: _first_member(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_first_member, space))
    return np.full(space.shape or (), getattr(space, "start", 0), space.dtype)


def _check(game: Any) -> list[Any]:
    if hasattr(game, "agent_iter"):
        raise ValueError("its players take turns. Use PettingZoo's parallel API")
    first, *others = players = list(game.possible_agents)
    for kind in ("observation", "action"):
        space_of = getattr(game, f"{kind}_space")
        for other in others:
            if space_of(other) != space_of(first):
                raise ValueError(
                    f"one policy cannot play both {first}, with the {kind} space "
                    f"{space_of(first)}, and {other}, with {space_of(other)}. Pad them alike with "
                    "env.wrappers"
                )
    return players
