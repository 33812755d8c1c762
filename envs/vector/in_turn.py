"""Steps a batch of environments one after the other, in this process."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from envs.vector.batch_info import RaggedInfo
from envs.vector.closing import close_all


class InTurnVectorEnv(RaggedInfo, SyncVectorEnv):
    """Replaces Gymnasium's step with a cheaper one, for checked environments in SAME_STEP mode."""

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        results, infos = [], dict[str, Any]()
        pairs = zip(self.envs, iterate(self.action_space, actions), strict=True)
        for index, (env, action) in enumerate(pairs):
            observation, reward, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                self._add_info(infos, {"final_obs": observation, "final_info": info}, index)
                observation, info = env.reset()
            if info:
                self._add_info(infos, info, index)
            results.append((observation, reward, terminated, truncated))
        observations, *others = map(list, zip(*results, strict=True))
        rewards, terminations, truncations = map(np.array, others)
        return self._stacked(observations), rewards, terminations, truncations, infos

    def close_extras(self, **_: Any) -> None:
        # Below our own wrappers, so that a hang costs one deadline and not one for each.
        close_all(env.get_wrapper_attr("as_given") for env in self.envs)

    def _stacked(self, observations: list[Any]) -> Any:
        space = self.single_observation_space
        if space.shape is None:
            return concatenate(space, observations, self._room)
        return np.array(observations)

    @cached_property
    def _room(self) -> Any:
        return create_empty_array(self.single_observation_space, self.num_envs)
