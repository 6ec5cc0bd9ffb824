"""Feature scores that need no contingency table: correlation and ReliefF."""

import numpy as np

import matai
from matai import Floats, one_hot
from matai.helpers.arrays import Ints
from matai.helpers.preprocessing import (
    compute_mean_or_mode,
    find_binary_scale,
    iter_finite_values,
    iter_stored_columns,
)

NEIGHBOUR_COUNT = 10
# ReliefF compares every row with every other, up to this many pairs of values. Then it samples.
MAX_COMPARED_VALUES = 10**10
MIN_SAMPLE_SIZE = 200


def _scale_target(data: matai.Dataset) -> Floats:
    """Return a numeric target in units in which its differences and squares cannot overflow."""
    return np.asarray(data.y / find_binary_scale(np.abs(data.y).max()))


def compute_correlations(data: matai.Dataset) -> Floats:
    """Return each feature's absolute Pearson correlation with the target of `data`.

    Categories and classes are one-hot encoded, and their correlations averaged by frequency.
    Missing values are imputed with the mean or mode.
    """
    fractions = data.weights / data.weights.sum()
    if data.classes:
        targets = one_hot(data.y, len(data.classes))
    else:
        targets = _scale_target(data)[:, None]
        targets = targets - targets[0]
    targets = targets - fractions @ targets
    target_stds = np.sqrt(fractions @ targets**2)
    targets *= fractions[:, None] / np.where(target_stds, target_stds, 1)
    target_frequencies = data.prior() if data.classes else np.ones(1)

    scores = []
    columns = zip(iter_stored_columns(data), iter_finite_values(data), strict=True)
    for (feature, rows, values), finite_column in columns:
        fill_value = compute_mean_or_mode(*finite_column)
        values = np.where(np.isfinite(values), values, fill_value)
        if feature.has_labels:
            codes = values.astype(np.intp)
            frequencies = np.bincount(codes, fractions[rows], 1).astype(np.float64)
            sums = [np.bincount(codes, target, 1) for target in targets[rows].T]
            covariances = np.array(sums, float).T
            # A sparse column does not store category 0, so derive it from the others.
            frequencies[0] = 1 - frequencies[1:].sum()
            covariances[0] = -covariances[1:].sum(0)
            variances = frequencies * (1 - frequencies)
        else:
            unit = find_binary_scale(np.abs(values).max(initial=0))
            values = values / unit
            mean = fill_value / unit
            frequencies = np.ones(1)
            variances = np.array([fractions[rows] @ (values - mean) ** 2])
            if len(values) < len(data):
                # Add the implicit zeros.
                variances += (1 - fractions[rows].sum()) * mean**2
            else:
                # Centring first avoids cancellation with a large mean.
                values -= mean
            covariances = (values @ targets[rows])[None]
        stds = np.sqrt(np.where(variances > 0, variances, np.inf))
        scores.append((frequencies / stds) @ np.abs(covariances) @ target_frequencies)
    return np.array(scores)


def compute_relief_weights(data: matai.Dataset, seed: int) -> Floats:
    """Return each feature's ReliefF weight (Kononenko, 1994). `seed` samples a large `data`.

    For a numeric target, this is RReliefF (Robnik-Šikonja and Kononenko, 1997).
    """
    from matai.helpers.neighbours import NeighbourIndex

    if data.classes:
        data = data.take(np.argsort(data.y, kind="stable"))
    index = NeighbourIndex(data, squared=False)
    row_count = len(data)
    sample_size = max(MIN_SAMPLE_SIZE, MAX_COMPARED_VALUES // (row_count * len(data.features) + 1))
    rows = np.sort(np.random.default_rng(seed).permutation(row_count)[:sample_size])
    fractions = data.weights[rows] / data.weights[rows].sum()

    def find_weighted_neighbours(start: int, end: int) -> tuple[Ints, Floats]:
        """Return the neighbours in `range(start, end)`, and each row's weight split among them."""
        starts = np.full(len(rows), start)
        ends = np.full(len(rows), end)
        neighbours = index.find_neighbours(rows, starts, ends, NEIGHBOUR_COUNT)
        is_valid = neighbours >= 0
        pair_weights = fractions / np.maximum(is_valid.sum(axis=1), 1)
        return neighbours, pair_weights[:, None] * is_valid

    if not data.classes:
        neighbours, weights = find_weighted_neighbours(0, row_count)
        targets = _scale_target(data)
        differences = np.abs(targets[neighbours] - targets[rows, None])
        miss_weights = weights * differences / (np.ptp(targets) or 1)
        hit_weights = weights - miss_weights
        return index.sum_differences(
            miss_weights / (miss_weights.sum() or 1) - hit_weights / (hit_weights.sum() or 1)
        )
    prior = data.prior()
    y = data.y[rows]
    class_offsets = data.y.searchsorted(np.arange(len(prior) + 1))
    scores = np.zeros(len(data.features))
    for code in np.flatnonzero(prior):
        # Nearest hits count against a feature, and nearest misses for it, by their class's prior.
        factors = np.where(y == code, -1, prior[code] / np.maximum(1 - prior[y], 1e-300))
        _, weights = find_weighted_neighbours(class_offsets[code], class_offsets[code + 1])
        scores += index.sum_differences(weights * factors[:, None])
    return scores
