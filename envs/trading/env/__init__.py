"""Defines `Trading-v0`, as one Gymnasium environment and as a batch."""

from typing import Any

import gymnasium
import numpy as np
import pandas as pd
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envs.trading.env.compiled import compile_simulation
from envs.trading.env.record import Record
from envs.trading.env.rescaling import Observation
from envs.trading.env.simulation import Simulation
from envs.trading.env.stretches import Stretches
from envs.trading.settings import Settings

_ONLY = np.zeros(1, int)


class TradingEnv(gymnasium.Env):
    """Trades one account on a market. docs/trading-reference.md explains its arguments."""

    a3c_domain = "trading"
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        self.render_mode = render_mode
        self.settings = Settings.parse(arguments)
        self._simulation = Simulation(self.settings, num_envs=1)
        self.observation_space = self._simulation.observation_space
        self.action_space = self._simulation.action_space
        self._is_running = self._is_in_backtest = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if not self._is_in_backtest:
            self._simulation.restart(_ONLY, self.np_random)
        self._is_running = True
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset()")
        reward, terminated, truncated = (part.item() for part in self._simulation.step(action))
        if terminated or truncated:
            self._is_running = False
            self._simulation.warn_if_all_refused(self._simulation.books.accounts)
        return self._observation(), reward, terminated, truncated, self._info()

    def a3c_compiled(self, num_envs: int) -> tuple[Any, ...] | None:
        """Returns compiled functions that stand for `reset` and `step` in training."""
        return compile_simulation(self.settings, self._simulation.data, num_envs)

    def join_backtest(self, simulation: Simulation) -> None:
        """Makes this environment trade on a backtest's account, which `reset` leaves as it is."""
        self._simulation, self._is_in_backtest = simulation, True

    def record(self) -> Record:
        """Returns the episode so far."""
        return self._simulation.record(*self._simulation.first_history())

    def render(self) -> Any:
        return _draw(self.record())

    def _observation(self) -> dict[str, np.ndarray]:
        simulation = self._simulation
        parts = {key: batch[0] for key, batch in simulation.observe().items()}
        return Observation.of(parts, simulation.data, simulation.books.accounts["bar"])

    def _info(self) -> dict[str, Any]:
        batches = self._simulation.info().items()
        info = {key: batch.item() if batch.ndim == 1 else batch[0] for key, batch in batches}
        info["time"] = pd.Timestamp(info["time"])
        return info


class TradingVectorEnv(VectorEnv):
    """Trades a batch of accounts on one market. It resets in the step that ends an episode."""

    a3c_domain = TradingEnv.a3c_domain
    metadata = TradingEnv.metadata | {
        "autoreset_mode": AutoresetMode.SAME_STEP,
        "renders_whole_episodes": True,
    }

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **arguments: Any) -> None:
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.settings = Settings.parse(arguments)
        self._simulation = Simulation(self.settings, num_envs)
        self.single_observation_space = self._simulation.observation_space
        self.single_action_space = self._simulation.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._is_running = False
        self._just_ended: tuple[int, np.ndarray] | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulation.restart(np.arange(self.num_envs), self.np_random)
        self._is_running, self._just_ended = True, None
        return self._observations(), self._simulation.info()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("call reset() first")
        rewards, terminated, truncated = self._simulation.step(actions)
        ended = terminated | truncated
        self._just_ended = self._simulation.first_history() if ended[0] else None
        final = self._restart(ended) if np.count_nonzero(ended) else {}
        return self._observations(), rewards, terminated, truncated, self._simulation.info() | final

    def a3c_compiled(self, num_envs: int) -> tuple[Any, ...] | None:
        """Returns compiled functions that stand for `reset` and `step` in training."""
        return compile_simulation(self.settings, self._simulation.data, num_envs)

    def stretches(self) -> Stretches:
        """Returns the training bars in the form that the `direct` algorithm learns from."""
        return Stretches(self.settings, self._simulation.data)

    def render(self) -> Any:
        """Draws the first account's episode so far, or the one that the last step ended."""
        history = self._just_ended or self._simulation.first_history()
        return (_draw(self._simulation.record(*history)),)

    def _observations(self) -> dict[str, np.ndarray]:
        own = self._simulation
        return Observation.of(own.observe(), own.data, own.books.accounts["bar"])

    def _restart(self, ended: np.ndarray) -> dict[str, Any]:
        indices = np.flatnonzero(ended)
        last_seen = self._simulation.observe(indices)
        observations = np.full(self.num_envs, None)
        for row, index in enumerate(indices):
            observations[index] = {key: batch[row] for key, batch in last_seen.items()}
        final = {"final_obs": observations, "final_info": self._simulation.info()}
        self._simulation.warn_if_all_refused(self._simulation.books.accounts[indices])
        self._simulation.restart(indices, self.np_random)
        return final | {"_final_obs": ended, "_final_info": ended}


def _draw(record: Record) -> np.ndarray:
    from envs.trading.env.chart import draw  # matplotlib is slow to import

    return draw(record)
