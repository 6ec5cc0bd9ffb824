"""Sequential minimal optimisation (Platt, 1998) on a working set, whose kernel matrix is stored.

The stopping rule is that of Keerthi, Shevade, Bhattacharyya and Murthy (2001), and pairs are chosen
by second-order gain (Fan, Chen and Lin, 2005).
"""

import math
from typing import Any

from matai import Floats
from matai.helpers.arrays import Longs
from matai.kernels import (
    Struct,
    broadcast4,
    extract_lane,
    helper,
    inlined,
    load_vector4,
    offset_pointer,
    select_if_less,
    store_vector,
)

# This replaces the curvature along a pair of identical rows.
MIN_CURVATURE = 1e-12


class WorkingSet(Struct):
    """The variables being optimised, by slot. Arrays have `capacity` slots, a multiple of 4."""

    count: int
    capacity: int
    variables: Longs
    kernel_matrix: Floats
    diagonal: Floats
    coefficients: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    gradients: Floats
    # 0 if the coefficient can increase or decrease, and otherwise infinity.
    increase_barriers: Floats
    decrease_barriers: Floats
    # 0, 1, 2 and 3.
    lane_indices: Floats


@inlined
def compute_barrier(distance: float) -> float:
    """Return 0 if `distance` to a bound is positive, and otherwise infinity."""
    return 0.0 if distance > 0 else math.inf


@inlined
def _reduce_argmax(maxima: Any, slots: Any) -> tuple[float, int]:
    maximum = extract_lane(maxima, 0)
    slot = extract_lane(slots, 0)
    for lane in range(1, 4):
        is_larger = extract_lane(maxima, lane) > maximum
        slot = extract_lane(slots, lane) if is_larger else slot
        maximum = extract_lane(maxima, lane) if is_larger else maximum
    return maximum, int(slot)


@inlined
def _update_gradients(
    working_set: WorkingSet, first: int, second: int, step: float
) -> tuple[float, int]:
    """Apply a step, and return the largest gradient of a slot that can increase, and that slot."""
    first_row = offset_pointer(working_set.kernel_matrix, first * working_set.capacity)
    second_row = offset_pointer(working_set.kernel_matrix, second * working_set.capacity)
    gradients = working_set.gradients
    barriers = working_set.increase_barriers
    slots = load_vector4(working_set.lane_indices, 0)
    best_slots = slots
    maxima = broadcast4(-math.inf)
    count = working_set.count
    slot = 0
    while slot < count:
        change = (load_vector4(first_row, slot) - load_vector4(second_row, slot)) * step
        gradient = load_vector4(gradients, slot) - change
        store_vector(gradients, slot, gradient)
        candidates = gradient - load_vector4(barriers, slot)
        best_slots = select_if_less(maxima, candidates, slots, best_slots)
        maxima = select_if_less(candidates, maxima, maxima, candidates)
        slots += 4.0
        slot += 4
    return _reduce_argmax(maxima, best_slots)


@inlined
def _select_second(working_set: WorkingSet, first: int, max_gradient: float) -> tuple[float, int]:
    """Return the largest violation with the slot `first`, and the partner that gains most."""
    first_row = offset_pointer(working_set.kernel_matrix, first * working_set.capacity)
    gradients = working_set.gradients
    barriers = working_set.decrease_barriers
    diagonal = working_set.diagonal
    first_diagonal = diagonal[first]
    slots = load_vector4(working_set.lane_indices, 0)
    best_slots = slots
    max_gains = broadcast4(0.0)
    max_violations = broadcast4(0.0)
    count = working_set.count
    slot = 0
    while slot < count:
        violations = broadcast4(max_gradient) - load_vector4(gradients, slot)
        violations -= load_vector4(barriers, slot)
        violations = select_if_less(violations, 0.0, 0.0, violations)
        max_violations = select_if_less(violations, max_violations, max_violations, violations)
        curvatures = load_vector4(diagonal, slot) + first_diagonal
        curvatures -= load_vector4(first_row, slot) * 2.0
        curvatures = select_if_less(curvatures, MIN_CURVATURE, MIN_CURVATURE, curvatures)
        gains = violations * violations / curvatures
        best_slots = select_if_less(max_gains, gains, slots, best_slots)
        max_gains = select_if_less(gains, max_gains, max_gains, gains)
        slots += 4.0
        slot += 4
    return _reduce_argmax(max_violations, slots)[0], _reduce_argmax(max_gains, best_slots)[1]


@inlined
def set_coefficient(working_set: WorkingSet, slot: int, coefficient: float) -> None:
    """Set the `coefficient` of `slot`, and its barriers."""
    working_set.coefficients[slot] = coefficient
    upper_distance = working_set.upper_bounds[slot] - coefficient
    lower_distance = coefficient - working_set.lower_bounds[slot]
    working_set.increase_barriers[slot] = compute_barrier(upper_distance)
    working_set.decrease_barriers[slot] = compute_barrier(lower_distance)


@helper
def optimize_working_set(working_set: WorkingSet, tolerance: float, max_steps: int) -> int:
    """Step until no violation exceeds `tolerance`, or for `max_steps`. Return the step count."""
    for slot in range(working_set.count, (working_set.count + 3) & -4):
        working_set.gradients[slot] = 0.0
        working_set.increase_barriers[slot] = math.inf
        working_set.decrease_barriers[slot] = math.inf
    first = 0
    second = 0
    step = 0.0
    for step_count in range(max_steps):
        max_gradient, first = _update_gradients(working_set, first, second, step)
        violation, second = _select_second(working_set, first, max_gradient)
        if not violation > tolerance:
            return step_count
        curvature = working_set.diagonal[first] + working_set.diagonal[second]
        curvature -= 2 * working_set.kernel_matrix[first * working_set.capacity + second]
        step = (max_gradient - working_set.gradients[second]) / max(curvature, MIN_CURVATURE)
        first_value = working_set.coefficients[first]
        second_value = working_set.coefficients[second]
        upper_bound = working_set.upper_bounds[first]
        lower_bound = working_set.lower_bounds[second]
        step = min(step, min(upper_bound - first_value, second_value - lower_bound))
        # A coefficient within rounding error of its bound would count as free, and set the bias.
        reach = step * (1 + 1e-12)
        first_value = upper_bound if reach >= upper_bound - first_value else first_value + step
        second_value = lower_bound if reach >= second_value - lower_bound else second_value - step
        set_coefficient(working_set, first, first_value)
        set_coefficient(working_set, second, second_value)
    return max_steps
