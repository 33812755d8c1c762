"""Defines the network of a squashed Gaussian actor, and two critics of its actions."""

import math

import keras
import numpy as np
import tensorflow as tf
from gymnasium import Space

from a3c import spaces
from a3c.actions import ActionLayout
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.encoders import DenseEncoder, build_encoder, needs_calibration
from a3c.networks.layers import Container, dense
from a3c.networks.policy import Policy, PolicyOutput, Torso
from a3c.spaces import Nest


class TwinCritics(Container):
    """Estimates the value of an action twice, with two networks of the same shape.

    Vectors go straight to the dense layers. Other observations pass an encoder that both share.
    """

    def __init__(self, space: Space, settings: PolicySettings, name: str) -> None:
        super().__init__(name=name)
        self._is_flat = encoder_kinds(choose_encoders(space, settings.encoder)) <= {
            "dense",
            "nested",
        }
        if self._is_flat:
            no_layers = settings.model_copy(update={"hidden_sizes": []})
            self.encoders = [DenseEncoder(leaf, no_layers, "flat") for leaf in spaces.leaves(space)]
        else:
            self.encoders = [build_encoder(space, settings)]
        self.twins = [_Critic(settings, name) for name in ("first", "second")]

    def encode(self, observations: Nest) -> tf.Tensor:
        """Returns [N, F] features of [N, ...] standardised observations."""
        parts = tf.nest.flatten(observations) if self._is_flat else [observations]
        return tf.concat([encode(x) for encode, x in zip(self.encoders, parts, strict=True)], 1)

    def call(self, features: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """Returns the [2, N] values of [N, num_components] actions, which span -1 to 1."""
        inputs = tf.concat([features, actions], axis=1)
        return tf.stack([critic(inputs) for critic in self.twins])


class _Critic(Container):
    """Applies dense layers. Normalising the first bounds its guesses about untried actions."""

    def __init__(self, settings: PolicySettings, name: str) -> None:
        super().__init__(name=name)
        sizes = settings.hidden_sizes or [64]
        self.hidden = [dense(size, None, f"dense{i}", gain=1) for i, size in enumerate(sizes)]
        self.head = dense(1, None, "value", gain=1)
        self._activation = keras.activations.get(settings.activation)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        for index, layer in enumerate(self.hidden):
            features = layer(features)
            if not index:
                features *= tf.math.rsqrt(tf.reduce_mean(features**2, 1, keepdims=True) + 1e-6)
            features = self._activation(features)
        return self.head(features)[:, 0]


class SoftActorCritic(Policy):
    """Gives each action's mean and log deviation before tanh, and the greedy action's value."""

    is_squashed = True
    native_form = "actor"

    def __init__(
        self, observation_space: Space, action_space: Space, settings: PolicySettings
    ) -> None:
        if not all(leaf.is_bounded for leaf in ActionLayout(action_space).leaves):
            raise InputError(
                "this algorithm's network, soft_actor_critic, needs continuous actions with finite "
                f"bounds, and not {action_space}. Use dqn for discrete actions, or ppo for any"
            )
        super().__init__(observation_space, action_space, settings)
        if settings.core != "none" or settings.share_encoder:
            raise InputError("soft_actor_critic has no policy.core, and cannot share its encoder")
        self.torsos = [Torso(observation_space, settings, "torso")]
        self.logits_head = dense(2 * self.num_logits, None, "logits", gain=0.01)
        self.logits_head.bias_initializer = keras.initializers.Constant(
            np.repeat([0, math.log(settings.initial_std)], self.num_logits)
        )
        self.critics = TwinCritics(observation_space, settings, "critics")
        self.needs_calibration = needs_calibration(self.torsos[0].encoder)

    def calibrate(self, observations: Nest) -> None:
        for encoder in (self.torsos[0].encoder, *self.critics.encoders):
            encoder.calibrate(observations)

    @property
    def actor_weights(self) -> list[keras.Variable]:
        return [*self.torsos[0].trainable_weights, *self.logits_head.weights]

    def actor(self, observations: Nest) -> tf.Tensor:
        """Returns the [N, 2 * num_logits] logits of [N, ...] standardised observations."""
        return self.logits_head(self.torsos[0].encoder(observations))

    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        logits = self.logits_head(self.torsos[0].encode(observations))
        merged = tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), observations)
        greedy = tf.reshape(tf.tanh(logits[..., : self.num_logits]), [-1, self.num_logits])
        values = tf.reduce_min(self.critics(self.critics.encode(merged), greedy), axis=0)
        return PolicyOutput(logits, tf.reshape(values, starts.shape), state)
