"""Statistics of many dense columns at once, since a NumPy call for each dominates a small fit."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array, Longs

# A block of about this many values, and its temporary arrays, fit in the CPU cache.
BLOCK_VALUES = 1 << 14


def iter_column_blocks(data: matai.Dataset, mask: Array) -> Iterator[tuple[Longs, Floats]]:
    """Yield indices of the features in `mask`, and a copy of their values as `[feature, row]`."""
    (indices,) = mask.nonzero()
    block_size = 1 + BLOCK_VALUES // (len(data) + 1)
    for start in range(0, len(indices), block_size):
        block_indices = indices[start : start + block_size]
        yield block_indices, data.X.T[block_indices]


def iter_category_counts(
    data: matai.Dataset, weights: Floats | None = None
) -> Iterator[tuple[int, Array]]:
    """Yield each nominal feature's index, and the row count or total `weights` of each category."""
    features = data.features
    for indices, values in iter_column_blocks(data, data.schema.nominal_mask):
        # Each feature has a slot for missing values, and then one for each category.
        slot_counts = [len(features[index].labels) + 1 for index in indices.tolist()]
        offsets = [0, *accumulate(slot_counts)]
        slots = np.fmax(values, -1, out=values).astype(np.intp)
        slots += np.array(offsets[:-1])[:, None] + 1
        slot_weights = None if weights is None else np.tile(weights, len(indices))
        counts = np.bincount(slots.ravel(), slot_weights, offsets[-1])
        for index, (start, end) in zip(indices.tolist(), pairwise(offsets), strict=True):
            yield index, counts[start + 1 : end]


def compute_block_means(values: Floats, weights: Floats) -> Floats:
    """Return `compute_weighted_mean` of each row of `values`, bit for bit.

    The mean is not finite if its row has a value that is not, or if it overflows.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        means: Floats = values[:, 0] + np.vecdot(weights / weights.sum(), values - values[:, :1])
    return means


def compute_block_stds(values: Floats, weights: Floats, means: Floats) -> Floats:
    """Return `compute_weighted_std` of each row of `values` about its mean, bit for bit."""
    deviations = np.abs(values - means[:, None])
    units = deviations.max(axis=1)
    units[units == 0] = 1
    deviations /= units[:, None]
    deviations *= deviations
    deviations *= weights
    stds: Floats = units * np.sqrt(deviations.sum(axis=1) / weights.sum())
    return stds
