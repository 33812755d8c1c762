"""Chooses the defaults of a new trading run."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from a3c.algorithms.direct import DirectSettings
from a3c.config.schedules import Schedule
from a3c.errors import InputError
from envs.trading.broker.orders import HOLD
from envs.trading.data.bar_sizes import count_bars_per_year
from envs.trading.data.features import named
from envs.trading.data.market import Market
from envs.trading.data.sampling import list_episodes
from envs.trading.env.stretches import unmodelled
from envs.trading.generators import PLANTED
from envs.trading.settings import SAMPLING, Settings
from launcher.config.schema import Config, EvaluationSettings
from launcher.runs.resume import stored_defaults
from launcher.runs.warm_start import WarmStart

_PENALTY = 0.3  # over the root of the training bars, as the error of a mean over them is
_INITIAL_STD = 0.1
_LONGEST_PASS = 20_000  # bars. A longer validation split is sampled
_FEWEST_VALIDATION_BARS = 30
_SAMPLED_EPISODES = 32
_DAYS, _NEVER = 252, 10**15


def is_direct(config: Config) -> bool:
    return isinstance(config.trainer, DirectSettings)


def with_direct_features(config: Config, market: Market, settings: Settings) -> Config:
    """Refuses what the direct gradient cannot model, and gives it features that end in `risk`."""
    reasons = [f"env.kwargs.{name}" for name in unmodelled(settings)]
    reasons += ["env.wrappers"] * bool(config.env.wrappers)
    reasons += ["env.vectorization"] * (config.env.vectorization != "auto")
    if reasons:
        raise InputError(
            f"direct cannot model {' or '.join(reasons)}. Set trainer.algorithm to ppo"
        )
    features = settings.features if "features" in config.env.kwargs else _features(market, settings)
    if any("risk" in own.frame for own in market.instruments.values()):
        raise InputError("direct needs the built-in feature risk: rename the data's column")
    return config.with_values(
        {"env": config.env.with_arguments({"features": ending_in_risk(features)})}
    )


def ending_in_risk(features: Any) -> Any:
    others = [(name, one) for name, one in named(features) if name != "risk"]
    if isinstance(features, Mapping):
        return dict(others) | {"risk": "risk"}
    return [*(one for _, one in others), "risk"]


def _features(market: Market, settings: Settings) -> list[str]:
    """Returns the returns over about a bar, a week, a month, a quarter and a year."""
    per_year = min(count_bars_per_year(market.times) or _DAYS, _DAYS)  # intraday, in bars alike
    years = (1 / 52, 1 / 12, 1 / 4, 1) if per_year > 100 else (1 / 4, 1 / 2, 1, 3)
    lengths = sorted({1, *(max(1, round(per_year * share)) for share in years)})
    names = [f"returns_{n}" for n in lengths if n == 1 or n <= len(market.span) // 5]
    is_planted = isinstance(settings.data, str) and settings.data in PLANTED
    return ["signal"] * is_planted + names


def with_learning_defaults(config: Config, market: Market, settings: Settings) -> Config:
    """Chooses the network, its regularisation and the evaluation, where the config does not."""
    defaults: dict[str, Any] = {}
    if _network(config, settings) == "trading":
        kwargs = _network_arguments(market, settings) | config.policy.kwargs
        config = config.with_values({"policy.network": "trading", "policy.kwargs": kwargs})
        # The penalty is weighed against advantages of size 1.
        defaults |= {"trainer.normalize_advantages": True, "trainer.normalize_returns": True}
        if settings.actions == "continuous":
            # Wide noise drives every action to its bounds, and so loses the sizes of positions.
            defaults["policy.initial_std"] = _INITIAL_STD
            defaults["trainer.entropy_weight"] = Schedule(start=0)
    if not config.is_given("evaluation"):
        defaults["evaluation"] = _evaluation(market, settings, config.run.max_env_steps)
        if is_direct(config) and defaults["evaluation"]:  # a choice among its weights adds noise
            defaults["evaluation"] = defaults["evaluation"].with_values({"first_step": _NEVER})
    return config.with_defaults(defaults)


def _network_arguments(market: Market, settings: Settings) -> dict[str, Any]:
    targets = np.array(settings.targets)
    nearest = np.abs(targets).argmin(), targets.argmax(), targets.argmin()
    holding = {"orders": [HOLD] * 3, "target": list(map(int, nearest)), "continuous": []}
    penalty = _PENALTY / math.sqrt(max(1, len(market.span)))
    return {"penalty": float(f"{penalty:.3g}"), "holding": holding[settings.actions]}


def _network(config: Config, settings: Settings) -> Any:
    is_described = config.policy.model_fields_set - {"initial_std", "kwargs"}
    # The trading network knows what each column and action means, which a wrapper may change.
    if is_described or config.env.wrappers or not config.trainer.is_plain_actor_critic:
        return config.policy.network
    is_warm = config.run.initial_ckpt_dir and not stored_defaults(config.run)
    if is_warm and (start := WarmStart.find(config.run)):
        return start.network
    return config.policy.network if settings.target_call else "trading"


def validation_arguments(market: Market, settings: Settings) -> dict[str, Any] | None:
    """Returns the changes for one pass over the validation split, if training leaves one out."""
    bars = _validation_bars(market, settings)
    return None if bars is None else _changes_for_validation(settings, bars)


def _validation_bars(market: Market, settings: Settings) -> int | None:
    if settings.split != "train":
        return None
    validating = settings.in_one_pass().model_copy(update={"split": "validation"})
    try:
        (first,), (last,), _ = list_episodes(market.split(validating), validating, first_usable=0)
    except ValueError:
        return None
    return int(last - first)


def _changes_for_validation(settings: Settings, bars: int) -> dict[str, Any]:
    drawing = [key for key in ("episode_bars", "episode_time", *SAMPLING) if getattr(settings, key)]
    return {"split": "validation"} | dict.fromkeys(drawing if bars <= _LONGEST_PASS else [])


def _evaluation(market: Market, settings: Settings, steps: int | None) -> EvaluationSettings | None:
    if (bars := _validation_bars(market, settings) or 0) < _FEWEST_VALIDATION_BARS:
        return None
    changes = _changes_for_validation(settings, bars)
    validating = settings.model_copy(update=changes)
    return EvaluationSettings(
        episodes=_SAMPLED_EPISODES if validating.episode_bars or validating.episode_time else 1,
        env_kwargs=changes,
        first_step=(steps or 0) // 2,  # validation is noisy, and untrained weights may win by luck
        every_secs=5,
    )
