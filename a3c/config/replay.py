"""Defines the `trainer` section of the algorithms that learn from a replay buffer."""

from typing import Annotated, Self

import pydantic

from a3c.config.algorithm import TrainerSettings
from a3c.config.limits import Repeats, ReplaySteps, Thousands
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, Fraction, NonNegative, Number, Positive

Share = Annotated[Fraction, pydantic.Field(gt=0)]
UpdateRatio = Annotated[Positive, pydantic.Field(le=1000)]


class ReplaySettings(TrainerSettings):
    """Holds the settings of every algorithm that samples transitions from a replay buffer."""

    rollout_length: Repeats = 4
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = None

    replay_steps: ReplaySteps = 500_000
    """Each worker's buffer holds this many steps, summed over its environments."""
    min_replay_steps: Count = 1000
    """A worker makes no update until its buffer holds this many steps."""
    save_replay: bool = True
    """Save each worker's buffer as often as the model, so that a resumed run has it."""
    batch_size: Repeats = 256
    """Each update samples this many transitions."""
    updates_per_step: UpdateRatio = 0.125
    """A worker computes this many gradients for each step that it plays or receives."""
    n_steps: Thousands = 1
    """A target sums the rewards of this many steps before it bootstraps."""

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
    """The probability of a random action, as a number or a schedule."""
    epsilon_spread: NonNegative = 0
    """The environments raise `epsilon` to powers from 1 to 1 plus this. Ape-X has 7."""
    target_period: Count = 50
    """The target network moves in every update whose number is a multiple of this."""
    target_share: Share = 1
    """The target network moves this share of the way to the trained one."""
    huber_delta: Positive | None = None
    """An error beyond this counts linearly. With `null`, every error is squared."""
    priority_exponent: Fraction = 0
    """A step is replayed in proportion to this power of its last error. `0` samples uniformly,
    and `0.6` is usual."""
    importance_exponent: Schedule = Schedule(start=0.4)
    """How fully the loss corrects for priorities, from 0 to 1. It is a number or a schedule."""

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

    POLICY_DEFAULTS = {
        "network": "soft_actor_critic",
        "hidden_sizes": [128, 128],
        "activation": "relu",
    }

    rollout_length: Repeats = 2
    updates_per_step: UpdateRatio = 0.5

    actor_learning_rate: Schedule = Schedule(start=1e-3)
    """The actor's step size, as a number or a schedule. `learning_rate` is the critics'."""
    temperature_learning_rate: Schedule = Schedule(start=1e-3)
    """The step size of the temperature's logarithm. `0` keeps the temperature fixed."""
    initial_temperature: Positive = 1
    """The first weight of the entropy, against the rewards."""
    target_entropy: Annotated[Number, pydantic.Field(lt=0.693)] = -1
    """The temperature is adjusted until each component of an action has this entropy. Uniform
    actions have the most, which is 0.693."""
    target_share: Share = 0.01
    """In each update, the target critics move this share of the way to the trained ones."""
