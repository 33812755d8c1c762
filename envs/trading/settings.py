"""Defines the arguments of `Trading-v0`. docs/trading-reference.md explains each."""

import difflib
import itertools
import math
import pkgutil
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
SAMPLING = ("start_weekdays", "start_hours", "max_gap", "recency_half_life")
_FOR_EACH_INSTRUMENT = (
    *("commission", "fixed_fee", "spread", "slippage", "impact", "max_volume_share"),
    *("multiplier", "borrow_rate", "lot_size"),
)
REWARDS = (
    *("log_return", "pnl", "scaled_return", "risk_adjusted_return"),
    *("differential_sharpe", "shaped"),
)
_FROM_BTGYM = {
    "filename": "data",
    "dataset": "data",
    "parsing_params": "data_options",
    "episode_duration": "episode_time",
    "start_00": "start_hours",
    "time_gap": "max_gap",
    "start_cash": "cash",
    "broker_commission": "commission",
    "fixed_stake": "order_size",
    "portfolio_actions": "actions",
    "state_shape": "window and features",
    "strategy": "features and reward",
}
OTHERS = "default"  # the key for instruments that a mapping does not name
_REBALANCE_BAND = 0.1  # for discrete targets. Continuous ones are followed exactly


class OrderSize(NamedTuple):
    """Holds the size of an order."""

    amount: float
    is_share: bool  # of equity; otherwise units
    is_limit: bool = True  # on reshaped targets. A size that nobody asked for is not


def _order_size(value: Any) -> OrderSize | None:
    if value is None:
        return None
    is_share = isinstance(value, str) and value.strip().endswith("%")
    try:
        amount = float(value.strip()[:-1]) / 100 if is_share else float(value)
    except (TypeError, ValueError):
        amount = 0
    if not 0 < amount < float("inf"):
        raise ValueError('should be a number of units, or a share of equity such as "25%"')
    return OrderSize(amount, is_share)


def _fraction(value: Any) -> Any:
    """Reads "5%" as 0.05. A bare number over 1 is more likely a percentage than a fraction."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return float(value.strip()[:-1]) / 100
    if isinstance(value, int | float) and 1 < value < math.inf:
        raise ValueError(
            f'is a fraction. Write "{value:g}%", or "{100 * value:g}%" if you mean that much'
        )
    return value


def _duration(value: Any) -> pd.Timedelta:
    if isinstance(value, int | float) or not pd.Timedelta(value) > pd.Timedelta(0):
        raise ValueError('should be a length of time, such as "6h" or "5D"')
    return pd.Timedelta(value)


def _period(value: Any) -> tuple[pd.Timestamp | None, ...]:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    if not is_pair or any(isinstance(date, int | float) for date in value):
        raise ValueError("should be two dates, [start, end], of which either may be None")
    return tuple(None if date is None else pd.Timestamp(date).tz_localize(None) for date in value)


def _weekday(value: Any) -> Any:
    name = str(value).lower()[:3]
    return _WEEKDAYS.index(name) if name in _WEEKDAYS else value


def _timezone(name: str) -> str:
    try:
        pd.Timestamp(0, tz=name)
    except (LookupError, ValueError):
        raise ValueError("should be a time zone, such as America/New_York") from None
    return name


def import_named(value: Any) -> Any:
    """Imports what "module:name" names. Anything else is returned as it is."""
    if not (isinstance(value, str) and ":" in value):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {value}: {error}") from None


def _reward(value: Any) -> Any:
    if value not in REWARDS and not callable(value := import_named(value)):
        raise ValueError(f"should be a function, or one of {', '.join(REWARDS)}")
    return value


def _quoted_spread(value: Any) -> Any:
    """Turns a column's name, or the names of the bid and the ask, into a tuple."""
    names = [value] if isinstance(value, str) else value
    are_names = isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)
    if are_names and len(names) in (1, 2) and np.isnan(pd.to_numeric(names[0], "coerce")):
        return tuple(names)
    return None if value is None else _RATE.validate_python(value)


def _are_one_name(one: str, other: str) -> bool:
    """Says whether they differ only in case, in punctuation, or in a suffix as BTC-USD has."""
    shorter, longer = sorted((re.findall(r"[^\W_]+", n.casefold()) for n in (one, other)), key=len)
    return "".join(shorter) == "".join(longer) or shorter == longer[:1]


def _each(kind: Any) -> AfterValidator:
    """Validates one value for all instruments, or a mapping of their names to values."""
    check = pydantic.TypeAdapter(kind, config={"allow_inf_nan": False}).validate_python

    def validate(value: Any) -> Any:
        if isinstance(value, Mapping | pd.Series):
            return {str(name): check(own) for name, own in value.items()}
        return check(value)

    return AfterValidator(validate)


QuotedSpread = tuple[str, ...]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Fraction = BeforeValidator(_fraction)
Count = Annotated[int, Field(gt=0)]
Duration = Annotated[Any, AfterValidator(_duration)]
Weekday = Annotated[int, BeforeValidator(_weekday), Field(ge=0, le=6)]
_RATE: Any = pydantic.TypeAdapter(Rate)


class Settings(pydantic.BaseModel):
    """Holds the validated arguments of `Trading-v0`."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    data: Any = "sine"
    data_options: dict[str, Any] = {}
    universe: Literal["changing", "common"] = "changing"
    dividend_column: str | None = None
    split_column: str | None = None
    engine: Literal["fast", "backtrader"] = "fast"

    cash: Positive = 10_000
    commission: Annotated[Any, _each(Rate)] = 0
    fixed_fee: Annotated[Any, _each(NonNegative)] = 0
    spread: Annotated[Any, _each(Annotated[Any, AfterValidator(_quoted_spread)])] = None
    slippage: Annotated[Any, _each(Rate)] = 0
    impact: Annotated[Any, _each(NonNegative)] = 0
    max_volume_share: Annotated[Any, _each(Annotated[float, Field(gt=0, le=1)] | None)] = None
    multiplier: Annotated[Any, _each(Positive)] = 1
    delay: Annotated[int, Field(ge=0, le=10_000)] = 0
    leverage: Annotated[float, Field(ge=1)] = 1
    borrow_rate: Annotated[Any, _each(Annotated[NonNegative, Fraction])] = 0
    cash_rate: Annotated[float, Field(gt=-1), Fraction] = 0
    funding_rate: Annotated[NonNegative, Fraction] = 0
    maintenance_margin: Rate | None = None
    stop_loss: Annotated[Positive, Fraction] | None = None
    take_profit: Positive | None = None
    drawdown_call: Annotated[Positive, Fraction] | None = None
    target_call: Positive | None = None

    actions: Literal["orders", "target", "continuous"] = "orders"
    targets: Annotated[list[float], Field(min_length=2)] = [0, 1, -1]
    order_size: Annotated[Any, AfterValidator(_order_size)] = None
    lot_size: Annotated[Any, _each(Positive | None)] = None
    weights: Literal["any", "long_only", "market_neutral"] = "any"
    volatility_target: Annotated[Positive, Fraction] | None = None
    rebalance_band: NonNegative | None = None  # unless it is given, the actions choose it
    skip_frame: Count = 1

    window: Annotated[int, Field(ge=2, le=100_000)] = 30
    features: Any = ()
    trusted_features: list[str] = []
    reward: Annotated[Any, AfterValidator(_reward)] = "log_return"
    reward_scale: Positive = 1
    potential: Annotated[Callable[..., Any] | None, BeforeValidator(import_named)] = None
    shaping_discount: Annotated[float, Field(ge=0, le=1)] = 0.99

    period: Annotated[Any, AfterValidator(_period)] = (None, None)
    split: Literal["train", "validation", "test"] | None = None
    splits: list[Any] = [0.7, 0.15, 0.15]
    embargo: Annotated[int, Field(ge=0)] | Duration | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None
    episode_bars: Count | None = None
    episode_time: Duration | None = None
    start_weekdays: list[Weekday] | None = None
    start_hours: list[Annotated[int, Field(ge=0, le=23)]] | None = None
    max_gap: Duration | None = None
    recency_half_life: Duration | None = None

    def model_post_init(self, context: Any) -> None:
        if self.has_weights and "rebalance_band" not in self.model_fields_set:
            vars(self)["rebalance_band"] = _REBALANCE_BAND if self.actions == "target" else 0.0

    @pydantic.model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.episode_bars and self.episode_time:
            raise ValueError("give episode_bars or episode_time, not both")
        if not (self.episode_bars or self.episode_time):
            for name in SAMPLING:
                if getattr(self, name) is not None:
                    raise ValueError(f"{name} needs episode_bars or episode_time")
        if self.potential and self.reward != "shaped":
            raise ValueError('potential needs reward="shaped"')
        if self.actions != "target" and self.targets != Settings.model_fields["targets"].default:
            raise ValueError('targets needs actions="target"')
        if self.weights != "any" and self.actions == "orders":
            raise ValueError('weights needs actions="target" or "continuous"')
        if (self.volatility_target or self.weights == "market_neutral") and not self.has_weights:
            name = "volatility_target" if self.volatility_target else "market_neutral"
            raise ValueError(f"{name} needs targets that are shares of equity, not orders or units")
        return self

    @property
    def has_weights(self) -> bool:
        """Says whether an action gives target shares of equity."""
        return self.actions != "orders" and self.order_size_among(1).is_share

    def of_instrument(self, argument: str, name: str) -> Any:
        """Returns an instrument's own value of an argument that may be a mapping."""
        if not isinstance(given := getattr(self, argument), dict):
            return given
        if name not in given and OTHERS not in given:
            raise ValueError(f"{argument} has no value for {name or 'the data'}, and no {OTHERS!r}")
        return given.get(name, given.get(OTHERS))

    def check_instruments(self, names: Collection[str]) -> None:
        """Refuses a cost that misspells an instrument, and warns of one for any other."""
        for argument in _FOR_EACH_INSTRUMENT:
            given = getattr(self, argument)
            if isinstance(given, dict) and (unknown := given.keys() - {*names, OTHERS}):
                for key, name in itertools.product(
                    sorted(unknown), sorted({*names} - {*given, ""})
                ):
                    if _are_one_name(key, name):
                        raise ValueError(
                            f"{argument} names {key}, but the data has {name}. Use that name"
                        )
                message = f"{argument} names {', '.join(sorted(unknown))}, which the data lacks"
                warnings.warn(message, stacklevel=1)

    def without_effect(self) -> dict[str, str]:
        """Returns the arguments that can have no effect beside the others, each with the reason."""
        may_short = self.actions != "target" or min(self.targets) < 0
        may_short = {"any": may_short, "long_only": False, "market_neutral": True}[self.weights]
        conditions = [
            ("shaping_discount", 'reward is "shaped"', self.reward == "shaped"),
            ("splits", "a split is chosen", self.split is not None),
            ("embargo", "a split is chosen", self.split is not None),
            ("borrow_rate", "one of the targets is short", may_short),
            ("rebalance_band", "targets are shares of equity", self.has_weights),
        ]
        return {
            name: f"it applies only if {words}" for name, words, is_met in conditions if not is_met
        }

    def warn_of_ignored(self) -> None:
        for name, reason in self.without_effect().items():
            if getattr(self, name) != Settings.model_fields[name].default:
                warnings.warn(f"{name} has no effect: {reason}", stacklevel=1)

    def order_size_among(self, num_instruments: int) -> OrderSize:
        """Returns the order size: by default all the equity, shared unless actions are weights."""
        share = 1.0 if self.actions == "continuous" else 1 / num_instruments
        return self.order_size or OrderSize(share, is_share=True, is_limit=False)

    def in_one_pass(self) -> Self:
        """Returns the settings without those that draw or end a training episode.

        Observations keep their shape.
        """
        off = dict.fromkeys(("episode_bars", "episode_time", "drawdown_call", *SAMPLING))
        return self.model_copy(update=off | {"target_call": self.target_call and math.inf})

    def for_weights(self) -> Self:
        """Returns the settings under which a decoded action is a target share of equity."""
        return self.model_copy(
            update={"actions": "continuous", "order_size": OrderSize(1, True, False)}
        )

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        try:
            return cls(**arguments)
        except pydantic.ValidationError as error:
            raise ValueError("; ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            if name in _FROM_BTGYM:
                return f"unknown argument {name} (for BTGym's, use {_FROM_BTGYM[name]})"
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            return f"unknown argument {name}" + (f" (did you mean {close[0]}?)" if close else "")
        message = problem["msg"].removeprefix("Input ")
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        return f"{name}: {message}" if name else message
