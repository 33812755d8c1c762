"""Solves planning instances with a trained policy, greedily or with search."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from a3c.config.trainer import TrainerSettings
from a3c.errors import InputError
from a3c.networks.attention import AttentionPolicy
from a3c.networks.compilation import Compiled
from a3c.networks.policy import Policy
from a3c.search.games import play_out
from a3c.search.network import SearchNetwork, as_observation, view_of
from a3c.search.planner import Interrupted, Planner
from a3c.search.problem import Problem, View
from a3c.search.settings import SearchSettings
from a3c.spaces import parts

_BATCH_CELLS = 64 * 50**2  # games times items squared, since attention's memory grows so
_BATCH_GAMES = 128


class Solver:
    """Plays instances to their ends. Only a policy that search has trained can guide a search."""

    def __init__(self, problem: Problem, policy: Policy, settings: TrainerSettings) -> None:
        self.should_stop: Callable[[], bool] = lambda: False  # if it does, `solve` is Interrupted
        self._problem, self._policy, self._settings = problem, policy, settings
        self._network = SearchNetwork(policy, settings.compile)
        self._step = Compiled(self._logits_and_state, "graph")

    def solve(self, instances: Sequence[np.ndarray], simulations: int) -> list[np.ndarray]:
        """Returns the finished state of each instance. Their sizes may differ."""
        finished = list(instances)
        for shape in {instance.shape for instance in instances}:
            places = [place for place, instance in enumerate(instances) if instance.shape == shape]
            width = self._problem.observe(instances[places[0]][np.newaxis])["legal"].shape[1]
            limit = max(1, min(_BATCH_GAMES, _BATCH_CELLS // width**2))
            size = math.ceil(len(places) / math.ceil(len(places) / limit))
            for start in range(0, len(places), size):
                batch = np.resize(places[start : start + size], size)  # one shape to compile
                states = self._solve(np.stack([instances[place] for place in batch]), simulations)
                for place, state in zip(batch, states, strict=True):
                    finished[place] = state
        return finished

    def _solve(self, states: np.ndarray, simulations: int) -> np.ndarray:
        if not isinstance(self._settings, SearchSettings):
            return self._follow_policy(states)
        settings = self._settings.model_copy(update={"simulations": simulations})
        return Planner(self._problem, self._network, settings, self.should_stop).solve(states)

    def _follow_policy(self, states: np.ndarray) -> np.ndarray:
        self._check_fit(as_observation(view_of(self._problem, states[:1])))
        memory = self._policy.initial_state(len(states))

        def scores(view: View) -> np.ndarray:
            nonlocal memory
            if self.should_stop():
                raise Interrupted
            logits, memory = self._step(as_observation(view), memory)
            return np.where(view["legal"], logits, -np.inf)

        return play_out(self._problem, states, scores)[-1]

    def _check_fit(self, observation: View) -> None:
        space, policy = self._policy.observation_space, self._policy
        if parts(space).keys() != observation.keys():
            raise InputError(f"the policy was trained under wrappers, which gave it {space}")
        size = observation["items"].shape[1]
        if size != policy.num_logits and not isinstance(policy, AttentionPolicy):
            raise InputError(
                f"the instance has {size} items, but the policy takes only {policy.num_logits}. "
                "Train with policy.network: attention, which takes any size"
            )

    def _logits_and_state(self, observations: View, memory: tf.Tensor) -> list[tf.Tensor]:
        one_step = {key: part[tf.newaxis] for key, part in observations.items()}
        starts = tf.zeros([1, memory.shape[0]], tf.bool)
        output = self._policy(one_step, memory, starts, training=False)
        return [output.logits[0], output.state]
