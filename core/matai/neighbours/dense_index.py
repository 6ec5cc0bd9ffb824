"""Allocating and building the index of dense rows."""

import math

import numpy as np

from matai.base.arrays import Array, Floats, allocate_aligned
from matai.jit import call, vectorized_kernel
from matai.neighbours.block_vectors import BLOCK_SIZE
from matai.neighbours.kd_tree import build_kd_tree
from matai.neighbours.layout import VECTOR_PADDING, DenseIndex
from matai.neighbours.prefilter import build_prefilter

# With fewer rows for each feature, a k-d tree saves less time than it takes to build.
MIN_TREE_ROWS_PER_FEATURE = 400


@vectorized_kernel
def build_index(index: DenseIndex) -> int:
    """Index the first `index.row_count` rows of `index.values`. Return the number of blocks."""
    index.block_count = (index.row_count + BLOCK_SIZE - 1) // BLOCK_SIZE
    for row in range(index.row_count):
        index.row_order[row] = row
    index.tree.node_count = 0
    if index.build_tree_address:
        index.tree.node_count = call(index.build_tree_address, index)
    build_prefilter(index)
    return index.block_count


def allocate_dense_index(
    capacity: int,
    is_nominal: Array,
    is_squared: bool = True,
    missing_differences: Floats | None = None,
) -> DenseIndex:
    """Return an unbuilt index for up to `capacity` rows.

    `missing_differences` is, by categorical feature, the difference if either value is missing. The
    default is 1.
    """
    feature_count = len(is_nominal)
    nominal_count = int(np.count_nonzero(is_nominal))
    block_count = -(-capacity // BLOCK_SIZE)
    max_terms = np.zeros(feature_count + VECTOR_PADDING)
    max_terms[:feature_count] = np.where(is_nominal, 1.0, math.inf)
    missing_factors = np.minimum(max_terms, 1.0)
    if missing_differences is not None:
        terms = missing_differences**2 if is_squared else missing_differences
        missing_factors[:feature_count] = np.where(is_nominal, terms, 1.0)
    values = np.empty(capacity * feature_count + VECTOR_PADDING)
    values[-VECTOR_PADDING:] = 0
    index = DenseIndex(
        values=values,
        ordered_values=values,
        row_count=capacity,
        feature_count=feature_count,
        is_squared=is_squared,
        is_nominal=is_nominal.astype(np.int32),
        max_terms=max_terms,
        missing_factors=missing_factors,
        row_order=np.empty(capacity, np.int32),
        # Only a tree makes identical rows consecutive. Without one, each row is a run.
        run_ends=np.full(block_count, -1, np.int64),
    )
    prefilter = index.prefilter
    prefilter.numeric_features = np.empty(feature_count, np.int32)
    prefilter.nominal_features = np.empty(feature_count, np.int32)
    prefilter.incomplete_features = np.empty(feature_count, np.int32)
    prefilter.centres = np.empty(feature_count)
    # The pages for missing values' columns are touched only if there are such values.
    column_bytes = block_count * BLOCK_SIZE * 4 * (1 + 3 * (feature_count - nominal_count))
    buffer = allocate_aligned((column_bytes + block_count * BLOCK_SIZE * nominal_count) // 8)
    prefilter.block_columns = buffer[: column_bytes // 8].view(np.float32)
    prefilter.block_codes = buffer[column_bytes // 8 :].view(np.uint8)
    if feature_count and capacity >= MIN_TREE_ROWS_PER_FEATURE * feature_count:
        node_count = 2 << (block_count - 1).bit_length()
        index.values = np.empty(capacity * feature_count)
        tree = index.tree
        tree.first_blocks = np.empty(node_count, np.int32)
        tree.end_blocks = np.empty(node_count, np.int32)
        tree.lower_bounds = np.zeros(node_count * feature_count + VECTOR_PADDING)
        tree.upper_bounds = np.zeros(node_count * feature_count + VECTOR_PADDING)
        tree.sort_keys = np.empty(capacity)
        index.build_tree_address = build_kd_tree.address
    return index


def build_dense_index(
    values: Floats,
    is_nominal: Array,
    is_squared: bool = True,
    missing_differences: Floats | None = None,
) -> DenseIndex:
    """Return an index of the scaled `values`. See `allocate_dense_index`."""
    index = allocate_dense_index(len(values), is_nominal, is_squared, missing_differences)
    if index.build_tree_address:
        # The tree only reads these, and copies them to `ordered_values`.
        index.values = np.ascontiguousarray(values).reshape(-1)
    else:
        index.values[: values.size].reshape(values.shape)[:] = values
    build_index(index)
    return index
