"""Takes a picture of the first environment of a batch."""

import os
import sys
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv, VectorEnv


def first_picture(env: VectorEnv, observations: Any) -> np.ndarray | None:
    """Returns [H, W, C] bytes: what it renders, or else its observation if that is an image."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains of no screen
    picture = _render(env.unwrapped, env.single_observation_space, observations)
    if picture is None:
        return None
    if picture.dtype.kind == "f" and picture.max() <= 1:  # as MinAtar draws
        picture = 255 * picture
    return np.atleast_3d(picture).astype(np.uint8)


def draws_charts(env: VectorEnv) -> bool:
    """Returns whether each picture shows the whole episode so far."""
    return env.metadata.get("renders_whole_episodes", False)


def _render(batch: Any, space: Any, observations: Any) -> np.ndarray | None:
    if batch.render_mode != "rgb_array":
        return _newest_frame(space, observations)
    if isinstance(batch, SyncVectorEnv):
        return np.asarray(batch.envs[0].render())
    if isinstance(batch, CartPoleVectorEnv):  # which would draw every cart, at 1 MB each
        cart = CartPoleEnv(render_mode="rgb_array")
        cart.state = np.asarray(batch.state)[:, 0]
        return np.asarray(cart.render())
    return np.asarray(batch.render()[0])


def _newest_frame(space: Any, observations: Any) -> np.ndarray | None:
    if not isinstance(space, Box) or space.dtype != np.uint8 or len(space.shape) < 2:
        return None
    frame = observations[0]
    if frame.ndim == 4 or (frame.ndim == 3 and frame.shape[0] < frame.shape[-1]):
        frame = frame[-1]
    return frame if frame.ndim == 2 or frame.shape[-1] == 3 else frame[..., -1]
