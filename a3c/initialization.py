"""The weights that a new run starts from."""

import math
from pathlib import Path

import numpy as np
import tensorflow as tf
from logbook import Logger

from a3c.errors import InputError
from a3c.networks.policy import Policy
from a3c.networks.weights import name_weights
from a3c.parameters.reader import ShapeMismatch, load_weights
from a3c.rollout import ExperienceSource

log = Logger(__name__)

_CALIBRATION_STEPS = 128
_CALIBRATION_ENVS = 4


def calibrate(policy: Policy, source: ExperienceSource) -> None:
    """Shows the policy what untrained play looks like. These steps are not trained on."""
    samples, steps = [], 0
    while steps < _CALIBRATION_STEPS and (rollout := source.next_rollout(version=0)):
        samples.append(tf.nest.map_structure(_sample, rollout.observations))
        steps += len(rollout.valid)
    if samples:
        policy.calibrate(tf.nest.map_structure(lambda *parts: np.concatenate(parts), *samples))


def _sample(observations: np.ndarray) -> np.ndarray:
    few = observations[:, :_CALIBRATION_ENVS].copy()
    return few.reshape(math.prod(few.shape[:2]), *few.shape[2:])


def warm_start(policy: Policy, checkpoint: Path, *, partial: bool) -> None:
    try:
        skipped = load_weights(checkpoint, name_weights(policy.weights, "policy"), partial=partial)
    except ShapeMismatch as error:
        advice = "None of it fits" if partial else "Set run.initial_ckpt_partial to load what fits"
        raise InputError(f"run.initial_ckpt_dir: {error}. {advice}") from None
    log.notice("Starting from the weights in {}", checkpoint)
    for name, why in skipped.items():
        log.warning("Skipped {}: it {}", name, why)
