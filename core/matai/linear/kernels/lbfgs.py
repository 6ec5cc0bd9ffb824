"""L-BFGS (Nocedal, 1980), preconditioned by a Hessian that is refreshed as its cost allows."""

import math

from matai.base.arrays import Floats
from matai.jit import Struct, helper, kernel
from matai.linear.kernels.history import History, record_pair, run_first_loop, run_second_loop
from matai.linear.kernels.objective import (
    MULTINOMIAL_LOSS,
    SQUARED_LOSS,
    Objective,
    evaluate_objective,
)
from matai.linear.kernels.preconditioner import (
    Preconditioner,
    apply_preconditioner,
    compute_diagonal,
    factor_hessian,
)
from matai.linear.kernels.rows import multiply_matrix
from matai.linear.kernels.vector_math import add_scaled, compute_dot, fill_zeros, pad_to_vector

# With more coefficients than this, the Hessian is too costly to form.
MAX_HESSIAN_DIMENSION = 1500
MAX_CORRECTION_PAIRS = 9
MAX_ITERATIONS = 2000
# Iteration stops when the predicted decrease is at most this fraction of the loss.
TOLERANCE = 1e-9
# The same with a factored Hessian, where few further iterations are needed.
FACTORED_TOLERANCE = 1e-12
# The first iteration factors the Hessian if that costs less than this many iterations.
MAX_INITIAL_HESSIAN_COST = 6
# The Hessian is recomputed once the iterations since the last have cost this many times as much.
HESSIAN_AGE_RATIO = 2
# A Hessian that takes fewer cycles than this is recomputed at convergence, to refine the solution.
MAX_REFINEMENT_CYCLES = 100_000
# The diagonal is recomputed after this many iterations, and then at twice the interval each time.
FIRST_DIAGONAL_AGE = 3


class Minimizer(Struct):
    objective: Objective
    preconditioner: Preconditioner
    # By output.
    initial_intercepts: Floats
    # Its `gradient` is the objective's, and its `size` is the padded length of the coefficients.
    history: History
    score_direction: Floats


@helper
def _estimate_cycles(minimizer: Minimizer) -> tuple[float, float]:
    """Return the processor cycles of factoring the Hessian, and of one iteration."""
    objective = minimizer.objective
    matrix = objective.matrix
    if objective.output_count * (matrix.column_count + 1) > MAX_HESSIAN_DIMENSION:
        return math.inf, 1.0
    dense_count = matrix.dense_count
    iteration_cost = 500.0 + 15 * minimizer.history.size
    block_cost = 0.0
    for row in range(matrix.row_count):
        entry_count = matrix.ends[row] - matrix.starts[row]
        sparse_count = entry_count - dense_count
        block_cost += 30 + dense_count * (2 + dense_count / 10)
        block_cost += sparse_count * (4 + dense_count / 3 + 0.7 * sparse_count)
        if objective.stride == 1:
            iteration_cost += 30 + dense_count + 3 * sparse_count
        else:
            iteration_cost += 80 + objective.stride * (6 + 0.7 * entry_count)
    output_count = objective.output_count
    dimension = float(output_count * (matrix.column_count + 1))
    # Most rows have a negligible curvature for most pairs of classes.
    block_count = min(output_count * (output_count + 1) / 2, 1.5 * output_count)
    cost: float = block_count * block_cost + dimension * dimension * (8 + dimension / 20)
    return cost, iteration_cost


@helper
def _compute_direction(minimizer: Minimizer) -> None:
    """Set `direction` to minus the gradient times the inverse Hessian, by two-loop recursion."""
    history = minimizer.history
    run_first_loop(history)
    apply_preconditioner(minimizer.objective, minimizer.preconditioner, history.direction)
    rescale = history.pair_count > 0 and not minimizer.preconditioner.is_factored
    if rescale:
        apply_preconditioner(minimizer.objective, minimizer.preconditioner, history.latest_change)
    run_second_loop(history, rescale)


@helper
def _take_step(minimizer: Minimizer, loss: float, predicted_decrease: float) -> float:
    """Search along `direction` with the Armijo condition, record the step, and return the loss."""
    objective = minimizer.objective
    size = minimizer.history.size
    direction = minimizer.history.direction
    multiply_matrix(objective.matrix, direction, objective.stride, minimizer.score_direction)
    score_count = objective.matrix.row_count * objective.stride
    step_size = 1.0
    increment = 1.0
    while True:
        add_scaled(objective.coefficients, direction, increment, size)
        add_scaled(objective.scores, minimizer.score_direction, increment, score_count)
        new_loss = evaluate_objective(objective)
        if new_loss <= loss - 1e-4 * step_size * predicted_decrease or step_size <= 1e-6:
            break
        increment = step_size / 3 - step_size
        step_size /= 3
    if not new_loss < loss:
        add_scaled(objective.coefficients, direction, -step_size, size)
        return new_loss
    record_pair(minimizer.history, step_size)
    return new_loss


@helper
def _initialize(minimizer: Minimizer) -> None:
    """Lay out the arrays for the current matrix and loss, and set the initial coefficients."""
    objective = minimizer.objective
    row_count = objective.matrix.row_count
    column_count = objective.matrix.column_count
    output_count = objective.output_count
    stride = pad_to_vector(output_count + 1) if objective.loss == MULTINOMIAL_LOSS else 1
    objective.stride = stride
    minimizer.history.size = pad_to_vector((column_count + 1) * stride)
    minimizer.history.pair_count = 0
    minimizer.preconditioner.is_factored = False
    minimizer.preconditioner.factor_stride = pad_to_vector((column_count + 1) * output_count)
    minimizer.preconditioner.block_stride = pad_to_vector(column_count + 1)
    fill_zeros(objective.coefficients, minimizer.history.size)
    fill_zeros(objective.gradient, minimizer.history.size)
    for row in range(row_count, pad_to_vector(row_count)):
        objective.targets[row] = 0.0
        objective.weights[row] = 0.0
        objective.scores[row] = 0.0
        minimizer.score_direction[row] = 0.0
    for output in range(output_count):
        objective.coefficients[column_count * stride + output] = minimizer.initial_intercepts[
            output
        ]


@kernel
def minimize_loss(minimizer: Minimizer) -> int:
    """Set the coefficients and scores that minimise the objective. Return the iteration count.

    The caller sets the objective's `targets`, `weights`, `loss` and `output_count`.
    """
    _initialize(minimizer)
    objective = minimizer.objective
    preconditioner = minimizer.preconditioner
    multiply_matrix(objective.matrix, objective.coefficients, objective.stride, objective.scores)
    loss = evaluate_objective(objective)
    hessian_cycles, iteration_cycles = _estimate_cycles(minimizer)
    hessian_cost = hessian_cycles / iteration_cycles
    needs_refinement = hessian_cycles < MAX_REFINEMENT_CYCLES
    history = minimizer.history
    hessian_age = 0.0
    is_quadratic = objective.loss == SQUARED_LOSS
    if hessian_cost < MAX_INITIAL_HESSIAN_COST or (is_quadratic and hessian_cost < math.inf):
        hessian_age = math.inf
    diagonal_iteration = 0
    iteration = 0
    while iteration < MAX_ITERATIONS:
        if hessian_age >= HESSIAN_AGE_RATIO * hessian_cost:
            factor_hessian(objective, preconditioner)
            hessian_age = -math.inf if is_quadratic else 0.0
            history.pair_count = 0
        if iteration == diagonal_iteration and not preconditioner.is_factored:
            compute_diagonal(objective, preconditioner)
            diagonal_iteration = 2 * iteration + FIRST_DIAGONAL_AGE
        if objective.cancel_flag[0]:
            break
        _compute_direction(minimizer)
        predicted_decrease = -compute_dot(objective.gradient, history.direction, history.size)
        tolerance = FACTORED_TOLERANCE if preconditioner.is_factored else TOLERANCE
        if predicted_decrease <= tolerance * loss:
            if needs_refinement and hessian_age > 0:
                needs_refinement = False
                hessian_age = math.inf
                continue
            add_scaled(objective.coefficients, history.direction, 1.0, history.size)
            break
        new_loss = _take_step(minimizer, loss, predicted_decrease)
        if not new_loss < loss:
            break
        loss = new_loss
        hessian_age += 1
        iteration += 1
    multiply_matrix(objective.matrix, objective.coefficients, objective.stride, objective.scores)
    return iteration
