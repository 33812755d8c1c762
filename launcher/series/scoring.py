"""Scores one run of a sweep on validation."""

import math
import warnings
from pathlib import Path

import numpy as np

from a3c.errors import as_input_error
from a3c.storage import secrets
from a3c.storage.files import replacing, write_atomically
from a3c.storage.saved_run import PROFILE_FILE
from envs.trading.backtest.breakdown import sound_returns
from envs.trading.backtest.comparison import for_ranking
from envs.trading.backtest.playing import play
from envs.trading.data.market import load_market
from envs.trading.env.record import Record
from launcher.agents.evaluate import evaluate
from launcher.config.schema import Config
from launcher.runs.result import RunResult
from launcher.series.directory import Series
from launcher.trading.saved_run import TradingRun

RUINED = -math.inf  # the score of a ruined account
RETURNS_FILE = "validation_returns.npy"
_SCORING_SEED = 1  # not `evaluate`'s default, whose episodes must not have made the choice


def score_run(series: Series, config: Config, result: RunResult, metric: str) -> float:
    secrets.remember(result.run_dir, config.as_data())  # another process may have trained it
    if series.is_trading:
        return _score_on_validation_split(config, result.run_dir, metric, series.trust)
    if config.evaluation and result.best_return is not None:
        return result.best_return
    return evaluate(result.run_dir, seed=_SCORING_SEED, trust=series.trust).mean_return


def _score_on_validation_split(config: Config, run_dir: Path, metric: str, trust: bool) -> float:
    """Scores by money, since trials may differ in their rewards."""
    run = TradingRun.open(run_dir, trust=trust, env=config.env)
    changes = config.evaluation.env_kwargs if config.evaluation else {}
    run = run.changed({"split": "validation"} | changes)
    with warnings.catch_warnings(action="ignore"), as_input_error():  # as the run has warned
        market = load_market(run.settings)
    record = tested = play([run.leg(market)], run.settings).record
    if config.evaluation:  # whose best weights were chosen on these bars, and would flatter a test
        tested = play([run.leg(market, "latest")], run.settings).record
    profile = run.profile.validated_on(market).model_dump_json()
    write_atomically(run_dir / PROFILE_FILE, profile.encode())
    with replacing(run_dir / RETURNS_FILE) as draft, draft.open("wb") as file:
        np.save(file, min(tested.excess_returns, sound_returns(tested), key=np.mean))
    return trading_score(record, metric)


def trading_score(record: Record, metric: str) -> float:
    """Returns the metric, such that ruin ranks last and no loss ranks above never trading."""
    if record.is_ruined:
        return RUINED
    record = for_ranking(record)
    figures = record.summary()
    score = figures[metric] or 0.0
    if score > 0 > figures["total_return"]:  # 100 to 1 to 3 has a positive mean return
        log_returns = np.diff(np.log(record.equity))
        yearly = math.sqrt(record.bars_per_year or 1)
        return float(log_returns.mean() / log_returns.std(ddof=1) * yearly)
    return score
