"""Offers a simulation as compiled functions, built of the kernels that its own steps use."""

from typing import Any

import numpy as np

from envs.kernels import in_place, kernel
from envs.trading.broker.as_seen import advance_copy, books_shown
from envs.trading.broker.books import ACCOUNT, open_account
from envs.trading.broker.fast_engine import advance_account
from envs.trading.broker.orders import are_all_refused
from envs.trading.data.dataset import Dataset
from envs.trading.data.observations import observe_account
from envs.trading.data.sampling import pick_episodes
from envs.trading.env.actions import decode_action
from envs.trading.env.rewards import BuiltInReward, reward_of
from envs.trading.env.simulation import Simulation
from envs.trading.settings import Settings


def compile_simulation(settings: Settings, data: Dataset, num_envs: int) -> tuple[Any, ...] | None:
    """Returns what an environment's `a3c_compiled` does, or None if a step needs Python."""
    if settings.engine != "fast":
        return None
    simulation = Simulation(settings, num_envs, data)
    if not isinstance(simulation.reward, BuiltInReward):
        return None
    books, observer = simulation.books, simulation.observer
    stuck = np.zeros(1, ACCOUNT)  # the last account to end with every order refused
    trading = (
        simulation.actions.data,
        np.zeros((1, len(data.names))),
        settings.skip_frame,
        simulation.reward.data,
        float(settings.reward_scale),
        stuck,
        simulation.copy_seen,
    )
    observing = observer.data, np.zeros(observer.windows_shape, np.float32)
    arrays = tuple(books), data.episodes, trading, observing
    return _reset, _step, arrays, lambda: simulation.warn_if_all_refused(stuck)


@kernel
def _reset(data: Any, index: int, rng: np.random.Generator, observation: np.ndarray) -> None:
    books, episodes, _, observing = data
    _, _, accounts, positions, _ = books
    first_bar, last_bar = pick_episodes(episodes, rng.random())
    open_account(books, index, first_bar, last_bar)
    _observe(observing, accounts[index], positions[index], observation)


@in_place
def _step(
    data: Any, index: int, action: np.ndarray, rng: np.random.Generator, observation: np.ndarray
) -> tuple[float, bool, bool]:
    books, _, trading, observing = data
    _, bars, accounts, positions, _ = books
    decoding, decoded, skip, rewarding, reward_scale, stuck, copy = trading
    account, held = accounts[index], positions[index]
    equity, bar = account.equity, account.bar
    decode_action(decoding, bars, account, action, decoded[0])
    advance_copy(copy, books, index, skip, decoded)
    advance_account(books, index, skip, decoded, None)
    _, _, seen, seen_positions, _ = books_shown(copy, books, index)
    _observe(observing, seen[index], seen_positions[index], observation)
    if (account.terminated or account.truncated) and are_all_refused(account):
        stuck[0] = account
    reward = reward_scale * reward_of(rewarding, index, equity, bar, account, held)
    return reward, account.terminated, account.truncated


@in_place
def _observe(observing: Any, account: Any, positions: np.ndarray, observation: np.ndarray) -> None:
    """Writes "account", and then "market", in which the instruments lie side by side."""
    constants, windows = observing
    count, window, width = windows.shape
    start = len(observation) - windows.size
    observe_account(constants, account, positions, windows, observation[:start])
    for row in range(window):
        for k in range(count):
            cells = observation[start + (row * count + k) * width :]
            for column in range(width):
                cells[column] = windows[k, row, column]
