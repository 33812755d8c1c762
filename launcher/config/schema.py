"""Defines the schema of a config. The sections that `a3c` reads are defined there."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from a3c import plugins
from a3c.config.actors import ActorSettings
from a3c.config.endpoints import is_loopback
from a3c.config.limits import (
    MOST_PROCESSES,
    Environments,
    Repeats,
    Servers,
    Simulations,
    Timeout,
    Workers,
)
from a3c.config.schedules import Budget
from a3c.config.schema import (
    AbsolutePath,
    Arguments,
    Count,
    NonNegative,
    NonNegativeInteger,
    Number,
    Positive,
    Section,
    Text,
    check_path,
)
from a3c.config.settings import PolicySettings, SelfPlaySettings
from a3c.config.trainer import (
    A3CSettings,
    TrainerSettings,
    policy_defaults,
    settings_for,
)
from a3c.storage.checkpoints import Retention
from launcher.config.callbacks import Callbacks
from launcher.config.series import SweepSettings, WalkForwardSettings
from launcher.config.wrappers import check_wrapper


class Address(NamedTuple):
    """Holds the host and the port of a task."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError("should be host:port")
        return cls(host.strip("[]"), int(port))

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def machine(self) -> str:
        return "localhost" if self.is_loopback else self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_url(location: object) -> bool:
    return isinstance(location, str) and re.match(r"[a-z][\w+:.-]*://", location) is not None


def _check_address(text: str) -> str:
    Address.parse(text)
    return text


def _check_env_id(value: Any) -> Any:
    if callable(value):
        return plugins.reference_to(value) or value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be a Gymnasium id, module:Name, or a class")
    return value.strip()


def _check_tag(text: str) -> str:
    if not all(character.isalnum() or character in "-_.+= " for character in text):
        raise ValueError("should hold only letters, digits, spaces and - _ . + =")
    return text


Location = Annotated[Any, AfterValidator(lambda at: at if is_url(at) else check_path(at))]
Addresses = Annotated[
    list[Annotated[str, AfterValidator(_check_address)]],
    Field(min_length=1, max_length=MOST_PROCESSES),
]
LogLevel = Literal["trace", "debug", "info", "notice", "warning", "error", "critical"]
_InfoKey = Annotated[str, Field(min_length=1, max_length=200)]  # as actors' messages allow
_NullIsEmpty = BeforeValidator(lambda value: [] if value is None else value)


class EnvSettings(Section):
    """Holds the `env` section: which environment, and how it is built."""

    id: Annotated[Any, AfterValidator(_check_env_id)]
    """A Gymnasium id, `ALE/<Game>-v5`, `module:Name`, or a class. See
    [environments](environments.md)."""
    kwargs: Arguments = {}
    """Arguments of the environment. `max_episode_steps` adds a time limit; a native vector
    environment, Atari apart, must take it itself."""
    wrappers: Annotated[list[Annotated[Any, AfterValidator(check_wrapper)]], _NullIsEmpty] = []
    """[Wrappers](environments.md#wrappers) around each environment, from the innermost. Each is
    `module:Name`, or `{module:Name: {argument: value}}`."""
    info_metrics: Annotated[list[_InfoKey], Field(max_length=100), _NullIsEmpty] = []
    """Keys of an episode's last `info`, such as `is_success`, to
    [log and evaluate](environments.md#task-metrics)."""
    vectorization: Literal["auto", "sync", "subprocess"] = "auto"
    """`auto`: the environment's own vector version if it has one, else `sync`. `sync`: stepped in
    turn. `subprocess`: a process each, for slow ones."""
    compiled: bool = True
    """Train in the environment's [compiled version](environments.md#compiled-environments), if it
    has one."""

    @property
    def name(self) -> str:
        return self.id if isinstance(self.id, str) else getattr(self.id, "__name__", "environment")

    def with_arguments(self, changes: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"kwargs": {**self.kwargs, **changes}})


class ClusterSpec(Section):
    """Lists the address of each parameter server and worker."""

    NEEDS_TRUST: ClassVar[str] = (
        "a cluster on several hosts opens ports that run any code they are sent. To accept that, "
        "name a network interface that only your own hosts can reach in cluster.trusted_interface"
    )

    ps: Addresses
    worker: Addresses

    @property
    def machines(self) -> set[str]:
        return {Address.parse(address).machine for address in self.ps + self.worker}

    @pydantic.model_validator(mode="after")
    def _check_addresses(self) -> Self:
        addresses = [Address.parse(address) for address in self.ps + self.worker]
        if len({(address.machine, address.port) for address in addresses}) < len(addresses):
            raise ValueError("each task needs a port of its own")
        if "localhost" in self.machines and len(self.machines) > 1:
            raise ValueError("other hosts cannot reach localhost: give that machine's address")
        return self


class ClusterSettings(Section):
    """Holds the `cluster` section: the processes, and how they are supervised."""

    num_workers: Workers = 2
    """Worker processes. One for each core is a good choice."""
    num_ps: Servers = 1
    """Parameter servers, which share the variables by size. `0` is local mode: one worker, in the
    calling process."""
    num_envs: Environments = 16
    """Environments for each worker, or for each actor."""
    spec: ClusterSpec | None = None
    """`{ps: [localhost:2222], worker: [localhost:2223]}` fixes the addresses, on [one machine or
    several](clusters.md), and replaces the two counts."""
    gpus: list[NonNegativeInteger] = []
    """Indices of GPUs, dealt out to the workers in turn, with memory growth. A ps takes none.
    **Untested**: we have had no GPU to run it on."""
    pin_cores: bool = True
    """On Linux, keep each worker to its own share of the cores, if they divide nearly evenly and
    the launcher starts no actors."""
    max_restarts: NonNegativeInteger = 10
    """Restarts that each task may have in any ten minutes. See [faults](faults.md)."""
    silence_secs: Annotated[Timeout, Field(ge=3)] = 30
    """A process or host that is silent for this long is taken for dead. A process gets four times
    that to start."""
    stall_secs: Timeout = 600
    """A task that makes no step for this long is restarted. `trainer.sync_timeout` is added in
    synchronous training."""
    trusted_interface: Text | None = None
    """The network interface to listen on, such as `eth0`. Several hosts need it: read about
    [security](clusters.md#security) first."""
    hub_port: Annotated[Count, Field(lt=65536)] | None = None
    """Where the other launchers find the one on the chief's host. `null`: the spec's highest port,
    plus 1."""
    host_secs: Timeout = 600
    """How long to wait for a host that the run cannot do without."""

    _overruled: frozenset[str] = frozenset()  # counts that were given, and then replaced

    @pydantic.model_validator(mode="after")
    def _settle_counts(self) -> Self:
        if self.spec and self.spec.machines != {"localhost"} and not self.trusted_interface:
            raise ValueError(ClusterSpec.NEEDS_TRUST)
        if self.spec:
            settled = self.with_counts_of(self.spec.as_data())
        elif self.num_ps:
            return self
        else:  # so that this one setting turns any config into local mode
            settled = self.model_copy(update={"num_workers": 1})
        given = self.model_fields_set
        settled._overruled = frozenset(n for n in given if getattr(self, n) != getattr(settled, n))
        return settled

    def is_changed(self, key: str) -> bool:
        is_count = key in ("num_workers", "num_ps")
        return key in self._overruled if is_count else super().is_changed(key)

    def with_counts_of(self, spec: Mapping[str, list[str]]) -> Self:
        return self.model_copy(
            update={"num_ps": len(spec["ps"]), "num_workers": len(spec["worker"])}
        )


class RunSettings(Section):
    """Holds the `run` section: the directory, the budget and the checkpoints."""

    log_dir: AbsolutePath | None = None
    """The [run directory](runs.md). If it has a checkpoint, the run resumes. `null`:
    `runs/<env>/<time>-<tag>`."""
    tag: Annotated[Text, AfterValidator(_check_tag)] | None = None
    """A label that becomes part of the default `log_dir`."""
    max_env_steps: Count | None = 500_000
    """The budget in steps, summed over all environments. Each worker may overshoot by one rollout.
    There is no default limit if `max_secs` is given."""
    max_secs: Positive | None = None
    """The budget in seconds of training, summed over resumptions. With both limits `null`, the run
    goes on until it is stopped."""
    max_games: Count | None = None
    """The budget of a [search](planning.md) in games. Like `max_secs`, it lifts the default limit
    on steps."""
    save_secs: Positive | None = 600
    """Seconds between checkpoints. There is always one at the end."""
    save_steps: Count | None = None
    """Also save on passing each multiple of this many steps."""
    keep_last: Count = 3
    """How many of the newest checkpoints stay."""
    keep_every: Count | None = None
    """Also keep the first checkpoint at or past each multiple of this many steps."""
    picture_secs: Positive | None = 60
    """The least time between episode pictures in TensorBoard. `null`: never render."""
    log_level: Annotated[LogLevel, BeforeValidator(lambda level: str(level).lower())] = "notice"
    """One of Logbook's: `trace`, `debug`, `info`, `notice`, `warning`, `error`, `critical`."""
    seed: NonNegativeInteger | None = 0
    """The random seed. `null` draws one, and records it. Local mode
    [repeats exactly](evaluation.md#repeating-a-run); a cluster cannot, since its
    updates interleave."""
    initial_ckpt_dir: Location | None = None
    """A run directory, or its `checkpoints/`, whose policy weights start this run at step 0. Used
    only while `log_dir` has no checkpoint."""
    initial_ckpt_partial: bool = False
    """Load only the variables whose names and shapes fit, and list the rest."""
    mirror: Location | None = None
    """An fsspec URL or a path, where [a copy of the run](faults.md#a-mirror) is kept."""
    callbacks: Callbacks = []
    """Send the config and the metrics to `mlflow`, `wandb` or a `package.module:function`. See
    [metrics](metrics.md#trackers)."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _other_limits_replace_default_steps(cls, value: Any) -> Any:
        if isinstance(value, dict) and (value.get("max_secs") or value.get("max_games")):
            return {"max_env_steps": None} | value
        return value

    @property
    def budget(self) -> Budget:
        own = {"games": self.max_games} if self.max_games else {}
        return Budget(self.max_env_steps, self.max_secs, own)

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_last, self.keep_every)


class EvaluationSettings(Section):
    """Holds the `evaluation` section: how the weights are scored while they train."""

    episodes: Repeats = 10
    """Episodes in each evaluation."""
    env_kwargs: Arguments = {}
    """Changes to `env.kwargs` for the evaluator. For trading, `split` defaults to `validation`."""
    greedy: bool = True
    """Take the likeliest action. `false` samples actions."""
    max_episode_steps: Count = 100_000
    """Cuts off an episode that nothing else ends. A native vector environment, Atari apart, must
    take `max_episode_steps` for that."""
    every_secs: NonNegative = 10
    """The least time between evaluations."""
    every_steps: Count = 1
    """The least training between evaluations, in environment steps."""
    first_step: NonNegativeInteger = 0
    """No evaluation is made before this step, except at the run's end."""
    target: Number | None = None
    """Stop the run at this score."""
    patience: Count | None = None
    """Stop the run after this many evaluations in a row with no improvement."""
    min_improvement: NonNegative = 0
    """The gain that counts as an improvement for `patience`."""
    files: list[AbsolutePath] = []
    """For a [planning problem](planning.md): instance files to use instead of generated ones."""
    simulations: Simulations = 0
    """For search: simulations for each move. `0` is greedy."""


class FinalTestSettings(Section):
    """Holds the `test` section: the test that ends a run on a planning problem."""

    episodes: Repeats = 200
    """The number of generated instances, which are the same for every run."""
    env_kwargs: Arguments = {}
    """Changes to `env.kwargs` for the test, such as for a larger size."""
    files: list[AbsolutePath] = []
    """Instance files to use instead, relative to the config file."""
    simulations: Simulations = 100
    """Simulations for each move. `0` is greedy, which is the default without search."""


# YAML would read some of their values as numbers or dates, such as 2024_01_05 and 007.
TEXT_KEYS = (
    "env.id",
    "env.info_metrics",
    "cluster.trusted_interface",
    "run.log_dir",
    "run.tag",
    "run.initial_ckpt_dir",
    "run.mirror",
    "evaluation.files",
    "test.files",
    "actors.address",
    "actors.keys",
)


class Config(Section):
    """Holds a whole config, checked."""

    env: EnvSettings
    policy: PolicySettings = PolicySettings()
    trainer: Annotated[TrainerSettings, BeforeValidator(settings_for)] = A3CSettings()
    cluster: ClusterSettings = ClusterSettings()
    run: RunSettings = RunSettings()
    evaluation: EvaluationSettings | None = None
    test: FinalTestSettings | None = None
    actors: ActorSettings | None = None
    self_play: SelfPlaySettings | None = None
    sweep: SweepSettings | None = None
    walk_forward: WalkForwardSettings | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _fill_in_policy(cls, value: Any) -> Any:
        if not (isinstance(value, dict) and isinstance(given := value.get("policy") or {}, dict)):
            return value
        return {**value, "policy": policy_defaults(value.get("trainer")) | given}

    def is_changed(self, key: str) -> bool:
        section, _, name = key.partition(".")
        if section == "policy" and name in (defaults := self.trainer.POLICY_DEFAULTS):
            return getattr(self.policy, name) != getattr(PolicySettings(**defaults), name)
        return super().is_changed(key)

    @pydantic.model_validator(mode="after")
    def _check_schedules_have_a_length(self) -> Self:
        for name, schedule in self.trainer.schedules().items():
            if schedule.end is not None and not schedule.steps and self.run.budget == Budget():
                raise ValueError(f"trainer.{name} needs `steps`, since the run has no budget")
        return self

    @pydantic.model_validator(mode="after")
    def _check_actors(self) -> Self:
        if self.actors and not self.trainer.TAKES_STALE_ROLLOUTS:
            raise ValueError(
                f"actors: their rollouts come from older weights, for which "
                f"{self.trainer.algorithm} does not correct. Set trainer.algorithm to impala or ppo"
            )
        return self

    def with_run(self, **changes: Any) -> Self:
        return self.model_copy(update={"run": self.run.model_copy(update=changes)})
