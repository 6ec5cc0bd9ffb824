"""Prediction with fitted trees."""

from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats, Ints, allocate_aligned, get_cached_ones
from matai.base.context import get_fit_context
from matai.columns.table import Table, compute_has_missing
from matai.data.dataset import Dataset
from matai.trees.kernels.layout import FeatureView, Nodes, PackedLayout, Traversal
from matai.trees.kernels.packed import (
    COLUMN_STRIDE,
    INTERLEAVED_ROWS,
    MAX_PACKED_CATEGORIES,
    pack_nodes,
)
from matai.trees.kernels.predict import PathBuffer, accumulate_tree_scores, list_paths
from matai.trees.kernels.traversal import BLOCK_SIZE, fill_category_bitsets
from matai.trees.ranks import build_column_structs
from matai.trees.structure import NODE_FIELDS, NONE, Trees

# Rows are packed in batches that fit in the CPU cache. If the trees themselves exceed the cache,
# the batches are larger, to amortize the cost of loading each tree.
MAX_IN_CACHE_NODES = 1 << 17
IN_CACHE_BATCH_BYTES = 1 << 18
OUT_OF_CACHE_BATCH_BYTES = 1 << 22
# With fewer pairs of row and tree, packing costs more than it saves.
MIN_PACKED_TRAVERSALS = 1000
CACHED_TRAVERSAL_CAPACITY = 4096


class DecisionPaths(NamedTuple):
    """Parallel arrays with one entry for each node that each row reaches.

    Row `row_index` reaches `node` with `fraction` of its weight, and ends there if `is_terminal`.
    """

    row_index: Ints
    node: Ints
    fraction: Floats
    is_terminal: Array


def build_feature_view(data: Dataset) -> FeatureView:
    """Return a `FeatureView` through which kernels read the feature values of `data`."""
    feature_view = FeatureView(
        columns=data._features.get_or_compute(build_column_structs),
        feature_count=len(data.features),
        rows=np.ascontiguousarray(data._row_indices),
        row_count=len(data),
    )
    if data.is_sparse:
        feature_view.is_sparse = True
        feature_view.dense_buffer = np.zeros(data._features.row_count)
    return feature_view


def get_node_struct(trees: Trees) -> Nodes:
    """Return `trees` as the `Nodes` struct that kernels take. It is cached on `trees`."""
    if "compiled" not in vars(trees):
        arrays = {name: vars(trees)[name] for name in (*NODE_FIELDS, "routes")}
        node_struct = Nodes(**arrays, output_count=trees.value.shape[1], count=len(trees))
        if (
            len(trees.routes) > MAX_PACKED_CATEGORIES
            and trees.routes.max() >= MAX_PACKED_CATEGORIES
        ):
            _add_category_bitsets(node_struct, trees)
        vars(trees)["compiled"] = node_struct
    nodes: Nodes = vars(trees)["compiled"]
    return nodes


def _add_category_bitsets(nodes: Nodes, trees: Trees) -> None:
    """Add a bitset for constant-time lookup wherever it is no larger than the category list."""
    categorical_nodes = np.flatnonzero((trees.route != NONE) & (trees.branches > 0))
    route_offsets = trees.route[categorical_nodes]
    category_counts = trees.routes[route_offsets]
    word_counts = (trees.routes[route_offsets + 1 + category_counts] >> 5) + 3
    word_counts *= (
        (trees.routes[route_offsets + 1] != NONE)
        & (word_counts > 0)
        & (word_counts <= category_counts)
    )
    nodes.bitset_offset = np.full(len(trees), NONE, np.int32)
    nodes.bitset_offset[categorical_nodes] = np.where(
        word_counts, np.cumsum(word_counts) - word_counts, NONE
    )
    nodes.bitsets = np.zeros(word_counts.sum(), np.int32)
    nodes.has_bitsets = True
    fill_category_bitsets(nodes)


def allocate_traversal(nodes: Nodes, feature_view: FeatureView, max_node_count: int) -> Traversal:
    """Return the `Traversal` that `find_leaves` needs to find the leaves of rows.

    `nodes` holds the trees, `feature_view` holds the rows, and `max_node_count` is the node count
    of the largest tree.
    """
    leaf_indices, active_rows = np.empty((2, BLOCK_SIZE + INTERLEAVED_ROWS), np.int32)
    visited_nodes, is_terminal = np.empty((2, max_node_count), np.int32)
    return Traversal(
        nodes=nodes,
        feature_view=feature_view,
        leaf_indices=leaf_indices,
        active_rows=active_rows,
        visited_nodes=visited_nodes,
        is_terminal=is_terminal,
        fractions=np.empty(max_node_count),
        blended_values=np.empty(nodes.output_count),
    )


def get_category_counts(data: Dataset) -> Ints:
    """Return the declared category count of each feature of `data`, or -1 if it is numeric."""
    return data._features.get_or_compute(_count_categories)


def _count_categories(table: Table) -> Ints:
    return np.array(
        [len(feature.labels) if feature.has_labels else -1 for feature in table.attributes],
        np.int32,
    )


def predict_tree(tree: Trees, data: Dataset) -> Floats:
    """Return the `[row, output]` scores of one `tree` for `data`.

    A small prediction reuses this thread's `Traversal`, whose allocation would dominate its time.
    """
    output_count = tree.value.shape[1]
    scores = np.zeros((len(data), data.schema.output_count))
    if (
        len(data) >= MIN_PACKED_TRAVERSALS
        or max(len(tree), output_count) > CACHED_TRAVERSAL_CAPACITY
        or output_count != scores.shape[1]
    ):
        return TreePredictor(tree, data).accumulate_scores(scores, get_cached_ones(1))
    tree.ensure_validated(data.schema)
    traversal = vars(get_fit_context().workspaces).get("traversal")
    if traversal is None:
        capacity = CACHED_TRAVERSAL_CAPACITY
        traversal = allocate_traversal(Nodes(output_count=capacity), FeatureView(), capacity)
        get_fit_context().workspaces.traversal = traversal
    traversal.nodes = get_node_struct(tree)
    traversal.feature_view = build_feature_view(data)
    accumulate_tree_scores(
        traversal, tree.roots, get_cached_ones(1), 0, 1, False, scores, output_count
    )
    # The cache must not keep the model or the table alive.
    del vars(traversal)["nodes"], vars(traversal)["feature_view"]
    return scores


class TreePredictor:
    """Computes the predictions and decision paths of fitted `trees` for the rows of `data`."""

    def __init__(self, trees: Trees, data: Dataset) -> None:
        trees.ensure_validated(data.schema)
        self._trees = trees
        self._data = data
        self._row_count = len(data)
        self._traversal = allocate_traversal(
            get_node_struct(trees), build_feature_view(data), trees.max_node_count
        )

    def _pack_if_beneficial(self, tree_count: int) -> None:
        traversal = self._traversal
        node_count = len(self._trees)
        feature_count = self._traversal.feature_view.feature_count
        exceeds_cache = node_count > MAX_IN_CACHE_NODES
        # Packing saves more per traversal if the nodes exceed the CPU cache.
        min_traversals = node_count // (16 if exceeds_cache else 4) + MIN_PACKED_TRAVERSALS
        is_beneficial = (
            self._row_count * tree_count >= min_traversals
            and 4 * tree_count >= feature_count
            and not traversal.feature_view.is_sparse
        )
        if (
            traversal.is_packed
            or not is_beneficial
            or self._trees.routes.max(initial=0) >= MAX_PACKED_CATEGORIES
        ):
            return
        slots_per_block = (feature_count + 1) * COLUMN_STRIDE
        batch_bytes = OUT_OF_CACHE_BATCH_BYTES if exceeds_cache else IN_CACHE_BATCH_BYTES
        # A slot is an 8-byte key and a 1-byte shift.
        block_count = 1 + min(batch_bytes // (9 * slots_per_block), self._row_count // BLOCK_SIZE)
        category_counts = get_category_counts(self._data)
        operands = allocate_aligned(2 * node_count).view(np.int64)
        traversal.is_packed = True
        traversal.packed_layout = PackedLayout(
            operands=operands,
            links=operands.view(np.int32),
            pure_class=np.empty(node_count, np.int32),
            feature_count=feature_count,
            category_counts=category_counts,
            has_missing=int(category_counts.max(initial=0)) > MAX_PACKED_CATEGORIES
            or bool(self._data._features.get_or_compute(compute_has_missing).any()),
            feature_kinds=np.zeros(feature_count + 1, np.int32),
            block_count=block_count,
            exceeds_cache=exceeds_cache,
            keys=np.zeros(block_count * slots_per_block, np.int64),
            shifts=np.zeros(block_count * slots_per_block, np.uint8),
            shift_masks=np.empty(block_count, np.int32),
            current_nodes=np.empty(BLOCK_SIZE + INTERLEAVED_ROWS, np.int32),
        )
        pack_nodes(traversal)

    def accumulate_scores(
        self,
        raw_scores: Floats,
        tree_weights: Floats,
        tree_indices: range | None = None,
        votes: bool = False,
    ) -> Floats:
        """Add the trees' values, times `tree_weights`, to `raw_scores` in place, and return it.

        `raw_scores` is `[row, output]`. `tree_indices` selects consecutive trees, by default all.
        With `votes`, a tree adds its weight to its predicted class instead.
        """
        roots = self._trees.roots
        output_count = self._trees.value.shape[1]
        tree_indices = range(len(roots)) if tree_indices is None else tree_indices
        has_valid_shape = (
            len(raw_scores) == self._row_count
            and raw_scores.ndim == 2
            and output_count in (1, raw_scores.shape[1])
        )
        if not (
            has_valid_shape
            and tree_indices.step == 1
            and 0 <= tree_indices.start <= tree_indices.stop <= min(len(roots), len(tree_weights))
        ):
            raise ValueError(
                f"`raw_scores` of shape {raw_scores.shape}, {len(tree_weights)} `tree_weights` and "
                f"`tree_indices` {tree_indices} do not match {self._row_count} rows and "
                f"{len(roots)} trees with {output_count} outputs."
            )
        if votes and output_count != raw_scores.shape[1]:
            raise ValueError(
                f"`votes` requires classification trees with {raw_scores.shape[1]} outputs, "
                f"got {output_count}."
            )
        self._pack_if_beneficial(len(tree_indices))
        accumulate_tree_scores(
            self._traversal,
            roots,
            tree_weights,
            tree_indices.start,
            tree_indices.stop,
            votes,
            raw_scores,
            raw_scores.shape[1],
        )
        return raw_scores

    def compute_paths(self, tree_index: int = 0) -> DecisionPaths:
        """Return the nodes of tree `tree_index` that each row reaches, by row and from the root."""
        capacity = 8 * self._row_count
        while True:
            row_index, node, is_terminal = np.empty((3, capacity), np.int32)
            paths = PathBuffer(
                row_index=row_index,
                node=node,
                is_terminal=is_terminal,
                fraction=np.empty(capacity),
                capacity=capacity,
            )
            entry_count = list_paths(self._traversal, int(self._trees.roots[tree_index]), paths)
            if entry_count <= capacity:
                return DecisionPaths(
                    row_index[:entry_count],
                    node[:entry_count],
                    paths.fraction[:entry_count],
                    is_terminal[:entry_count] > 0,
                )
            capacity = entry_count
