"""Seeds the sources of randomness that environments use besides the seed of their `reset`."""

import contextlib
import copy
import random
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np


def seed_globals(seed: int) -> None:
    """Seeds `random` and `np.random`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextlib.contextmanager
def private_globals(seed: int | None = None) -> Iterator[None]:
    """Puts `random` and `np.random` back as they were, having seeded them if there is a `seed`."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        if seed is not None:
            seed_globals(seed)
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


class SeedsGlobals(gymnasium.Wrapper):
    """Seeds the global generators at a seeded reset, for an environment in a process of its own."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            seed_globals(seed)
        return self.env.reset(seed=seed, options=options)


def seed_members(env: gymnasium.Env, seed: int) -> None:
    """Seeds a bare environment's `np_random` and its spaces, in case its own `reset` does not."""
    if isinstance(env.np_random, np.random.Generator):
        gymnasium.Env.reset(env, seed=seed)
    for index, name in enumerate(("observation_space", "action_space"), 1):
        space = vars(env).get(name, getattr(type(env), name, None))
        if isinstance(space, gymnasium.Space):  # and not a property
            setattr(env, name, space := copy.deepcopy(space))  # other instances may share it
            space.seed(int(np.random.default_rng([seed, index]).integers(2**31)))
