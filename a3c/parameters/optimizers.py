"""Optimizers whose slots are plain variables beside the parameters, shared by all workers."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class Step(NamedTuple):
    learning_rate: tf.Tensor
    epsilon: float
    number: tf.Tensor  # of this update, counted from 1


class Optimizer(NamedTuple):
    slots: dict[str, float]  # each slot's initial value
    apply: Callable[[tf.Variable, dict[str, tf.Variable], tf.Tensor, Step], tf.Operation]


def _adam(
    variable: tf.Variable, slots: dict[str, tf.Variable], gradient: tf.Tensor, step: Step
) -> tf.Operation:
    beta1, beta2 = 0.9, 0.999
    return tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=slots["mean"].handle,
        v=slots["mean_square"].handle,
        beta1_power=tf.pow(beta1, step.number),
        beta2_power=tf.pow(beta2, step.number),
        lr=step.learning_rate,
        beta1=beta1,
        beta2=beta2,
        epsilon=step.epsilon,
        grad=gradient,
        use_locking=True,
    )


def _rmsprop(
    variable: tf.Variable, slots: dict[str, tf.Variable], gradient: tf.Tensor, step: Step
) -> tf.Operation:
    """As in the A3C paper: epsilon is inside the square root."""
    return tf.raw_ops.ResourceApplyRMSProp(
        var=variable.handle,
        ms=slots["mean_square"].handle,
        mom=slots["momentum"].handle,
        lr=step.learning_rate,
        rho=0.99,
        momentum=0.0,
        epsilon=step.epsilon,
        grad=gradient,
        use_locking=True,
    )


OPTIMIZERS = {
    "adam": Optimizer({"mean": 0.0, "mean_square": 0.0}, _adam),
    # Starting at one keeps the first steps small, as RMSProp has no bias correction.
    "rmsprop": Optimizer({"mean_square": 1.0, "momentum": 0.0}, _rmsprop),
}
