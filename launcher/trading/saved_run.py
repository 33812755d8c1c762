"""Opens a saved trading run, in order to trade."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pydantic
from gymnasium import Space

import a3c
from a3c.errors import InputError, as_input_error
from a3c.runtime import import_tensorflow
from a3c.storage.saved_run import PROFILE_FILE, SavedRun, WeightsChoice
from envs.lookup import find_spec
from envs.trading.backtest.playing import Leg
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import Market, load_market
from envs.trading.env.actions import Actions
from envs.trading.settings import SAMPLING, Settings
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from launcher.domains.lookup import declared_domain, find_domain
from launcher.loading.config import load_saved_env
from launcher.runs.remote import as_local
from launcher.trading import stored_prices
from launcher.trading.arguments import is_built_directly, trading_settings
from launcher.trading.defaults import ending_in_risk
from launcher.trading.domain import TradingDomain
from launcher.trading.trial_log import PLAN_FILE

_ONLY_FOR_TRAINING = ("reward", "potential")  # which need not be unpickled to trade


@dataclass(frozen=True)
class TradingRun:
    """Holds a saved run, and the changes to its environment's arguments for one backtest."""

    run: SavedRun
    env: EnvSettings
    profile: TrainingDataProfile
    trust: bool
    changes: Mapping[str, Any]

    @classmethod
    def open(
        cls, run_dir: str | os.PathLike[str], *, trust: bool, env: EnvSettings | None = None
    ) -> Self:
        """Opens a run. A caller that has its `env` spares it from loading any Python objects."""
        run = SavedRun(as_local(run_dir))
        if (run.path / PLAN_FILE).is_file():
            raise InputError(f"{run.path} holds a series of runs. Give one, such as its last fold")
        run.check_format()
        env = _with_chosen_features(env, run) if env else _read_env(run, trust)
        return cls(run, env, _read_profile(run, env), trust, {})

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, changes=changes)

    @property
    def is_wrapped(self) -> bool:
        """Says whether code of the user's may stand between the agent and `Trading-v0`."""
        wrappers = self.env.wrappers or find_spec(self.env.id).additional_wrappers
        return bool(wrappers) or not is_built_directly(self.env.id)

    @cached_property
    def settings(self) -> Settings:
        return trading_settings(self.env, self.changes).in_one_pass()

    @cached_property
    def fits_any_universe(self) -> bool:
        return (
            self.run.read_model()["policy"].get("network") in ("trading", "portfolio")
            and not self.is_wrapped
        )

    def has_its_prices(self, market: Market) -> bool:
        """Says whether the run's own prices, as they are now, are those that it was trained on."""
        if is_built_directly(self.env.id) and not self.changes.keys() & {"data", "data_options"}:
            stored_prices.adopt(self.run, self.profile, market, self.env)
        return stored_prices.are_the_runs(self.run, self.profile, market)

    def dataset(self, market: Market) -> Dataset:
        """Returns the market as the agent was trained to see it."""
        profile = self.profile
        if self.fits_any_universe:
            profile = profile.for_universe(market.instruments)
        with as_input_error():
            Actions.of(self.settings, data := profile.dataset(market, self.settings))  # a check
        return data

    def agent(
        self, weights: WeightsChoice | None = None, spaces: tuple[Space, Space] | None = None
    ) -> "a3c.Agent":
        """Returns an agent that takes observations as they are, since `profile` scales them."""
        import_tensorflow()
        from a3c.acting.agent import Agent, load_policy

        policy = load_policy(self.run, self.run.checkpoint(weights), self.trust, spaces)
        return Agent(policy, fixed_weights=True)

    def leg(self, market: Market, weights: WeightsChoice | None = None) -> Leg:
        """Returns the agent's leg of a backtest, over the whole of the market's span."""
        self.run.checkpoint(weights)
        data = self.dataset(market)
        if self.is_wrapped:
            # A backtest draws no episodes, so do not let their settings warn or fail on its bars.
            drawing = ("episode_bars", "episode_time", *SAMPLING)
            unset = dict.fromkeys(drawing if is_built_directly(self.env.id) else ())
            env = environments.build_one(self.env.with_arguments({**self.changes, **unset}))
            spaces = env.observation_space, env.action_space
        else:
            actions = Actions(self.settings, data.groups, is_portfolio=data.is_portfolio)
            env, spaces = None, (data.observer(self.settings).space, actions.space)
        is_other_universe = data.names.tolist() != list(self.profile.columns)
        agent = self.agent(weights, spaces if is_other_universe else None)
        trained = agent.observation_space, agent.action_space
        environments.check_same_spaces(self.env.name, spaces, trained)
        return Leg(agent, data, market.span.stop, env, self.settings)


def _with_chosen_features(env: EnvSettings, run: SavedRun) -> EnvSettings:
    """Adds to a config's features those that the launcher chose for the `portfolio` network."""
    model = run.read_model()
    if model["policy"].get("network") != "portfolio":
        return env
    features = env.kwargs.get("features", model["env"]["kwargs"]["features"])
    return env.with_arguments({"features": ending_in_risk(features)})


def _read_env(run: SavedRun, trust: bool) -> EnvSettings:
    stored = run.read_model()["env"]
    env_id = stored.get("id")
    is_direct = declared_domain(env_id) and is_built_directly(env_id) and not stored.get("wrappers")
    env = load_saved_env(run, trust=trust, without=_ONLY_FOR_TRAINING if is_direct else ())
    if not isinstance(find_domain(env), TradingDomain):
        raise InputError(f"{run.path} was trained on {env.name}, and not on Trading-v0")
    return env


def _read_profile(run: SavedRun, env: EnvSettings) -> TrainingDataProfile:
    path = run.file(PROFILE_FILE)
    try:
        return TrainingDataProfile.model_validate_json(path.read_bytes())
    except (OSError, pydantic.ValidationError):
        pass  # it can be made again, for as long as the prices stay the same
    settings = trading_settings(env, {})
    with as_input_error():
        market = load_market(settings)
        if run.read_model().get("data_digest") not in (None, market.digest()):
            raise InputError(f"{path} is missing or damaged, and the run's prices have changed")
        return TrainingDataProfile.of(market, Dataset.derive(market, settings), settings)
