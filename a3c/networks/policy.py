"""Defines the interface of a policy, and the built-in actor-critic."""

import math
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf
from gymnasium import Space

from a3c import plugins, spaces
from a3c.actions import ActionLayout
from a3c.config.settings import PolicySettings
from a3c.errors import InputError, describe
from a3c.networks.cores import RecurrentCore
from a3c.networks.distributions import ActionDistribution, SquashedGaussian
from a3c.networks.encoders import build_encoder, needs_calibration
from a3c.networks.layers import Container, dense
from a3c.networks.moments import ObservationNormalizer
from a3c.spaces import Nest


class PolicyOutput(NamedTuple):
    """Holds what a policy computes for T steps of B environments.

    Attributes:
        logits: `[T, B, num_logits]` One for each option, and each continuous action's mean.
        values: `[T, B]` The estimated returns.
        state: `[B, state_size]` The recurrent state after the last step.
        features: `[T, B, F]` What the logits were computed from. Only pixel control needs them.
    """

    logits: tf.Tensor
    values: tf.Tensor
    state: tf.Tensor
    features: tf.Tensor | None = None


class Policy(Container):
    """Maps observations to action logits and values, as a Keras layer. Subclasses write `call`.

    It normalises observations, and holds the standard deviation of continuous actions.

    Args:
        observation_space: Of one environment.
        action_space: Of one environment.
        settings: The checked `policy` section.

    Attributes:
        num_logits: The [logits](actions.md) that the action space needs.
        state_size: The numbers in the recurrent state. A recurrent subclass sets it.
        needs_calibration: Whether a new run calls `calibrate` before it trains.
    """

    state_size = 0
    needs_calibration = False
    observes_mask = False  # as "action_mask", which a saved agent then follows unasked
    shares_deviation = False  # among all continuous actions
    is_squashed = False  # if so, each action's log deviation follows the means in the logits
    native_form: str | None = None  # how `a3c.native` runs this very class without TensorFlow

    def __init__(
        self, observation_space: Space, action_space: Space, settings: PolicySettings
    ) -> None:
        super().__init__(name="policy")
        self.observation_space = observation_space
        self.action_space = action_space
        self.settings = settings
        self.actions = ActionLayout(action_space)
        self.num_logits = self.actions.num_logits
        self.normalizer = ObservationNormalizer(observation_space, settings.normalize_observations)
        self.log_std = None
        count = int(self.actions.is_continuous.sum())
        if count and not self.is_squashed:
            initializer = keras.initializers.Constant(math.log(settings.initial_std))
            shape = (1 if self.shares_deviation else count,)
            self.log_std = self.add_weight(shape=shape, initializer=initializer, name="log_std")
        elif not count and settings.initial_std != PolicySettings().initial_std:
            raise InputError("policy.initial_std would be ignored: no action is continuous")

    def __call__(self, observations: Nest, *arguments: Any, **options: Any) -> PolicyOutput:
        return super().__call__(self.normalizer.standardize(observations), *arguments, **options)

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        """Runs the network for T steps of B environments. It is traced without AutoGraph.

        Args:
            observations: `[T, B, ...]` Nested as the space is, and normalised if the settings say
                so. Bytes stay uint8.
            state: `[B, state_size]` The recurrent state before the first step.
            starts: `[T, B]` True where an episode starts, and the state must be set to zero.
        """
        raise NotImplementedError

    def run_batch(
        self, observations: Nest, *, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs the network on separate observations, each from a blank state.

        Args:
            observations: `[N, ...]` As the environment gives them.
            training: Keras's flag, for layers such as dropout.

        Returns:
            The `[N, num_logits]` logits and the `[N]` values.
        """
        one_step = tf.nest.map_structure(lambda leaf: leaf[tf.newaxis], observations)
        starts = tf.ones(tf.nest.flatten(one_step)[0].shape[:2], tf.bool)
        state = tf.zeros([starts.shape[1], self.state_size])
        output = self(one_step, state, starts, training=training)
        return output.logits[0], output.values[0]

    def clone(self) -> Self:
        """Builds another network of the same structure, with new random weights."""
        return build_policy(self.observation_space, self.action_space, self.settings)

    def calibrate(self, observations: Nest) -> None:
        """Sets weights from data before a new run trains, if `needs_calibration`.

        Args:
            observations: `[N, ...]` From untrained play, as NumPy arrays.
        """

    def initial_state(self, batch_size: int) -> np.ndarray:
        return np.zeros((batch_size, self.state_size), np.float32)

    def distribution(self, logits: tf.Tensor, masks: tf.Tensor | None) -> ActionDistribution:
        """Returns the distribution of actions, with `log_prob(actions)`, `entropy()` and `mode()`.

        Args:
            logits: `[..., num_logits]` As `call` returns them.
            masks: `[..., num_logits]` True where an option is legal, or None if all are.
        """
        if self.is_squashed:
            means, log_stds = tf.split(logits, 2, axis=-1)
            return ActionDistribution(self.actions, means, masks, log_stds, SquashedGaussian)
        return ActionDistribution(self.actions, logits, masks, self.log_stds())

    def log_stds(self) -> tf.Tensor | None:
        """Returns the log of each continuous action's standard deviation, if there are any."""
        if self.log_std is None:
            return None
        return tf.broadcast_to(self.log_std.value, [int(self.actions.is_continuous.sum())])

    def penalty(self) -> tf.Tensor | None:
        """Returns a scalar regularisation term for every algorithm's loss, or None."""
        return None

    def encode(self, observations: Nest) -> tf.Tensor:
        """Returns `[T, B, F]` features without recurrence. Only reward prediction needs them.

        Args:
            observations: `[T, B, ...]` As `call` takes them.
        """
        raise InputError(f"reward prediction needs {type(self).__name__} to have `encode`")


class Torso(Container):
    """Applies an encoder, and then a recurrent core if there is one.

    With a `key`, it reads only that part of the observation.
    """

    runs_in_tensorflow = True  # and not in another runtime, for which it is being exported

    def __init__(self, space: Space, settings: PolicySettings, name: str, key: str = "") -> None:
        super().__init__(name=name)
        self._key = key
        self.space = self.select(space)
        self.encoder = build_encoder(self.space, settings)
        recurrent = settings.core != "none"
        self.core = RecurrentCore(settings.core, settings.core_size) if recurrent else None
        self.state_size = self.core.state_size if self.core else 0

    def call(
        self, observations: Nest, state: tf.Tensor, starts: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        features = self.encode(observations)
        return self.core(features, state, starts) if self.core else (features, state)

    def select(self, nested: Any) -> Any:
        return nested[self._key] if self._key else nested

    def encode(self, observations: Nest) -> tf.Tensor:
        observations = self.select(observations)
        steps = tf.nest.flatten(observations)[0].shape[:2]
        merged = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), observations)
        if steps.num_elements() == 1 and self.runs_in_tensorflow:
            # For a batch of one, oneDNN picks a convolution that is fifty times slower.
            doubled = tf.nest.map_structure(lambda x: tf.concat([x, x], axis=0), merged)
            features = self.encoder(doubled)[:1]
        else:
            features = self.encoder(merged)
        return tf.reshape(features, [*steps, features.shape[-1]])


class ActorCritic(Policy):
    """Puts linear heads for the logits and the value on one torso, or on one each."""

    native_form = "torsos"
    actor_key = ""  # the only part of the observation that the logits may depend on

    def __init__(
        self, observation_space: Space, action_space: Space, settings: PolicySettings
    ) -> None:
        super().__init__(observation_space, action_space, settings)
        shared = settings.share_encoder
        if shared is None:
            # A small torso is cheap, and shared it would learn little but the value.
            shared = any(map(spaces.is_image, spaces.leaves(observation_space)))
        keys = {"torso": self.actor_key} | ({} if shared else {"value_torso": ""})
        self.torsos = [Torso(observation_space, settings, *named) for named in keys.items()]
        self.state_size = sum(torso.state_size for torso in self.torsos)
        self.needs_calibration = needs_calibration(self.torsos[0].encoder)
        self.logits_head = dense(self.num_logits, None, "logits", gain=0.01)
        self.value_head = dense(1, None, "value", gain=1)

    def calibrate(self, observations: Nest) -> None:
        for torso in self.torsos:
            torso.encoder.calibrate(torso.select(observations))

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        pairs = zip(self.torsos, tf.split(state, len(self.torsos), axis=-1), strict=True)
        features, states = zip(
            *(torso(observations, own_state, starts) for torso, own_state in pairs), strict=True
        )
        return PolicyOutput(
            logits=self.logits_head(features[0]),
            values=self.value_head(features[-1])[..., 0],
            state=tf.concat(states, axis=-1),
            features=features[0],
        )

    def encode(self, observations: Nest) -> tf.Tensor:
        return self.torsos[0].encode(observations)


class CentralCritic(ActorCritic):
    """Acts on one agent's observation, and values that together with the whole game's state.

    See Yu et al. 2021 (arXiv:2103.01955). Observations are {"agent": ..., "state": ...}.
    """

    native_form = "torsos"
    actor_key = "agent"

    def __init__(
        self, observation_space: Space, action_space: Space, settings: PolicySettings
    ) -> None:
        if list(spaces.parts(observation_space)) != ["agent", "state"] or settings.share_encoder:
            raise InputError(
                "central_critic needs a game with state(), and cannot share its encoder"
            )
        separate = settings.model_copy(update={"share_encoder": False})
        super().__init__(observation_space, action_space, separate)

    def for_one_agent(self) -> Policy:
        """Returns a network that acts alike on an agent's own observation. Its values are 0."""
        settings = self.settings.model_copy(update={"network": "actor_critic"})
        own = build_policy(self.torsos[0].space, self.action_space, settings)
        for target, source in zip(_acting_weights(own), _acting_weights(self), strict=False):
            target.assign(source)
        own.value_head.kernel.assign(0 * own.value_head.kernel)
        return own


def _acting_weights(policy: Policy) -> list[keras.Variable]:
    """Lists them so that any statistics of a game's state come last."""
    deviation = [] if policy.log_std is None else [policy.log_std]
    layers = policy.torsos[0], policy.logits_head, policy.normalizer
    return [*deviation, *(weight for layer in layers for weight in layer.weights)]


def build_policy(observation_space: Space, action_space: Space, settings: PolicySettings) -> Policy:
    """Builds the policy that `settings` describe, makes its weights and checks its outputs."""
    spaces.check_spaces(observation_space, action_space)
    built_in = plugins.NETWORKS.get(settings.network)
    network = built_in.reference if built_in else settings.network
    arguments = (observation_space, action_space, settings)
    policy = plugins.instantiate("policy.network", network, Policy, *arguments, **settings.kwargs)

    batch_size = 2
    observations = tf.nest.map_structure(
        tf.constant, spaces.zeros(observation_space, 1, batch_size)
    )
    state = tf.constant(policy.initial_state(batch_size))
    try:
        output = policy(observations, state, tf.ones([1, batch_size], tf.bool), training=False)
        shapes = [tuple(part.shape) for part in (output.logits, output.values, output.state)]
    except Exception as error:
        raise InputError(f"the policy fails on {observation_space}: {describe(error)}") from error
    width = policy.num_logits * (2 if policy.is_squashed else 1)
    expected = [(1, batch_size, width), (1, batch_size), tuple(state.shape)]
    if shapes != expected:
        raise InputError(
            f"policy.network: logits, values and state have shapes {shapes}, not {expected}"
        )
    return policy
