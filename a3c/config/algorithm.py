"""Defines the keys that the `trainer` section has for every algorithm."""

from typing import Annotated, Any, ClassVar, Literal

import pydantic

from a3c.config.limits import Repeats, Timeout
from a3c.config.schedules import Schedule
from a3c.config.schema import Arguments, Fraction, Positive, Section, plugin
from a3c.config.settings import Compilation

# References, since the classes need TensorFlow.
CLASSES = {
    "a3c": "a3c.algorithms.a3c:A3C",
    "ppo": "a3c.algorithms.ppo:PPO",
    "impala": "a3c.algorithms.impala:IMPALA",
    "dqn": "a3c.algorithms.dqn:DQN",
    "sac": "a3c.algorithms.sac:SAC",
    "gaz": "a3c.algorithms.gaz:GAZ",
}


def _check_algorithm(value: Any) -> Any:
    choice = plugin(*CLASSES)(value)
    names = (name for name, reference in CLASSES.items() if reference == choice)
    return next(names, choice)  # a built-in class is stored by its name, which cannot move


class TrainerSettings(Section):
    """Holds what every algorithm has. Each adds its own keys, and may change the defaults."""

    TAKES_STALE_ROLLOUTS: ClassVar[bool] = True
    DOMAIN: ClassVar[str | None] = None  # the only one that it can train in
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = {}  # for keys that the `policy` section leaves out

    algorithm: Annotated[Any, pydantic.AfterValidator(_check_algorithm)] = "a3c"
    """[`a3c`](a3c.md), [`ppo`](ppo.md), [`impala`](impala.md), [`dqn`](dqn.md), [`sac`](sac.md),
    [`gaz`](planning.md), or [your own](extending.md)."""
    kwargs: Arguments = {}
    """Arguments of your own algorithm."""
    rollout_length: Repeats = 20
    """Steps of each environment in a rollout."""
    discount: Fraction = 0.99
    """The discount of later rewards, for each step."""
    normalize_returns: bool = False
    """See [normalisation](networks.md#normalisation)."""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """`adam` (0.9, 0.999), `rmsprop` (decay 0.99) or [`muon`](networks.md#muon)."""
    learning_rate: Schedule = Schedule(start=7e-4)
    """The optimizer's step size, as a number or a schedule."""
    optimizer_epsilon: Positive = 1e-5
    """The optimizer's epsilon. RMSProp's is inside the square root, as in the A3C paper."""
    max_gradient_norm: Positive | None = 0.5
    """Gradients are clipped to this global norm. `null` turns clipping off."""
    sync: bool = False
    """Use [synchronous updates](synchronous.md)."""
    sync_timeout: Timeout = 30
    """Seconds to wait for another worker, beyond the time that this one's own work took."""
    compile: Compilation = "auto"
    """`xla`, `graph`, or `eager` for a debugger. `auto`: XLA, unless the network has convolutions
    or XLA cannot compile it; and small built-in networks [act natively](networks.md#acting)."""

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}
