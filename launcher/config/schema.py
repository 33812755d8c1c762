"""Defines the schema of a config. The sections that `a3c` reads are defined there."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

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
from a3c.config.schedules import Budget, Schedule
from a3c.config.schema import (
    AbsolutePath,
    Arguments,
    Count,
    Needs,
    NonNegative,
    NonNegativeInteger,
    Number,
    OnlyIf,
    Positive,
    Section,
    Text,
    check_path,
)
from a3c.config.settings import PolicySettings, SelfPlaySettings
from a3c.config.trainer import NO_SEARCH, TrainerSettings, settings_for
from a3c.storage.checkpoints import Retention
from launcher.config.attributes import Attributes
from launcher.config.references import Callbacks, check_env_id, check_wrapper
from launcher.config.series import SweepSettings, WalkForwardSettings

SEARCH_VALIDATION_EPISODES = 200  # the default of an algorithm that searches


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


def _check_tag(text: str) -> str:
    if not all(character.isalnum() or character in "-_.+= " for character in text):
        raise ValueError("should hold only letters, digits, spaces and - _ . + =")
    return text


def _either(words: str) -> pydantic.WrapValidator:
    """Gives a union one error, in place of a line for each of its members."""

    def validate(value: Any, check: pydantic.ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except pydantic.ValidationError:
            raise ValueError(f"should be {words}") from None

    return pydantic.WrapValidator(validate)


_Interval = Annotated[Positive | Literal["auto"] | None, _either("a number above 0, auto or null")]
Location = Annotated[Any, AfterValidator(lambda at: at if is_url(at) else check_path(at))]
Addresses = Annotated[
    list[Annotated[str, AfterValidator(_check_address)]],
    Field(min_length=1, max_length=MOST_PROCESSES),
]
LogLevel = Literal["trace", "debug", "info", "notice", "warning", "error", "critical"]
_InfoKey = Annotated[str, Field(min_length=1, max_length=200)]  # as actors' messages allow
_MinusOneIsNull = BeforeValidator(lambda value: None if value == -1 else value)
_NullIsEmpty = BeforeValidator(lambda value: [] if value is None else value)

_IS_PROBLEM = Needs("env.id is a planning problem", lambda c: c.domain.has_instances)
_HAS_EPISODES = Needs("env.id is not a planning problem", lambda c: not c.domain.has_instances)
_IS_GAME = Needs("env.id is a game of several agents", lambda c: c.domain.has_agents)
_HAS_RIVALS = Needs("the agents are competitive", lambda c: c.env.agents != "cooperative")


class EnvSettings(Section):
    """Holds the `env` section: which environment, and how it is built."""

    id: Annotated[Any, AfterValidator(check_env_id)]
    """The [environment](environments.md): a Gymnasium id, `module:Name`, or in Python, a class."""
    kwargs: Arguments = {}
    """Its constructor's arguments, and `max_episode_steps` (`-1` or `null` for no limit)."""
    wrappers: Annotated[
        list[Annotated[Any, AfterValidator(check_wrapper)]], _NullIsEmpty, _HAS_EPISODES
    ] = []
    """[Wrappers](environments.md#wrappers), innermost first: `module:Name`, or `{module:Name:
    {argument: value}}`."""
    skipped_wrappers: list[Text] | None = None
    """Wrappers that [the network replaces](environments.md#normalising-wrappers), as the launcher
    finds them; `[]` keeps them."""
    agents: Annotated[Literal["cooperative", "competitive"] | None, _IS_GAME] = None
    """Whether the [agents](teams.md) are a team or rivals; `null` tells from the rewards."""
    observes_state: Annotated[bool, _IS_GAME] = False
    """Whether training also observes `state()`. The launcher sets it for `central_critic`."""
    attributes: Annotated[Attributes, _HAS_EPISODES] = {}
    """Values or schedules to [set on every training environment](curricula.md), by name."""
    info_metrics: Annotated[list[_InfoKey], Field(max_length=100), _NullIsEmpty, _HAS_EPISODES] = []
    """Keys of an episode's last `info` to [report](environments.md#task-metrics), such as
    `is_success`."""
    vectorization: Literal["auto", "sync", "subprocess"] = "auto"
    """Step environments in turn, or in a process each; `auto` prefers their own vector version."""
    compiled: bool = True
    """Train in the [compiled version](environments.md#compiled-environments), if there is one."""

    @property
    def name(self) -> str:
        return self.id if isinstance(self.id, str) else getattr(self.id, "__name__", "environment")

    def with_arguments(self, changes: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"kwargs": {**self.kwargs, **changes}})


class ClusterSpec(Section):
    """Lists the address of each parameter server and worker."""

    NEEDS_TRUST: ClassVar[str] = (
        "a cluster on several hosts sends its weights and gradients unencrypted. To accept that, "
        "name the network interface that joins your hosts in cluster.trusted_interface"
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


_HAS_NO_SPEC = OnlyIf("cluster.spec is unset", lambda c: not c.cluster.spec)
_IS_CLUSTER = OnlyIf("cluster.num_ps is above 0", lambda c: c.cluster.num_ps)
_IS_SUPERVISED = OnlyIf(
    "cluster.num_ps is above 0, or there are actors", lambda c: c.cluster.num_ps or c.actors
)
_HAS_HOSTS = OnlyIf(
    "cluster.spec, cluster.trusted_interface or TF_CONFIG is set",
    lambda c: c.cluster.spec or c.cluster.trusted_interface or "TF_CONFIG" in os.environ,
)


class ClusterSettings(Section):
    """Holds the `cluster` section: the processes, and how they are supervised."""

    num_workers: Annotated[Workers, _HAS_NO_SPEC, _IS_CLUSTER] = 2
    """Worker processes; one for each core is a good choice."""
    num_ps: Annotated[Servers, _HAS_NO_SPEC] = 1
    """Parameter servers; `0` is local mode, with one worker in the calling process."""
    num_envs: Environments = 16
    """Environments of each worker or actor. For a game, seats, rounded up to whole games."""
    spec: ClusterSpec | None = None
    """Each task's [address](clusters.md), as in `{ps: [localhost:2222], worker:
    [localhost:2223]}`."""
    gpus: list[NonNegativeInteger] = []
    """Indices of the GPUs that workers take in turn. Untested on a real GPU."""
    pin_cores: bool = True
    """Pin each worker to its share of the cores, on Linux, without actors, if they divide nearly
    evenly."""
    max_restarts: Annotated[NonNegativeInteger, _IS_SUPERVISED] = 10
    """[Restarts](faults.md) allowed for each task in any ten minutes."""
    silence_secs: Annotated[Timeout, Field(ge=3), _IS_SUPERVISED] = 30
    """Silence after which a process or host counts as dead; four times as long while starting."""
    stall_secs: Timeout = 600
    """Time without a step, beyond any `sync_timeout`, before a task is restarted. Local mode warns
    and saves."""
    trusted_interface: Text | None = None
    """Network interface, such as `eth0`, on which several hosts exchange weights
    [unencrypted](clusters.md#security)."""
    hub_port: Annotated[Annotated[Count, Field(lt=65536)] | None, _HAS_HOSTS] = None
    """Port on which the chief's launcher meets the others; `null` is the highest in `spec`, plus
    1."""
    host_secs: Annotated[Timeout, _HAS_HOSTS] = 600
    """Longest wait for a host: for any at the start, and later for the chief's or a parameter
    server's."""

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


def _shows_tag(c: Any) -> bool:
    """Returns whether the tag is in the directory's name, as in a run's own stored config."""
    return c.run.log_dir is None or f"-{c.run.tag}" in str(c.run.log_dir)


_CHIEF_PLAYS = OnlyIf("there are no actors", lambda c: not (c.actors and c.run.picture_secs))
_IS_WARM = OnlyIf("run.initial_ckpt_dir is set", lambda c: c.run.initial_ckpt_dir)


class RunSettings(Section):
    """Holds the `run` section: the directory, the budget and the checkpoints."""

    log_dir: AbsolutePath | None = None
    """The [run directory](runs.md), resumed if it has a checkpoint; `null` is
    `runs/<env>/<time>-<tag>`."""
    tag: Annotated[
        Annotated[Text, AfterValidator(_check_tag)] | None,
        OnlyIf("run.log_dir is unset", _shows_tag),
    ] = None
    """Label in a new run directory's name."""
    max_env_steps: NonNegativeInteger | None = 500_000
    """Budget of steps over all environments; `null` by default if another budget is set."""
    max_secs: Positive | None = None
    """Budget of training time, over all launches."""
    max_games: Annotated[
        Count | None, Needs("trainer.algorithm is gaz", lambda c: c.trainer.SEARCHES)
    ] = None
    """Budget of games."""
    save_secs: _Interval = "auto"
    """Time between checkpoints, besides the one at the end; `auto` is 30, or more if saving is
    slow."""
    save_steps: Count | None = None
    """Also save at each multiple of this many steps."""
    keep_last: Count = 3
    """Newest checkpoints to keep."""
    keep_every: Count | None = None
    """Also keep the first checkpoint at or past each multiple of this many steps."""
    picture_secs: Annotated[Positive | None, _CHIEF_PLAYS] = 60
    """Time between pictures of episodes in TensorBoard; `null` never renders."""
    log_level: Annotated[LogLevel, BeforeValidator(lambda level: str(level).lower())] = "notice"
    """Lowest level on the screen and in `train.log`."""
    seed: NonNegativeInteger | None = 0
    """The [seed](evaluation.md#repeating-a-run); `null` draws one and records it."""
    initial_ckpt_dir: Location | None = None
    """Run, or its `checkpoints/` or `best/`, whose weights a new run starts from."""
    initial_ckpt_partial: Annotated[bool, _IS_WARM] = False
    """Load only the variables whose names and shapes match."""
    mirror: Location | None = None
    """Path or fsspec URL of [a copy of the run](faults.md#a-mirror)."""
    callbacks: Callbacks = []
    """[Trackers](metrics.md#trackers): `mlflow`, `wandb` or `module:function`."""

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


_NO_FILES = OnlyIf("evaluation.files is empty", lambda c: not c.evaluation.files)
_HAS_PATIENCE = Needs("patience is set", lambda c: c.evaluation.patience)


class EvaluationSettings(Section):
    """Holds the `evaluation` section: how the weights are scored while they train."""

    episodes: Annotated[Repeats, _NO_FILES] = 10
    """Episodes in each evaluation, always on the same seeds."""
    env_kwargs: Arguments = {}
    """Changes to `env.kwargs`. For trading, `split` defaults to `validation`."""
    greedy: Annotated[bool, NO_SEARCH, _NO_FILES] = True
    """Take the most likely action, rather than a sample."""
    max_episode_steps: Annotated[Count | None, _MinusOneIsNull, NO_SEARCH, _NO_FILES] = 100_000
    """Steps after which an episode is cut off; `-1` or `null` for no limit."""
    every_secs: Annotated[NonNegative | Literal["auto"], _either("a number of seconds or auto")] = (
        10
    )
    """Least time from the end of one evaluation to the next; `auto` keeps their cost small."""
    every_steps: Count = 1
    """Least steps of training between evaluations."""
    first_step: NonNegativeInteger = 0
    """Step before which only a run's end is evaluated."""
    target: Number | None = None
    """Score at which the run stops."""
    patience: Annotated[Count | Literal["auto"] | None, _either("a count, auto or null")] = None
    """Evaluations in a row without improvement that stop the run, or
    [`auto`](evaluation.md#stopping)."""
    min_improvement: Annotated[NonNegative, _HAS_PATIENCE] = 0
    """Gain that an improvement must exceed."""
    files: Annotated[list[AbsolutePath], _IS_PROBLEM] = []
    """[Instances](planning.md) to solve, in place of generated ones."""
    simulations: Annotated[Simulations, _IS_PROBLEM] = 0
    """Simulations for each move of `gaz`; `0` plays greedily."""


class FinalTestSettings(Section):
    """Holds the `test` section: the test that ends a run on a planning problem."""

    episodes: Annotated[Repeats, OnlyIf("test.files is empty", lambda c: not c.test.files)] = 200
    """Generated instances, the same for every run."""
    env_kwargs: Arguments = {}
    """Changes to `env.kwargs`, such as larger instances."""
    files: list[AbsolutePath] = []
    """Instances to solve, in place of generated ones."""
    simulations: Simulations = 100
    """Simulations for each move; `0` plays greedily, and is the default except for `gaz`."""


# YAML would read some of their values as numbers or dates, such as 2024_01_05 and 007.
TEXT_KEYS = (
    "env.id",
    "env.info_metrics",
    "trainer.demonstrations",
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
    """Holds a whole config, checked. `launcher.loading.config` makes one."""

    env: EnvSettings
    policy: PolicySettings = PolicySettings()
    trainer: Annotated[TrainerSettings, BeforeValidator(settings_for)] = settings_for({})
    cluster: ClusterSettings = ClusterSettings()
    run: RunSettings = RunSettings()
    evaluation: EvaluationSettings | None = None
    test: Annotated[FinalTestSettings | None, _IS_PROBLEM] = None
    actors: ActorSettings | None = None
    self_play: Annotated[SelfPlaySettings | None, _IS_GAME, _HAS_RIVALS] = None
    sweep: SweepSettings | None = None
    walk_forward: WalkForwardSettings | None = None

    def is_changed(self, key: str) -> bool:
        """Returns whether a dotted key differs from the default that it has with this algorithm."""
        section, _, name = key.partition(".")
        if section == "policy" and name in (defaults := self.trainer.POLICY_DEFAULTS):
            return getattr(self.policy, name) != getattr(PolicySettings(**defaults), name)
        if key == "evaluation.episodes" and self.evaluation and self.trainer.SEARCHES:
            return self.evaluation.episodes != SEARCH_VALIDATION_EPISODES
        return super().is_changed(key)

    @pydantic.model_validator(mode="after")
    def _check_schedules_have_a_length(self) -> Self:
        named = {f"trainer.{name}": one for name, one in self.trainer.schedules().items()}
        named |= {f"env.attributes.{name}": one for name, one in self.env.attributes.items()}
        for key, one in named.items():
            has_no_length = isinstance(one, Schedule) and one.end is not None and not one.steps
            if has_no_length and self.run.budget == Budget():
                raise ValueError(f"{key} needs `steps`, since the run has no budget")
        return self

    @pydantic.model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.run.max_env_steps == 0 and not self.trainer.demonstrations:
            raise ValueError("run.max_env_steps should be above 0, without trainer.demonstrations")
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
