"""Scores the weights while they train, and keeps the best."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from logbook import Logger

from a3c.errors import InputError
from a3c.networks.weights import name_weights
from a3c.parameters.reader import load_weights
from a3c.parameters.saver import save_only
from a3c.parameters.store import Placement
from a3c.stopwatch import Stopwatch
from a3c.storage.best import record_evaluation
from a3c.storage.checkpoints import checkpoint_path, latest_checkpoint, saved_steps, set_aside
from a3c.training.trainer import Trainer
from launcher.domains.base import Disqualified, Score
from launcher.jobs.experience import new_algorithm
from launcher.jobs.stopping import StoppingRule
from launcher.jobs.summaries import Summaries
from launcher.protocol.logs import FILE_ONLY
from launcher.protocol.messages import Channel, Evaluated, Finished, Joined, Plan
from launcher.runs.directory import RunDirectory

log = Logger(__name__)

_POLL_SECS = 0.2
_HURRIED_SECS = 5.0  # that the last evaluation may take, if the run was stopped
_UNTRAINED_SECS = 20.0  # since its episodes may never end, in a batch that takes no time limit
_SHORTEST_SECS, _TIME_SHARE = 1.0, 0.15  # of one core, with `every_secs: auto`


class Evaluator:
    """Scores the weights that `trainer` holds, always on the same episodes."""

    def __init__(self, plan: Plan, trainer: Trainer, channel: Channel) -> None:
        assert plan.config.evaluation and plan.evaluation_env
        self._settings = plan.config.evaluation
        self._trainer = trainer
        self._channel = channel
        self._directory = RunDirectory(plan.run_dir)
        self._cleanup = contextlib.ExitStack()
        policy = trainer.algorithm.policy
        self._score = plan.domain.scorer(plan.config, plan.evaluation_env, policy, self._cleanup)
        self._weights = name_weights(policy.weights, "policy")
        self._summaries = Summaries(self._directory.evaluator_path)
        self._best: float | None = None
        self._stopping = StoppingRule(self._settings, self._score_untrained(plan))
        self._has_stopped_run, self._start_step, self._last_took = False, plan.start_step, 0.0
        self._last_step, self._last_time = plan.start_step, time.monotonic()

    def is_due(self, step: int) -> bool:
        settings = self._settings
        wait = settings.every_secs
        if wait == "auto":
            wait = max(_SHORTEST_SECS, self._last_took / _TIME_SHARE)
        has_waited = time.monotonic() - self._last_time >= wait
        first_due = max(self._last_step + settings.every_steps, settings.first_step)
        return has_waited and step >= first_due

    def evaluate(self, should_stop: Callable[[], bool]) -> None:
        if self._best is not None and not self._earlier_best():  # lost while the run was going
            self._best = None
        if self._best is None and not self._score_earlier_best(should_stop):
            return
        counters, began = self._trainer.counters, time.monotonic()
        if counters.global_step == self._last_step or (score := self._score(should_stop)) is None:
            return
        self._last_took = time.monotonic() - began
        assert self._best is not None
        note = ", the best so far" if _rank(score) > _rank(self._best) else ""
        step = counters.global_step
        with self._saving():
            if _rank(score) >= _rank(self._best):  # of equals, the later has trained more
                save_only(self._directory.best, self._trainer.weights, counters)
                self._best = score
            record_evaluation(self._directory.path, step)
        if isinstance(score, Disqualified):
            note = ", but an episode ended in ruin"
        metrics = score.metrics if isinstance(score, Score) else {}
        note += "".join(f"; {name} {value:.4g}" for name, value in metrics.items())
        is_news = self._settings.every_secs != "auto" or note.startswith(", the best")
        text = "Evaluation at step {:,}: {:.6g}{}"
        log.notice(text, step, score, note, extra={} if is_news else FILE_ONLY)
        self._summaries.scalars(step, "evaluation", {"return": score, **metrics})
        ranked = -math.inf if isinstance(score, Disqualified) else score
        reason = self._stopping.reason(ranked, step - self._start_step)
        if reason and not self._has_stopped_run:
            log.notice("Stopping: {}", reason)
            self._has_stopped_run = True
        self._channel.send(
            Evaluated(step, float(score), float(self._best), bool(reason), dict(metrics))
        )
        self._last_step, self._last_time = step, time.monotonic()

    def evaluate_in_place_of_training(self) -> None:
        """Evaluates in the worker's process. With `auto`, it gives up one that takes too long."""
        began, longest = time.monotonic(), self._longest_secs()
        self.evaluate(lambda: self._channel.should_stop() or time.monotonic() - began > longest)
        if (took := time.monotonic() - began) > longest:
            self._last_took, self._last_time = took, time.monotonic()

    def evaluate_last(self) -> None:
        """Scores the final weights, without which `best/` would not count as the run's best."""
        if self._has_stopped_run:  # that choice stands, should this evaluation take too long
            with self._saving():
                record_evaluation(self._directory.path, self._trainer.counters.global_step)
        began, longest = time.monotonic(), self._longest_secs()

        def is_too_late() -> bool:
            return time.monotonic() - began > (
                _HURRIED_SECS if self._channel.should_hurry() else longest
            )

        self.evaluate(is_too_late)

    def close(self) -> None:
        self._summaries.close()
        self._cleanup.close()

    def _longest_secs(self) -> float:
        if self._settings.every_secs != "auto":
            return math.inf
        share = _TIME_SHARE * self._trainer.counters.training_secs
        return max(_HURRIED_SECS, 2 * self._last_took, share)

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            reason = getattr(error, "strerror", error)
            log.warning("Cannot save to {}: {}", self._directory.best, reason)

    def _score_earlier_best(self, should_stop: Callable[[], bool]) -> bool:
        """Scores `best/` again, since a resumed run may have other evaluation settings."""
        self._best = Disqualified(-math.inf)
        if checkpoint := self._earlier_best():
            load_weights(checkpoint, self._weights)
            self._best = self._score(should_stop)
            self._trainer.refresh()
        return self._best is not None

    def _earlier_best(self) -> Path | None:
        best = self._directory.best
        try:
            return latest_checkpoint(best, to_continue=True)
        except InputError:
            for step in saved_steps(best):
                kept = set_aside(checkpoint_path(best, step))
                log.warning("The best weights are damaged. Their files are now in {}", kept)
        return None

    def _score_untrained(self, plan: Plan) -> float | None:
        """Scores a network of new weights, against which `patience: auto` measures progress."""
        if self._settings.patience != "auto":
            return None
        assert plan.evaluation_env
        with contextlib.ExitStack() as cleanup:
            untrained = self._trainer.algorithm.policy.clone()
            score = plan.domain.scorer(plan.config, plan.evaluation_env, untrained, cleanup)
            deadline = time.monotonic() + _UNTRAINED_SECS
            return score(lambda: self._channel.should_stop() or time.monotonic() > deadline)


def _rank(score: float) -> tuple[bool, float]:
    return not isinstance(score, Disqualified), -math.inf if math.isnan(score) else score


def run_evaluator(plan: Plan, placement: Placement, channel: Channel) -> None:
    """Runs the evaluator's own process, whose trainer only reads the weights."""
    trainer = Trainer(new_algorithm(plan, seed=0), plan.config.run.budget, placement, Stopwatch())
    trainer.store.join()
    trainer.refresh()
    with contextlib.closing(Evaluator(plan, trainer, channel)) as evaluator:
        channel.send(Joined(trainer.counters))
        while not channel.should_stop():
            time.sleep(_POLL_SECS)
            if evaluator.is_due(trainer.store.counters().global_step):
                trainer.refresh()
                evaluator.evaluate(channel.should_stop)
        channel.wait_for_others()
        trainer.refresh()
        evaluator.evaluate_last()
        channel.send(Finished())
