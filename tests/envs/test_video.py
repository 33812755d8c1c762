"""Tests which frames of an episode a video holds."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from PIL import Image, ImageSequence

from envs.rendering.video import VideoRecorder
from envs.vector.factory import make_vector_env


class Brightening(gymnasium.Env):
    """Observes an image that brightens in each of three steps, and reuses the image's array."""

    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.image = np.zeros((8, 8, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.image[:] = 0
        return self.image, {}

    def step(self, action):
        self.image += 80
        return self.image, 0.0, bool(self.image.max() == 240), False, {}


class Drawn(Brightening):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return self.image


@pytest.mark.parametrize("kind", [Brightening, Drawn])
def test_a_video_runs_from_the_reset_to_the_last_state_of_the_first_episode(kind, tmp_path):
    batch = make_vector_env(EnvSpec("Brightening-v0", kind), {}, 2, render=True)
    recorder = VideoRecorder(batch, tmp_path / "play.gif")
    recorder.reset(seed=0)
    for _ in range(8):
        recorder.step(np.zeros(2, int))
    recorder.finish()
    recorder.close()

    with Image.open(tmp_path / "play.gif") as gif:
        frames = [frame.convert("L").getpixel((0, 0)) for frame in ImageSequence.Iterator(gif)]
    assert frames == [0, 80, 160, 240]
