"""Assigning rows to folds and samples. The rows of a group always stay together."""

import numpy as np

from matai.base.arrays import Array, Floats
from matai.data.dataset import Dataset

MAX_GREEDY_GROUPS = 200


def shuffle_row_indices(data: Dataset, seed: int, stratify: bool = True) -> Array:
    """Return the row indices of `data` shuffled by `seed`, and sorted by class if `stratify`."""
    order = np.random.default_rng(seed).permutation(len(data))
    if stratify and data.classes:
        # NumPy sorts narrow integers by radix, which is several times faster.
        class_codes = data.y.take(order).astype(np.min_scalar_type(-len(data.classes) - 1))
        order = order.take(class_codes.argsort(kind="stable"))
    return order


def count_independent_units(data: Dataset) -> int:
    """Return the number of groups in `data`, or of rows if it has no groups."""
    return len(data) if data.groups is None else int(data.groups.max(initial=-1)) + 1


def assign_folds(data: Dataset, folds: int, seed: int, stratify: bool = True) -> Array:
    """Return the fold index of each row of `data`, shuffled by `seed` and optionally stratified.

    There are fewer than `folds` folds if there are too few rows or groups.
    """
    folds = min(folds, count_independent_units(data))
    if data.groups is not None:
        return _partition_groups(data, data.groups, np.full(folds, 1 / folds), seed, stratify)
    # Round-robin assignment distributes every class evenly, however small it is.
    fold_indices = np.empty(len(data), np.int32)
    fold_indices[shuffle_row_indices(data, seed, stratify)] = np.arange(len(data)) % folds
    return fold_indices


def draw_sample_mask(data: Dataset, fraction: float, seed: int, stratify: bool = True) -> Array:
    """Return a mask of a random `fraction` of `data`, with at least one row.

    It is drawn with `seed`, and proportionally from each class if `stratify`.
    """
    if data.groups is not None:
        partitions = _partition_groups(
            data, data.groups, np.array([fraction, 1 - fraction]), seed, stratify
        )
        return np.asarray(partitions == (0 if count_independent_units(data) > 1 else partitions))
    sample_size = max(1, round(fraction * len(data)))
    spaced_indices = ((np.arange(sample_size) + 0.5) * len(data) / sample_size).astype(np.intp)
    mask = np.zeros(len(data), bool)
    mask[shuffle_row_indices(data, seed, stratify)[spaced_indices]] = True
    return mask


def _partition_groups(
    data: Dataset, groups: Array, fractions: Floats, seed: int, stratify: bool
) -> Array:
    """Return each row's partition. Each has a group, and about its fraction of every class."""
    generator = np.random.default_rng(seed)
    group_count = count_independent_units(data)
    is_stratified = stratify and bool(data.classes)
    class_count = len(data.classes) if is_stratified else 1
    class_codes = data.y if is_stratified else 0
    counts = np.bincount(
        groups * class_count + class_codes, minlength=group_count * class_count
    ).reshape(group_count, class_count)
    group_sizes = counts.sum(axis=1)
    class_totals = np.maximum(counts.sum(axis=0), 1)
    # Large groups come first, with jitter so that repeats have different partitions.
    order = np.argsort(-group_sizes * generator.uniform(0.25, 1, group_count), kind="stable")
    deficits = fractions[:, None] * class_totals
    partitions = np.empty(group_count, np.int32)
    is_empty = np.ones(len(fractions), bool)
    for step, group in enumerate(order[: max(MAX_GREEDY_GROUPS, len(fractions))].tolist()):
        priorities = (deficits / class_totals) @ counts[group] / group_sizes[group]
        priorities = (priorities + 1e-3 * deficits.sum(axis=1) / len(data)) / fractions
        if group_count - step <= is_empty.sum():
            priorities[~is_empty] = -np.inf
        partition = int(priorities.argmax())
        partitions[group] = partition
        deficits[partition] -= counts[group]
        is_empty[partition] = False
    remaining_groups = generator.permutation(order[max(MAX_GREEDY_GROUPS, len(fractions)) :])
    majority_classes = counts[remaining_groups].argmax(axis=1)
    for code in np.unique(majority_classes):
        class_groups = remaining_groups[majority_classes == code]
        cumulative_deficits = np.cumsum(np.maximum(deficits[:, code], 0) + 1e-9)
        midpoints = np.cumsum(group_sizes[class_groups]) - group_sizes[class_groups] / 2
        partitions[class_groups] = cumulative_deficits.searchsorted(
            midpoints * cumulative_deficits[-1] / group_sizes[class_groups].sum()
        )
    return partitions[groups]
