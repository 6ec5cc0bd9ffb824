"""Quantile binning: dividing a numeric feature's distinct values into bins of about equal weight.

The rules differ in how they handle a value whose weight spans a quantile. `compute_quantile_cuts`
has those that NumPy can vectorize. `assign_greedy_bins` is sequential, and is written to be
compiled into a kernel. This module does not import numba, so that filters can use it at no cost.
"""

from typing import Literal

import numpy as np

from matai.base.arrays import Floats, Ints

# Keeps rounding errors in a cumulative weight from moving a cut past an exact quantile.
QUANTILE_TOLERANCE = 1e-9


def compute_quantile_cuts(
    values: Floats, weights: Floats, max_bins: int, rule: Literal["nearest", "ceiling"] = "nearest"
) -> Floats:
    """Return ascending cut points that divide `values`, with `weights`, into about `max_bins` bins.

    `values` must not contain NaN. Each cut is the midpoint of two consecutive distinct values, and
    a value that equals a cut belongs to the lower bin. `rule` selects the cut for each quantile:

    - "nearest": where the cumulative weight is nearest to the quantile.
    - "ceiling": after the first value at which the cumulative weight reaches the quantile. The
      value at the first quantile is also cut off from below, which can add one bin. With at most
      `max_bins` distinct values, each has its own bin.
    """
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) < 2:
        return np.empty(0)
    cumulative_weights = np.cumsum(np.bincount(codes, weights))
    quantiles = np.arange(1, max_bins) / max_bins
    if rule == "nearest":
        fractions = cumulative_weights[:-1] / weights.sum()
        indices = np.unique((fractions[:-1] / 2 + fractions[1:] / 2).searchsorted(quantiles))
        return np.unique(levels[indices] / 2 + levels[indices + 1] / 2)
    indices = np.arange(len(levels) - 1)
    if len(levels) > max_bins:
        target_weights = cumulative_weights[-1] * (quantiles - QUANTILE_TOLERANCE)
        quantile_indices = cumulative_weights.searchsorted(target_weights)
        indices = np.intersect1d(indices, np.append(quantile_indices, quantile_indices[:1] - 1))
    lower = levels[indices]
    upper = levels[indices + 1]
    with np.errstate(invalid="ignore"):
        midpoints = lower / 2 + upper / 2
    # If the values are adjacent floats or infinite, the midpoint may not separate them.
    return np.where(midpoints < upper, midpoints, lower)


def assign_greedy_bins(
    level_weights: Floats, level_count: int, max_bins: int, min_bin_weight: float, level_bins: Ints
) -> int:
    """Write the bin of each distinct value to `level_bins`, and return the number of bins.

    `level_weights` has the weights of `level_count` values in ascending order. A bin is closed once
    it has `min_bin_weight` and an equal fraction of the weight that remains for `max_bins` bins. A
    value of weight 0 joins the current bin. To call this from a kernel, wrap it with `inlined`.
    """
    remaining_weight = 0.0
    remaining_count = 0
    for level in range(level_count):
        remaining_weight += level_weights[level]
        remaining_count += level_weights[level] > 0
    bin_index = 0
    bin_weight = 0.0
    for level in range(level_count):
        weight = level_weights[level]
        if weight > 0:
            open_bin_count = max_bins - bin_index
            target_weight = 0.0
            if remaining_count >= open_bin_count:
                target_weight = (remaining_weight + bin_weight) / open_bin_count
            reaches_target = bin_weight >= target_weight or weight >= target_weight
            if reaches_target and bin_weight >= min_bin_weight and open_bin_count > 1:
                bin_index += 1
                bin_weight = 0.0
            bin_weight += weight
            remaining_weight -= weight
            remaining_count -= 1
        level_bins[level] = bin_index
    return bin_index + 1
