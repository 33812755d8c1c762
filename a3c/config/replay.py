"""Defines the `trainer` section of the algorithms that learn from a replay buffer."""

from typing import Annotated, Self

import pydantic

from a3c.config.algorithm import TrainerSettings
from a3c.config.limits import Repeats, ReplaySteps, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, Fraction, NonNegative, Number, Positive

Share = Annotated[Positive, pydantic.Field(le=1)]
UpdateRatio = Annotated[Positive, pydantic.Field(le=1000)]


class ReplaySettings(TrainerSettings):
    """Holds the settings of every algorithm that samples transitions from a replay buffer."""

    rollout_length: Repeats = 4
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = None

    replay_steps: ReplaySteps = 500_000
    """Each worker's replay buffer holds this many steps, summed over its environments."""
    min_replay_steps: Count = 1000
    """A worker makes no update until its replay buffer holds this many steps. It cannot exceed
    `replay_steps`."""
    save_replay: bool = True
    """If `true`, each worker saves its replay buffer as `run.save_secs` says and at the end,
    so that a resumed run has it. If `false`, a resumed run starts with empty buffers."""
    warm_epsilon: Fraction | None = None
    """After a [warm start](replay.md#a-warm-start), a random action is never more likely than this.
    `null` goes on from where the earlier run was, and `1` explores as a new run does."""
    batch_size: Repeats = 256
    """Each update samples this many transitions from the replay buffer."""
    updates_per_step: UpdateRatio = 0.125
    """A worker computes this many gradients for each environment step that it plays or receives
    from an actor. For example, `0.125` is one gradient for every eight steps."""
    n_steps: Thousands = 1
    """The target for a Q-value sums the discounted rewards of this many steps, and then bootstraps
    from the target network. `1` gives the ordinary one-step target."""

    def limit_epsilon(self, epsilon: float) -> float:
        return epsilon if self.warm_epsilon is None else min(epsilon, self.warm_epsilon)

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.min_replay_steps > self.replay_steps:
            raise ValueError("min_replay_steps cannot exceed replay_steps")
        return self


class DQNSettings(ReplaySettings):
    """Holds the settings of DQN."""

    POLICY_DEFAULTS = {"hidden_sizes": [128, 128], "activation": "relu", "share_encoder": True}

    batch_size: Repeats = 128
    n_steps: Thousands = 3
    max_gradient_norm: Positive | None = 10

    epsilon: Schedule = Schedule(start=1, end=0.02, steps=20_000)
    """In training, the agent takes a random legal action with this probability, and otherwise the
    action with the highest Q-value."""
    epsilon_spread: NonNegative = 0
    """Each environment raises `epsilon` to a power of its own, from 1 to 1 + `epsilon_spread`, so
    that some explore less than others. `0` gives them all the same `epsilon`, and Ape-X uses
    `7`."""
    target_period: Count = 50
    """The target network moves towards the trained network once in this many updates."""
    target_share: Share = 1
    """Each time the target network moves, it goes this fraction of the way to the trained network.
    `1` copies the trained weights."""
    huber_delta: Positive | None = None
    """The loss grows linearly instead of quadratically once a temporal-difference error is larger
    than this (the Huber loss). With `null`, every error is squared."""
    priority_exponent: Fraction = 0
    """A step is replayed with a probability proportional to its last temporal-difference error,
    raised to this power. `0` samples uniformly, and `0.6` is usual for prioritised replay."""
    importance_exponent: Schedule = Schedule(start=0.4)
    """This sets how fully the loss corrects for the bias of prioritised replay, from `0` (not at
    all) to `1` (fully). It applies only if `priority_exponent` is above 0."""

    def schedules(self) -> dict[str, Schedule]:
        unused = () if self.priority_exponent else ("importance_exponent",)
        return {name: one for name, one in super().schedules().items() if name not in unused}

    @pydantic.model_validator(mode="after")
    def _check_fractions(self) -> Self:
        for name in ("epsilon", "importance_exponent"):
            if max(getattr(self, name).start, getattr(self, name).end or 0) > 1:
                raise ValueError(f"{name} cannot exceed 1")
        return self


class SACSettings(ReplaySettings):
    """Holds the settings of SAC."""

    TAKES_DISCRETE_ACTIONS = False
    POLICY_DEFAULTS = {
        "network": "soft_actor_critic",
        "hidden_sizes": [128, 128],
        "activation": "relu",
    }

    rollout_length: Repeats = 2
    updates_per_step: UpdateRatio = 0.5

    actor_learning_rate: Schedule = Schedule(start=1e-3)
    """This is the optimizer's step size for the actor network. In SAC, `learning_rate` applies only
    to the critics."""
    temperature_learning_rate: Schedule = Schedule(start=1e-3)
    """This is the optimizer's step size for the logarithm of the temperature. `0` keeps the
    temperature fixed at `initial_temperature`."""
    initial_temperature: Positive = 1
    """The temperature, which weighs the policy's entropy against the rewards, starts at this
    value. A warm start keeps the one that was learned."""
    target_entropy: Annotated[Number, pydantic.Field(lt=0.693)] = -1
    """The temperature is adjusted until the policy has this entropy, in nats for each component of
    an action, on a scale where the bounds are ±1. Uniformly random actions have the highest
    entropy, which is 0.693."""
    target_share: Share = 0.01
    """In each update, the target critics move this fraction of the way to the trained critics. `1`
    copies the trained weights."""

    @property
    def learns_temperature(self) -> bool:
        return bool(self.temperature_learning_rate.start or self.temperature_learning_rate.end)
