"""Multiplies a vector by a matrix in vector registers, which Numba's own loops do not manage."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

NARROW, WIDE = 16, 64  # the numbers of columns that one product can have


def _affine(columns: int) -> Any:
    """Returns `affine(inputs, matrix, stride, outputs)`, which fills the first `columns` outputs.

    The arrays are contiguous float32. The flat `matrix` has `stride` numbers to a row: the
    biases, and then a row for each input. LLVM splits the sums over as many registers as it needs.
    """
    vector = ir.VectorType(ir.FloatType(), columns)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), columns), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, matrix, outputs = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 1, 3)
        )

        def load(row: Any) -> Any:
            address = builder.bitcast(row, vector.as_pointer())
            return builder.load(address, typ=vector, align=4)

        sums, stride = cgutils.alloca_once_value(builder, load(matrix.data)), arguments[2]
        rows = builder.gep(matrix.data, [stride])
        with cgutils.for_range(builder, inputs.nitems) as loop:
            value = builder.load(builder.gep(inputs.data, [loop.index]))
            one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            row = load(builder.gep(rows, [builder.mul(loop.index, stride)]))
            term = builder.fmul(
                builder.shuffle_vector(one, one, first_lane), row, flags=["contract"]
            )
            builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
        builder.store(builder.load(sums), builder.bitcast(outputs.data, vector.as_pointer()), 4)

    @intrinsic
    def affine(_: Any, inputs: Any, matrix: Any, stride: Any, outputs: Any) -> Any:
        return types.void(inputs, matrix, types.intp, outputs), generate

    return affine


narrow_affine, wide_affine = _affine(NARROW), _affine(WIDE)
