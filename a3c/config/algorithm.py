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
    TAKES_DISCRETE_ACTIONS: ClassVar[bool] = True
    DOMAIN: ClassVar[str | None] = None  # the only one that it can train in
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = {}  # for keys that the `policy` section leaves out

    algorithm: Annotated[Any, pydantic.AfterValidator(_check_algorithm)] = "a3c"
    """This chooses the learning algorithm, and with it the other keys that `trainer` takes. It is
    [`a3c`](a3c.md), [`ppo`](ppo.md), [`impala`](impala.md), [`dqn`](dqn.md), [`sac`](sac.md),
    [`gaz`](planning.md) (Gumbel AlphaZero), or [your own class](extending.md)."""
    kwargs: Arguments = {}
    """These keyword arguments are passed to the constructor of your own algorithm."""
    rollout_length: Repeats = 20
    """A worker plays this many steps in each of its environments before it learns from them. Those
    steps make up one rollout."""
    discount: Fraction = 0.99
    """This is the discount factor (gamma): a reward is multiplied by it once for each step that it
    lies in the future. `1` turns discounting off."""
    normalize_returns: bool = False
    """If `true`, training divides rewards by the running root mean square of the discounted return,
    and clips them to ±10 (see [normalisation](networks.md#normalisation)). A3C on vector
    observations has [another default](a3c.md#defaults)."""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """`adam` applies gradients with Adam (betas 0.9 and 0.999), and `rmsprop` with RMSProp (decay
    0.99). [`muon`](networks.md#muon) moves each weight matrix along its orthogonalised momentum,
    and uses Adam for biases and small matrices."""
    learning_rate: Schedule = Schedule(start=7e-4)
    """This is the optimizer's step size. A3C on vector observations has
    [another default](a3c.md#defaults)."""
    optimizer_epsilon: Positive = 1e-5
    """The optimizer adds this to its denominator, to avoid dividing by zero. RMSProp adds it inside
    the square root, as in the A3C paper."""
    max_gradient_norm: Positive | None = 0.5
    """A gradient whose global norm is larger than this is scaled down to this norm. `null` turns
    clipping off."""
    sync: bool = False
    """If `true`, updates are [synchronous](synchronous.md): each waits for every worker's gradient,
    and applies their average. If `false`, each gradient is applied as soon as it arrives."""
    sync_timeout: Timeout = 30
    """In synchronous training, a worker waits for the others for this many seconds beyond the time
    that its own work took. The update then goes ahead without them."""
    compile: Compilation = "auto"
    """`xla` compiles the network with XLA, `graph` runs it as a plain TensorFlow graph, and `eager`
    runs it one operation at a time, for a debugger. `auto` uses XLA unless the network has
    convolutions or XLA cannot compile it, and lets small built-in networks
    [act natively](networks.md#acting), without TensorFlow."""

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}
