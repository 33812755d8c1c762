"""Decides how many of a sweep's runs train at once."""

from collections.abc import Sequence

from a3c.errors import InputError
from launcher.config.schema import Config
from launcher.protocol.machine import usable_cores
from launcher.series.pool import OneAtATime, Pool, SideBySide


def choose_pool(asked: int | str, configs: Sequence[Config], runs: int) -> Pool:
    """Returns the pool for `sweep.parallel`, given the trials' configs and the number of runs."""
    fixed = next(filter(None, map(_exclusive_key, configs)), None)
    room = 1 if fixed else min(runs, max(1, usable_cores() // max(map(_busy_cores, configs))))
    size = min(runs, asked) if isinstance(asked, int) else room
    if size > 1 and fixed:
        raise InputError(f"sweep.parallel: runs that train at once cannot share {fixed}")
    if size > 1:
        print(f"Training {size} runs at a time", flush=True)
        return SideBySide(size, pin_cores=all(config.cluster.pin_cores for config in configs))
    if room > 1:
        print(f"There are cores for {room} runs at a time: set sweep.parallel to auto", flush=True)
    return OneAtATime()


def _busy_cores(config: Config) -> int:
    """Counts workers and actors. Servers and the evaluator mostly wait."""
    return config.cluster.num_workers + (config.actors.count if config.actors else 0)


def _exclusive_key(config: Config) -> str | None:
    """Returns a setting that names ports or devices, which only one run can have."""
    values = {
        "cluster.spec": config.cluster.spec,
        "cluster.gpus": config.cluster.gpus,
        "actors.address": config.actors and config.actors.address,
    }
    return next((key for key, value in values.items() if value), None)
