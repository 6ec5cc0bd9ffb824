"""Construction of one feature's histogram for a node, in time proportional to its row count.

A node with many rows relative to the code range accumulates into `dense_bins`, which has a bin for
every code and is zero between uses, and then moves the non-empty bins to the scan. A smaller node
first maps each code to its index among the codes present, without sorting, and accumulates directly
into the scan.
"""

from matai.base.arrays import Floats, Ints
from matai.jit import count_trailing_zeros, inlined, kernel, offset_pointer, popcount, prefetch
from matai.jit.vectors import LANE_COUNT, broadcast8, load_vector8, store_vector
from matai.trees.kernels.layout import Ranks
from matai.trees.kernels.ranking import MAX_COARSE_CODE, MISSING_COARSE_CODE
from matai.trees.kernels.search_state import Scan, Search
from matai.trees.kernels.sparse import find_sorted_index
from matai.trees.kernels.split_score import SQUARED_ERROR

# Below this row count, skipping the rows with a column's mode costs more than it saves.
MIN_ROWS_TO_SKIP_MODE = 24
PREFETCH_DISTANCE = 24
# A sparse column with this many entries per node row is binary-searched instead of scanned.
BINARY_SEARCH_RATIO = 16
# Consecutive updates of one bin form a dependency chain, so small histograms are accumulated in
# several sub-histograms.
SUBHISTOGRAM_COUNT = 4
SUBHISTOGRAM_CAPACITY = 72
# Histograms with at most this many slots are accumulated in SIMD registers.
MAX_REGISTER_SLOTS = 2 * LANE_COUNT


@inlined
def _should_skip_mode(search: Search, ranks: Ranks) -> bool:
    code_count = ranks.size
    if (
        code_count * search.scan.histogram.channel_count <= MAX_REGISTER_SLOTS
        and not search.targets.response_width
    ):
        return (
            search.node.row_count >= MIN_ROWS_TO_SKIP_MODE
            and 2 * ranks.rare_count < search.node.row_count
        )
    return search.node.row_count >= MIN_ROWS_TO_SKIP_MODE or code_count > 64


@inlined
def _select_non_mode_rows(search: Search, ranks: Ranks) -> int:
    """Select the node's rows whose code is not the mode, and return their count.

    Iterates over the node's rows or over the column's non-mode rows, whichever is cheaper.
    """
    rows = search.node.rows
    selected_indices = search.workspace.selected_indices
    selected_codes = search.workspace.selected_codes
    codes = ranks.codes
    mode_code = ranks.mode_code
    selected_count = 0
    if ranks.sparse and ranks.rare_count >= BINARY_SEARCH_RATIO * search.node.row_count:
        for index in range(search.node.row_count):
            rare_index = find_sorted_index(ranks.rare_rows, ranks.rare_count, rows[index])
            if rare_index >= 0:
                selected_indices[selected_count] = index
                selected_codes[selected_count] = ranks.rare_codes[rare_index]
                selected_count += 1
        return selected_count
    if not ranks.sparse and ranks.rare_count >= search.node.row_count:
        for index in range(search.node.row_count):
            selected_indices[selected_count] = index
            selected_codes[selected_count] = codes[rows[index]]
            selected_count += selected_codes[selected_count] != mode_code
        return selected_count
    row_index_map = search.workspace.row_index_map
    index_offset = search.workspace.index_map_offset
    rare_rows = ranks.rare_rows
    rare_codes = ranks.rare_codes
    if not search.workspace.has_index_map:
        search.workspace.has_index_map = True
        for index in range(search.node.row_count):
            row_index_map[rows[index]] = index_offset + index
    for rare_index in range(ranks.rare_count):
        index = row_index_map[rare_rows[rare_index]] - index_offset
        selected_indices[selected_count] = index
        selected_codes[selected_count] = rare_codes[rare_index]
        selected_count += index >= 0
    return selected_count


@inlined
def _select_window_rows(
    search: Search, feature: int, codes: Ints, window_low: int, window_high: int
) -> int:
    """Select the rows whose coarse code is in the window or missing, and return their count."""
    rows = search.node.rows
    selected_indices = search.workspace.selected_indices
    coarse_codes = offset_pointer(search.features.coarse_codes, feature)
    selected_count = 0
    stride = search.features.coarse_stride
    for index in range(search.node.row_count):
        if index + PREFETCH_DISTANCE < search.node.row_count:
            prefetch(coarse_codes, rows[index + PREFETCH_DISTANCE] * stride)
        code = coarse_codes[rows[index] * stride]
        selected_indices[selected_count] = index
        selected_count += ((code >= window_low) & (code <= window_high)) | (
            code == MISSING_COARSE_CODE
        )
    for position in range(selected_count):
        search.workspace.selected_codes[position] = codes[rows[selected_indices[position]]]
    return selected_count


@inlined
def _accumulate_rows(
    search: Search,
    destination: Floats,
    codes: Ints,
    selected_count: int,
    channel_count: int,
    all_rows_by_class: bool,
) -> None:
    """Add the selected rows to `destination`.

    `all_rows_by_class` means that all the node's rows are selected, and each adds to one class.
    """
    selected_indices = search.workspace.selected_indices
    row_channel = search.node.row_channel
    weights = search.node.weights
    weighted_responses = search.node.weighted_responses
    is_subset = selected_count < search.node.row_count
    by_class = search.targets.response_width == 0
    for position in range(selected_count):
        index = position if all_rows_by_class or not is_subset else selected_indices[position]
        if all_rows_by_class or by_class:
            destination[codes[position] * channel_count + row_channel[index]] += weights[index]
        else:
            for channel in range(channel_count):
                destination[codes[position] * channel_count + channel] += weighted_responses[
                    index * channel_count + channel
                ]


@inlined
def _count_in_subhistograms(
    search: Search, codes: Ints, slot_count: int, channel_count: int
) -> None:
    dense_bins = search.workspace.dense_bins
    rows = search.node.rows
    row_channel = search.node.row_channel
    weights = search.node.weights
    unrolled_count = search.node.row_count - search.node.row_count % SUBHISTOGRAM_COUNT
    for first in range(0, unrolled_count, SUBHISTOGRAM_COUNT):
        for subhistogram in range(SUBHISTOGRAM_COUNT):
            index = first + subhistogram
            dense_bins[
                subhistogram * SUBHISTOGRAM_CAPACITY
                + codes[rows[index]] * channel_count
                + row_channel[index]
            ] += weights[index]
    for index in range(unrolled_count, search.node.row_count):
        dense_bins[codes[rows[index]] * channel_count + row_channel[index]] += weights[index]
    for slot in range(slot_count):
        for subhistogram in range(1, SUBHISTOGRAM_COUNT):
            dense_bins[slot] += dense_bins[subhistogram * SUBHISTOGRAM_CAPACITY + slot]
            dense_bins[subhistogram * SUBHISTOGRAM_CAPACITY + slot] = 0.0


@inlined
def _count_in_registers(
    search: Search, codes: Ints, channel_count: int, uses_two_vectors: bool
) -> None:
    rows = search.node.rows
    row_channel = search.node.row_channel
    weights = search.node.weights
    one_hot = search.workspace.one_hot
    low_sums = broadcast8(0.0)
    high_sums = broadcast8(0.0)
    for index in range(search.node.row_count):
        slot = (codes[rows[index]] * channel_count + row_channel[index]) * MAX_REGISTER_SLOTS
        low_sums += load_vector8(one_hot, slot) * weights[index]
        if uses_two_vectors:
            high_sums += load_vector8(one_hot, slot + LANE_COUNT) * weights[index]
    store_vector(search.workspace.dense_bins, 0, low_sums)
    store_vector(search.workspace.dense_bins, LANE_COUNT, high_sums)


@inlined
def _move_bin(search: Search, code: int, bin_index: int, channel_count: int) -> bool:
    """Move the dense bin of `code` to the scan's `bin_index`; return whether it is non-empty."""
    source = offset_pointer(search.workspace.dense_bins, code * channel_count)
    bins = search.scan.histogram.bins
    is_non_empty = False
    for channel in range(channel_count):
        value = source[channel]
        bins[bin_index * channel_count + channel] = value
        source[channel] = 0.0
        is_non_empty |= value != 0
    search.scan.histogram.bin_codes[bin_index] = code
    return is_non_empty


@inlined
def _remap_codes_by_bitmap(
    search: Search, codes: Ints, selected_count: int, code_count: int
) -> int:
    """Replace each code by its index among the distinct codes, and return their count.

    The codes are marked in a bitmap, so a code's index is the number of set bits below its own.
    """
    code_bitmap = search.workspace.code_bitmap
    summary_bitmap = search.workspace.summary_bitmap
    prefix_counts = search.workspace.prefix_counts
    bin_codes = search.scan.histogram.bin_codes
    group_mask = 0
    shift = search.workspace.group_shift
    bin_count = 0
    if code_count <= 4096:
        for position in range(selected_count):
            code_bitmap[codes[position] >> 6] |= 1 << (codes[position] & 63)
            group_mask |= 1 << (codes[position] >> 6)
        summary_bitmap[0] = group_mask
        group_mask = 1
        shift = 0
    else:
        for position in range(selected_count):
            code = codes[position]
            code_bitmap[code >> 6] |= 1 << (code & 63)
            summary_bitmap[code >> 12] |= 1 << ((code >> 6) & 63)
            group_mask |= 1 << (code >> (12 + shift))
    while group_mask:
        for group in range(
            count_trailing_zeros(group_mask) << shift,
            (count_trailing_zeros(group_mask) + 1) << shift,
        ):
            word_mask = summary_bitmap[group]
            summary_bitmap[group] = 0
            while word_mask:
                word = (group << 6) + count_trailing_zeros(word_mask)
                code_mask = code_bitmap[word]
                code_bitmap[word] = 0
                prefix_counts[2 * word] = bin_count
                prefix_counts[2 * word + 1] = code_mask
                bin_count += popcount(code_mask)
                word_mask &= word_mask - 1
        group_mask &= group_mask - 1
    for position in range(selected_count):
        code = codes[position]
        word = 2 * (codes[position] >> 6)
        bin_index = prefix_counts[word] + popcount(
            prefix_counts[word + 1] & ((1 << (code & 63)) - 1)
        )
        codes[position] = bin_index
        bin_codes[bin_index] = code
    return bin_count


@inlined
def _remap_codes_in_one_word(search: Search, codes: Ints, selected_count: int) -> int:
    """Do the same as `_remap_codes_by_bitmap`, for codes below 64."""
    code_mask = 0
    bin_codes = search.scan.histogram.bin_codes
    for position in range(selected_count):
        code_mask |= 1 << codes[position]
    for position in range(selected_count):
        code = codes[position]
        bin_index = popcount(code_mask & ((1 << code) - 1))
        codes[position] = bin_index
        bin_codes[bin_index] = code
    bin_count: int = popcount(code_mask)
    return bin_count


@inlined
def _fill_bins(
    search: Search,
    codes: Ints,
    selected_count: int,
    code_count: int,
    mode_code: int,
    channel_count: int,
    all_rows_by_class: bool,
) -> int:
    """Fill the bins and return their count, including an empty bin for `mode_code` unless -1."""
    bin_count = 0
    selected_codes = search.workspace.selected_codes
    rows = search.node.rows
    uses_dense_bins = code_count * channel_count <= 2 * selected_count
    if all_rows_by_class and code_count * channel_count <= MAX_REGISTER_SLOTS:
        uses_dense_bins = True
        if code_count * channel_count <= LANE_COUNT:
            _count_in_registers(search, codes, channel_count, False)
        else:
            _count_in_registers(search, codes, channel_count, True)
    elif (
        uses_dense_bins
        and all_rows_by_class
        and code_count * channel_count <= SUBHISTOGRAM_CAPACITY
        and 8 * code_count * channel_count <= selected_count
    ):
        _count_in_subhistograms(search, codes, code_count * channel_count, channel_count)
    else:
        if selected_count == search.node.row_count:
            for index in range(selected_count):
                selected_codes[index] = codes[rows[index]]
        destination = search.workspace.dense_bins
        if not uses_dense_bins:
            selected_codes[selected_count] = mode_code
            destination = search.scan.histogram.bins
            if code_count <= 64:
                bin_count = _remap_codes_in_one_word(
                    search, selected_codes, selected_count + (mode_code >= 0)
                )
            else:
                bin_count = _remap_codes_by_bitmap(
                    search, selected_codes, selected_count + (mode_code >= 0), code_count
                )
            for slot in range(0, bin_count * channel_count, LANE_COUNT):
                store_vector(destination, slot, broadcast8(0.0))
        _accumulate_rows(
            search, destination, selected_codes, selected_count, channel_count, all_rows_by_class
        )
    if uses_dense_bins:
        for code in range(code_count):
            bin_count += _move_bin(search, code, bin_count, channel_count) | (code == mode_code)
    return bin_count


@inlined
def _fill_mode_bin(scan: Scan, mode_code: int, bin_count: int) -> None:
    """Fill the bin of `mode_code` with the node's total minus all the other bins."""
    bins = scan.histogram.bins
    channel_count = scan.histogram.channel_count
    mode_bin = 0
    while scan.histogram.bin_codes[mode_bin] != mode_code:
        mode_bin += 1
    # Process two channels at a time, because each sum is a dependency chain.
    for first in range(0, channel_count, 2):
        second = first + (first + 1 < channel_count)
        first_sum = scan.histogram.total_sums[first]
        second_sum = scan.histogram.total_sums[second]
        for index in range(bin_count):
            first_sum -= bins[index * channel_count + first]
            second_sum -= bins[index * channel_count + second]
        bins[mode_bin * channel_count + first] = first_sum if first_sum > 0 else 0.0
        bins[mode_bin * channel_count + second] = (
            second_sum if second_sum > 0 or scan.config.objective == SQUARED_ERROR else 0.0
        )


@inlined
def extract_missing_bin(scan: Scan, bin_count: int, missing_code: int) -> None:
    """Finish a histogram that the caller has filled, by separating the bin of missing values.

    `scan.histogram` holds `bin_count` bins in ascending order of code. If the last has
    `missing_code`, it moves to `missing_sums`. Sets the histogram's `bin_count` and `has_missing`.
    """
    scan.histogram.has_missing = (
        bin_count > 0 and scan.histogram.bin_codes[bin_count - 1] == missing_code
    )
    scan.histogram.bin_count = bin_count - scan.histogram.has_missing
    if scan.histogram.has_missing:
        for channel in range(scan.histogram.channel_count):
            scan.histogram.missing_sums[channel] = scan.histogram.bins[
                scan.histogram.bin_count * scan.histogram.channel_count + channel
            ]


@kernel
def build_histogram(search: Search, feature: int, window_low: int, window_high: int) -> int:
    """Build the histogram of `feature` in `search.scan`, and return the number of filled bins.

    Only rows whose coarse code is missing, or from `window_low` to `window_high`, are counted.
    """
    scan = search.scan
    selected_count = search.node.row_count
    ranks = search.features.ranks[feature]
    codes = ranks.codes
    mode_code = ranks.mode_code
    code_count = ranks.size
    if window_low > 0 or window_high < MAX_COARSE_CODE:
        selected_count = _select_window_rows(search, feature, codes, window_low, window_high)
        mode_code = -1
    elif ranks.sparse or (mode_code >= 0 and _should_skip_mode(search, ranks)):
        selected_count = _select_non_mode_rows(search, ranks)
        if ranks.sparse and selected_count == search.node.row_count:
            codes = search.workspace.dense_codes
            for position in range(selected_count):
                codes[search.node.rows[search.workspace.selected_indices[position]]] = (
                    search.workspace.selected_codes[position]
                )
    if selected_count == 0:
        scan.histogram.bin_count = 0
        scan.histogram.has_missing = False
        return 1
    all_rows_by_class = (
        selected_count == search.node.row_count and search.targets.response_width == 0
    )
    mode_code = mode_code if selected_count < search.node.row_count else -1
    # The most common cases have specialized copies of the loops, with more constant arguments.
    if all_rows_by_class and scan.histogram.channel_count == 2:
        bin_count = _fill_bins(search, codes, selected_count, code_count, -1, 2, True)
    elif all_rows_by_class:
        bin_count = _fill_bins(
            search, codes, selected_count, code_count, -1, scan.histogram.channel_count, True
        )
    elif scan.histogram.channel_count == 2:
        bin_count = _fill_bins(search, codes, selected_count, code_count, mode_code, 2, False)
    else:
        bin_count = _fill_bins(
            search,
            codes,
            selected_count,
            code_count,
            mode_code,
            scan.histogram.channel_count,
            False,
        )
    if mode_code >= 0:
        _fill_mode_bin(scan, mode_code, bin_count)
    extract_missing_bin(scan, bin_count, code_count - 1)
    return bin_count
