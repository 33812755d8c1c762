"""Makes a Gymnasium environment of a planning problem, as `a3c.search.problem` defines one."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

_RANKS = {
    "legal": 2,
    "items": 3,
    "estimate": 2,
    "remaining": 2,
    "context": 2,
    "places": 3,
    "vectors": 3,
}
_REQUIRED = ("legal", "items", "estimate")


def is_problem(candidate: object) -> bool:
    return all(hasattr(candidate, name) for name in ("generate", "step", "objective", "observe"))


class ProblemVectorEnv(VectorEnv):
    """Plays a batch of instances. The reward is minus the growth of the objective."""

    a3c_domain = "planning"
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(self, problem: Any, num_envs: int) -> None:
        self.problem, self.num_envs = problem, num_envs
        self._states = problem.generate(np.random.default_rng(0), num_envs)
        _check_view(problem.observe(self._states), num_envs)
        shapes = {key: part.shape[1:] for key, part in self._observe().items()}
        self.single_observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, shape) for key, shape in shapes.items()}
        )
        self.single_action_space = spaces.Discrete(self._legal.shape[1])
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._states = self.problem.generate(self.np_random, self.num_envs)
        self._objectives = np.zeros(self.num_envs)
        return self._observe(), {"action_mask": self._legal}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Makes one move in each. An illegal action is replaced by the first legal one."""
        actions = np.asarray(actions, np.int64)
        is_legal = self._legal[np.arange(self.num_envs), actions] & (actions >= 0)
        self._states = self.problem.step(
            self._states, np.where(is_legal, actions, self._legal.argmax(axis=1))
        )
        before, self._objectives = (
            self._objectives,
            np.array(self.problem.objective(self._states), float),
        )
        rewards, observations = before - self._objectives, self._observe()
        ended, info = ~self._legal.any(axis=1), {}
        if ended.any():
            last = np.full(self.num_envs, None)
            for index in np.flatnonzero(ended):
                last[index] = {key: part[index] for key, part in observations.items()}
            info = {"final_obs": last, "_final_obs": ended}
            self._states[ended] = self.problem.generate(self.np_random, int(ended.sum()))
            self._objectives[ended], observations = 0, self._observe()
        info["action_mask"] = self._legal
        return observations, rewards, ended, np.zeros_like(ended), info

    def _observe(self) -> dict[str, np.ndarray]:
        view = dict(self.problem.observe(self._states))
        self._legal = view.pop("legal")
        view["remaining"] = view.get("remaining", False) | self._legal
        return {key: part.astype(np.float32) for key, part in view.items()}


class ProblemEnv(gymnasium.Env):
    """Plays one instance at a time. The legal actions are in `info["action_mask"]`.

    Args:
        problem: A planning problem, such as `TSP(20)` or [your own](planning.md#your-own-problem).
    """

    a3c_domain = "planning"

    def __init__(self, problem: Any) -> None:
        self._batch = ProblemVectorEnv(problem, 1)
        self.problem = problem
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._unbatched(*self._batch.reset())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observations, rewards, ended, _, info = self._batch.step([action])
        observation, own = self._unbatched(observations, info)
        if ended[0]:
            observation, own["action_mask"][:] = info["final_obs"][0], 0
        return observation, float(rewards[0]), bool(ended[0]), False, own

    @staticmethod
    def _unbatched(observations: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        mask = info["action_mask"][0].astype(np.int8)  # as `Discrete.sample` takes it
        return {key: part[0] for key, part in observations.items()}, {"action_mask": mask}


def _check_view(view: dict[str, np.ndarray], count: int) -> None:
    if not set(_REQUIRED) <= view.keys() <= _RANKS.keys():
        raise ValueError(
            f"observe gives {list(view)}, but needs {_REQUIRED}, and knows only {list(_RANKS)}"
        )
    for key, part in view.items():
        is_flags = key in ("legal", "remaining")
        leading = view["legal"].shape if is_flags or _RANKS[key] == 3 else (count,)
        fits = part.ndim == _RANKS[key] and part.shape[: len(leading)] == leading
        is_odd = key == "vectors" and fits and part.shape[2] % 2
        if not fits or is_odd or (is_flags and part.dtype != bool):
            given = f"{part.dtype}{list(part.shape)}"
            raise ValueError(f"observe gives {key} as {given}, which does not fit")
    if not view["legal"].any(axis=1).all():
        raise ValueError("a new instance has no legal move")
