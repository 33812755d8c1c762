"""Makes a sweep's table and plot."""

import base64
import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import optuna
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from optuna.trial import FrozenTrial, TrialState

from a3c.storage.files import replacing, write_atomically
from envs.tables.writing import as_csv
from envs.trading.backtest.search import SearchTest
from envs.trading.data.doubts import how_to_vouch, untrusted
from launcher.comparing import statistics
from launcher.comparing.groups import listed
from launcher.comparing.result import records
from launcher.comparing.runs import stored_doubts
from launcher.config.series import Range
from launcher.series.scoring import RUINED
from launcher.series.search import Space

_COLUMNS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """Holds a sweep's trials, and the one that it chose.

    Attributes:
        trials: a row for each trial, the best first: its `state`, its `score` and its parameters.
        parameters: those of the best trial, as overrides.
        metric: the name of the score, such as "return" or "sharpe".
        score: the best trial's, as the mean over its seeds.
        run_dir: the best trial's run, on its first seed.
        plot: the path of a picture of the scores, by trial and by parameter.
        p_value: for trading, of the hypothesis that no trial has a positive expected return.
        overfitting_probability: for trading, that the best trial on half of the validation bars is
            below the median on the other half.
        independent_trials: for trading, how many independent trials these are equivalent to.
        rivals: the numbers of the trials that the best cannot be told from.
        doubt: why there is no p-value, if a feature may look ahead.
    """

    trials: pd.DataFrame
    parameters: dict[str, Any]
    metric: str
    score: float
    run_dir: Path
    plot: Path
    p_value: float | None = None
    overfitting_probability: float | None = None
    independent_trials: float | None = None
    rivals: list[int] = field(default_factory=list)
    doubt: str | None = None

    @property
    def has_failed(self) -> bool:
        """Whether most trials failed, as in an outage, so that the best is one of few."""
        return bool((self.trials["state"] == "failed").mean() > 0.5)

    def summary(self) -> dict[str, Any]:
        """Returns the fields, with the trials as a list of rows."""
        return vars(self) | {"trials": records(self.trials.reset_index())}

    def __repr__(self) -> str:
        table = self.trials.reset_index().to_string(index=False, na_rep="", float_format="%.4g")
        return f"{table}\n\n{self._conclusion()}\nThe plot is {self.plot}"

    def _repr_html_(self) -> str:
        table = self.trials.to_html(na_rep="", float_format="%.4g")
        picture = base64.b64encode(self.plot.read_bytes()).decode()
        return (
            f'<p>{html.escape(self._conclusion())}</p>{table}<img alt="Scores by trial and by '
            f'setting" src="data:image/png;base64,{picture}">'
        )

    def _conclusion(self) -> str:
        best, *tied = self.trials.index[self.trials["score"] == self.score]
        claim, doubt = "is the best", ""
        if tied:
            claim = f"is chosen, though it only ties with trial {', '.join(map(str, tied))}"
        elif self.rivals or self.trials["score"].count() == 1:
            claim = "is chosen"
        if self.rivals:
            seeds = sum(column.startswith("seed ") for column in self.trials) or 1
            doubt = (
                f"The sweep cannot tell it from {listed([f'trial {n}' for n in self.rivals])}: "
                f"{statistics.why_undecided([seeds])}.\n"
            )
        search = f"{self.doubt}\n" if self.doubt else ""
        if self.p_value is not None:
            search = (
                f"Allowing for the search, the best has a p-value of {self.p_value:.3f}. The "
                f"probability of backtest overfitting is {self.overfitting_probability:.0%}.\n"
            )
        return (
            f"Trial {best} {claim}, with a validation {self.metric} of {self.score:.4g}.\n"
            f"{doubt}{search}Its run is {self.run_dir}"
        )


def summarise(
    study: optuna.Study,
    space: Space,
    seeds: list[int],
    metric: str,
    chosen: Path,
    test: SearchTest | None,
) -> Sweep:
    """Returns the sweep's result, and writes trials.csv and trials.png beside `chosen`."""
    rows, rivals, best = {}, [], study.best_trial
    for trial in study.trials:
        scores, state = _scores(trial), trial.state.name.lower().replace("fail", "failed")
        is_best = trial.number == best.number
        rows[trial.number + 1] = {
            "state": "ruined" if trial.value == RUINED else state,
            "score": trial.value if scores else None,
            "spread": pstdev(scores) if len(scores) > 1 else None,
            **dict.fromkeys(space.parameters) | space.applicable(trial.params),
            **_over_seeds(seeds, scores, None if is_best else _scores(best)),
            "error": trial.user_attrs.get("error"),
        }
        if scores and not is_best and not statistics.is_higher(_scores(best), scores):
            rivals.append(trial.number + 1)
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("trial").dropna(axis=1, how="all")
    table = table.sort_values("score", ascending=False, kind="stable")
    table = table.sort_values("state", key=lambda states: states == "ruined", kind="stable")
    write_atomically(chosen.with_name("trials.csv"), as_csv(table.reset_index()))
    _plot(study, space, metric, plot := chosen.with_name("trials.png"))
    parameters = space.values(study.best_params)
    sweep = Sweep(table, parameters, metric, study.best_value, chosen, plot, *test or ())
    return replace(sweep, rivals=rivals)


def with_doubts(sweep: Sweep, trusted: Sequence[str]) -> Sweep:
    """Withholds the p-value if a trial has an untrusted feature that may look ahead."""
    runs = sorted(sweep.run_dir.parent.glob("trial-*/seed-*"))
    if not (doubts := untrusted((d for run in runs for d in stored_doubts(run)), trusted)):
        return sweep
    reasons = "; ".join(f"the {doubt}" for doubt in doubts)
    doubt = f"There is no p-value, since {reasons}. {how_to_vouch(doubts, trusted, is_series=True)}"
    return replace(sweep, p_value=None, overfitting_probability=None, doubt=doubt)


def _over_seeds(seeds: list[int], scores: list[float], best: list[float] | None) -> dict[str, Any]:
    """Returns a trial's columns that take several seeds. Every trial gets the same names."""
    names = ["low", "high", "p_beats_best", *(f"seed {seed}" for seed in seeds)]
    if len(scores) < 2:
        return dict.fromkeys(names)
    chance = best and statistics.probability_of_improvement(scores, best)
    ends = map(float, statistics.interval(scores, np.mean))
    return dict(zip(names, [*ends, chance, *scores], strict=True))


def _scores(trial: FrozenTrial) -> list[float]:
    """Returns the score of each seed, or none if the trial is unfinished or was ruined."""
    is_scored = trial.state == TrialState.COMPLETE and trial.value != RUINED
    return trial.user_attrs["scores"] if is_scored else []


def _plot(study: optuna.Study, space: Space, metric: str, path: Path) -> None:
    done = [trial for trial in study.trials if _scores(trial)]
    seeds = len(_scores(done[0]))
    legend = "\nGrey dots: single seeds" if seeds > 1 else ""
    if seeds >= statistics.FEWEST_SEEDS:
        legend += ". Bars: 95% intervals"
    panels = ["trial", *space.parameters]
    rows, columns = -(-len(panels) // _COLUMNS), min(len(panels), _COLUMNS)
    with rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        figure = Figure(figsize=(3.2 * columns + 0.4, 2.7 * rows + 0.3), layout="constrained")
        for index, key in enumerate(panels):
            axes, choices = figure.add_subplot(rows, columns, index + 1), space.parameters.get(key)
            for trial in done:
                x = space.applicable(trial.params).get(key) if index else trial.number + 1
                if x is None:  # its algorithm lacks the key
                    continue
                x = list(choices).index(str(x)) if isinstance(choices, dict) else x
                scores = trial.user_attrs["scores"]
                is_best = trial.number == study.best_trial.number
                if not index:
                    axes.vlines(x, *statistics.interval(scores, np.mean), color="0.85", lw=5)
                axes.plot([x] * len(scores), scores, ".", color="0.55")
                axes.plot(
                    x, fmean(scores), "o", color="C1" if is_best else "C0", zorder=3 + is_best
                )
            if isinstance(choices, dict):
                axes.set_xticks(range(len(choices)), [label[:18] for label in choices])
                axes.set_xlim(-0.5, len(choices) - 0.5)
            elif isinstance(choices, Range) and choices.log:
                axes.set_xscale("log")
                axes.set_xlim(choices.low / 1.2, choices.high * 1.2)
                if choices.high < 100 * choices.low:
                    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
            elif choices is None:
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set_xlabel(key)
            axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(
            f"Validation {metric}. Orange: the chosen trial{legend}",
            x=0.01,
            ha="left",
            size=10,
        )
        with replacing(path) as draft:
            figure.savefig(draft, dpi=100)
