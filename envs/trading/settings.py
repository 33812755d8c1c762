"""Defines the arguments of `Trading-v0`."""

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

from envs.trading.conditions import Needs, OnlyIf, conditions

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


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("should be [lowest, highest]")
    return pair


def _calendar_rule(rule: str) -> str:
    try:
        is_forward = pd.tseries.frequencies.to_offset(rule).n > 0
    except ValueError:
        is_forward = False
    if not is_forward:
        raise ValueError('should be a pandas calendar rule, such as "ME", "QE", "MS" or "W-FRI"')
    return rule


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


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Fraction = BeforeValidator(_fraction)
Count = Annotated[int, Field(gt=0)]
Duration = Annotated[Any, AfterValidator(_duration)]
Weekday = Annotated[int, BeforeValidator(_weekday), Field(ge=0, le=6)]
_RATE: Any = pydantic.TypeAdapter(Rate)

_SHORTS = OnlyIf("one of the targets is short", lambda s: s.may_short)
_HAS_WEIGHTS = OnlyIf("targets are shares of equity", lambda s: s.has_weights)
_IS_SHAPED = OnlyIf('reward is "shaped"', lambda s: s.reward == "shaped")
_IS_SPLIT = OnlyIf("a split is chosen", lambda s: s.split)
_CHOOSES_TARGETS = Needs('actions="target"', lambda s: s.actions == "target")
_HAS_TARGETS = Needs('actions="target" or "continuous"', lambda s: s.actions != "orders")
_NEEDS_WEIGHTS = Needs("targets that are shares of equity", lambda s: s.has_weights)
_CAN_BE_NEUTRAL = Needs(
    'targets that are shares of equity if it is "market_neutral"',
    lambda s: s.has_weights or s.weights != "market_neutral",
)
_HAS_GROUPS = Needs("groups", lambda s: s.groups)
_HAS_GROUP_LIMIT = Needs("max_group_weight", lambda s: s.max_group_weight)
_HAS_EVERY_BAR = Needs("a skip_frame of 1", lambda s: s.skip_frame == 1)
_NEEDS_SHAPING = Needs('reward="shaped"', lambda s: s.reward == "shaped")
_IS_DRAWN = Needs("episode_bars or episode_time", lambda s: s.episode_bars or s.episode_time)


class Settings(pydantic.BaseModel):
    """Holds the validated arguments of `Trading-v0`."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    data: Any = "sine"
    """Anything that `read_bars` or `read_panel` takes, or a generator: `"sine"`,
    `"mean_reverting"`, `"random_walk"`, `"planted_signal"` or its 20 instruments,
    `"planted_portfolio"`."""
    data_options: dict[str, Any] = {}
    """Options of the reader, or arguments of the generator."""
    universe: Literal["changing", "common"] = "changing"
    """Instruments enter and leave, or with `"common"`, all have begun at the start, and one that
    ends stays at its last close."""
    dividend_column: str | None = None
    """Column of dividends to be paid in cash."""
    split_column: str | None = None
    """Column of splits, if its heading is not recognised."""
    engine: Literal["fast", "backtrader"] = "fast"
    """A compiled engine, or backtrader's own Cerebro and broker. Both give the same fills."""

    cash: Positive = 10_000
    """Starting cash."""
    commission: Annotated[Any, _each(Rate)] = 0
    """Fraction of each fill's value."""
    fixed_fee: Annotated[Any, _each(NonNegative)] = 0
    """Amount for each fill."""
    spread: Annotated[Any, _each(Annotated[Any, AfterValidator(_quoted_spread)])] = None
    """Fraction of the price, of which each fill pays half; or a column of spreads; or two of
    prices, as in `[bid, ask]`. `None` is the file's quotes, if any."""
    slippage: Annotated[Any, _each(Rate)] = 0
    """Fraction by which every fill's price is worse, even beyond the bar's range."""
    impact: Annotated[Any, _each(NonNegative)] = 0
    """Fee of `impact` · volatility · √(size ÷ volume) of a fill's value, with one bar's volatility
    and volume averaged over the last 60."""
    max_volume_share: Annotated[Any, _each(Annotated[float, Field(gt=0, le=1)] | None)] = None
    """Most of a bar's volume that an order takes, stops and margin calls aside. The rest of a
    target or a closing order waits, and that of a buy or a sell is dropped."""
    multiplier: Annotated[Any, _each(Positive)] = 1
    """A contract's value over its price. Positions, lots, volumes and units count contracts."""
    fill: Literal["next_open", "close"] = "next_open"
    """Where orders fill. `"close"` is the close that the decision saw, which is optimistic."""
    delay: Annotated[int, Field(ge=0, le=10_000)] = 0
    """Bars by which every order is delayed."""
    leverage: Annotated[float, Field(ge=1)] = 1
    """Multiple of the equity to which an order may raise the positions' value."""
    borrow_rate: Annotated[Any, _each(Annotated[NonNegative, Fraction]), _SHORTS] = 0
    """Annual interest on the value of a short position."""
    cash_rate: Annotated[float, Field(gt=-1), Fraction] = 0
    """Annual interest on the equity outside long positions. Sharpe ratios, alpha and a verdict
    count only the return above it."""
    funding_rate: Annotated[NonNegative, Fraction] = 0
    """Annual interest on the amount by which long positions exceed the equity."""
    maintenance_margin: Rate | None = None
    """Equity, as a fraction of the positions' value, at which they are closed."""
    stop_loss: Annotated[Positive, Fraction] | None = None
    """Move against a position that closes it, as a fraction of its average price."""
    take_profit: Positive | None = None
    """Move in a position's favour that closes it, likewise."""
    drawdown_call: Annotated[Positive, Fraction] | None = None
    """Loss from the peak at whose close the episode ends."""
    target_call: Positive | None = None
    """Gain from the start at whose close the episode ends."""

    actions: Literal["orders", "target", "continuous"] = "orders"
    """Hold (0), buy (1), sell (2) or close (3); an index into `targets`; or a target from -1 to
    1."""
    targets: Annotated[list[float], Field(min_length=2), _CHOOSES_TARGETS] = [0, 1, -1]
    """Positions, as multiples of the order size."""
    order_size: Annotated[Any, AfterValidator(_order_size)] = None
    """Units, such as `10`, or a share of equity, such as `"25%"`. `None` is all the equity, in
    equal shares unless actions are continuous."""
    lot_size: Annotated[Any, _each(Positive | None)] = None
    """Lot to which orders are rounded down."""
    weights: Annotated[
        Literal["any", "long_only", "market_neutral"], _HAS_TARGETS, _CAN_BE_NEUTRAL
    ] = "any"
    """Take targets as they are, turn negative ones into 0, or subtract the listed instruments'
    mean."""
    volatility_target: Annotated[Annotated[Positive, Fraction] | None, _NEEDS_WEIGHTS] = None
    """Annual volatility to which positions are sized, such as `0.1`."""
    rebalance_band: Annotated[NonNegative | None, _HAS_WEIGHTS] = Field(
        default=None, json_schema_extra={"default": _REBALANCE_BAND}
    )  # which `model_post_init` chooses
    """Drift from a target, as a fraction of it, that is left untraded; by default `0` for
    continuous actions. `None` trades only a changed target."""
    max_weight: Annotated[Annotated[Positive, Fraction] | None, _NEEDS_WEIGHTS] = None
    """Largest target in any one instrument, long or short, as a share of equity."""
    net_exposure: Annotated[
        Annotated[tuple[float, float], AfterValidator(_ascending)] | None, _NEEDS_WEIGHTS
    ] = None
    """Lowest and highest sum of the targets."""
    groups: Annotated[dict[Any, list[Any]] | str | None, _HAS_GROUP_LIMIT] = None
    """Instruments by their group's name, or the column that names each one's group."""
    max_group_weight: Annotated[
        Annotated[Positive, Fraction] | None, _NEEDS_WEIGHTS, _HAS_GROUPS
    ] = None
    """Largest sum of a group's absolute targets."""
    rebalance: Annotated[
        Annotated[str, AfterValidator(_calendar_rule)] | None, _HAS_TARGETS, _HAS_EVERY_BAR
    ] = None
    """A pandas calendar rule, such as `"ME"` or `"W-FRI"`. Actions on other bars are ignored."""
    skip_frame: Count = 1
    """Bars in a step. The order is placed on the first, and stops apply on all."""

    window: Annotated[int, Field(ge=2, le=100_000)] = 30
    """Bars in an observation."""
    features: Any = ()
    """Built-in features and your own, as a list or a mapping from names."""
    trusted_features: list[str] = []
    """Columns or features that you vouch were known at their bar's close."""
    reward: Annotated[Any, AfterValidator(_reward)] = "log_return"
    """A built-in reward's name, or `function(before, after)`."""
    reward_scale: Positive = 1
    """Factor on every reward."""
    potential: Annotated[
        Callable[..., Any] | None, BeforeValidator(import_named), _NEEDS_SHAPING
    ] = None
    """Function of a state; `None` is the open profit ÷ `cash`."""
    shaping_discount: Annotated[float, Field(ge=0, le=1), _IS_SHAPED] = 0.99
    """Discount of the potential. Training defaults to `trainer.discount`."""

    period: Annotated[Any, AfterValidator(_period)] = (None, None)
    """`[start, end]`, from which the splits are cut. The end is excluded, and either may be
    `None`."""
    split: Literal["train", "validation", "test"] | None = None
    """Part of the data to use; `None` is all. The launcher trains on `"train"`."""
    splits: Annotated[list[Any], _IS_SPLIT] = [0.7, 0.15, 0.15]
    """Three fractions of the bars, or the two dates on which validation and test begin."""
    embargo: Annotated[Annotated[int, Field(ge=0)] | Duration | None, _IS_SPLIT] = None
    """Bars, or a time such as `"2D"`, dropped from the end of a split that another follows; `None`
    is one window."""
    timezone: Annotated[str, AfterValidator(_timezone)] | None = None
    """Zone of weekdays, hours and split dates; `None` is the file's own. If given, times without an
    offset count as UTC, but daily bars keep their dates."""
    episode_bars: Count | None = None
    """Bars in an episode that starts at random, cut to fit a short split. By default, an episode is
    one pass from the first full window."""
    episode_time: Duration | None = None
    """Length of such an episode as a time, such as `"5D"`, in place of `episode_bars`."""
    start_weekdays: Annotated[list[Weekday] | None, _IS_DRAWN] = None
    """Days on which episodes may start, such as `[mon, tue]`."""
    start_hours: Annotated[list[Annotated[int, Field(ge=0, le=23)]] | None, _IS_DRAWN] = None
    """Hours in which episodes may start, such as `[8, 9]`."""
    max_gap: Annotated[Duration | None, _IS_DRAWN] = None
    """Longest time between two bars of an episode or its first window."""
    recency_half_life: Annotated[Duration | None, _IS_DRAWN] = None
    """Age at which a start is half as likely to be drawn."""

    def model_post_init(self, context: Any) -> None:
        if self.has_weights and "rebalance_band" not in self.model_fields_set:
            vars(self)["rebalance_band"] = _REBALANCE_BAND if self.actions == "target" else 0.0

    @pydantic.model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.episode_bars and self.episode_time:
            raise ValueError("give episode_bars or episode_time, not both")
        if self.fill == "close" and (self.stop_loss or self.take_profit):
            raise ValueError('stops need fill="next_open", or they would never miss a gap')
        if self.net_exposure:
            (lowest, highest), most = self.net_exposure, self.leverage
            reach = {"any": (-most, most), "long_only": (0, most), "market_neutral": (0, 0)}
            if lowest > reach[self.weights][1] or highest < reach[self.weights][0]:
                raise ValueError(
                    f"net_exposure cannot hold with weights={self.weights!r} and leverage={most:g}"
                )
        for name, needed in conditions(Settings):
            if isinstance(needed, Needs) and self._is_changed(name) and not needed.holds(self):
                raise ValueError(f"{name} needs {needed.words}")
        return self

    def _is_changed(self, name: str) -> bool:
        return getattr(self, name) != Settings.model_fields[name].default

    @property
    def has_mandate(self) -> bool:
        return bool(self.max_weight or self.net_exposure or self.max_group_weight)

    @property
    def may_short(self) -> bool:
        if self.weights != "any":
            return self.weights == "market_neutral"
        return self.actions != "target" or min(self.targets) < 0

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
        return {
            name: f"it applies only if {condition.words}"
            for name, condition in conditions(Settings)
            if not (isinstance(condition, Needs) or condition.holds(self))
        }

    def warn_of_ignored(self) -> None:
        for name, reason in self.without_effect().items():
            if self._is_changed(name):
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
