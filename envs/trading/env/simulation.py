"""Simulates a batch of accounts on one market, for the single and the vector environment."""

import warnings
from typing import Any, Protocol

import numpy as np

from envs.trading.broker.as_seen import advance_copies, as_seen, new_copy
from envs.trading.broker.books import HISTORY_COLUMNS, new_books
from envs.trading.broker.fast_engine import FastEngine
from envs.trading.broker.orders import REFUSALS, are_all_refused
from envs.trading.data.bar_sizes import count_bars_per_year
from envs.trading.data.dataset import Dataset, load_dataset
from envs.trading.data.sampling import pick_episodes
from envs.trading.env.actions import Actions
from envs.trading.env.record import Record
from envs.trading.env.rewards import State, build_reward
from envs.trading.settings import Settings


class Engine(Protocol):
    """Fills the orders of a batch of accounts."""

    def restart(self, indices: np.ndarray) -> None:
        """Takes note that these accounts have been opened anew."""

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        """Takes the accounts through [steps, B, K] actions, and writes the first one's history."""


class Simulation:
    """Joins the data, the accounts, an engine, the observations and the reward."""

    def __init__(self, settings: Settings, num_envs: int, data: Dataset | None = None) -> None:
        self._settings = settings
        self.data = data = data or load_dataset(settings)
        self.books = books = new_books(
            settings, data.names.tolist(), data.bars_for(settings), num_envs
        )
        self.copy_seen = new_copy(books)
        self.actions = Actions.of(settings, data)
        self.observer = data.observer(settings)
        self.reward = build_reward(settings, data, books)
        instruments = slice(None) if data.is_portfolio else 0
        self._positions = books.positions[:, instruments]
        self._multipliers = books.rules["multiplier"][instruments]
        longest = (data.last_bars - data.first_bars).max()
        self._history = np.zeros((longest + 1, len(data.names), len(HISTORY_COLUMNS)))
        self._engine: Engine = _engine_class(settings.engine)(books, settings.skip_frame)
        self._has_warned = False
        self.decisions: bytearray | None = None  # if it is set, every decoded action is appended
        self.observation_space, self.action_space = self.observer.space, self.actions.space

    def restart(self, indices: np.ndarray, rng: np.random.Generator) -> None:
        self.books.open(indices, *pick_episodes(self.data.episodes, rng.random(len(indices))))
        self._engine.restart(indices)
        self._history[0, :, 0] = self._settings.cash
        self._state = State(self.books.accounts, self._positions, self._multipliers)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns rewards, terminated and truncated. Restart ended accounts before the next."""
        accounts = self.books.accounts
        self.advance(self.decode(actions))
        before, self._state = self._state, State(accounts, self._positions, self._multipliers)
        rewards = np.empty(len(accounts))
        np.multiply(self.reward(before, self._state), self._settings.reward_scale, out=rewards)
        return rewards, self._state.terminated.copy(), self._state.truncated.copy()

    def decode(self, actions: Any) -> np.ndarray:
        return self.actions.decode(actions, self.books.bars, self.books.accounts)

    def advance(self, decoded: np.ndarray) -> None:
        """Trades through [steps, B, K] actions, with no rewards and no new `info`."""
        if self.decisions is not None:
            self.decisions += decoded.tobytes()
        if self.copy_seen and len(decoded) == 1:  # nothing is observed in a replay of many steps
            advance_copies(self.copy_seen, tuple(self.books), self._settings.skip_frame, decoded)
        self._engine.advance(decoded, self._history)

    def observe(self, indices: np.ndarray | None = None) -> dict[str, np.ndarray]:
        accounts, positions = as_seen(self.copy_seen, self.books)
        if indices is None:
            return self.observer(accounts, positions)
        return self.observer(accounts[indices], positions[indices])

    def info(self) -> dict[str, Any]:
        state = self._state
        return {
            "time": self.data.times.take(state.bar),
            "price": state.price,
            "position": state.position,
            "cash": state.cash,
            "equity": state.equity,
            "rejected_orders": state.accounts["rejected"],
            "last_rejection": REFUSALS.take(state.accounts["last_refusal"]),
        }

    def warn_if_all_refused(self, ended: np.ndarray) -> None:
        """Warns, once, if every order was refused in one of these ended accounts."""
        stuck = ended[are_all_refused(ended)]
        if len(stuck) and not self._has_warned:
            self._has_warned = True
            reason = REFUSALS[stuck[0]["last_refusal"]]
            warnings.warn(f"Every order of an episode was refused: {reason}", stacklevel=3)

    def first_history(self) -> tuple[int, np.ndarray]:
        """Returns the first account's episode so far: its first bar, and a row for each bar."""
        first, last = self.books.accounts[["first_bar", "bar"]][0].tolist()
        return first, self._history[: last - first + 1].copy()

    def record(self, first: int, rows: np.ndarray) -> Record:
        data, played = self.data, slice(first, first + len(rows))
        return Record(
            data.names.tolist(),
            data.times[played],
            self.books.bars[played],
            rows,
            self.books.rules.view(np.recarray),
            count_bars_per_year(data.times, played),
        )


def _engine_class(name: str) -> Any:
    if name == "fast":
        return FastEngine
    from envs.trading.broker.backtrader_engine import BacktraderEngine  # slow to import

    return BacktraderEngine
