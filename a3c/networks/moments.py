"""Keeps running means and variances that any number of workers can add to."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import Space

from a3c.networks.layers import Container
from a3c.spaces import Nest, is_unscaled, leaves

LIMIT = 10.0  # the largest magnitude of a normalised value
_LEAST_VARIANCE = 1e-16
_LEAST_SHARE = 1e-6  # below it, float32 would round a batch's count and sums unequally


class Moments(Container):
    """Tracks `size` quantities in four rows: origin, count, sum of offsets, sum of squares.

    Sums can be added in any order. Measuring from an origin near the mean keeps their precision,
    and holding them in one variable means that nobody reads a count without its sums.
    """

    def __init__(self, size: int, name: str) -> None:
        super().__init__(name=name)
        self.sums = self.add_weight(
            shape=(4, size), initializer="zeros", trainable=False, name="sums"
        )

    def start_from(self, samples: np.ndarray) -> None:
        """Puts the origin at the mean of the first samples, and counts them."""
        sums = np.zeros(self.sums.shape, np.float32)
        sums[0] = samples.mean(axis=0, dtype=float)
        self.sums.assign(sums)
        self.sums.assign_add(self.increment(samples))

    def increment(self, samples: np.ndarray) -> np.ndarray:
        """Returns what [N, size] samples add to `sums`."""
        origin, count, _, _ = self.sums.numpy()
        increment = np.zeros(self.sums.shape, np.float32)
        if len(samples) >= _LEAST_SHARE * count[0]:
            offsets = samples.astype(float) - origin
            increment[1] = len(samples)
            increment[2:] = offsets.sum(axis=0), np.square(offsets).sum(axis=0)
        return increment

    def root_mean_square(self) -> np.ndarray:
        """Returns the offsets' root mean square, or 1 before the first sample."""
        _, count, _, squares = self.sums.numpy()
        mean_square = np.divide(squares, count, out=np.ones_like(count), where=count > 0)
        return np.sqrt(np.maximum(mean_square, _LEAST_VARIANCE))

    def mean_and_deviation(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the mean and the standard deviation, or 0 and 1 before the first sample."""
        return _mean_and_deviation(tf, *tf.unstack(self.sums.value))

    def current_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the same as arrays, without TensorFlow."""
        return _mean_and_deviation(np, *self.sums.numpy())


def _mean_and_deviation(library: Any, origin: Any, count: Any, total: Any, squares: Any) -> Any:
    divisor = library.maximum(count, 1.0)
    offset = total / divisor
    variance = library.where(count > 0, squares / divisor - offset * offset, 1.0)
    return origin + offset, library.sqrt(library.maximum(variance, _LEAST_VARIANCE))


class ObservationNormalizer(Container):
    """Standardises every number of a Box. Images and bytes have a scaling of their own."""

    def __init__(self, space: Space, is_on: bool) -> None:
        super().__init__(name="normalizer")
        boxes = {
            place: leaf for place, leaf in enumerate(leaves(space)) if is_on and is_unscaled(leaf)
        }
        self._places, self._shapes = list(boxes), [box.shape for box in boxes.values()]
        self.moments = [
            Moments(math.prod(box.shape), f"observation{place}") for place, box in boxes.items()
        ]

    def moments_of(self, place: int) -> Moments | None:
        """Returns the moments of one leaf of the space, if it is standardised."""
        return self.moments[self._places.index(place)] if place in self._places else None

    def samples(
        self, observations: Nest, valid: np.ndarray | slice
    ) -> list[tuple[Moments, np.ndarray]]:
        """Pairs each of `moments` with its [N, size] part of the valid observations."""
        flat = tf.nest.flatten(observations)
        return [
            (moments, flat[place][valid].reshape(-1, moments.sums.shape[1]))
            for place, moments in zip(self._places, self.moments, strict=True)
        ]

    def standardize(self, observations: Nest) -> Nest:
        """Standardises and clips observations, which have any leading axes."""
        if not self._places:
            return observations
        flat = tf.nest.flatten(observations)
        for place, moments, shape in zip(self._places, self.moments, self._shapes, strict=True):
            mean, deviation = (tf.reshape(part, shape) for part in moments.mean_and_deviation())
            flat[place] = tf.clip_by_value((flat[place] - mean) / deviation, -LIMIT, LIMIT)
        return tf.nest.pack_sequence_as(observations, flat)
