"""Histograms of rows with unit weights, counted 64 rows at a time by intersecting bitsets."""

import numpy as np

from matai.helpers.arrays import Ints, Longs
from matai.kernels import Search, Struct, extract_missing_bin, inlined, offset_pointer, popcount

# A feature with more rank codes than this has no bitsets.
MAX_CODE_COUNT = 64
# Bitsets are used while a feature has fewer words to read than the node has rows, plus this many.
ROW_COUNTING_OVERHEAD = 32


class CodeBitsets(Struct):
    """For each rank code of the features that have few, a bitset of the table rows with it."""

    word_count: int
    # Indexed by `[first_bitsets[feature] + code, word]`.
    words: Longs
    first_bitsets: Longs
    # By feature: the largest code of any table row. Valid once `is_filled`.
    max_codes: Ints
    is_filled: bool
    # `[word, is_positive]`: the rows of the current node.
    node_words: Longs


def allocate_code_bitsets(search: Search) -> CodeBitsets:
    """Return unfilled bitsets for the features of `search`. A sparse table gets none."""
    features = search.features
    code_counts = features.ranks.get_field("size")
    max_code_count = 0 if features.is_sparse else MAX_CODE_COUNT
    first_bitsets = np.append(0, np.cumsum(np.where(code_counts <= max_code_count, code_counts, 0)))
    word_count = features.table_row_count // 64 + 1
    return CodeBitsets(
        word_count=word_count,
        words=np.zeros(first_bitsets[-1] * word_count, np.int64),
        first_bitsets=first_bitsets,
        max_codes=np.zeros(features.count, np.int32),
        node_words=np.empty(2 * word_count, np.int64),
    )


@inlined
def _has_bitsets(bitsets: CodeBitsets, feature: int) -> bool:
    return bool(bitsets.first_bitsets[feature] < bitsets.first_bitsets[feature + 1])


@inlined
def fill_code_bitsets(bitsets: CodeBitsets, search: Search) -> None:
    """Fill `bitsets` from the table of `search`."""
    for feature in range(search.features.count):
        if _has_bitsets(bitsets, feature):
            codes = search.features.ranks[feature].codes
            word_count = bitsets.word_count
            words = offset_pointer(bitsets.words, bitsets.first_bitsets[feature] * word_count)
            max_code = 0
            for row in range(search.features.table_row_count):
                words[codes[row] * word_count + (row >> 6)] |= 1 << (row & 63)
                max_code = max(max_code, codes[row])
            bitsets.max_codes[feature] = max_code
    bitsets.is_filled = True


@inlined
def should_use_bitsets(bitsets: CodeBitsets, feature: int, row_count: int) -> bool:
    """Return whether bitsets count `feature` faster than a loop over `row_count` rows."""
    word_count = bitsets.max_codes[feature] * bitsets.word_count
    return _has_bitsets(bitsets, feature) and bool(word_count < row_count + ROW_COUNTING_OVERHEAD)


@inlined
def mark_node_rows(bitsets: CodeBitsets, search: Search) -> None:
    """Fill `bitsets.node_words` from the rows of the current node of `search`."""
    node_words = bitsets.node_words
    rows = search.node.rows
    is_positive = search.targets.class_codes
    for word in range(2 * bitsets.word_count):
        node_words[word] = 0
    for index in range(search.node.row_count):
        row = rows[index]
        node_words[2 * (row >> 6) + is_positive[row]] |= 1 << (row & 63)


@inlined
def count_with_bitsets(bitsets: CodeBitsets, search: Search, feature: int) -> bool:
    """Do the same as `count_attribute` for `feature`, on the rows in `bitsets.node_words`."""
    constant_bit = 1 << (feature & 63)
    if search.node.constant_mask[feature >> 6] & constant_bit:
        return False
    histogram = search.scan.histogram
    bins = histogram.bins
    bin_codes = histogram.bin_codes
    node_words = bitsets.node_words
    word_count = bitsets.word_count
    max_code = bitsets.max_codes[feature]
    remaining_negatives = int(histogram.total_sums[0])
    remaining_positives = int(histogram.total_sums[1])
    bin_count = 0
    for code in range(max_code):
        words = offset_pointer(bitsets.words, (bitsets.first_bitsets[feature] + code) * word_count)
        negatives = 0
        positives = 0
        for word in range(word_count):
            negatives += popcount(words[word] & node_words[2 * word])
            positives += popcount(words[word] & node_words[2 * word + 1])
        bins[2 * bin_count] = negatives
        bins[2 * bin_count + 1] = positives
        bin_codes[bin_count] = code
        bin_count += negatives + positives > 0
        remaining_negatives -= negatives
        remaining_positives -= positives
    bins[2 * bin_count] = remaining_negatives
    bins[2 * bin_count + 1] = remaining_positives
    bin_codes[bin_count] = max_code
    bin_count += remaining_negatives + remaining_positives > 0
    if bin_count <= 1:
        search.node.constant_mask[feature >> 6] |= constant_bit
        return False
    ranks = search.features.ranks[feature]
    extract_missing_bin(search.scan, bin_count, ranks.size - 1)
    histogram.category_count = search.features.category_counts[feature]
    histogram.levels = ranks.levels
    return True
