"""Defines the `trainer` keys that algorithms share, and finds an algorithm's own settings."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from a3c import plugins
from a3c.config.limits import Repeats, Thousands, Timeout
from a3c.config.schedules import Schedule
from a3c.config.schema import (
    AbsolutePath,
    Arguments,
    Fraction,
    Needs,
    NonNegative,
    OnlyIf,
    Positive,
    Section,
    plugin,
)
from a3c.config.settings import Compilation
from a3c.runtime import import_tensorflow

NO_SEARCH = Needs("the algorithm is not gaz", lambda c: not c.trainer.SEARCHES)


def _check_algorithm(value: Any) -> Any:
    choice = plugin(*plugins.ALGORITHMS)(value)
    names = (name for name, reference in plugins.ALGORITHMS.items() if reference == choice)
    return next(names, choice)  # a built-in class is stored by its name, which cannot move


class TrainerSettings(Section):
    """Holds the keys of every algorithm. A subclass adds its own, and may change the defaults.

    The launcher knows an algorithm only by what its settings declare.

    Attributes:
        POLICY_DEFAULTS: Values for the keys that the `policy` section leaves out.
        FIXED_ON_RESUME: Keys that a resumed run cannot change.
        FROM_WARM_START: Keys that default to the earlier run's, since its weights depend on them.
        DOMAIN: The only domain that it trains in, or None for any.
        TAKES_DISCRETE_ACTIONS: Whether actions may be discrete.
        TAKES_STALE_ROLLOUTS: Whether it learns from older weights' rollouts, as actors send.
        REPLAYS: Whether it learns only from a buffer of its own.
        SEARCHES: Whether it chooses moves by tree search.
    """

    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = {}
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")
    FROM_WARM_START: ClassVar[tuple[str, ...]] = ()
    DOMAIN: ClassVar[str | None] = None
    TAKES_DISCRETE_ACTIONS: ClassVar[bool] = True
    TAKES_STALE_ROLLOUTS: ClassVar[bool] = True
    REPLAYS: ClassVar[bool] = False
    SEARCHES: ClassVar[bool] = False

    algorithm: Annotated[Any, pydantic.AfterValidator(_check_algorithm)] = "a3c"
    """A [built-in algorithm](choosing-an-algorithm.md) or [your own](extending.md)."""
    kwargs: Arguments = {}
    """Keyword arguments of your own algorithm."""
    rollout_length: Repeats = 20
    """Steps that each environment plays before they are learned from."""
    discount: Fraction = 0.99
    """Discount factor (gamma)."""
    normalize_returns: bool = False
    """[Divide rewards](networks.md#normalisation) by the running size of the return."""
    noise_steps: Annotated[Thousands, NO_SEARCH] = 1
    """Longest time for which [exploration's random numbers](actions.md#exploration) are held."""
    demonstrations: Annotated[AbsolutePath | None, NO_SEARCH] = None
    """Folder of a Minari dataset to [start from](demonstrations.md)."""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """Adam (betas 0.9, 0.999), RMSProp (decay 0.99) or [Muon](networks.md#muon)."""
    learning_rate: Schedule = Schedule(start=7e-4)
    """The optimizer's step size."""
    optimizer_epsilon: Positive = 1e-5
    """Added to the optimizer's denominator; in RMSProp, inside the square root."""
    max_gradient_norm: Positive | None = 0.5
    """Largest global norm of a gradient; `null` turns clipping off."""
    sync: bool = False
    """[Average all workers' gradients](synchronous.md) in each update."""
    sync_timeout: Annotated[
        Timeout,
        Needs("sync is true", lambda c: c.trainer.sync),
        OnlyIf("there are several workers", lambda c: c.cluster.num_workers > 1),
    ] = 30
    """Seconds that a worker waits for others, beyond its own time."""
    updates_per_exchange: Annotated[
        Thousands,
        OnlyIf("the algorithm makes its updates in stacks", lambda c: c.trainer.stacks_updates),
        OnlyIf(
            "sync is false, or there is one worker",
            lambda c: not (c.trainer.sync and c.cluster.num_workers > 1),
        ),
    ] = 8
    """Most updates that a worker makes [in one call](synchronous.md), before it shares them."""
    compile: Compilation = "auto"
    """How the network runs; `auto` [acts natively](networks.md#acting) or with XLA if it can."""

    @property
    def is_plain_actor_critic(self) -> bool:
        """Whether it is known to read only logits and values, so a domain may pick its network."""
        return False

    @property
    def stacks_updates(self) -> bool:
        """Whether the algorithm may call `update_each`."""
        return True

    def schedules(self) -> dict[str, Schedule]:
        """Returns the schedules that training follows, by key."""
        return {name: value for name, value in self if isinstance(value, Schedule)}

    def replay_capacity(self, num_envs: int) -> int:
        """Returns the steps that a worker keeps, for the check of a run's memory.

        Args:
            num_envs: The worker's environments.
        """
        return 0

    def defaults_for_vectors(self, has_budget: bool, is_continuous: bool) -> dict[str, Any]:
        """Returns other defaults, by key, for the default network on observations with no image.

        Args:
            has_budget: Whether the run has a length that a schedule can span.
            is_continuous: Whether every part of an action is.
        """
        return {}

    def warm_start_values(
        self, earlier: Mapping[str, Any], step: int, max_env_steps: int | None
    ) -> dict[str, Any]:
        """Returns the values, by key, that go on from where a warm start's agent was.

        Args:
            earlier: The earlier run's `trainer` section as plain data, or empty if it is lost.
            step: The step of its checkpoint.
            max_env_steps: Its budget.
        """
        return {}


class ActorCriticSettings(TrainerSettings):
    """Holds the settings of every algorithm that weighs a policy's and a value's loss."""

    gae_lambda: Fraction = 0.95
    """λ of GAE or V-trace; `1` gives n-step returns, `0` one-step."""
    value_weight: NonNegative = 0.25
    """Weight of the value's mean squared error in the loss."""
    entropy_weight: Schedule = Schedule(start=0.01)
    """Weight of the entropy bonus, which encourages exploration."""
    normalize_advantages: bool = False
    """Give each rollout's advantages zero mean and unit variance."""

    @property
    def is_plain_actor_critic(self) -> bool:
        return self.algorithm in plugins.ALGORITHMS and not self.REPLAYS

    @property
    def stacks_updates(self) -> bool:
        return self.algorithm not in plugins.ALGORITHMS


def built_in_settings() -> dict[str, type[TrainerSettings]]:
    """Returns the settings class of each built-in algorithm, by name."""
    return {name: _settings_class({"algorithm": name}) for name in plugins.ALGORITHMS}


def settings_for(section: Any) -> TrainerSettings:
    """Checks a `trainer` section against the settings of the algorithm that it names."""
    if isinstance(section, TrainerSettings):
        return section
    return _settings_class(section).model_validate(section)


def policy_defaults(section: Any) -> dict[str, Any]:
    """Returns what the algorithm of an unchecked `trainer` section chooses for the `policy`."""
    with contextlib.suppress(ValueError):  # `settings_for` reports it, with the other errors
        is_checked = isinstance(section, TrainerSettings)
        return (section if is_checked else _settings_class(section)).POLICY_DEFAULTS
    return {}


def _settings_class(section: Any) -> Any:
    choice = TrainerSettings.model_fields["algorithm"].default
    if isinstance(section, dict):
        choice = section.get("algorithm", choice)
    if isinstance(choice, str) and choice in plugins.ALGORITHMS:
        choice = plugins.resolve(plugins.ALGORITHMS[choice])
    elif isinstance(choice, str) and plugins.is_reference(choice):
        import_tensorflow()  # quietly, before the user's module does
        choice = plugins.resolve(choice)
    if isinstance(choice, type) and not hasattr(choice, "Settings"):
        raise ValueError(f"algorithm: {choice.__name__} must be a subclass of Algorithm")
    return getattr(choice, "Settings", _AnySettings)


class _AnySettings(TrainerSettings):
    """Accepts any key, so that only the unknown algorithm is reported."""

    model_config = pydantic.ConfigDict(extra="ignore")
