"""Steps a batch of environments one after the other, in this process."""

from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import concatenate, iterate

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
        self._env_obs, *others = map(list, zip(*results, strict=True))
        rewards, terminations, truncations = map(np.array, others)
        return self._stacked_observations(), rewards, terminations, truncations, infos

    def close_extras(self, **_: Any) -> None:
        # Below our own wrappers, so that a hang costs one deadline and not one for each.
        close_all(env.get_wrapper_attr("as_given") for env in self.envs)

    def _stacked_observations(self) -> Any:
        space = self.single_observation_space
        if space.shape is None:
            return concatenate(space, self._env_obs, self._observations)
        return np.array(self._env_obs)
