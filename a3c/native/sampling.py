"""Draws actions from logits in a kernel, as `ActionDistribution` does in TensorFlow."""

import math

import numpy as np

from a3c.actions import ActionLayout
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
    ]
)
_LOG_ROOT_TAU = math.log(math.tau) / 2


def describe_components(layout: ActionLayout) -> np.ndarray:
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
    return table


@in_place
def draw(
    components: np.ndarray,
    logits: np.ndarray,  # [B, num_logits]
    masks: np.ndarray,  # [B, num_logits]
    log_stds: np.ndarray,  # one for each continuous component
    is_greedy: bool,
    generator: np.ndarray,  # one uint64, the state of the random numbers
    results: np.ndarray,
) -> None:
    """Fills [3, B, num_components] `results`: samples, actions in the space, log-probabilities."""
    for env in range(len(logits)):
        continuous = 0
        for index, component in enumerate(components):
            first = component.first_logit
            if component.options:
                span = slice(first, first + component.options)
                sample, log_prob = _choose(
                    logits[env, span], masks[env, span], is_greedy, generator
                )
                action = component.center + sample
            else:
                mean, log_std = logits[env, first], log_stds[continuous]
                sample, log_prob = _perturb(mean, log_std, is_greedy, generator)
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
    logits: np.ndarray, legal: np.ndarray, is_greedy: bool, generator: np.ndarray
) -> tuple[float, float]:
    """Returns a legal option and its log-probability."""
    chosen = -1
    for option in range(len(logits)):
        if legal[option] and (chosen < 0 or logits[option] > logits[chosen]):
            chosen = option
    if chosen < 0:  # as on the step after an episode's end, whose action has no effect
        return 0.0, -math.log(len(logits))
    # Each option replaces the choice by its share of the weight so far, so one pass is enough.
    likeliest, total = chosen, 1.0
    for option in range(len(logits)):
        if legal[option] and option != likeliest:
            weight = math.exp(logits[option] - logits[likeliest])
            total += weight
            if not is_greedy and _uniform(generator) * total < weight:
                chosen = option
    return float(chosen), logits[chosen] - logits[likeliest] - math.log(total)


@inlined
def _perturb(
    mean: float, log_std: float, is_greedy: bool, generator: np.ndarray
) -> tuple[float, float]:
    """Returns a normal sample, rounded as a rollout will store it, and its log-density."""
    deviation = math.exp(log_std)
    sample = float(np.float32(mean if is_greedy else mean + deviation * _normal(generator)))
    distance = (sample - mean) / deviation
    return sample, -distance * distance / 2 - log_std - _LOG_ROOT_TAU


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
