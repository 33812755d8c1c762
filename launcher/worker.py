"""The one training loop: get a rollout, learn from it, report."""

import contextlib
from collections.abc import Callable

import keras
import numpy as np
from logbook import Logger

from a3c import initialization
from a3c.acting import ActionSelector
from a3c.algorithms.base import build_algorithm
from a3c.errors import InputError
from a3c.networks.policy import Policy, build_policy
from a3c.parameters.reader import ShapeMismatch
from a3c.parameters.sessions import LOST_CONNECTION
from a3c.parameters.store import Placement
from a3c.runner import Runner
from a3c.stopwatch import Stopwatch
from a3c.summaries import Summaries
from a3c.trainer import Trainer
from envs.camera import EpisodeCamera
from launcher import environments
from launcher.checkpointer import Checkpointer
from launcher.evaluator import Evaluator
from launcher.messages import Channel, Failure, Finished, Joined, Plan, Role, Stopped
from launcher.reporter import Reporter
from launcher.run_directory import RunDirectory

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
        self._camera: EpisodeCamera | None = None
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
            self._build_trainer(build_policy(*self._plan.spaces, self._config.policy), cleanup)
        else:
            self._build(cleanup)
        self._join()
        if self._is_chief:
            self._checkpointer = Checkpointer(self._trainer, self._plan, self._channel)
        if self._plan.role == Role.SAVING:
            return
        summaries = Summaries(self._directory.worker_path(self._task))
        cleanup.callback(summaries.close)
        reporter = Reporter(self._trainer, self._stopwatch, summaries, self._channel)
        if self._is_chief:
            reporter.add_chief_duties(self._selector, self._camera)
        if self._config.evaluation and not self._config.cluster.num_ps:  # it has no process
            self._evaluator = Evaluator(self._plan, self._trainer, self._channel)
            cleanup.callback(self._evaluator.close)
        with self._trainer.store.taking_part(self._channel.should_stop):
            self._train(reporter)

    def _build(self, cleanup: contextlib.ExitStack) -> None:
        config, task = self._config, self._task
        num_envs = config.cluster.num_envs
        assert config.run.seed is not None  # the launcher has drawn one
        seed = environments.training_seed(
            config.run.seed, self._plan.start_step, task * num_envs, self._plan.attempt
        )
        keras.utils.set_random_seed(seed)  # also Python's and NumPy's, for environments using them

        picture_secs = config.run.picture_secs if self._is_chief else None
        env = environments.build(
            self._plan.env, num_envs, threads=self._threads, render=bool(picture_secs)
        )
        cleanup.callback(env.close)
        if picture_secs:
            env = self._camera = EpisodeCamera(env, picture_secs)

        self._policy = build_policy(
            env.single_observation_space, env.single_action_space, config.policy
        )
        self._selector = ActionSelector(self._policy, seed=seed, compilation=config.trainer.compile)
        self._source = Runner(
            env,
            self._selector,
            length=config.trainer.rollout_length,
            seed=seed,
            name=f"{config.env.name} in worker {task}",
            stopwatch=self._stopwatch,
            should_stop=self._channel.should_stop,
        )
        self._build_trainer(self._policy, cleanup)

    def _build_trainer(self, policy: Policy, cleanup: contextlib.ExitStack) -> None:
        algorithm = build_algorithm(policy, self._config.trainer)
        self._trainer = Trainer(
            algorithm, self._config.run.budget, self._placement, self._stopwatch
        )
        cleanup.callback(self._trainer.store.close)

    def _join(self) -> None:
        store = self._trainer.store
        if self._is_chief:
            try:
                store.lead(self._plan.checkpoint, self._initial_weights)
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
        initialization.calibrate(self._policy, self._source)
        if self._plan.warm_start:
            partial = self._config.run.initial_ckpt_partial
            initialization.warm_start(self._policy, self._plan.warm_start, partial=partial)
        return {name: variable.numpy() for name, variable in self._trainer.weights.items()}

    def _train(self, reporter: Reporter) -> None:
        trainer, budget = self._trainer, self._config.run.budget
        while not budget.is_spent(trainer.counters):
            rollout = self._source.next_rollout(trainer.counters.updates)
            if rollout is None:
                break
            reporter.record(rollout, trainer.train(rollout, self._channel.should_stop))
            if self._checkpointer:
                self._checkpointer.save_if_due()
            self._stopwatch.lap("bookkeeping")
            if self._evaluator and self._evaluator.is_due(trainer.counters.global_step):
                self._evaluator.evaluate(self._channel.should_stop)
                trainer.refresh()  # which keeps that off the training clock
                self._stopwatch.lap("evaluation")
        reporter.flush()
