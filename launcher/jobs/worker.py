"""The one training loop: get a rollout, learn from it, report."""

import contextlib
from collections.abc import Callable

import keras
import numpy as np
from logbook import Logger

from a3c.actors.publisher import Publisher
from a3c.actors.source import PoolSource
from a3c.actors.steps import StepFormat
from a3c.algorithms.base import Algorithm, build_algorithm, shared_weights
from a3c.errors import InputError
from a3c.networks.policy import build_policy
from a3c.parameters.reader import ShapeMismatch
from a3c.parameters.sessions import LOST_CONNECTION
from a3c.parameters.store import Placement
from a3c.stopwatch import Stopwatch
from a3c.training import initialization
from a3c.training.trainer import Trainer
from launcher.domains import environments
from launcher.jobs.actor_config import describe_setup
from launcher.jobs.checkpointer import Checkpointer, MemoryKeeper
from launcher.jobs.evaluator import Evaluator
from launcher.jobs.experience import Player
from launcher.jobs.reporter import Reporter
from launcher.jobs.summaries import Summaries
from launcher.protocol.messages import Channel, Failure, Finished, Joined, Plan, Role, Stopped
from launcher.runs.directory import RunDirectory

log = Logger(__name__)


class Worker:
    """Worker 0 is the chief, which also initialises or restores the model, and saves it."""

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
        self._source: Player | PoolSource
        self._checkpointer: Checkpointer | None = None
        self._evaluator: Evaluator | None = None

    def run(self) -> BaseException | None:
        """Tells the launcher how training ended, and returns the error if there was one.

        Clean-up comes last, since an environment that has failed may never close.
        """
        with contextlib.ExitStack() as cleanup:
            error = self._attempt(self._work, cleanup)
            self._channel.send(Stopped())
            if self._checkpointer:
                error_in_saving = self._attempt(self._checkpointer.save_last)
                error = error or error_in_saving
            if self._evaluator and not error:
                error = self._attempt(self._evaluator.evaluate, self._channel.should_hurry)
            self._channel.send(Finished())
            error_in_closing = self._attempt(cleanup.close)
        return error or error_in_closing

    def _attempt(self, action: Callable[..., object], *arguments: object) -> BaseException | None:
        try:
            action(*arguments)
        except (Exception, SystemExit) as error:
            is_lost = isinstance(error, LOST_CONNECTION)
            self._channel.send(
                Failure.of(f"worker {self._task}", error, is_lost_connection=is_lost)
            )
            return error
        return None

    def _work(self, cleanup: contextlib.ExitStack) -> None:
        if self._plan.role == Role.SAVING:  # with no environments, which may be what failed
            algorithm = self._build_algorithm()
        else:
            algorithm = self._build_source(cleanup)
        self._trainer = Trainer(
            algorithm, self._config.run.budget, self._placement, self._stopwatch
        )
        cleanup.callback(self._trainer.store.close)
        self._join()
        if self._is_chief:
            self._checkpointer = Checkpointer(self._trainer, self._plan, self._channel)
        if self._plan.role == Role.SAVING:
            return
        summaries = Summaries(self._directory.worker_path(self._task))
        cleanup.callback(summaries.close)
        reporter = Reporter(self._trainer, self._source, self._stopwatch, summaries, self._channel)
        if self._is_chief:
            reporter.add_chief_duties()
            algorithm.lead(lambda: environments.build(self._plan.env, 1))
        if self._config.evaluation and not self._config.cluster.num_ps:  # it has no process
            self._evaluator = Evaluator(self._plan, self._trainer, self._channel)
            cleanup.callback(self._evaluator.close)
        with self._trainer.store.participating(self._channel.should_stop):
            self._train(reporter)

    def _build_source(self, cleanup: contextlib.ExitStack) -> Algorithm:
        plan, config, seed = self._plan, self._config, self._plan.seed_of(self._task)
        should_stop = self._channel.should_stop
        if not (config.actors and plan.actors_at):
            self._source = Player(
                config,
                plan.env,
                cleanup,
                owner=f"worker {self._task}",
                seed=seed,
                threads=self._threads,
                should_stop=should_stop,
                picture_secs=config.run.picture_secs if self._is_chief else None,
                stopwatch=self._stopwatch,
            )
            return self._source.algorithm

        keras.utils.set_random_seed(seed)
        algorithm, publisher = self._build_algorithm(), None
        policy = algorithm.policy
        if self._is_chief:
            weights = shared_weights(algorithm)
            publisher = Publisher(plan.actors_at, weights, describe_setup(config, *plan.spaces))
        self._source = PoolSource(
            plan.actors_at,
            StepFormat(
                policy.observation_space,
                policy.actions,
                policy.state_size,
                algorithm.extra_shapes(),
            ),
            config.actors,
            config.trainer,
            width=config.cluster.num_envs,
            seed=seed,
            publisher=publisher,
            stopwatch=self._stopwatch,
            should_stop=should_stop,
        )
        cleanup.callback(self._source.close)
        return algorithm

    def _build_algorithm(self) -> Algorithm:
        policy = build_policy(*self._plan.spaces, self._config.policy)
        return build_algorithm(policy, self._config.trainer)

    def _join(self) -> None:
        store = self._trainer.store
        if self._is_chief:
            try:
                store.restore_or_initialize(self._plan.checkpoint, self._initial_weights)
            except ShapeMismatch as error:
                raise InputError(f"{error}. Set a new run.log_dir") from None
            count = sum(
                int(np.prod(v.shape)) for v in self._trainer.weights.values() if v.trainable
            )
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
        policy = self._trainer.algorithm.policy
        initialization.calibrate(policy, self._source)
        if self._plan.warm_start:
            partial = self._config.run.initial_ckpt_partial
            initialization.warm_start(policy, self._plan.warm_start, partial=partial)
        return {name: variable.numpy() for name, variable in self._trainer.weights.items()}

    def _train(self, reporter: Reporter) -> None:
        trainer, budget = self._trainer, self._config.run.budget
        memory = MemoryKeeper(trainer.algorithm, self._plan, self._task)
        while not budget.is_spent(trainer.counters):
            rollout = self._source.next_rollout(trainer.counters.updates)
            if rollout is None:
                break
            reporter.record(rollout, trainer.train(rollout, self._channel.should_stop))
            if self._checkpointer:
                self._checkpointer.save_if_due()
            memory.save_if_due()
            self._stopwatch.lap("bookkeeping")
            if self._evaluator and self._evaluator.is_due(trainer.counters.global_step):
                self._evaluator.evaluate(self._channel.should_stop)
                trainer.refresh()  # which keeps that off the training clock
                self._stopwatch.lap("evaluation")
        reporter.flush()
        memory.save()
