"""Learns portfolio weights by the gradient of their performance after costs, with no critic.

Our trades do not move the prices, so an account is a differentiable function of its weights (Moody
and Saffell 2001; Lim, Zohren and Roberts 2019, arXiv:1904.04912).
"""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from a3c.algorithms import account
from a3c.algorithms.base import Algorithm, Batch, Metrics, Update
from a3c.config.limits import Repeats, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import AbsolutePath, Fraction, Needs, NonNegative, Positive
from a3c.config.trainer import TrainerSettings
from a3c.errors import as_input_error
from a3c.lazy import tf
from a3c.rollout import Episode, ExperienceSource, Rollout, RolloutContext

if TYPE_CHECKING:
    from a3c.networks.portfolio import PortfolioPolicy

_NOT_DIRECT = Needs("the algorithm is not direct", lambda _: False)
_HAS_UTILITY = Needs("objective is utility", lambda c: c.trainer.objective == "utility")
_WARM_UP_SHARE = 1 / 6  # of a stretch, in which the first purchases and the weights settle
_TINY = 1e-14


class DirectSettings(TrainerSettings):
    """Holds the settings of the direct gradient."""

    DOMAIN = "trading"
    TAKES_DISCRETE_ACTIONS = TAKES_STALE_ROLLOUTS = False
    POLICY_DEFAULTS = {"network": "portfolio", "initial_std": 0.001}

    rollout_length: Repeats = 96
    learning_rate: Schedule = Schedule(start=0.02, end=0)
    max_gradient_norm: Positive | None = None
    discount: Annotated[Fraction, _NOT_DIRECT] = 0.99
    normalize_returns: Annotated[bool, _NOT_DIRECT] = False
    noise_steps: Annotated[Thousands, _NOT_DIRECT] = 1
    demonstrations: Annotated[AbsolutePath | None, _NOT_DIRECT] = None

    objective: Literal["sharpe", "growth", "utility"] = "sharpe"
    """The Sharpe ratio, the mean log return, or the mean less a multiple of the variance."""
    risk_aversion: Annotated[Positive, _HAS_UTILITY] = 5
    """Twice that multiple."""
    threshold: NonNegative = 2
    """T-statistic that a [factor](direct.md#the-network) needs in training to get any weight."""

    @property
    def stacks_updates(self) -> bool:
        return False


class Direct(Algorithm):
    """Takes one gradient from each batch of stretches of the training bars.

    Args:
        policy: A `portfolio` network.
        settings: The checked `trainer` section.
    """

    Settings = DirectSettings
    settings: DirectSettings
    policy: PortfolioPolicy
    needed_network = "portfolio"

    def experience(self, context: RolloutContext) -> ExperienceSource:
        env = context.env()
        with as_input_error("env.kwargs"):
            self._market = env.unwrapped.stretches()
        self._terms = account.Terms(**self._market.terms)
        return _StretchSource(self._market, (self.settings.rollout_length, env.num_envs), context)

    def learn(self, rollout: Rollout, update: Update) -> None:
        sharpes = update(rollout.extras)["stretch_sharpes"].tolist()
        length = len(rollout.valid)
        rollout.episodes.extend(Episode(one, length, index) for index, one in enumerate(sharpes))

    def loss(self, batch: Batch, scheduled: Metrics) -> tuple[tf.Tensor, Metrics]:
        policy, terms, (length, width) = self.policy, self._terms, batch["years"].shape
        equal, factors = policy.factors(batch["features"])
        starts = tf.constant(np.arange(length)[:, np.newaxis].repeat(width, 1) == 0)
        actions = policy.follow(policy.aims(equal, factors), tf.zeros_like(equal[0]), starts)
        targets = account.shaped(actions, batch["is_listed"], terms)
        returns = account.excess_returns(account.limited(targets, batch, terms), batch, terms)
        returns = returns[int(_WARM_UP_SHARE * length) :]
        mean, deviation = tf.reduce_mean(returns), _deviation(returns)

        # A lasso on the risk that each factor adds. Its slope then equals the standard error of a
        # Sharpe ratio times the threshold, whatever the factor's own scale.
        moves = batch["returns"]
        risks = _deviation(tf.reduce_sum(factors * moves[..., tf.newaxis], axis=2), axis=[0, 1])
        whole = tf.stop_gradient(_deviation(tf.reduce_sum(targets * moves, axis=2)))
        whole = tf.maximum(whole, 0.01 * tf.reduce_max(risks))
        slope = self.settings.threshold / math.sqrt(self._market.num_bars)
        penalty = slope * tf.reduce_sum(tf.abs(policy.tilts) * risks) / whole

        gross = tf.reduce_mean(tf.reduce_sum(tf.abs(targets), axis=2))
        if self.settings.objective == "sharpe":  # which leaves the size open, so invest the equity
            loss = 10 * slope * tf.square(gross - 1) - mean / deviation
        else:
            utility = mean - self.settings.risk_aversion / 2 * deviation**2
            if self.settings.objective == "growth":
                utility = tf.reduce_mean(tf.math.log1p(tf.maximum(returns, -0.99)))
            loss = -utility / (terms.size * whole)
        yearly = math.sqrt(self._market.bars_per_year)
        return loss + penalty, {
            "sharpe": yearly * mean / deviation,
            "penalty": penalty,
            "trading_rate": policy.rate,
            "gross_exposure": terms.size * gross,
            "stretch_sharpes": yearly * tf.reduce_mean(returns, 0) / _deviation(returns, axis=0),
        }


def _deviation(values: tf.Tensor, axis: Any = None) -> tf.Tensor:
    return tf.sqrt(tf.math.reduce_variance(values, axis) + _TINY)


@dataclasses.dataclass
class _StretchSource(ExperienceSource):
    """Draws stretches of prices. A rollout has them as its `extras`, and no steps of its own."""

    market: Any
    shape: tuple[int, int]
    context: RolloutContext

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.context.seed)

    def next_rollout(self, version: int) -> Rollout | None:
        if self.context.should_stop():
            return None
        stretches = self.market.sample(*self.shape, self._rng)
        self.context.stopwatch.lap("rollout")
        return Rollout.of_extras(stretches, stretches["years"].shape, version)
