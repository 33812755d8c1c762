"""What the agent sees. Nothing here depends on the price's scale, or on any later bar."""

import numpy as np
from gymnasium import spaces

from envs.trading.kernels import kernel
from envs.trading.settings import Settings

_LIMIT = 10.0
_PRICE, _VOLUME, _FEATURE = range(3)
_BUILT_IN = [_PRICE] * 4 + [_VOLUME]


class Observer:
    def __init__(self, inputs: np.ndarray, scales: np.ndarray, settings: Settings) -> None:
        window, width = settings.window, inputs.shape[1]
        kinds = np.tile(_BUILT_IN + [_FEATURE] * (width - len(_BUILT_IN)), window)
        self._constants = inputs, scales, kinds.astype(np.int32), float(settings.cash)
        # The return so far matters only to a target, and leaves its range in a long test.
        self._account_size = 4 if settings.target_call else 3
        self._market_shape = (window, width)
        self.space = spaces.Dict(
            market=spaces.Box(-_LIMIT, _LIMIT, self._market_shape),
            account=spaces.Box(-_LIMIT, _LIMIT, (self._account_size,)),
        )

    def __call__(self, accounts: np.ndarray) -> dict[str, np.ndarray]:
        market = np.empty((len(accounts), *self._market_shape), np.float32)
        account = np.empty((len(accounts), self._account_size), np.float32)
        _observe(*self._constants, accounts, market, account)
        return {"account": account, "market": market}


@kernel
def window_scales(inputs: np.ndarray, window: int) -> np.ndarray:
    """For the window that ends at each bar: one over its movement, and its mean volume."""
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
    return min(max(np.float32(value), np.float32(-_LIMIT)), np.float32(_LIMIT))


@kernel
def _observe(
    inputs: np.ndarray,
    scales: np.ndarray,
    kinds: np.ndarray,
    cash: float,
    accounts: np.ndarray,
    market: np.ndarray,
    state: np.ndarray,
) -> None:
    _, window, width = market.shape
    table, windows = inputs.reshape(-1), market.reshape(len(accounts), -1)
    for index in range(len(accounts)):
        account = accounts[index]
        last = account.bar
        log_close, gain, volume = inputs[last, 3], scales[last, 0], scales[last, 1]
        volume_gain = 1 / volume if volume else 0.0
        # One flat loop, with indices that cannot be negative, compiles to vector instructions.
        start = np.uint64((last + 1 - window) * width)
        for cell in range(len(kinds)):
            is_price, is_volume = kinds[cell] == _PRICE, kinds[cell] == _VOLUME
            centre = log_close if is_price else volume if is_volume else 0.0
            scale = gain if is_price else volume_gain if is_volume else 1.0
            windows[index, cell] = _clip((table[start + np.uint64(cell)] - centre) * scale)

        exposure = open_profit = 0.0
        if account.size and account.equity > 0:
            exposure = account.size * account.price / account.equity
            open_profit = (
                np.sign(account.size) * np.log(account.price / account.average_price) * gain
            )
        state[index, 0] = _clip(exposure)
        state[index, 1] = _clip(open_profit)
        state[index, 2] = _clip(1 - account.equity / account.peak)
        if state.shape[1] > 3:
            state[index, 3] = _clip(account.equity / cash - 1)
