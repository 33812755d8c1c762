"""Defines a network for `Trading-v0` that treats every instrument alike, and resists noise."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from gymnasium import Space, spaces

from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.layers import dense
from a3c.networks.policy import Policy, PolicyOutput
from a3c.spaces import Nest

OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)  # of an instrument's columns. Its features follow
POSITION_INPUTS = 3  # whether it is long, whether it is short, and its exposure
_HIDDEN_PENALTY = 3.0  # against the linear weights', since a hidden unit can fit more noise
_PROVEN_WEIGHT = 0.5  # beyond which the lasso levels off, so as not to shrink a real signal
_CONTINUOUS_SCALE = 2.0  # since a logit moves its action about half as far as a mean does
_HOLDING_LOGIT = 4.0  # at first, so that a position lasts for about 30 steps


def summary_cells(window: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows and columns that summarise a window, and what brings each to size 1.

    They are the last bar, and the closes 1, 4, 16, ... bars before it, back to the first.
    """
    lags = sorted(
        {min(4**power, window - 1) for power in range(math.ceil(math.log(window, 4)) + 1)}
    )
    cells = [(window - 1 - lag, CLOSE, math.sqrt(window / lag)) for lag in lags]
    cells += [(window - 1, column, math.sqrt(window)) for column in (OPEN, HIGH, LOW)]
    cells += [(window - 1, column, 1.0) for column in range(VOLUME, width)]
    rows, columns, scales = map(np.array, zip(*cells, strict=True))
    return rows, columns, scales.astype(np.float32)


class TradingPolicy(Policy):
    """Applies one small network to each instrument, whose weights fit a universe of any size.

    Its inputs are the instrument's own, and their mean over the other instruments. The logits are
    a linear function of them, plus a hidden layer. `penalty` weighs a lasso on the first and weight
    decay on the second, so an input or a curve is used only if it earns more than chance would.

    `holding` lists the options that keep a flat, a long and a short position. They start as the
    likeliest, or the fees of random trading would teach it to stay out before it found an edge.
    """

    shares_deviation = True
    native_form = "instruments"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        settings: PolicySettings,
        units: int = 16,
        penalty: float = 0.0,
        holding: Sequence[int] = (),
    ) -> None:
        super().__init__(observation_space, action_space, settings)
        self.count = math.prod(action_space.shape or ())
        if not is_trading_space(observation_space, self.count):
            raise InputError(f"the trading network cannot read {observation_space}")
        if not (units >= 1 and penalty >= 0):
            raise InputError("policy.kwargs: units must be positive, and penalty not negative")
        self.window, columns = observation_space["market"].shape  # type: ignore[index]
        self.width = columns // self.count
        self.cells = summary_cells(self.window, self.width)
        self._penalty = penalty

        size = POSITION_INPUTS + 2 + len(self.cells[0])  # with the open profit and the drawdown
        options = self.num_logits // self.count
        self.linear = self._add_input_weights("linear", size, options, 0.0)
        if holding:
            flat, long, short = _HOLDING_LOGIT * np.eye(options)[list(holding)]
            self.linear.value[:3].assign(np.array([flat, long - flat, short - flat], np.float32))
        self.hidden = self._add_input_weights("hidden", size, units, 0.5 / math.sqrt(size))
        self.value_hidden = self._add_input_weights("value_hidden", size, units, size**-0.5)
        self.logits_head = dense(options, None, "logits", gain=0.01)
        self.value_head = dense(1, None, "value", gain=0.01)

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        own, is_open = self._inputs(observations)
        kernel = tf.concat([layer.value for layer in self.input_layers], axis=1)
        layers = own @ kernel[1 : 1 + own.shape[-1]] + kernel[0]
        if self.count > 1:
            counted = own * is_open
            others = tf.maximum(tf.reduce_sum(is_open, 1, keepdims=True) - is_open, 1.0)
            context = (tf.reduce_sum(counted, 1, keepdims=True) - counted) / others
            layers += context @ kernel[1 + own.shape[-1] :]
        sizes = [layer.shape[1] for layer in self.input_layers]
        hidden, value_hidden, linear = tf.split(layers, sizes, axis=-1)
        logits = linear + self.logits_head(tf.nn.relu(hidden))
        values = tf.reduce_mean(self.value_head(tf.nn.relu(value_hidden)), axis=[1, 2])
        return PolicyOutput(
            tf.reshape(logits, [*starts.shape, self.num_logits]),
            tf.reshape(values, starts.shape),
            state,
        )

    @property
    def input_layers(self) -> list[keras.Variable]:
        """The three layers that read the inputs. Their rows are bias, own and others."""
        return [self.hidden, self.value_hidden, self.linear]

    def penalty(self) -> tf.Tensor:
        norms = tf.sqrt(tf.reduce_sum(self.linear.value**2, 1) + 1e-6)
        decay = tf.nn.l2_loss(self.hidden.value) + tf.nn.l2_loss(self.logits_head.kernel)
        if self.log_std is not None:  # a mean's weights count in units of the noise around it
            scale = _CONTINUOUS_SCALE * tf.stop_gradient(tf.exp(-self.log_std.value[0]))
            norms, decay = scale * norms, scale * decay
        of_position, of_market = norms[: 1 + POSITION_INPUTS], norms[1 + POSITION_INPUTS :]
        lasso = _PROVEN_WEIGHT * tf.reduce_sum(tf.tanh(of_market / _PROVEN_WEIGHT))
        lasso += tf.reduce_sum(of_position)  # in full, so that it holds on only as fees require
        return self._penalty * (lasso + _HIDDEN_PENALTY * decay)

    def _inputs(self, observations: Nest) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each instrument's [T * B, K, size] inputs, and whether it had a bar."""
        count, (rows, columns, scales) = self.count, self.cells
        market = tf.reshape(observations["market"], [-1, self.window * count * self.width])
        places = (rows * count + np.arange(count)[:, np.newaxis]) * self.width + columns
        summary = tf.gather(market, places, axis=1) * scales

        account = tf.reshape(observations["account"], [market.shape[0], -1])
        exposure, profit = tf.split(tf.reshape(account[:, : 2 * count], [-1, count, 2]), 2, axis=2)
        drawdown = tf.broadcast_to(account[:, 2 * count, tf.newaxis, tf.newaxis], exposure.shape)
        is_open = account[:, -count:, tf.newaxis] if count > 1 else tf.ones_like(exposure)
        sides = [tf.cast(side, tf.float32) for side in (exposure > 0, exposure < 0)]
        exposure = tf.tanh(exposure * tf.reduce_sum(is_open, 1, keepdims=True))
        return tf.concat([*sides, exposure, tf.tanh(profit), drawdown, summary], axis=2), is_open

    def _add_input_weights(self, name: str, size: int, units: int, spread: float) -> keras.Variable:
        initializer = keras.initializers.RandomNormal(stddev=spread)
        return self.add_weight(shape=(1 + 2 * size, units), initializer=initializer, name=name)


def is_trading_space(space: Space, count: int) -> bool:
    if not (isinstance(space, spaces.Dict) and set(space) == {"account", "market"}):
        return False
    market, account = (space[key].shape or () for key in ("market", "account"))
    is_market = len(market) == 2 and market[1] % count == 0 and market[1] // count > VOLUME
    return is_market and len(account) == 1 and account[0] > 2 * count
