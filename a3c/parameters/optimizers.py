"""Defines optimizers whose slots are variables beside the parameters, shared by all workers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from a3c.runtime import has_bfloat16

_NARROWEST_MATRIX = 16  # for Muon


class Step(NamedTuple):
    """Holds the hyperparameters of one update."""

    learning_rate: tf.Tensor
    epsilon: float
    number: tf.Tensor  # of this update, counted from 1


class Optimizer(NamedTuple):
    """Holds an optimizer's slots, and the function that updates one variable."""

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
    """Applies RMSProp as in the A3C paper, with epsilon inside the square root."""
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


def _muon(
    variable: tf.Variable, slots: dict[str, tf.Variable], gradient: tf.Tensor, step: Step
) -> tf.Operation:
    """Applies orthogonalised Nesterov momentum (Jordan et al. 2024). Narrow variables get Adam."""
    columns = variable.shape[-1] if variable.shape.rank else 1
    rows = math.prod(variable.shape) // columns
    if min(rows, columns) < _NARROWEST_MATRIX:
        return _adam(variable, slots, gradient, step)
    beta = 0.9
    mean = slots["mean"].assign_add((1 - beta) * (gradient - slots["mean"]))
    ahead = tf.reshape(beta * mean + (1 - beta) * gradient, [rows, columns])
    direction = tf.reshape(_orthogonalize(ahead), variable.shape)
    size = 0.2 * math.sqrt(max(rows, columns))  # about the size of an Adam step
    return variable.assign_sub(step.learning_rate * size * direction, read_value=False)


def _orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """Brings the singular values near 1, by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:  # the smaller Gram matrix is cheaper
        return tf.transpose(_orthogonalize(tf.transpose(matrix)))
    matrix = tf.math.divide_no_nan(matrix, tf.norm(matrix))
    matrix = tf.cast(matrix, tf.bfloat16 if has_bfloat16() else tf.float32)
    for _ in range(5):
        gram = tf.matmul(matrix, matrix, transpose_b=True)
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return tf.cast(matrix, tf.float32)


OPTIMIZERS = {
    "adam": Optimizer({"mean": 0.0, "mean_square": 0.0}, _adam),
    "muon": Optimizer({"mean": 0.0, "mean_square": 0.0}, _muon),
    # Starting at one keeps the first steps small, as RMSProp has no bias correction.
    "rmsprop": Optimizer({"mean_square": 1.0, "momentum": 0.0}, _rmsprop),
}
