"""Defines the trading domain, which loads the prices once and keeps training off the test bars."""

import contextlib
import ctypes
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from a3c.errors import InputError, as_input_error
from a3c.rollout import Episode
from a3c.storage.checkpoints import saved_steps
from a3c.storage.saved_run import PROFILE_FILE, SavedRun
from envs.lookup import find_spec
from envs.trading.backtest.fingerprint import Fingerprint
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.dataset import Dataset, SharedDataset
from envs.trading.data.market import Market, load_market
from envs.trading.env.actions import Actions
from envs.trading.settings import SAMPLING, Settings
from launcher.cluster.cleanup import scratch_directory
from launcher.config.schema import Config, EnvSettings
from launcher.domains.base import Disqualified, Domain, Locate, PreparedData
from launcher.runs.remote import as_local
from launcher.trading import arguments, defaults, stored_prices
from launcher.trading.arguments import is_built_directly, trading_settings
from launcher.trading.ruin import RUINED, RecordRuin

_SOURCE_ARGUMENTS = {"data", "data_options", "timezone", "universe"}
_ONLY_EPISODES = {"split", "episode_bars", "episode_time", *SAMPLING}
_SPLIT_NAMES = {
    "train": "the training split",
    "validation": "the validation split",
    "test": "the test split",
    None: "all the bars",
}


class TradingDomain(Domain):
    """Trains on the training split, evaluates on validation, and records which bars were seen."""

    name = "trading"
    next_command = "backtest {run}"

    def resolve(self, config: dict[str, Any], locate: Locate) -> None:
        if not is_built_directly(env_id := config["env"]["id"]):
            return  # the arguments are those of the user's own code, and may mean anything
        is_direct = isinstance(t := config.get("trainer"), dict) and t.get("algorithm") == "direct"
        for_direct = {"actions": "continuous", "window": 2} if is_direct else {}
        sections: dict[tuple[str, str], dict[str, Any]] = {
            ("env", "kwargs"): {"split": "train"} | for_direct | find_spec(env_id).kwargs,
            ("evaluation", "env_kwargs"): {"split": "validation"},
        }
        for (name, key), own in sections.items():
            section = config.get(name)
            if isinstance(section, dict) and isinstance(given := section.get(key) or {}, dict):
                if "data" in given:
                    at = f"{name}.{key}.data"
                    given["data"] = arguments.with_absolute_paths(given["data"], locate, at)
                if "data_options" in given:
                    options, at = given["data_options"], f"{name}.{key}.data_options"
                    given["data_options"] = arguments.with_absolute_joins(options, locate, at)
                section[key] = own | given

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        if not is_built_directly(config.env.id):
            if defaults.is_direct(config):
                raise InputError("direct cannot model your own code. Set trainer.algorithm to ppo")
            yield _prepare_for_users_code(config)
            return
        with scratch_directory() as scratch:
            prepared = _share_prices(config, scratch)
            _return_freed_memory()
            yield prepared

    def wrap_for_evaluation(self, env: VectorEnv, opponent: Any = None) -> VectorEnv:
        return RecordRuin(super().wrap_for_evaluation(env, opponent))

    @contextlib.contextmanager
    def prepare_evaluation(
        self, run: SavedRun, env: EnvSettings, overridden: Collection[str]
    ) -> Iterator[tuple[EnvSettings, str | None]]:
        """Chooses the validation split, and shows it as the agent was trained to see prices."""
        changed = {key.split(".")[2] for key in overridden if key.startswith("env.kwargs.")}
        changed |= set(env.kwargs) if "env.kwargs" in overridden else set()
        settings = trading_settings(env, {}, "env.kwargs")
        for name, reason in settings.without_effect().items():
            if name in changed:
                warnings.warn(f"{name} has no effect: {reason}", stacklevel=1)
        with as_input_error("env.kwargs"):
            market = load_market(settings)
        if "split" not in changed and ("split" in env.kwargs or _takes_split(env)):
            validation = defaults.validation_arguments(market, settings) or {}
            kept = validation.keys() - changed if is_built_directly(env.id) else {"split"}
            env = env.with_arguments({key: validation[key] for key in kept & validation.keys()})
            market = market.split(settings := trading_settings(env, {}, "env.kwargs"))
        if settings.split == "test" or changed & {"data", "splits", "period"}:
            warnings.warn("On unseen bars, use backtest, which counts its looks", stacklevel=1)
        bars = _SPLIT_NAMES[settings.split]
        if not (is_built_directly(env.id) and (profile := _read_profile(run.path))):
            yield env, bars
            return
        if not changed & {"data", "data_options"}:
            stored_prices.adopt(run, profile, market, env)
        with as_input_error("env.kwargs"):
            dataset = profile.dataset(market, settings)
        with scratch_directory() as scratch:
            yield env.with_arguments({"data": _share(dataset, scratch / "evaluation")}), bars

    def score_episodes(self, episodes: Sequence[Episode]) -> float:
        score = super().score_episodes(episodes)
        return Disqualified(score) if any(one.metrics.get(RUINED) for one in episodes) else score


def _takes_split(env: EnvSettings) -> bool:
    """Says whether a user's code, which chose a split for itself, can be given another."""
    with contextlib.suppress(InputError):
        return bool(trading_settings(env, {"split": "validation"}))
    return False


def _share_prices(config: Config, scratch: Path) -> PreparedData:
    """Parses the prices once, into arrays that every process maps into its memory."""
    own_settings = trading_settings(config.env, {}, "env.kwargs")
    own_settings.warn_of_ignored()
    with as_input_error("env.kwargs"):
        market = load_market(own_settings)
    if defaults.is_direct(config):
        config = defaults.with_direct_features(config, market, own_settings)
        own_settings = trading_settings(config.env, {}, "env.kwargs")
    dataset, profile = _derive(config, market, own_settings)
    config = defaults.with_learning_defaults(config, market, own_settings)
    for_training: dict[str, Any] = {"data": _share(dataset, scratch / "training")}
    for_evaluation = {}
    if own_settings.reward == "shaped" and "shaping_discount" not in config.env.kwargs:
        for_training["shaping_discount"] = config.trainer.discount  # or shaping moves the optimum
    if config.evaluation:
        changes, key = config.evaluation.env_kwargs, "evaluation.env_kwargs"
        settings = trading_settings(config.env, changes, key)
        with as_input_error(key):
            has_own_prices = changes.keys() & _SOURCE_ARGUMENTS
            validation = load_market(settings) if has_own_prices else market.split(settings)
            if changes.keys() <= _ONLY_EPISODES:  # which leave the features as they are
                dataset = dataset.over(validation, settings)
            else:
                dataset = profile.dataset(validation, settings)
        profile = profile.validated_on(validation)
        for_evaluation["data"] = _share(dataset, scratch / "evaluation", for_training["data"])
    digest = market.digest()
    stored, files = stored_prices.as_stored(config.env, digest, config.run.log_dir)
    files[PROFILE_FILE] = profile.model_dump_json().encode()
    return PreparedData(for_training, for_evaluation, stored, files, digest, config=config)


def _return_freed_memory() -> None:
    """Has glibc give back the parsed tables' memory, which is 200 MB for 500 instruments."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _share(dataset: Dataset, directory: Path, like: SharedDataset | None = None) -> SharedDataset:
    with as_input_error(f"cannot write to {directory} (TMPDIR needs room for the prices)", OSError):
        return dataset.share(directory, like)


def _prepare_for_users_code(config: Config) -> PreparedData:
    """Passes the splits to a user's class or function, which reads the prices for itself."""
    env, split, validation = config.env, {}, {}
    settings = trading_settings(env, {})
    if "split" not in settings.model_fields_set:
        try:
            settings = trading_settings(env, split := {"split": "train"})
        except InputError as error:
            raise InputError(
                f"{error}. Otherwise it would train on all its data, the test split too. If that "
                "is meant, give its Trading-v0 split=None"
            ) from None
    settings.warn_of_ignored()
    with as_input_error("env.kwargs"):
        market = load_market(settings)
    _, profile = _derive(config, market, settings)
    if config.evaluation:
        changes = {"split": "validation"} | config.evaluation.env_kwargs
        try:
            profile = profile.validated_on(load_market(trading_settings(env, changes)))
            validation = changes
        except ValueError as error:
            warnings.warn(f"The evaluation has no validation split: {error}", stacklevel=1)
    files = {PROFILE_FILE: profile.model_dump_json().encode()}
    return PreparedData(split, split | validation, split, files)


def _derive(
    config: Config, market: Market, settings: Settings
) -> tuple[Dataset, TrainingDataProfile]:
    is_resuming = _is_resuming(config)
    with as_input_error("env.kwargs"):
        Actions.of(settings, dataset := Dataset.derive(market, settings))  # which checks the limits
    stored = _read_profile(config.run.log_dir) if is_resuming else None
    if stored and config.run.log_dir and is_built_directly(config.env.id):
        stored_prices.adopt(SavedRun(config.run.log_dir), stored, market, config.env)
    # The run that gave the initial weights may be gone when this one resumes.
    inherited = stored.inherited if stored else [] if is_resuming else _seen_by_warm_start(config)
    return dataset, TrainingDataProfile.of(market, dataset, settings).inheriting(inherited)


def _is_resuming(config: Config) -> bool:
    with contextlib.suppress(OSError):
        return bool(config.run.log_dir and saved_steps(SavedRun(config.run.log_dir).checkpoints))
    return False


def _read_profile(directory: Path | None) -> TrainingDataProfile | None:
    with contextlib.suppress(OSError, ValueError):
        if directory:
            return TrainingDataProfile.model_validate(SavedRun(directory).read_data_profile())
    return None


def _seen_by_warm_start(config: Config) -> list[Fingerprint]:
    """Lists the prices that the initial weights saw."""
    with contextlib.suppress(OSError, ValueError):
        if config.run.initial_ckpt_dir:
            start = as_local(config.run.initial_ckpt_dir)
            if earlier := _read_profile(start.parent if saved_steps(start) else start):
                return [prices for _, prices in earlier.seen]
    return []
