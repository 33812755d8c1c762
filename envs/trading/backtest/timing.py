"""Tests whether an agent's changes of exposure anticipate the prices."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from envs.trading.backtest import luck
from envs.trading.backtest.breakdown import suspect_moves
from envs.trading.data.columns import GROWTH, IS_LISTED, OPEN, SPLIT, adjusted
from envs.trading.env.record import Record

# Timing counts only beyond this share of what the mean exposure earned. The tests have no scale,
# so without it a holder's rounding to lots could pass them on autocorrelated prices.
_HURDLE = 0.05
_PRIOR_SHARE = 0.05  # of the bars: the running mean of the exposure begins with that many zeros


class Timing(NamedTuple):
    """Holds the evidence that an agent's timing is better than chance."""

    random_beaten: float  # the share of random policies that did worse
    p_value: float  # the larger of the two tests'


def assess_timing(
    record: Record, best_by_chance: float, draws: int, rng: np.random.Generator
) -> Timing:
    """Applies a permutation test and a t-test, each raised by `best_by_chance` deviations.

    The first holds for a policy that ignores the prices, however they are distributed. The second
    holds for one that reacts to them, as long as they cannot be predicted.
    """
    weights, moves = chosen_exposures(record), _moves(record)
    gross = float((weights * moves).sum())
    hurdle = _HURDLE * max(0.0, float(weights.mean(axis=0) @ moves.sum(axis=0)))

    randoms = luck.random_timings(weights, moves, draws, rng)
    to_beat = randoms + 1e-9 * np.abs(randoms).max()  # a tie is no win
    as_good = np.count_nonzero(gross - hurdle <= to_beat + best_by_chance * randoms.std())
    by_permutation = (1 + as_good) / (1 + draws)

    gains = _gains_over_past_exposure(weights, moves)
    error = float(np.linalg.norm(gains))
    t_statistic = (gains.sum() - hurdle) / error if error else 0.0
    by_t_test = NormalDist().cdf(best_by_chance - t_statistic)
    return Timing(float((gross > to_beat).mean()), float(max(by_permutation, by_t_test)))


def chosen_exposures(record: Record) -> np.ndarray:
    """Returns the [T, K] exposures from each open to the next, as the agent's last order set them.

    A position's share of equity drifts with the prices, which is no decision. So it is measured
    only at an order, and in the terms that size the order: a share of equity, or units.
    """
    opens, positions, growth = (
        record.bars[1:, :, OPEN],
        record.column("position"),
        record.bars[..., GROWTH],
    )
    held = (positions - record.column("exit_size"))[1:] * record.bars[1:, :, IS_LISTED]
    if not record.rules.size_is_share:
        return held / record.bars[1:, :, SPLIT].cumprod(axis=0) * opens[0] / record.equity[0]
    gaps = opens * (growth[1:] / growth[:-1]) - record.closes[:-1]
    overnight = (positions[:-1] * gaps).sum(axis=1)
    equity_at_open = (record.equity[:-1] + overnight)[:, np.newaxis]
    shares = np.divide(held * opens, equity_at_open, np.zeros_like(held), where=equity_at_open > 0)
    bars = np.arange(len(held))[:, np.newaxis]
    last_order = np.maximum.accumulate(np.where(record.column("order_size")[1:], bars, 0))
    return np.where(held, np.take_along_axis(shares, last_order, axis=0), 0.0)


def _moves(record: Record) -> np.ndarray:
    """Returns the [T, K] returns from each open to the next, and at the end to the last close.

    Those that touch a suspect bar are zero.
    """
    opens, is_suspect = adjusted(record.bars[1:], OPEN), suspect_moves(record)
    moves = np.vstack([opens[1:], adjusted(record.bars[-1])]) / opens - 1
    # An open may repeat the close before it, so the move after a suspect bar goes too.
    return np.where(is_suspect | np.vstack([is_suspect[1:], is_suspect[-1]]), 0.0, moves)


def _gains_over_past_exposure(weights: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Returns what each bar earned, beyond the drift, by departing from the mean exposure so far.

    The whole period's mean depends on later prices. Measured against it, a policy that buys after
    every fall would seem to foresee the recovery, even on a random walk.
    """
    counts = np.arange(1, len(weights) + 1) + _PRIOR_SHARE * len(weights)
    departures = weights - weights.cumsum(axis=0) / counts[:, np.newaxis]
    return ((departures - departures.mean(axis=0)) * (moves - moves.mean(axis=0))).sum(axis=1)
