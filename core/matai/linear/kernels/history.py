"""The correction pairs of L-BFGS (Nocedal, 1980), and its two-loop recursion.

An iteration calls `run_first_loop`, applies its preconditioner, calls `run_second_loop`, searches
along `direction`, and calls `record_pair`.
"""

from matai.base.arrays import Floats
from matai.jit import Struct, helper, kernel, offset_pointer
from matai.jit.vectors import load_vector4, store_vector
from matai.linear.kernels.vector_math import add_scaled, compute_dot


class History(Struct):
    # The length of each vector, a multiple of 4.
    size: int
    # The caller writes the current gradient here.
    gradient: Floats
    direction: Floats
    # A copy of the latest pair's gradient change, for rescaling the preconditioner.
    latest_change: Floats
    # Ring buffers of correction pairs, their dot products, and the first loop's multipliers. One
    # of the `slot_count` slots is for the pair in progress.
    steps: Floats
    gradient_changes: Floats
    curvatures: Floats
    multipliers: Floats
    slot_count: int
    # The number of pairs recorded. Setting it to 0 clears the history.
    pair_count: int


@helper
def run_first_loop(history: History) -> None:
    """Set `direction` and `latest_change` to the vectors that the preconditioner multiplies."""
    size = history.size
    direction = history.direction
    pair_count = history.pair_count
    next_change = offset_pointer(history.gradient_changes, pair_count % history.slot_count * size)
    for index in range(0, size, 4):
        negated_gradient = load_vector4(history.gradient, index) * -1.0
        store_vector(direction, index, negated_gradient)
        store_vector(next_change, index, negated_gradient)
    for pair in range(pair_count - 1, max(pair_count - history.slot_count, -1), -1):
        slot = pair % history.slot_count
        step = offset_pointer(history.steps, slot * size)
        change = offset_pointer(history.gradient_changes, slot * size)
        multiplier = compute_dot(step, direction, size) / history.curvatures[slot]
        history.multipliers[slot] = multiplier
        add_scaled(direction, change, -multiplier, size)
        if pair == pair_count - 1:
            for index in range(0, size, 4):
                store_vector(history.latest_change, index, load_vector4(change, index))


@helper
def run_second_loop(history: History, rescale: bool) -> None:
    """Complete the preconditioned `direction` as minus the inverse Hessian times the gradient.

    `rescale` scales the preconditioner to the latest pair's curvature. It needs a pair, and a
    preconditioned `latest_change`.
    """
    size = history.size
    direction = history.direction
    pair_count = history.pair_count
    if rescale:
        slot = (pair_count - 1) % history.slot_count
        change = offset_pointer(history.gradient_changes, slot * size)
        scale = history.curvatures[slot] / compute_dot(change, history.latest_change, size)
        for index in range(0, size, 4):
            store_vector(direction, index, load_vector4(direction, index) * scale)
    for pair in range(max(pair_count - history.slot_count + 1, 0), pair_count):
        slot = pair % history.slot_count
        change = offset_pointer(history.gradient_changes, slot * size)
        correction = compute_dot(change, direction, size) / history.curvatures[slot]
        step = offset_pointer(history.steps, slot * size)
        add_scaled(direction, step, history.multipliers[slot] - correction, size)


@helper
def record_pair(history: History, step_size: float) -> None:
    """Record a step of `step_size` times `direction`, if its curvature is positive."""
    size = history.size
    slot = history.pair_count % history.slot_count
    step = offset_pointer(history.steps, slot * size)
    change = offset_pointer(history.gradient_changes, slot * size)
    add_scaled(change, history.gradient, 1.0, size)
    for index in range(0, size, 4):
        store_vector(step, index, load_vector4(history.direction, index) * step_size)
    curvature = compute_dot(step, change, size)
    if curvature > 0:
        history.curvatures[slot] = curvature
        history.pair_count += 1


@kernel
def call_first_loop(history: History) -> None:
    """Call `run_first_loop` from Python."""
    run_first_loop(history)


@kernel
def call_second_loop(history: History, rescale: int) -> None:
    """Call `run_second_loop` from Python."""
    run_second_loop(history, rescale != 0)


@kernel
def call_record_pair(history: History, step_size: float) -> None:
    """Call `record_pair` from Python."""
    record_pair(history, step_size)
