"""Takes pictures of the first environment of a batch, singly or over an episode."""

import os
import sys
import time
import warnings
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper

_FRAMES = 8
_MAX_SIDE = 320
_MAX_TIME_SHARE = 0.01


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


class EpisodeCamera(VectorWrapper):
    """Takes frames spread over one episode, every `interval` seconds at most."""

    def __init__(self, env: VectorEnv, interval: float) -> None:
        super().__init__(env)
        self._interval = interval
        # Such an environment needs one picture, at the end, and at its full size.
        self._draws_charts = draws_charts(env)
        self._due = 0.0
        self._steps = 0  # into the current episode
        self._stride = 1
        self._filming: list[np.ndarray] | None = None
        self._render_secs = 0.0
        self._finished: list[np.ndarray] = []

    @property
    def is_due(self) -> bool:
        """Says whether it is filming, or will once this episode ends."""
        return time.monotonic() >= self._due

    def take(self) -> list[np.ndarray]:
        """Returns the [H, W, C] frames of any episode that was filmed since the last call."""
        frames, self._finished = self._finished, []
        return frames

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = observations, _, _, _, info = self.env.step(actions)
        self._steps += 1
        if "episode" in info and info["_episode"][0]:
            self._end_episode()
        elif (
            self._filming is not None
            and not self._draws_charts
            and (self._steps - 1) % self._stride == 0
        ):
            self._film(self._filming, observations)
        return result

    def _end_episode(self) -> None:
        if self._filming is not None and self._draws_charts:
            self._film(self._filming, None)
        now = time.monotonic()
        if self._filming:
            chosen = np.unique(np.linspace(0, len(self._filming) - 1, _FRAMES).round().astype(int))
            self._finished = [self._filming[index] for index in chosen]
            self._due = now + max(self._interval, self._render_secs / _MAX_TIME_SHARE)
        self._filming = [] if now >= self._due else None
        # The last episode's length is the best guess at the next one's.
        self._stride, self._steps, self._render_secs = max(1, self._steps // _FRAMES), 0, 0.0

    def _film(self, frames: list[np.ndarray], observations: Any) -> None:
        started = time.monotonic()
        try:
            frame = first_picture(self.env, observations)
        except Exception as error:  # a failed picture must not end the run
            warnings.warn(f"No episode pictures, since render() failed: {error}", stacklevel=1)
            frame = None
        if frame is None:
            self._filming, self._due = None, float("inf")
            return
        shrink = 1 if self._draws_charts else -(-max(frame.shape[:2]) // _MAX_SIDE)
        frame = frame[::shrink, ::shrink].copy()
        if not frames or frame.shape == frames[0].shape:
            frames.append(frame)
        if len(frames) > 2 * _FRAMES:
            del frames[1::2]
            self._stride *= 2
        self._render_secs += time.monotonic() - started
