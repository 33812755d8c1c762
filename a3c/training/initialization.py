"""Prepares the weights that a new run starts from."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.errors import InputError
from a3c.networks.policy import Policy
from a3c.networks.weights import name_weights
from a3c.parameters.reader import ShapeMismatch, load_weights
from a3c.rollout import UNTRAINED, ExperienceSource, Rollout
from a3c.spaces import Nest

log = Logger(__name__)

_CALIBRATION_STEPS = 128
_CALIBRATION_ENVS = 4


def calibrate(policy: Policy, source: ExperienceSource) -> None:
    """Sets the policy's input statistics from untrained play. These steps are not trained on."""
    if not (policy.needs_calibration or policy.normalizer.moments):
        return
    samples, steps = [], 0
    while steps < _CALIBRATION_STEPS and (rollout := source.next_rollout(UNTRAINED)):
        samples.append(_sample(rollout))
        steps += len(rollout.valid)
    if not samples:
        return
    observations = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *samples)
    for moments, values in policy.normalizer.samples(observations, slice(None)):
        moments.start_from(values)
    if policy.needs_calibration:
        policy.calibrate(observations)


def _sample(rollout: Rollout) -> Nest:
    chosen = rollout.valid & (np.arange(rollout.valid.shape[1]) < _CALIBRATION_ENVS)
    return tf.nest.map_structure(lambda leaf: leaf[chosen], rollout.observations)


def warm_start(policy: Policy, checkpoint: Path, *, partial: bool) -> None:
    """Loads the policy's weights from another run's checkpoint, and logs what was skipped."""
    try:
        skipped = load_weights(checkpoint, name_weights(policy.weights, "policy"), partial=partial)
    except ShapeMismatch as error:
        advice = "None of it fits" if partial else "Set run.initial_ckpt_partial to load what fits"
        raise InputError(f"run.initial_ckpt_dir: {error}. {advice}") from None
    log.notice("Starting from the weights in {}", checkpoint)
    for name, why in skipped.items():
        log.warning("Skipped {}: it {}", name, why)
