"""Keeps the folder that holds a series of runs."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from a3c.config.trainer import settings_for
from a3c.errors import InputError, describe
from a3c.storage import python_objects
from a3c.storage.files import write_atomically
from a3c.storage.secrets import for_showing, without_secrets
from a3c.storage.yaml import format_yaml, read_yaml
from envs.trading.data.features import named, source_digests
from envs.trading.data.market import Market
from launcher.config.comparison import describe_changes
from launcher.config.schema import Config
from launcher.domains.lookup import find_domain
from launcher.loading.config import load_config
from launcher.loading.source import ConfigSource, assign_all, fill_in, read_source
from launcher.monitoring.monitor import Callback
from launcher.monitoring.tracking import find_trackers
from launcher.runs.directory import RunDirectory, new_log_dir
from launcher.runs.remote import Mirror
from launcher.runs.result import RunResult
from launcher.trading.arguments import is_built_directly
from launcher.trading.domain import TradingDomain
from launcher.trading.trial_log import PLAN_FILE
from launcher.training.launcher import Launcher

_FREE = (
    *("cluster", "run.log_dir", "run.log_level", "run.picture_secs", "sweep.trials"),
    *("run.callbacks", "sweep.parallel", "env.kwargs.trusted_features"),
)
_SECTIONS = {"sweep": None, "walk_forward": None}


class Series:
    """Trains a series of runs inside the config's `log_dir`, beside any single run of it."""

    def __init__(
        self, section: str, source: ConfigSource, overrides: Mapping[str, Any] | None, trust: bool
    ) -> None:
        self._section, self._overrides = section, dict(overrides or {})
        self._source = read_source(source, trust=trust)  # once, since it may be edited meanwhile
        self.trust = trust
        checked = load_config(self._source, overrides)
        self._domain = find_domain(checked.env)
        if checked.cluster.trusted_interface:
            raise InputError("a series of runs needs one machine: unset cluster.trusted_interface")
        find_trackers(checked.run.callbacks)  # or every run would fail for want of one
        # A sweep over a user's own code is scored by return, unless it asks for a trading metric.
        is_direct = isinstance(self._domain, TradingDomain) and is_built_directly(checked.env.id)
        self.is_trading = isinstance(self._domain, TradingDomain) and (
            is_direct or section != "sweep" or bool(checked.sweep and checked.sweep.metric)
        )
        home = checked.run.log_dir or new_log_dir(checked)
        self.path = home / section.replace("_", "-")
        if self._has_runs():
            fill_in(self._source, RunDirectory(self.path).read_defaults())
        if is_direct:  # a sweep chooses on the validation bars, so by default its runs do not
            fill_in(self._source, {"evaluation": None})
        self.config = load_config(self._source, self._overrides, domain=self._domain)
        if self.is_trading:
            _check_splits(self.config)

    def _has_runs(self) -> bool:
        return any(self.path.glob("*/**/checkpoints")) and (self.path / PLAN_FILE).is_file()

    @contextlib.contextmanager
    def claimed(self, market: Market | None) -> Iterator[None]:
        """Refuses to go on with a series that was begun with other settings or prices."""
        data = self.config.as_data()
        is_nested = self.config.walk_forward and self.config.walk_forward.sweep
        kept = {name: data[name] for name in _SECTIONS if name == self._section or is_nested}
        plan = without_secrets(python_objects.to_plain(data | _SECTIONS | kept, {}))
        plan["data_digest"] = market.digest() if market else None
        if self.is_trading:
            arguments = self.config.env.kwargs
            functions = dict(named(arguments.get("features", ())))
            functions["reward"] = arguments.get("reward")
            plan["source"] = source_digests(functions)
        with (directory := RunDirectory(self.path)).claimed():
            if self._has_runs():
                earlier = read_yaml(self.path / PLAN_FILE)
                if changes := describe_changes(earlier, plan, self.config, ignored=_FREE):
                    raise InputError(
                        f"cannot resume {self.path}: {'; '.join(changes)}. Set a new run.log_dir"
                    )
            with directory.writing():
                write_atomically(self.path / PLAN_FILE, format_yaml(plan).encode())
            yield

    def config_with(self, changes: Mapping[str, Any]) -> Config:
        return load_config(self._source, self._with(changes), domain=self._domain)

    def trainer_section(self) -> dict[str, Any]:
        """Returns the keys that the config and its overrides give under `trainer`."""
        data = read_source(self._source, trust=self.trust)
        assign_all(data, self._overrides)
        return dict(data.get("trainer") or {})

    def train(
        self, name: str, changes: Mapping[str, Any], callbacks: Iterable[Callback]
    ) -> RunResult:
        """Trains one run, unless its budget is spent or the evaluator has stopped it."""
        directory = RunDirectory(self.path / name)
        if (earlier := directory.read_result()) and earlier.status in ("finished", "stopped"):
            return earlier
        overrides = self._with({**changes, "run.log_dir": directory.path, "test": None})
        if self.config.run.mirror:
            overrides["run.mirror"] = f"{self._mirror_url()}/{name}"
        return Launcher(self._source, overrides=overrides, callbacks=callbacks).run()

    def inside(self, name: str, section: str, changes: Mapping[str, Any]) -> "Series":
        """Returns a series of another kind, in a folder of this one."""
        overrides = {**changes, self._section: None, "run.log_dir": self.path / name}
        if self.config.run.mirror:
            overrides["run.mirror"] = f"{self._mirror_url()}/{name}"
        kept = {key: value for key, value in self._overrides.items() if key not in overrides}
        return Series(section, self._source, kept | overrides, self.trust)

    def upload(self, paths: Iterable[Path]) -> None:
        """Mirrors files that were written after their runs' own uploads had ended."""
        if not self.config.run.mirror:
            return
        try:
            mirror = Mirror(self._mirror_url())
            for path in paths:
                mirror.write(path.relative_to(self.path).as_posix(), path.read_bytes())
        except Exception as error:  # each file system has errors of its own
            cause = for_showing(describe(error))
            warnings.warn(f"The mirror is behind ({cause}). Run this again", stacklevel=1)

    def _mirror_url(self) -> str:
        return f"{str(self.config.run.mirror).rstrip('/')}/{self.path.name}"

    def _with(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        last = _SECTIONS | dict(changes)
        if algorithm := changes.get("trainer.algorithm"):
            given = self.trainer_section().items()
            own = {name: value for name, value in given if not lacks(algorithm, f"trainer.{name}")}
            last = {"trainer": own} | last
        return {key: value for key, value in self._overrides.items() if key not in last} | last


def lacks(algorithm: Any, key: str) -> bool:
    """Returns whether a dotted key is in the `trainer` section, but not among the algorithm's."""
    section, _, rest = key.partition(".")
    if section != "trainer" or not rest:
        return False
    try:
        settings = settings_for({"algorithm": algorithm})
    except ValueError:  # its trials will report that
        return False
    return rest.partition(".")[0] not in type(settings).model_fields


def _check_splits(config: Config) -> None:
    if config.env.kwargs.get("split", "train") != "train":
        raise InputError("env.kwargs.split must be train, or later splits would not be unseen")
    changes = config.evaluation.env_kwargs if config.evaluation else {}
    if changes.get("split", "validation") != "validation" or changes.keys() & {"splits", "period"}:
        raise InputError("the split in evaluation.env_kwargs must be validation, as env cuts it")
