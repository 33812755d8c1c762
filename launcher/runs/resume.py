"""Decides where a run starts from: its own last checkpoint, another run's weights, or nothing."""

import time
from pathlib import Path
from typing import Any

from gymnasium import Space
from logbook import Logger

from a3c import spaces
from a3c.errors import InputError, as_input_error
from a3c.storage import python_objects
from a3c.storage.checkpoints import latest_checkpoint, saved_steps
from a3c.storage.saved_run import SavedRun
from launcher.config.comparison import describe_changes
from launcher.config.schema import Config
from launcher.runs.remote import as_local

log = Logger(__name__)

_MAY_CHANGE = ("env.vectorization", "policy.bfloat16", "log_dir")


def describe_model(
    config: Config, data_digest: str | None, observation_space: Space, action_space: Space
) -> dict[str, Any]:
    """Returns what `model.yaml` holds: enough to rebuild the agent, and to refuse another."""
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
    """Refuses to resume a run whose checkpoints belong to another environment or network."""
    changes = describe_changes(run.read_model(), model, config, ignored=_MAY_CHANGE)
    in_config = [line for line in changes if not line.startswith(("observation_", "action_"))]
    if changes:
        places = "run.log_dir and run.mirror" if config.run.mirror else "run.log_dir"
        raise InputError(
            f"cannot resume {run.path}: {'; '.join(in_config or changes)}. Set a new {places}, "
            "with run.initial_ckpt_dir if you want to start from these weights"
        )


def check_best(run: SavedRun, config: Config, *, is_new: bool) -> None:
    """Moves a stale `best/` aside or warns of it, since commands prefer it to later weights."""
    if not saved_steps(run.best):
        return
    if is_new:
        aside = run.best.rename(run.path / time.strftime("best-until-%Y%m%d-%H%M%S"))
        log.warning("An earlier run left no checkpoint to resume. Its best/ is now {}", aside)
    elif config.evaluation is None:
        log.warning("With no `evaluation:`, best/ stays as it is. Use --weights latest afterwards")


def find_warm_start(location: Path | str | None) -> Path | None:
    """Returns the checkpoint to start from, if a `location` is given.

    It is a run directory, or its `checkpoints/` or `best/`, here or at a URL.
    """
    if location is None:
        return None
    with as_input_error("run.initial_ckpt_dir", (InputError, OSError)):
        directory = as_local(location)
        return latest_checkpoint(directory) or SavedRun(directory).checkpoint()
