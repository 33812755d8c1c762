"""Takes occasional pictures of an episode, from the first environment of a batch."""

import time
import warnings
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from envs.rendering.pictures import draws_charts, first_picture

_FRAMES = 8
_MAX_SIDE = 320
_MAX_TIME_SHARE = 0.01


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
