"""Bounds on the score of a feature's best split, computed for four cuts at once.

They exclude most features, so that the engine's exact search runs on only a few.
"""

from typing import Any

from matai import Floats
from matai.kernels import (
    broadcast4,
    extract_lane,
    inlined,
    load_vector4,
    pack_vector4,
    select_if_less,
)

Vector = Any
MAX_EXHAUSTIVE_BINS = 4


@inlined
def _gather_lane(cuts: Any, lane: int) -> Vector:
    return pack_vector4(
        extract_lane(cuts[0], lane),
        extract_lane(cuts[1], lane),
        extract_lane(cuts[2], lane),
        extract_lane(cuts[3], lane),
    )


@inlined
def _score_cuts(cuts: Any, totals: Vector, min_weight: float, l2_penalty: float) -> Vector:
    """Return the scores of four `cuts`, given as their left sums, with 0 for an invalid one."""
    left_weight = _gather_lane(cuts, 0)
    left_hessian = _gather_lane(cuts, 1)
    left_gradient = _gather_lane(cuts, 2)
    right_weight = broadcast4(extract_lane(totals, 0)) - left_weight
    right_hessian = broadcast4(extract_lane(totals, 1)) - left_hessian + l2_penalty
    right_gradient = broadcast4(extract_lane(totals, 2)) - left_gradient
    left_hessian += l2_penalty
    scores = (
        left_gradient * left_gradient * right_hessian
        + right_gradient * right_gradient * left_hessian
    ) / (left_hessian * right_hessian)
    lighter_weight = select_if_less(left_weight, right_weight, left_weight, right_weight)
    return select_if_less(lighter_weight, min_weight, 0.0, scores)


@inlined
def _select_maxima(first: Vector, second: Vector) -> Vector:
    return select_if_less(first, second, second, first)


@inlined
def _reduce_max(vector: Vector) -> float:
    swapped = pack_vector4(
        extract_lane(vector, 2),
        extract_lane(vector, 3),
        extract_lane(vector, 0),
        extract_lane(vector, 1),
    )
    maxima = _select_maxima(vector, swapped)
    first: float = extract_lane(maxima, 0)
    second: float = extract_lane(maxima, 1)
    return second if first < second else first


@inlined
def compute_numeric_score(
    sums: Floats,
    bin_count: int,
    has_missing: bool,
    totals: Vector,
    min_weight: float,
    l2_penalty: float,
) -> float:
    """Return the best score of a cut in `bin_count` ordered bins, up to rounding, or 0 if none.

    If `has_missing`, the last bin may go to either side. Three more bins must be readable.
    """
    cut_count = bin_count - 1
    lane_indices = pack_vector4(0.0, 1.0, 2.0, 3.0)
    maxima = broadcast4(0.0)
    for side in range(1 + has_missing):
        fourth = load_vector4(sums, 4 * cut_count) if side else broadcast4(0.0)
        remaining_count = broadcast4(float(cut_count - side))
        for index in range(0, cut_count, 4):
            first = fourth + load_vector4(sums, 4 * index)
            second = first + load_vector4(sums, 4 * index + 4)
            third = second + load_vector4(sums, 4 * index + 8)
            fourth = third + load_vector4(sums, 4 * index + 12)
            scores = _score_cuts((first, second, third, fourth), totals, min_weight, l2_penalty)
            maxima = _select_maxima(
                maxima, select_if_less(lane_indices, remaining_count, scores, 0.0)
            )
            remaining_count -= 4.0
    return _reduce_max(maxima)


@inlined
def compute_subset_bound(
    sums: Floats, bin_count: int, totals: Vector, min_weight: float, l2_penalty: float
) -> float:
    """Return an upper bound on the score of any division of `bin_count` bins into two subsets."""
    if bin_count > MAX_EXHAUSTIVE_BINS:
        # Merging bins cannot raise the score, if they share the penalty.
        bin_penalty = l2_penalty / bin_count
        bound = 0.0
        for slot in range(0, 4 * bin_count, 4):
            bound += sums[slot + 2] * sums[slot + 2] / (abs(sums[slot + 1]) + bin_penalty)
        return bound
    first = load_vector4(sums, 0)
    second = load_vector4(sums, 4)
    third = load_vector4(sums, 8) if bin_count > 2 else first
    fourth = load_vector4(sums, 12) if bin_count > 3 else first
    maxima = _score_cuts((first, second, third, fourth), totals, min_weight, l2_penalty)
    if bin_count > 3:
        pairs = (first + second, first + third, first + fourth, first)
        maxima = _select_maxima(maxima, _score_cuts(pairs, totals, min_weight, l2_penalty))
    return _reduce_max(maxima)
