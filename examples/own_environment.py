"""Your own environment, a callback that stops the run, and the trained agent."""

from typing import Any

import gymnasium
import numpy as np

import a3c
from launcher import Launcher, evaluate


class Corridor(gymnasium.Env):
    """Walk from the middle to whichever end a sign names. Every step costs a little."""

    observation_space = gymnasium.spaces.Dict(
        {"position": gymnasium.spaces.Box(-1, 1, (1,)), "sign": gymnasium.spaces.Discrete(2)}
    )
    action_space = gymnasium.spaces.Discrete(2)  # left, right

    def __init__(self, reach: int = 4) -> None:
        self.reach = reach

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.position, self.sign = 0, int(self.np_random.integers(2))
        return self._observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self.position += 1 if action else -1
        at_an_end = abs(self.position) == self.reach
        reward = 1.0 if at_an_end and (self.position > 0) == self.sign else -0.01
        return self._observation(), reward, at_an_end, False, {}

    def _observation(self) -> dict[str, Any]:
        return {"position": np.array([self.position / self.reach], np.float32), "sign": self.sign}


def good_enough(metrics: dict[str, Any]) -> bool:
    return (metrics["episode_return"] or 0) > 0.95


config = {"env": {"id": Corridor, "kwargs": {"reach": 4, "max_episode_steps": 50}}}
result = Launcher(config, callbacks=[good_enough]).run()
print(evaluate(result.run_dir))

agent, env = a3c.load_agent(result.run_dir), Corridor()
observation, _ = env.reset(seed=0)
print(f"The sign says {observation['sign']}, and the agent goes {agent.act(observation)}")
