"""The kernel that scores each fold's test rows with that fold's tables."""

import math

import numpy as np

from matai import Floats
from matai.kernels import (
    get_dense_column,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    store_vector,
)
from matai_naive_bayes.fitting_kernel import MAX_FLOAT, MAX_STEP_COUNT, NUMERIC_TABLE_ROWS, Folds

MIN_LIKELIHOOD = 1e-75
MIN_LOG_LIKELIHOOD = math.log(MIN_LIKELIHOOD)
SQRT_HALF = math.sqrt(0.5)
PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# Below this product of an interval's width and its z-score plus 2, both in standard deviations,
# the series for its log mass has an error under 1e-13.
MAX_SERIES_WIDTH = 0.05
# The number of slots, a power of two, in the cache of one feature's log-likelihoods by value.
CACHE_SIZE = 128


@inlined
def _compute_log_mass(distance: float, std: float, precision: float, log_peak: float) -> float:
    """Return the log normal mass of an interval of width `precision`, at `distance` from the mean.

    `log_peak` is the log of `precision` times the density at the mean.
    """
    width = precision / std
    z_score = distance / std
    if width * (z_score + 2) < MAX_SERIES_WIDTH:
        # The Taylor series in `width`, to its fourth power.
        z_squared = z_score * z_score
        width_squared = width * width
        quartic = width_squared * (z_squared * (z_squared + 4) - 2) * (1 / 2880)
        log_mass = log_peak - z_squared / 2 + width_squared * ((z_squared - 1) * (1 / 24) - quartic)
        return log_mass if log_mass > MIN_LOG_LIKELIHOOD else MIN_LOG_LIKELIHOOD
    near_tail = math.erfc((distance - precision / 2) / std * SQRT_HALF)
    far_tail = math.erfc((distance + precision / 2) / std * SQRT_HALF)
    probability = (near_tail - far_tail) / 2
    return math.log(probability) if probability > MIN_LIKELIHOOD else MIN_LOG_LIKELIHOOD


@inlined
def _apply_softmax(scores: Floats, log_prior: Floats, class_count: int) -> None:
    """Replace one row's log-likelihoods by its class probabilities."""
    max_score = -math.inf
    for code in range(class_count):
        scores[code] += log_prior[code]
        max_score = scores[code] if scores[code] > max_score else max_score
    total = 0.0
    for code in range(class_count):
        scores[code] = math.exp(scores[code] - max_score)
        total += scores[code]
    for code in range(class_count):
        scores[code] /= total


@kernel
def compute_probabilities(folds: Folds, cache: Floats, output: Floats) -> None:
    """Write the class probabilities of each of `folds.row_indices` to `output`, which must be zero.

    `cache` has `CACHE_SIZE` slots, each of a category or step number and its log-likelihoods,
    and then one value for each class.
    """
    features = folds.features
    table_rows = features.rows
    row_indices = folds.row_indices
    class_count = folds.class_count
    vector_end = class_count & -4
    log_peaks = offset_pointer(cache, CACHE_SIZE * (class_count + 1))
    for fold in range(folds.fold_count):
        start = folds.row_offsets[fold]
        end = folds.row_offsets[fold + 1]
        table = offset_pointer(folds.tables, fold * folds.table_size)
        for feature in range(features.feature_count):
            if folds.cancel_flag[0]:
                return
            values = get_dense_column(features, feature)
            category_count = folds.category_counts[feature]
            is_numeric = category_count < 0
            precision = table[2 * class_count] if is_numeric else 1.0
            for slot in range(CACHE_SIZE if is_numeric else min(CACHE_SIZE, category_count)):
                cache[slot * (class_count + 1)] = math.nan
            for code in range(class_count if is_numeric else 0):
                log_peaks[code] = math.log(precision / table[class_count + code] * PEAK_DENSITY)
            for index in range(start, end):
                step = values[table_rows[row_indices[index]]]
                if not abs(step) <= MAX_FLOAT:
                    continue
                if is_numeric:
                    step = np.rint(step / precision)
                slot = int(step if abs(step) < MAX_STEP_COUNT else 0.0) & (CACHE_SIZE - 1)
                entry = offset_pointer(cache, slot * (class_count + 1))
                if entry[0] != step:
                    entry[0] = step
                    for code in range(class_count):
                        if is_numeric:
                            distance = abs(step * precision - table[code])
                            std = table[class_count + code]
                            log_mass = _compute_log_mass(distance, std, precision, log_peaks[code])
                        else:
                            log_mass = math.log(table[int(step) * class_count + code])
                        entry[1 + code] = log_mass
                scores = offset_pointer(output, index * class_count)
                for code in range(0, vector_end, 4):
                    total = load_vector4(scores, code) + load_vector4(entry, 1 + code)
                    store_vector(scores, code, total)
                for code in range(vector_end, class_count):
                    scores[code] += entry[1 + code]
            row_count = NUMERIC_TABLE_ROWS if is_numeric else category_count
            table = offset_pointer(table, row_count * class_count)
        for code in range(class_count):
            cache[code] = math.log(folds.priors[fold * class_count + code])
        for index in range(start, end):
            _apply_softmax(offset_pointer(output, index * class_count), cache, class_count)
