"""Lays the features of all instruments on the market's calendar, checked, ranked and scaled."""

from typing import NamedTuple

import numpy as np

from envs.trading.data.doubts import Doubt
from envs.trading.data.features import Features, compute_features, dates_of
from envs.trading.data.instruments import Instrument, naming
from envs.trading.data.look_ahead import find_doubts, instruments_to_check
from envs.trading.data.market import Market
from envs.trading.data.named_features import rank_across
from envs.trading.data.scaling import moments_of_the_past, standardise, usual_scaling
from envs.trading.settings import Settings

_ENOUGH_FOR_SCALING = 60  # bars in training. An instrument with fewer is scaled as the others are


class FeaturePanel(NamedTuple):
    """Holds F features of K instruments at N bars."""

    scaled: np.ndarray  # [K, N, F]
    unscaled: np.ndarray  # [K, N, F], NaN in warm-up and while unlisted
    scaling: np.ndarray  # [K, 2, F] means and spreads, as training leaves them
    first_usable: int  # the bar at which the features have warmed up
    doubts: list[Doubt]  # whether or not the user has vouched for them
    names: list[str]  # [F] of the feature that gave each column


def build_feature_panel(
    market: Market, settings: Settings, scaling: np.ndarray | None
) -> FeaturePanel:
    """Computes the features. Without a `scaling`, each is scaled by its own past in training."""
    instruments = list(market.instruments.values())
    computed, doubts = _compute(market, settings)
    pairs = zip(instruments, computed, strict=True)
    unscaled = np.stack([_aligned(own, features.table.to_numpy()) for own, features in pairs])
    rank_in_place(unscaled, computed[0].is_ranked)
    if len(instruments) == 1 and computed[0].is_ranked.any():
        raise ValueError("features: ranks are across instruments, and the data has only one")
    is_empty = np.isnan(unscaled).all(axis=(0, 1))
    if is_empty.any():
        name, count = computed[0].table.columns[is_empty.argmax()], len(market.times)
        raise ValueError(f"feature {name} has no values in these {count:,} bars")

    moments = _past_moments(market, computed) if scaling is None else list(scaling[:, :, None])
    scaled = np.stack([standardise(*pair) for pair in zip(unscaled, moments, strict=True)])
    first_usable = warmed_up(unscaled, settings).argmax()
    last_moments = np.stack([own[:, -1] for own in moments])
    return FeaturePanel(
        scaled, unscaled, last_moments, int(first_usable), doubts, [*map(str, computed[0].table)]
    )


def warmed_up(values: np.ndarray, settings: Settings) -> np.ndarray:
    """Says at which bars [K, N, F] values can be used: once any instrument has all, as a rule."""
    is_whole = ~np.isnan(values).any(axis=2)
    return is_whole.all(axis=0) if settings.universe == "common" else is_whole.any(axis=0)


def rank_in_place(values: np.ndarray, is_ranked: np.ndarray) -> None:
    for column in np.flatnonzero(is_ranked):
        values[..., column] = rank_across(values[..., column])


def _compute(market: Market, settings: Settings) -> tuple[list[Features], list[Doubt]]:
    longest, computed = instruments_to_check(market), {}
    for name, own in market.instruments.items():
        with naming(name):
            computed[name] = compute_features(
                own.adjusted, settings.features, dates_of(own), check=name in longest
            )
    tables = {name: own.table.loc[:, own.is_own] for name, own in computed.items()}
    return list(computed.values()), find_doubts(tables, market, settings)


def _aligned(instrument: Instrument, values: np.ndarray) -> np.ndarray:
    aligned = values[instrument.rows]
    aligned[: instrument.listed.start] = aligned[instrument.listed.stop :] = np.nan
    return aligned


def _past_moments(market: Market, computed: list[Features]) -> list[np.ndarray]:
    """Returns each instrument's [2, N, F] means and spreads, or [2, 1, F] if they are fixed."""
    instruments, needs_scaling = list(market.instruments.values()), computed[0].needs_scaling

    def up_to(stop: int, fewest: int) -> list[np.ndarray | None]:
        found: list[np.ndarray | None] = []
        for own, features in zip(instruments, computed, strict=True):
            rows = own.rows[stop - 1] + 1 if stop > own.listed.start else 0
            past = moments_of_the_past(features.table.loc[:, needs_scaling], rows, fewest)
            found.append(None if past is None else past[:, own.rows])
        return found

    stop = market.training_stop
    for attempt in ((stop, _ENOUGH_FOR_SCALING), (stop, 2), (len(market.times), 2)):
        moments = up_to(*attempt)
        if any(own is not None for own in moments):
            break
    known = [own[:, -1] for own in moments if own is not None]
    usual = usual_scaling(known or np.zeros((1, 2, needs_scaling.sum())))[:, np.newaxis]
    return [_with_identity(usual if own is None else own, needs_scaling) for own in moments]


def _with_identity(moments: np.ndarray, needs_scaling: np.ndarray) -> np.ndarray:
    """Adds a mean of 0 and a spread of 1 for each feature that is already of the right size."""
    whole = np.zeros((*moments.shape[:2], len(needs_scaling)))
    whole[1] = 1
    whole[..., needs_scaling] = moments
    return whole
