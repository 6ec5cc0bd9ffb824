"""The histograms of the root of PART's partial trees, which are updated from rule to rule.

A rule usually covers few rows, so subtracting those is cheaper than counting the remaining ones.
"""

import numpy as np

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import Search, Struct, extract_missing_bin, helper, inlined, kernel

# Above this many class weights in all the features' histograms, the root's rows are counted anew.
MAX_CACHED_WEIGHTS = 1 << 22


class RootHistograms(Struct):
    search: Search
    is_enabled: bool
    # A feature's rank codes have the slots from `code_offsets[feature]`.
    code_offsets: Longs
    # By slot: the number of remaining rows, and their class weights.
    row_counts: Ints
    class_weights: Floats
    # A feature's first `present_counts[feature]` slots list the codes that may have rows.
    present_codes: Ints
    present_counts: Ints


def allocate_root_histograms(search: Search) -> RootHistograms:
    """Return the root histograms for `search`. They are disabled for sparse or large tables."""
    code_offsets = np.append(0, np.cumsum(search.features.ranks.get_field("size")))
    class_count = search.targets.class_count
    is_enabled = not search.features.is_sparse and (
        int(code_offsets[-1]) * class_count <= MAX_CACHED_WEIGHTS
    )
    slot_count = code_offsets[-1] if is_enabled else 0
    return RootHistograms(
        search=search,
        is_enabled=is_enabled,
        code_offsets=code_offsets,
        row_counts=np.empty(slot_count, np.int32),
        class_weights=np.empty((slot_count, class_count)),
        present_codes=np.empty(slot_count, np.int32),
        present_counts=np.empty(search.features.count, np.int32),
    )


@inlined
def clear_root_histograms(root: RootHistograms) -> None:
    """Remove all rows from `root`, and list every code as possibly present."""
    features = root.search.features
    for feature in range(features.count):
        root.present_counts[feature] = features.ranks[feature].size
        for code in range(features.ranks[feature].size):
            root.present_codes[root.code_offsets[feature] + code] = code
            root.row_counts[root.code_offsets[feature] + code] = 0
    for slot in range(root.code_offsets[features.count] * root.search.targets.class_count):
        root.class_weights[slot] = 0.0


@helper
def update_root_histograms(
    root: RootHistograms, row: int, weight_change: float, count_change: int
) -> None:
    """Add `weight_change` and `count_change` to the bin of table row `row` in each feature."""
    search = root.search
    ranks = search.features.ranks
    class_count = search.targets.class_count
    class_code = search.targets.class_codes[row]
    code_offsets = root.code_offsets
    row_counts = root.row_counts
    class_weights = root.class_weights
    for feature in range(search.features.count):
        slot = code_offsets[feature] + ranks[feature].codes[row]
        row_counts[slot] += count_change
        class_weights[slot * class_count + class_code] += weight_change


@inlined
def _copy_bins(root: RootHistograms, feature: int, class_count: int, has_all_classes: bool) -> int:
    """Copy the non-empty bins of `feature` to the scan, and return their count."""
    histogram = root.search.scan.histogram
    bins = histogram.bins
    bin_codes = histogram.bin_codes
    channel_count = class_count if has_all_classes else histogram.channel_count
    class_channel = root.search.node.class_channel
    offset = root.code_offsets[feature]
    present_codes = root.present_codes
    row_counts = root.row_counts
    class_weights = root.class_weights
    bin_count = 0
    for index in range(root.present_counts[feature]):
        code = present_codes[offset + index]
        # An absent class has the channel of the next class, which overwrites it.
        for class_code in range(class_count):
            channel = class_code if has_all_classes else class_channel[class_code]
            bins[bin_count * channel_count + channel] = class_weights[
                (offset + code) * class_count + class_code
            ]
        present_codes[offset + bin_count] = bin_codes[bin_count] = code
        bin_count += row_counts[offset + code] > 0
    root.present_counts[feature] = bin_count
    return bin_count


@kernel
def load_root_histogram(root: RootHistograms, feature: int) -> int:
    """Do the same as `count_attribute` for `feature` at the root, from its cached histogram."""
    search = root.search
    histogram = search.scan.histogram
    ranks = search.features.ranks[feature]
    if search.targets.class_count == 2 and histogram.channel_count == 2:
        bin_count = _copy_bins(root, feature, 2, True)
    else:
        bin_count = _copy_bins(root, feature, search.targets.class_count, False)
    if bin_count <= 1:
        search.node.constant_mask[feature >> 6] |= 1 << (feature & 63)
        return False
    extract_missing_bin(search.scan, bin_count, ranks.size - 1)
    histogram.category_count = search.features.category_counts[feature]
    histogram.levels = ranks.levels
    histogram.min_difference = search.features.min_differences[feature]
    histogram.max_close_span = ranks.max_close_span if histogram.min_difference > 0 else 0
    return True
