"""Kernels that find the interval of a value among ascending cut points."""

import math

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import (
    FeatureView,
    build_feature_view,
    get_category_counts,
    get_dense_column,
    inlined,
    kernel,
    offset_pointer,
    select,
)


@inlined
def find_interval(cuts: Floats, cut_count: int, value: float) -> int:
    """Return how many of the first `cut_count` of `cuts` are less than `value`."""
    index = 0
    length = cut_count + 1
    while length > 1:
        half = length >> 1
        index = select(cuts[index + half - 1] < value, index + half, index)
        length -= half
    return index


@kernel
def write_intervals(
    features: FeatureView, category_counts: Ints, cuts: Floats, cut_offsets: Longs, output: Floats
) -> None:
    rows = features.rows
    row_count = features.row_count
    column = 0
    for feature in range(features.feature_count):
        if category_counts[feature] >= 0:
            continue
        values = get_dense_column(features, feature)
        column_cuts = offset_pointer(cuts, cut_offsets[column])
        cut_count = cut_offsets[column + 1] - cut_offsets[column]
        destination = offset_pointer(output, column * row_count)
        for index in range(row_count):
            value = values[rows[index]]
            interval = find_interval(column_cuts, cut_count, value)
            destination[index] = float(interval) if value == value else math.nan
        column += 1


def compute_intervals(data: matai.Dataset, cuts: Floats, cut_offsets: Longs) -> Floats:
    """Return the interval of each numeric value of `data`, or NaN, as `[numeric feature, row]`.

    Numeric feature `i` has the cuts `cuts[cut_offsets[i]:cut_offsets[i + 1]]`.
    """
    category_counts = get_category_counts(data)
    numeric_count = np.count_nonzero(category_counts < 0)
    if numeric_count != len(cut_offsets) - 1:
        raise matai.DataError(
            f"The filter discretize was fitted to {len(cut_offsets) - 1:,} numeric columns, but "
            f"{data.name} has {numeric_count:,}."
        )
    output = np.empty((numeric_count, len(data)))
    write_intervals(build_feature_view(data), category_counts, cuts, cut_offsets, output)
    return output
