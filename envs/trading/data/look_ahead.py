"""Decides which of the user's features may look ahead: refuses some, and doubts the others."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.trading.data.columns import PRICES
from envs.trading.data.doubts import Doubt, untrusted
from envs.trading.data.features import columns_read, dates_of, named
from envs.trading.data.instruments import Instrument
from envs.trading.data.leaks import Evidence, find_leaks, foresight
from envs.trading.data.market import Market
from envs.trading.generators import PLANTED
from envs.trading.settings import Settings

_MOST_CHECKED = 24  # instruments whose features are all tested for looking ahead
_ADVICE = "If each value was known at its bar's close, add {!r} to trusted_features"


def instruments_to_check(market: Market) -> list[str]:
    instruments = market.instruments
    return sorted(instruments, key=lambda name: -len(instruments[name].frame))[:_MOST_CHECKED]


def find_doubts(
    tables: Mapping[str, pd.DataFrame], market: Market, settings: Settings
) -> list[Doubt]:
    """Returns the doubts about the user's features, each also examined where it predicts best.

    Args:
        tables: each instrument's features of the user's own, at its own bars.
        market: whose span will be traded on.
        settings: with the features, and the names that the user vouches for.

    Raises:
        ValueError: a feature must have leaked, and the user has not vouched for it.
    """
    checked, span = instruments_to_check(market), market.span
    if tables[checked[0]].columns.empty:
        return []
    instruments = {name: replace(o, frame=o.adjusted) for name, o in market.instruments.items()}
    names = list(instruments)
    scores = [foresight(tables[name], instruments[name].frame) for name in names]
    examined = {n: instruments[n] for n in [*checked, *(names[k] for k in np.argmax(scores, 0))]}
    worst: dict[str, tuple[Evidence, str]] = {}
    for name in examined:
        for feature, evidence in find_leaks(tables[name], name, examined, span):
            if feature not in worst or evidence.is_conclusive > worst[feature][0].is_conclusive:
                worst[feature] = evidence, name

    doubts = list(_of_early_columns(instruments, settings))
    for feature, (evidence, name) in worst.items():
        own = instruments[name]
        read = _read_by(feature, own, own.frame.columns.drop([*PRICES, "volume"]), settings)
        if read == ["signal"] and _is_planted(settings.data):
            continue  # the generator's own column is honest, however strong
        reason = f"for {name}, {evidence.text}" if name else evidence.text
        doubt = Doubt(feature, read[0] if len(read) == 1 else feature, reason)
        if evidence.is_conclusive and not doubt.is_among(settings.trusted_features):
            subject = f"feature {feature}" + (f" of {name}" if name else "")
            advice = _ADVICE.format(doubt.name)
            raise ValueError(f"{subject} looks ahead: {evidence.text}. {advice}")
        doubts.append(doubt)
    return doubts


def warn_of_doubts(doubts: Sequence[Doubt], market: Market, settings: Settings) -> None:
    """Says early what a backtest will say, and warns of a trusted name that stands for nothing."""
    for doubt in untrusted(doubts, settings.trusted_features):
        advice = _ADVICE.format(doubt.name)
        warnings.warn(f"{doubt}. Backtests give no verdict. {advice}", stacklevel=1)
    known = dict(named(settings.features))
    for name in settings.trusted_features:
        if name not in known and not any(name in own.frame for own in market.instruments.values()):
            message = f"trusted_features names {name}, which is neither a feature nor a column"
            warnings.warn(message, stacklevel=1)


def _of_early_columns(instruments: Mapping[str, Instrument], settings: Settings) -> Iterator[Doubt]:
    """Doubts each feature that reads a column which was joined before its period had ended."""
    for columns, own in {own.early_columns: own for own in instruments.values()}.items():
        for feature in dict(named(settings.features)) if columns else ():
            for column in _read_by(feature, own, columns, settings):
                reason = f"the column {column} is joined with a lag shorter than its period"
                yield Doubt(feature, column, reason)


def _read_by(
    feature: str, instrument: Instrument, among: Sequence[str], settings: Settings
) -> list[str]:
    same_name = (one for name, one in named(settings.features) if name == feature)
    return columns_read(instrument.frame, dict(enumerate(same_name)), dates_of(instrument), among)


def _is_planted(data: object) -> bool:
    return isinstance(data, str) and data in PLANTED
