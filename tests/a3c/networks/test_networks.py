import keras
import logbook
import numpy as np
import pytest
import tensorflow as tf
import yaml
from gymnasium import spaces as gym

from a3c import InputError, spaces
from a3c.config.settings import PolicySettings
from a3c.networks.compilation import Compiled
from a3c.networks.policy import build_policy
from a3c.networks.weights import name_weights, weight_shapes
from a3c.runtime import has_bfloat16


def pixels(*shape):
    return gym.Box(0, 255, shape, np.uint8)


def build(space, **settings):
    return build_policy(space, gym.Discrete(3), PolicySettings(**settings))


def shapes(policy):
    return weight_shapes(name_weights(policy.weights, "policy"))


def value_of(policy, observation):
    batch = spaces.map_leaves(
        lambda _, room, value: tf.constant(room + np.asarray(value, room.dtype)),
        policy.observation_space,
        spaces.zeros(policy.observation_space, 1, 1),
        observation,
    )
    return float(policy(batch, policy.initial_state(1), np.ones((1, 1), bool)).values[0, 0])


NESTED = gym.Dict(
    {
        "z camera": pixels(12, 12, 3),
        "pair": gym.Tuple([gym.Discrete(4, start=-1), gym.MultiBinary(3)]),
        "prices": gym.Box(-np.inf, np.inf, (7, 2), np.float64),
        "dials": gym.MultiDiscrete([2, 3]),
    }
)


@pytest.mark.parametrize(
    ("space", "first_layer", "kernel"),
    [
        (gym.Box(-1, 1, (5,)), "dense0", (5, 64)),
        (gym.Box(-1, 1, ()), "dense0", (1, 64)),
        (gym.Discrete(7, start=3), "dense0", (7, 64)),
        (gym.MultiDiscrete([2, 3]), "dense0", (5, 64)),
        (gym.Box(-1, 1, (30, 6)), "conv0", (4, 6, 16)),
        (gym.Box(-1, 1, (1, 6)), "conv0", (4, 6, 16)),
        (pixels(4, 42, 42), "conv0", (4, 4, 4, 16)),
        (pixels(64, 64, 3), "conv0", (8, 8, 3, 32)),
        (pixels(2, 20, 20, 3), "conv0", (4, 4, 6, 16)),
        (pixels(9, 9), "conv0", (4, 4, 1, 16)),
        (gym.Box(0, 1, (3, 3, 2)), "conv0", (4, 4, 2, 16)),
    ],
)
def test_the_encoder_follows_from_the_space(space, first_layer, kernel):
    assert shapes(build(space))[f"policy/torso/encoder/{first_layer}/kernel"] == kernel


def test_every_key_of_a_nested_observation_is_seen():
    keras.utils.set_random_seed(0)
    policy = build(NESTED)
    base = {"z camera": 0, "pair": (0, 0), "prices": 0, "dials": 0}
    changes = [{"z camera": 255}, {"pair": (-1, 0)}, {"pair": (0, 1)}, {"prices": 1}, {"dials": 1}]
    values = {value_of(policy, base | change) for change in [{}, *changes]}
    assert len(values) == len(changes) + 1


@pytest.mark.parametrize("length", [5, 6, 7, 8])
def test_a_sequences_oldest_and_newest_rows_are_seen(length):
    keras.utils.set_random_seed(0)
    policy = build(gym.Box(-1, 1, (length, 2)))
    for row in (0, -1):
        window = np.zeros((length, 2))
        window[row] = 1
        assert value_of(policy, window) != value_of(policy, 0)


def test_the_nature_network_has_the_papers_size():
    policy = build_policy(pixels(4, 84, 84), gym.Discrete(6), PolicySettings())
    convolutions = (8 * 8 * 4 + 1) * 32 + (4 * 4 * 32 + 1) * 64 + (3 * 3 * 64 + 1) * 64
    expected = convolutions + (7 * 7 * 64 + 1) * 512 + (512 + 1) * (6 + 1)
    assert sum(np.prod(weight.shape) for weight in policy.trainable_weights) == expected


def test_bfloat16_keeps_float32_weights_and_nearly_the_same_values():
    frames = np.random.default_rng(0).integers(256, size=(4, 42, 42))
    exact, rough = (build(pixels(4, 42, 42), bfloat16=choice) for choice in (False, True))
    rough.set_weights(exact.get_weights())
    assert {weight.dtype for weight in rough.weights} == {"float32"}
    assert value_of(rough, frames) == pytest.approx(value_of(exact, frames), abs=0.03)
    assert (value_of(rough, frames) != value_of(exact, frames)) == has_bfloat16()


def test_normalised_layers_ignore_the_contrast_of_a_frame():
    frames = np.random.default_rng(0).integers(64, size=(4, 42, 42))
    policy = build(pixels(4, 42, 42), normalize_layers=True)
    assert value_of(policy, frames) == pytest.approx(value_of(policy, 4 * frames), rel=0.02)
    assert value_of(policy, frames) != pytest.approx(value_of(policy, frames[::-1]), rel=0.02)


def test_calibration_removes_the_background():
    policy = build(pixels(2, 16, 16))
    background = np.random.default_rng(0).integers(1, 255, (2, 16, 16), np.uint8)
    assert value_of(policy, background) != 0
    policy.calibrate(np.stack([background - 1, background + 1]))
    assert value_of(policy, background) == 0  # biases start at zero


class Unnamed(keras.layers.Layer):
    def __init__(self, space):
        super().__init__()
        self.layers = keras.Sequential([keras.layers.Dense(3), keras.layers.Dense(2)])

    def call(self, observations):
        return self.layers(observations)


def test_weights_have_the_same_names_however_many_layers_were_made_before():
    first, second = (shapes(build(gym.Box(-1, 1, (5,)), encoder=Unnamed)) for _ in range(2))
    assert first == second
    assert len(first) == 2 * 4 + 4


@pytest.mark.parametrize(
    ("space", "encoder", "complaint"),
    [
        (gym.Text(5), "auto", "unsupported observation space Text"),
        (gym.Dict({"a": gym.Sequence(gym.Discrete(2))}), "auto", "unsupported .* Sequence"),
        (gym.Dict({}), "auto", "unsupported observation space"),
        (gym.Box(0, 1, (4,)), "nature_cnn", "nature_cnn does not fit"),
        (NESTED, {"camera": "small_cnn"}, r"names \['camera'\]"),
        (gym.Box(0, 1, (4,)), "os:system", "must be a subclass of Layer"),
        (gym.Box(0, 1, (4,)), "no_such_module:Net", "cannot import no_such_module:Net"),
    ],
)
def test_what_cannot_be_built_is_named(space, encoder, complaint):
    with pytest.raises(InputError, match=complaint):
        build(space, encoder=encoder)


@pytest.mark.parametrize("space", [NESTED, gym.Box(np.float32([0, -np.inf]), np.float32([1, 2]))])
def test_spaces_survive_being_stored(space):
    assert spaces.from_data(yaml.safe_load(yaml.safe_dump(spaces.to_data(space)))) == space


def test_what_xla_cannot_compile_runs_as_a_graph():
    def needs_python(values):
        return [tf.numpy_function(np.negative, [values], tf.float32)]

    with logbook.TestHandler() as log:
        assert Compiled(needs_python, "auto")(np.float32([1, 2]))[0].tolist() == [-1, -2]
    assert "XLA cannot compile the network's PyFunc operation" in log.records[0].message
    with pytest.raises(tf.errors.InvalidArgumentError):
        Compiled(needs_python, "xla")(np.float32([1, 2]))
