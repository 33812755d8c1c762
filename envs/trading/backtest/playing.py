"""Running agents over the bars, and their decisions over the same bars again."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.trading.broker.account import REFUSALS
from envs.trading.data.dataset import Dataset
from envs.trading.env.record import Record
from envs.trading.env.simulation import Simulation
from envs.trading.settings import Settings


class Agent(Protocol):
    def act(self, observation: Any) -> Any: ...

    def reset(self) -> None: ...


class Leg(NamedTuple):
    """An agent's turn at the account. Legs share their bars, but each has its own scaling."""

    agent: Agent
    data: Dataset
    stop: int  # it decides after the bars before this one


@dataclass(frozen=True)
class BacktestRun:
    settings: Settings
    data: Dataset
    decisions: np.ndarray  # [steps, 1, K]
    record: Record
    rejected_orders: int
    last_rejection: str
    policy_seconds: float

    @property
    def span(self) -> range:
        """The bars that were traded on."""
        first = int(self.data.first_bars[0])
        return range(first + 1, first + len(self.record.times))

    def replay(self, **changes: Any) -> Record:
        """The same decisions, under other settings."""
        simulation = _start(self.settings.model_copy(update=changes), self.data)
        simulation.advance(self.decisions)
        return simulation.record(*simulation.first_history())

    def audit(self) -> float:
        """The largest relative difference between our equity and the real backtrader's."""
        ours, theirs = self.record.equity, self.replay(engine="backtrader").equity
        length = max(len(ours), len(theirs))  # they differ if only one is ruined
        ours, theirs = (np.pad(each, (0, length - len(each)), "edge") for each in (ours, theirs))
        scale = np.maximum(np.abs(ours), 1e-3 * ours[0])  # ruin leaves only rounding
        return float((np.abs(ours - theirs) / scale).max())


def play(legs: Iterable[Leg], settings: Settings) -> BacktestRun:
    """One account, from the first leg's first bar to the end of its data, or to ruin."""
    settings = settings.model_copy(update={"engine": "fast"})
    legs = iter(legs)
    first = next(legs)
    simulation = _start(settings, first.data)
    _, _, accounts, positions = simulation.books
    is_ruined = accounts["terminated"]  # a view
    bar, last_bar = accounts[["bar", "last_bar"]][0].tolist()
    decisions = np.empty((last_bar - bar, 1, positions.shape[1]))
    steps, policy_seconds = 0, 0.0

    for agent, data, stop in itertools.chain([first], legs):
        observe = data.observer(settings)
        agent.reset()
        while bar < min(stop, last_bar) and not is_ruined[0]:
            observation = {key: batch[0] for key, batch in observe(accounts, positions).items()}
            started = time.perf_counter()
            action = agent.act(observation)
            policy_seconds += time.perf_counter() - started
            decisions[steps] = decision = simulation.actions.decode(action, 1)
            simulation.advance(decision)
            steps, bar = steps + 1, bar + settings.skip_frame

    rejected, reason = accounts[["rejected", "last_refusal"]][0].tolist()
    record = simulation.record(*simulation.first_history())
    return BacktestRun(
        settings, first.data, decisions[:steps], record, rejected, REFUSALS[reason], policy_seconds
    )


def _start(settings: Settings, data: Dataset) -> Simulation:
    simulation = Simulation(settings, 1, data)
    simulation.restart(np.zeros(1, int), np.random.default_rng(0))  # there is one episode to draw
    return simulation
