"""Cyclic boosting of the terms of a group of bags."""

import math

from matai import Floats
from matai.helpers.arrays import Longs
from matai.kernels import (
    draw_integer,
    draw_uniform,
    helper,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    store_vector,
)
from matai_additive.histogram import apply_step, apply_step_and_build_histogram
from matai_additive.state import LANE_COUNT, REGRESSION, BagGroup, BinnedTerms

# Added to a sum of Hessians: for one side of a cut, and for a category or the missing values.
SPLIT_L2_PENALTY = 1.0
CATEGORY_L2_PENALTY = 20.0
MAX_STEP = 4.0
# The fraction of cuts that are drawn at random, which smooths a shape function.
RANDOM_SPLIT_PROBABILITY = 0.5


@inlined
def _compute_newton_step(
    terms: BinnedTerms, gradient: float, hessian: float, l2_penalty: float
) -> float:
    return terms.learning_rate * max(-MAX_STEP, min(gradient / (hessian + l2_penalty), MAX_STEP))


@helper
def _compute_ordered_step(
    terms: BinnedTerms, random_state: Longs, sums: Floats, step: Floats, bin_count: int, sign: int
) -> None:
    """Fill `step` from one cut of the ordered bins of one output and lane.

    The last bin is for missing values. A nonzero `sign` allows only cuts whose step increases (1)
    or decreases (-1).
    """
    stride = terms.output_count * LANE_COUNT
    missing_bin = bin_count - 1
    gradient = 0.0
    hessian = 0.0
    for index in range(missing_bin):
        gradient += sums[2 * index * stride]
        hessian += sums[2 * index * stride + LANE_COUNT]
    # A random cut is where the cumulative Hessian reaches this. With -1, all cuts are compared.
    target_hessian = -1.0
    if draw_uniform(random_state) < RANDOM_SPLIT_PROBABILITY:
        target_hessian = draw_uniform(random_state) * hessian
    best_cut = missing_bin
    best_score = 0.0
    best_left_gradient = gradient
    best_left_hessian = hessian
    left_gradient = 0.0
    left_hessian = 0.0
    for index in range(missing_bin - 1):
        left_gradient += sums[2 * index * stride]
        left_hessian += sums[2 * index * stride + LANE_COUNT]
        right_gradient = gradient - left_gradient
        left_divisor = left_hessian + SPLIT_L2_PENALTY
        right_divisor = hessian - left_hessian + SPLIT_L2_PENALTY
        # Steps and scores are multiplied by both divisors, which avoids a division per bin.
        step_difference = right_gradient * left_divisor - left_gradient * right_divisor
        if left_hessian >= target_hessian and sign * step_difference >= 0:
            score = left_gradient * left_gradient * right_divisor + right_gradient**2 * left_divisor
            if score > best_score * left_divisor * right_divisor * (1 + 1e-9):
                best_cut = index
                best_score = score / (left_divisor * right_divisor)
                best_left_gradient = left_gradient
                best_left_hessian = left_hessian
        if left_hessian >= target_hessian >= 0:
            break
    left_step = _compute_newton_step(terms, best_left_gradient, best_left_hessian, SPLIT_L2_PENALTY)
    right_step = _compute_newton_step(
        terms, gradient - best_left_gradient, hessian - best_left_hessian, SPLIT_L2_PENALTY
    )
    for index in range(missing_bin):
        step[index * stride] = left_step if index <= best_cut else right_step
    missing_slot = missing_bin * stride
    step[missing_slot] = _compute_newton_step(
        terms, sums[2 * missing_slot], sums[2 * missing_slot + LANE_COUNT], CATEGORY_L2_PENALTY
    )


@inlined
def _compute_pair_step(
    terms: BinnedTerms, group: BagGroup, lane: int, height: int, width: int
) -> None:
    """Cut a random one of the two features (the outer), and then the inner one on each side."""
    stride = terms.output_count * LANE_COUNT
    random_state = offset_pointer(group.random_states, lane)
    sums = offset_pointer(group.histogram, lane)
    step = offset_pointer(group.step, lane)
    is_transposed = draw_uniform(random_state) < 0.5
    outer_count, inner_count = (width, height) if is_transposed else (height, width)
    outer_stride, inner_stride = (1, width) if is_transposed else (width, 1)
    cut = 1 + draw_integer(random_state, outer_count - 1)
    # The marginal sums and steps of the inner feature are stored after those of the grid.
    inner_sums = offset_pointer(sums, 2 * height * width * stride)
    inner_step = offset_pointer(step, height * width * stride)
    for side in range(2):
        start, stop = (cut, outer_count) if side else (0, cut)
        for inner in range(inner_count):
            for channel in range(0, 2 * stride, LANE_COUNT):
                total = 0.0
                for outer in range(start, stop):
                    bin_index = outer * outer_stride + inner * inner_stride
                    total += sums[2 * stride * bin_index + channel]
                inner_sums[2 * stride * inner + channel] = total
        for channel in range(0, stride, LANE_COUNT):
            output_sums = offset_pointer(inner_sums, 2 * channel)
            output_step = offset_pointer(inner_step, channel)
            _compute_ordered_step(terms, random_state, output_sums, output_step, inner_count, 0)
            for inner in range(inner_count):
                for outer in range(start, stop):
                    bin_index = outer * outer_stride + inner * inner_stride
                    step[bin_index * stride + channel] = output_step[inner * stride]


@inlined
def _compute_step(terms: BinnedTerms, group: BagGroup, term: int, lane: int) -> None:
    """Fill `lane` of `group.step` from the histogram of `term`."""
    stride = terms.output_count * LANE_COUNT
    bin_count = terms.bin_offsets[term + 1] - terms.bin_offsets[term]
    width = terms.width[term]
    sums = offset_pointer(group.histogram, lane)
    step = offset_pointer(group.step, lane)
    if width < bin_count:
        _compute_pair_step(terms, group, lane, bin_count // width, width)
    elif terms.is_categorical[term]:
        for slot in range(0, bin_count * stride, LANE_COUNT):
            step[slot] = _compute_newton_step(
                terms, sums[2 * slot], sums[2 * slot + LANE_COUNT], CATEGORY_L2_PENALTY
            )
    else:
        for channel in range(0, stride, LANE_COUNT):
            _compute_ordered_step(
                terms,
                offset_pointer(group.random_states, lane),
                offset_pointer(sums, 2 * channel),
                offset_pointer(step, channel),
                bin_count,
                terms.monotone_sign[term],
            )


@inlined
def _record_step(terms: BinnedTerms, group: BagGroup, term: int) -> None:
    """Add `group.step` to the values of `term`, and convert it to `group.prediction_step`."""
    stride = terms.output_count * LANE_COUNT
    step = group.step
    prediction_step = group.prediction_step
    values = offset_pointer(group.values, terms.bin_offsets[term] * stride)
    slot_count = (terms.bin_offsets[term + 1] - terms.bin_offsets[term]) * stride
    for slot in range(0, slot_count, LANE_COUNT):
        store_vector(values, slot, load_vector4(values, slot) + load_vector4(step, slot))
        store_vector(prediction_step, slot, load_vector4(step, slot))
    if terms.task == REGRESSION:
        return
    # Consecutive bins mostly have the same step, whose exponential is then reused.
    previous_step = 0.0
    factor = 1.0
    for channel in range(stride):
        for slot in range(channel, slot_count, stride):
            if step[slot] != previous_step:
                previous_step = step[slot]
                factor = math.exp(previous_step)
            prediction_step[slot] = factor


@kernel
def boost_group(terms: BinnedTerms, group: BagGroup, pass_count: int) -> None:
    """Update `group` with `pass_count` passes, each of which takes one step for each of `terms`."""
    # A step is applied while the next histogram is built, so the first is an identity step.
    previous_term = 0
    for slot in range(terms.bin_offsets[1] * terms.output_count * LANE_COUNT):
        group.prediction_step[slot] = 0.0 if terms.task == REGRESSION else 1.0
    for step_index in range(pass_count * terms.term_count):
        term = step_index % terms.term_count
        apply_step_and_build_histogram(terms, group, previous_term, term)
        for lane in range(group.bag_count):
            _compute_step(terms, group, term, lane)
        _record_step(terms, group, term)
        previous_term = term
    apply_step(terms, group, previous_term)
