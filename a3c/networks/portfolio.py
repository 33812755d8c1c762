"""Defines a network for `Trading-v0` that tilts equal weights by a few linear factors."""

import math

import tensorflow as tf
from gymnasium import Space

from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.policy import Policy, PolicyOutput
from a3c.networks.trading import VOLUME, is_trading_space
from a3c.spaces import Nest

_LARGEST_FEATURE, _LARGEST_RISK_RATIO = 3.0, 5.0


class PortfolioPolicy(Policy):
    """Moves its weights towards an aim, at a learned rate (Gârleanu and Pedersen 2013).

    The aim is a multiple of equal weights, plus a multiple of each factor portfolio. Those hold
    each instrument in inverse proportion to its volatility, times: a feature; the feature less its
    mean over the instruments; 1; or its log volatility less the mean. The last feature must be
    `risk`. Its parameters fit a universe of any size, and its state is its last weights.
    """

    shares_deviation = True

    def __init__(
        self, observation_space: Space, action_space: Space, settings: PolicySettings
    ) -> None:
        super().__init__(observation_space, action_space, settings)
        self.state_size = count = math.prod(action_space.shape or ())
        if not (is_trading_space(observation_space, count) and self.actions.is_continuous.all()):
            raise InputError("the portfolio network needs Trading-v0, with continuous actions")
        self._width = observation_space["market"].shape[1] // count  # type: ignore[index]
        num_factors = 2 * (self._width - VOLUME - 1)
        self.tilts = self.add_weight(shape=(num_factors,), initializer="zeros", name="tilts")
        self.base = self.add_weight(shape=(), initializer="ones", name="base")
        self.rate_logit = self.add_weight(shape=(), initializer="zeros", name="rate_logit")

    @property
    def rate(self) -> tf.Tensor:
        """The share of the way to the aim that a step goes."""
        return tf.sigmoid(
            3 * self.rate_logit.value
        )  # a factor that lets it learn as fast as the rest

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        shape = [*starts.shape, self.state_size, self._width]
        features = tf.reshape(observations["market"][:, :, -1], shape)[..., VOLUME + 1 :]
        weights = self.follow(self.aims(*self.factors(features)), state, starts)
        return PolicyOutput(weights, tf.zeros(starts.shape), weights[-1])

    def factors(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns [..., K] equal weights, and the [..., K, factors] factor portfolios."""
        signals, risk = features[..., :-1], features[..., -1:]
        is_known = tf.cast(risk < 0, tf.float32)
        equal = is_known / tf.maximum(tf.reduce_sum(is_known, -2, keepdims=True), 1.0)

        def relative(values: tf.Tensor) -> tf.Tensor:
            return values - tf.reduce_sum(equal * values, -2, keepdims=True)

        limit = math.log(_LARGEST_RISK_RATIO)
        log_risk = tf.clip_by_value(math.log(10) * relative(risk), -limit, limit)
        signals = tf.clip_by_value(signals, -_LARGEST_FEATURE, _LARGEST_FEATURE)
        exposures = tf.concat([signals, is_known, relative(signals), log_risk], axis=-1)
        return equal[..., 0], equal * tf.exp(-log_risk) * exposures

    def aims(self, equal: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
        return self.base * equal + tf.reduce_sum(factors * self.tilts, axis=-1)

    def follow(self, aims: tf.Tensor, state: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
        """Returns the [T, B, K] weights. An episode starts at its aim."""
        rates = tf.where(starts, 1.0, self.rate)[..., tf.newaxis]
        if aims.shape[0] == 1:
            return state + rates * (aims - state)
        return tf.scan(lambda last, now: last + now[0] * (now[1] - last), (rates, aims), state)
