"""Runs the launcher on the chief's host, which decides where a run starts and how it ended."""

import contextlib
import dataclasses
import functools
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c.actors import links
from a3c.config.schedules import Counters
from a3c.errors import InputError
from a3c.storage.best import forget_evaluations_after
from a3c.storage.checkpoints import latest_checkpoint, step_of
from a3c.storage.secrets import advice_for, for_showing, hidden_values
from launcher.cluster.in_process import run_locally
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote.hub import Hub
from launcher.cluster.supervisor import Supervisor
from launcher.cluster.topology import Topology, check_ports
from launcher.cluster.watchdog import Watchdog
from launcher.config.schema import Config
from launcher.domains import environments
from launcher.monitoring.display import Display, format_result
from launcher.monitoring.monitor import Callback, Monitor
from launcher.monitoring.recent import RecentEpisodes
from launcher.monitoring.review import Review
from launcher.monitoring.status import StatusBoard
from launcher.monitoring.tracking import OpenTracker, tracking
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs import resume
from launcher.runs.directory import RunDirectory, as_stored
from launcher.runs.history import History
from launcher.runs.result import RunError, RunResult
from launcher.runs.warm_start import WarmStart

log = Logger(__name__)


@dataclasses.dataclass(frozen=True)
class ChiefLauncher:
    """Starts or resumes a run, supervises its training, and writes its result."""

    directory: RunDirectory
    topology: Topology
    hub: Hub | None
    display: Display
    callbacks: list[Callback]
    trackers: Mapping[str, OpenTracker]

    def run(self, plan: Plan, model: dict[str, Any], files: Mapping[str, bytes]) -> RunResult:
        directory, history = self.directory, History(self.directory)
        with directory.writing():
            checkpoint = latest_checkpoint(directory.checkpoints, to_continue=True)
        if checkpoint:
            resume.check_same_model(directory, model, plan.config)
            resume.check_same_start(directory, plan.config, history)
        step, first_seed = (step_of(checkpoint), history.first_seed) if checkpoint else (0, None)
        seed = resume.choose_seed(plan.config.run.seed, first_seed)
        config = plan.config.with_run(log_dir=directory.path, seed=seed)
        plan = dataclasses.replace(plan, config=config, start_step=step)

        def record() -> None:
            with directory.writing():
                history.add(config, step)
                directory.write_config(config, model, files)
                directory.test_path.unlink(missing_ok=True)

        if checkpoint and (finished := _finished_result(config, directory, step)):
            resume.check_same_result(directory, config, history)
            _report_finished(config, finished)
            if config.test and (_changes_test(config, history) or not directory.test_path.exists()):
                record()  # the test trusts the stored config, so it must be ours
                return plan.domain.finish(config, finished)
            return finished

        def commit() -> None:
            record()
            directory.summary_path.unlink(missing_ok=True)

        check_ports(self.topology)
        if checkpoint:
            resume.report_lost_steps(directory, step)
            with directory.writing():
                forget_evaluations_after(directory.path, step)
            for change in history.changes(config):
                log.notice("Changed since the last launch: {}", change)
            plan = dataclasses.replace(plan, attributes=directory.read_attributes())
            for name, value in plan.attributes.items():
                log.notice("A callback has set env.attributes.{} to {}", name, value)
        else:
            if start := WarmStart.find(config.run):
                plan = dataclasses.replace(plan, warm_start=start.checkpoint)
            resume.report_lost_steps(directory, step)
            with directory.writing():
                resume.set_earlier_run_aside(directory)
            commit()
        with contextlib.ExitStack() as stack:
            if config.actors and plan.actors_at:
                hosting = links.hosting(plan.actors_at, config.actors.max_message_bytes)
                plan = dataclasses.replace(plan, actors_at=stack.enter_context(hosting))
            senders = stack.enter_context(tracking(self.trackers, config, directory, history))
            result = self._train(plan, [*senders, *self.callbacks], commit if checkpoint else None)
        return plan.domain.finish(config, result)

    def _train(
        self, plan: Plan, callbacks: list[Callback], commit: Callable[[], None] | None
    ) -> RunResult:
        """Trains, and calls `commit` once that works: a failed resumption must change nothing."""
        topology, hub, directory, config = self.topology, self.hub, self.directory, plan.config
        monitor = Monitor(
            directory,
            StatusBoard(directory, topology.tasks, plan.actors_at),
            self.display,
            callbacks,
            start_step=plan.start_step,
            commit=commit,
            check_attribute=functools.partial(environments.read_attribute, plan.env),
        )
        log.notice(_announcement(plan))
        monitor.board.write()
        local_error = None
        with Interruption() as interruption:

            def should_stop() -> bool:
                if hub and hub.signal:
                    interruption.signal = interruption.signal or hub.signal
                return monitor.stop_requested or interruption.signal is not None

            if config.cluster.num_ps:
                with LocalHost(plan, topology) as local:
                    hosts = hub.with_local(local) if hub else local
                    Supervisor(plan, topology.tasks, hosts, monitor, should_stop).run()
            else:
                finish = functools.partial(monitor.finish, config.run.budget, interrupted=True)
                watchdog = Watchdog(monitor.board, config.cluster.stall_secs, before_exit=finish)
                local_error = run_locally(plan, topology, monitor, should_stop, watchdog)

            result = monitor.finish(config.run.budget, interrupted=interruption.signal is not None)
            if not (monitor.failure or result.status == "failed"):
                _report_end(plan, result, monitor.review)
            elif monitor.failure and interruption.signal:  # which is raised in place of the error
                log.warning("{} failed: {}", monitor.failure.process, monitor.failure.cause)

        interruption.deliver()
        if failure := monitor.failure:
            if failure.is_bad_input:
                raise InputError(failure.cause) from local_error
            raise RunError(
                f"{failure.process} failed: {for_showing(failure.cause)}\n"
                f"See {directory.log_path} for more."
            ) from local_error
        if monitor.callback_error:
            raise monitor.callback_error
        return result


def _announcement(plan: Plan) -> str:
    cluster, name = plan.config.cluster, plan.config.env.name
    action = f"Training {name}"
    if plan.checkpoint:
        action = f"Resuming {name} from step {plan.start_step:,}"
    envs = _counted(cluster.num_envs, "environment")
    algorithm = plan.config.trainer.algorithm
    action += f" by {getattr(algorithm, '__name__', algorithm)}"
    servers = f"{action} on {cluster.num_ps} ps and"
    if (actors := plan.config.actors) and plan.actors_at:
        learners = f"{servers} {_counted(cluster.num_workers, 'learner')}"
        place = shlex.quote(plan.actors_at.for_joining()) + (" --keys DIR" if actors.keys else "")
        return (
            f"{learners if cluster.num_ps else f'{action} in this process'}, "
            f"with {_counted(actors.count, 'actor')} of {envs}\n"
            f"More can join with: {_program()} actor --connect {place}"
        )
    if not cluster.num_ps:
        return f"{action} in this process, with {envs}"
    return f"{servers} {_counted(cluster.num_workers, 'worker')} of {envs}"


def _report_end(plan: Plan, result: RunResult, review: Review) -> None:
    log.notice("{}\nResults are in {}", format_result(result), result.run_dir)
    if result.status == "interrupted":
        log.notice(
            "To resume: {} --config {}", _program(), _shortened(result.run_dir / "config.yaml")
        )
        hidden = hidden_values(as_stored(plan.config.with_run(initial_ckpt_dir=None)))
        if hidden:
            log.notice("That file holds no secrets, so first set {}", advice_for(hidden))
        return
    if result.env_steps or not plan.config.trainer.demonstrations:
        review.report(
            plan.spaces[1],
            has_entropy_bonus="entropy_weight" in plan.config.trainer.schedules(),
            has_best=result.best_return is not None,
        )
    if not (plan.config.sweep or plan.config.walk_forward):
        command = plan.domain.next_command.format(run=_shortened(result.run_dir))
        log.notice("Next: {} {}", _program(), command)


def _program() -> str:
    """Returns the command in a form that works for this user, who may not have it on the path."""
    if shutil.which("a3c-lab"):
        return "a3c-lab"
    return f"{_shortened(Path(sys.executable))} -m launcher"


def _shortened(path: Path) -> str:
    """Returns a path as it would be typed in a shell, in the working directory."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _report_finished(config: Config, result: RunResult) -> None:
    limits = [f"run.{key}" for key, limit in config.run if key.startswith("max_") and limit]
    log.notice(
        "The run in {} has already finished, at step {:,}. To train it further, raise {}",
        result.run_dir,
        result.env_steps,
        " or ".join(limits),
    )


def _changes_test(config: Config, history: History) -> bool:
    return any(change.startswith("test") for change in history.changes(config))


def _finished_result(config: Config, directory: RunDirectory, step: int) -> RunResult | None:
    """Returns the earlier result, if the budget leaves nothing to train."""
    recent = RecentEpisodes(directory.episodes_path, step)  # for a run killed before its summary
    result = RunResult(directory.path, "finished", step, episode_return=recent.mean("score"))
    if (earlier := directory.read_result()) and earlier.env_steps == step:
        result = dataclasses.replace(earlier, status="finished", profile={})
    return result if config.run.budget.is_spent(Counters.from_row(result.summary())) else None
