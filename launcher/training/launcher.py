"""Takes a run from its config to its result."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c.storage.secrets import check_none_hidden, remember
from envs.randomness import private_globals
from launcher.cluster.cleanup import cleaned_up_if_killed, scratch_directory
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote.follower import Follower
from launcher.cluster.remote.hub import Hub
from launcher.cluster.remote.setups import describe_setup
from launcher.cluster.topology import Topology, check_ports, find_endpoint, plan_cluster
from launcher.loading.config import load_config, resolve
from launcher.loading.source import ConfigSource, read_source
from launcher.monitoring.display import Display
from launcher.monitoring.monitor import Callback
from launcher.monitoring.tracking import find_trackers
from launcher.protocol.logs import logging_to
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs import resume
from launcher.runs.directory import RunDirectory, new_log_dir
from launcher.runs.result import RunError, RunResult
from launcher.runs.uploader import mirrored
from launcher.training.chief import ChiefLauncher
from launcher.training.memory import check_memory

log = Logger(__name__)


class Launcher:
    """Trains the agent that a config describes, or resumes the run in its `run.log_dir`.

    Making one checks the config, and `run` trains.

    Args:
        config: the path of a YAML file, or the same mapping.
        overrides: values by dotted key, as `--set` gives them.
        callbacks: each is called in this process with every row of `metrics.jsonl`, about once a
            second, and local mode waits for it. Returning True stops and saves the run. So does an
            exception, which `run` then raises.
        test_mode: a short Atari run on the config's cluster and trainer, in a directory of its own.
        trust: allows unpickling when `config` is a run's own `config.yaml`.
        job: the only job of the cluster's spec to start.
        task: the only task of that job to start.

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
        self._source, self._overrides = read_source(config, trust=trust), dict(overrides or {})
        self._checked = load_config(self._source, overrides)
        # Only a new run needs its initial weights.
        check_none_hidden(self._checked.with_run(initial_ckpt_dir=None).as_data())
        self._callbacks = list(callbacks)
        self._test_mode = test_mode
        self._choice = job, task

    @private_globals()  # which local mode seeds, and environments may use
    def run(self) -> RunResult:
        """Blocks until the run has ended and been saved, and leaves no process behind.

        Ctrl-C and SIGTERM save first, and then raise KeyboardInterrupt and SystemExit.

        Returns:
            How the run ended, and its scores. On a host without the chief, only `status` and
                `env_steps`.

        Raises:
            InputError: the environment, the directory or a checkpoint cannot be used.
            RunError: a process failed.
        """
        with cleaned_up_if_killed(), contextlib.ExitStack() as stack:
            with warnings.catch_warnings(record=True) as caught:  # there is no log for them yet
                resolved = stack.enter_context(
                    resolve(self._source, self._overrides, self._checked, test_mode=self._test_mode)
                )
                config, spaces = resolved.config, resolved.spaces
                topology = plan_cluster(config, *self._choice)
                actors_at = find_endpoint(config.actors, has_other_hosts=bool(topology.hub))
            trackers = find_trackers(config.run.callbacks)
            check_memory(config, topology.own, spaces[0])
            config = topology.counted_into(config)
            model = resume.describe_model(config, resolved.digest, *spaces)
            setup = describe_setup(config, model, topology) if topology.hub else {}
            if topology.has_chief:
                directory = RunDirectory(config.run.log_dir or new_log_dir(config))
            else:  # all that it writes goes on to the chief's host
                directory = RunDirectory(stack.enter_context(scratch_directory()))
            envs = resolved.training_env, resolved.evaluation_env
            plan = Plan(config, resolved.domain, *envs, spaces, directory.path, actors_at=actors_at)

            stack.enter_context(directory.claimed())
            remember(directory.path, config.as_data())
            display = stack.enter_context(Display(config.run.budget))
            name = "launcher" if topology.has_chief else f"launcher of {topology.own[0].name}"
            stack.enter_context(
                logging_to(directory.log_path, name, config.run.log_level, display.show)
            )
            for note in [*(str(warning.message) for warning in caught), *resolved.warnings]:
                log.warning("{}", note)
            if not topology.has_chief:
                return _follow(plan, topology, setup)
            hub = (
                Hub(topology, setup, directory.path, config.cluster.silence_secs) if setup else None
            )
            stack.enter_context(hub or contextlib.nullcontext())  # should the mirror refuse
            stack.enter_context(mirrored(config.run, directory))
            with hub or contextlib.nullcontext():  # its hosts leave before the last upload
                chief = ChiefLauncher(directory, topology, hub, display, self._callbacks, trackers)
                result = chief.run(plan, model, resolved.files)
                if hub:
                    hub.result = result
                return result


def _follow(plan: Plan, topology: Topology, setup: dict[str, Any]) -> RunResult:
    """Runs this host's tasks as the chief's host orders, until the run ends."""
    check_ports(topology)
    with Interruption() as interruption, LocalHost(plan, topology) as host:
        ending = Follower(host, plan, topology, setup, interruption).run()
    interruption.signal = interruption.signal or (ending.signal if ending else None)
    interruption.deliver()  # every host exits as a stopped one, so that a scheduler retries all
    assert ending
    if ending.status == "failed":
        raise RunError(f"the run failed: {ending.cause}")
    log.notice("The run has ended ({}). Its results are on the chief's host", ending.status)
    return RunResult(plan.config.run.log_dir or Path(), ending.status, ending.env_steps)
