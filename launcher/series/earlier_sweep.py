"""Works out what a finished sweep in the same `log_dir` means for a walk-forward test."""

import math
import warnings
from typing import Any

from a3c.storage import python_objects
from a3c.storage.saved_run import PROFILE_FILE
from a3c.storage.secrets import without_secrets
from a3c.storage.yaml import read_yaml
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.market import Market
from launcher.series.directory import Series
from launcher.trading.trial_log import PLAN_FILE, trials_of_sweep

_ROUNDING = 0.01  # of a number that was copied from the sweep's table


def account_for_sweep(series: Series, market: Market, tested: range) -> int:
    """Returns the number of trials that the folds' settings were chosen from, and warns of it.

    Folds never take a sweep's choice by themselves, since it was made on bars that they may test.
    """
    chosen_run = series.path.with_name("sweep") / "chosen"
    if not chosen_run.is_dir():
        return 1
    keys = read_yaml(chosen_run.with_name(PLAN_FILE))["sweep"]["parameters"]
    theirs = read_yaml(chosen_run / "config.yaml")
    ours = without_secrets(python_objects.to_plain(series.config.as_data(), {}))
    chosen = {key: _value_at(theirs, key) for key in keys}
    if not all(_is_same(value, _value_at(ours, key)) for key, value in chosen.items()):
        listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
        warnings.warn(
            "The folds were trained with the config's own settings, and not with those that its "
            f"sweep chose ({listed}).",
            stacklevel=1,
        )
        return 1

    trials = trials_of_sweep(chosen_run)
    profile = TrainingDataProfile.model_validate_json((chosen_run / PROFILE_FILE).read_bytes())
    if trials > 1 and profile.chosen_on and (share := profile.chosen_on.share_of(market, tested)):
        warnings.warn(
            f"The folds have the settings that a sweep chose on {profile.chosen_on}, which holds "
            f"{max(share, 0.01):.0%} of the tested bars. The verdict allows for its {trials} "
            "trials, but the other figures do not.",
            stacklevel=1,
        )
    return trials


def _value_at(config: Any, dotted_key: str) -> Any:
    for name in dotted_key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_ROUNDING)
    return bool(one == other)
