"""Computes what the agent sees. Nothing here depends on the price's scale, or on any later bar."""

from typing import Any

import numpy as np
from gymnasium import spaces

from envs.kernels import in_place, kernel
from envs.trading.data.columns import GROWTH, IS_OPEN, SPLIT, VOLUME
from envs.trading.settings import Settings

LIMIT = 10.0
_PRICE, _VOLUME, _FEATURE = range(3)
_BUILT_IN = [_PRICE] * 4 + [_VOLUME]


class Observer:
    """Builds observations from the arrays of a `Dataset`. `data` is what the kernels read."""

    def __init__(
        self,
        settings: Settings,
        bars: np.ndarray,
        inputs: np.ndarray,
        scales: np.ndarray,
        *,
        is_portfolio: bool,
    ) -> None:
        window, (count, _, width) = settings.window, inputs.shape
        kinds = np.tile(_BUILT_IN + [_FEATURE] * (width - len(_BUILT_IN)), window).astype(np.int32)
        # The return so far matters only to a target, and leaves its range in a long test.
        cash_to_beat = float(settings.cash) if settings.target_call else 0.0
        self.data = bars, inputs, scales, kinds, cash_to_beat
        self._account_size = (2 + is_portfolio) * count + 1 + bool(cash_to_beat)
        self.windows_shape = (count, window, width)
        self._market_shape = (window, count * width)
        self.space = spaces.Dict(
            market=spaces.Box(-LIMIT, LIMIT, self._market_shape),
            account=spaces.Box(-LIMIT, LIMIT, (self._account_size,)),
        )

    def __call__(self, accounts: np.ndarray, positions: np.ndarray) -> dict[str, np.ndarray]:
        windows = np.empty((len(accounts), *self.windows_shape), np.float32)
        account = np.empty((len(accounts), self._account_size), np.float32)
        _observe(*self.data, accounts, positions, windows, account)
        market = windows.swapaxes(1, 2).reshape(-1, *self._market_shape)
        return {"account": account, "market": market}


def arrange_inputs(
    bars: np.ndarray, features: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a `Dataset`'s inputs and scales, from its bars and its [K, N, F] features."""
    inputs = np.empty((len(features), len(bars), len(_BUILT_IN) + features.shape[2]))
    for k, own in enumerate(bars.swapaxes(0, 1)):
        prices = own[:, :VOLUME] * own[:, [GROWTH]]
        volume = own[:, VOLUME] / own[:, SPLIT].cumprod()
        inputs[k] = np.column_stack([np.log(prices), volume, features[k]])
    return inputs, np.stack([_window_scales(table, window) for table in inputs])


@kernel
def _window_scales(inputs: np.ndarray, window: int) -> np.ndarray:
    """Returns one over the movement, and the mean volume, of the window ending at each bar."""
    scales = np.zeros((len(inputs), 2))
    for last in range(window - 1, len(inputs)):
        first = last - window + 1
        variance = volume = 0.0
        for t in range(first, last + 1):
            change = inputs[t, 3] - inputs[max(first, t - 1), 3]
            variance += change**2 + (inputs[t, 1] - inputs[t, 2]) ** 2 / 4
            volume += inputs[t, 4]
        scales[last, 0] = variance**-0.5 if variance > 0 else 0.0
        scales[last, 1] = volume / window
    return scales


@kernel
def _clip(value: float) -> np.float32:
    return min(max(np.float32(value), np.float32(-LIMIT)), np.float32(LIMIT))


@in_place
def _observe(
    bars: np.ndarray,
    inputs: np.ndarray,
    scales: np.ndarray,
    kinds: np.ndarray,
    cash_to_beat: float,
    accounts: np.ndarray,
    positions: np.ndarray,
    windows: np.ndarray,
    state: np.ndarray,
) -> None:
    data = bars, inputs, scales, kinds, cash_to_beat
    for index in range(len(accounts)):
        observe_account(data, accounts[index], positions[index], windows[index], state[index])


@in_place
def observe_account(
    data: Any, account: Any, positions: np.ndarray, windows: np.ndarray, state: np.ndarray
) -> None:
    """Writes one account's [K, window, width] `windows` of the market, and its `state`."""
    bars, inputs, scales, kinds, cash_to_beat = data
    count, window, width = windows.shape
    table, cells = inputs.flat, windows.flat
    first_flag = 2 * count + (2 if cash_to_beat else 1)
    last = account.bar
    for k in range(count):
        log_close, gain, volume = inputs[k, last, 3], scales[k, last, 0], scales[k, last, 1]
        volume_gain = 1 / volume if volume else 0.0
        # One flat loop, with indices that cannot be negative, compiles to vector instructions.
        start = np.uint64((k * len(bars) + last + 1 - window) * width)
        first_cell = np.uint64(k * len(kinds))
        for cell in range(len(kinds)):
            is_price, is_volume = kinds[cell] == _PRICE, kinds[cell] == _VOLUME
            centre = log_close if is_price else volume if is_volume else 0.0
            scale = gain if is_price else volume_gain if is_volume else 1.0
            cells[first_cell + np.uint64(cell)] = _clip(
                (table[start + np.uint64(cell)] - centre) * scale
            )

        position, exposure, open_profit = positions[k], 0.0, 0.0
        if position.size and account.equity > 0:
            exposure = position.size * position.price / account.equity
            change = np.log(position.price / position.average_price)
            open_profit = np.sign(position.size) * change * gain
        state[2 * k], state[2 * k + 1] = _clip(exposure), _clip(open_profit)
        if first_flag < len(state):
            state[first_flag + k] = bars[last, k, IS_OPEN]
    state[2 * count] = _clip(1 - account.equity / account.peak)
    if cash_to_beat:
        state[2 * count + 1] = _clip(account.equity / cash_to_beat - 1)
