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


def _one_error(value: Any, check: pydantic.ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(value)
    except pydantic.ValidationError:  # which has a line for each member of the union
        raise ValueError("should be a number above 0, auto or null") from None


_Interval = Annotated[Positive | Literal["auto"] | None, pydantic.WrapValidator(_one_error)]
Location = Annotated[Any, AfterValidator(lambda at: at if is_url(at) else check_path(at))]
Addresses = Annotated[
    list[Annotated[str, AfterValidator(_check_address)]],
    Field(min_length=1, max_length=MOST_PROCESSES),
]
LogLevel = Literal["trace", "debug", "info", "notice", "warning", "error", "critical"]
_InfoKey = Annotated[str, Field(min_length=1, max_length=200)]  # as actors' messages allow
_MinusOneIsNull = BeforeValidator(lambda value: None if value == -1 else value)
_NullIsEmpty = BeforeValidator(lambda value: [] if value is None else value)


class EnvSettings(Section):
    """Holds the `env` section: which environment, and how it is built."""

    id: Annotated[Any, AfterValidator(_check_env_id)]
    """This names the [environment](environments.md) to train in. It is a Gymnasium id, an Atari
    game as `ALE/<Game>-v5`, a class or function as `module:Name`, or in Python, the class
    itself."""
    kwargs: Arguments = {}
    """These keyword arguments are passed to the environment's constructor. `max_episode_steps` sets
    the time limit in steps, and `-1` or `null` removes it. A native vector environment (a
    `VectorEnv` of its own) other than Atari must accept that argument itself."""
    wrappers: Annotated[list[Annotated[Any, AfterValidator(check_wrapper)]], _NullIsEmpty] = []
    """These [wrappers](environments.md#wrappers) are put around each environment, with the first
    one innermost. Write each as `module:Name`, or as `{module:Name: {argument: value}}` to give it
    arguments."""
    skipped_wrappers: list[Text] | None = None
    """The launcher lists here the wrappers that learn statistics of the observations, and
    [the network normalises in their place](environments.md#normalising-wrappers). `[]` keeps them
    at work, although their statistics are not saved."""
    agents: Literal["cooperative", "competitive"] | None = None
    """The agents of a [game of two](self-play.md) are trained as a team if `cooperative`, and by
    self-play if `competitive`. `null` tells which from the game's rewards."""
    info_metrics: Annotated[list[_InfoKey], Field(max_length=100), _NullIsEmpty] = []
    """These keys, such as `is_success`, are read from the `info` of each episode's last step, and
    are [reported in logs and evaluations](environments.md#task-metrics)."""
    vectorization: Literal["auto", "sync", "subprocess"] = "auto"
    """`sync` steps a worker's environments one after another, and `subprocess` gives each its own
    process, which suits slow environments. `auto` uses the environment's own vector version if it
    has one, and otherwise `sync`."""
    compiled: bool = True
    """If `true`, training uses the environment's
    [compiled version](environments.md#compiled-environments) when it has one. If `false`, it always
    uses the ordinary environment."""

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


class ClusterSettings(Section):
    """Holds the `cluster` section: the processes, and how they are supervised."""

    num_workers: Workers = 2
    """The run has this many worker processes, which play the environments and compute gradients.
    One for each core is a good choice."""
    num_ps: Servers = 1
    """The run has this many parameter servers, which hold the model's variables, divided among them
    by size. `0` selects local mode, in which a single worker trains in the calling process."""
    num_envs: Environments = 16
    """Each worker plays this many environments at once. In a run with actors, each actor does so
    instead."""
    spec: ClusterSpec | None = None
    """This fixes the address of every parameter server and worker, on
    [one machine or several](clusters.md), as in `{ps: [localhost:2222], worker: [localhost:2223]}`,
    and replaces `num_ps` and `num_workers`. With `null`, every task runs on this machine, and no
    port is opened."""
    gpus: list[NonNegativeInteger] = []
    """The GPUs with these indices are assigned to the workers in turn, with TensorFlow's memory
    growth on; parameter servers take none, and `[]` trains on the CPU. This is **untested** on a
    real GPU."""
    pin_cores: bool = True
    """If `true`, each worker is pinned to its own share of the cores. That happens only on Linux,
    when the cores divide nearly evenly among the workers and the launcher starts no actors."""
    max_restarts: NonNegativeInteger = 10
    """Each task, such as a worker or a parameter server, may be [restarted](faults.md) this many
    times in any ten minutes, and one more failure ends the run. With `0`, the first failure ends
    it."""
    silence_secs: Annotated[Timeout, Field(ge=3)] = 30
    """A process or host is treated as dead if the launcher hears nothing from it for this many
    seconds. A process that is starting gets four times as long."""
    stall_secs: Timeout = 600
    """A task that makes no step for this many seconds is restarted, except that local mode only
    warns and saves. In synchronous training, `trainer.sync_timeout` is added to this time."""
    trusted_interface: Text | None = None
    """A run on several hosts listens on this network interface, such as `eth0`, and needs it.
    Weights cross that network [unencrypted](clusters.md#security)."""
    hub_port: Annotated[Count, Field(lt=65536)] | None = None
    """The launcher on the host of the chief (worker 0) listens on this TCP port for the other
    hosts' launchers. `null` means the highest port in `spec`, plus 1."""
    host_secs: Timeout = 600
    """The run fails if a host that it needs is missing for this many seconds. It needs every host
    at the start, and later only those with a parameter server or the chief."""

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
    """The run writes its checkpoints, logs and metrics to this [run directory](runs.md), and
    resumes if a checkpoint is already there. `null` makes a new directory,
    `runs/<env>/<time>-<tag>`."""
    tag: Annotated[Text, AfterValidator(_check_tag)] | None = None
    """This label is added to the name of the run directory when `log_dir` is `null`. With no tag,
    the name is only the time."""
    max_env_steps: Count | None = 500_000
    """The run ends after this many steps, summed over all environments, though each worker may
    overshoot by one rollout. `null` sets no limit on steps, and is the default if `max_secs` or
    `max_games` is given."""
    max_secs: Positive | None = None
    """The run ends after this many seconds of training, summed over every time that it is resumed.
    `null` sets no time limit, and a run whose limits are all `null` goes on until it is stopped."""
    max_games: Count | None = None
    """A [`gaz` run](planning.md) ends after this many games, and `null` sets no such limit. Like
    `max_secs`, setting it removes the default limit on steps."""
    save_secs: _Interval = "auto"
    """A checkpoint is saved after this many seconds have passed since the last one, and always at
    the end of the run. `auto` is 30 seconds, or more where saving is slow, and `null` turns the
    timed checkpoints off."""
    save_steps: Count | None = None
    """A checkpoint is also saved whenever the run passes a multiple of this many environment steps.
    With `null`, the step count causes no saves."""
    keep_last: Count = 3
    """The run keeps this many of its newest checkpoints, and deletes older ones unless `keep_every`
    keeps them."""
    keep_every: Count | None = None
    """The run also keeps the first checkpoint at or past each multiple of this many environment
    steps. With `null`, it keeps only the newest `keep_last`."""
    picture_secs: Positive | None = 60
    """At least this many seconds pass between the pictures of episodes that are sent to
    TensorBoard. With `null`, training never renders the environment."""
    log_level: Annotated[LogLevel, BeforeValidator(lambda level: str(level).lower())] = "notice"
    """Log messages below this level are left out of the screen and of `train.log`. The levels are
    Logbook's, from `trace`, which shows the most, to `critical`, which shows the least."""
    seed: NonNegativeInteger | None = 0
    """This seeds the run's random numbers, and `null` draws a seed and records it. With the same
    seed, local mode [repeats exactly](evaluation.md#repeating-a-run), but a cluster cannot, since
    its workers' updates interleave."""
    initial_ckpt_dir: Location | None = None
    """The run starts at step 0 with the agent in this run directory, or in its `checkpoints/`
    folder; `null` starts from random weights. It is used only while `log_dir` has no checkpoint of
    its own."""
    initial_ckpt_partial: bool = False
    """If `true`, only the variables whose names and shapes match are loaded from
    `initial_ckpt_dir`, and the rest are listed. If `false`, a mismatch is an error."""
    mirror: Location | None = None
    """The launcher keeps [a copy of the run](faults.md#a-mirror) at this fsspec URL or path, from
    which another machine can resume. `null` keeps no copy."""
    callbacks: Callbacks = []
    """The config and the metrics are sent to each [tracker](metrics.md#trackers) in this list.
    `mlflow` sends them to MLflow, `wandb` to Weights & Biases, and `package.module:function` to
    your own function."""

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
    """Each evaluation plays this many episodes, on the same seeds every time so that scores can be
    compared."""
    env_kwargs: Arguments = {}
    """These arguments override those in `env.kwargs` for the evaluator's environments. For trading,
    `split` defaults to `validation`."""
    greedy: bool = True
    """If `true`, the evaluator always takes the policy's most likely action. If `false`, it samples
    actions from the policy."""
    max_episode_steps: Annotated[Count | None, _MinusOneIsNull] = 100_000
    """An evaluation episode is cut off after this many steps, or with `-1` or `null`, never. A
    native vector environment other than Atari must accept a `max_episode_steps` argument for
    that."""
    every_secs: NonNegative = 10
    """At least this many seconds pass between the end of one evaluation and the start of the next.
    With `0`, only `every_steps` spaces them out."""
    every_steps: Count = 1
    """The run trains for at least this many environment steps between evaluations. An evaluation
    waits for both this and `every_secs`."""
    first_step: NonNegativeInteger = 0
    """No evaluation is made until the run has trained for this many environment steps, except the
    one at the run's end."""
    target: Number | None = None
    """The run stops as soon as an evaluation scores at least this much. `null` sets no target."""
    patience: Count | None = None
    """The run stops after this many evaluations in a row with no improvement. With `null`, a lack
    of improvement never stops it."""
    min_improvement: NonNegative = 0
    """For `patience`, a score counts as an improvement only if it beats the last improved score by
    more than this. With `0`, any gain counts."""
    files: list[AbsolutePath] = []
    """For a [planning problem](planning.md), the evaluator solves the instances in these files,
    which are relative to the config file. With `[]`, it uses generated instances."""
    simulations: Simulations = 0
    """In a `gaz` run, the evaluator searches with this many simulations for each move. With `0`, it
    plays the policy greedily, without search."""


class FinalTestSettings(Section):
    """Holds the `test` section: the test that ends a run on a planning problem."""

    episodes: Repeats = 200
    """The test solves this many generated instances, which are the same for every run."""
    env_kwargs: Arguments = {}
    """These arguments override those in `env.kwargs` for the test, for example to test on larger
    instances."""
    files: list[AbsolutePath] = []
    """The test solves the instances in these files, which are relative to the config file. With
    `[]`, it uses generated instances."""
    simulations: Simulations = 100
    """The test searches with this many simulations for each move. `0` plays the policy greedily,
    without search, and is the default for algorithms other than `gaz`."""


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
    trainer: Annotated[TrainerSettings, BeforeValidator(settings_for)] = settings_for({})
    cluster: ClusterSettings = ClusterSettings()
    run: RunSettings = RunSettings()
    evaluation: EvaluationSettings | None = None
    test: FinalTestSettings | None = None
    actors: ActorSettings | None = None
    self_play: SelfPlaySettings | None = None
    sweep: SweepSettings | None = None
    walk_forward: WalkForwardSettings | None = None

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _fill_in_policy(cls, value: Any, check: pydantic.ModelWrapValidatorHandler[Self]) -> Self:
        if not (isinstance(value, dict) and isinstance(given := value.get("policy") or {}, dict)):
            return check(value)
        config = check({**value, "policy": policy_defaults(value.get("trainer")) | given})
        config.policy.model_fields_set.intersection_update(given)  # the others are still defaults
        return config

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
