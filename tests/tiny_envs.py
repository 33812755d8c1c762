"""Environments small enough to learn in a second, each only if one mechanism is right."""

import multiprocessing
import os
import random
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

START, GOOD, BAD = range(3)


class TimeLimitFork(gymnasium.Env):
    """From START, action 0 leads to GOOD and action 1, which pays a little, to BAD.

    A time limit always strikes on arrival, so only bootstrapping from the final observation shows
    that GOOD is worth more. Other episodes begin in GOOD or BAD, and teach their values.
    """

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(3))
        return self.state, {}

    def step(self, action):
        if self.state == START:
            return (BAD if action else GOOD), 0.3 * action, False, True, {}
        return START, (1.0 if self.state == GOOD else -1.0), True, False, {}


class Afterlife(gymnasium.Env):
    """From START, action 0 pays 1. Action 1 pays nothing, but makes the *next* episode pay 5.

    Any return that leaks across the end of an episode prefers action 1.
    """

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)
    upcoming = START

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.upcoming = self.upcoming, START
        return self.state, {}

    def step(self, action):
        if self.state == GOOD:
            return START, 5.0, True, False, {}
        self.upcoming = GOOD if action else START
        return self.upcoming, 1.0 - action, True, False, {}


def resetting_late(env_class):
    """The same environment as a native vector one that resets in the next step."""

    class Late(SyncVectorEnv):
        def __init__(self, num_envs):
            super().__init__([env_class] * num_envs, autoreset_mode=AutoresetMode.NEXT_STEP)

    return Late


class Recall(gymnasium.Env):
    """Shows a cue, then blanks, and pays for naming the cue on the third step."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)
    BLANK = 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.age += 1
        ended = self.age == 3
        return self.BLANK, float(ended and action == self.cue), ended, False, {}


class Counter(gymnasium.Env):
    """Observes its own age and pays 1 a step. Can be made slow, noisy or faulty."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, length=3, truncates=False, fails_at=None, pause=0.0, says=None, actions=2):
        self.action_space = spaces.Discrete(actions)
        self.length, self.truncates, self.fails_at = length, truncates, fails_at
        self.pause, self.says, self.steps = pause, says, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {"pid": os.getpid(), "draw": self.np_random.random()}

    def step(self, action):
        self.age += 1
        self.steps += 1
        if self.steps == self.fails_at:
            raise RuntimeError("the simulator caught fire")
        if self.says and self.steps == 1:
            print(self.says)
        if self.pause:
            time.sleep(self.pause)
        ended = self.age == self.length
        observation = np.array([self.age], np.float32)
        return observation, 1.0, ended and not self.truncates, ended and self.truncates, {}


class HangsOnce(Counter):
    """In training, when a file called `hang` appears."""

    def step(self, action):
        if multiprocessing.current_process().name == "worker 0" and Path("hang").exists():
            Path("hang").unlink()
            time.sleep(10**6)
        return super().step(action)


class WithSimulator(Counter):
    """Starts a program in a session of its own, which only `close` ends."""

    def __init__(self):
        super().__init__()
        command, null = ["sleep", "600"], subprocess.DEVNULL
        self.simulator = subprocess.Popen(command, stdout=null, stderr=null, start_new_session=True)

    def close(self):
        self.simulator.kill()
        self.simulator.wait()


class OneLegalAction(gymnasium.Env):
    """Its actions count from 5, and it refuses all but the one that its mask allows."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._deal()

    def step(self, action):
        assert action == self.legal
        observation, info = self._deal()
        return observation, 1.0, self.np_random.random() < 0.3, False, info

    def _deal(self):
        self.legal = 5 + self.np_random.integers(3)
        return np.zeros(1, np.float32), {"action_mask": np.arange(5, 8) == self.legal}


class Noise(gymnasium.Env):
    """Random observations of any space, cut off after three steps."""

    def __init__(self, space):
        self.observation_space, self.action_space = space, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.age = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.age += 1
        return self.observation_space.sample(), float(action), False, self.age == 3, {}


class Quitter(Counter):
    """Calls `how(9)` in its thirteenth step."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, action):
        if self.steps == 12:
            self.how(9)
        return super().step(action)


class NeverCloses(Counter):
    def close(self):
        if self.steps:
            time.sleep(3600)


class Errand(gymnasium.Env):
    """Shows a cue, and two steps later pays for remembering it, through two masked heads.

    The verb must be "go", which pays 1 if the target's parity is the cue, and alone uses the
    target. Each step hides a target of each parity and an idle verb, and refuses what it hid.
    """

    observation_space = spaces.Discrete(3)
    action_space = spaces.Dict(verb=spaces.Discrete(3), target=spaces.Discrete(4))
    GO, BLANK = 0, 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        return self.cue, self._deal()

    def step(self, action):
        assert all(self.mask[head][action[head]] for head in action)
        self.age += 1
        ended, goes = self.age == 3, action["verb"] == self.GO
        parts = {"errand": float(ended and goes and action["target"] % 2 == self.cue), "air": 0.0}
        info = self._deal() | {"action_used": {"target": goes}, "reward_parts": parts}
        return self.BLANK, sum(parts.values()), ended, False, info

    def _deal(self):
        idle, even, odd = self.np_random.integers(2, size=3)
        self.mask = {
            "verb": np.arange(3) != 1 + idle,
            "target": np.isin(np.arange(4), [2 * even, 1 + 2 * odd]),
        }
        return {"action_mask": self.mask}


class Aim(gymnasium.Env):
    """Pays for an action near what it observes. Neither is anywhere near unit scale."""

    observation_space = spaces.Box(5000, 5010, (1,))
    action_space = spaces.Box(100, 200, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mark = self.np_random.uniform(120, 180)
        return np.float32([4990 + self.mark / 10]), {}

    def step(self, action):
        assert action in self.action_space
        return np.float32([5000]), -100 * abs(float(action[0]) - self.mark), True, False, {}


class Strict(Noise):
    """Takes only members of its action space, and observes numbers, a window and a picture."""

    observation_space = spaces.Dict(
        level=spaces.Box(-np.inf, np.inf, (2,)),
        pair=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 255, (6, 6), np.uint8)]),
    )
    action_space = spaces.Dict(
        choices=spaces.MultiDiscrete([2, 5], start=[-1, 3]),
        rest=spaces.Tuple(
            [spaces.MultiBinary(3), spaces.Box(-2, 6, (2, 1)), spaces.Discrete(3, start=-1)]
        ),
    )

    def __init__(self):
        """Its spaces are the class's own."""

    def step(self, action):
        assert action in self.action_space
        self.age += 1
        reward = float(action["rest"][0].sum())
        return self.observation_space.sample(), reward, False, self.age == 4, {}


class FaintCue(gymnasium.Env):
    """Pays 1 for naming a cue, which it shows as a hundredth above or below a thousand."""

    observation_space = spaces.Box(0, 2000, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return np.float32([999.99 + self.cue / 50, self.np_random.uniform(0, 2000)]), {}

    def step(self, action):
        return np.float32([1000, 1000]), float(action == self.cue), True, False, {}


class Careless(gymnasium.Env):
    """Ignores its seed, and draws from every generator that it can reach."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.offset = random.random() + np.random.random()

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        draws = random.random(), np.random.random(), self.np_random.random()
        observation = self.observation_space.sample()
        return observation, self.offset + sum(draws) + observation[0], True, False, {}
