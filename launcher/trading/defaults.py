"""Chooses the defaults of a new trading run."""

import math
from typing import Any

import numpy as np

from a3c.config.schedules import Schedule
from envs.trading.broker.orders import HOLD
from envs.trading.data.market import Market
from envs.trading.data.sampling import list_episodes
from envs.trading.settings import SAMPLING, Settings
from launcher.config.schema import Config, EvaluationSettings
from launcher.runs.resume import stored_defaults
from launcher.runs.warm_start import WarmStart

_PENALTY = 0.3  # over the root of the training bars, as the error of a mean over them is
_INITIAL_STD = 0.1
_LONGEST_PASS = 20_000  # bars. A longer validation split is sampled
_FEWEST_VALIDATION_BARS = 30
_SAMPLED_EPISODES = 32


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
