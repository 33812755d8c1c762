"""Prepares the weights that a new run starts from."""

import contextlib
import textwrap
from collections.abc import Callable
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
from a3c.training.cloning import clone_behaviour
from a3c.training.trainer import Trainer

log = Logger(__name__)

_CALIBRATION_STEPS = 128
_CALIBRATION_ENVS = 4


def initial_weights(
    trainer: Trainer,
    source: ExperienceSource,
    checkpoint: Path | None,
    *,
    partial: bool,
    demonstrations: Rollout | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> dict[str, np.ndarray]:
    """Returns the shared variables of a new run, which starts from `checkpoint` if there is one."""
    policy = trainer.algorithm.policy
    if partial or not checkpoint:
        calibrate(policy, source, demonstrations)
    if checkpoint and not warm_start(policy, checkpoint, partial=partial):
        _inherit_state(trainer, checkpoint)
    if demonstrations:
        clone_behaviour(policy, demonstrations, should_stop)
    return trainer.initial_values()


def calibrate(policy: Policy, source: ExperienceSource, shown: Rollout | None = None) -> None:
    """Sets the policy's input statistics from any demonstrations, or else from untrained play."""
    if not (policy.needs_calibration or policy.normalizer.moments):
        return
    samples, steps = [_sample(shown)] if shown else [], 0
    while not shown and steps < _CALIBRATION_STEPS and (rollout := source.next_rollout(UNTRAINED)):
        samples.append(_sample(rollout))
        steps += len(rollout.valid)
    if not samples:
        return
    source.restart()  # or the first episodes that are trained on would lack their beginnings
    observations = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *samples)
    for moments, values in policy.normalizer.samples(observations, slice(None)):
        moments.start_from(values)
    if policy.needs_calibration:
        policy.calibrate(observations)


def _sample(rollout: Rollout) -> Nest:
    chosen = rollout.valid & (np.arange(rollout.valid.shape[1]) < _CALIBRATION_ENVS)
    return tf.nest.map_structure(lambda leaf: leaf[chosen], rollout.observations)


def warm_start(policy: Policy, checkpoint: Path, *, partial: bool) -> list[str]:
    """Loads the policy's weights from another run's checkpoint, and names those that it skipped."""
    try:
        skipped = load_weights(checkpoint, name_weights(policy.weights, "policy"), partial=partial)
    except ShapeMismatch as error:
        advice = "None of it fits" if partial else "Set run.initial_ckpt_partial to load what fits"
        raise InputError(f"run.initial_ckpt_dir: {error}. {advice}") from None
    log.notice("Starting from the weights in {}", checkpoint)
    for name, why in skipped.items():
        log.warning("Skipped {}: it {}", name, why)
    return list(skipped)


def _inherit_state(trainer: Trainer, checkpoint: Path) -> None:
    """Loads what was learned beside the policy, as far as the earlier algorithm had the same."""
    fresh = set(map(id, trainer.algorithm.uninherited_weights()))
    state = {
        name: variable
        for name, variable in trainer.weights.items()
        if not (name.startswith("policy/") or id(variable) in fresh)
    }
    if not state:
        return
    missing = set(state)
    with contextlib.suppress(ShapeMismatch):  # none of it is there
        missing &= load_weights(checkpoint, state, partial=True).keys()
    if missing:
        names = textwrap.shorten(", ".join(sorted(missing)), 200)
        log.notice("That checkpoint lacks these, which start afresh: {}", names)
