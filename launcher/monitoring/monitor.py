"""Follows a run's progress from its workers' messages."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from logbook import Logger

from a3c.actors.traffic import TrafficTotals
from a3c.config.schedules import Budget, Counters
from a3c.errors import InputError
from a3c.rollout import Episode
from launcher.config.attributes import asked_for
from launcher.monitoring.display import Display
from launcher.monitoring.recent import RecentEpisodes
from launcher.monitoring.review import Review
from launcher.monitoring.status import StatusBoard
from launcher.protocol import messages
from launcher.protocol.logs import FILE_ONLY
from launcher.protocol.messages import Evaluated, Failure, Message, Report
from launcher.protocol.tasks import CHIEF
from launcher.runs.directory import RunDirectory
from launcher.runs.episodes import RolloutEnd, append_episodes, steps_of
from launcher.runs.files import write_json
from launcher.runs.journal import Entry, take_journal
from launcher.runs.location import RunLocation
from launcher.runs.result import Outcome, RunResult

log = Logger(__name__)

Callback = Callable[[dict[str, Any]], object]

_ROW_SECS = 0.9  # a little under the workers' interval, so that no report just misses its row


class Monitor:
    """Merges reports into rows for `metrics.jsonl`, the display and the callbacks.

    A resumed run gives `commit`, which is called once the launch has trained or has ended well.
    Until then the earlier launch's summary stands. `check_attribute` raises for a name that the
    environment lacks.
    """

    def __init__(
        self,
        directory: RunDirectory,
        board: StatusBoard,
        display: Display,
        callbacks: Sequence[Callback],
        *,
        start_step: int,
        commit: Callable[[], None] | None = None,
        check_attribute: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.failure: Failure | None = None
        self.callback_error: BaseException | None = None
        self.stop_requested = False
        self.has_joined = False
        self.attributes: dict[str, Any] = {}  # that callbacks have set in this launch
        self.board = board
        self.review = Review()
        self._directory = directory
        self._display = display
        self._callbacks, self._check_attribute = callbacks, check_attribute
        self._location = RunLocation(directory.path)
        self._is_lost = False
        self._commit, self._start_step = commit, start_step
        self._is_committed = commit is None
        self._counters = Counters(global_step=start_step)
        self._recent = RecentEpisodes(directory.episodes_path, start_step)
        self._reported_at: dict[int, float] = {}  # by worker, the time of its last report
        self._live_workers: set[int] = set()  # those that have reported on the present weights
        self._unlogged_start: int | None = start_step
        self._traffic = TrafficTotals()
        self._phase_secs: Counter[str] = Counter()
        self._pending: list[Report] = []
        self._first: Report | None = None
        self._newest: Report | None = None
        self._last_row: Report | None = None
        self._unwritten_evaluation: Evaluated | None = None
        self._best_return: float | None = None

    @property
    def step(self) -> int:
        return self._counters.global_step

    def handle(self, message: Message, task: str = CHIEF) -> None:
        if isinstance(message, Report | messages.Saved):
            self._follow_directory()
            if message.counters.global_step > self._start_step:
                self._commit_once()
        if isinstance(message, messages.Spawned | messages.Joined | Report):
            self.board.note(task, message)
        match message:
            case messages.Output():
                self._display.show(message)
            case Failure() if self.failure is None:  # any later ones follow from it
                self.failure, self.stop_requested = message, True
                # The user is told once, by the exception that `Launcher.run` raises.
                account = message.details or message.cause
                log.error("{} failed: {}", message.process, account, extra=FILE_ONLY)
            case Failure():
                log.error("{} failed too: {}", message.process, message.cause, extra=FILE_ONLY)
            case messages.Joined() | messages.Saved():
                self._counters = self._counters.latest(message.counters)
                self.has_joined = True
            case Report():
                if message.traffic:
                    self._traffic.add(task, message.traffic, message.phase_secs)
                self._reported_at[worker := _index_of(task)] = message.time
                self._live_workers.add(worker)
                if message.episodes or (self._unlogged_start is not None and message.steps):
                    self._add_episodes(message.rollouts, message.episodes, worker)
                self._add(message)
            case messages.Recovered():
                self._recover(message.entries, _index_of(task))
            case Evaluated():
                if self._unwritten_evaluation and self._newest:
                    self._write_row()
                self._unwritten_evaluation, self._best_return = message, message.best_return
                self.stop_requested |= message.stops_run

    def rewind(self, step: int) -> None:
        """Takes note that the model has gone back to the checkpoint of `step`."""
        self._counters, self._pending = Counters(global_step=step), []
        self._first = self._newest = self._last_row = None
        self._recent = RecentEpisodes(self._directory.episodes_path, step)
        self._live_workers.clear()
        self.review = Review()
        self._unlogged_start = step

    def finish(self, budget: Budget, *, interrupted: bool) -> RunResult:
        """Writes the last row of metrics and the summary, and returns the result."""
        for worker in self._live_workers:  # one that died at the end has had no successor
            self._recover(take_journal(self._directory.worker_path(worker)), worker)
        if self._pending or (self._unwritten_evaluation and self._newest):
            self._write_row()
        self._follow_directory()
        if self.has_joined and not self.failure:
            self._commit_once()
        result = self._result(budget, interrupted)
        if self._is_committed and not self._is_lost:
            self._directory.write_summary(result.summary())
        return result

    def _commit_once(self) -> None:
        commit, self._commit = self._commit, None
        if commit and not self._is_lost:
            try:
                commit()
                self._is_committed = True
            except InputError as error:
                self.handle(Failure.of("the launcher", error))

    def _follow_directory(self) -> None:
        """Ends the run if its directory was renamed, since other processes use the old name."""
        try:
            old, new = self._directory.path, self._location.find()
        except InputError as error:
            self._is_lost = True
            self.handle(Failure.of("the launcher", error))
            return
        if new != old:
            self._directory.move_to(new)
            cause = (
                f"the run directory {old} was moved during training, so the run has stopped. "
                f"To go on, use --config {self._directory.config_path}"
            )
            self.handle(Failure("the launcher", cause, is_bad_input=True))

    def _result(self, budget: Budget, interrupted: bool) -> RunResult:
        status: Outcome = "finished" if budget.is_spent(self._counters) else "stopped"
        if interrupted:
            status = "interrupted"
        elif self.failure or self.callback_error:
            status = "failed"
        return RunResult(
            run_dir=self._directory.path,
            status=status,
            env_steps=self._counters.global_step,
            updates=self._counters.updates,
            training_secs=self._counters.training_secs,
            steps_per_second=_speed(self._first, self._newest),
            episode_return=self._recent.mean("score"),
            best_return=self._best_return,
            games=self._counters.own.get("games", 0),
            profile=dict(self._phase_secs),
        )

    def _recover(self, entries: list[Entry], worker: int) -> None:
        if entries := [one for one in entries if one.time > self._reported_at.get(worker, 0)]:
            episodes = [episode for one in entries for episode in one.episodes]
            self._add_episodes([one.end for one in entries], episodes, worker)

    def _add_episodes(self, ends: list[RolloutEnd], episodes: list[Episode], worker: int) -> None:
        steps, path = steps_of(ends), self._directory.episodes_path
        self._recent.add(episodes, steps, worker)
        self.review.add(episodes, steps, worker)
        try:
            append_episodes(path, self._unlogged_start, ends, episodes, worker)
            self._unlogged_start = None
        except OSError as error:
            log.warning("Cannot write {}: {}", path, error.strerror)

    def _add(self, report: Report) -> None:
        self._counters = self._counters.latest(report.counters)
        self.review.note_metrics(report.metrics)
        self._phase_secs.update(report.phase_secs)
        self._pending.append(report)
        if self._newest is None or report.counters.global_step >= self._newest.counters.global_step:
            self._newest = report
        if self._last_row is None:
            self._first = self._last_row = report
        elif abs(self._newest.time - self._last_row.time) >= _ROW_SECS:
            self._write_row()

    def _write_row(self) -> None:
        assert self._newest is not None
        metrics = defaultdict(list)
        for report in self._pending:
            for name, value in report.metrics.items():
                metrics[name].append(value)
        row = {
            "time": self._newest.time,
            "env_steps": self._counters.global_step,
            "updates": self._counters.updates,
            "training_secs": self._counters.training_secs,
            "steps_per_second": _speed(self._last_row, self._newest),
            "episode_return": self._recent.mean("score"),
            "episode_length": self._recent.mean("length"),
        }
        row |= {name: fmean(values) for name, values in metrics.items() if name not in row}
        row |= self._recent.metrics() | self._counters.own | self._traffic.metrics()
        if evaluation := self._unwritten_evaluation:
            row["evaluation_return"] = evaluation.mean_return
            row["evaluation_env_steps"] = evaluation.env_steps
            row |= {f"evaluation_{name}": value for name, value in evaluation.metrics.items()}
        self._pending, self._last_row, self._unwritten_evaluation = [], self._newest, None
        try:
            self._directory.append_metrics(row)
        except OSError as error:
            log.warning("Cannot write {}: {}", self._directory.metrics_path, error.strerror)
        self._display.update(row)
        self._call_back(row)

    def _call_back(self, row: dict[str, Any]) -> None:
        if self.callback_error:
            return
        try:
            for callback in self._callbacks:
                self.stop_requested |= asks_to_stop(answer := callback(dict(row)))
                self._set_attributes(asked_for(answer))
        except (Exception, SystemExit) as error:
            self.callback_error, self.stop_requested = error, True

    def _set_attributes(self, values: dict[str, Any]) -> None:
        if (newest := self.attributes | values) != self.attributes:
            for name in values.keys() - self.attributes.keys():
                self._check_attribute(name)
            self.attributes = newest
            with self._directory.writing():
                write_json(
                    self._directory.attributes_path, self._directory.read_attributes() | newest
                )


def asks_to_stop(answer: object) -> bool:
    """Returns whether a callback's answer is True, be it Python's or NumPy's."""
    # Not any true value: a lambda that draws returns whatever it drew.
    return type(answer).__name__ == "bool" and bool(answer)


def _index_of(task: str) -> int:
    return int(task.rpartition(" ")[2])


def _speed(earlier: Report | None, later: Report | None) -> float | None:
    if earlier is None or later is None or later.time <= earlier.time:
        return None
    return (later.counters.global_step - earlier.counters.global_step) / (later.time - earlier.time)
