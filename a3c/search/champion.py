"""Keeps the strongest greedy policy so far, and replaces it when the learner beats it."""

from typing import Any

import keras
import numpy as np
from logbook import Logger

from a3c.networks.attention import AttentionPolicy
from a3c.networks.policy import build_policy
from a3c.search.games import Chooser, play_out
from a3c.search.network import SearchNetwork
from a3c.search.problem import Problem, View
from a3c.search.settings import SearchSettings

log = Logger(__name__)

_ARENA_SEED = 20230607


class Champion:
    """Holds the best policy so far. Its weights and its generation are shared and saved."""

    def __init__(self, learner: AttentionPolicy, settings: SearchSettings) -> None:
        self._learner, self._settings = learner, settings
        self._policy: Any = build_policy(
            learner.observation_space, learner.action_space, learner.settings
        )
        self._policy.trainable = False
        self._generation = keras.Variable(0.0, trainable=False, name="generation")
        self.weights = [*self._policy.weights, self._generation]
        self._networks = [
            SearchNetwork(policy, settings.compile) for policy in (learner, self._policy)
        ]
        self.copy_learner()

    @property
    def generation(self) -> int:
        return round(float(self._generation.numpy()))

    def copy_learner(self) -> None:
        self._policy.set_weights(self._learner.get_weights())

    def chooser(self, rng: np.random.Generator) -> Chooser:
        """Returns the function that scores the champion's moves."""

        def at_random(view: View) -> np.ndarray:
            return np.where(view["legal"], rng.random(view["legal"].shape), -np.inf)

        if self._settings.first_champion == "random" and not self.generation:
            return at_random
        return lambda view: self._networks[1](view).logits

    def challenge(self, problem: Problem) -> dict[str, float]:
        """Plays both on the arena's instances. If the learner wins, it becomes the champion."""
        rng = np.random.default_rng(_ARENA_SEED)
        instances = problem.generate(rng, self._settings.arena_instances)
        learner, champion = (
            float(problem.objective(play_out(problem, instances, choose)[-1]).mean())
            for choose in (lambda view: self._networks[0](view).logits, self.chooser(rng))
        )
        if learner < champion:
            self.copy_learner()
            self._generation.assign_add(1)
            log.info("A new champion, with {:.6g} against {:.6g}", learner, champion)
        return {
            "arena/learner": learner,
            "arena/champion": champion,
            "arena/generation": self.generation,
        }
