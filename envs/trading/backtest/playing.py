"""Runs agents over the bars, and replays their decisions over the same bars."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from envs.trading.broker.orders import REFUSALS
from envs.trading.data.dataset import Dataset
from envs.trading.env.actions import Actions
from envs.trading.env.record import Record
from envs.trading.env.simulation import Simulation
from envs.trading.settings import OrderSize, Settings

_MOST_AUDITED_FILLS = 100_000  # of a portfolio
_AUDIT_PARTS = 50  # between which it shows its progress
_EVERY_SECS = 5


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
    settings: Settings | None = None  # of its observations, if they differ from the account's


@dataclass(frozen=True)
class BacktestRun:
    """Holds the decisions and the record of one pass over the bars."""

    settings: Settings
    data: Dataset
    decisions: np.ndarray  # [steps, 1, K]
    record: Record
    rejected_orders: int
    last_rejection: str
    capped_orders: int  # by `max_volume_share`
    policy_seconds: float
    members: tuple["BacktestRun", ...] = ()  # whose mean position this is

    @property
    def agent_settings(self) -> Settings:
        """Returns the settings under which the agent, or the first of the members, acted."""
        return self.members[0].settings if self.members else self.settings

    @property
    def span(self) -> range:
        """Returns the bars that were traded on."""
        first = int(self.data.first_bars[0])
        return range(first + 1, first + len(self.record.times))

    @cached_property
    def audited_bars(self) -> int:
        """Returns how many bars the audit covers, since backtrader is slow over many orders."""
        fills = np.count_nonzero(self.record.column("order_size"), axis=1)[1:].cumsum()
        most = _MOST_AUDITED_FILLS if self.record.is_portfolio else np.inf
        return max(1, int(np.searchsorted(fills, most, side="right")))

    def trusting(self, names: Iterable[str]) -> Self:
        """Returns the same run, with the user's word for these features too."""
        trusted = list(dict.fromkeys([*self.settings.trusted_features, *names]))
        return replace(
            self, settings=self.settings.model_copy(update={"trusted_features": trusted})
        )

    def replay(self, **changes: Any) -> Record:
        """Replays the same decisions under other settings."""
        return trade(self.decisions, self.settings.model_copy(update=changes), self.data).record

    def audit(self) -> float:
        """Returns the largest relative difference between our equity and the real backtrader's."""
        simulation = start(self.settings.model_copy(update={"engine": "backtrader"}), self.data)
        account, skip = simulation.books.accounts[0], self.settings.skip_frame
        decisions = self.decisions[: -(-self.audited_bars // skip)]
        progress = _Progress("Auditing on backtrader", self.audited_bars)
        for part in np.array_split(decisions, min(len(decisions), _AUDIT_PARTS)):
            if not account["terminated"]:
                simulation.advance(part)
                progress.update(account["bar"] - account["first_bar"])
        curves = self.record.equity, simulation.first_history()[1][:, 0, 0]
        length = self.audited_bars + 1  # one is shorter if only it is ruined
        ours, theirs = (np.pad(one, (0, length), "edge")[:length] for one in curves)
        scale = np.maximum(np.abs(ours), 1e-3 * ours[0])  # ruin leaves only rounding
        return float((np.abs(ours - theirs) / scale).max())


def play(legs: Iterable[Leg], settings: Settings, task: str = "Backtesting") -> BacktestRun:
    """Trades one account from the first leg's first bar to the end of its data, or to ruin."""
    settings = settings.model_copy(update={"engine": "fast"})
    legs = iter(legs)
    first = next(legs)
    simulation = start(settings, first.data)
    simulation.decisions, policy_seconds = bytearray(), 0.0
    accounts, first_bar = simulation.books.accounts, int(first.data.first_bars[0])
    bar, is_ruined = accounts["bar"], accounts["terminated"]  # views
    progress = _Progress(task, int(accounts["last_bar"][0]) - first_bar)

    doubts: list[list[str]] = []
    for agent, data, stop, env, own in itertools.chain([first], legs):
        doubts += data.doubts.tolist()
        simulation.observer = data.observer(own or settings)
        stop = min(stop, accounts["last_bar"][0])
        agent.reset()
        with _stepping(simulation, env) as (observation, step):
            while bar[0] < stop and not is_ruined[0]:
                started = time.perf_counter()
                action = agent.act(observation)
                policy_seconds += time.perf_counter() - started
                observation = step(action)
                progress.update(bar[0] - first_bar)

    decisions = np.frombuffer(simulation.decisions).reshape(-1, 1, len(first.data.names))
    played = _ended(simulation, settings, decisions, policy_seconds)
    return replace(played, data=first.data.doubting(doubts))


def trade(
    decisions: np.ndarray, settings: Settings, data: Dataset, policy_seconds: float = 0.0
) -> BacktestRun:
    """Trades one account through [steps, 1, K] decoded actions, of which NaN is none."""
    settings = settings.model_copy(update={"engine": "fast"})
    simulation = start(settings, data)
    simulation.advance(decisions := np.ascontiguousarray(decisions))
    return _ended(simulation, settings, decisions, policy_seconds)


def decode_weights(
    weights: np.ndarray, settings: Settings, data: Dataset, steps: np.ndarray
) -> np.ndarray:
    """Returns the [steps, 1, K] targets that the limits leave of [steps, K] shares of equity.

    A row of NaN gives no order, unless `rebalance` says to restore the weights before it.
    """
    size = OrderSize(settings.leverage, is_share=True, is_limit=False)
    whole = settings.model_copy(update={"actions": "continuous", "order_size": size})
    standing = pd.DataFrame(weights).ffill().fillna(0).to_numpy() / size.amount
    standing /= np.abs(standing).max(axis=1, keepdims=True).clip(1)  # as no action exceeds 1
    decisions = size.amount * Actions.of(whole, data).decode_at(standing, data.bars, steps)
    if not settings.rebalance:
        decisions[np.isnan(weights[:, 0])] = np.nan
    return decisions


def trade_weights(weights: np.ndarray, settings: Settings, data: Dataset) -> BacktestRun:
    """Trades one account to [steps, K] shares of equity, as `decode_weights` takes them."""
    steps = np.arange(data.first_bars[0], data.last_bars[0], settings.skip_frame)
    return trade(decode_weights(weights, settings, data, steps), settings.for_weights(), data)


def _ended(
    simulation: Simulation, settings: Settings, decisions: np.ndarray, policy_seconds: float
) -> BacktestRun:
    counts = simulation.books.accounts[["rejected", "last_refusal", "capped"]]
    rejected, reason, capped = counts[0].tolist()
    record = simulation.record(*simulation.first_history())
    return BacktestRun(
        settings,
        simulation.data,
        decisions,
        record,
        rejected,
        REFUSALS[reason],
        capped,
        policy_seconds,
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
        simulation.advance(simulation.decode(action))
        return observe()

    yield observe(), step


def start(settings: Settings, data: Dataset) -> Simulation:
    simulation = Simulation(settings, 1, data)
    simulation.restart(np.zeros(1, int), np.random.default_rng(0))  # there is one episode to draw
    return simulation


class _Progress:
    """Prints a line to standard error every few seconds, and so nothing for a short task."""

    def __init__(self, task: str, total: int) -> None:
        self._task, self._total = task, total
        self._last: tuple[float, int] | None = None  # a time, and the bars done by then

    def update(self, done: int) -> None:
        now = time.monotonic()
        then, before = self._last = self._last or (now, done)  # the first step compiles kernels
        if now - then >= _EVERY_SECS and before < done < self._total:
            self._last, left = (now, done), (now - then) * (self._total - done) / (done - before)
            line = f"{self._task}: {done:,} of {self._total:,} bars, about {left:.0f} s left"
            print(line, file=sys.stderr, flush=True)
