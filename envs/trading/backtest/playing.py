"""Runs agents over the bars, and replays their decisions over the same bars."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.trading.broker.account import REFUSALS
from envs.trading.data.dataset import Dataset
from envs.trading.env.record import Record
from envs.trading.env.simulation import Simulation
from envs.trading.settings import Settings


class Agent(Protocol):
    """Chooses an action for each observation."""

    def act(self, observation: Any) -> Any: ...

    def reset(self) -> None: ...


class Leg(NamedTuple):
    """Holds one agent's part of a backtest. Legs share their bars, but each has its own scaling."""

    agent: Agent
    data: Dataset
    stop: int  # it decides after the bars before this one
    env: Any = None  # a user's wrappers around `Trading-v0`, through which the agent acts


@dataclass(frozen=True)
class BacktestRun:
    """Holds the decisions and the record of one pass over the bars."""

    settings: Settings
    data: Dataset
    decisions: np.ndarray  # [steps, 1, K]
    record: Record
    rejected_orders: int
    last_rejection: str
    policy_seconds: float

    @property
    def span(self) -> range:
        """Returns the bars that were traded on."""
        first = int(self.data.first_bars[0])
        return range(first + 1, first + len(self.record.times))

    def replay(self, **changes: Any) -> Record:
        """Replays the same decisions under other settings."""
        simulation = _start(self.settings.model_copy(update=changes), self.data)
        simulation.advance(self.decisions)
        return simulation.record(*simulation.first_history())

    def audit(self) -> float:
        """Returns the largest relative difference between our equity and the real backtrader's."""
        ours, theirs = self.record.equity, self.replay(engine="backtrader").equity
        length = max(len(ours), len(theirs))  # they differ if only one is ruined
        ours, theirs = (np.pad(each, (0, length - len(each)), "edge") for each in (ours, theirs))
        scale = np.maximum(np.abs(ours), 1e-3 * ours[0])  # ruin leaves only rounding
        return float((np.abs(ours - theirs) / scale).max())


def play(legs: Iterable[Leg], settings: Settings) -> BacktestRun:
    """Trades one account from the first leg's first bar to the end of its data, or to ruin."""
    settings = settings.model_copy(update={"engine": "fast"})
    legs = iter(legs)
    first = next(legs)
    simulation = _start(settings, first.data)
    simulation.decisions, policy_seconds = bytearray(), 0.0
    accounts = simulation.books.accounts
    bar, is_ruined = accounts["bar"], accounts["terminated"]  # views

    for agent, data, stop, env in itertools.chain([first], legs):
        simulation.observer, stop = data.observer(settings), min(stop, accounts["last_bar"][0])
        agent.reset()
        with _stepping(simulation, env) as (observation, step):
            while bar[0] < stop and not is_ruined[0]:
                started = time.perf_counter()
                action = agent.act(observation)
                policy_seconds += time.perf_counter() - started
                observation = step(action)

    decisions = np.frombuffer(simulation.decisions).reshape(-1, 1, len(first.data.names))
    rejected, reason = accounts[["rejected", "last_refusal"]][0].tolist()
    record = simulation.record(*simulation.first_history())
    return BacktestRun(
        settings, first.data, decisions, record, rejected, REFUSALS[reason], policy_seconds
    )


@contextlib.contextmanager
def _stepping(simulation: Simulation, env: Any) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    """Yields the first observation, and a function from an action to the next observation."""
    if env is not None:
        env.unwrapped.join_backtest(simulation)
        with env:  # a wrapper's own time limit is passed over, as the other limits of training are
            yield env.reset(seed=0)[0], lambda action: env.step(action)[0]
        return

    def observe() -> Any:
        return {key: batch[0] for key, batch in simulation.observe().items()}

    def step(action: Any) -> Any:
        simulation.advance(simulation.actions.decode(action, 1))
        return observe()

    yield observe(), step


def _start(settings: Settings, data: Dataset) -> Simulation:
    simulation = Simulation(settings, 1, data)
    simulation.restart(np.zeros(1, int), np.random.default_rng(0))  # there is one episode to draw
    return simulation
