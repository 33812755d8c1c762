"""What the launcher has to know about `Trading-v0`.

Its modules are imported only for a trading run, since pandas and numba are slow to load.
"""

import contextlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from a3c.errors import InputError
from a3c.storage.checkpoints import saved_steps
from a3c.storage.saved_run import SavedRun
from envs.lookup import find_spec
from launcher.config.schema import Config, EnvSettings
from launcher.runs.remote import as_local

if TYPE_CHECKING:
    from envs.trading.backtest.fingerprint import Fingerprint
    from envs.trading.data.market import Market

TRAINING_FILE = "training.json"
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
    if not isinstance(env, dict) or not (spec := trading_spec(env.get("id"))):
        return
    _settle(env, "kwargs", {"split": "train"} | spec.kwargs, base)
    if isinstance(config.get("evaluation"), dict):
        _settle(config["evaluation"], "env_kwargs", {"split": "validation"}, base)


@contextlib.contextmanager
def prepared(config: Config) -> Iterator[PreparedEnv]:
    """Parses the data once, for all the processes to share. Other environments need nothing."""
    env = config.env
    judged = env.with_arguments(config.evaluation.env_kwargs) if config.evaluation else None
    if not trading_spec(env.id):
        yield PreparedEnv(env, env, judged)
        return
    from envs.trading.backtest.training_data import TrainingDataProfile
    from envs.trading.data.dataset import Dataset
    from envs.trading.data.market import load_market
    from envs.trading.settings import Settings

    with tempfile.TemporaryDirectory(prefix="a3c-lab-") as scratch:
        with as_input_error("env.kwargs"):
            settings = Settings.parse(env.kwargs)
            market = load_market(settings)
            dataset = Dataset.derive(market, settings)
        training = TrainingDataProfile.of(market, dataset, settings).inheriting(
            _seen_before(config)
        )
        shared = dataset.share(Path(scratch, "training"))
        if judged and config.evaluation:
            with as_input_error("evaluation.env_kwargs"):
                other = Settings.parse(judged.kwargs)
                is_same = not config.evaluation.env_kwargs.keys() & _SOURCE_ARGUMENTS
                validation = market.split(other) if is_same else load_market(other)
                dataset = training.dataset(validation, other)
            training = training.validated_on(validation)
            judged = judged.with_arguments({"data": dataset.share(Path(scratch, "evaluation"))})
            del validation
        digest = market.digest()
        stored, files = _for_the_run_directory(env, market, digest, config.run.log_dir)
        files[TRAINING_FILE] = training.model_dump_json().encode()
        del market, dataset
        yield PreparedEnv(stored, env.with_arguments({"data": shared}), judged, digest, files)


def _seen_before(config: Config) -> list["Fingerprint"]:
    """By the weights of a warm start, whose run may be gone by the time that this one resumes."""
    from envs.trading.backtest.training_data import TrainingDataProfile

    def read(directory: Path) -> TrainingDataProfile:
        return TrainingDataProfile.model_validate_json((directory / TRAINING_FILE).read_bytes())

    own, start = config.run.log_dir, config.run.initial_ckpt_dir
    with contextlib.suppress(OSError, ValueError):
        if own and saved_steps(SavedRun(own).checkpoints):
            return read(own).inherited
        if start:
            start = as_local(start)
            return [
                prices for _, prices in read(start.parent if saved_steps(start) else start).seen
            ]
    return []


def _for_the_run_directory(
    env: EnvSettings, market: "Market", digest: str, log_dir: Path | None
) -> tuple[EnvSettings, dict[str, bytes]]:
    """Frames become files of the run, which are named so that they move with it."""
    if "data" not in env.kwargs:
        return env, {}
    data = env.kwargs["data"]
    if all(isinstance(source, str) for source in sources(data)):
        data = _map_sources(lambda s: Path(s).name if Path(s).parent == log_dir else s, data)
        return env.with_arguments({"data": data}), {}
    names = {
        name: f"data-{digest[:16]}{f'-{index}' * bool(name)}.csv"
        for index, name in enumerate(market.instruments)
    }
    files = {names[name]: own.to_csv().encode() for name, own in market.instruments.items()}
    data = names if isinstance(data, Mapping) else next(iter(files))
    return env.with_arguments({"data": data, "data_options": {}}), files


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
            arguments["data"] = absolute(arguments["data"], base)
        for name, value in defaults.items():
            arguments.setdefault(name, value)


@contextlib.contextmanager
def as_input_error(key: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{key}: {error}" if key else str(error)) from None


def trading_spec(env_id: Any) -> EnvSpec | None:
    """By whatever name: our id, the class, or a user's own id with arguments registered."""
    try:
        spec = find_spec(env_id)
    except Exception:  # the config's check reports it
        return None
    creator = spec.entry_point or spec.vector_entry_point
    module = creator.partition(":")[0] if isinstance(creator, str) else inspect.getmodule(creator)
    return spec if getattr(module, "__name__", module) == "envs.trading.env" else None


def absolute(data: Any, base: Path) -> Any:
    from envs.trading.generators import GENERATORS

    def resolve(source: Any) -> Any:
        if isinstance(source, str | os.PathLike) and source not in GENERATORS:
            return os.path.normpath(base.absolute() / Path(source).expanduser())
        return source

    return _map_sources(resolve, data)


def sources(data: Any) -> list[Any]:
    """Each path, frame or generator's name in a `data` argument."""
    found: list[Any] = []
    _map_sources(found.append, data)
    return found


def _map_sources(function: Callable[[Any], Any], data: Any) -> Any:
    if isinstance(data, Mapping):
        return {name: _map_sources(function, part) for name, part in data.items()}
    if isinstance(data, list | tuple):
        return [_map_sources(function, part) for part in data]
    return function(data)
