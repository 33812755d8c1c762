"""Rollouts from one kernel against those that are made step by step."""

import collections
import dataclasses

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from numba import njit

from a3c import spaces
from a3c.acting.compiled_runner import CompiledRunner
from a3c.acting.faults import EnvironmentFault, check_choices
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.errors import InputError
from a3c.native.playing import play
from a3c.rollout import RolloutContext
from envs.compiled.lookup import find_compiled
from envs.lookup import find_spec
from envs.vector.factory import make_vector_env
from tests.a3c.native.test_native import assert_close, random_policy

pytestmark = pytest.mark.slow  # for the compiling
NONE, NAN_REWARD, INFINITE, OUTSIDE, RAISES = range(5)
Wind = collections.namedtuple("Wind", "speed")


@njit
def reset(data, index, rng, observation):
    data[0][index, :2] = 0
    observation[0] = 5


@njit
def step(data, index, action, rng, observation):
    state, fault = data[0][index], data[1]  # the total, the age, and all steps so far
    state[0] += action[0] - action[1] + action[2] / 4 + action[3] / 8
    state[1:] += 1
    observation[0], observation[1], observation[2] = 5 + state[1] % 3, state[0], state[1] / 4
    fault = fault if (index, state[2]) == (2, 9) else NONE
    if fault == RAISES:
        raise ValueError("the user's own error")
    if fault in (INFINITE, OUTSIDE):
        observation[2 if fault == INFINITE else 0] = np.inf if fault == INFINITE else 5.5
    return np.nan if fault == NAN_REWARD else state[0], state[2] % 11 == 0, state[2] % 17 == 0


class Tally(gymnasium.Env):
    observation_space = Dict(z=Box(-99, 99, (1, 2)), a=Discrete(3, start=5))
    action_space = Tuple((MultiDiscrete([2, 3], start=[1, -1]), Box(-2, 2), Box(0, 5, (), int)))

    def __init__(self, fault=NONE):
        self.fault = fault
        self.data, self.flat = self.a3c_compiled(1)[2], np.empty(3, np.float32)

    def a3c_compiled(self, num_envs):
        return reset, step, (np.zeros((num_envs, 3)), self.fault)

    def reset(self, *, seed=None, options=None):
        self.flat[:] = 0
        reset.py_func(self.data, 0, None, self.flat)
        return self.observe(), {}

    def step(self, action):
        results = step.py_func(self.data, 0, np.concatenate(action, None), None, self.flat)
        return self.observe(), *results, {}

    def observe(self):
        return {"a": int(self.flat[0]), "z": self.flat[np.newaxis, 1:]}


def new_policy():
    choices = {"core": "lstm", "core_size": 5, "hidden_sizes": [8], "encoder": "dense"}
    return random_policy(
        Tally.observation_space, Tally.action_space, np.random.default_rng(0), **choices
    )


def runners(policy, env=Tally, seed=0, **kwargs):
    spec, context = find_spec(env), RolloutContext(seed)
    batch = make_vector_env(spec, kwargs | {"max_episode_steps": 4}, 5)
    return [
        kind(source, ActionSelector(policy, seed=seed), 7, context)
        for kind, source in ((CompiledRunner, find_compiled(spec, batch)), (Runner, batch))
    ]


def test_a_policy_without_randomness_gives_the_same_rollouts():
    policy = new_policy()
    policy.log_std.assign([-20, -20])
    for weight in policy.logits_head.weights:
        weight.assign(weight * np.float32([1e5] * 5 + [1, 1]))
    compiled, stepwise = runners(policy)
    endings = set()
    for version in range(7):
        ours, theirs = compiled.next_rollout(version), stepwise.next_rollout(version)
        theirs.states[theirs.starts] = 0
        assert (ours.version, ours.masks, ours.used) == (version, None, None)
        for field in dataclasses.fields(ours):
            one, other = getattr(ours, field.name), getattr(theirs, field.name)
            if isinstance(other, np.ndarray | dict | tuple) and field.name != "log_probs":
                assert_close(one, other)
                assert [x.dtype for x in spaces.flatten(one)] == [
                    x.dtype for x in spaces.flatten(other)
                ]
        assert_close(ours.next_observations, theirs.next_observations)
        assert_close(*(np.array([e[:3] for e in r.episodes]) for r in (ours, theirs)))
        endings |= set(zip(ours.terminated.flat, ours.truncated.flat, strict=True))
        policy.value_head.bias.assign_add([1.0])
    assert len(endings) >= 3


def test_log_probabilities_are_the_policys_and_seeds_repeat():
    policy = new_policy()
    rollout, same, other = (runners(policy, seed=s)[0].next_rollout(0) for s in (0, 0, 1))
    arguments = rollout.observations, rollout.initial_state, rollout.starts
    output = policy(*tf.nest.map_structure(tf.constant, arguments))
    expected = policy.distribution(output.logits, None).log_prob(rollout.actions)
    assert_close(rollout.log_probs, expected.numpy())
    assert (rollout.rewards == same.rewards).all() and (rollout.rewards != other.rewards).any()


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (NAN_REWARD, InputError, "environment 2 of the batch, at its step 9: the reward is nan"),
        (INFINITE, InputError, r"environment 2 .* step 9: the observation is inf at \[0, 1\]"),
        (OUTSIDE, InputError, r"environment 2 .* step 9: the observation 5.5 does not fit"),
        (RAISES, InputError, "reset or step of .* raised ValueError: the user's own error"),
    ],
)
def test_a_fault_is_named(fault, kind, message):
    runner = runners(new_policy(), fault=fault)[0]
    runner.next_rollout(0)
    with pytest.raises(kind, match=message):
        runner.next_rollout(0)


@pytest.mark.parametrize(
    ("bad_step", "message"),
    [
        (lambda data, index, action, rng, observation: (1.0, False), "step returns"),
        (lambda data, index, action, rng, observation: (action, False, False), "step returns"),
        (lambda data, index, action, rng, observation: open("x"), "cannot compile the batch"),  # noqa: SIM115, PTH123
        (lambda data, index: (1.0, False, False), "cannot compile the batch"),
    ],
)
def test_a_step_that_cannot_be_compiled_is_refused(bad_step, message):
    class Bad(Tally):
        def a3c_compiled(self, num_envs):
            return reset, bad_step, super().a3c_compiled(num_envs)[2]

    with pytest.raises(InputError, match=message):
        runners(new_policy(), Bad)


def test_a_users_own_type_stays_out_of_the_cache():
    class Named(Tally):
        def a3c_compiled(self, num_envs):
            return reset, step, (*super().a3c_compiled(num_envs)[2], (Wind(0.5),))

    assert runners(new_policy(), Named)[0].next_rollout(0).num_steps
    assert "Wind" not in str(play.signatures)


def test_bytes_out_of_range_are_refused():
    history, valid = np.array([[[3.0, 300.0]]]), np.ones((1, 1), bool)
    with pytest.raises(EnvironmentFault, match="does not fit"):
        check_choices(Box(0, 255, (2,), np.uint8), history, valid)
