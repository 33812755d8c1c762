"""Translates the built-in networks into the operations that `forward` runs."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from a3c import spaces
from a3c.native import forward
from a3c.native.simd import NARROW
from a3c.networks import moments
from a3c.networks.compilation import aligned_zeros
from a3c.networks.encoders import DenseEncoder, NestedEncoder, SequenceEncoder
from a3c.networks.policy import Policy
from a3c.spaces import Nest

if TYPE_CHECKING:
    from a3c.networks.trading import TradingPolicy

_ACTIVATIONS = {
    "linear": forward.LINEAR,
    "tanh": forward.TANH,
    "relu": forward.RELU,
    "elu": forward.ELU,
}


def can_translate(policy: Policy, *, needs_values: bool = True) -> bool:
    """Says whether a policy is ours for trading, or has only our dense, sequence and RNN layers."""
    form = vars(type(policy)).get("native_form")  # not inherited: a subclass may compute anything
    if form == "torsos" or (form == "actor" and not needs_values):
        return all(_is_known(torso.encoder) for torso in policy.torsos)
    return form == "instruments"


def _is_known(encoder: Any) -> bool:
    if type(encoder) is NestedEncoder:
        return all(map(_is_known, encoder.encoders))
    return type(encoder) in (DenseEncoder, SequenceEncoder)


class Span(NamedTuple):
    """Locates some numbers in an environment's row of memory."""

    start: int
    size: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    def part(self, offset: int, size: int) -> "Span":
        return Span(self.start + offset, size)


class Program:
    """Holds a policy's operations, and where its inputs and outputs lie in a row of memory.

    The row must start as zeros, since the padding of convolutions is never written. Without
    `needs_values`, a separate value network is left out, and the value stays zero.
    """

    def __init__(self, policy: Policy, *, needs_values: bool) -> None:
        self.width = self.num_products = 0  # for each environment
        self._operations: list[tuple[int, ...]] = []
        self._readers: list[tuple[int, tuple[int, ...], Callable[[], Any]]] = []
        self._num_weights = 0

        leaves = spaces.leaves(policy.observation_space)
        self.observations = [self._allocate(math.prod(leaf.shape)) for leaf in leaves]
        self.state = self._allocate(policy.state_size)
        if policy.native_form == "instruments":
            self.logits, self.value = self._trade(policy)
        else:
            self.logits, self.value = self._act_and_criticise(policy, needs_values)
        self.log_stds = slice(0)
        if policy.log_std is not None:
            count = int(policy.actions.is_continuous.sum())
            start = self._add_weights((count,), policy.log_std.numpy)
            self.log_stds = slice(start, start + count)
        self.operations = np.array(self._operations, forward.OPERATION)
        self.weights = aligned_zeros(self._num_weights)  # to which the operations refer
        self._views = [(_view(self.weights, at, shape), read) for at, shape, read in self._readers]

    def copy_weights(self) -> None:
        """Copies the policy's current weights into `weights`."""
        for view, read in self._views:
            view[...] = read()

    def _trade(self, policy: Any) -> tuple[Span, Span]:
        """Gives each instrument its inputs and then its hidden units, which one layer reads."""
        (account, market), count = self.observations, policy.count
        size = (policy.linear.shape[0] - 1) // (1 if count > 1 else 2)  # one has no context
        units, options = _round_up(2 * policy.hidden.shape[1]), policy.linear.shape[1]
        cells = len(policy.cells[0])
        layout = np.hstack([count, account.size, policy.width, cells, *policy.cells], dtype="f4")
        rows, place = (
            self._allocate(count * (size + units)),
            self._add_weights(layout.shape, lambda: layout),
        )
        self._add(
            forward.INSTRUMENTS, account._replace(size=account.size + market.size), rows, place
        )

        hidden = 2 * policy.hidden.shape[1]
        first = self._add_weights((1 + size, hidden), lambda: _trading_layers(policy, size)[0])
        outputs = self._allocate(_round_up(options + 1))
        second = self._add_weights(
            (1 + size + hidden, options + 1),
            lambda: _trading_layers(policy, size)[1],
            1 + size + units,
        )
        logits, value = self._allocate(count * options), self._allocate(1)
        for k in range(count):
            row = rows.part(k * (size + units), size + units)
            self._add(forward.RELU, row.part(0, size), row.part(size, units), first)
            self._add(forward.LINEAR, row, outputs, second)
            self._add(forward.COPY, outputs.part(0, options), logits.part(k * options, options))
            self._add(forward.ADD if k else forward.COPY, outputs.part(options, 1), value)
        return logits, value

    def _act_and_criticise(self, policy: Any, needs_values: bool) -> tuple[Span, Span]:
        leaves = spaces.leaves(policy.observation_space)
        floats = [
            self._as_floats(leaf, span, policy.normalizer.moments_of(place))
            for place, (leaf, span) in enumerate(zip(leaves, self.observations, strict=True))
        ]
        nested, features = spaces.nest(policy.observation_space, floats), []
        for index, torso in enumerate(policy.torsos if needs_values else policy.torsos[:1]):
            encoded = self._encode(torso.encoder, torso.space, torso.select(nested))
            state = self.state.part(index * torso.state_size, torso.state_size)
            features.append(self._recur(torso.core.cell, encoded, state) if torso.core else encoded)
        logits = self._dense(policy.logits_head, features[0])
        value = self._dense(policy.value_head, features[-1]) if needs_values else self._allocate(1)
        return logits, value

    def _as_floats(self, space: Any, given: Span, statistics: moments.Moments | None) -> Span:
        if isinstance(space, Discrete | MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist()
            encoded, offset = self._allocate(sum(sizes)), 0
            for index, size in enumerate(sizes):
                self._add(forward.ONE_HOT, given.part(index, 1), encoded.part(offset, size))
                offset += size
            return encoded
        if statistics:
            kind, size = forward.STANDARDIZE, 1 + 2 * given.size
            weights = self._add_weights(
                (size,), lambda: np.concatenate([[moments.LIMIT], *statistics.current_scale()])
            )
        elif space.dtype == np.uint8:
            kind = forward.DIVIDE
            weights = self._add_weights((1,), lambda: max(1.0, float(space.high.max())))
        else:
            return given
        return self._add(kind, given, self._allocate(given.size), weights)

    def _encode(self, encoder: Any, space: Any, floats: Nest) -> Span:
        if type(encoder) is NestedEncoder:
            pairs = zip(spaces.parts(space).items(), encoder.encoders, strict=True)
            parts = [self._encode(inner, part, floats[key]) for (key, part), inner in pairs]
            return self._dense(encoder.mixer, self._join(parts))
        if type(encoder) is SequenceEncoder:
            for layer in encoder.convolutions:
                floats = self._convolve(layer, floats)
            return self._dense(encoder.dense, floats)
        if spaces.parts(space):
            floats = self._join(_spans_in(floats))
        for layer in encoder.hidden:
            floats = self._dense(layer, floats)
        return floats

    def _convolve(self, layer: Any, rows: Span) -> Span:
        """Applies the same dense layer to each window of the padded rows."""
        (window, channels, filters), (stride,) = layer.kernel.shape, layer.strides
        assert filters % NARROW == 0  # or the windows' outputs would not be adjacent
        padding = SequenceEncoder.padding(rows.size // channels) * channels
        padded = self._allocate(padding + rows.size)
        self._add(forward.COPY, rows, padded.part(padding, rows.size))
        offsets = range(0, padded.size - window * channels + 1, stride * channels)
        weights, result = self._add_layer(layer), self._allocate(len(offsets) * filters)
        for index, offset in enumerate(offsets):
            inputs = padded.part(offset, window * channels)
            self._add(_activation(layer), inputs, result.part(index * filters, filters), weights)
        return result

    def _recur(self, cell: Any, features: Span, state: Span) -> Span:
        """Computes a cell's four gates in one dense layer over its input and its last output."""
        output = state.part(0, cell.units)
        kind, read = (forward.GRU, _gru_matrix) if state == output else (forward.LSTM, _lstm_matrix)
        inputs, gates = self._join([features, output]), self._allocate(_round_up(4 * cell.units))
        weights = self._add_weights((1 + inputs.size, 4 * cell.units), lambda: read(cell))
        self._add(kind, self._add(forward.LINEAR, inputs, gates, weights), state)
        return output

    def _dense(self, layer: Any, inputs: Span) -> Span:
        outputs = self._allocate(_round_up(layer.units))
        self._add(_activation(layer), inputs, outputs, self._add_layer(layer))
        return outputs.part(0, layer.units)

    def _join(self, parts: list[Span]) -> Span:
        start = self.width
        for part in parts:
            self._add(forward.COPY, part, self._allocate(part.size))
        return Span(start, self.width - start)

    def _add_layer(self, layer: Any) -> int:
        """Adds a matrix whose first row is the biases."""
        *inputs, units = layer.kernel.shape
        start = self._add_weights((units,), layer.bias.numpy)
        self._add_weights((*inputs, units), layer.kernel.numpy)
        return start

    def _add_weights(self, shape: tuple[int, ...], read: Callable[[], Any], rows: int = 0) -> int:
        """Makes room for an array, and for at least `rows` rows. Returns where it begins."""
        start = self._num_weights
        self._readers.append((start, shape, read))
        self._num_weights += max(rows, math.prod(shape[:-1])) * _round_up(shape[-1])
        return start

    def _add(self, kind: int, inputs: Span, outputs: Span, weights: int = 0) -> Span:
        self._operations.append((kind, *inputs, *outputs, weights))
        if kind in _ACTIVATIONS.values():
            self.num_products += inputs.size * outputs.size
        return outputs

    def _allocate(self, size: int) -> Span:
        self.width += size
        return Span(self.width - size, size)


def _spans_in(nested: Nest) -> list[Span]:
    if isinstance(nested, Span):
        return [nested]
    parts = nested.values() if isinstance(nested, dict) else nested
    return [span for part in parts for span in _spans_in(part)]


def _trading_layers(policy: "TradingPolicy", size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrix of both hidden layers, and that of the logits and a share of the value."""
    *hidden, linear = (layer.numpy()[: 1 + size] for layer in policy.input_layers)
    logits, value, units = policy.logits_head, policy.value_head, policy.hidden.shape[1]
    second = np.zeros((1 + size + 2 * units, linear.shape[1] + 1), np.float32)
    second[: 1 + size + units, :-1] = np.vstack([linear, logits.kernel.numpy()])
    second[0] += np.append(logits.bias.numpy(), value.bias.numpy() / policy.count)
    second[-units:, -1:] = value.kernel.numpy() / policy.count
    return np.hstack(hidden), second


def _lstm_matrix(cell: Any) -> np.ndarray:
    return np.vstack([part.numpy() for part in (cell.bias, cell.kernel, cell.recurrent_kernel)])


def _gru_matrix(cell: Any) -> np.ndarray:
    """Keeps the candidate's terms from the input and the state apart, as the reset gate needs."""

    def of_input(rows: np.ndarray) -> np.ndarray:
        return np.hstack([rows, np.zeros_like(rows[:, : cell.units])])

    def of_state(rows: np.ndarray) -> np.ndarray:
        gates, candidate = np.split(rows, [2 * cell.units], axis=1)
        return np.hstack([gates, np.zeros_like(candidate), candidate])

    biases, kernels = cell.bias.numpy(), (cell.kernel.numpy(), cell.recurrent_kernel.numpy())
    bias = of_input(biases[:1]) + of_state(biases[1:])
    return np.vstack([bias, of_input(kernels[0]), of_state(kernels[1])])


def _view(weights: np.ndarray, start: int, shape: tuple[int, ...]) -> np.ndarray:
    """Returns an array's place, in which every row is padded to a whole number of blocks."""
    padded = *shape[:-1], _round_up(shape[-1])
    return weights[start : start + math.prod(padded)].reshape(padded)[..., : shape[-1]]


def _activation(layer: Any) -> int:
    return _ACTIVATIONS[layer.activation.__name__]


def _round_up(size: int) -> int:
    return size + -size % NARROW
