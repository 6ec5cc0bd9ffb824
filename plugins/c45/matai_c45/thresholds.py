"""C4.5's numeric thresholds: the candidate cuts, and moving a threshold to a training value."""

import numpy as np

from matai import Floats
from matai.helpers.arrays import Ints, widen_float32
from matai.kernels import (
    DONE,
    Search,
    SplitFinder,
    get_dense_codes,
    helper,
    inlined,
    is_within_tolerance,
    kernel,
)

# A training value at the midpoint counts as below it, despite rounding errors in either.
MIDPOINT_TOLERANCE = 1e-4
ROUNDING_TOLERANCE = 1e-5
# From this magnitude, float32 has a spacing of at least 1, so thresholds are not rounded.
MAX_ROUNDED_THRESHOLD = 2.0**23


@helper
def _mark_codes(search: Search, feature: int, rows: Ints, row_count: int, code_marks: Ints) -> None:
    """Set `code_marks` to 1 for the codes of `feature` that occur in `rows`, and to 0 otherwise."""
    codes = get_dense_codes(search, feature)
    for code in range(search.features.ranks[feature].size):
        code_marks[code] = 0
    for index in range(row_count):
        code_marks[codes[rows[index]]] = 1


@kernel
def fill_split_tolerances(search: Search, rows: Ints, row_count: int, code_marks: Ints) -> int:
    """Treat values that agree to five digits as equal, unless most of a feature's values do.

    `code_marks` is a buffer from `allocate_code_marks`. Returns `DONE`.
    """
    for feature in range(search.features.count):
        ranks = search.features.ranks[feature]
        search.features.min_differences[feature] = 0.0
        if search.features.category_counts[feature] >= 0 or not ranks.max_close_span:
            continue
        _mark_codes(search, feature, rows, row_count, code_marks)
        value_count = 0
        cut_count = 0
        previous_value = 0.0
        for code in range(ranks.size - 1):
            if code_marks[code]:
                cut_count += value_count > 0 and not is_within_tolerance(
                    previous_value, ranks.levels[code], ROUNDING_TOLERANCE
                )
                value_count += 1
                previous_value = ranks.levels[code]
        if 4 * cut_count >= value_count:
            search.features.min_differences[feature] = ROUNDING_TOLERANCE
    return DONE


@inlined
def _find_floor_index(levels: Floats, level_count: int, limit: float) -> int:
    low, high = 0, level_count - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if levels[middle] <= limit else (low, middle - 1)
    return low


@kernel
def lower_to_training_values(
    search: Search,
    features: Ints,
    thresholds: Floats,
    successors: Floats,
    node_count: int,
    rows: Ints,
    row_count: int,
    code_marks: Ints,
) -> int:
    """Move each threshold to the largest training value that is not above the midpoint.

    `successors` receives the next larger training value, if there is one.
    `code_marks` is a buffer from `allocate_code_marks`. Returns `DONE`.
    """
    for node in range(node_count):
        successors[node] = np.nan
    for feature in range(search.features.count):
        if search.features.category_counts[feature] >= 0:
            continue
        ranks = search.features.ranks[feature]
        levels = ranks.levels
        is_marked = False
        for node in range(node_count):
            if features[node] != feature:
                continue
            if not is_marked:
                _mark_codes(search, feature, rows, row_count, code_marks)
            is_marked = True
            midpoint = thresholds[node]
            code = _find_floor_index(levels, ranks.size - 1, midpoint)
            next_code = code + 1
            while not code_marks[next_code]:
                next_code += 1
            while not code_marks[code]:
                code -= 1
            distance_below = midpoint - levels[code]
            if levels[next_code] - midpoint < MIDPOINT_TOLERANCE * distance_below:
                code = next_code
                next_code += 1
                while next_code < ranks.size - 1 and not code_marks[next_code]:
                    next_code += 1
            thresholds[node] = levels[code]
            successors[node] = levels[next_code]
    return DONE


def allocate_code_marks(finder: SplitFinder) -> Ints:
    """Return a buffer with an element for each rank code of any numeric feature of `finder`."""
    return np.zeros(finder.search.features.table_row_count + 2, np.int32)


def round_thresholds(thresholds: Floats, successors: Floats) -> None:
    """Raise `thresholds` in place to their float32 copies, where those are below `successors`."""
    bounded = np.where(np.abs(thresholds) < MAX_ROUNDED_THRESHOLD, thresholds, np.nan)
    rounded = widen_float32(bounded.astype(np.float32))
    np.putmask(thresholds, (rounded > thresholds) & (rounded < successors), rounded)
