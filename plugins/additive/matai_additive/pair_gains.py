"""The gains by which pairs of features are ranked."""

import numpy as np

from matai import Floats
from matai.helpers.arrays import Array
from matai_additive.binning import MAX_PAIR_BINS


def _sum_newton_scores(*regions: Floats) -> Floats:
    """Return gradient^2 / (Hessian + 1), summed over `regions` and outputs.

    Each region is indexed `[pair, gradient or Hessian, output, first cut, second cut]`.
    """
    scores = np.array([sums[:, 0] ** 2 / (np.abs(sums[:, 1]) + 1) for sums in regions])
    return np.asarray(scores.sum(axis=(0, 2)))


def compute_pair_gains(
    pairs: list[tuple[int, int]], bin_indices: list[Array], derivatives: Floats
) -> Floats:
    """Return the gain of each pair's best split into quadrants, beyond its two single cuts.

    `derivatives` has the weighted gradients of each output, and then the Hessians, by row.
    """
    grid_size = MAX_PAIR_BINS + 2
    histograms = []
    for first, second in pairs:
        grid_indices = bin_indices[first] * grid_size + bin_indices[second]
        histograms.append(
            [np.bincount(grid_indices, values, grid_size**2) for values in derivatives]
        )
    grids: Floats = np.array(histograms).reshape(len(pairs), 2, -1, grid_size, grid_size)
    top_left = grids.cumsum(axis=3).cumsum(axis=4)
    left = top_left[..., -1:, :]
    top = top_left[..., -1:]
    total = top_left[..., -1:, -1:]
    quadrant_scores = _sum_newton_scores(
        top_left, left - top_left, top - top_left, total - left - top + top_left
    )
    gains = (
        quadrant_scores
        - _sum_newton_scores(left, total - left)
        - _sum_newton_scores(top, total - top)
    )
    return np.asarray(gains.max(axis=(1, 2)))
