"""Runs a saved agent inside a user's own Cerebro."""

import os
from typing import Any

from a3c.errors import InputError
from a3c.storage.saved_run import WeightsChoice
from envs.trading.live.strategy import Trader
from launcher.trading.saved_run import TradingRun


class AgentStrategy(Trader):
    """Trades as a backtrader strategy: `cerebro.addstrategy(AgentStrategy, run_dir="runs/mine")`.

    Args:
        run_dir: a trading run.
        start: the time of the first decision. Earlier bars only fill the window and the features.
        history: the recent bars from which features are computed for each decision. Raise it if a
            feature looks further back.
        weights: "best" or "latest"; by default the best, unless training has gone on past
            the last evaluation.
        trust: allows unpickling, which is needed for features that another process defined.

    Attributes:
        rejected_orders: how many orders the broker has refused.
    """

    def __init__(
        self,
        run_dir: str | os.PathLike[str],
        *,
        start: Any = None,
        history: int = 2000,
        weights: WeightsChoice | None = None,
        trust: bool = False,
    ) -> None:
        run = TradingRun.open(run_dir, trust=trust)
        if run.is_wrapped:
            raise InputError(
                f"a strategy cannot apply the wrappers of {run.env.name}. Use backtest"
            )
        agent = run.agent(weights)
        super().__init__(agent, run.settings, run.profile, start=start, history=history)
