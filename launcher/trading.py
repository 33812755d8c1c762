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

from a3c.errors import InputError
from envs.lookup import find_spec
from launcher.config import EnvSettings


@dataclass(frozen=True)
class PreparedEnv:
    stored: EnvSettings  # as the run directory records it
    for_workers: EnvSettings
    data_digest: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # for the run directory to keep


def settle_arguments(env: Any, base: Path) -> None:
    """In a config's `env` section, makes data paths absolute and keeps training off test data."""
    if not isinstance(env, dict) or not (spec := _trading_spec(env.get("id"))):
        return
    if env.get("kwargs") is None:
        env["kwargs"] = {}
    if isinstance(arguments := env["kwargs"], dict):
        if "data" in arguments:
            arguments["data"] = _absolute(arguments["data"], base)
        for name, value in ({"split": "train"} | spec.kwargs).items():
            arguments.setdefault(name, value)


@contextlib.contextmanager
def prepared(env: EnvSettings, log_dir: Path | None) -> Iterator[PreparedEnv]:
    """Parses the data once, for all the workers to share. Other environments need nothing."""
    if not _trading_spec(env.id):
        yield PreparedEnv(env, env)
        return
    from envs.trading.dataset import Dataset
    from envs.trading.market import load_market
    from envs.trading.settings import Settings

    with tempfile.TemporaryDirectory(prefix="a3c-lab-") as scratch:
        try:
            settings = Settings.parse(env.kwargs)
            market = load_market(settings)
            shared = Dataset.derive(market, settings).share(Path(scratch))
        except ValueError as error:
            raise InputError(f"env.kwargs: {error}") from None
        digest, files, stored = market.digest(), {}, env
        if _is_in_memory(settings.data):
            name = f"data-{digest[:16]}.csv"
            files[name] = market.to_csv().encode()
            stored = _with_arguments(env, data=name, data_options={})
        elif isinstance(settings.data, str) and Path(settings.data).parent == log_dir:
            stored = _with_arguments(env, data=Path(settings.data).name)  # moves with the run
        del market
        yield PreparedEnv(stored, _with_arguments(env, data=shared), digest, files)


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


def _with_arguments(env: EnvSettings, **changes: Any) -> EnvSettings:
    return env.model_copy(update={"kwargs": env.kwargs | changes})


def _absolute(data: Any, base: Path) -> Any:
    from envs.trading.generators import GENERATORS

    if isinstance(data, list | tuple):
        return [_absolute(part, base) for part in data]
    if isinstance(data, str | os.PathLike) and data not in GENERATORS:
        return os.path.normpath(base.absolute() / Path(data).expanduser())
    return data
