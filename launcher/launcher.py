"""A run, from its config to its result."""

import contextlib
import dataclasses
import functools
import secrets
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c.errors import InputError
from a3c.parameters.checkpoints import latest_checkpoint, step_of
from a3c.schedules import Counters
from launcher import environments, resuming, trading
from launcher.cluster import Cluster
from launcher.config import Config
from launcher.config_loading import ConfigSource, load_config
from launcher.hosts.follower import Follower
from launcher.hosts.hub import Hub
from launcher.hosts.local import LocalHost
from launcher.hosts.roster import Roster, check_ports, draw_up
from launcher.hosts.setups import describe_setup
from launcher.local import run_locally
from launcher.logs import logging_to
from launcher.messages import Plan
from launcher.mirroring import mirrored
from launcher.monitor import Callback, Monitor
from launcher.progress import Display, format_result
from launcher.results import RunError, RunResult
from launcher.run_directory import RunDirectory, new_log_dir
from launcher.signals import Interruption
from launcher.status import StatusBoard
from launcher.test_mode import for_test_mode

log = Logger(__name__)


class Launcher:
    """Trains the agent that a config describes, or resumes the run in its `run.log_dir`.

    Args:
        config: the path of a YAML file, or the same mapping.
        overrides: values by dotted key, as `--set` gives them.
        callbacks: each is called with every row of `metrics.jsonl`, about once a second. One that
            returns True stops the run, which is then saved.
        test_mode: a short Atari run on the config's cluster and trainer, in a directory of its own.
        trust: allows unpickling when `config` is a run's own `config.yaml`.
        job, task: start only this job of the cluster's spec, or only this one of its tasks.

    Raises:
        InputError: the config is wrong.
    """

    def __init__(
        self,
        config: ConfigSource,
        *,
        overrides: Mapping[str, Any] | None = None,
        callbacks: Iterable[Callback] = (),
        test_mode: bool = False,
        trust: bool = False,
        job: str | None = None,
        task: int | None = None,
    ) -> None:
        self._config = load_config(config, overrides, trust=trust)
        self._callbacks = list(callbacks)
        self._test_mode = test_mode
        self._choice = job, task

    def run(self) -> RunResult:
        """Blocks until the run has ended and been saved, and leaves no process behind.

        Ctrl-C and SIGTERM save first, and then raise KeyboardInterrupt and SystemExit.

        Raises:
            InputError: the environment, the directory or a checkpoint cannot be used.
            RunError: a process failed.
        """
        config = for_test_mode(self._config) if self._test_mode else self._config
        with contextlib.ExitStack() as stack:
            with warnings.catch_warnings(record=True) as caught:  # there is no log for them yet
                roster = draw_up(config, *self._choice)
                env = stack.enter_context(trading.prepared(config))
            notes = [str(warning.message) for warning in caught]
            config = roster.counted_into(config).model_copy(update={"env": env.stored})
            spaces = environments.probe_all_spaces(config, env)
            model = resuming.describe_model(config, env.data_digest, *spaces)
            setup = describe_setup(config, model, roster) if roster.hub else {}
            if roster.leads:
                directory = RunDirectory(config.run.log_dir or new_log_dir(config))
            else:  # all that it writes goes on to the chief's host
                directory = RunDirectory(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            plan = Plan(config, env.for_workers, env.for_evaluator, spaces, directory.path, 0, None)

            stack.enter_context(directory.claimed())
            display = stack.enter_context(Display(config.run.budget))
            name = "launcher" if roster.leads else f"launcher of {roster.own[0].name}"
            stack.enter_context(
                logging_to(directory.log_path, name, config.run.log_level, display.show)
            )
            for note in notes:
                log.warning("{}", note)
            if not roster.leads:
                return _follow(plan, roster, setup)
            hub = Hub(roster, setup, directory.path, config.cluster.silence_secs) if setup else None
            stack.enter_context(mirrored(config.run.mirror, directory))
            with hub or contextlib.nullcontext():
                result = self._lead(plan, roster, hub, model, env.files, display)
                if hub:
                    hub.result = result
                return result

    def _lead(
        self,
        plan: Plan,
        roster: Roster,
        hub: Hub | None,
        model: dict[str, Any],
        files: Mapping[str, bytes],
        display: Display,
    ) -> RunResult:
        directory, seed = RunDirectory(plan.run_dir), plan.config.run.seed
        seed = secrets.randbits(31) if seed is None else seed
        config = plan.config.with_run(log_dir=directory.path, seed=seed)
        record = functools.partial(directory.write_config, config, model, files)
        checkpoint = latest_checkpoint(directory.checkpoints, to_continue=True)
        resuming.check_best(directory, config, is_new=checkpoint is None)
        if checkpoint is None:
            warm_start = resuming.find_warm_start(config.run.initial_ckpt_dir)
            plan = dataclasses.replace(plan, config=config, warm_start=warm_start)
            record()
        else:
            resuming.check_same_model(directory, model)
            plan = dataclasses.replace(plan, config=config, start_step=step_of(checkpoint))
            if finished := _finished_result(config, directory, plan.start_step):
                log.notice(
                    "The run in {} has already finished, at step {:,}. To train it further, "
                    "raise run.max_env_steps or run.max_secs",
                    directory.path,
                    finished.env_steps,
                )
                return finished
        check_ports(roster)
        return self._train(plan, roster, hub, record, display)

    def _train(
        self,
        plan: Plan,
        roster: Roster,
        hub: Hub | None,
        record_config: Callable[[], None],
        display: Display,
    ) -> RunResult:
        config, directory = plan.config, RunDirectory(plan.run_dir)

        def commit_to_run() -> None:
            # Only once the checkpoint has opened: a failed resumption must change nothing.
            record_config()
            directory.summary_path.unlink(missing_ok=True)

        monitor = Monitor(
            directory,
            StatusBoard(directory, roster.tasks),
            display,
            self._callbacks,
            start_step=plan.start_step,
            on_first_join=commit_to_run,
        )
        log.notice(_announcement(plan))
        monitor.board.write()
        local_error = None
        with Interruption() as interruption:

            def should_stop() -> bool:
                is_asked = monitor.stop_requested or bool(hub and hub.stop_requested)
                return is_asked or interruption.signal is not None

            if config.cluster.num_ps:
                with LocalHost(plan, roster) as local:
                    hosts = hub.with_local(local) if hub else local
                    Cluster(plan, roster.tasks, hosts, monitor, should_stop).run()
            else:
                local_error = run_locally(plan, roster.tasks[0], monitor, should_stop)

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


def _follow(plan: Plan, roster: Roster, setup: dict[str, Any]) -> RunResult:
    check_ports(roster)
    with Interruption() as interruption, LocalHost(plan, roster) as host:
        ending = Follower(host, plan, roster, setup, lambda: interruption.signal is not None).run()
    interruption.deliver()
    assert ending
    if ending.status == "failed":
        raise RunError(f"the run failed: {ending.cause}")
    log.notice("The run has ended ({}). Its results are on the chief's host", ending.status)
    return RunResult(plan.config.run.log_dir or Path(), ending.status, ending.env_steps)


def _announcement(plan: Plan) -> str:
    cluster, name = plan.config.cluster, plan.config.env.name
    action = f"Training {name}"
    if plan.checkpoint:
        action = f"Resuming {name} from step {plan.start_step:,}"
    envs = f"{cluster.num_envs} environment{'s' * (cluster.num_envs > 1)}"
    if not cluster.num_ps:
        return f"{action} in this process, with {envs}"
    workers = f"{cluster.num_workers} worker{'s' * (cluster.num_workers > 1)}"
    return f"{action} on {cluster.num_ps} ps and {workers} of {envs}"


def _finished_result(config: Config, directory: RunDirectory, step: int) -> RunResult | None:
    """The earlier result, if the budget leaves nothing to train."""
    result = RunResult(directory.path, "finished", step)
    if (earlier := directory.read_result()) and earlier.env_steps == step:
        result = dataclasses.replace(earlier, status="finished", profile={})
    counters = Counters(step, result.updates, result.training_secs)
    return result if config.run.budget.is_spent(counters) else None
