"""Records what an agent's data was like, so that other data can be checked and scaled to match."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
import pydantic

from envs.trading.backtest.fingerprint import Fingerprint
from envs.trading.data.bar_sizes import bar_size, in_words, is_same_size
from envs.trading.data.columns import IS_AHEAD
from envs.trading.data.dataset import Dataset
from envs.trading.data.doubts import Doubt
from envs.trading.data.features import columns_used, source_digests
from envs.trading.data.instruments import Instrument
from envs.trading.data.market import Market
from envs.trading.data.scaling import usual_scaling
from envs.trading.data.sources import LONE
from envs.trading.settings import Settings

_FEWEST_BARS = 10  # that show whether a column holds information


class TrainingDataProfile(pydantic.BaseModel):
    """Describes the data that an agent was trained and chosen on."""

    bar_seconds: float
    columns: dict[str, list[str]]  # by instrument, those that held information
    feature_scaling: list[list[list[float]]]  # as in a `Dataset`
    feature_sources: dict[str, str]
    trained_on: Fingerprint
    chosen_on: Fingerprint | None = None  # by the evaluator or a sweep
    inherited: list[Fingerprint] = []  # seen by the weights that it started from
    doubts: list[Doubt] = []  # which other bars may be too few to show
    midnight_offset_seconds: float = 0  # from UTC, of the zone whose midnights stamp daily bars
    instruments_ahead: list[str] = []  # whose day begins before another's has ended
    groups: list[list[bool]] = []  # as in a `Dataset`

    @classmethod
    def of(cls, market: Market, data: Dataset, settings: Settings) -> Self:
        span = market.span
        return cls(
            bar_seconds=bar_size(market.times[data.first_bars[0] - 1 : span.stop]).total_seconds(),
            columns={name: _informative(own, span) for name, own in market.instruments.items()},
            feature_scaling=data.feature_scaling.tolist(),
            feature_sources=source_digests(settings.features),
            doubts=data.doubts.tolist(),
            groups=data.groups.tolist(),
            trained_on=Fingerprint.of(market, span),
            midnight_offset_seconds=_midnight_offset(market).total_seconds(),
            instruments_ahead=data.names[data.bars[..., IS_AHEAD].mean(axis=0) > 0.1].tolist(),
        )

    def validated_on(self, market: Market) -> Self:
        return self.model_copy(update={"chosen_on": Fingerprint.of(market, market.span)})

    def inheriting(self, prices: list[Fingerprint]) -> Self:
        return self.model_copy(update={"inherited": prices})

    @property
    def seen(self) -> list[tuple[str, Fingerprint]]:
        own = [("training", self.trained_on), ("validation", self.chosen_on)]
        earlier = [("warm start's", prices) for prices in self.inherited]
        return [(use, prices) for use, prices in own + earlier if prices]

    @property
    def bar_size(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.bar_seconds)

    @property
    def scaling(self) -> np.ndarray:
        return np.array(self.feature_scaling)

    def for_universe(self, names: Collection[str]) -> Self:
        """Describes other instruments. One that training never saw is taken to be as most were."""
        if set(names) == set(self.columns):
            return self
        first, *others = self.columns.values()
        common = [column for column in first if all(column in own for own in others)]
        scalings, usual = (
            dict(zip(self.columns, self.feature_scaling, strict=True)),
            usual_scaling(self.scaling).tolist(),
        )
        return self.model_copy(
            update={
                "columns": {name: self.columns.get(name, common) for name in names},
                "feature_scaling": [scalings.get(name, usual) for name in names],
            }
        )

    def dataset(self, market: Market, settings: Settings) -> Dataset:
        """Returns the market as the agent was trained to see it."""
        self._check_instruments(market.instruments)
        self.warn_of_edits(settings)
        instruments = {}
        for name, columns in self.columns.items():
            own = market.instruments[name]
            is_brief = name != LONE and len(own.frame) < _FEWEST_BARS
            found = own.frame if is_brief else _informative(own, range(len(market.times)))
            self.check_columns(name, found, settings)
            if "volume" not in columns:  # the agent has only ever seen zeros there
                own = replace(own, frame=own.frame.assign(volume=0.0))
            instruments[name] = own
        if len(market.times) > settings.window:  # fewer bars are refused for that
            self.check_bar_size(market.times)
        market = replace(market, instruments=instruments)
        return Dataset.derive(market, settings, self.scaling).doubting(self.doubts)

    def warn_of_edits(self, settings: Settings) -> None:
        for name, digest in source_digests(settings.features).items():
            if self.feature_sources.get(name, digest) != digest:
                message = f"The feature {name} has been edited since the agent was trained."
                warnings.warn(message, stacklevel=1)

    def warn_of_overlap(self, market: Market, span: range) -> bool:
        """Warns of overlap, and returns whether these prices, or ones like them, were seen."""
        is_in_sample = False
        for use, prices in self.seen:
            if share := prices.share_of(market, span):
                is_same = prices.is_in(market, span)
                is_alike = is_same or prices.moves_with(market)
                is_in_sample |= is_alike
                overlap = f"{max(share, 0.01):.0%} of these bars overlap the {use} period, {prices}"
                link = "but move with those" if is_alike else "and show no link with those"
                remark = "" if is_same else f" The prices are others, {link}."
                warnings.warn(f"{overlap}.{remark}", stacklevel=1)
        return is_in_sample

    def _check_instruments(self, names: Collection[str]) -> None:
        def describe(names: Collection[str]) -> str:
            return "one instrument" if LONE in names else f"a portfolio of {', '.join(names)}"

        if set(names) != set(self.columns):
            raise ValueError(
                f"the agent trades {describe(self.columns)}, but the data is {describe(names)}. "
                "Only the trading and portfolio networks fit another universe"
            )

    def check_columns(self, name: str, columns: Collection[str], settings: Settings) -> None:
        features = columns_used(settings.features, self.columns[name])
        needed = [
            c for c in self.columns[name] if c in ("open", "high", "low", "volume", *features)
        ]
        if missing := [column for column in needed if column not in columns]:
            raise ValueError(
                f"{name or 'the data'} lacks the column{'s' * (len(missing) > 1)} "
                f"{', '.join(missing)}, which the agent was trained with"
            )

    def check_bar_size(self, times: np.ndarray) -> None:
        if not is_same_size(size := bar_size(times), self.bar_size):
            raise ValueError(
                f"the data has a bar size of {in_words(size)}, but the agent was trained on "
                f"{in_words(self.bar_size)}. Resample the data"
            )


def _midnight_offset(market: Market) -> pd.Timedelta:
    lone = market.instruments.get(LONE)
    if lone is None or not lone.local_times.is_normalized:
        return pd.Timedelta(0)
    return (lone.local_times - lone.frame.index).max()


def _informative(instrument: Instrument, span: range) -> list[str]:
    """Lists the columns that hold information.

    The reader fills a missing price with the close, and a missing volume with zero.
    """
    frame = instrument.frame
    if instrument.is_open[span.start : span.stop].any():  # or else it was listed at another time
        frame = frame.iloc[instrument.rows[span.start] : instrument.rows[span.stop - 1] + 1]
    fillers = dict.fromkeys(("open", "high", "low"), frame["close"]) | {"volume": 0}
    return [name for name in frame if name not in fillers or (frame[name] != fillers[name]).any()]
