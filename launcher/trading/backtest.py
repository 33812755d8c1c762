"""Backtesting a saved run, in the calling process."""

import contextlib
import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from a3c.errors import InputError
from a3c.storage.saved_run import WeightsChoice
from envs.trading.backtest.playing import play
from envs.trading.backtest.result import Backtest, conclude
from envs.trading.data.market import Market, load_market
from envs.trading.generators import GENERATORS
from launcher.trading import domain
from launcher.trading.saved_run import TradingRun
from launcher.trading.trial_log import check_trials, record_backtest


def backtest(
    run_dir: str | os.PathLike[str],
    data: Any = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    trials: int | None = None,
    out_dir: str | os.PathLike[str] | None = None,
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Backtest:
    """Runs a trading agent once over its test split, audits the result, and writes a report.

    Args:
        data: other prices, as `Trading-v0` takes them. All of them are used.
        env_kwargs: changes to the arguments of `Trading-v0`, such as its costs or its `split`.
        trials: how many configs were tried before this one was chosen, outside any sweep.
        out_dir: for the report and the tables. By default, a folder in the run's `backtests/`.
        weights: "best" or "latest"; by default the best, if the run has any.
        trust: allows unpickling, which is needed for features that another process defined.
    """
    check_trials(trials)
    run = TradingRun.open(run_dir, trust=trust)
    changes = dict(env_kwargs or {})
    if data is not None and "data" in changes:
        raise InputError("the prices are given twice: as data, and among the changed arguments")
    data = domain.absolute(changes.pop("data", data), Path())
    split = None if "period" in changes else "test"
    settings = run.settings({"split": split} | _for_other_data(run.arguments, data) | changes)

    with collected_warnings() as notes:
        with domain.as_input_error():
            market = load_market(settings)
        if data is None and market.digest() != run.run.read_model().get("data_digest"):
            warnings.warn("The run's prices have changed since it was trained.", stacklevel=1)
        played = play([run.leg(market, settings, weights)], settings)
        is_in_sample = run.training.warn_of_overlap(market, played.span)
        counted = record_backtest(run.run.path, market, played, trials)

    subject = f"the {settings.split} split" if data is None and settings.split else _name_of(data)
    folder = _folder_name(settings.split, data, market, changes, weights)
    directory = Path(out_dir or run.run.path / "backtests" / folder).expanduser().absolute()
    with writing_results(directory):
        result = conclude(
            played,
            directory,
            title=f"{run.run.path.name}: a backtest on {subject}",
            trials=counted,
            notes=notes,
            is_in_sample=is_in_sample,
        )
    return with_warnings(result)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """For the report, which outlives the screen."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes += dict.fromkeys(str(one.message) for one in caught if one.category is UserWarning)


@contextlib.contextmanager
def writing_results(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write the results to {directory}: {error.strerror}") from None


def with_warnings(result: Backtest) -> Backtest:
    for note in result.warnings:
        warnings.warn(note, stacklevel=3)
    return result


def _for_other_data(trained_with: Mapping[str, Any], data: Any) -> dict[str, Any]:
    """The reader's options carry over from files to files."""
    if data is None:
        return {}
    changes = {"data": data, "split": None, "period": (None, None)}
    if not (_is_files(data) and _is_files(trained_with.get("data"))):
        changes["data_options"] = {}
    return changes


def _is_files(data: Any) -> bool:
    return all(isinstance(one, str) and one not in GENERATORS for one in domain.sources(data))


def _name_of(data: Any) -> str:
    if data is None:
        return "its own data"
    if isinstance(data, Mapping):
        return ", ".join(map(str, data))
    return ", ".join(
        Path(s).name if isinstance(s, str) else "a frame" for s in domain.sources(data)
    )


def _folder_name(
    split: str | None, data: Any, market: Market, changes: Mapping[str, Any], weights: str | None
) -> str:
    """The same backtest replaces its own files, and no other's."""
    others = {key: value for key, value in changes.items() if key != "split"}
    if data is None and not others and not weights:
        return split or "all"
    identity = repr([market.digest(), sorted(changes.items()), weights]).encode()
    stem = re.sub(r"\W+", "-", (split or "all") if data is None else _name_of(data))[:40]
    return f"{stem.strip('-')}-{hashlib.sha256(identity).hexdigest()[:8]}"
