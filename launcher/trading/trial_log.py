"""Counts earlier backtests on the same prices, to correct for multiple testing."""

import contextlib
import hashlib
import json
import time
import warnings
from pathlib import Path

import pydantic

from a3c.errors import InputError
from envs.trading.backtest.fingerprint import Fingerprint
from envs.trading.backtest.playing import BacktestRun
from envs.trading.backtest.verdict import Trials
from envs.trading.data.market import Market
from launcher.runs.files import append_json_line, read_json_lines

PLAN_FILE = "plan.yaml"  # marks the folder of a series of runs
TRIALS_FILE = "sweep.json"  # in each run of a sweep, so that the count moves with it
_LOG_FILE = "looks.jsonl"
_MOST_TRIALS = 1_000_000_000


class _Entry(pydantic.BaseModel):
    time: float
    decisions: str  # a hash
    searched: int = pydantic.Field(le=_MOST_TRIALS)
    prices: Fingerprint


def check_trials(trials: int | None) -> None:
    if trials is not None and not 1 <= trials <= _MOST_TRIALS:
        raise InputError(f"trials must be at least 1 and at most {_MOST_TRIALS:,}")


def record_backtest(
    run_dir: Path, market: Market, played: BacktestRun, searched: int | None = None
) -> Trials:
    """Logs this backtest, and counts it with those of the neighbouring runs and of a sweep."""
    run_dir = run_dir.resolve()
    home = next((p.parent for p in [run_dir, *run_dir.parents][:3] if _is_series(p)), run_dir)
    decisions = hashlib.sha256(played.decisions.tobytes()).hexdigest()[:16]
    overlapping = (one for one in _entries_near(home) if one.prices.is_in(market, played.span))
    earlier = {one.time: one for one in overlapping}.values()  # a copied run repeats its looks
    declared = (one.searched for one in earlier if one.decisions == decisions)
    searched = max(int(searched or 1), trials_of_sweep(run_dir), *declared)
    prices = Fingerprint.of(market, played.span)
    entry = _Entry(time=time.time(), decisions=decisions, searched=searched, prices=prices)
    try:
        append_json_line(home / _LOG_FILE, entry.model_dump())
    except OSError as error:
        warnings.warn(f"This backtest cannot be recorded in {home}: {error.strerror}", stacklevel=1)
    rivals = {one.decisions for one in earlier} - {decisions}
    independent = (
        _of_sweep(run_dir, "independent") if searched == trials_of_sweep(run_dir) else None
    )
    return Trials(searched, len(earlier) + 1, len(rivals), independent)


def _is_series(path: Path) -> bool:
    return (path / PLAN_FILE).is_file()


def _entries_near(home: Path) -> list[_Entry]:
    """Reads every log under a folder called `runs`, or elsewhere those of the run's siblings."""
    root = next((parent for parent in home.parents if parent.name == "runs"), None)
    entries = []
    for path in root.rglob(_LOG_FILE) if root else home.parent.glob(f"*/{_LOG_FILE}"):
        for row in read_json_lines(path):
            with contextlib.suppress(pydantic.ValidationError):
                entries.append(_Entry.model_validate(row))
    return entries


def trials_of_sweep(run_dir: Path) -> int:
    """Returns the number of trials in the sweep that a run belongs to, or 1."""
    return int(_of_sweep(run_dir, "trials") or 1)


def _of_sweep(run_dir: Path, key: str) -> float | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        count = float(json.loads((run_dir / TRIALS_FILE).read_bytes())[key])
        return count if 1 <= count <= _MOST_TRIALS else None
    return None
