"""Runs the launcher on the chief's host, which decides where a run starts and how it ended."""

import contextlib
import dataclasses
import functools
import secrets
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from logbook import Logger

from a3c.actors import links
from a3c.config.schedules import Counters
from a3c.errors import InputError
from a3c.storage.checkpoints import latest_checkpoint, step_of
from launcher.cluster.in_process import run_locally
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote.hub import Hub
from launcher.cluster.supervisor import Supervisor
from launcher.cluster.topology import Topology, check_ports
from launcher.config.schema import Config
from launcher.monitoring.display import Display, format_result
from launcher.monitoring.monitor import Callback, Monitor
from launcher.monitoring.status import StatusBoard
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs import resume
from launcher.runs.directory import RunDirectory
from launcher.runs.result import RunError, RunResult

log = Logger(__name__)


@dataclasses.dataclass(frozen=True)
class ChiefLauncher:
    """Starts or resumes a run, supervises its training, and writes its result."""

    topology: Topology
    hub: Hub | None
    display: Display
    callbacks: list[Callback]

    def run(self, plan: Plan, model: dict[str, Any], files: Mapping[str, bytes]) -> RunResult:
        directory, seed = RunDirectory(plan.run_dir), plan.config.run.seed
        seed = secrets.randbits(31) if seed is None else seed
        config = plan.config.with_run(log_dir=directory.path, seed=seed)
        record = functools.partial(directory.write_config, config, model, files)
        checkpoint = latest_checkpoint(directory.checkpoints, to_continue=True)
        resume.check_best(directory, config, is_new=checkpoint is None)
        if checkpoint is None:
            warm_start = resume.find_warm_start(config.run.initial_ckpt_dir)
            plan = dataclasses.replace(plan, config=config, warm_start=warm_start)
            record()
        else:
            resume.check_same_model(directory, model, config)
            plan = dataclasses.replace(plan, config=config, start_step=step_of(checkpoint))
            if finished := _finished_result(config, directory, plan.start_step):
                log.notice(
                    "The run in {} has already finished, at step {:,}. To train it further, "
                    "raise {}",
                    directory.path,
                    finished.env_steps,
                    " or ".join(
                        f"run.{key}" for key, n in config.run if key.startswith("max_") and n
                    ),
                )
                if directory.test_path.exists() or not config.test:
                    return finished
                record()  # the test trusts the stored config, so it must be ours
                return plan.domain.finish(config, finished)
        check_ports(self.topology)
        with contextlib.ExitStack() as stack:
            if config.actors and plan.actors_at:
                hosting = links.hosting(plan.actors_at, config.actors.max_message_bytes)
                plan = dataclasses.replace(plan, actors_at=stack.enter_context(hosting))
            result = self._train(plan, record)
        return plan.domain.finish(config, result)

    def _train(self, plan: Plan, record_config: Callable[[], None]) -> RunResult:
        topology, hub = self.topology, self.hub
        config, directory = plan.config, RunDirectory(plan.run_dir)

        def commit_to_run() -> None:
            # Only once the checkpoint has opened: a failed resumption must change nothing.
            record_config()
            for outdated in (directory.summary_path, directory.test_path):
                outdated.unlink(missing_ok=True)

        monitor = Monitor(
            directory,
            StatusBoard(directory, topology.tasks, plan.actors_at),
            self.display,
            self.callbacks,
            start_step=plan.start_step,
            on_first_join=commit_to_run,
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
                local_error = run_locally(plan, topology, monitor, should_stop)

            result = monitor.result(config.run.budget, interrupted=interruption.signal is not None)
            if monitor.has_joined or plan.checkpoint is None:
                with contextlib.suppress(OSError):  # a full disk has been reported by the save
                    directory.write_summary(result.summary())
            if result.status != "failed":
                log.notice("{}\nResults are in {}", format_result(result), directory.path)

        interruption.deliver()
        if failure := monitor.failure:
            if failure.is_bad_input:
                raise InputError(failure.cause) from local_error
            raise RunError(
                f"{failure.process} failed: {failure.cause}\nSee {directory.log_path} for more."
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
    servers = f"{action} on {cluster.num_ps} ps and"
    if (actors := plan.config.actors) and plan.actors_at:
        learners = f"{servers} {_counted(cluster.num_workers, 'learner')}"
        place = shlex.quote(plan.actors_at.for_joining()) + (" --keys DIR" if actors.keys else "")
        return (
            f"{learners if cluster.num_ps else f'{action} in this process'}, "
            f"with {_counted(actors.count, 'actor')} of {envs}\n"
            f"More can join with: python -m launcher actor --connect {place}"
        )
    if not cluster.num_ps:
        return f"{action} in this process, with {envs}"
    return f"{servers} {_counted(cluster.num_workers, 'worker')} of {envs}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _finished_result(config: Config, directory: RunDirectory, step: int) -> RunResult | None:
    """Returns the earlier result, if the budget leaves nothing to train."""
    result = RunResult(directory.path, "finished", step)
    if (earlier := directory.read_result()) and earlier.env_steps == step:
        result = dataclasses.replace(earlier, status="finished", profile={})
    return result if config.run.budget.is_spent(Counters.from_row(result.summary())) else None
