"""Kernel values between one row and a block of rows."""

from matai import Floats
from matai.helpers.linear_kernels import RowMatrix, multiply_row_by_block, vector_exp
from matai.kernels import Struct, helper, inlined, load_vector4, select_if_less, store_vector

BLOCK_SIZE = 16
LINEAR = 0
GAUSSIAN = 1


class KernelFunction(Struct):
    """A kernel on the rows of `matrix`, without its shifts.

    Both kernels allow that: distances do not change, and a linear model's bias absorbs a shift.
    """

    matrix: RowMatrix
    kind: int
    gamma: float
    # By row. A linear kernel does not use them.
    squared_norms: Floats
    # The loaded rows as `[column, lane]`, their squared norms, and their latest kernel values.
    block: Floats
    block_norms: Floats
    values: Floats


@helper
def compute_squared_norms(function: KernelFunction) -> None:
    """Set `squared_norms`."""
    matrix = function.matrix
    for row in range(matrix.row_count):
        total = 0.0
        for entry in range(matrix.starts[row], matrix.ends[row]):
            total += matrix.values[entry] * matrix.values[entry]
        function.squared_norms[row] = total


@helper
def load_lane(function: KernelFunction, lane: int, row: int) -> None:
    """Copy `row` into the empty `lane` of the block."""
    matrix = function.matrix
    for entry in range(matrix.starts[row], matrix.ends[row]):
        function.block[matrix.column_indices[entry] * BLOCK_SIZE + lane] += matrix.values[entry]
    function.block_norms[lane] = function.squared_norms[row]


@helper
def clear_lane(function: KernelFunction, lane: int, row: int) -> None:
    """Empty the `lane` that holds `row`."""
    matrix = function.matrix
    for entry in range(matrix.starts[row], matrix.ends[row]):
        function.block[matrix.column_indices[entry] * BLOCK_SIZE + lane] = 0.0


@inlined
def evaluate_kernel(function: KernelFunction, row: int) -> None:
    """Set `values` to the kernel of `row` with each lane of the block."""
    values = function.values
    multiply_row_by_block(function.matrix, row, function.block, BLOCK_SIZE, values, BLOCK_SIZE // 4)
    if function.kind == GAUSSIAN:
        for lane in range(0, BLOCK_SIZE, 4):
            norms = load_vector4(function.block_norms, lane) + function.squared_norms[row]
            exponents = (load_vector4(values, lane) * 2.0 - norms) * function.gamma
            store_vector(values, lane, vector_exp(select_if_less(exponents, 0.0, exponents, 0.0)))
