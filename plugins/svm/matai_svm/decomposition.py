"""The dual problem of a support vector machine, solved by decomposition (Joachims, 1999).

It maximises `targets @ x - x @ K @ x / 2` for a kernel matrix `K`, with `sum(x) == 0` and bounds on
each coefficient. Each round keeps the working set's free variables, adds the variables that violate
optimality most, and optimises them. Memory is linear in the row count.
"""

import math

from matai import Floats
from matai.helpers.arrays import Bytes, Ints, Longs
from matai.helpers.linear_kernels import add_row, multiply_row, pad_to_vector, sum_lanes
from matai.kernels import Struct, broadcast4, helper, load_vector4
from matai_svm.kernel_function import (
    BLOCK_SIZE,
    LINEAR,
    KernelFunction,
    clear_lane,
    evaluate_kernel,
    load_lane,
)
from matai_svm.smo import WorkingSet, compute_barrier, optimize_working_set, set_coefficient

# The largest violation of optimality that a solution may have.
TOLERANCE = 1e-3
# A round reduces the working set's violation to this fraction of the whole problem's.
ROUND_TOLERANCE_RATIO = 0.1
# The same if few variables were added, so that the working set is probably close to final.
FINAL_TOLERANCE_RATIO = 0.01
MAX_ROUND_STEPS = 20_000
MAX_STEPS = 1_000_000_000
# Bounds on how many variables a round adds for each direction of change.
MIN_ADDED = 16
MAX_ADDED = 128
MAX_WORKING_SET_SIZE = 1000


class DualProblem(Struct):
    function: KernelFunction
    working_set: WorkingSet
    variable_count: int
    # By variable: its row of the matrix, and its terms in the problem.
    row_indices: Longs
    targets: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    coefficients: Floats
    # By variable: the target minus the decision value without the bias.
    gradients: Floats
    increase_barriers: Floats
    decrease_barriers: Floats
    is_selected: Bytes
    # For a linear kernel, the sum of the rows times their coefficients.
    hyperplane: Floats
    # Buffers: the best candidates' gradients, and a block's rows and changes of coefficient.
    candidate_keys: Floats
    block_rows: Longs
    block_changes: Floats
    eviction_count: int
    cancel_flag: Ints


@helper
def compute_capacity(variable_count: int, column_count: int, kind: int) -> int:
    """Return the size of the working set for a kernel function of `kind`."""
    capacity = min(variable_count, MAX_WORKING_SET_SIZE)
    if kind == LINEAR:
        # A linear solution needs at most one more free variable than there are columns.
        capacity = min(capacity, 2 * column_count + 100)
    return pad_to_vector(capacity)


@helper
def _remove_slot(problem: DualProblem, slot: int) -> None:
    """Replace the variable in `slot` with the last one."""
    working_set = problem.working_set
    problem.is_selected[working_set.variables[slot]] = False
    last = working_set.count - 1
    working_set.count = last
    working_set.variables[slot] = working_set.variables[last]
    matrix = working_set.kernel_matrix
    capacity = working_set.capacity
    for other in range(last):
        value = matrix[last * capacity + other]
        matrix[slot * capacity + other] = value
        matrix[other * capacity + slot] = value
    matrix[slot * capacity + slot] = matrix[last * capacity + last]


@helper
def _add_violators(
    problem: DualProblem, sign: float, barriers: Floats, threshold: float, max_count: int
) -> None:
    """Add up to `max_count` variables with the largest `sign * gradient` above `threshold`."""
    working_set = problem.working_set
    variables = working_set.variables
    start = working_set.count
    max_count = min(max_count, working_set.capacity - start)
    if not max_count:
        return
    keys = problem.candidate_keys
    gradients = problem.gradients
    count = 0
    for variable in range(problem.variable_count):
        key = sign * gradients[variable] - barriers[variable]
        if key > threshold and not problem.is_selected[variable]:
            count = min(count + 1, max_count)
            index = count - 1
            while index and keys[index - 1] < key:
                keys[index] = keys[index - 1]
                variables[start + index] = variables[start + index - 1]
                index -= 1
            keys[index] = key
            variables[start + index] = variable
            if count == max_count:
                threshold = keys[count - 1]
    for slot in range(start, start + count):
        problem.is_selected[variables[slot]] = True
    working_set.count = start + count


@helper
def _extend_kernel_matrix(problem: DualProblem, first_new_slot: int) -> None:
    working_set = problem.working_set
    function = problem.function
    matrix = working_set.kernel_matrix
    capacity = working_set.capacity
    variables = working_set.variables
    for start in range(first_new_slot, working_set.count, BLOCK_SIZE):
        lane_count = min(BLOCK_SIZE, working_set.count - start)
        for lane in range(lane_count):
            load_lane(function, lane, problem.row_indices[variables[start + lane]])
        for slot in range(start + lane_count):
            evaluate_kernel(function, problem.row_indices[variables[slot]])
            for lane in range(lane_count):
                value = function.values[lane]
                matrix[slot * capacity + start + lane] = value
                matrix[(start + lane) * capacity + slot] = value
        for lane in range(lane_count):
            clear_lane(function, lane, problem.row_indices[variables[start + lane]])


@helper
def _select_working_set(problem: DualProblem, max_gradient: float, min_gradient: float) -> bool:
    """Replace the bounded variables with violators, and return whether there were few to add."""
    working_set = problem.working_set
    for slot in range(working_set.count - 1, -1, -1):
        variable = working_set.variables[slot]
        if problem.increase_barriers[variable] + problem.decrease_barriers[variable] > 0:
            _remove_slot(problem, slot)
    added_count = min(MIN_ADDED + working_set.count // 8, MAX_ADDED)
    if problem.variable_count > working_set.capacity:
        while working_set.count + 2 * added_count > working_set.capacity:
            problem.eviction_count += 1
            _remove_slot(problem, problem.eviction_count % working_set.count)
    retained_count = working_set.count
    _add_violators(problem, 1.0, problem.increase_barriers, min_gradient, added_count)
    _add_violators(problem, -1.0, problem.decrease_barriers, -max_gradient, added_count)
    _extend_kernel_matrix(problem, retained_count)
    for slot in range(working_set.count):
        variable = working_set.variables[slot]
        working_set.diagonal[slot] = working_set.kernel_matrix[slot * working_set.capacity + slot]
        working_set.gradients[slot] = problem.gradients[variable]
        working_set.lower_bounds[slot] = problem.lower_bounds[variable]
        working_set.upper_bounds[slot] = problem.upper_bounds[variable]
        set_coefficient(working_set, slot, problem.coefficients[variable])
    return working_set.count - retained_count < added_count


@helper
def _subtract_block(problem: DualProblem, lane_count: int) -> None:
    """Update every gradient for the first `lane_count` of `block_changes`."""
    function = problem.function
    for lane in range(BLOCK_SIZE):
        if lane < lane_count:
            load_lane(function, lane, problem.block_rows[lane])
        else:
            problem.block_changes[lane] = 0.0
    for variable in range(problem.variable_count):
        evaluate_kernel(function, problem.row_indices[variable])
        total = broadcast4(0.0)
        for lane in range(0, BLOCK_SIZE, 4):
            total += load_vector4(function.values, lane) * load_vector4(problem.block_changes, lane)
        problem.gradients[variable] -= sum_lanes(total)
    for lane in range(lane_count):
        clear_lane(function, lane, problem.block_rows[lane])


@helper
def _apply_changes(problem: DualProblem) -> bool:
    """Copy the working set's coefficients, update every gradient, and return if any changed."""
    working_set = problem.working_set
    matrix = problem.function.matrix
    is_linear = problem.function.kind == LINEAR
    has_changed = False
    lane_count = 0
    for slot in range(working_set.count):
        variable = working_set.variables[slot]
        change = working_set.coefficients[slot] - problem.coefficients[variable]
        if change != 0:
            has_changed = True
            problem.coefficients[variable] = working_set.coefficients[slot]
            problem.increase_barriers[variable] = working_set.increase_barriers[slot]
            problem.decrease_barriers[variable] = working_set.decrease_barriers[slot]
            if is_linear:
                add_row(matrix, problem.row_indices[variable], change, problem.hyperplane)
            else:
                problem.block_rows[lane_count] = problem.row_indices[variable]
                problem.block_changes[lane_count] = change
                lane_count += 1
        if lane_count == BLOCK_SIZE or (lane_count and slot == working_set.count - 1):
            if problem.cancel_flag[0]:
                return False
            _subtract_block(problem, lane_count)
            lane_count = 0
    if is_linear:
        for variable in range(problem.variable_count):
            product = multiply_row(matrix, problem.row_indices[variable], problem.hyperplane)
            problem.gradients[variable] = problem.targets[variable] - product
    return has_changed


@helper
def solve_dual(problem: DualProblem) -> float:
    """Set the coefficients, the gradients and any hyperplane, and return the bias."""
    for variable in range(problem.variable_count):
        problem.coefficients[variable] = 0.0
        problem.gradients[variable] = problem.targets[variable]
        problem.increase_barriers[variable] = compute_barrier(problem.upper_bounds[variable])
        problem.decrease_barriers[variable] = compute_barrier(-problem.lower_bounds[variable])
        problem.is_selected[variable] = False
    column_count = problem.function.matrix.column_count
    for column in range(pad_to_vector(column_count)):
        problem.hyperplane[column] = 0.0
    kind = problem.function.kind
    problem.working_set.capacity = compute_capacity(problem.variable_count, column_count, kind)
    problem.working_set.count = 0
    problem.eviction_count = 0
    step_count = 0
    while True:
        # The extremes among the variables that can increase, and among those that can decrease.
        max_gradient = -math.inf
        min_gradient = math.inf
        for variable in range(problem.variable_count):
            gradient = problem.gradients[variable]
            max_gradient = max(max_gradient, gradient - problem.increase_barriers[variable])
            min_gradient = min(min_gradient, gradient + problem.decrease_barriers[variable])
        violation = max_gradient - min_gradient
        if not violation > TOLERANCE or step_count > MAX_STEPS or problem.cancel_flag[0]:
            break
        has_few_violators = _select_working_set(problem, max_gradient, min_gradient)
        ratio = FINAL_TOLERANCE_RATIO if has_few_violators else ROUND_TOLERANCE_RATIO
        tolerance = max(ratio * violation, TOLERANCE / 2)
        step_count += optimize_working_set(problem.working_set, tolerance, MAX_ROUND_STEPS)
        if not _apply_changes(problem):
            break
    total = 0.0
    free_count = 0
    for variable in range(problem.variable_count):
        if problem.increase_barriers[variable] + problem.decrease_barriers[variable] == 0:
            total += problem.gradients[variable]
            free_count += 1
    return total / free_count if free_count else (max_gradient + min_gradient) / 2
