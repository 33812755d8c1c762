"""Draws actions from logits in a kernel, as `ActionDistribution` does in TensorFlow."""

import math

import numpy as np

from a3c.actions import LOG_STD_RANGE, NEARLY_ONE, ActionLayout
from a3c.kernels import in_place, inlined

_COMPONENT = np.dtype(
    [
        ("first_logit", np.intp),
        ("options", np.intp),  # 0 if it is continuous
        ("center", float),
        ("radius", float),
        ("low", float),
        ("high", float),
        ("is_whole", np.intp),  # as in a Box of integers
        ("log_std", np.intp),  # its place among the logits if it is squashed, or else 0
    ]
)
_LOG_ROOT_TAU = math.log(math.tau) / 2
_SAMPLE, _MODE, _UNIFORM = range(3)  # the ways to choose
KEY, _LEFT, _LONGEST = range(1, 4)  # in a generator: a held seed, and its steps


def describe_components(layout: ActionLayout, *, is_squashed: bool = False) -> np.ndarray:
    """Returns the table by which `draw` knows an action space."""
    table = np.zeros(layout.num_components, _COMPONENT)
    for leaf in layout.leaves:
        own = table[leaf.components]
        own["first_logit"] = leaf.logits.start + np.cumsum([0, *leaf.sizes[:-1]])
        own["center"], own["radius"] = leaf.center_and_radius()
        if leaf.is_continuous:
            own["low"], own["high"] = leaf.bounds()
            own["is_whole"] = leaf.space.dtype.kind != "f"
        else:
            own["options"] = leaf.sizes
    if is_squashed:
        table["log_std"] = layout.num_logits + table["first_logit"]
    return table


def new_generator(noise_steps: int) -> np.ndarray:
    """Returns the state of the random numbers, which begins with their seed."""
    return np.array([0, 0, 0, noise_steps], np.uint64)


@in_place
def advance_key(generator: np.ndarray) -> None:
    """Moves on by one step, at which the key of the random numbers may be drawn anew.

    A key lasts k steps or more with probability 1 / k (Dabney et al. 2020, arXiv:2006.01782). Each
    action keeps its distribution, and the noise's spectrum is about 1 / f, as pink noise's is.
    """
    if not generator[_LEFT]:
        generator[KEY] = np.uint64(_uniform(generator) * 2.0**62)
        generator[_LEFT] = np.uint64(min(1 / (1 - _uniform(generator)), float(generator[_LONGEST])))
    generator[_LEFT] -= np.uint64(1)


@in_place
def draw(
    components: np.ndarray,
    logits: np.ndarray,  # [B, num_logits]
    masks: np.ndarray,  # [B, num_logits]
    log_stds: np.ndarray,  # one for each continuous component
    is_greedy: bool,
    epsilons: np.ndarray,  # [B] the probability of a uniformly random action
    noise: float,  # the deviation of what is added to a continuous action that is not random
    generator: np.ndarray,  # as `new_generator` makes it
    results: np.ndarray,
) -> None:
    """Fills [3, B, num_components] `results`: samples, actions in the space, log-probabilities."""
    is_held = generator[_LONGEST] > 1
    if is_held:
        advance_key(generator)
    for env in range(len(logits)):
        if is_held:  # so that its numbers do not depend on how many the others have used
            generator[0] = generator[KEY] + np.uint64(env << 32)
        continuous, way = 0, _MODE if is_greedy else _SAMPLE
        if epsilons[env] > 0 and _uniform(generator) < epsilons[env]:
            way = _UNIFORM
        for index, component in enumerate(components):
            first = component.first_logit
            if component.options:
                span = slice(first, first + component.options)
                sample, log_prob = _choose(logits[env, span], masks[env, span], way, generator)
                action = component.center + sample
            else:
                mean = logits[env, first]
                shift = noise * _normal(generator) if noise and way != _UNIFORM else 0.0
                if component.log_std:
                    log_std = logits[env, component.log_std]
                    sample, log_prob = _squash(mean, log_std, way, shift, generator)
                else:
                    sample, log_prob = _perturb(mean, log_stds[continuous], way, shift, generator)
                continuous += 1
                action = component.center + component.radius * sample
                if not masks[env, first]:
                    action = log_prob = 0.0
                action = np.minimum(np.maximum(action, component.low), component.high)
                if component.is_whole:
                    action = np.rint(action)
            results[0, env, index], results[1, env, index] = sample, action
            results[2, env, index] = log_prob


@inlined
def _choose(
    logits: np.ndarray, legal: np.ndarray, way: int, generator: np.ndarray
) -> tuple[float, float]:
    """Returns a legal option and its log-probability."""
    chosen = -1
    for option in range(len(logits)):
        if legal[option] and (chosen < 0 or logits[option] > logits[chosen]):
            chosen = option
    if chosen < 0:  # as on the step after an episode's end, whose action has no effect
        return 0.0, -math.log(len(logits))
    # Each option replaces the choice by its share of the weight so far, so one pass is enough.
    likeliest, total, count = chosen, 1.0, 1
    for option in range(len(logits)):
        if legal[option] and option != likeliest:
            weight = math.exp(logits[option] - logits[likeliest])
            total, count = total + weight, count + 1
            share = 1 / count if way == _UNIFORM else weight / total
            if way != _MODE and _uniform(generator) < share:
                chosen = option
    return float(chosen), logits[chosen] - logits[likeliest] - math.log(total)


@inlined
def _perturb(
    mean: float, log_std: float, way: int, shift: float, generator: np.ndarray
) -> tuple[float, float]:
    """Returns a sample, rounded as a rollout will store it, and its normal log-density."""
    if way == _UNIFORM:
        sample = 2 * _uniform(generator) - 1
    else:
        sample = mean if way == _MODE else mean + math.exp(log_std) * _normal(generator)
    sample = float(np.float32(sample + shift))
    return sample, _log_density(sample, mean, log_std)


@inlined
def _squash(
    mean: float, log_std: float, way: int, shift: float, generator: np.ndarray
) -> tuple[float, float]:
    """Does what `_perturb` does, for a normal distribution that passes through tanh."""
    log_std = min(max(log_std, LOG_STD_RANGE[0]), LOG_STD_RANGE[1])
    sample = _perturb(mean, log_std, way, 0.0, generator)[0]
    if way != _UNIFORM:
        sample = float(np.float32(min(max(math.tanh(sample) + shift, -1.0), 1.0)))
    inside = min(max(sample, -NEARLY_ONE), NEARLY_ONE)
    return sample, _log_density(math.atanh(inside), mean, log_std) - math.log1p(-inside * inside)


@inlined
def _log_density(sample: float, mean: float, log_std: float) -> float:
    distance = (sample - mean) / math.exp(log_std)
    return -distance * distance / 2 - log_std - _LOG_ROOT_TAU


@inlined
def _normal(generator: np.ndarray) -> float:
    """Draws a standard normal number, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - _uniform(generator)))
    return radius * math.cos(math.tau * _uniform(generator))


@inlined
def _uniform(generator: np.ndarray) -> float:
    """Draws from [0, 1) by SplitMix64. Passing NumPy's generator would cost more than a step."""
    generator[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = generator[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
