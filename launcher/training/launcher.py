"""Takes a run from its config to its result."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c.errors import InputError
from a3c.storage import python_objects
from a3c.storage.saved_run import DEFAULTS_FILE
from a3c.storage.secrets import check_none_hidden, hiding_secrets_of, remember, without_secrets
from a3c.storage.yaml import format_yaml
from envs.randomness import private_globals
from launcher.cluster.actor_address import find_endpoint
from launcher.cluster.cleanup import cleaned_up_if_killed, scratch_directory
from launcher.cluster.local_host import LocalHost
from launcher.cluster.remote.follower import Follower
from launcher.cluster.remote.hub import Hub
from launcher.cluster.remote.setups import describe_setup
from launcher.cluster.topology import Topology, check_ports, plan_cluster
from launcher.config.applicability import TaskFacts, ignored_changes
from launcher.domains.lookup import find_domain
from launcher.domains.settling import settle
from launcher.loading.config import ConfigSource, load_config, read_source
from launcher.loading.test_mode import for_test_mode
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
        self._source, self._overrides = read_source(config, trust=trust), dict(overrides or {})
        checked = load_config(self._source, overrides)
        check_none_hidden(
            checked.with_run(initial_ckpt_dir=None).as_data()
        )  # only new runs need it
        self._env = checked.env
        self._callbacks = list(callbacks)
        self._test_mode = test_mode
        self._choice = job, task

    @private_globals()  # which local mode seeds, and environments may use
    def run(self) -> RunResult:
        """Blocks until the run has ended and been saved, and leaves no process behind.

        Ctrl-C and SIGTERM save first, and then raise KeyboardInterrupt and SystemExit.

        Raises:
            InputError: the environment, the directory or a checkpoint cannot be used.
            RunError: a process failed.
        """
        domain = find_domain(self._env)
        config = given = load_config(self._source, self._overrides, domain=domain)
        if self._test_mode:
            config = given = for_test_mode(config)
            domain = find_domain(config.env)
        if kept := resume.stored_defaults(config.run):
            with contextlib.suppress(InputError):  # they do not fit, as with another algorithm
                config = load_config(self._source, self._overrides, domain=domain, defaults=kept)
        trackers = find_trackers(config.run.callbacks)
        with cleaned_up_if_killed(), contextlib.ExitStack() as stack:
            stack.enter_context(hiding_secrets_of(config.as_data()))
            with warnings.catch_warnings(record=True) as caught:  # there is no log for them yet
                prepared = stack.enter_context(domain.prepare(config))
                config = prepared.config or config
                topology = plan_cluster(config, *self._choice)
                actors_at = find_endpoint(config.actors, has_other_hosts=bool(topology.hub))
            notes = [str(warning.message) for warning in caught]
            config, envs, spaces = settle(config, domain, prepared, is_resuming=bool(kept))
            check_memory(config, topology.own, spaces[0])
            notes += ignored_changes(config, TaskFacts(domain.name, spaces[0]))
            defaults = python_objects.to_plain(kept or resume.defaults_taken(given, config), {})
            files = {
                **prepared.files,
                DEFAULTS_FILE: format_yaml(without_secrets(defaults)).encode(),
            }
            stored_env = config.env.with_arguments(prepared.stored_kwargs)
            config = topology.counted_into(config).model_copy(update={"env": stored_env})
            model = resume.describe_model(config, prepared.digest, *spaces)
            setup = describe_setup(config, model, topology) if topology.hub else {}
            if topology.has_chief:
                directory = RunDirectory(config.run.log_dir or new_log_dir(config))
            else:  # all that it writes goes on to the chief's host
                directory = RunDirectory(stack.enter_context(scratch_directory()))
            plan = Plan(config, domain, *envs, spaces, directory.path, actors_at=actors_at)

            stack.enter_context(directory.claimed())
            remember(directory.path, config.as_data())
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
                chief = ChiefLauncher(directory, topology, hub, display, self._callbacks, trackers)
                result = chief.run(plan, model, files)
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
