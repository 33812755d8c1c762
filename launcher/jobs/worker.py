"""Runs the one training loop: get a rollout, learn from it, report."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from logbook import Logger

from a3c.actors.publisher import Publisher
from a3c.actors.source import PoolSource
from a3c.actors.steps import StepFormat
from a3c.algorithms.base import Algorithm
from a3c.errors import InputError
from a3c.parameters.links import ServerLost
from a3c.parameters.reader import ShapeMismatch
from a3c.parameters.store import Placement
from a3c.replay.demonstrations import read_demonstrations
from a3c.rollout import ExperienceSource, Rollout, RolloutContext
from a3c.stopwatch import Stopwatch
from a3c.training import initialization
from a3c.training.trainer import Trainer
from launcher.config.attributes import values_at
from launcher.jobs.actor_config import setup_for_actors
from launcher.jobs.checkpointer import Checkpointer, ReplayKeeper
from launcher.jobs.evaluator import Evaluator
from launcher.jobs.experience import TaskExperience, new_algorithm
from launcher.jobs.reporter import Reporter
from launcher.jobs.summaries import Summaries
from launcher.protocol.messages import (
    Channel,
    Failure,
    Finished,
    Joined,
    Plan,
    Recovered,
    Role,
    Stopped,
)
from launcher.runs.directory import RunDirectory
from launcher.runs.journal import Journal, take_journal

log = Logger(__name__)


class Worker:
    """Trains in one process. Worker 0 is the chief, which also initialises and saves the model."""

    def __init__(self, plan: Plan, placement: Placement, channel: Channel, threads: int) -> None:
        self._plan = plan
        self._config = plan.config
        assert placement.task is not None
        self._placement, self._task = placement, placement.task
        self._channel = channel
        self._threads = threads
        self._is_chief = placement.is_chief
        self._directory = RunDirectory(plan.run_dir)
        self._stopwatch = Stopwatch()
        self._source: ExperienceSource
        self._demonstrations: Rollout | None = None
        self._reporter: Reporter | None = None
        self._checkpointer: Checkpointer | None = None
        self._evaluator: Evaluator | None = None

    def run(self) -> BaseException | None:
        """Tells the launcher how training ended, and returns the error if there was one.

        Clean-up comes last, since an environment that has failed may never close.
        """
        with contextlib.ExitStack() as cleanup:
            try:
                error = self._attempt(self._work, cleanup)
            except KeyboardInterrupt:  # in local mode, a second stop signal gives up a hung step
                if not self._channel.should_stop():
                    raise
                error = None
            self._channel.send(Stopped())
            if self._checkpointer:
                error_in_saving = self._attempt(self._checkpointer.save_last)
                error = error or error_in_saving
            if self._evaluator and not error:
                error = self._attempt(self._evaluator.evaluate_last)
            self._checkpointer = None  # its session is about to close
            self._channel.send(Finished())
            error_in_closing = self._attempt(cleanup.close)
        return error or error_in_closing

    def save_new_steps(self) -> None:
        """Saves the model from another thread, while this worker is stuck."""
        if self._checkpointer:
            self._attempt(self._checkpointer.save_new_steps)

    def _attempt(self, action: Callable[..., object], *arguments: object) -> BaseException | None:
        try:
            action(*arguments)
        except (Exception, SystemExit) as error:
            name, is_lost = f"worker {self._task}", isinstance(error, ServerLost)
            self._channel.send(Failure.of(name, error, is_lost_connection=is_lost))
            return error
        return None

    def _work(self, cleanup: contextlib.ExitStack) -> None:
        seed = self._plan.seed_of(self._task)
        algorithm = new_algorithm(self._plan, seed)
        self._trainer = Trainer(
            algorithm, self._config.run.budget, self._placement, self._stopwatch
        )
        cleanup.callback(self._trainer.store.close)
        if self._plan.role != Role.SAVING:  # which has no environments, as they may be what failed
            self._source = self._open_source(algorithm, seed, cleanup)
            if path := self._config.trainer.demonstrations:
                self._demonstrations = read_demonstrations(path, *self._plan.spaces)
                algorithm.take_demonstrations(self._demonstrations)
        self._join()
        if self._is_chief:
            self._checkpointer = Checkpointer(self._trainer, self._plan, self._channel)
        if self._plan.role == Role.SAVING:
            return
        summaries = Summaries(self._directory.worker_path(self._task))
        cleanup.callback(summaries.close)
        journal = self._open_journal()
        cleanup.callback(journal.close)
        self._reporter = Reporter(
            self._trainer,
            self._source,
            self._stopwatch,
            summaries,
            journal,
            self._channel,
            self._is_chief,
        )
        if self._config.evaluation and not self._config.cluster.num_ps:  # it has no process
            self._evaluator = Evaluator(self._plan, self._trainer, self._channel)
            cleanup.callback(self._evaluator.close)
        with self._trainer.store.participating(self._channel.should_stop):
            self._train(self._reporter)

    def _open_journal(self) -> Journal:
        """First hands in what a predecessor left, unless the model has gone back to before it."""
        folder = self._directory.worker_path(self._task)
        last_step = math.inf if self._plan.role == Role.REJOINING else self._plan.start_step
        if entries := [one for one in take_journal(folder) if one.end.env_steps <= last_step]:
            self._channel.send(Recovered(entries))
        return Journal(folder)

    def _open_source(
        self, algorithm: Algorithm, seed: int, cleanup: contextlib.ExitStack
    ) -> ExperienceSource:
        plan, config, policy = self._plan, self._config, algorithm.policy
        name, should_stop = f"{config.env.name} in worker {self._task}", self._channel.should_stop
        context = RolloutContext(seed, name, should_stop, self._stopwatch, self._is_chief)
        if config.actors and (endpoint := plan.actors_at):
            setup = setup_for_actors(config, *plan.spaces)
            step_format = StepFormat(
                plan.spaces[0],
                policy.actions,
                policy.state_size,
                algorithm.extra_shapes,
                is_for_replay=config.trainer.REPLAYS and not config.trainer.SEARCHES,
            )
            pool = PoolSource(
                endpoint,
                step_format,
                config.actors,
                config.trainer,
                context,
                width=config.cluster.num_envs,
                publisher=Publisher(endpoint, algorithm, setup) if self._is_chief else None,
                while_waiting=lambda: self._reporter.report_if_idle() if self._reporter else None,
            )
            context = dataclasses.replace(context, pool=pool)
        return TaskExperience(plan, algorithm, context, self._threads, cleanup)

    def _join(self) -> None:
        store = self._trainer.store
        if self._is_chief:
            try:
                store.restore_or_initialize(self._plan.checkpoint, self._initial_weights)
            except ShapeMismatch as error:
                raise InputError(f"{error}. Set a new run.log_dir") from None
            count = sum(math.prod(v.shape) for v in self._trainer.weights.values() if v.trainable)
            if not self._plan.attempt:
                log.notice("The model has {:,} parameters", count)
        else:
            store.join()
        if self._plan.role == Role.REJOINING:
            store.leave()  # from wherever in a round its predecessor died
        self._trainer.refresh()
        step = self._trainer.counters.global_step
        log.info("Training {} environments from step {:,}", self._config.cluster.num_envs, step)
        self._channel.send(Joined(self._trainer.counters))

    def _initial_weights(self) -> dict[str, np.ndarray]:
        start, partial = self._plan.warm_start, self._config.run.initial_ckpt_partial
        self._source.set_attributes(self._attributes())
        return initialization.initial_weights(
            self._trainer,
            self._source,
            start,
            partial=partial,
            demonstrations=self._demonstrations,
            should_stop=self._channel.should_stop,
        )

    def _train(self, reporter: Reporter) -> None:
        trainer, budget = self._trainer, self._config.run.budget
        replay = ReplayKeeper(trainer.algorithm.saved_replay, self._plan, self._task)
        while not budget.is_spent(trainer.counters):
            self._source.set_attributes(self._attributes())
            rollout = self._source.next_rollout(trainer.counters.updates)
            if rollout is None:
                break
            between_updates = functools.partial(self._between_updates, reporter, rollout)
            reporter.record(rollout, trainer.train(rollout, between_updates))
            if self._checkpointer:
                self._checkpointer.save_if_due(before=reporter.flush)  # so a kill loses no episode
            replay.save_if_due()
            self._stopwatch.lap("bookkeeping")
            if self._evaluator and self._evaluator.is_due(trainer.counters.global_step):
                self._evaluator.evaluate_in_place_of_training()
                trainer.refresh()  # which keeps that off the training clock
                self._stopwatch.lap("evaluation")
        reporter.flush()
        replay.save()

    def _attributes(self) -> dict[str, Any]:
        config = self._config
        scheduled = values_at(config.env.attributes, self._trainer.counters, config.run.budget)
        return {**scheduled, **self._plan.attributes, **self._channel.attributes}

    def _between_updates(self, reporter: Reporter, rollout: Rollout) -> bool:
        """Returns whether to stop learning from a rollout."""
        reporter.secure(rollout)
        return self._channel.should_stop()
