"""Lower bounds on the distances from a query to a block of rows, by a float32 matrix product.

Numeric values are clamped to [0, 1], which increases no term of a distance, and centred. For such
a query u and row v, the squared distance is |u|^2 + |v|^2 - 2 u.v. The two norms are the biases.

A missing value is encoded as 1/2. Let a and b indicate that the query's and the row's value are
missing, and let p and q be their distances from 1/2. The squared term then lacks
(a + b) / 4 + b (p + a / 2) + a q: a part of each bias, and two more columns of the product. The
Manhattan term lacks (a + b) / 2. Categories are compared as bytes, and a collision lowers a bound.

A float32 sum of n products errs by at most about n 2^-24 times the sum of their magnitudes (Higham,
2002), which here is at most the distance plus twice the norms. `relative_error` is four times that
factor. Each bias is lowered by that fraction of its norm, and the cutoff raised by that fraction of
itself, so no row within the cutoff is rejected.
"""

from matai.base.arrays import Bytes, Floats
from matai.jit import helper, inlined, offset_pointer, popcount
from matai.jit.vectors import Vector
from matai.neighbours.block_vectors import (
    BLOCK_SIZE,
    MAX_MISMATCH_COLUMNS,
    Floats32,
    add_absolute_differences,
    add_mismatches,
    add_products,
    load_block_vector,
    mask_less_equal,
    store_float32,
)
from matai.neighbours.layout import DenseIndex

ERROR_PER_TERM = 2.0**-22
# The roundings of the inputs, the bias and the category count, as a number of terms.
EXTRA_TERM_COUNT = 8
# A bound on the error from float32 underflow.
UNDERFLOW_ERROR = 1e-30
# Categories are hashed to the bytes below this one. A missing value is this byte in a row and the
# next in a query, so it matches nothing.
MISSING_CODE = 254
# Any centre gives valid bounds. The mean of about this many rows keeps the norms small.
CENTRE_SAMPLE_SIZE = 16
BISECTION_STEP_COUNT = 7


@inlined
def _clamp_value(value: float) -> float:
    """Return `value` clamped to [0, 1], or 1/2 if it is missing."""
    value = value if value == value else 0.5
    value = value if value > 0.0 else 0.0
    return value if value < 1.0 else 1.0


@inlined
def encode_row(
    index: DenseIndex, values: Floats, columns: Floats32, codes: Bytes, is_query: bool
) -> float:
    """Write one row's `values` to `columns` and `codes`, and return its bias.

    A query is contiguous, and an indexed row is one lane of a block.
    """
    prefilter = index.prefilter
    stride = 1 if is_query else BLOCK_SIZE
    is_squared = index.is_squared
    factor = -2.0 if is_query and is_squared else 1.0
    numeric_features = prefilter.numeric_features
    centres = prefilter.centres
    norm = 0.0
    missing_count = 0
    for column in range(prefilter.numeric_count):
        feature = numeric_features[column]
        value = values[feature]
        centred = _clamp_value(value) - centres[feature]
        store_float32(columns, column * stride, factor * centred)
        norm += centred * centred if is_squared else abs(centred)
        missing_count += value != value
    for position in range(prefilter.incomplete_count):
        value = values[prefilter.incomplete_features[position]]
        indicator = 0.0 if value == value else 1.0
        deviation = abs(_clamp_value(value) - 0.5)
        column = prefilter.numeric_count + 2 * position
        store_float32(
            columns, column * stride, deviation + indicator / 2 if is_query else indicator
        )
        store_float32(columns, (column + 1) * stride, indicator if is_query else deviation)
    # A missing category counts as a mismatch, which exceeds its term by this much.
    excess = 0.0
    nominal_features = prefilter.nominal_features
    for column in range(prefilter.nominal_count):
        feature = nominal_features[column]
        value = values[feature]
        if value == value:
            code = int(value)
            codes[column * stride] = code if 0 <= code < MISSING_CODE else code % MISSING_CODE
        else:
            codes[column * stride] = MISSING_CODE + is_query
            excess += 1 - index.missing_factors[feature]
    bias = norm + missing_count / 4 if is_squared else missing_count / 2
    return bias - excess - prefilter.relative_error * (norm + excess)


@helper
def _choose_columns(index: DenseIndex) -> None:
    """Set `index.has_missing`, and every field of the prefilter but the blocks."""
    prefilter = index.prefilter
    feature_count = index.feature_count
    # A column's sum is NaN if it has a missing value.
    sums = prefilter.centres
    for feature in range(feature_count):
        sums[feature] = 0.0
    for row in range(index.row_count):
        values = offset_pointer(index.values, row * feature_count)
        for feature in range(feature_count):
            sums[feature] += values[feature]
    index.has_missing = False
    prefilter.numeric_count = 0
    prefilter.nominal_count = 0
    prefilter.incomplete_count = 0
    sample_size = min(index.row_count, CENTRE_SAMPLE_SIZE)
    step = index.row_count // sample_size * feature_count
    for feature in range(feature_count):
        has_missing = sums[feature] != sums[feature]
        index.has_missing |= has_missing
        if index.is_nominal[feature]:
            prefilter.nominal_features[prefilter.nominal_count] = feature
            prefilter.nominal_count += 1
            continue
        prefilter.numeric_features[prefilter.numeric_count] = feature
        prefilter.numeric_count += 1
        if has_missing and index.is_squared:
            prefilter.incomplete_features[prefilter.incomplete_count] = feature
            prefilter.incomplete_count += 1
        total = 0.0
        for sample in range(sample_size):
            total += _clamp_value(index.values[sample * step + feature])
        prefilter.centres[feature] = total / sample_size
    prefilter.column_count = prefilter.numeric_count + 2 * prefilter.incomplete_count
    term_count = prefilter.column_count + prefilter.nominal_count // MAX_MISMATCH_COLUMNS
    prefilter.relative_error = (term_count + EXTRA_TERM_COUNT) * ERROR_PER_TERM


@inlined
def build_prefilter(index: DenseIndex) -> None:
    """Encode the rows of `index.ordered_values`."""
    _choose_columns(index)
    prefilter = index.prefilter
    # Unused lanes could otherwise hold subnormal numbers, which are slow to multiply.
    block_length = (1 + prefilter.column_count) * BLOCK_SIZE
    for offset in range((index.block_count - 1) * block_length, index.block_count * block_length):
        store_float32(prefilter.block_columns, offset, 0.0)
    for block in range(index.block_count):
        for lane in range(min(BLOCK_SIZE, index.row_count - block * BLOCK_SIZE)):
            position = block * BLOCK_SIZE + lane
            bias_offset = block * block_length + lane
            code_offset = block * prefilter.nominal_count * BLOCK_SIZE + lane
            bias = encode_row(
                index,
                offset_pointer(index.ordered_values, position * index.feature_count),
                offset_pointer(prefilter.block_columns, bias_offset + BLOCK_SIZE),
                offset_pointer(prefilter.block_codes, code_offset),
                False,
            )
            store_float32(prefilter.block_columns, bias_offset, bias)


@inlined
def compute_block_bounds(index: DenseIndex, block: int, columns: Floats32, codes: Bytes) -> Vector:
    """Return the lower bounds for `block` and an encoded query, less the query's bias."""
    prefilter = index.prefilter
    offset = block * (1 + prefilter.column_count) * BLOCK_SIZE
    bounds = load_block_vector(prefilter.block_columns, offset)
    matrix = offset_pointer(prefilter.block_columns, offset + BLOCK_SIZE)
    if index.is_squared:
        bounds = add_products(bounds, matrix, columns, prefilter.column_count)
    else:
        bounds = add_absolute_differences(bounds, matrix, columns, prefilter.column_count)
    start = 0
    while start < prefilter.nominal_count:
        offset = (block * prefilter.nominal_count + start) * BLOCK_SIZE
        bounds = add_mismatches(
            bounds,
            offset_pointer(prefilter.block_codes, offset),
            offset_pointer(codes, start),
            min(prefilter.nominal_count - start, MAX_MISMATCH_COLUMNS),
        )
        start += MAX_MISMATCH_COLUMNS
    return bounds


@inlined
def compute_bound_limit(index: DenseIndex, cutoff: float, query_bias: float) -> float:
    """Return the largest result of `compute_block_bounds` for a row within `cutoff`."""
    return cutoff * (1 + index.prefilter.relative_error) - query_bias + UNDERFLOW_ERROR


@inlined
def select_nearest_lanes(
    index: DenseIndex, bounds: Vector, lanes: int, query_bias: float, count: int
) -> int:
    """Return about `count` of the bits of `lanes`: those with the smallest `bounds`."""
    # Bisecting the square root of the distance gives small distances a finer resolution.
    root = 1.0
    step = 0.5
    for _ in range(BISECTION_STEP_COUNT):
        limit = (root - step) * (root - step) * index.feature_count - query_bias
        selected = lanes & mask_less_equal(bounds, limit)
        if popcount(selected) >= count:
            lanes = selected
            root -= step
        step /= 2
    return lanes
