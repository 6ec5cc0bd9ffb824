"""The design matrix as the solvers read it: sparse rows, and their products with vectors."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, helper, inlined, kernel, offset_pointer
from matai.jit.vectors import broadcast4, load_vector4, store_vector
from matai.linear.kernels.vector_math import add_scaled, compute_dot, fill_zeros


class RowMatrix(Struct):
    """A design matrix as the sum of sparse rows and `shifts`, which every row shares.

    Row `i` has the entries from `starts[i]` to `ends[i]`. The first `dense_count`, a multiple of 4,
    are the leading columns in order, padded with zeros in column 0. The rest ascend by column.
    """

    values: Floats
    column_indices: Ints
    starts: Longs
    ends: Longs
    shifts: Floats
    row_count: int
    column_count: int
    dense_count: int


@inlined
def multiply_row(matrix: RowMatrix, row: int, vector: Floats) -> float:
    """Return the dot product of the entries of `row` with `vector`, which is padded to 4."""
    values = matrix.values
    column_indices = matrix.column_indices
    entry = matrix.starts[row]
    total = 0.0
    if matrix.dense_count:
        total = compute_dot(offset_pointer(values, entry), vector, matrix.dense_count)
        entry += matrix.dense_count
    end = matrix.ends[row]
    while entry < end:
        total += values[entry] * vector[column_indices[entry]]
        entry += 1
    return total


@inlined
def add_row(matrix: RowMatrix, row: int, factor: float, vector: Floats) -> None:
    """Add `factor` times the entries of `row` to `vector`, which is padded to 4."""
    values = matrix.values
    column_indices = matrix.column_indices
    entry = matrix.starts[row]
    end = matrix.ends[row]
    add_scaled(vector, offset_pointer(values, entry), factor, matrix.dense_count)
    entry += matrix.dense_count
    while entry < end:
        vector[column_indices[entry]] += factor * values[entry]
        entry += 1


@inlined
def multiply_row_by_block(
    matrix: RowMatrix, row: int, block: Floats, stride: int, products: Floats, vector_count: int
) -> None:
    """Write to `products` the entries of `row` times `block[column, :4 * vector_count]`.

    `stride` is the length of a row of `block`, and `vector_count` is a constant from 1 to 4.
    """
    values = matrix.values
    column_indices = matrix.column_indices
    first = second = third = fourth = broadcast4(0.0)
    entry = matrix.starts[row]
    end = matrix.ends[row]
    while entry < end:
        value = values[entry]
        offset = column_indices[entry] * stride
        first += load_vector4(block, offset) * value
        if vector_count > 1:
            second += load_vector4(block, offset + 4) * value
        if vector_count > 2:
            third += load_vector4(block, offset + 8) * value
        if vector_count > 3:
            fourth += load_vector4(block, offset + 12) * value
        entry += 1
    store_vector(products, 0, first)
    if vector_count > 1:
        store_vector(products, 4, second)
    if vector_count > 2:
        store_vector(products, 8, third)
    if vector_count > 3:
        store_vector(products, 12, fourth)


@helper
def multiply_matrix(matrix: RowMatrix, coefficients: Floats, stride: int, scores: Floats) -> None:
    """Write `scores[row, output]` of `coefficients[column, output]`, whose last row is intercepts.

    `stride` is the number of outputs: 1 or a multiple of 4.
    """
    intercepts = offset_pointer(coefficients, matrix.column_count * stride)
    if stride == 1:
        constant = intercepts[0]
        for column in range(matrix.column_count):
            constant += matrix.shifts[column] * coefficients[column]
        for row in range(matrix.row_count):
            scores[row] = constant + multiply_row(matrix, row, coefficients)
        return
    for row in range(matrix.row_count):
        output = 0
        while output < stride:
            block = offset_pointer(coefficients, output)
            products = offset_pointer(scores, row * stride + output)
            vector_count = min((stride - output) >> 2, 4)
            multiply_row_by_block(matrix, row, block, stride, products, vector_count)
            output += 16
    for output in range(0, stride, 4):
        constants = load_vector4(intercepts, output)
        for column in range(matrix.column_count):
            constants += (
                load_vector4(coefficients, column * stride + output) * matrix.shifts[column]
            )
        for row in range(matrix.row_count):
            index = row * stride + output
            store_vector(scores, index, load_vector4(scores, index) + constants)


@helper
def multiply_transposed(matrix: RowMatrix, factors: Floats, stride: int, sums: Floats) -> None:
    """Write `sums[column, output]` of the rows times `factors[row, output]`.

    The last row of `sums` is for a column of ones. `stride` is 1 or a multiple of 4.
    """
    fill_zeros(sums, (matrix.column_count + 1) * stride)
    totals = offset_pointer(sums, matrix.column_count * stride)
    if stride == 1:
        total = 0.0
        for row in range(matrix.row_count):
            if factors[row] != 0:
                add_row(matrix, row, factors[row], sums)
                total += factors[row]
        totals[0] = total
        for column in range(matrix.column_count):
            sums[column] += total * matrix.shifts[column]
        return
    values = matrix.values
    column_indices = matrix.column_indices
    for row in range(matrix.row_count):
        end = matrix.ends[row]
        output = 0
        add_scaled(totals, offset_pointer(factors, row * stride), 1.0, stride)
        while output < stride:
            has_second = output + 4 < stride
            first = load_vector4(factors, row * stride + output)
            second = load_vector4(factors, row * stride + output + 4 * has_second)
            entry = matrix.starts[row]
            while entry < end:
                value = values[entry]
                index = column_indices[entry] * stride + output
                store_vector(sums, index, load_vector4(sums, index) + first * value)
                if has_second:
                    store_vector(sums, index + 4, load_vector4(sums, index + 4) + second * value)
                entry += 1
            output += 8
    for column in range(matrix.column_count):
        add_scaled(offset_pointer(sums, column * stride), totals, matrix.shifts[column], stride)


@kernel
def average_rows(matrix: RowMatrix, weights: Floats, means: Floats) -> None:
    """Write the column means of `matrix` under `weights` to `means`, which is padded to 4."""
    total = 0.0
    for row in range(matrix.row_count):
        total += weights[row]
    fill_zeros(means, matrix.dense_count)
    for column in range(matrix.column_count):
        means[column] = matrix.shifts[column]
    for row in range(matrix.row_count):
        add_row(matrix, row, weights[row] / total, means)
