"""Defines the distributions over actions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from a3c.actions import LOG_STD_RANGE, NEARLY_ONE, ActionLayout, ActionLeaf
from a3c.lazy import tf
from a3c.spaces import Nest

# Finite, so that an illegal action adds 0 * log(0) = 0 to the entropy rather than NaN.
_ILLEGAL_LOGIT = -1e9
_LOG_ROOT_TAU = math.log(math.tau) / 2


class Categorical:
    """Chooses among A actions, given `logits` and an optional boolean `mask` of shape [..., A]."""

    def __init__(self, logits: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        if mask is not None:
            logits = tf.where(mask, logits, _ILLEGAL_LOGIT)
        self.log_probs, self._mask = tf.nn.log_softmax(logits), mask

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        """Samples by the Gumbel-max trick, which takes any number of leading dimensions."""
        uniform = tf.random.stateless_uniform(self.log_probs.shape, seed, minval=1e-20, maxval=1.0)
        return tf.argmax(self.log_probs - tf.math.log(-tf.math.log(uniform)), axis=-1)

    def sample_uniformly(self, seed: tf.Tensor) -> tf.Tensor:
        return Categorical(tf.zeros_like(self.log_probs), self._mask).sample(seed)

    def mode(self) -> tf.Tensor:
        return tf.argmax(self.log_probs, axis=-1)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self.log_probs * tf.one_hot(actions, self.log_probs.shape[-1]), -1)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(tf.exp(self.log_probs) * self.log_probs, axis=-1)


class Gaussian:
    """Holds independent normals. Masked elements have no log-probability and no entropy."""

    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        self._mean, self._log_std, self._mask = mean, log_std, mask

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        noise = tf.random.stateless_normal(self._mean.shape, seed)
        return self._mean + tf.exp(self._log_std) * noise

    def sample_uniformly(self, seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(self._mean.shape, seed, minval=-1.0, maxval=1.0)

    def mode(self) -> tf.Tensor:
        return self._mean

    def limit(self, actions: tf.Tensor) -> tf.Tensor:
        return actions

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        distance = (actions - self._mean) * tf.exp(-self._log_std)
        return masked(-tf.square(distance) / 2 - self._log_std - _LOG_ROOT_TAU, self._mask)

    def entropy(self) -> tf.Tensor:
        return masked(tf.zeros_like(self._mean) + self._log_std + _LOG_ROOT_TAU + 0.5, self._mask)


class SquashedGaussian(Gaussian):
    """Holds independent normals that tanh maps to the range from -1 to 1."""

    def __init__(self, mean: tf.Tensor, log_std: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        super().__init__(mean, tf.clip_by_value(log_std, *LOG_STD_RANGE), mask)

    def transform(self, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the actions that standard normal noise gives, and their log-probabilities."""
        unsquashed = self._mean + tf.exp(self._log_std) * noise
        return tf.tanh(unsquashed), self._log_density(unsquashed, noise)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return tf.tanh(super().sample(seed))

    def mode(self) -> tf.Tensor:
        return tf.tanh(self._mean)

    def limit(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(actions, -1.0, 1.0)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        unsquashed = tf.atanh(tf.clip_by_value(actions, -NEARLY_ONE, NEARLY_ONE))
        return self._log_density(unsquashed, (unsquashed - self._mean) * tf.exp(-self._log_std))

    def entropy(self) -> tf.Tensor:
        """Averages over the normal by Gauss-Hermite quadrature, since there is no closed form."""
        points, weights = np.polynomial.hermite_e.hermegauss(16)
        pairs = zip(points.tolist(), (weights / weights.sum()).tolist(), strict=True)
        return -tf.add_n([weight * self.transform(point)[1] for point, weight in pairs])

    def _log_density(self, unsquashed: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        log_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))  # of tanh
        return masked(-(noise**2) / 2 - self._log_std - _LOG_ROOT_TAU - log_slope, self._mask)


class ActionDistribution:
    """Holds the distribution of a whole action, whose components are independent.

    `logits` and `masks` are [..., num_logits], and `used` is [..., num_components]. Actions are
    nested as the space is. Options count from 0, and a bounded Box spans -1 to 1, unclipped.
    """

    def __init__(
        self,
        layout: ActionLayout,
        logits: tf.Tensor,
        masks: tf.Tensor | None,
        log_std: tf.Tensor | None,  # [..., continuous components]
        kind: type[Gaussian] = Gaussian,
    ) -> None:
        self._layout = layout
        self._masks = [None if masks is None else masks[..., f.logits] for f in layout.leaves]
        self._parts: list[Categorical | Gaussian] = []
        for leaf, mask in zip(layout.leaves, self._masks, strict=True):
            own = logits[..., leaf.logits]
            if leaf.is_continuous:
                assert log_std is not None
                self._parts.append(kind(own, log_std[..., : len(leaf.sizes)], mask))
                log_std = log_std[..., len(leaf.sizes) :]
            else:
                self._parts.append(_choices(own, mask, leaf.sizes))

    def sample(self, seed: tf.Tensor) -> Nest:
        return self._nest([part.sample(seed + [i, 0]) for i, part in enumerate(self._parts)])  # noqa: RUF005

    def explore(
        self,
        seed: tf.Tensor,
        is_greedy: tf.Tensor,
        epsilons: tf.Tensor,
        noise: tf.Tensor | None = None,
    ) -> Nest:
        """Chooses [B, ...] actions as an `Exploration` says."""
        count, chosen = len(self._parts), []
        seeds = [seed + tf.constant([i, 0], seed.dtype) for i in range(3 * count + 1)]
        is_random = (tf.random.stateless_uniform(epsilons.shape, seeds[2 * count]) < epsilons)[
            :, None
        ]
        for i, part in enumerate(self._parts):
            own = tf.where(is_greedy, part.mode(), part.sample(seeds[i]))
            if noise is not None and isinstance(part, Gaussian):
                normal = tf.random.stateless_normal(own.shape, seeds[2 * count + 1 + i])
                own = part.limit(own + noise * normal)
            chosen.append(tf.where(is_random, part.sample_uniformly(seeds[count + i]), own))
        return self._nest(chosen)

    def mode(self) -> Nest:
        return self._nest([part.mode() for part in self._parts])

    def log_probs(self, actions: Nest) -> tf.Tensor:
        """Returns the log-probability of each component."""
        pairs = zip(self._parts, self._components(actions), strict=True)
        return tf.concat([part.log_prob(values) for part, values in pairs], axis=-1)

    def log_prob(self, actions: Nest, used: tf.Tensor | None = None) -> tf.Tensor:
        return tf.reduce_sum(masked(self.log_probs(actions), used), axis=-1)

    def entropies(self, used: tf.Tensor | None = None) -> tf.Tensor:
        """Returns the entropy of each component."""
        return masked(tf.concat([part.entropy() for part in self._parts], axis=-1), used)

    def entropy(self, used: tf.Tensor | None = None) -> tf.Tensor:
        return tf.reduce_sum(self.entropies(used), axis=-1)

    def excess(self) -> tf.Tensor | None:
        """Returns the summed squares of how far means lie beyond bounds, if there are any."""
        squares = [
            tf.reduce_sum(tf.square(tf.nn.relu(tf.abs(masked(part.mode(), mask)) - 1)), axis=-1)
            for leaf, part, mask in zip(self._layout.leaves, self._parts, self._masks, strict=True)
            if leaf.is_bounded
        ]
        return tf.add_n(squares) if squares else None

    def for_environment(self, actions: Nest) -> Nest:
        """Converts sampled actions to members of the action space."""
        triples = zip(self._layout.leaves, self._components(actions), self._masks, strict=True)
        return self._nest([_into_space(*triple) for triple in triples])

    def _nest(self, components: list[tf.Tensor]) -> Nest:
        pairs = zip(self._layout.leaves, components, strict=True)
        return self._layout.nest(
            [tf.reshape(v, [*v.shape[:-1], *leaf.space.shape]) for leaf, v in pairs]
        )

    def _components(self, actions: Nest) -> list[tf.Tensor]:
        return [
            tf.reshape(values, [*values.shape[: len(values.shape) - len(leaf.space.shape)], -1])
            for leaf, values in zip(self._layout.leaves, tf.nest.flatten(actions), strict=True)
        ]


def _choices(logits: tf.Tensor, mask: tf.Tensor | None, sizes: list[int]) -> Categorical:
    """Batches several choices as [..., choices, options], padded with illegal options."""
    exists = np.arange(max(sizes)) < np.array(sizes)[:, np.newaxis]
    if exists.all():
        logits = tf.reshape(logits, [*logits.shape[:-1], *exists.shape])
        mask = None if mask is None else tf.reshape(mask, [*mask.shape[:-1], *exists.shape])
        return Categorical(logits, mask)
    places = exists.cumsum().reshape(exists.shape) - 1
    last = len(logits.shape) - 1  # tf2onnx mistranslates a gather along a negative axis
    legal = exists if mask is None else tf.gather(mask, places, axis=last) & exists
    return Categorical(tf.gather(logits, places, axis=last), legal)


def _into_space(leaf: ActionLeaf, values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    space: Any = leaf.space
    center, radius = leaf.center_and_radius()
    if not leaf.is_continuous:
        return tf.cast(values + center, space.dtype)
    # TFLite has no float64 arithmetic, so use that only for a space that needs it.
    scaled = tf.cast(values, np.promote_types(space.dtype, np.float32)) * radius + center
    clipped = tf.clip_by_value(masked(scaled, mask), *leaf.bounds())
    return tf.cast(clipped if space.dtype.kind == "f" else tf.round(clipped), space.dtype)


def joined(actions: Nest) -> tf.Tensor:
    """Returns nested [N, ...] continuous actions as one [N, num_components] tensor."""
    return tf.concat([tf.reshape(x, [x.shape[0], -1]) for x in tf.nest.flatten(actions)], axis=1)


def masked(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """Returns `values`, with 0 wherever there is a `mask` and it is false."""
    return values if mask is None else tf.where(mask, values, tf.zeros((), values.dtype))
