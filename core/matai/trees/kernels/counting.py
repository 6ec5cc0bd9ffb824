"""Histograms of the packed entries that `integer_state.py` describes."""

from matai.base.arrays import Ints, Longs
from matai.jit import count_trailing_zeros, inlined, popcount
from matai.trees.kernels.histogram import MIN_ROWS_TO_SKIP_MODE
from matai.trees.kernels.integer_state import FIELD_MASK
from matai.trees.kernels.layout import Ranks
from matai.trees.kernels.search_state import Search

_SIGN_BIT = -(1 << 63)


@inlined
def _pop_code(bin_codes: Ints, position: int, word: int, code_mask: int) -> int:
    """Write the code of the lowest bit of `code_mask`, if any, and return the other bits."""
    bin_codes[position] = (word << 6) + count_trailing_zeros(code_mask | _SIGN_BIT)
    return code_mask & (code_mask - 1)


@inlined
def _count_with_bitmap(
    search: Search, codes: Ints, entries: Longs, entry_count: int, code_count: int, mode_code: int
) -> int:
    """Count `entries`, list their `codes` and a non-negative `mode_code`, and return the count."""
    bins = search.integers.bins
    bin_codes = search.scan.histogram.bin_codes
    code_bitmap = search.workspace.code_bitmap
    summary_bitmap = search.workspace.summary_bitmap
    if mode_code >= 0:
        code_bitmap[mode_code >> 6] = 1 << (mode_code & 63)
        summary_bitmap[mode_code >> 12] = 1 << ((mode_code >> 6) & 63)
    word_mask = 0
    for index in range(entry_count):
        code = codes[index]
        bins[code] += entries[index]
        code_bitmap[code >> 6] |= 1 << (code & 63)
        word_mask |= 1 << ((code >> 6) & 63)
    if code_count > 4096:
        word_mask = 0
        for index in range(entry_count):
            code = codes[index]
            summary_bitmap[code >> 12] |= 1 << ((code >> 6) & 63)
    bin_count = 0
    for group in range((code_count + 4095) >> 12):
        word_mask |= summary_bitmap[group]
        summary_bitmap[group] = 0
        while word_mask:
            word = (group << 6) + count_trailing_zeros(word_mask)
            word_mask &= word_mask - 1
            code_mask = code_bitmap[word]
            code_bitmap[word] = 0
            position = bin_count
            bin_count += popcount(code_mask)
            # Writing four codes at a time, even past the last, makes the loop predictable.
            while code_mask:
                code_mask = _pop_code(bin_codes, position, word, code_mask)
                code_mask = _pop_code(bin_codes, position + 1, word, code_mask)
                code_mask = _pop_code(bin_codes, position + 2, word, code_mask)
                code_mask = _pop_code(bin_codes, position + 3, word, code_mask)
                position += 4
    return bin_count


@inlined
def _select_non_mode_entries(search: Search, ranks: Ranks, scans_rare_rows: bool) -> int:
    """Copy the entries whose code is not the mode to `selected_entries`, and return their count."""
    state = search.integers
    entries = state.entries
    selected_entries = state.selected_entries
    selected_count = 0
    if scans_rare_rows:
        row_entries = state.row_entries
        rare_rows = ranks.rare_rows
        if not state.has_row_entries:
            state.has_row_entries = True
            for index in range(search.node.row_count):
                entry = entries[index]
                row_entries[entry & FIELD_MASK] = entry
        for index in range(ranks.rare_count):
            entry = row_entries[rare_rows[index]]
            selected_entries[selected_count] = entry
            selected_count += entry != 0
        return selected_count
    codes = ranks.codes
    mode_code = ranks.mode_code
    for index in range(search.node.row_count):
        entry = entries[index]
        selected_entries[selected_count] = entry
        selected_count += codes[entry & FIELD_MASK] != mode_code
    return selected_count


@inlined
def count_entries(
    search: Search, ranks: Ranks, entries: Longs, entry_count: int, has_two_codes: bool
) -> int:
    """Add `entries` to `search.integers.bins`, by their codes in `ranks`.

    Lists the codes that occur in `bin_codes` of the scan, in ascending order, and returns their
    count. `has_two_codes` means that no row has a code above 1. `entries` must be all the node's
    entries if `has_two_codes`, or if `ranks` has a mode.
    """
    state = search.integers
    bins = state.bins
    bin_codes = search.scan.histogram.bin_codes
    codes = ranks.codes
    code_count = ranks.size
    mode_code = -1
    if (entry_count >= MIN_ROWS_TO_SKIP_MODE) & (ranks.mode_code >= 0):
        scans_rare_rows = (2 + 2 * has_two_codes) * ranks.rare_count < entry_count
        if scans_rare_rows or not has_two_codes:
            entry_count = _select_non_mode_entries(search, ranks, scans_rare_rows)
            entries = state.selected_entries
            mode_sum = state.total
            for index in range(entry_count):
                mode_sum -= entries[index]
            bins[ranks.mode_code] = mode_sum
            mode_code = ranks.mode_code if mode_sum else -1
    if has_two_codes and mode_code < 0:
        second_sum = 0
        for index in range(entry_count):
            entry = entries[index]
            second_sum += entry * codes[entry & FIELD_MASK]
        first_sum = state.total - second_sum
        bins[0] = first_sum
        bins[1] = second_sum
        bin_codes[0] = first_sum == 0
        bin_codes[1] = 1
        return 2 - (first_sum == 0) - (second_sum == 0)
    # In a loop of their own, the loads' cache misses overlap, as no store address depends on them.
    entry_codes = search.workspace.selected_codes
    for index in range(entry_count):
        entry_codes[index] = codes[entries[index] & FIELD_MASK]
    bin_count = 0
    if code_count <= 2 * entry_count:
        for index in range(entry_count):
            bins[entry_codes[index]] += entries[index]
        for code in range(code_count):
            bin_codes[bin_count] = code
            bin_count += bins[code] != 0
        return bin_count
    if code_count > 64:
        return _count_with_bitmap(search, entry_codes, entries, entry_count, code_count, mode_code)
    code_mask = 1 << mode_code if mode_code >= 0 else 0
    for index in range(entry_count):
        code = entry_codes[index]
        bins[code] += entries[index]
        code_mask |= 1 << code
    while code_mask:
        bin_codes[bin_count] = count_trailing_zeros(code_mask)
        bin_count += 1
        code_mask &= code_mask - 1
    return bin_count
