import functools

import logbook
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from a3c.rollout import Episode
from launcher.monitoring.review import Review

TWO_ACTIONS = Discrete(2)


def reviewed(scores, entropy=0.5, space=TWO_ACTIONS, envs=1):
    review = Review()
    review.note_metrics({"entropy": entropy})
    episodes = [Episode(score, 1, index % envs) for index, score in enumerate(scores)]
    review.add(episodes, range(1, len(scores) + 1))
    with logbook.TestHandler() as handler:
        review.report(space, has_entropy_bonus=True, has_best=False)
    said = {"NOTICE": "", "WARNING": ""}
    for record in handler.records:
        said[record.level_name] += record.message
    return said["NOTICE"], said["WARNING"]


def test_it_says_how_the_return_changed():
    notices, warnings = reviewed([20] * 100 + [300] * 130 + [500] * 100)
    assert "from 20 in the first 100 episodes to 500 in the last 100" in notices
    assert not warnings
    assert "from 1 in the first 3 episodes to 2 in the last 3" in reviewed([1] * 4 + [2] * 3)[0]


def test_it_warns_if_no_episode_ended():
    assert "No episode ended" in reviewed([])[1]
    assert reviewed([1]) == ("", "")


def test_it_warns_of_a_fall_but_not_of_a_dip():
    rise = [20] * 100 + [496] * 100
    assert "its best, which was 496 near step 200" in reviewed(rise + [307] * 100)[1]
    assert not reviewed(rise + [480] * 100)[1]


@pytest.mark.parametrize("count", [4, 8, 20, 300])
@pytest.mark.parametrize("noise", ["normal", "standard_cauchy", "coin"])
def test_noise_alone_is_no_fall(noise, count):
    rng = np.random.default_rng(0)
    draw = functools.partial(rng.integers, 2) if noise == "coin" else getattr(rng, noise)
    assert not any(reviewed(draw(size=count).tolist())[1] for _ in range(50))


def test_a_few_episodes_show_a_fall_only_beyond_chance():
    assert not reviewed([500, 500, 9, 9])[1]
    assert "far below its best" in reviewed([500] * 8 + [9] * 8)[1]


def test_short_episodes_that_end_first_are_no_peak():
    lengths = np.random.default_rng(0).geometric(0.01, size=(256, 30))
    ends = lengths.cumsum(axis=1)
    in_order = lengths.flat[np.argsort(ends, axis=None)][:3000]
    assert not reviewed(-in_order, envs=256)[1]


@pytest.mark.parametrize(
    ("space", "entropy", "is_collapsed"),
    [(TWO_ACTIONS, 0.001, True), (Box(-1, 1, (2,)), -3, False), (Box(-1, 1, (2,)), -7, True)],
)
def test_a_collapse_is_a_warning_only_if_nothing_was_learned(space, entropy, is_collapsed):
    assert ("entropy collapsed" in reviewed([9] * 200, entropy, space)[1]) == is_collapsed
    notices, warnings = reviewed([9] * 100 + [500] * 100, entropy, space)
    assert ("entropy collapsed" in notices, warnings) == (is_collapsed, "")
