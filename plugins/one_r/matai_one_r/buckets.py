"""Grouping a feature's values into the buckets of a rule."""

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints
from matai.kernels import (
    Ranks,
    Struct,
    StructArray,
    argmax_with_tolerance,
    build_feature_view,
    compute_midpoint,
    get_category_counts,
    get_ranks,
    inlined,
    kernel,
    offset_pointer,
)

# A feature replaces the best so far only if its accuracy is higher by this fraction.
RELATIVE_TOLERANCE = 1e-12


class BucketState(Struct):
    ranks: StructArray[Ranks]
    category_counts: Ints
    feature_count: int
    class_count: int
    min_weight: float
    # By training row: its index in the table, its class and its weight.
    rows: Ints
    class_codes: Ints
    weights: Floats
    row_count: int
    # A sparse column's rank codes, by table row, up to the last training row.
    dense_codes: Ints
    dense_code_count: int
    # For the current feature and for the best: each bucket's class weights and upper threshold.
    counts: Floats
    thresholds: Floats
    best_counts: Floats
    best_thresholds: Floats
    best_bucket_count: int


@inlined
def _merge_levels(
    counts: Floats, levels: Floats, level_count: int, class_count: int, min_weight: float
) -> int:
    """Merge in place, leaving each bucket's upper threshold in `levels`. Return their number."""
    bucket_count = 0
    level = 0
    previous_class = -1
    while level < level_count:
        bucket = offset_pointer(counts, bucket_count * class_count)
        for code in range(class_count):
            bucket[code] = counts[level * class_count + code]
        level += 1
        while level < level_count:
            majority_class = argmax_with_tolerance(bucket, class_count)
            next_counts = offset_pointer(counts, level * class_count)
            minority_weight = 0.0
            for code in range(class_count):
                minority_weight += next_counts[code] if code != majority_class else 0.0
            if bucket[majority_class] >= min_weight and minority_weight > 0:
                break
            for code in range(class_count):
                bucket[code] += next_counts[code]
            level += 1
        majority_class = argmax_with_tolerance(bucket, class_count)
        if previous_class >= 0 and bucket[previous_class] >= bucket[majority_class]:
            bucket_count -= 1
            for code in range(class_count):
                counts[bucket_count * class_count + code] += bucket[code]
        else:
            previous_class = majority_class
        if level < level_count:
            levels[bucket_count] = compute_midpoint(levels[level - 1], levels[level])
        bucket_count += 1
    return bucket_count


@inlined
def _count_codes(state: BucketState, ranks: Ranks) -> None:
    """Fill `state.counts` with the class weights of each rank code of `ranks`."""
    codes = ranks.codes
    if ranks.sparse:
        codes = state.dense_codes
        for index in range(state.row_count):
            codes[state.rows[index]] = ranks.mode_code
        for index in range(ranks.rare_count):
            if ranks.rare_rows[index] < state.dense_code_count:
                codes[ranks.rare_rows[index]] = ranks.rare_codes[index]
    counts = state.counts
    for slot in range(ranks.size * state.class_count):
        counts[slot] = 0.0
    rows = state.rows
    class_codes = state.class_codes
    weights = state.weights
    class_count = state.class_count
    for index in range(state.row_count):
        counts[codes[rows[index]] * class_count + class_codes[index]] += weights[index]


@inlined
def _merge_numeric_codes(state: BucketState, ranks: Ranks) -> int:
    """Merge the codes in `state.counts` into intervals, and return the number of buckets."""
    counts = state.counts
    class_count = state.class_count
    level_count = 0
    for code in range(ranks.size - 1):
        weight = 0.0
        for class_code in range(class_count):
            weight += counts[code * class_count + class_code]
            counts[level_count * class_count + class_code] = counts[code * class_count + class_code]
        state.thresholds[level_count] = ranks.levels[code]
        level_count += weight > 0
    # A feature with only missing values has one empty interval.
    interval_count = max(
        _merge_levels(counts, state.thresholds, level_count, class_count, state.min_weight), 1
    )
    for class_code in range(class_count):
        missing_weight = counts[(ranks.size - 1) * class_count + class_code]
        counts[interval_count * class_count + class_code] = missing_weight
        if not level_count:
            counts[class_code] = 0.0
    return interval_count + 1


@kernel
def _select_feature(state: BucketState) -> int:
    """Return the feature whose buckets classify the most weight correctly."""
    best_feature = 0
    max_correct_weight = -1.0
    for feature in range(state.feature_count):
        ranks = state.ranks[feature]
        _count_codes(state, ranks)
        is_numeric = state.category_counts[feature] < 0
        bucket_count = _merge_numeric_codes(state, ranks) if is_numeric else ranks.size
        correct_weight = 0.0
        for bucket in range(bucket_count):
            majority_weight = 0.0
            for code in range(state.class_count):
                majority_weight = max(
                    majority_weight, state.counts[bucket * state.class_count + code]
                )
            correct_weight += majority_weight
        if correct_weight > max_correct_weight * (1 + RELATIVE_TOLERANCE):
            best_feature = feature
            max_correct_weight = correct_weight
            state.best_bucket_count = bucket_count
            for slot in range(bucket_count * state.class_count):
                state.best_counts[slot] = state.counts[slot]
            for bucket in range(bucket_count):
                state.best_thresholds[bucket] = state.thresholds[bucket]
    return best_feature


class BucketSearch:
    """A workspace for selecting the rule of `data`, or of any subset of its rows.

    `data` must have a feature. An interval grows until its majority class has `min_weight`.
    """

    def __init__(self, data: matai.Dataset, min_weight: float) -> None:
        ranks = get_ranks(data)
        self._features = data.features
        self._table_rows = build_feature_view(data).rows
        self._class_codes = np.ascontiguousarray(data.y, np.int32)
        self._weights = np.ascontiguousarray(data.weights)
        bucket_capacity = ranks.get_field("size").max() + 1
        counts, self._best_counts = np.empty((2, bucket_capacity, len(data.classes)))
        thresholds, self._best_thresholds = np.empty((2, bucket_capacity))
        dense_code_count = self._table_rows.max() + 1 if data.is_sparse else 0
        self._state = BucketState(
            ranks=ranks,
            category_counts=get_category_counts(data),
            feature_count=len(data.features),
            class_count=len(data.classes),
            min_weight=min_weight,
            dense_codes=np.empty(dense_code_count, np.int32),
            dense_code_count=dense_code_count,
            counts=counts,
            thresholds=thresholds,
            best_counts=self._best_counts,
            best_thresholds=self._best_thresholds,
        )

    def find_best_buckets(self, rows: Ints | None = None) -> tuple[int, Floats, Floats]:
        """Return the most accurate feature's index, thresholds, and class weights by bucket.

        `rows` are the training rows, by default all. The missing values' bucket is last.
        """
        state = self._state
        arrays = self._table_rows, self._class_codes, self._weights
        if rows is not None:
            indices = rows.astype(np.intp)
            arrays = arrays[0][indices], arrays[1][indices], arrays[2][indices]
        state.rows, state.class_codes, state.weights = arrays
        state.row_count = len(arrays[0])
        feature_index = _select_feature(state)
        bucket_count = state.best_bucket_count
        threshold_count = 0 if self._features[feature_index].has_labels else bucket_count - 2
        return (
            feature_index,
            self._best_thresholds[:threshold_count].copy(),
            self._best_counts[:bucket_count].copy(),
        )
