"""What the launcher has to know about `Trading-v0`.

Its modules are imported only for a trading run, since pandas and numba are slow to load.
"""

import contextlib
import inspect
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from a3c.errors import InputError
from envs.lookup import find_spec
from launcher.config import Config, EnvSettings

_SOURCE_ARGUMENTS = {"data", "data_options", "timezone"}


@dataclass(frozen=True)
class PreparedEnv:
    stored: EnvSettings  # as the run directory records it
    for_workers: EnvSettings
    for_evaluator: EnvSettings | None
    data_digest: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # for the run directory to keep


def settle_arguments(config: dict[str, Any], base: Path) -> None:
    """Makes data paths absolute, and keeps training and its evaluation off the test data."""
    env = config.get("env")
    if not isinstance(env, dict) or not (spec := _trading_spec(env.get("id"))):
        return
    _settle(env, "kwargs", {"split": "train"} | spec.kwargs, base)
    if isinstance(config.get("evaluation"), dict):
        _settle(config["evaluation"], "env_kwargs", {"split": "validation"}, base)


@contextlib.contextmanager
def prepared(config: Config) -> Iterator[PreparedEnv]:
    """Parses the data once, for all the processes to share. Other environments need nothing."""
    env = config.env
    judged = env.with_arguments(config.evaluation.env_kwargs) if config.evaluation else None
    if not _trading_spec(env.id):
        yield PreparedEnv(env, env, judged)
        return
    from envs.trading.dataset import Dataset
    from envs.trading.market import load_market
    from envs.trading.settings import Settings

    with tempfile.TemporaryDirectory(prefix="a3c-lab-") as scratch:
        with _as_input_error("env.kwargs"):
            settings = Settings.parse(env.kwargs)
            market = load_market(settings)
            shared = Dataset.derive(market, settings).share(Path(scratch, "training"))
        if judged and config.evaluation:
            with _as_input_error("evaluation.env_kwargs"):
                other = Settings.parse(judged.kwargs)
                is_same = not config.evaluation.env_kwargs.keys() & _SOURCE_ARGUMENTS
                dataset = Dataset.derive(
                    market.split(other) if is_same else load_market(other), other
                )
            judged = judged.with_arguments({"data": dataset.share(Path(scratch, "evaluation"))})
            del dataset
        digest, files, stored = market.digest(), {}, env
        if _is_in_memory(settings.data):
            name = f"data-{digest[:16]}.csv"
            files[name] = market.to_csv().encode()
            stored = env.with_arguments({"data": name, "data_options": {}})
        elif isinstance(settings.data, str) and Path(settings.data).parent == config.run.log_dir:
            stored = env.with_arguments({"data": Path(settings.data).name})  # moves with the run
        del market
        yield PreparedEnv(stored, env.with_arguments({"data": shared}), judged, digest, files)


def check_split_is_chosen(env: VectorEnv, name: str) -> None:
    """Inside a user's own class or function, the launcher cannot choose it for them."""
    batch: Any = env.unwrapped
    inner = batch.envs[0].unwrapped if isinstance(batch, SyncVectorEnv) else batch
    if not getattr(inner, "has_chosen_split", True):
        raise InputError(
            f"{name} would train on all its data, the test split too. Give its Trading-v0 "
            'split="train", or split=None if that is meant'
        )


def _settle(section: dict[str, Any], key: str, defaults: dict[str, Any], base: Path) -> None:
    if section.get(key) is None:
        section[key] = {}
    if isinstance(arguments := section[key], dict):
        if "data" in arguments:
            arguments["data"] = _absolute(arguments["data"], base)
        for name, value in defaults.items():
            arguments.setdefault(name, value)


@contextlib.contextmanager
def _as_input_error(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None


def _trading_spec(env_id: Any) -> EnvSpec | None:
    """By whatever name: our id, the class, or a user's own id with arguments registered."""
    try:
        spec = find_spec(env_id)
    except Exception:  # the config's check reports it
        return None
    creator = spec.entry_point or spec.vector_entry_point
    module = creator.partition(":")[0] if isinstance(creator, str) else inspect.getmodule(creator)
    return spec if getattr(module, "__name__", module) == "envs.trading.env" else None


def _is_in_memory(data: Any) -> bool:
    return any(map(_is_in_memory, data)) if isinstance(data, list) else not isinstance(data, str)


def _absolute(data: Any, base: Path) -> Any:
    from envs.trading.generators import GENERATORS

    if isinstance(data, list | tuple):
        return [_absolute(part, base) for part in data]
    if isinstance(data, str | os.PathLike) and data not in GENERATORS:
        return os.path.normpath(base.absolute() / Path(data).expanduser())
    return data
