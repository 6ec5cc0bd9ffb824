"""Fitting a binary classifier to each pair of classes, with margins scaled to log-odds."""

import numpy as np

from matai import Floats
from matai.helpers.arrays import Longs
from matai.helpers.linear_kernels import (
    Minimizer,
    RowMatrix,
    TrainingSet,
    count_classes,
    pad_to_vector,
)
from matai.kernels import Struct, call, helper, kernel
from matai_svm.decomposition import DualProblem, solve_dual
from matai_svm.kernel_function import LINEAR, compute_squared_norms

# About this many rows are sampled to fit the slope of Platt scaling.
SLOPE_SAMPLE_SIZE = 1000
MIN_SLOPE = 1e-3
VALUE_GRID = 2.0**32


class PairwiseFit(Struct):
    """A pair's margin is positive for its second class.

    The training set's solution has an output for each pair. With a nonlinear kernel, it has only
    the intercepts.
    """

    training: TrainingSet
    c: float
    # The margin against a class that has no rows.
    absent_margin: float
    problem: DualProblem
    # With more rows than this in the average pair, `minimizer` replaces the dual solver.
    max_dual_rows: int
    minimizer: Minimizer
    minimize_address: int
    # Class `i` has the rows `class_rows[class_offsets[i]:class_offsets[i + 1]]`.
    class_rows: Longs
    class_offsets: Longs
    # With a nonlinear kernel: `[row, other class]`, initially zero.
    dual_coefficients: Floats
    # For each sampled row and each pair that has it: its margin, its class's weight and its weight.
    sample_count: int
    sample_margins: Floats
    sample_class_weights: Floats
    sample_weights: Floats
    slope: Floats
    solve_slope_address: int


@helper
def _round_values(matrix: RowMatrix) -> None:
    """Round the scaled values, so that they do not depend on the features' units.

    SMO meets exact ties, so an error in the last bit would change its path, and move the solution
    by up to its tolerance.
    """
    for row in range(matrix.row_count):
        for index in range(matrix.starts[row], matrix.ends[row]):
            matrix.values[index] = np.rint(matrix.values[index] * VALUE_GRID) / VALUE_GRID


@helper
def _group_rows_by_class(fit: PairwiseFit) -> None:
    training = fit.training
    offsets = fit.class_offsets
    for code in range(training.class_count + 1):
        offsets[code] = 0
    for row in range(training.matrix.row_count):
        offsets[training.y[row]] += 1
    for code in range(training.class_count):
        offsets[code + 1] += offsets[code]
    for row in range(training.matrix.row_count - 1, -1, -1):
        offsets[training.y[row]] -= 1
        fit.class_rows[offsets[training.y[row]]] = row


@helper
def _load_pair(fit: PairwiseFit, first: int, second: int) -> None:
    problem = fit.problem
    count = 0
    for is_second in range(2):
        code = second if is_second else first
        for index in range(fit.class_offsets[code], fit.class_offsets[code + 1]):
            row = fit.class_rows[index]
            penalty = fit.c * fit.training.weights[row]
            problem.row_indices[count] = row
            problem.targets[count] = 2.0 * is_second - 1
            problem.lower_bounds[count] = 0.0 if is_second else -penalty
            problem.upper_bounds[count] = penalty if is_second else 0.0
            count += 1
    problem.variable_count = count


@helper
def _solve_primal(fit: PairwiseFit) -> float:
    """Minimise the squared hinge loss of the loaded pair, with the outputs of `solve_dual`."""
    problem = fit.problem
    objective = fit.minimizer.objective
    matrix = fit.training.matrix
    rows = objective.matrix
    rows.row_count = problem.variable_count
    rows.column_count = matrix.column_count
    rows.dense_count = matrix.dense_count
    for variable in range(problem.variable_count):
        row = problem.row_indices[variable]
        rows.starts[variable] = matrix.starts[row]
        rows.ends[variable] = matrix.ends[row]
        objective.targets[variable] = problem.targets[variable]
        objective.weights[variable] = 2 * fit.c * fit.training.weights[row]
    call(fit.minimize_address, fit.minimizer)
    bias: float = objective.coefficients[matrix.column_count]
    for column in range(matrix.column_count):
        problem.hyperplane[column] = objective.coefficients[column]
        bias += matrix.shifts[column] * objective.coefficients[column]
    for variable in range(problem.variable_count):
        problem.gradients[variable] = problem.targets[variable] - objective.scores[variable] + bias
    return bias


@helper
def _fit_pair(fit: PairwiseFit, first: int, second: int, pair: int) -> float:
    """Write the coefficients and the sampled margins of `pair`, and return its intercept."""
    training = fit.training
    matrix = training.matrix
    problem = fit.problem
    is_linear = problem.function.kind == LINEAR
    _load_pair(fit, first, second)
    is_large = 2 * matrix.row_count > fit.max_dual_rows * training.observed_count
    bias = _solve_primal(fit) if is_linear and is_large else solve_dual(problem)
    sample_step = 1 + matrix.row_count // SLOPE_SAMPLE_SIZE
    for variable in range(problem.variable_count):
        row = problem.row_indices[variable]
        target = problem.targets[variable]
        if not is_linear:
            index = row * training.class_count + (first if target > 0 else second)
            fit.dual_coefficients[index] = problem.coefficients[variable]
        if sample_step == 1 or row % sample_step == 0:
            index = fit.sample_count
            fit.sample_margins[index] = target * (target - problem.gradients[variable] + bias)
            fit.sample_class_weights[index] = training.class_weights[training.y[row]]
            fit.sample_weights[index] = training.weights[row]
            fit.sample_count = index + 1
    if is_linear:
        for column in range(matrix.column_count):
            training.solution[column * training.output_count + pair] = problem.hyperplane[column]
            bias -= matrix.shifts[column] * problem.hyperplane[column]
    return bias


@helper
def _fit_slope(fit: PairwiseFit) -> float:
    count = fit.sample_count
    for index in range(count, pad_to_vector(count)):
        fit.sample_margins[index] = 0.0
        fit.sample_class_weights[index] = 0.0
        fit.sample_weights[index] = 0.0
    call(
        fit.solve_slope_address,
        fit.sample_margins,
        fit.sample_class_weights,
        fit.sample_weights,
        count,
        fit.slope,
    )
    fit.slope[0] = max(fit.slope[0], MIN_SLOPE)
    return float(fit.slope[0])


@kernel
def fit_pairs(fit: PairwiseFit) -> None:
    """Write the training set's solution. `dual_coefficients` remain to be multiplied by `slope`."""
    training = fit.training
    solution = training.solution
    class_weights = training.class_weights
    _round_values(training.matrix)
    count_classes(training)
    _group_rows_by_class(fit)
    coefficient_count = training.matrix.column_count * training.output_count
    if fit.problem.function.kind != LINEAR:
        compute_squared_norms(fit.problem.function)
        coefficient_count = 0
    for index in range(coefficient_count + training.output_count):
        solution[index] = 0.0
    fit.sample_count = 0
    has_columns = training.matrix.column_count > 0
    pair = 0
    for first in range(training.class_count):
        for second in range(first + 1, training.class_count):
            if training.cancel_flag[0]:
                return
            if has_columns and min(class_weights[first], class_weights[second]) > 0:
                solution[coefficient_count + pair] = _fit_pair(fit, first, second, pair)
            pair += 1
    slope = _fit_slope(fit)
    for index in range(coefficient_count + training.output_count):
        solution[index] *= slope
    # A pair without a classifier favours its larger class.
    index = coefficient_count
    for first in range(training.class_count):
        for second in range(first + 1, training.class_count):
            difference = class_weights[second] - class_weights[first]
            sign = 0.0 if difference == 0 else difference / abs(difference)
            if min(class_weights[first], class_weights[second]) == 0:
                solution[index] = sign * fit.absent_margin
            elif not has_columns:
                solution[index] = sign
            index += 1
