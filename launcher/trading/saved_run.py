"""A saved run on `Trading-v0`, opened in order to trade."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pydantic

import a3c
from a3c.errors import InputError
from a3c.storage import python_objects
from a3c.storage.saved_run import SavedRun, WeightsChoice
from envs.trading.backtest.playing import Leg
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import Market, load_market
from envs.trading.env.actions import Actions
from envs.trading.settings import Settings
from launcher.domains import environments
from launcher.runs.remote import as_local
from launcher.trading import domain

_ONLY_FOR_TRAINING = ("reward", "potential")  # which need not be unpickled to trade


@dataclass(frozen=True)
class TradingRun:
    run: SavedRun
    arguments: dict[str, Any]
    training: TrainingDataProfile
    trust: bool

    @classmethod
    def open(
        cls,
        run_dir: str | os.PathLike[str],
        *,
        trust: bool,
        arguments: Mapping[str, Any] | None = None,
    ) -> Self:
        """A caller that has the run's `arguments` spares it from loading their Python objects."""
        run = SavedRun(as_local(run_dir))
        run.check_format()
        arguments = dict(_read_arguments(run, trust) if arguments is None else arguments)
        return cls(run, arguments, _read_training(run, arguments), trust)

    def settings(self, changes: Mapping[str, Any]) -> Settings:
        with domain.as_input_error():
            return Settings.parse(self.arguments | dict(changes)).in_one_pass()

    def agent(self, weights: WeightsChoice | None = None) -> "a3c.Agent":
        return a3c.load_agent(self.run.path, weights=weights, trust=self.trust)

    def leg(self, market: Market, settings: Settings, weights: WeightsChoice | None = None) -> Leg:
        """The agent's turn over the whole of the market's span."""
        self.run.checkpoint(weights)
        with domain.as_input_error():
            data = self.training.dataset(market, settings)
        agent = self.agent(weights)
        actions = Actions(settings, len(data.names), is_portfolio=data.is_portfolio)
        environments.check_same_spaces(
            "Trading-v0",
            (data.observer(settings).space, actions.space),
            (agent.observation_space, agent.action_space),
        )
        return Leg(agent, data, market.span.stop)


def _read_arguments(run: SavedRun, trust: bool) -> dict[str, Any]:
    stored = run.read_model()["env"]
    if not domain.trading_spec(stored.get("id")):
        raise InputError(f"{run.path} was trained on {stored.get('id')}, and not on Trading-v0")
    kept = {k: v for k, v in stored.get("kwargs", {}).items() if k not in _ONLY_FOR_TRAINING}
    section = python_objects.from_plain(
        stored | {"kwargs": kept}, "env", pickle_path=run.objects_path, trust=trust
    )
    domain.settle_arguments({"env": section}, run.path)
    return section["kwargs"]


def _read_training(run: SavedRun, arguments: dict[str, Any]) -> TrainingDataProfile:
    path = run.path / domain.TRAINING_FILE
    try:
        return TrainingDataProfile.model_validate_json(path.read_bytes())
    except (OSError, pydantic.ValidationError):
        pass  # it can be made again, for as long as the prices stay the same
    with domain.as_input_error():
        settings = Settings.parse(arguments)
        market = load_market(settings)
        if market.digest() != run.read_model().get("data_digest"):
            raise InputError(f"{path} is missing or damaged, and the run's prices have changed")
        return TrainingDataProfile.of(market, Dataset.derive(market, settings), settings)
