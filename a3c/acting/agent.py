"""Opens a trained policy from its run directory."""

import os
import warnings
from collections.abc import Collection
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete, Space, Tuple

from a3c import spaces
from a3c.acting.infos import entry_of
from a3c.acting.renormalizing import RenormalizationCheck
from a3c.acting.selector import ActionSelector
from a3c.config.settings import PolicySettings
from a3c.errors import InputError, as_input_error
from a3c.networks.policy import CentralCritic, Policy, build_policy
from a3c.networks.weights import name_weights
from a3c.parameters.reader import load_weights
from a3c.spaces import Nest
from a3c.storage.saved_run import SavedRun, WeightsChoice

_SAME_EPISODE = np.zeros(1, bool)


class Agent:
    """Acts in one environment or in a batch, and carries the recurrent state between steps.

    Get one from `load_agent`.

    Args:
        policy: The network.
        seed: Makes sampled actions repeatable.
        data_profile: How training scaled its data, for observations that can rescale themselves.
        fixed_weights: Promises that nobody else holds the policy, which makes a step faster.
        skipped_wrappers: Names of the wrappers in whose place the policy normalises.

    Attributes:
        observation_space: The space of training. For Atari, that of preprocessed frames.
        action_space: The space of the actions that it returns.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        seed: int | None = None,
        data_profile: dict[str, Any] | None = None,
        fixed_weights: bool = False,
        skipped_wrappers: Collection[str] = (),
    ) -> None:
        self._policy, self._has_fixed_weights = policy, fixed_weights
        self._data_profile = data_profile
        self._would_warn_of_scaling = np.size((data_profile or {}).get("feature_scaling", [])) > 0
        self._check = RenormalizationCheck(policy, skipped_wrappers) if skipped_wrappers else None
        self.observation_space = policy.observation_space
        self.action_space = policy.action_space
        self._selectors = {
            greedy: ActionSelector(policy, seed=seed, greedy=greedy, needs_values=False)
            for greedy in (True, False)
        }
        templates = spaces.flatten(spaces.zeros(self.observation_space))
        self._templates = list(zip(spaces.paths(self.observation_space), templates, strict=True))
        self._is_discrete = [isinstance(leaf.space, Discrete) for leaf in policy.actions.leaves]
        self.reset()

    @cached_property
    def policy(self) -> Policy:
        """The network. Once it is accessed, each step reads its weights again, which is slower."""
        self._has_fixed_weights = False
        return self._policy

    def reset(self) -> None:
        """Clears every recurrent state. Call it whenever the environment is reset."""
        self._state = self._policy.initial_state(1)
        self._starts = np.ones(1, bool)
        self._batch_state: np.ndarray | None = None

    def act(self, observation: Nest, *, mask: Any = None, greedy: bool = True) -> Any:
        """Chooses an action.

        Args:
            observation: One observation. A number that is not finite, or that the space's type
                cannot hold, is an error.
            mask: The legal actions, in [any form](actions.md#masks) of `info["action_mask"]`.
            greedy: Takes the likeliest action. False samples one.

        Returns:
            A member of the action space.
        """
        leaves = self._leaves(self._as_in_training(observation), is_batch=False)
        if mask is None and self._policy.observes_mask:
            mask = observation["action_mask"]
        masks = None if mask is None else self._flat_masks([mask], is_batch=False)
        decision = self._selector(greedy)(leaves, self._state, self._starts, masks)
        self._state, self._starts = decision.state, _SAME_EPISODE
        pairs = zip(spaces.flatten(decision.actions), self._is_discrete, strict=True)
        return self._policy.actions.nest(
            [batch.item() if is_discrete else batch[0, ...] for batch, is_discrete in pairs]
        )

    def act_batch(
        self, observations: Nest, *, starts: Any = None, masks: Any = None, greedy: bool = True
    ) -> Nest:
        """Chooses an action for each row of a batch, as a vector environment has them.

        Each row keeps a recurrent state of its own, apart from that of `act`. Call `reset` before a
        recurrent agent's batch changes its size.

        Args:
            observations: `[B, ...]` arrays, nested as the observation space is.
            starts: `[B]` flags, true for an episode's first observation, which clear that row's
                state. With Gymnasium's default autoreset, one step after `terminated | truncated`.
            masks: A vector environment's `info["action_mask"]`, or a list of a mask for each row.
            greedy: Takes the likeliest actions. False samples them.

        Returns:
            `[B, ...]` arrays, nested as the action space is.
        """
        leaves = self._leaves(self._as_in_training(observations), is_batch=True)
        size = len(leaves[0])
        with as_input_error("starts", (ValueError, TypeError)):
            starts = np.zeros(size, bool) if starts is None else np.array(starts, bool)
        if starts.shape != (size,):
            raise InputError(f"starts has shape {starts.shape}, and needs {size} flags")
        if masks is None and self._policy.observes_mask:
            masks = observations["action_mask"]
        if isinstance(masks, tuple) and not isinstance(self.action_space, Tuple | MultiDiscrete):
            masks = list(masks)  # of rows, since the action has no parts that a tuple could list
        if masks is not None:
            masks = self._flat_masks(_rows(masks, size), is_batch=True)
        state = self._batch_state
        if state is None or not state.size or starts.all():
            state = self._policy.initial_state(size)
            starts = np.ones(size, bool)
        elif len(state) != size:
            raise InputError(
                f"the batch has {size} rows, and the recurrent state {len(state)}: call reset()"
            )
        decision = self._selector(greedy)(leaves, state, starts, masks)
        self._batch_state = decision.state
        return decision.actions

    def _selector(self, greedy: bool) -> ActionSelector:
        selector = self._selectors[greedy]
        if not self._has_fixed_weights:
            selector.refresh()
        return selector

    def _as_in_training(self, observation: Nest) -> Nest:
        """Has an observation that was scaled by its own data rescale itself, if it offers to."""
        if self._data_profile is None:
            return observation
        rescale = getattr(observation, "as_in_training", None)
        with as_input_error(
            "the observation cannot be scaled as in training", (ValueError, LookupError)
        ):
            rescaled = rescale(self._data_profile) if rescale else None
        if rescaled is None and self._would_warn_of_scaling:
            self._would_warn_of_scaling = False
            warnings.warn(
                "This observation was wrapped or copied, so its features cannot be put on "
                "the scale of training. Unless the environment has the data and splits of "
                "training, decisions will differ from a backtest's. Use backtest(run_dir, data)",
                stacklevel=3,
            )
        return observation if rescaled is None else rescaled

    def _flat_masks(self, rows: list[Any], *, is_batch: bool) -> np.ndarray:
        """Returns [B, num_logits] flags, given each row's mask in any of its forms."""
        layout, subject = self._policy.actions, "the mask of row {}" if is_batch else "the mask"
        masks = np.empty((len(rows), layout.num_logits), bool)
        for index, mask in enumerate(rows):
            try:
                masks[index] = layout.flat_mask(mask)
            except (ValueError, TypeError) as error:
                raise InputError(f"{subject.format(index)} {error}") from None
        if empty := layout.find_empty_mask(masks):
            raise InputError(f"{subject.format(empty[0])} {empty[1]}")
        return masks

    def _leaves(self, observation: Nest, *, is_batch: bool) -> tuple[np.ndarray, ...]:
        """Returns the [B, ...] leaves of a batch, or of one observation as a batch of one."""
        try:
            leaves: list[np.ndarray] = []
            for path, template in self._templates:
                given = _without_loss(reduce(getitem, path, observation), template.dtype)
                leaves.append(leaf := given if is_batch else given[np.newaxis])
                if leaf.shape != (len(leaves[0]), *template.shape) or not len(leaf):
                    raise ValueError(f"its shape is {given.shape}")
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            space = f"a batch of {self.observation_space}" if is_batch else self.observation_space
            raise InputError(f"the observation does not fit {space}: {error}") from None
        if self._check:
            self._check(leaves)
        return tuple(leaves)


def _without_loss(value: Any, dtype: np.dtype) -> np.ndarray:
    """Casts a leaf, and refuses what training would have refused."""
    array = np.asarray(value, dtype)
    if dtype.kind == "f":
        if not np.isfinite(array).all():
            raise ValueError("it has a number that is not finite")
    elif array is not value and not np.array_equal(array, value):
        raise ValueError(f"{dtype} cannot hold its numbers")
    return array


def _rows(masks: Any, size: int) -> list[Any]:
    """Splits the masks of a batch into those of its rows."""
    try:
        if all(len(leaf) == size for leaf in spaces.flatten(masks)):
            return [entry_of(masks, index) for index in range(size)]
    except (TypeError, LookupError):
        pass
    raise InputError(f"masks should have {size} rows, as the observations do")


def load_agent(
    run_dir: str | os.PathLike[str],
    *,
    weights: WeightsChoice | None = None,
    seed: int | None = None,
    trust: bool = False,
) -> Agent:
    """Loads a trained agent. It needs only the run's directory, and builds no environment.

    Args:
        run_dir: A run's directory.
        weights: "best" or "latest"; see [the default](runs.md#which-weights-are-used).
        seed: Makes sampled actions repeatable.
        trust: Allows unpickling the classes that a notebook or script defined.

    Returns:
        An agent at the start of an episode.
    """
    run = SavedRun(run_dir)
    policy = load_policy(run, run.checkpoint(weights), trust)
    return Agent(
        policy,
        seed=seed,
        data_profile=run.read_data_profile(),
        fixed_weights=True,
        skipped_wrappers=run.read_model()["env"].get("skipped_wrappers") or (),
    )


def load_policy(
    run: SavedRun, checkpoint: Path, trust: bool, other_spaces: tuple[Space, Space] | None = None
) -> Policy:
    """Builds a run's network, for other spaces if its weights fit them, and loads the weights."""
    model, section = run.read_model(), run.read_section("policy", trust=trust)
    with as_input_error(f"{run.model_path} is damaged", (ValueError, TypeError, LookupError)):
        # In float32, the agent acts the same on every processor.
        settings = PolicySettings.model_validate(section | {"bfloat16": False})
        observation_space = spaces.from_data(model["observation_space"])
        action_space = spaces.from_data(model["action_space"])
    policy = build_policy(*other_spaces or (observation_space, action_space), settings)
    load_weights(checkpoint, name_weights(policy.weights, "policy"))
    if isinstance(policy, CentralCritic):
        policy = policy.for_one_agent()
    is_game = bool(model["env"].get("agents"))  # whose training reads a mask in the observation
    policy.observes_mask = is_game and "action_mask" in spaces.parts(policy.observation_space)
    return policy
