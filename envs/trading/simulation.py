"""A batch of accounts on one market: everything that the single and vector environments share."""

import warnings
from typing import Any, Protocol

import numpy as np
import pandas as pd
from gymnasium import Space, spaces

from envs.trading.account import ACCOUNT, REFUSALS, open_accounts, rules_from
from envs.trading.dataset import load_dataset
from envs.trading.fast_engine import FastEngine
from envs.trading.kernels import kernel
from envs.trading.observations import Observer
from envs.trading.record import HISTORY_COLUMNS, Record, count_bars_per_year
from envs.trading.rewards import State, build_reward
from envs.trading.settings import Settings


class Engine(Protocol):
    def restart(self, indices: np.ndarray) -> None:
        """These accounts have been opened anew."""

    def advance(self, actions: np.ndarray, history: np.ndarray) -> None:
        """Takes every account through one step's bars, and writes the first one's history."""


class Simulation:
    def __init__(self, settings: Settings, num_envs: int) -> None:
        self._settings = settings
        self._rules = rules_from(settings)
        self._data = data = load_dataset(settings)
        self._observer = Observer(data.inputs, data.scales, settings)
        self._reward = build_reward(settings, data, num_envs)
        self.accounts = np.zeros(num_envs, ACCOUNT)
        longest = (data.last_bars - data.first_bars).max()
        self._history = np.zeros((longest + 1, len(HISTORY_COLUMNS)))
        self._engine: Engine = _engine_class(settings.engine)(
            self._rules, data.bars, self.accounts, settings.skip_frame
        )
        self._has_warned = False
        self.has_chosen_split = "split" in settings.model_fields_set

        self.observation_space = self._observer.space
        self._choices = np.array(
            settings.targets if settings.actions == "target" else range(4), float
        )
        self.action_space: Space = spaces.Discrete(len(self._choices))
        if settings.actions == "continuous":
            self.action_space = spaces.Box(-1, 1, (1,))

    def restart(self, indices: np.ndarray, rng: np.random.Generator) -> None:
        episodes = self._data.draw_episodes(rng, len(indices))
        self.accounts[indices] = open_accounts(self._settings.cash, self._data.bars, *episodes)
        self._engine.restart(indices)
        self._history[0, 0] = self._settings.cash
        self._state = State(self.accounts)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, terminated and truncated. Ended accounts must be restarted before the next."""
        self._engine.advance(self._decode(np.asarray(actions)), self._history)
        before, self._state = self._state, State(self.accounts)
        rewards = np.empty(len(self.accounts))
        np.multiply(self._reward(before, self._state), self._settings.reward_scale, out=rewards)
        return rewards, self._state.terminated.copy(), self._state.truncated.copy()

    def observe(self, indices: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return self._observer(self.accounts if indices is None else self.accounts[indices])

    def info(self) -> dict[str, Any]:
        state = self._state
        return {
            "time": self._data.times.take(state.bar),
            "price": state.price,
            "position": state.position,
            "cash": state.cash,
            "equity": state.equity,
            "rejected_orders": state.accounts["rejected"],
            "last_rejection": REFUSALS.take(state.accounts["last_refusal"]),
        }

    def warn_if_all_refused(self, indices: np.ndarray) -> None:
        """For episodes that have ended."""
        ended = self.accounts[indices]
        stuck = ended[(ended["rejected"] > 0) & (ended["rejected"] >= ended["orders"])]
        if len(stuck) and not self._has_warned:
            self._has_warned = True
            reason = REFUSALS[stuck[0]["last_refusal"]]
            warnings.warn(f"Every order of an episode was refused: {reason}", stacklevel=3)

    def first_history(self) -> tuple[int, np.ndarray]:
        """The first account's episode so far: its first bar, and a row for each bar."""
        first, last = self.accounts[["first_bar", "bar"]][0].tolist()
        return first, self._history[: last - first + 1].copy()

    def record(self, first: int, rows: np.ndarray) -> Record:
        bars = slice(first, first + len(rows))
        history = pd.DataFrame(rows, pd.Index(self._data.times[bars], name="time"), HISTORY_COLUMNS)
        history["close"] = self._data.bars[bars, 3]
        return Record(
            history, self._rules.view(np.recarray)[0], count_bars_per_year(self._data.times)
        )

    def _decode(self, actions: np.ndarray) -> np.ndarray:
        flat = actions.reshape(-1)
        if len(flat) == len(self.accounts):
            if self._settings.actions == "continuous" and np.isfinite(flat).all():
                return np.clip(flat.astype(float), -1, 1)
            if flat.dtype.kind in "iu":
                chosen = np.empty(len(flat))
                if _look_up(self._choices, flat.astype(np.int64), chosen):
                    return chosen
        raise ValueError(f"each action must be in {self.action_space}, but got {actions}")


@kernel
def _look_up(choices: np.ndarray, actions: np.ndarray, chosen: np.ndarray) -> bool:
    """False if an action is out of range."""
    for index, action in enumerate(actions):
        if not 0 <= action < len(choices):
            return False
        chosen[index] = choices[action]
    return True


def _engine_class(name: str) -> Any:
    if name == "fast":
        return FastEngine
    from envs.trading.backtrader_engine import BacktraderEngine  # slow to import

    return BacktraderEngine
