"""Builds environments, as batches behind Gymnasium's `VectorEnv`. It imports no TensorFlow."""

import envs.gymnasium_ids
import envs.users_folder

__all__: list[str] = []

envs.users_folder.include(envs)
