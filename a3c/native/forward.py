"""Runs a network that is given as a table of operations.

Each environment has one row of numbers, `memory`, and an operation reads one range of the row and
writes another. So the kernel is compiled once, and serves every architecture.
"""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from a3c.kernels import in_place, inlined
from a3c.native.simd import (
    BLOCK_COLUMNS,
    NARROW,
    ROWS,
    WIDE,
    block_affine,
    narrow_affine,
    narrow_block_affine,
    wide_affine,
)

# The kinds of operation. The first four are dense layers, by their activation.
LINEAR, TANH, RELU, ELU, COPY, DIVIDE, STANDARDIZE, ONE_HOT, LSTM, GRU = range(10)
ADD, INSTRUMENTS = range(10, 12)

OPERATION = np.dtype(
    [
        ("kind", np.intp),
        ("source", np.intp),  # where its inputs begin in the row
        ("inputs", np.intp),
        ("target", np.intp),
        ("outputs", np.intp),
        ("weights", np.intp),  # where its weights begin
    ]
)

_ZERO, _HALF, _ONE, _TWO = map(np.float32, (0, 0.5, 1, 2))


def _lambert_fraction(terms: int) -> list[tuple[np.float32, ...]]:
    """Returns P and Q in tanh x = x / (1 + x² / (3 + ...)) = x P(x²) / Q(x²), for Horner's rule."""
    above, below = Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 0, -2):
        above, below = below, odd * below + Polynomial([0, 1]) * above
    return [tuple((part.coef[::-1] / below.coef[0]).astype(np.float32)) for part in (above, below)]


_P, _Q = _lambert_fraction(13)  # within 1e-6 of tanh
_SATURATED = np.float32(7.5)


@in_place
def forward(operations: np.ndarray, weights: np.ndarray, memory: np.ndarray) -> None:
    """Applies the operations in order to every row of the [B, width] `memory`."""
    for first in range(0, len(memory), ROWS):  # a few rows stay in the processor's cache
        rows = memory[first : first + ROWS]
        for operation in operations:
            _apply(operation, weights[operation.weights :], rows)


@inlined
def _apply(operation: Any, weights: np.ndarray, rows: np.ndarray) -> None:
    kind = operation.kind
    if kind <= ELU:
        _multiply(operation, weights, rows)
    for env in range(len(rows)):
        inputs, outputs = _operands(operation, rows[env])
        if kind <= ELU:
            _activate(kind, outputs)
        elif kind == LSTM:
            _lstm(inputs, outputs)
        elif kind == GRU:
            _gru(inputs, outputs)
        elif kind == INSTRUMENTS:
            _instrument_inputs(inputs, weights, outputs)
        else:
            _prepare(kind, inputs, weights, outputs)


@inlined
def _operands(operation: Any, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inputs = row[operation.source : operation.source + operation.inputs]
    return inputs, row[operation.target : operation.target + operation.outputs]


@inlined
def _multiply(operation: Any, matrix: np.ndarray, rows: np.ndarray) -> None:
    width = operation.outputs
    if len(rows) == ROWS:
        inputs, outputs = _operands(operation, rows[0])
        in_blocks = width - width % BLOCK_COLUMNS
        for column in range(0, in_blocks, BLOCK_COLUMNS):
            block_affine(inputs, matrix[column:], width, outputs[column:], rows.shape[1])
        for column in range(in_blocks, width, NARROW):
            narrow_block_affine(inputs, matrix[column:], width, outputs[column:], rows.shape[1])
        return
    in_wide_blocks = width - width % WIDE
    for env in range(len(rows)):  # Numba knows an indexed row to be contiguous
        inputs, outputs = _operands(operation, rows[env])
        for column in range(0, in_wide_blocks, WIDE):
            wide_affine(inputs, matrix[column:], width, outputs[column:], 0)
        for column in range(in_wide_blocks, width, NARROW):
            narrow_affine(inputs, matrix[column:], width, outputs[column:], 0)


@inlined
def _activate(kind: int, values: np.ndarray) -> None:
    if kind == TANH:
        for i in range(len(values)):
            values[i] = _tanh(values[i])
    elif kind == RELU:
        for i in range(len(values)):
            values[i] = _ZERO if values[i] < 0 else values[i]
    elif kind == ELU:
        for i in range(len(values)):
            half = _tanh(_HALF * values[i])  # e^x - 1 = 2 tanh(x/2) / (1 - tanh(x/2))
            values[i] = _TWO * half / (_ONE - half) if values[i] < 0 else values[i]


@inlined
def _prepare(kind: int, inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    size = len(outputs)
    if kind == COPY:
        for i in range(size):
            outputs[i] = inputs[i]
    elif kind == ADD:
        for i in range(size):
            outputs[i] += inputs[i]
    elif kind == DIVIDE:
        for i in range(size):
            outputs[i] = inputs[i] / weights[0]
    elif kind == STANDARDIZE:
        limit, means, deviations = weights[0], weights[1:], weights[1 + size :]
        for i in range(size):
            outputs[i] = _clip((inputs[i] - means[i]) / deviations[i], limit)
    else:
        for i in range(size):
            outputs[i] = inputs[0] == i


@inlined
def _instrument_inputs(inputs: np.ndarray, layout: np.ndarray, outputs: np.ndarray) -> None:
    """Computes a `TradingPolicy`'s inputs from the account and the market, for each instrument.

    `layout` has the number of instruments, the market's start, the columns of an instrument and
    the number of its summary's cells, and then the cells' rows, columns and scales.
    """
    count, market, width, cells = int(layout[0]), int(layout[1]), int(layout[2]), int(layout[3])
    size, stride, flags = 5 + cells, len(outputs) // count, inputs[market - count :]
    listed = _ONE if count == 1 else flags[:count].sum()
    for k in range(count):
        own, exposure = outputs[k * stride :], inputs[2 * k]
        own[0], own[1], own[2] = exposure > 0, exposure < 0, _tanh(exposure * listed)
        own[3], own[4] = _tanh(inputs[2 * k + 1]), inputs[2 * count]
        for cell in range(cells):
            place = market + int(layout[4 + cell]) * count * width + k * width
            own[5 + cell] = (
                inputs[place + int(layout[4 + cells + cell])] * layout[4 + 2 * cells + cell]
            )
    for i in range(size if count > 1 else 0):
        total = _ZERO
        for k in range(count):
            total += flags[k] * outputs[k * stride + i]
        for k in range(count):
            others = total - flags[k] * outputs[k * stride + i]
            outputs[k * stride + size + i] = others / max(listed - flags[k], _ONE)


@inlined
def _lstm(gates: np.ndarray, state: np.ndarray) -> None:
    """Updates [output, cell] from the input, forget, candidate and output gates."""
    size = len(state) // 2
    keep, new, show, cell = gates[size:], gates[2 * size :], gates[3 * size :], state[size:]
    for i in range(size):
        cell[i] = _sigmoid(keep[i]) * cell[i] + _sigmoid(gates[i]) * _tanh(new[i])
    for i in range(size):
        state[i] = _sigmoid(show[i]) * _tanh(cell[i])


@inlined
def _gru(gates: np.ndarray, state: np.ndarray) -> None:
    """Updates the state from the update and reset gates, and the candidate's two terms."""
    size = len(state)
    reset, from_input, from_state = gates[size:], gates[2 * size :], gates[3 * size :]
    for i in range(size):
        keep = _sigmoid(gates[i])
        new = _tanh(from_input[i] + _sigmoid(reset[i]) * from_state[i])
        state[i] = keep * state[i] + (_ONE - keep) * new


@inlined
def _tanh(x: np.float32) -> np.float32:
    """Approximates tanh by arithmetic that can be vectorised, as the C library's cannot."""
    x = _clip(x, _SATURATED)
    return x * _polynomial(_P, x * x) / _polynomial(_Q, x * x)


@inlined
def _polynomial(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    a, b, c, d, e, f, g = coefficients  # a loop here would keep the caller's from being vectorised
    return (((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + g


@inlined
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF + _HALF * _tanh(_HALF * x)


@inlined
def _clip(x: np.float32, limit: np.float32) -> np.float32:
    return limit if x > limit else -limit if x < -limit else x  # NaN stays NaN
