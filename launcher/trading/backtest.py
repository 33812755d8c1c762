"""Backtests a saved run or a user's own strategy, in the calling process."""

import contextlib
import dataclasses
import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from a3c.errors import InputError, as_input_error
from a3c.storage.files import write_atomically
from a3c.storage.saved_run import WeightsChoice
from a3c.storage.secrets import for_showing, without_secrets
from envs.trading.backtest.attribution import explain_features
from envs.trading.backtest.ensemble import trade_mean_position
from envs.trading.backtest.playing import BacktestRun, Leg, play
from envs.trading.backtest.result import Backtest, conclude
from envs.trading.data.market import Market
from envs.trading.generators import GENERATORS
from envs.trading.settings import Settings
from launcher.loading.source import locator
from launcher.trading.arguments import is_built_directly, sources, with_absolute_paths
from launcher.trading.comparisons import Tested, compare_with_training, own_comparisons
from launcher.trading.ensembles import RunDirs, load_markets, member_names, open_runs
from launcher.trading.own_strategy import OwnStrategy, Strategy, find_own
from launcher.trading.saved_run import TradingRun
from launcher.trading.trial_log import check_trials, record_backtest, trials_of_sweep

_ABOUT_PRICES = (UserWarning, RuntimeWarning)  # other warnings are about code
_TRUSTED = "trusted_features"
_REWARD_ARGUMENTS = ("reward", "reward_scale", "potential", "shaping_discount")
_EPISODE_ARGUMENTS = (
    *("episode_bars", "episode_time", "drawdown_call", "target_call"),
    *("start_weekdays", "start_hours", "max_gap", "recency_half_life"),
)


def backtest(
    run_dir: Strategy,
    data: Any = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    baselines: Any = (),
    benchmark: Any = None,
    factors: Any = None,
    trials: int | None = None,
    out_dir: str | os.PathLike[str] | None = None,
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Backtest:
    """Runs an agent or a strategy of your own once, audits the result, and writes a report.

    Args:
        run_dir: a run, or a list of runs whose mean position is traded. Or
            [target weights](backtests.md#your-own-strategy) by time and instrument: a frame, a
            file, or a function that makes them from the bars.
        data: prices, as `Trading-v0` takes them, all of which are used. By default, a run's test
            split.
        env_kwargs: changes to the arguments of `Trading-v0`, such as its costs or its `split`.
        baselines: your own strategies to compare with, as a list or by name. Each is a table
            of weights, or a function from an instrument's bars to its targets, from -1 to 1.
        benchmark: prices or returns, or an instrument's name. By default, equal weights.
        factors: a table of factors' returns, such as Kenneth French's.
        trials: how many configs were tried before this one was chosen, outside any sweep.
        out_dir: for the report and the tables. By default, a folder in the run's `backtests/`, or
            in `runs/strategies/`.
        weights: "best" or "latest"; by default the best, if the run has any.
        trust: allows unpickling, which is needed for features that another process defined.

    Returns:
        The tables, the figures and the verdict, which are also written to the report's folder.

    Raises:
        InputError: the run cannot be read, or the prices do not fit the agent.
    """
    check_trials(trials)
    changes, given = dict(env_kwargs or {}), (baselines, benchmark, factors)
    if data is not None and "data" in changes:
        raise InputError("the prices are given twice: as data, and among the changed arguments")
    data = with_absolute_paths(changes.pop("data", data), locator(Path()))
    if (source := find_own(run_dir)) is not None:
        with collected_warnings() as notes:
            _warn_of_no_effect(changes, changes.get("split"), is_wrapped=False)
            own = OwnStrategy.open(source, data, changes, weights)
            others = own_comparisons(own.market, own.settings, own.data.names, *given)
            played = own.backtest()
            directory = _home_of(own, played, out_dir)
            counted = record_backtest(directory, own.market, played, trials)
        title = f"{own.name}: a backtest on {_name_of(data)}"
        options: Any = {"notes": notes, "comparisons": others, "subject": "strategy"}
        return publish(conclude(played, directory, title=title, trials=counted, **options))

    with as_input_error():
        trusted = Settings.parse({_TRUSTED: changes.get(_TRUSTED, [])}).trusted_features
    split = {"split": None if "period" in changes else "test"}
    runs = [
        _changed(run, split | for_other_data(run.env.kwargs, data) | changes)
        for run in open_runs(cast(RunDirs, run_dir), trust)
    ]
    first, settings = runs[0].run, runs[0].settings

    with collected_warnings() as notes:
        _warn_of_no_effect(changes, settings.split, is_wrapped=runs[0].is_wrapped)
        markets = load_markets(runs)
        tested = [
            Tested(run, own, run.leg(own, weights)) for run, own in zip(runs, markets, strict=True)
        ]
        market = markets[0]
        others = own_comparisons(market, settings, tested[0].leg.data.names, *given)

        def play_all(legs: list[Leg]) -> BacktestRun:
            pairs = zip(legs, runs, strict=True)
            return trade_mean_position([play([leg], run.settings) for leg, run in pairs])

        played = play_all(legs := [one.leg for one in tested]).trusting(trusted)
        others = dataclasses.replace(others, features=explain_features(legs, played, play_all))
        overlaps = [_check_prices(one, played.span, is_own=data is None) for one in tested]
        comparisons = compare_with_training(tested, weights, others)
        swept = max(trials or 1, *(trials_of_sweep(run.run.path) for run in runs))
        counted = record_backtest(first.path, market, played, swept)

    subject = f"the {settings.split} split" if data is None and settings.split else _name_of(data)
    folder = _folder_name(settings.split, data, market, changes, weights)
    title = f"{first.path.name}: a backtest on {subject}"
    if len(runs) > 1:
        names = member_names(runs)
        folder = f"ensemble-{hashlib.sha256(repr(names).encode()).hexdigest()[:8]}-{folder}"
        title = f"An ensemble of {len(runs)} runs: a backtest on {subject}"
        records = {name: member.record for name, member in zip(names, played.members, strict=True)}
        comparisons = dataclasses.replace(comparisons, members=records)
    directory = Path(out_dir or first.path / "backtests" / folder).expanduser().absolute()
    options = {"notes": notes, "is_in_sample": any(overlaps), "comparisons": comparisons}
    return publish(conclude(played, directory, title=title, trials=counted, **options))


def _home_of(own: OwnStrategy, played: BacktestRun, out_dir: Any) -> Path:
    """Makes a strategy's folder, named so that a backtest replaces its own files and no other's."""
    terms = [own.data.names.tolist(), [pair for pair in own.settings if pair[0] != "data"]]
    digest = hashlib.sha256(repr(terms).encode())
    for array in (own.data.times, own.data.bars, played.decisions):
        digest.update(array.tobytes())
    named = f"runs/strategies/{own.name}-{digest.hexdigest()[:8]}"
    directory = Path(out_dir or named).expanduser().absolute()
    with as_input_error(f"cannot write the results to {directory}", OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return directory


def _changed(run: TradingRun, changes: Mapping[str, Any]) -> TradingRun:
    """Applies the changes. A user's own code need not take the trusted features."""
    is_direct = is_built_directly(run.env.id)
    return run.changed({key: v for key, v in changes.items() if is_direct or key != _TRUSTED})


def _check_prices(tested: Tested, span: range, *, is_own: bool) -> bool:
    """Warns if the prices have changed or were seen in training, and returns whether they were."""
    run, market = tested.run, tested.market
    if is_own and not run.has_its_prices(market):
        warnings.warn("The run's prices have changed since it was trained.", stacklevel=1)
    return run.profile.warn_of_overlap(market, span)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collects warnings for the report, which is read long after the screen.

    If the block raises, there is no report, and they are shown, since one may explain the error.
    """
    notes: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            for category in _ABOUT_PRICES:
                warnings.simplefilter("always", category)
            yield notes
        notes += dict.fromkeys(
            for_showing(str(one.message))
            for one in caught
            if isinstance(one.message, _ABOUT_PRICES)
        )
    finally:
        for one in caught:
            if for_showing(str(one.message)) not in notes:
                warnings.showwarning(one.message, one.category, one.filename, one.lineno)


def publish(result: Backtest) -> Backtest:
    """Writes a backtest's files, and passes its warnings on to the caller."""
    with as_input_error(f"cannot write the results to {result.directory}", OSError):
        result.directory.mkdir(parents=True, exist_ok=True)
        for name, content in result.files():
            write_atomically(result.directory / name, content)
    for note in result.warnings:
        warnings.warn(note, stacklevel=3)
    return result


def _warn_of_no_effect(changes: Mapping[str, Any], split: str | None, *, is_wrapped: bool) -> None:
    """Names each of the changed arguments that a backtest ignores, with the reason."""
    reasons = dict.fromkeys(_EPISODE_ARGUMENTS, "it runs once over all its bars, or until ruin")
    reasons["engine"] = "it runs on the fast engine, and is then audited on backtrader"
    if not is_wrapped:  # a wrapper may show the reward to the agent
        reasons |= dict.fromkeys(_REWARD_ARGUMENTS, "rewards only matter to training")
    if split is None:
        reasons |= dict.fromkeys(("splits", "embargo"), "no split is chosen, so all bars are used")
    for key in (key for key in reasons if changes.get(key) is not None):
        warnings.warn(f"{key} has no effect on a backtest: {reasons[key]}.", stacklevel=1)


def for_other_data(trained_with: Mapping[str, Any], data: Any) -> dict[str, Any]:
    """Returns the changes for trading on `data`. Reader options carry over from file to file."""
    if data is None:
        return {}
    resets: dict[str, Any] = {"period": (None, None)}
    if not (_is_files(data) and _is_files(trained_with.get("data"))):
        resets["data_options"] = {}
    elif isinstance(data, Mapping) and isinstance(before := trained_with["data"], Mapping):
        gone = set(map(str, before)) - set(map(str, data))  # whose own sections go too
        options = trained_with.get("data_options", {}).items()
        resets["data_options"] = {key: value for key, value in options if str(key) not in gone}
    return {"data": data, "split": None} | {k: v for k, v in resets.items() if k in trained_with}


def _is_files(data: Any) -> bool:
    return all(isinstance(one, str) and one not in GENERATORS for one in sources(data))


def _name_of(data: Any) -> str:
    if data is None:
        return "its own data"
    if isinstance(data, Mapping):
        return ", ".join(map(str, data)) if len(data) <= 8 else f"{len(data)} instruments"
    each = (without_secrets(one) if isinstance(one, str) else "a frame" for one in sources(data))
    return ", ".join(Path(one).name for one in each)


def _folder_name(
    split: str | None, data: Any, market: Market, changes: Mapping[str, Any], weights: str | None
) -> str:
    """Names the folder so that a backtest replaces its own files, and no other's."""
    others = {key: value for key, value in changes.items() if key != "split"}
    if data is None and not others and not weights:
        return split or "all"
    identity = repr([market.digest(), sorted(changes.items()), weights]).encode()
    stem = re.sub(r"\W+", "-", (split or "all") if data is None else _name_of(data))[:40]
    return f"{stem.strip('-')}-{hashlib.sha256(identity).hexdigest()[:8]}"
