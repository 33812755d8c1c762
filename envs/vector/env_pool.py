"""Makes a pool of EnvPool (Weng et al. 2022) behave as Gymnasium's vector environments do."""

from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from envs.vector.wrappers import layers


def adapt(batch: VectorEnv) -> VectorEnv:
    """Returns the batch, with a `SeedablePool` in place of any pool at its bottom."""
    *wrappers, bottom = layers(batch)
    if not hasattr(bottom, "all_env_ids"):
        return batch
    if not wrappers:
        return SeedablePool(bottom)
    wrappers[-1].env = SeedablePool(bottom)
    return batch


class SeedablePool(VectorEnv):
    """Builds the pool again for each seed.

    A pool takes its seed only when it is built, so all workers would otherwise play alike.
    """

    def __init__(self, pool: Any) -> None:
        self._pool, self.num_envs = pool, pool.num_envs
        if (
            pool.config["batch_size"] not in (0, self.num_envs)
            or pool.config["max_num_players"] > 1
        ):
            raise ValueError("EnvPool must step all environments at once, each with one player")
        self.metadata = pool.metadata | {"render_modes": []}
        self.single_observation_space = pool.single_observation_space
        self.single_action_space = pool.single_action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            old, kind = self._pool, type(self._pool.spec)
            seeds: dict[str, Any] = {"env_seed": []} if "env_seed" in old.config else {}
            self._pool = type(old)(kind(kind.gen_config(**old.config | seeds | {"seed": seed})))
            old.close()
        return self._pool.reset(options=options)

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def close_extras(self, **_: Any) -> None:
        self._pool.close()
