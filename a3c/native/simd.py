"""Multiplies vectors by a matrix in vector registers, which Numba's own loops do not manage."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

NARROW, WIDE = 16, 64  # the numbers of columns that one row's product can have
# A block of rows shares each load of the matrix, and its sums fill half of the vector registers.
ROWS, BLOCK_COLUMNS = (8, 32) if "+avx512f" in get_host_cpu_features() else (4, NARROW)


def _affine(rows: int, columns: int) -> Any:
    """Returns `affine(inputs, matrix, stride, outputs, row_stride)`, which fills `columns` outputs.

    The arrays are contiguous float32. The flat `matrix` has `stride` numbers to a row: the
    biases, and then a row for each input. `inputs` and `outputs` are the first of `rows` such
    arrays, each `row_stride` numbers after the last.
    """
    vector = ir.VectorType(ir.FloatType(), columns)  # LLVM splits it over several registers
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), columns), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, matrix, outputs = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 1, 3)
        )
        stride, row_stride = arguments[2], arguments[4]
        offsets = [builder.mul(row_stride, row_stride.type(row)) for row in range(rows)]

        def as_vector(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        biases = builder.load(as_vector(matrix, stride.type(0)), typ=vector, align=4)
        sums = [cgutils.alloca_once_value(builder, biases) for _ in offsets]
        with cgutils.for_range(builder, inputs.nitems) as loop:
            start = builder.add(stride, builder.mul(loop.index, stride))
            weights = builder.load(as_vector(matrix, start), typ=vector, align=4)
            for total, offset in zip(sums, offsets, strict=True):
                value = builder.load(builder.gep(inputs.data, [builder.add(offset, loop.index)]))
                one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
                repeated = builder.shuffle_vector(one, one, first_lane)
                term = builder.fmul(repeated, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for total, offset in zip(sums, offsets, strict=True):
            builder.store(builder.load(total), as_vector(outputs, offset), 4)

    @intrinsic
    def affine(_: Any, inputs: Any, matrix: Any, stride: Any, outputs: Any, row_stride: Any) -> Any:
        return types.void(inputs, matrix, types.intp, outputs, types.intp), generate

    return affine


narrow_affine, wide_affine = _affine(1, NARROW), _affine(1, WIDE)
block_affine, narrow_block_affine = _affine(ROWS, BLOCK_COLUMNS), _affine(ROWS, NARROW)
