"""Choosing a design's columns, and their statistics after imputation.

These sums round differently from those of `preprocessing.statistics`, which the filters use.
Neither can replace the other without changing results: a tree after `standardize` can send a value
on a threshold to either side.
"""

import math
import sys

from matai.base.arrays import Bytes, Floats, Ints, Longs
from matai.jit import Struct, helper, kernel, offset_pointer

MAX_FLOAT = sys.float_info.max


class ColumnFit(Struct):
    # Feature `i` has `values[offsets[i]:offsets[i + 1]]`.
    values: Floats
    offsets: Longs
    # The fraction of the total weight by value or, if `shares_fractions`, by row.
    fractions: Floats
    shares_fractions: bool
    feature_count: int
    # By feature. A numeric feature's count is -1, which is also the code of its column.
    category_counts: Longs
    scales_by_range: bool
    standardizes_indicators: bool
    # `has_narrow_range` is set if a nonzero range is at most `narrow_range_ratio` of its magnitude.
    narrow_range_ratio: float
    has_narrow_range: bool
    # By feature: whether it varies only by rounding.
    is_constant: Bytes
    # A buffer for one feature's categories.
    frequencies: Floats
    # Outputs by feature.
    minimums: Floats
    maximums: Floats
    fill_values: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    # Outputs by column. A density is the weighted fraction of rows that are nonzero.
    column_count: int
    feature_indices: Ints
    category_codes: Ints
    centres: Floats
    scales: Floats
    densities: Floats


@helper
def _append_column(
    state: ColumnFit, feature: int, code: int, centre: float, scale: float, density: float
) -> None:
    column = state.column_count
    state.feature_indices[column] = feature
    state.category_codes[column] = code
    state.centres[column] = centre
    state.scales[column] = scale
    state.densities[column] = density
    state.column_count = column + 1


@helper
def _fit_bounds(state: ColumnFit, feature: int, values: Floats, count: int) -> tuple[float, float]:
    """Set the feature's bounds, and return its range with infinity clipped to them."""
    low = math.inf
    high = -math.inf
    has_infinity = False
    for index in range(count):
        value = values[index]
        if abs(value) == math.inf:
            has_infinity = True
        else:
            low = value if value < low else low
            high = value if value > high else high
    if low > high:
        low = 0.0
        high = 0.0
    state.minimums[feature] = low
    state.maximums[feature] = high
    if low < high and high / 2 - low / 2 <= state.narrow_range_ratio / 2 * max(-low, high):
        state.has_narrow_range = True
    if state.is_constant[feature]:
        high = low
    margin = high - low if high > low else abs(high) + 1
    lower_bound = max(low - margin, -MAX_FLOAT)
    upper_bound = min(high + margin, MAX_FLOAT)
    state.lower_bounds[feature] = lower_bound
    state.upper_bounds[feature] = upper_bound
    if has_infinity:
        low = math.inf
        high = -math.inf
        for index in range(count):
            if not math.isnan(values[index]):
                value = min(max(values[index], lower_bound), upper_bound)
                low = min(low, value)
                high = max(high, value)
    return low, high


@helper
def _fit_numeric_column(
    state: ColumnFit, feature: int, values: Floats, fractions: Floats, count: int
) -> None:
    low, high = _fit_bounds(state, feature, values, count)
    state.fill_values[feature] = low
    half_range = high / 2 - low / 2
    if half_range == 0:
        return
    # Moments are computed on min-max scaled values, which neither overflow nor lose digits.
    total = 0.0
    present_fraction = 0.0
    density = 0.0
    for index in range(count):
        value = values[index]
        density += fractions[index] * (value != 0)
        if not math.isnan(value):
            total += (min(max(value, low), high) / 2 - low / 2) / half_range * fractions[index]
            present_fraction += fractions[index]
    mean = total / max(present_fraction, 1e-300)
    state.fill_values[feature] = low + mean * half_range + mean * half_range
    centre = low
    half_scale = half_range
    if not state.scales_by_range:
        variance = 0.0
        for index in range(count):
            value = values[index]
            if not math.isnan(value):
                deviation = (min(max(value, low), high) / 2 - low / 2) / half_range - mean
                variance += deviation * deviation * fractions[index]
        centre = state.fill_values[feature]
        half_scale *= math.sqrt(variance)
    # Subtracting a centre would overflow where the range exceeds the largest float.
    if half_range > MAX_FLOAT / 2:
        centre = 0.0
    if half_scale > 0:
        scale = 2 * min(half_scale, MAX_FLOAT / 2)
        _append_column(state, feature, state.category_counts[feature], centre, scale, density)


@helper
def _fit_indicator_columns(
    state: ColumnFit, feature: int, values: Floats, fractions: Floats, count: int
) -> None:
    """Append a column for each category that some, but not all, rows have."""
    category_count = state.category_counts[feature]
    state.minimums[feature] = 0.0
    state.maximums[feature] = 0.0
    state.lower_bounds[feature] = -1.0
    state.upper_bounds[feature] = category_count
    frequencies = state.frequencies
    for code in range(category_count):
        frequencies[code] = 0.0
    for index in range(count):
        if values[index] >= 0:
            frequencies[int(values[index])] += fractions[index]
    mode = 0
    observed_count = 0
    total = 0.0
    for code in range(category_count):
        if round(frequencies[code] * 1e12) > round(frequencies[mode] * 1e12):
            mode = code
        observed_count += frequencies[code] > 0
        total += frequencies[code]
    state.fill_values[feature] = mode
    if observed_count < 2:
        return
    for code in range(1 if category_count == 2 else 0, category_count):
        frequency = frequencies[code]
        if frequency > 0:
            # Missing values are imputed with the mode.
            if code == mode:
                frequency += 1 - total
            frequency = min(max(frequency, 1e-300), 1 - 1e-16)
            centre = 0.0
            scale = 1.0
            if state.standardizes_indicators:
                centre = frequency
                scale = math.sqrt(frequency * (1 - frequency))
            _append_column(state, feature, code, centre, scale, frequency)


@kernel
def fit_columns(state: ColumnFit) -> int:
    """Write the non-constant numeric columns and then the indicators, and return their count."""
    state.column_count = 0
    for is_nominal in range(2):
        for feature in range(state.feature_count):
            if (state.category_counts[feature] >= 0) != is_nominal:
                continue
            start = state.offsets[feature]
            count = state.offsets[feature + 1] - start
            values = offset_pointer(state.values, start)
            fractions = offset_pointer(state.fractions, 0 if state.shares_fractions else start)
            if is_nominal:
                _fit_indicator_columns(state, feature, values, fractions, count)
            else:
                _fit_numeric_column(state, feature, values, fractions, count)
    return state.column_count
