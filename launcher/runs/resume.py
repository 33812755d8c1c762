"""Where a run starts from: its own last checkpoint, another run's weights, or nothing."""

import reprlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gymnasium import Space
from logbook import Logger

from a3c import spaces
from a3c.config.schema import Section
from a3c.errors import InputError
from a3c.storage import python_objects
from a3c.storage.checkpoints import latest_checkpoint, saved_steps
from a3c.storage.saved_run import SavedRun
from launcher.config.schema import Config
from launcher.runs.remote import as_local

log = Logger(__name__)

_UNSET = "unset"


def describe_model(
    config: Config, data_digest: str | None, observation_space: Space, action_space: Space
) -> dict[str, Any]:
    """What a checkpoint's weights mean: enough to rebuild the agent, and to refuse another."""
    plain = python_objects.to_plain(config.as_data(), {})
    return {
        "env": plain["env"],
        "data_digest": data_digest,
        "policy": plain["policy"],
        "trainer": {key: plain["trainer"][key] for key in config.trainer.FIXED_ON_RESUME},
        "observation_space": spaces.to_data(observation_space),
        "action_space": spaces.to_data(action_space),
    }


def check_same_model(run: SavedRun, model: dict[str, Any], config: Config) -> None:
    earlier = run.read_model()
    free = ["env.vectorization", "policy.bfloat16", "log_dir", *newer_keys(earlier, config)]
    if model["data_digest"]:  # the prices must be the same, wherever they now come from
        free += ["env.kwargs.data", "env.kwargs.data_options"]
    changes = describe_changes(earlier, model, free)
    in_config = [line for line in changes if not line.startswith(("observation_", "action_"))]
    if changes:
        raise InputError(
            f"cannot resume {run.path}: {'; '.join(in_config or changes)}. Set a new run.log_dir"
            f"{' and run.mirror' * bool(config.run.mirror)}, "
            "with run.initial_ckpt_dir if you want to start from these weights"
        )


def newer_keys(earlier: dict[str, Any], section: Section, prefix: str = "") -> Iterator[str]:
    """Those that a stored config lacks, and that have their defaults: the old behaviour."""
    for name, value in section:
        if name not in earlier:
            if value == type(section).model_fields[name].default:
                yield prefix + name
        elif isinstance(value, Section) and isinstance(earlier[name], dict):
            yield from newer_keys(earlier[name], value, f"{prefix}{name}.")


def describe_changes(
    earlier: Any, now: Any, free: Collection[str], wording: str = "was {} and is now {}"
) -> list[str]:
    """Between two stored configs, apart from the `free` keys and whatever is under them."""
    return [
        "env.kwargs.data holds other prices"
        if key == "data_digest"
        else f"{key} {wording.format(reprlib.repr(old), reprlib.repr(new))}"
        for key, old, new in _differences(earlier, now)
        if not any(f"{key}.".startswith(f"{name}.") for name in free)
    ]


def check_best(run: SavedRun, config: Config, *, is_new: bool) -> None:
    """Commands prefer `best/` to the latest weights, so it must not go stale in silence."""
    if not saved_steps(run.best):
        return
    if is_new:
        aside = run.best.rename(run.path / time.strftime("best-until-%Y%m%d-%H%M%S"))
        log.warning("An earlier run left no checkpoint to resume. Its best/ is now {}", aside)
    elif config.evaluation is None:
        log.warning("With no `evaluation:`, best/ stays as it is. Use --weights latest afterwards")


def find_warm_start(location: Path | str | None) -> Path | None:
    """`location` is a run directory, or its `checkpoints/` or `best/`, here or at a URL."""
    if location is None:
        return None
    try:
        directory = as_local(location)
        return latest_checkpoint(directory) or SavedRun(directory).checkpoint()
    except (InputError, OSError) as error:
        raise InputError(f"run.initial_ckpt_dir: {error}") from None


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            inner = f"{key}.{name}" if key else name
            yield from _differences(old.get(name, _UNSET), new.get(name, _UNSET), inner)
    elif old != new and repr(old) != repr(new):  # NaN differs from itself
        yield key, old, new
