"""The nonzero entries of sparse features in one node, found without visiting all its rows.

A large node filters a column's entries through a map from table row to node row. A small node has
few of them, so it links its rows' entries into one list per feature instead.
"""

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import DONE, FeatureView, Search, Struct, inlined, kernel, popcount, prefetch

# The number of a column's entries in one bit mask, which must be a positive int64.
ENTRY_BLOCK_SIZE = 63
# A node with more entries than this times the feature count is not linked.
MAX_LINKS_PER_FEATURE = 2


class SparseEntries(Struct):
    search: Search
    feature_view: FeatureView
    # By table row: its range of `features` and `values`.
    row_starts: Longs
    row_ends: Longs
    features: Ints
    values: Floats
    # By table row: its index in the node plus `index_offset`, or less if it is not in the node.
    node_indices: Longs
    index_offset: int
    # Whether the node's entries are linked, which requires at most `link_capacity` of them.
    is_linked: bool
    link_capacity: int
    # By feature: its first link plus `link_offset`, or less if it has none.
    first_links: Longs
    link_offset: int
    # `[link, 3]`: the next link or a negative number, the row's index in the node, and the entry.
    links: Longs
    # One bit per feature, zero between uses.
    nonzero_mask: Longs


@kernel
def index_node_entries(entries: SparseEntries) -> int:
    """Prepare `select_entries` for the current node.

    If the node is small, the features that are zero in all its rows are marked as constant.
    """
    node = entries.search.node
    entries.index_offset += entries.search.features.table_row_count
    entry_count = 0
    for index in range(node.row_count):
        row = node.rows[index]
        entries.node_indices[row] = entries.index_offset + index
        entry_count += entries.row_ends[row] - entries.row_starts[row]
    entries.is_linked = entry_count <= entries.link_capacity
    if not entries.is_linked:
        return DONE
    entries.link_offset += entries.link_capacity
    link_offset = entries.link_offset
    first_links = entries.first_links
    links = entries.links
    features = entries.features
    nonzero_mask = entries.nonzero_mask
    link = 0
    for index in range(node.row_count):
        row = node.rows[index]
        for entry in range(entries.row_starts[row], entries.row_ends[row]):
            feature = features[entry]
            nonzero_mask[feature >> 6] |= 1 << (feature & 63)
            links[3 * link] = first_links[feature] - link_offset
            links[3 * link + 1] = index
            links[3 * link + 2] = entry
            first_links[feature] = link_offset + link
            link += 1
    for word in range((entries.search.features.count + 63) >> 6):
        node.constant_mask[word] |= ~nonzero_mask[word]
        nonzero_mask[word] = 0
    return DONE


@inlined
def select_entries(entries: SparseEntries, feature: int, indices: Ints, values: Floats) -> int:
    """List the node's entries of a sparse `feature`, and return their count.

    Fills `indices` with their rows' indices in the node, and `values`.
    """
    count = 0
    if entries.is_linked:
        links = entries.links
        link = entries.first_links[feature] - entries.link_offset
        while link >= 0:
            indices[count] = links[3 * link + 1]
            values[count] = entries.values[links[3 * link + 2]]
            link = links[3 * link]
            count += 1
        return count
    column = entries.feature_view.columns[feature]
    column_rows = column.rows
    column_values = column.values
    prefetch(column_values, 0)
    node_indices = entries.node_indices
    index_offset = entries.index_offset
    # Collecting the matches in a bit mask keeps stores out of the loop over all the entries.
    for start in range(0, column.count, ENTRY_BLOCK_SIZE):
        matches = 0
        for bit in range(min(ENTRY_BLOCK_SIZE, column.count - start)):
            matches |= int(node_indices[column_rows[start + bit]] >= index_offset) << bit
        while matches:
            entry = start + popcount((matches & -matches) - 1)
            indices[count] = node_indices[column_rows[entry]] - index_offset
            values[count] = column_values[entry]
            count += 1
            matches &= matches - 1
    return count


def build_sparse_entries(
    search: Search, feature_view: FeatureView, data: matai.Dataset
) -> SparseEntries:
    """Return the entries of `data`, to which `search` and `feature_view` are bound."""
    matrix = data.sparse
    feature_count = len(data.features)
    row_starts, row_ends, node_indices = np.zeros((3, search.features.table_row_count), np.int64)
    row_starts[feature_view.rows] = matrix.indptr[:-1]
    row_ends[feature_view.rows] = matrix.indptr[1:]
    link_capacity = MAX_LINKS_PER_FEATURE * feature_count
    return SparseEntries(
        search=search,
        feature_view=feature_view,
        row_starts=row_starts,
        row_ends=row_ends,
        features=matrix.indices.astype(np.int32, copy=False),
        values=matrix.data,
        node_indices=node_indices,
        link_capacity=link_capacity,
        first_links=np.zeros(feature_count, np.int64),
        links=np.empty(3 * link_capacity, np.int64),
        nonzero_mask=np.zeros(feature_count // 64 + 1, np.int64),
    )
