"""Ordering of a feature's categories, so that the prefixes are good subsets to split on."""

import math

from matai.base.arrays import Floats, Ints
from matai.jit import helper, inlined, offset_pointer
from matai.jit.vectors import broadcast4, load_vector4, store_vector
from matai.trees.kernels.search_state import Scan
from matai.trees.kernels.split_score import NEWTON, SQUARED_ERROR, sum_weights

POWER_ITERATIONS = 12
MAX_EXHAUSTIVE_CATEGORIES = 4
GROUP_COUNT = 32
# Two bits per position. Every binary partition of up to four categories is a prefix of one of these
# orders: (0 1 2 3), (1 3 0 2) and (0 3 1 2).
EXHAUSTIVE_ORDERS = 0b10011100_10001101_11100100
# Keys are rounded, so that the summation order cannot break ties between equal class fractions.
KEY_RESOLUTION = 1e9


@inlined
def _sort_by_key(order: Ints, keys: Floats, count: int) -> None:
    """Shell-sort the first `count` indices in `order` by `keys`, breaking ties by index."""
    stride = 1
    while stride < count // 3:
        stride = 3 * stride + 1
    while stride > 0:
        for end in range(stride, count):
            item = order[end]
            index = end
            while index >= stride:
                previous = order[index - stride]
                if keys[previous] < keys[item] or (
                    keys[previous] == keys[item] and previous < item
                ):
                    break
                order[index] = previous
                index -= stride
            order[index] = item
        stride //= 3


@inlined
def _compute_principal_keys(scan: Scan) -> None:
    """Project each category's class fractions onto their first principal component."""
    channel_count = scan.histogram.channel_count
    axis = scan.workspace.left_sums
    next_axis = scan.workspace.right_sums
    mean = scan.workspace.sums
    total_weight = sum_weights(scan.config.objective, channel_count, scan.workspace.parent_sums)
    for channel in range(channel_count):
        mean[channel] = scan.workspace.parent_sums[channel] / total_weight
        axis[channel] = 1 / (channel + 1)
    for _ in range(POWER_ITERATIONS):
        for channel in range(channel_count):
            next_axis[channel] = 0.0
        for index in range(scan.histogram.bin_count):
            sums = offset_pointer(scan.histogram.bins, index * channel_count)
            weight = sum_weights(scan.config.objective, channel_count, sums)
            projection = 0.0
            for channel in range(channel_count):
                projection += (sums[channel] - weight * mean[channel]) * axis[channel]
            key = projection / weight if weight > 0 else 0.0
            scan.workspace.sort_keys[index] = key
            for channel in range(channel_count):
                next_axis[channel] += key * (sums[channel] - weight * mean[channel])
        squared_norm = 0.0
        for channel in range(channel_count):
            squared_norm += next_axis[channel] * next_axis[channel]
        if squared_norm <= scan.config.tolerance * scan.config.tolerance:
            break
        for channel in range(channel_count):
            axis[channel] = next_axis[channel] / math.sqrt(squared_norm)


@inlined
def is_grouped(scan: Scan) -> bool:
    """Return whether `scan` bins its categories by key instead of sorting them.

    Gradient boosting does so for more than `GROUP_COUNT` categories, as it bins numeric values.
    """
    return scan.config.objective == NEWTON and scan.histogram.bin_count > GROUP_COUNT


@inlined
def _compute_sort_keys(scan: Scan) -> tuple[float, float]:
    """Fill `sort_keys`, and return the minimum and the maximum key."""
    channel_count = scan.histogram.channel_count
    keys = scan.workspace.sort_keys
    min_key = math.inf
    max_key = -math.inf
    objective = scan.config.objective
    bins = scan.histogram.bins
    smoothing = scan.config.smoothing
    is_multiclass = objective < SQUARED_ERROR and channel_count > 2
    if is_multiclass:
        _compute_principal_keys(scan)
    for index in range(scan.histogram.bin_count):
        sums = offset_pointer(bins, index * channel_count)
        key = keys[index]
        if objective == NEWTON:
            key = -sums[2] / (sums[1] + smoothing)
        elif not is_multiclass:
            weight = sum_weights(objective, channel_count, sums)
            key = sums[channel_count - 1] / weight if weight > 0 else 0.0
        keys[index] = key
        min_key = key if key < min_key else min_key
        max_key = key if key > max_key else max_key
    return min_key, max_key


@inlined
def _group_categories(scan: Scan) -> None:
    min_key, max_key = _compute_sort_keys(scan)
    scale = (GROUP_COUNT - 0.5) / (max_key - min_key) if max_key - min_key > 1e-100 else 0.0
    bins = scan.histogram.bins
    group_sums = scan.workspace.ranked_bins
    keys = scan.workspace.sort_keys
    bin_rank = scan.workspace.bin_rank
    for group in range(GROUP_COUNT):
        store_vector(group_sums, 4 * group, broadcast4(0.0))
    for index in range(scan.histogram.bin_count):
        scaled_key = (keys[index] - min_key) * scale
        group = int(scaled_key if scaled_key < GROUP_COUNT else 0.0)
        bin_rank[index] = group
        store_vector(
            group_sums,
            4 * group,
            load_vector4(group_sums, 4 * group) + load_vector4(bins, 4 * index),
        )


@helper
def rank_categories(scan: Scan, attempt: int) -> int:
    """Fill `bin_rank` and `ranked_bins` of `scan` with category order number `attempt`.

    Returns the number of ranked bins, or 0 if there are no more orders to evaluate.
    """
    channel_count = scan.histogram.channel_count
    bin_count = scan.histogram.bin_count
    bin_order = scan.workspace.bin_order
    keys = scan.workspace.sort_keys
    if (
        scan.config.objective < SQUARED_ERROR
        and channel_count > 2
        and bin_count <= MAX_EXHAUSTIVE_CATEGORIES
    ):
        if attempt >= bin_count - 1:
            return 0
        filled_count = 0
        for position in range(MAX_EXHAUSTIVE_CATEGORIES):
            bin_order[filled_count] = (EXHAUSTIVE_ORDERS >> (8 * attempt + 2 * position)) & 3
            filled_count += bin_order[filled_count] < bin_count
    elif attempt > 0:
        return 0
    elif is_grouped(scan):
        _group_categories(scan)
        return GROUP_COUNT
    else:
        min_key, max_key = _compute_sort_keys(scan)
        key_scale = max_key if max_key > -min_key else -min_key
        key_scale = 1.0 if scan.config.objective < SQUARED_ERROR and key_scale < 1 else key_scale
        for index in range(bin_count):
            bin_order[index] = index
            keys[index] = (
                math.floor(keys[index] / key_scale * KEY_RESOLUTION + 0.499) if key_scale > 0 else 0
            )
        _sort_by_key(bin_order, keys, bin_count)
    for index in range(bin_count):
        scan.workspace.bin_rank[bin_order[index]] = index
        for channel in range(channel_count):
            scan.workspace.ranked_bins[index * channel_count + channel] = scan.histogram.bins[
                bin_order[index] * channel_count + channel
            ]
    return bin_count
