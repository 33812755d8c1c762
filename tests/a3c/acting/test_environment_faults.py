import itertools
import re

import numpy as np
import pytest

from a3c import InputError
from tests.a3c.acting.test_runner import make_runner
from tests.tiny_envs import Counter, resetting_late

LEGAL = {"action_mask": np.ones(2, bool)}


def with_fault(fault, *, step, truncates=False):
    """The second environment's `step` has `fault` laid over it."""
    numbers = itertools.count()

    class Faulty(Counter):
        def __init__(self):
            super().__init__(truncates=truncates)
            self.is_faulty = next(numbers) == 1

        def reset(self, **arguments):
            return super().reset(**arguments)[0], LEGAL

        def step(self, action):
            result = dict(enumerate(super().step(action))) | {4: LEGAL}
            return tuple(
                (result | fault if self.is_faulty and self.steps == step else result).values()
            )

    return Faulty


@pytest.mark.parametrize(
    ("fault", "step", "complaint"),
    [
        ({0: np.float32([np.inf])}, 2, "the observation is inf at [0]"),
        ({0: np.float32([np.nan])}, 3, "the episode's last observation is nan"),
        ({1: np.nan}, 5, "the reward is nan"),
        ({4: {"action_mask": np.zeros(2, bool)}}, 4, 'info["action_mask"] allows no action'),
        ({4: {"action_mask": np.ones(3, bool)}}, 2, 'info["action_mask"] has shape (3,)'),
        ({4: {"action_mask": [True]}}, 2, 'info["action_mask"] has shape (1,)'),
        ({4: {"action_used": [True, True]}}, 3, 'info["action_used"] has shape (2,)'),
        ({4: {"reward_parts": {"a": "much"}}}, 1, 'info["reward_parts"] must be a dict of numbers'),
    ],
)
def test_a_fault_names_the_environment_and_the_step(fault, step, complaint):
    env = with_fault(fault, step=step, truncates=True)
    runner, _ = make_runner(env, length=6, name="Faulty-v0", compilation="eager")
    expected = f"environment 1 of Faulty-v0, at its step {step}: {complaint}"
    with pytest.raises(InputError, match=re.escape(expected)):
        runner.next_rollout(version=0)


@pytest.mark.parametrize("late", [False, True])
def test_a_finished_game_may_have_no_legal_action_and_its_last_step_still_reports(late):
    last = {"action_mask": np.zeros(2, bool), "action_used": False, "reward_parts": {"win": 7}}
    env = with_fault({4: last}, step=3)
    runner, _ = make_runner(resetting_late(env) if late else env, length=4, compilation="eager")
    rollout = runner.next_rollout(version=0)
    assert [episode.parts for episode in rollout.episodes] == [{"win": 0}, {"win": 7}]
    assert np.argwhere(~rollout.used[..., 0]).tolist() == [[2, 1]]
    assert rollout.log_probs[2, 1] == 0


def test_entries_of_different_types_survive_batching():
    infos = iter(
        [
            {"reward_parts": {"crash": 0}, "action_mask": None},
            {"reward_parts": {"crash": -0.5}, "action_mask": np.array([False, True])},
        ]
    )

    class Mixed(Counter):
        def __init__(self):
            super().__init__()
            self.info = next(infos)

        def step(self, action):
            return *super().step(action)[:4], self.info

    rollout = make_runner(Mixed, length=3, compilation="eager")[0].next_rollout(version=0)
    assert [episode.parts["crash"] for episode in rollout.episodes] == [0, -1.5]
    assert rollout.masks[1].tolist() == [[True, True], [False, True]]
