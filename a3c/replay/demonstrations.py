"""Reads a Minari dataset as one long rollout."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict

from a3c import spaces
from a3c.actions import ActionLayout
from a3c.errors import InputError, as_input_error
from a3c.rollout import UNTRAINED, Rollout, needs_final
from a3c.spaces import Nest

_KEY = "trainer.demonstrations"


def open_dataset(path: Path, observation_space: Space, action_space: Space) -> Any:
    """Returns the `MinariDataset` in a folder, and refuses one with other spaces."""
    if not find_spec("minari"):
        raise InputError(f"{_KEY} needs Minari: install a3c-lab's `minari` extra")
    from minari.dataset.minari_dataset import MinariDataset
    from minari.dataset.minari_storage import MinariStorage

    folder = path / "data" if (path / "data").is_dir() else path
    with as_input_error(f"{_KEY}: cannot read the Minari dataset {path}", Exception):
        if (
            not {"observation_space", "action_space"}
            <= MinariStorage.read_raw_metadata(folder).keys()
        ):
            # Minari would find them by running whatever code the file names.
            raise ValueError("it does not record its spaces")
        dataset = MinariDataset(folder)
    for kind, ours in (("observation", observation_space), ("action", action_space)):
        if not _fits(
            theirs := getattr(dataset, f"{kind}_space"), ours, has_bounds=kind == "action"
        ):
            raise InputError(
                f"{_KEY}: {dataset.id} has the {kind} space {theirs}, and the environment {ours}"
            )
    if not dataset.total_steps:
        raise InputError(f"{_KEY}: {dataset.id} has no steps")
    return dataset


def read_demonstrations(path: Path, observation_space: Space, action_space: Space) -> Rollout:
    """Returns all the episodes, end to end in one environment."""
    dataset, layout = (
        open_dataset(path, observation_space, action_space),
        ActionLayout(action_space),
    )
    with as_input_error(f"{_KEY}: cannot read {dataset.id}", Exception):
        episodes = [episode for episode in dataset.iterate_episodes() if len(episode.rewards)]
        seen = [_leaves(observation_space, episode.observations) for episode in episodes]
        actions = _joined([_leaves(action_space, episode.actions) for episode in episodes])
    observations = _joined([[leaf[:-1] for leaf in leaves] for leaves in seen])
    finals = [leaf[:, 0] for leaf in _joined([[leaf[-1:] for leaf in leaves] for leaves in seen])]
    (rewards,) = _joined([[np.asarray(episode.rewards, np.float32)] for episode in episodes])
    if not all(np.isfinite(array).all() for array in (*observations, *finals, *actions, rewards)):
        raise InputError(f"{_KEY}: {dataset.id} has a number that is not finite")

    lasts = np.cumsum([len(episode.rewards) for episode in episodes]) - 1
    has_terminated = np.array([episode.terminations[-1] for episode in episodes], bool)
    terminated, truncated = np.zeros((2, *rewards.shape), bool)
    terminated[lasts, 0], truncated[lasts, 0] = has_terminated, ~has_terminated
    samples, unknown = layout.zeros(*rewards.shape), np.zeros_like(rewards)
    for leaf, given, sample in zip(layout.leaves, actions, samples, strict=True):
        center, radius = (part.reshape(leaf.space.shape) for part in leaf.center_and_radius())
        sample[...] = (given - center) / np.where(radius, radius, 1)
        if leaf.is_bounded:
            sample.clip(-1, 1, out=sample)
    kept = needs_final(observation_space, has_terminated, ~has_terminated)
    return Rollout(
        observations=spaces.nest(observation_space, observations),
        starts=np.roll(terminated | truncated, 1, axis=0),
        states=np.zeros((*rewards.shape, 0), np.float32),
        masks=None,
        actions=layout.nest(samples),
        used=None,
        log_probs=unknown,
        values=unknown,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
        next_values=unknown,
        valid=np.ones_like(terminated),
        last_observations=spaces.nest(observation_space, [leaf[-1:] for leaf in finals]),
        version=UNTRAINED,
        final_observations=spaces.nest(observation_space, [leaf[kept] for leaf in finals]),
    )


def _fits(theirs: Any, ours: Any, *, has_bounds: bool) -> bool:
    """Compares spaces, but for keys that we do not read and the types of floats."""
    if isinstance(ours, Dict) and isinstance(theirs, Dict):
        return all(
            key in theirs.spaces and _fits(theirs[key], part, has_bounds=has_bounds)
            for key, part in ours.items()
        )
    if not (isinstance(ours, Box) and isinstance(theirs, Box)):
        return theirs == ours
    if (theirs.shape, theirs.dtype.kind) != (ours.shape, ours.dtype.kind):
        return False
    return not has_bounds or np.allclose([theirs.low, theirs.high], [ours.low, ours.high])


def _leaves(space: Space, values: Nest) -> list[np.ndarray]:
    def as_array(leaf: Any, given: Any) -> np.ndarray:
        return np.asarray(given, spaces.zeros(leaf).dtype).reshape(-1, *leaf.shape)

    return spaces.flatten(spaces.map_leaves(as_array, space, values))


def _joined(episodes: list[list[np.ndarray]]) -> list[np.ndarray]:
    """Returns each leaf's [T, 1, ...] steps."""
    return [np.concatenate(parts)[:, np.newaxis] for parts in zip(*episodes, strict=True)]
