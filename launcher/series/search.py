"""Runs Optuna's study, which chooses the next settings and prunes trials."""

import itertools
import json
import math
import random
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import optuna
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler, TPESampler
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from a3c.config.schedules import Budget, Counters
from a3c.storage import python_objects
from a3c.storage.files import replacing, write_atomically
from a3c.storage.secrets import without_secrets
from launcher.config.series import Range, SweepSettings
from launcher.runs.files import read_json_lines
from launcher.series.directory import lacks

_NAME = "sweep"
_ALGORITHM = "trainer.algorithm"
_DEFAULT_TRIALS = 20
_MARKS = 10  # in a run's budget, at which it may be pruned


class Space:
    """Holds the values to try. Optuna stores only plain values, so each choice has a label."""

    def __init__(self, settings: SweepSettings) -> None:
        self.parameters: dict[str, Range | dict[str, Any]] = {
            key: space if isinstance(space, Range) else _labelled(key, space)
            for key, space in settings.parameters.items()
        }
        choices = self.parameters.get(_ALGORITHM)
        self.algorithms = choices if isinstance(choices, dict) else {}
        # A key that no algorithm has stays in every trial, whose config then reports it.
        algorithms = self.algorithms.values()
        known = [key for key in self.parameters if not all(lacks(one, key) for one in algorithms)]
        self._lacking = {
            label: {key for key in known if lacks(algorithm, key)}
            for label, algorithm in self.algorithms.items()
        }
        sizes = {
            k: math.inf if isinstance(s, Range) else len(s) for k, s in self.parameters.items()
        }
        size = sum(
            math.prod(n for key, n in sizes.items() if key not in {*lacking, _ALGORITHM})
            for lacking in self._lacking.values()
        ) or math.prod(sizes.values())
        default = size if size < math.inf else _DEFAULT_TRIALS
        self.trials = int(min(size, settings.trials or default))
        self.size = size

    def corners(self) -> Iterator[dict[str, Any]]:
        """Yields every combination of the choices and of the ranges' ends, as Optuna knows them."""
        ends = [(s.low, s.high) if isinstance(s, Range) else s for s in self.parameters.values()]
        firsts = {key: next(iter(own)) for key, own in zip(self.parameters, ends, strict=True)}
        for one in itertools.product(*ends):
            point = dict(zip(self.parameters, one, strict=True))
            own = self.applicable(point)
            if firsts | own == point:  # the rest differ from it only in keys that are left out
                yield own

    def draws(self, seed: int | None) -> Iterator[dict[str, Any]]:
        """Yields random points of a grid, without end."""
        choose = random.Random(seed).choice
        while True:
            spaces = self.parameters.items()
            yield self.applicable({k: choose([*s]) for k, s in spaces if isinstance(s, dict)})

    def applicable(self, params: dict[str, Any]) -> dict[str, Any]:
        """Returns a point without the keys that its algorithm lacks."""
        lacking = self._lacking.get(params.get(_ALGORITHM, ""), ())
        return {key: value for key, value in params.items() if key not in lacking}

    def suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        spaces: dict[str, Any] = self.parameters
        if self.algorithms:
            label = trial.suggest_categorical(_ALGORITHM, list(self.algorithms))
            spaces = {key: s for key, s in spaces.items() if key not in self._lacking[label]}
        for key, space in spaces.items():
            if not isinstance(space, Range):
                trial.suggest_categorical(key, list(space))
            elif isinstance(space.low, int) and isinstance(space.high, int):
                trial.suggest_int(key, space.low, space.high, log=space.log)
            else:
                trial.suggest_float(key, space.low, space.high, log=space.log)
        return self.applicable(trial.params)

    def values(self, params: dict[str, Any]) -> dict[str, Any]:
        return {
            key: params[key] if isinstance(space, Range) else space[params[key]]
            for key, space in self.parameters.items()
            if key in self.applicable(params)
        }


class Search:
    """Keeps the study in a file, so that a sweep can resume."""

    def __init__(self, space: Space, path: Path, seed: int | None) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space, self._path, self._seed = space, path, seed
        _repair_journal(path)
        self._open(path)

    def reopen_failed(self) -> int:
        """Marks the failed trials as interrupted, and returns their number.

        Optuna cannot change a finished trial, so the study is copied to a new journal.
        """
        trials = self.study.trials
        if due := [trial for trial in trials if trial.state == TrialState.FAIL]:
            for trial in due:
                trial.state, trial.values, trial.user_attrs = TrialState.RUNNING, None, {}
                trial.datetime_complete = None
            with replacing(self._path) as draft:
                self._open(draft)
                self.study.add_trials(trials)
            self._open(self._path)
        return len(due)

    def trials(self) -> Iterator[optuna.Trial]:
        """Yields the trials that are still to run, beginning with any that was interrupted."""
        study_id = self._storage.get_study_id_from_name(_NAME)
        for number in range(self._space.trials):
            self.study.sampler = self._sampler(number)
            if number == len(self.study.trials):
                yield self.study.ask()
            elif self.study.trials[number].state == TrialState.RUNNING:
                trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
                yield optuna.Trial(self.study, trial_id)

    def _open(self, path: Path) -> None:
        self._storage = JournalStorage(JournalFileBackend(str(path)))
        self.study = optuna.create_study(
            storage=self._storage,
            study_name=_NAME,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
            load_if_exists=True,
        )

    def _sampler(self, number: int) -> BaseSampler:
        """Makes a sampler for each trial, so that an interruption changes no suggestion."""
        seed = None if self._seed is None else (self._seed * 10_000 + number) % 2**32
        if self._space.size < math.inf:
            tried = [self._space.applicable(trial.params) for trial in self.study.trials[:number]]
            is_whole = self._space.trials == self._space.size
            points = self._space.corners() if is_whole else self._space.draws(seed)
            point = next(point for point in points if point not in tried)
            with warnings.catch_warnings(action="ignore"):  # that it is experimental
                return PartialFixedSampler(point, RandomSampler())
        return TPESampler(seed=seed, n_startup_trials=5)


class Pruning:
    """Stops a run, as its callback, if its return is below the median of earlier trials'."""

    def __init__(self, trial: optuna.Trial, budget: Budget, key: str) -> None:
        self.has_pruned = False
        self._trial, self._budget, self._key = trial, budget, key
        self._reported = max(trial.study.trials[trial.number].intermediate_values, default=0)

    def __call__(self, row: dict[str, Any]) -> bool:
        done = self._budget.spent(Counters.from_row(row))
        if row.get(self._key) is not None and not self.has_pruned:
            while self._reported < min(int(done * _MARKS), _MARKS - 1):
                self._reported += 1
                self._trial.report(row[self._key], self._reported)
                self.has_pruned = done < 1 and self._trial.should_prune()
        return self.has_pruned


def _repair_journal(path: Path) -> None:
    """Removes the torn line and the lock that a crash may leave. The caller is the only writer."""
    entries = (json.dumps(entry, separators=(",", ":")) for entry in read_json_lines(path))
    whole_lines = "".join(f"{entry}\n" for entry in entries).encode()
    if path.exists() and path.read_bytes() != whole_lines:
        write_atomically(path, whole_lines)
    Path(f"{path}.lock").unlink(missing_ok=True)


def _labelled(key: str, choices: list[Any]) -> dict[str, Any]:
    labelled: dict[str, Any] = {}
    for choice in choices:
        name = key.rpartition(".")[2]  # which tells whether its values are secrets
        plain = without_secrets({name: python_objects.to_plain(choice, {})})[name]
        label = getattr(choice, "__name__", None) or str(plain)
        labelled[f"{label} ({len(labelled) + 1})" if label in labelled else label] = choice
    return labelled
