"""The schema of a config. The sections that `a3c` reads are defined there."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from a3c import plugins
from a3c.algorithms.registry import MOST_SIMULATIONS, A3CSettings, settings_for
from a3c.experience.endpoints import is_loopback
from a3c.experience.settings import ActorSettings
from a3c.parameters.checkpoints import Retention
from a3c.schedules import Budget
from a3c.schema import (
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
from a3c.settings import PolicySettings, SelfPlaySettings, TrainerSettings
from launcher.mirror import is_url
from launcher.series.settings import SweepSettings, WalkForwardSettings


class Address(NamedTuple):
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
Addresses = Annotated[list[Annotated[str, AfterValidator(_check_address)]], Field(min_length=1)]
Simulations = Annotated[NonNegativeInteger, Field(le=MOST_SIMULATIONS)]
LogLevel = Literal["trace", "debug", "info", "notice", "warning", "error", "critical"]


class EnvSettings(Section):
    id: Annotated[Any, AfterValidator(_check_env_id)]
    kwargs: Arguments = {}
    vectorization: Literal["auto", "sync", "subprocess"] = "auto"

    @property
    def name(self) -> str:
        return self.id if isinstance(self.id, str) else getattr(self.id, "__name__", "environment")

    def with_arguments(self, changes: Mapping[str, Any]) -> Self:
        return self.model_copy(update={"kwargs": {**self.kwargs, **changes}})


class ClusterSpec(Section):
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
    num_workers: Count = 2
    num_ps: NonNegativeInteger = 1
    num_envs: Count = 16
    spec: ClusterSpec | None = None
    gpus: list[NonNegativeInteger] = []
    pin_cores: bool = True
    max_restarts: NonNegativeInteger = 10
    silence_secs: Annotated[Number, Field(ge=3)] = 30
    stall_secs: Positive = 600
    trusted_interface: Text | None = None
    hub_port: Annotated[Count, Field(lt=65536)] | None = None
    host_secs: Positive = 600

    @pydantic.model_validator(mode="after")
    def _settle_counts(self) -> Self:
        if self.spec and self.spec.machines != {"localhost"} and not self.trusted_interface:
            raise ValueError(ClusterSpec.NEEDS_TRUST)
        if self.spec:
            self.__dict__.update(num_ps=len(self.spec.ps), num_workers=len(self.spec.worker))
        elif self.num_ps == 0:  # so that this one setting turns any config into local mode
            self.__dict__.update(num_workers=1)
        return self


class RunSettings(Section):
    log_dir: AbsolutePath | None = None
    tag: Annotated[Text, AfterValidator(_check_tag)] | None = None
    max_env_steps: Count | None = 500_000
    max_secs: Positive | None = None
    max_games: Count | None = None
    save_secs: Positive | None = 600
    save_steps: Count | None = None
    keep_last: Count = 3
    keep_every: Count | None = None
    picture_secs: Positive | None = 60
    log_level: Annotated[LogLevel, BeforeValidator(lambda level: str(level).lower())] = "notice"
    seed: NonNegativeInteger | None = 0
    initial_ckpt_dir: Location | None = None
    initial_ckpt_partial: bool = False
    mirror: Location | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _other_limits_replace_default_steps(cls, value: Any) -> Any:
        if isinstance(value, dict) and (value.get("max_secs") or value.get("max_games")):
            return {"max_env_steps": None} | value
        return value

    @property
    def budget(self) -> Budget:
        return Budget(self.max_env_steps, self.max_secs, self.max_games)

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_last, self.keep_every)


class EvaluationSettings(Section):
    episodes: Count = 10
    env_kwargs: Arguments = {}
    greedy: bool = True
    max_episode_steps: Count = 100_000
    every_secs: NonNegative = 10
    every_steps: Count = 1
    first_step: NonNegativeInteger = 0
    target: Number | None = None
    patience: Count | None = None
    min_improvement: NonNegative = 0
    files: list[AbsolutePath] = []
    simulations: Simulations = 0

    @pydantic.model_validator(mode="after")
    def _check_plateau(self) -> Self:
        if not self.patience:
            self.refuse_changes("min_improvement", unless="patience is set")
        return self


_VALIDATION: dict[str, Any] = {"episodes": 200}


class FinalTestSettings(Section):
    episodes: Count = 200
    env_kwargs: Arguments = {}
    files: list[AbsolutePath] = []
    simulations: Simulations = 100


class Config(Section):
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

    @pydantic.model_validator(mode="after")
    def _settle_planning(self) -> Self:
        if not self.trainer.PLANS:
            unless = "trainer.algorithm is gaz"
            self.refuse_changes("test", unless=unless)
            self.run.refuse_changes("max_games", unless=unless)
            if self.evaluation:
                self.evaluation.refuse_changes("files", "simulations", unless=unless)
            return self
        if self.evaluation:
            self.evaluation.refuse_changes(
                "greedy", "max_episode_steps", unless="the algorithm is another"
            )
            if "episodes" not in self.evaluation.model_fields_set:
                self.__dict__["evaluation"] = self.evaluation.model_copy(update=_VALIDATION)
        if self.actors:  # a planner's own buffer does the reusing
            self.actors.refuse_changes(
                "updates_per_rollout", "sampling", unless="the algorithm is another"
            )
        if "network" not in self.policy.model_fields_set:
            self.__dict__["policy"] = self.policy.model_copy(update={"network": "attention"})
        defaults = {"evaluation": EvaluationSettings(**_VALIDATION), "test": FinalTestSettings()}
        self.__dict__.update({k: v for k, v in defaults.items() if k not in self.model_fields_set})
        return self

    def with_run(self, **changes: Any) -> Self:
        return self.model_copy(update={"run": self.run.model_copy(update=changes)})
