"""Records a video of the first episode of a batch's first environment."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from PIL import Image

from envs.rendering.camera import draws_charts, first_picture

_LEAST_SIDE = 256
_MAX_GIF_FRAMES = 1000  # Pillow holds them all in memory
# The ratio of steps between frames: a chart is slow to draw, and a step adds little to a long one.
_CHART_GROWTH = 1.05


class VideoError(Exception):
    """Reports that a video cannot be made."""


class VideoRecorder(VectorWrapper):
    """Records the first episode. The file is whole after `finish`."""

    def __init__(self, env: VectorEnv, path: Path) -> None:
        super().__init__(env)
        rate = round(env.metadata.get("render_fps") or 30)
        self._writer = (_Gif if path.suffix.lower() == ".gif" else _Movie)(path, rate)
        self._size: tuple[int, int] | None = None
        self._steps, self._next_frame, self._is_filming = 0, 0.0, True
        self._shows_ending = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP
        batch = env.unwrapped
        if isinstance(batch, SyncVectorEnv) and batch.render_mode == "rgb_array":
            batch.envs[0], self._shows_ending = _HoldLastFrame(batch.envs[0]), True

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        result = observations, _ = self.env.reset(**arguments)
        if not draws_charts(self.env):
            self._film(observations)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = observations, _, _, _, info = self.env.step(actions)
        if self._is_filming:
            self._steps += 1
            self._is_filming = not ("episode" in info and info["_episode"][0])
            if draws_charts(self.env):
                if self._steps >= self._next_frame or not self._is_filming:
                    self._next_frame = self._steps * _CHART_GROWTH
                    self._film(observations)
            elif self._is_filming or self._shows_ending:
                self._film(observations)
            elif self.env.unwrapped.render_mode != "rgb_array" and "final_obs" in info:
                self._film(info["final_obs"])
        return result

    def finish(self) -> None:
        self._writer.close()

    def _film(self, observations: Any) -> None:
        picture = first_picture(self.env, observations)
        if picture is None:
            raise VideoError("the environment renders no rgb_array, and does not observe an image")
        image = Image.fromarray(picture.squeeze(axis=2) if picture.shape[2] == 1 else picture)
        if self._size is None:
            zoom = -(-_LEAST_SIDE // max(image.size))
            width, height = (side * zoom + side * zoom % 2 for side in image.size)  # codecs: even
            self._size = width, height
        self._writer.add(image.convert("RGB").resize(self._size, Image.Resampling.NEAREST))


class _HoldLastFrame(gymnasium.Wrapper):
    """Renders an episode's last frame until the next step, although the batch has reset it."""

    _last_frame: Any = None

    def step(self, action: Any) -> Any:
        result = _, _, terminated, truncated, _ = self.env.step(action)
        # A copy, since the reset may draw into the same array.
        self._last_frame = np.array(self.env.render()) if terminated or truncated else None
        return result

    def render(self) -> Any:
        return self.env.render() if self._last_frame is None else self._last_frame


class _Gif:
    def __init__(self, path: Path, rate: int) -> None:
        self._path, self._rate = path, rate
        self._frames: list[Image.Image] = []
        self._count, self._stride = 0, 1

    def add(self, image: Image.Image) -> None:
        if self._count % self._stride == 0:
            self._frames.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        self._count += 1
        if len(self._frames) > _MAX_GIF_FRAMES:
            del self._frames[1::2]
            self._stride *= 2

    def close(self) -> None:
        if self._frames:
            first, *rest = self._frames
            duration = max(20, 1000 * self._stride // self._rate)  # browsers slow faster ones down
            first.save(self._path, save_all=True, append_images=rest, duration=duration, loop=0)


class _Movie:
    _CODECS = {".mp4": "h264", ".webm": "vp9"}

    def __init__(self, path: Path, rate: int) -> None:
        codec = self._CODECS.get(path.suffix.lower())
        if codec is None:
            raise VideoError(f"its name should end in .gif, {' or '.join(self._CODECS)}")
        try:
            import av
        except ImportError:
            raise VideoError("this format needs PyAV: pip install av, or write a .gif") from None
        self._to_frame = av.VideoFrame.from_ndarray
        self._container: Any = av.open(str(path), "w")
        self._stream = self._container.add_stream(codec, rate)
        self._is_empty = True

    def add(self, image: Image.Image) -> None:
        if self._is_empty:
            (self._stream.width, self._stream.height), self._is_empty = image.size, False
        self._container.mux(self._stream.encode(self._to_frame(np.asarray(image), format="rgb24")))

    def close(self) -> None:
        if not self._is_empty:
            self._container.mux(self._stream.encode())
        self._container.close()
