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
        results, infos = list[tuple[Any, ...]](), dict[str, Any]()
        each = actions if type(actions) is np.ndarray else iterate(self.action_space, actions)
        for env, action in zip(self.envs, each, strict=True):
            result = observation, reward, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                self._add_info(infos, {"final_obs": observation, "final_info": info}, len(results))
                observation, info = env.reset()
                result = observation, reward, terminated, truncated, info
            results.append(result)
        observations, rewards, terminations, truncations, reports = zip(*results, strict=True)
        if any(reports):
            self._add_infos(infos, reports)
        flags = np.array(terminations), np.array(truncations)
        return self._stacked(observations), np.array(rewards), *flags, infos

    def close_extras(self, **_: Any) -> None:
        # Below our own wrappers, so that a hang costs one deadline and not one for each.
        close_all(env.get_wrapper_attr("as_given") for env in self.envs)

    def _stacked(self, observations: tuple[Any, ...]) -> Any:
        space = self.single_observation_space
        if space.shape is None:
            return concatenate(space, observations, self._room)
        return np.array(observations)

    @cached_property
    def _room(self) -> Any:
        return create_empty_array(self.single_observation_space, self.num_envs)
