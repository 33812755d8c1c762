"""Holds the loop that algorithms share if they learn from a replay buffer."""

from logbook import Logger

from a3c.algorithms.base import Algorithm, Batch, Update
from a3c.config.replay import ReplaySettings
from a3c.errors import InputError
from a3c.networks.policy import Policy
from a3c.replay.buffer import ReplayBuffer
from a3c.rollout import Rollout

log = Logger(__name__)


class OffPolicyAlgorithm(Algorithm):
    """Stores each rollout, and makes `updates_per_step` updates for each of its steps.

    A subclass writes `loss`, whose batch is one of `ReplayBuffer.sample`.
    """

    Settings: type[ReplaySettings] = ReplaySettings
    settings: ReplaySettings
    uses_values = False

    def __init__(
        self, policy: Policy, settings: ReplaySettings, *, priority_exponent: float = 0.0
    ) -> None:
        if policy.state_size:
            raise InputError(
                "an algorithm that replays single steps cannot train a recurrent policy. Stack "
                "observations with env.wrappers, or use ppo"
            )
        super().__init__(policy, settings)
        self.replay = ReplayBuffer(settings.replay_steps, priority_exponent=priority_exponent)
        self.saved_replay = self.replay if settings.save_replay else None
        self._owed_updates = 0.0

    def learn(self, rollout: Rollout, update: Update) -> None:
        settings, is_first = self.settings, not self.replay
        self.replay.add(rollout)
        if is_first:
            size = self.replay.steps.nbytes / 1e6
            log.info("A worker's replay buffer will take about {:,.0f} MB when full", size)
        if len(self.replay) < settings.min_replay_steps and not self.replay.is_full:
            return
        self._owed_updates += settings.updates_per_step * rollout.num_steps
        count, self._owed_updates = divmod(self._owed_updates, 1)
        for _ in range(int(count)):
            batch = self.replay.sample(
                settings.batch_size, self.rng, discount=settings.discount, n_steps=settings.n_steps
            )
            self.learn_from(batch, update)

    def learn_from(self, batch: Batch, update: Update) -> None:
        """Makes one update. Override it to add arrays to the batch, or to read the results."""
        update(batch)
