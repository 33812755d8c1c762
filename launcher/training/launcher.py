"""A run, from its config to its result."""

import contextlib
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from launcher.cluster.actor_address import find_endpoint
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote.follower import Follower
from launcher.cluster.remote.hub import Hub
from launcher.cluster.remote.setups import describe_setup
from launcher.cluster.topology import Topology, check_ports, plan_cluster
from launcher.domains import environments
from launcher.loading.config import ConfigSource, load_config
from launcher.loading.test_mode import for_test_mode
from launcher.monitoring.display import Display
from launcher.monitoring.monitor import Callback
from launcher.planning.instances import check_instances
from launcher.protocol.logs import logging_to
from launcher.protocol.messages import Plan
from launcher.protocol.signals import Interruption
from launcher.runs import resume
from launcher.runs.directory import RunDirectory, new_log_dir
from launcher.runs.result import RunError, RunResult
from launcher.runs.uploader import mirrored
from launcher.trading import domain
from launcher.training.chief import ChiefLauncher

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
                topology = plan_cluster(config, *self._choice)
                actors_at = find_endpoint(config.actors, has_other_hosts=bool(topology.hub))
                env = stack.enter_context(domain.prepared(config))
            notes = [str(warning.message) for warning in caught]
            config = topology.counted_into(config).model_copy(update={"env": env.stored})
            check_instances(config)
            spaces = environments.probe_all_spaces(config, env)
            model = resume.describe_model(config, env.data_digest, *spaces)
            setup = describe_setup(config, model, topology) if topology.hub else {}
            if topology.has_chief:
                directory = RunDirectory(config.run.log_dir or new_log_dir(config))
            else:  # all that it writes goes on to the chief's host
                directory = RunDirectory(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            plan = Plan(
                config,
                env.for_workers,
                env.for_evaluator,
                spaces,
                directory.path,
                actors_at=actors_at,
            )

            stack.enter_context(directory.claimed())
            display = stack.enter_context(Display(config.run.budget))
            name = "launcher" if topology.has_chief else f"launcher of {topology.own[0].name}"
            stack.enter_context(
                logging_to(directory.log_path, name, config.run.log_level, display.show)
            )
            for note in notes:
                log.warning("{}", note)
            if not topology.has_chief:
                return _follow(plan, topology, setup)
            hub = (
                Hub(topology, setup, directory.path, config.cluster.silence_secs) if setup else None
            )
            stack.enter_context(hub or contextlib.nullcontext())  # should the mirror refuse
            stack.enter_context(mirrored(config.run, directory))
            with hub or contextlib.nullcontext():  # its hosts leave before the last upload
                result = ChiefLauncher(topology, hub, display, self._callbacks).run(
                    plan, model, env.files
                )
                if hub:
                    hub.result = result
                return result


def _follow(plan: Plan, topology: Topology, setup: dict[str, Any]) -> RunResult:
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
