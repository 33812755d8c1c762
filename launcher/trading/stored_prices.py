"""Keeps track of the prices that a run was trained on."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from a3c.storage.files import write_atomically
from a3c.storage.saved_run import SavedRun
from a3c.storage.yaml import format_yaml
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.market import Market
from envs.trading.data.sources import frame_as_csv
from launcher.config.schema import EnvSettings
from launcher.trading import arguments

_COPY = re.compile(r"data-[\w-]+\.csv")


def as_stored(
    env: EnvSettings, digest: str, log_dir: Path | None
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Returns the arguments that name prices as a run stores them, and the files that it keeps.

    Frames become files of the run. Its own files have bare names, so that they move with it.
    """
    files: dict[str, bytes] = {}

    def stored(_: str, source: Any) -> Any:
        if isinstance(source, pd.DataFrame | pd.Series):
            files[name := f"data-{digest[:16]}-{len(files)}.csv"] = frame_as_csv(source)
            return name
        return Path(source).name if Path(source).parent == log_dir else source

    mappers = {"data": arguments.map_sources, "data_options": arguments.map_joined_sources}
    given = [name for name in mappers if name in env.kwargs]
    return {name: mappers[name](stored, env.kwargs[name]) for name in given}, files


def is_copy(source: Any) -> bool:
    """Says whether a source is a run's own copy of a frame."""
    return isinstance(source, str | os.PathLike) and bool(_COPY.fullmatch(Path(source).name))


def are_the_runs(run: SavedRun, profile: TrainingDataProfile, market: Market) -> bool:
    """Says whether these are the prices that the run was trained on.

    Without a digest, they are known by the returns of the training bars.
    """
    if digest := run.read_model().get("data_digest"):
        return bool(digest == market.digest())
    return profile.trained_on.is_in(market, range(len(market.times)))


def adopt(run: SavedRun, profile: TrainingDataProfile, market: Market, env: EnvSettings) -> None:
    """Records the digest of the prices that `env` names, in a run of theirs that has none."""
    model, sources = run.read_model(), arguments.sources(env.kwargs.get("data"))
    # A copy cannot change, and the frame that it was made from may yet be given again.
    has_copy = any(map(is_copy, sources))
    if not (model.get("data_digest") or has_copy) and are_the_runs(run, profile, market):
        with contextlib.suppress(OSError):
            model["data_digest"] = market.digest()
            write_atomically(run.model_path, format_yaml(model).encode())
