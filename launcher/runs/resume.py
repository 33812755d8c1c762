"""Checks that a launch may resume the run in its directory, or makes room for a new one."""

import contextlib
import itertools
import math
import secrets
import time
from pathlib import Path
from typing import Any

from gymnasium import Space
from logbook import Logger

from a3c import spaces
from a3c.errors import InputError
from a3c.storage.best import RECORD_FILE
from a3c.storage.checkpoints import saved_steps
from a3c.storage.saved_run import SavedRun
from a3c.storage.secrets import without_secrets
from launcher.config.comparison import describe_changes
from launcher.config.schema import ClusterSettings, Config, RunSettings, is_url
from launcher.runs.directory import RunDirectory, as_stored
from launcher.runs.history import History
from launcher.runs.uploader import read_mirrored_defaults

log = Logger(__name__)

_MAY_CHANGE = (
    "env.vectorization",
    "env.agents",
    "env.attributes",
    "env.compiled",
    "env.info_metrics",
    "policy.bfloat16",
    "env.kwargs.trusted_features",
    "log_dir",
)
_NO_BEARING_ON_RESULT = (
    *("run", "test", "sweep", "walk_forward", "actors.address", "actors.keys"),
    *(f"cluster.{key}" for key in ClusterSettings.model_fields if not key.startswith("num_")),
)


def stored_defaults(run: RunSettings) -> dict[str, Any]:
    """Returns the defaults of the run that these settings resume, here or in its mirror."""
    with contextlib.suppress(Exception):  # resuming will report a damaged run or a lost mirror
        if run.log_dir and saved_steps((directory := SavedRun(run.log_dir)).checkpoints):
            return directory.read_defaults()
        if run.mirror:
            return read_mirrored_defaults(str(run.mirror))
    return {}


def describe_model(
    config: Config, data_digest: str | None, observation_space: Space, action_space: Space
) -> dict[str, Any]:
    """Returns what `model.yaml` holds: enough to rebuild the agent, and to refuse another."""
    plain = as_stored(config)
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
        raise InputError(
            f"cannot resume {run.path}: {'; '.join(in_config or changes)}. Set "
            f"{_new_place(config)}, with run.initial_ckpt_dir to start from these weights"
        )


def check_same_start(run: SavedRun, config: Config, history: History) -> None:
    """Refuses a launch that asks for another seed or other initial weights than the run had."""
    seed, start = config.run.seed, config.run.initial_ckpt_dir
    if seed is not None and (first := history.first_seed) not in (None, seed):
        difference = f"run.seed is {seed}, but the run in {run.path} began with {first}"
        remedy = f"run.seed={first}"
    elif start and any(_is_other_start(start, each, run) for each in history.run_settings[:1]):
        difference = f"the run in {run.path} did not begin with the weights in run.initial_ckpt_dir"
        remedy = "run.initial_ckpt_dir=null"
    else:
        return
    raise InputError(
        f"{difference}. For a new run, set {_new_place(config)}. To go on with this one, "
        f"set {remedy}"
    )


def _is_other_start(start: Path | str, settings: dict[str, Any], run: SavedRun) -> bool:
    first = settings.get("initial_ckpt_dir")
    if without_secrets(str(start)) == first or Path(start).is_relative_to(run.path):
        return False
    if first is None or is_url(first):
        return True
    # If the first is gone, it may just have been moved along with the run.
    return Path(first).exists() and _identity(Path(first)) != _identity(Path(start))


def _identity(weights: Path) -> object:
    """Returns what a copy of a run's folder, or of one of its folders, has in common with it."""
    for run in (weights, weights.parent):
        with contextlib.suppress(OSError, ValueError, LookupError):
            return RunDirectory(run).read_id(), weights.relative_to(run)
    return weights.resolve()


def check_same_result(run: SavedRun, config: Config, history: History) -> None:
    """Refuses to give a finished run's result for settings that it was not trained with."""
    changes = history.changes(config, ignored=_NO_BEARING_ON_RESULT)
    asked = {key: limit for key, limit in config.run if key.startswith("max_")}
    had = [{key: each.get(key) for key in asked} for each in history.run_settings]
    if had and asked not in had:  # an earlier stage of the same run is no other experiment
        lowered = (key for key in asked if (asked[key] or math.inf) < (had[-1][key] or math.inf))
        changes += [f"run.{key} was {had[-1][key]} and is now {asked[key]}" for key in lowered]
    if changes:
        limits = " or ".join(f"run.{key}" for key, limit in asked.items() if limit)
        raise InputError(
            f"the run in {run.path} has already finished, with other settings: "
            f"{'; '.join(changes)}. To try these, set {_new_place(config)}. To train it further "
            f"with them, raise {limits}"
        )


def _new_place(config: Config) -> str:
    return "a new run.log_dir and run.mirror" if config.run.mirror else "a new run.log_dir"


def choose_seed(asked: int | None, first: int | None) -> int:
    """Returns a launch's seed. `first` is the one that the run began with, if it is resuming."""
    return next(seed for seed in (asked, first, secrets.randbits(31)) if seed is not None)


def report_lost_steps(run: RunDirectory, start_step: int) -> None:
    """Warns if earlier launches got further than the checkpoint that this one starts from."""
    reached = run.last_reported_step()
    if reached <= start_step:
        return
    if start_step:
        sequel = f"its last checkpoint is of step {start_step:,}"
    else:
        sequel = f"{run.checkpoints} holds no checkpoint. Training starts again from step 0"
    log.warning("The run had reached step {:,}, but {}", reached, sequel)


def set_earlier_run_aside(run: RunDirectory) -> None:
    """Moves away what a run with no checkpoint has left, or it would pass for the new run's."""
    until = time.strftime("until-%Y%m%d-%H%M%S")
    if saved_steps(run.best):
        aside = run.best.rename(_unused(run.path / f"best-{until}"))
        log.warning("An earlier run left no checkpoint to resume. Its best/ is now {}", aside)
    for path in (run.path / RECORD_FILE, run.attributes_path):
        path.unlink(missing_ok=True)
    if run.metrics_path.is_file() or run.episodes_path.is_file():
        (aside := _unused(run.path / f"logs-{until}")).mkdir()
        results = [run.metrics_path, run.summary_path, run.test_path, run.evaluator_path]
        results.append(run.episodes_path)
        for path in filter(Path.exists, [*results, *run.path.glob("worker_*")]):
            path.rename(aside / path.name)
        log.notice("The earlier run's metrics and results are now in {}", aside)


def _unused(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())
