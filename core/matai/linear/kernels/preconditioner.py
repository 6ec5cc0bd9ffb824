"""Approximations of an objective's inverse Hessian: a diagonal, or a Cholesky factor."""

import math

from matai.base.arrays import Floats, Longs
from matai.jit import Struct, helper, inlined, offset_pointer
from matai.jit.vectors import broadcast4, load_vector4, store_vector
from matai.linear.kernels.objective import MULTINOMIAL_LOSS, SQUARED_LOSS, Objective
from matai.linear.kernels.rows import RowMatrix
from matai.linear.kernels.vector_math import add_scaled, compute_dot, fill_zeros, sum_lanes

# The rows that the Hessian omits have at most this total curvature, relative to the penalty.
MAX_OMITTED_CURVATURE = 0.1
# The diagonal is increased by this fraction, since collinear columns leave only rounding error.
JITTER = 1e-14
# Rows are added to the Hessian in groups of this many, which stay in the CPU cache.
MAX_PENDING_ROWS = 64


class Preconditioner(Struct):
    """The Hessian is indexed by output and then by column. It is that of the unshifted rows."""

    is_factored: bool
    # By column and class, as for the coefficients: the mean of the column weighted by the class's
    # curvature, and the inverse of the Hessian's diagonal after centring on that mean.
    means: Floats
    inverse_diagonal: Floats
    # The lower triangle of the Hessian, and then of its factor with each diagonal element inverted.
    factor: Floats
    factor_stride: int
    # Buffers for the Hessian of one pair of outputs, and for one vector.
    block: Floats
    block_stride: int
    vector: Floats
    # A multinomial's probabilities as `[output, row]`, so that each block reads them in order.
    probabilities: Floats
    # Rows that have yet to be added to `block`: their indices, first entries and curvatures.
    pending_rows: Longs
    pending_starts: Longs
    pending_curvatures: Floats


@inlined
def _get_omission_threshold(objective: Objective) -> float:
    if objective.loss == SQUARED_LOSS:
        return 0.0
    return MAX_OMITTED_CURVATURE * min(objective.l2, 1.0) / objective.matrix.row_count


@helper
def compute_diagonal(objective: Objective, preconditioner: Preconditioner) -> None:
    """Set `means` and `inverse_diagonal` from the last evaluation of `objective`."""
    matrix = objective.matrix
    stride = objective.stride
    is_multinomial = objective.loss == MULTINOMIAL_LOSS
    class_count = objective.output_count + is_multinomial
    sums = preconditioner.means
    squares = preconditioner.inverse_diagonal
    totals = offset_pointer(squares, matrix.column_count * stride)
    fill_zeros(sums, (matrix.column_count + 1) * stride)
    fill_zeros(squares, (matrix.column_count + 1) * stride)
    threshold = _get_omission_threshold(objective)
    for row in range(matrix.row_count):
        for output in range(class_count):
            curvature = objective.curvatures[row * stride + output]
            if is_multinomial:
                curvature *= objective.weights[row] * (1 - curvature)
            totals[output] += curvature
            if curvature > threshold:
                for entry in range(matrix.starts[row], matrix.ends[row]):
                    index = matrix.column_indices[entry] * stride + output
                    value = matrix.values[entry]
                    sums[index] += curvature * value
                    squares[index] += curvature * value * value
    for output in range(class_count):
        inverse_total = 1 / (totals[output] + objective.intercept_l2 + 1e-100)
        totals[output] = inverse_total
        for column in range(matrix.column_count):
            index = column * stride + output
            mean = sums[index] * inverse_total
            squares[index] = 1 / (abs(squares[index] - sums[index] * mean) + objective.l2)
            sums[index] = mean + matrix.shifts[column]


@inlined
def _add_dense_products(matrix: RowMatrix, preconditioner: Preconditioner, count: int) -> None:
    """Add the outer products of `count` pending rows' dense columns to `block`, in 4 x 4 tiles."""
    values = matrix.values
    starts = preconditioner.pending_starts
    curvatures = preconditioner.pending_curvatures
    stride = preconditioner.block_stride
    intercepts = offset_pointer(preconditioner.block, matrix.column_count * stride)
    for column in range(0, matrix.dense_count, 4):
        for other in range(0, column + 4, 4):
            first = second = third = fourth = total = broadcast4(0.0)
            for index in range(count):
                factors = offset_pointer(values, starts[index] + column)
                scaled = load_vector4(values, starts[index] + other) * curvatures[index]
                first += scaled * factors[0]
                second += scaled * factors[1]
                third += scaled * factors[2]
                fourth += scaled * factors[3]
                total += scaled
            tile = offset_pointer(preconditioner.block, column * stride + other)
            store_vector(tile, 0, load_vector4(tile, 0) + first)
            store_vector(tile, stride, load_vector4(tile, stride) + second)
            store_vector(tile, 2 * stride, load_vector4(tile, 2 * stride) + third)
            store_vector(tile, 3 * stride, load_vector4(tile, 3 * stride) + fourth)
            if other == column:
                store_vector(intercepts, other, load_vector4(intercepts, other) + total)


@inlined
def _add_sparse_products(
    matrix: RowMatrix, row: int, curvature: float, block: Floats, stride: int
) -> None:
    """Add `curvature` times the outer product of `row` to `block`, less its dense part."""
    start = matrix.starts[row]
    values = offset_pointer(matrix.values, start)
    column_indices = offset_pointer(matrix.column_indices, start)
    intercepts = offset_pointer(block, matrix.column_count * stride)
    dense_count = matrix.dense_count
    for entry in range(dense_count, matrix.ends[row] - start):
        factor = curvature * values[entry]
        intercepts[column_indices[entry]] += factor
        target = offset_pointer(block, column_indices[entry] * stride)
        add_scaled(target, values, factor, dense_count)
        other = dense_count
        while other <= entry:
            target[column_indices[other]] += factor * values[other]
            other += 1


@helper
def _add_pending_rows(matrix: RowMatrix, preconditioner: Preconditioner, count: int) -> float:
    """Add `count` pending rows to `block`, and return their total curvature."""
    total = 0.0
    for index in range(count):
        row = preconditioner.pending_rows[index]
        curvature = preconditioner.pending_curvatures[index]
        preconditioner.pending_starts[index] = matrix.starts[row]
        _add_sparse_products(
            matrix, row, curvature, preconditioner.block, preconditioner.block_stride
        )
        total += curvature
    _add_dense_products(matrix, preconditioner, count)
    return total


@helper
def _compute_block(
    objective: Objective, preconditioner: Preconditioner, first: int, second: int
) -> None:
    """Write the lower triangle of the Hessian for the outputs `first` and `second` to `block`."""
    matrix = objective.matrix
    column_count = matrix.column_count
    block = preconditioner.block
    stride = preconditioner.block_stride
    fill_zeros(block, stride * stride)
    is_diagonal = first == second
    threshold = _get_omission_threshold(objective)
    row_count = matrix.row_count
    is_multinomial = objective.loss == MULTINOMIAL_LOSS
    first_factors = objective.curvatures
    if is_multinomial:
        first_factors = offset_pointer(preconditioner.probabilities, first * row_count)
    second_factors = offset_pointer(preconditioner.probabilities, second * row_count)
    weights = objective.weights
    pending_rows = preconditioner.pending_rows
    pending_curvatures = preconditioner.pending_curvatures
    total = 0.0
    diagonal_total = 0.0
    count = 0
    for row in range(row_count):
        curvature = first_factors[row]
        if is_multinomial:
            curvature *= weights[row] * (is_diagonal - second_factors[row])
        diagonal_total += curvature
        pending_rows[count] = row
        pending_curvatures[count] = curvature
        count += abs(curvature) > threshold
        if count == MAX_PENDING_ROWS:
            total += _add_pending_rows(matrix, preconditioner, count)
            count = 0
    total += _add_pending_rows(matrix, preconditioner, count)
    if is_diagonal:
        total = diagonal_total
    block[column_count * stride + column_count] = total + objective.intercept_l2
    coupling = 1 / (objective.output_count + 1) if objective.loss == MULTINOMIAL_LOSS else 0.0
    for column in range(column_count):
        block[column * stride + column] += objective.l2 * (is_diagonal - coupling)
        # The penalised intercept is that of the shifted rows.
        factor = objective.intercept_l2 * matrix.shifts[column]
        if factor != 0:
            block[column_count * stride + column] -= factor
            for other in range(column + 1):
                block[column * stride + other] += factor * matrix.shifts[other]


@helper
def factor_hessian(objective: Objective, preconditioner: Preconditioner) -> None:
    """Set `factor` from the last evaluation of `objective`, unless the fit is cancelled."""
    size = objective.matrix.column_count + 1
    factor = preconditioner.factor
    stride = preconditioner.factor_stride
    dimension = size * objective.output_count
    fill_zeros(factor, dimension * stride)
    if objective.loss == MULTINOMIAL_LOSS:
        row_count = objective.matrix.row_count
        for row in range(row_count):
            for output in range(objective.output_count):
                probability = objective.curvatures[row * objective.stride + output]
                preconditioner.probabilities[output * row_count + row] = probability
    for first in range(objective.output_count):
        for second in range(first + 1):
            if objective.cancel_flag[0]:
                return
            _compute_block(objective, preconditioner, first, second)
            target = offset_pointer(factor, (first * stride + second) * size)
            for column in range(size):
                for other in range(column + 1):
                    value = preconditioner.block[column * preconditioner.block_stride + other]
                    target[column * stride + other] = value
                    if first != second:
                        target[other * stride + column] = value
    pivot_row = preconditioner.vector
    fill_zeros(pivot_row, stride)
    for column in range(dimension):
        for index in range(column):
            pivot_row[index] = factor[column * stride + index]
        diagonal = factor[column * stride + column] * (1 + JITTER) + 1e-300
        pivot = diagonal - compute_dot(pivot_row, pivot_row, column)
        # A pivot that is lost to rounding is replaced, which damps steps in its direction.
        inverse = 1 / math.sqrt(pivot if pivot > JITTER / 4 * diagonal else diagonal)
        factor[column * stride + column] = inverse
        for row in range(column + 1, dimension):
            target = offset_pointer(factor, row * stride)
            target[column] = (target[column] - compute_dot(target, pivot_row, column)) * inverse
    preconditioner.is_factored = True


@helper
def _solve_factored(objective: Objective, preconditioner: Preconditioner, vector: Floats) -> None:
    column_count = objective.matrix.column_count
    shifts = objective.matrix.shifts
    stride = objective.stride
    solution = preconditioner.vector
    fill_zeros(solution, preconditioner.factor_stride)
    index = 0
    for output in range(objective.output_count):
        intercept = vector[column_count * stride + output]
        for column in range(column_count + 1):
            value = vector[column * stride + output]
            if column < column_count:
                value -= shifts[column] * intercept
            row = offset_pointer(preconditioner.factor, index * preconditioner.factor_stride)
            solution[index] = (value - compute_dot(row, solution, index)) * row[index]
            index += 1
    for output in range(objective.output_count - 1, -1, -1):
        for column in range(column_count, -1, -1):
            index -= 1
            row = offset_pointer(preconditioner.factor, index * preconditioner.factor_stride)
            value = solution[index] * row[index]
            add_scaled(solution, row, -value, index)
            vector[column * stride + output] = value
            if column < column_count:
                vector[column_count * stride + output] -= shifts[column] * value


@helper
def apply_preconditioner(
    objective: Objective, preconditioner: Preconditioner, vector: Floats
) -> None:
    """Multiply `vector`, which has the layout of the coefficients, by the inverse Hessian."""
    if preconditioner.is_factored:
        _solve_factored(objective, preconditioner, vector)
        return
    column_count = objective.matrix.column_count
    means = preconditioner.means
    inverses = preconditioner.inverse_diagonal
    stride = objective.stride
    intercepts = offset_pointer(vector, column_count * stride)
    if stride == 1:
        step = intercepts[0] * inverses[column_count]
        for column in range(column_count):
            vector[column] = (vector[column] - means[column] * intercepts[0]) * inverses[column]
            step -= means[column] * vector[column]
        intercepts[0] = step
        return
    # The diagonal is that of all classes. The reference class's gradient is minus the others' sum,
    # and its step is subtracted from theirs.
    reference = objective.output_count
    for column in range(column_count + 1):
        total = broadcast4(0.0)
        for index in range(column * stride, (column + 1) * stride, 4):
            total += load_vector4(vector, index)
        vector[column * stride + reference] = -sum_lanes(total)
    for output in range(0, stride, 4):
        gradients = load_vector4(intercepts, output)
        steps = gradients * load_vector4(inverses, column_count * stride + output)
        for index in range(output, column_count * stride, stride):
            centres = load_vector4(means, index)
            values = (load_vector4(vector, index) - centres * gradients) * load_vector4(
                inverses, index
            )
            store_vector(vector, index, values)
            steps -= centres * values
        store_vector(intercepts, output, steps)
    for column in range(column_count + 1):
        start = column * stride
        step = vector[start + reference]
        for index in range(start, start + reference + 1):
            vector[index] -= step
