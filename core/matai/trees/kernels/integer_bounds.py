"""Bounds that exclude most of a large two-class node's rows from the exact Gini search.

A feature's codes are divided into buckets. The score of a cut is convex in the two class weights on
its left. So no cut in a bucket scores more than the best of four corners, which put each class's
weight in the bucket wholly on one side. The window spans the buckets whose bound reaches the score
of a known cut. A cut between buckets is a corner of both, so the window has the rows on both sides.
"""

from matai.jit import count_trailing_zeros, inlined, kernel
from matai.jit.attributes import optimize_for_size
from matai.jit.vectors import (
    Vector,
    broadcast4,
    load_vector4,
    mask_less_than,
    reduce_max,
    select_if_less,
    store_vector,
    vector_max,
)
from matai.trees.kernels.integer_state import CLASS_WEIGHT_SHIFT, FIELD_MASK, get_weight
from matai.trees.kernels.search_state import Search

# One bit of a mask each, and a multiple of the vector length.
MAX_BUCKETS = 60
MIN_BUCKETS = 12
# Codes are mapped to buckets by a fixed-point multiplication with this many fraction bits.
FRACTION_BITS = 24
# The window keeps cuts this many tie tolerances below the best, as ties depend on earlier cuts.
TOLERANCE_MARGIN = 1000


@inlined
def _score_cuts(
    low_left: Vector, high_left: Vector, low_total: float, high_total: float, min_product: float
) -> Vector:
    """Return the scores of `integer_gini.py`, or 0 where the sides' product is too small."""
    left_weights = low_left + high_left
    products = left_weights * (broadcast4(low_total + high_total) - left_weights)
    deviations = high_left * low_total - low_left * high_total
    return select_if_less(products, min_product, 0.0, deviations * deviations / products)


@kernel
def select_window_entries(search: Search, feature: int) -> int:
    """Copy the entries in the window of `feature` to `selected_entries`, and return their count.

    Sets `window_prefix`. The count is 0 if no cut can improve the best split.
    """
    optimize_for_size()
    state = search.integers
    ranks = search.features.ranks[feature]
    codes = ranks.codes
    entries = state.entries
    row_count = search.node.row_count
    bucket_count = (MIN_BUCKETS + (row_count >> 2)) & -4
    bucket_count = bucket_count if bucket_count < MAX_BUCKETS else MAX_BUCKETS
    multiplier = (bucket_count << FRACTION_BITS) // ranks.size
    bucket_sums = state.bucket_sums
    row_buckets = state.row_buckets
    for index in range(row_count):
        row_buckets[index] = codes[entries[index] & FIELD_MASK] * multiplier >> FRACTION_BITS
    for index in range(row_count):
        bucket_sums[row_buckets[index]] += entries[index]
    edge_sums = state.edge_sums
    low_weights = state.edge_low_weights
    high_weights = state.edge_high_weights
    left = 0
    for bucket in range(bucket_count):
        left += bucket_sums[bucket]
        bucket_sums[bucket] = 0
        edge_sums[bucket + 1] = left
        low_weights[bucket + 1] = get_weight(left) - (left >> CLASS_WEIGHT_SHIFT)
        high_weights[bucket + 1] = left >> CLASS_WEIGHT_SHIFT
    low_total = low_weights[bucket_count]
    high_total = high_weights[bucket_count]
    min_product = float(state.min_weight_product)
    scale = 0.5 * (low_total + high_total)
    best_scores = broadcast4(search.scan.best.gain * scale)
    upper_bounds = state.bucket_upper_bounds
    for bucket in range(0, bucket_count, 4):
        low_start = load_vector4(low_weights, bucket)
        low_end = load_vector4(low_weights, bucket + 1)
        high_start = load_vector4(high_weights, bucket)
        high_end = load_vector4(high_weights, bucket + 1)
        valid_scores = _score_cuts(low_end, high_end, low_total, high_total, min_product)
        best_scores = vector_max(best_scores, valid_scores)
        edge_scores = vector_max(
            _score_cuts(low_start, high_start, low_total, high_total, 1.0),
            _score_cuts(low_end, high_end, low_total, high_total, 1.0),
        )
        corner_scores = vector_max(
            _score_cuts(low_start, high_end, low_total, high_total, 1.0),
            _score_cuts(low_end, high_start, low_total, high_total, 1.0),
        )
        store_vector(upper_bounds, bucket, vector_max(edge_scores, corner_scores))
    lower_bound = reduce_max(best_scores) - TOLERANCE_MARGIN * search.scan.config.tolerance * scale
    window_mask = 0
    for bucket in range(0, bucket_count, 4):
        excluded_mask = mask_less_than(load_vector4(upper_bounds, bucket), lower_bound)
        window_mask |= (excluded_mask ^ 0b1111) << bucket
    if not window_mask:
        return 0
    first_bucket = count_trailing_zeros(window_mask)
    # Set every bit from the first bucket to the last.
    for level in range(6):
        window_mask |= window_mask >> (1 << level)
    window_mask &= -1 << first_bucket
    state.window_prefix = edge_sums[first_bucket]
    selected_entries = state.selected_entries
    selected_count = 0
    for index in range(row_count):
        selected_entries[selected_count] = entries[index]
        selected_count += window_mask >> row_buckets[index] & 1
    return selected_count
