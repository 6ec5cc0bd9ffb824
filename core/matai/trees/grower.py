"""Tree growth from Python: allocates the kernels' buffers, and enlarges them when they are full."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from matai.base.arrays import Array, Floats, Ints
from matai.base.cancel import get_cancel_flag, stop_if_cancelled
from matai.components.filter_chain import make_filter_key
from matai.components.fold_cache import compute_with_warm_start, is_warm_start_enabled
from matai.data.dataset import Dataset
from matai.jit import Callback
from matai.trees.kernels.grow import grow_tree
from matai.trees.kernels.growth_state import (
    BUFFER_FULL,
    Frontier,
    GrowthLimits,
    GrowthState,
    PartitionState,
)
from matai.trees.kernels.layout import Nodes
from matai.trees.kernels.partition import partition_rows
from matai.trees.kernels.random import seed_random
from matai.trees.kernels.search import find_split
from matai.trees.kernels.search_state import Search
from matai.trees.prediction import build_feature_view
from matai.trees.recipe import Objective, Recipe
from matai.trees.split_finder import SplitFinder
from matai.trees.structure import INDEX_FIELDS, NODE_FIELDS, Trees
from matai.trees.workspace import acquire_workspace, get_row_capacity, is_workspace_reusable

UNLIMITED = 2**30
# Buffers are over-allocated up to this many bytes, because untouched pages use no memory.
RESERVED_BYTES = 1 << 28


def count_reservable_nodes(output_count: int) -> int:
    """Return how many nodes with `output_count` values each fit in `RESERVED_BYTES`."""
    return RESERVED_BYTES // (48 + 8 * output_count)


class TreeBuilder:
    """Allocates the memory in which kernels grow trees, and converts the result to `Trees`.

    The buffers are sized for `tree_count` trees with `output_count` values per node, each grown on
    at most `row_count` rows of `data`. `recipe` gives the size limits, and `search` is the state of
    the split search. Pass `growth` to the kernels.
    """

    def __init__(
        self,
        data: Dataset,
        recipe: Recipe,
        search: Search,
        row_count: int,
        output_count: int,
        tree_count: int,
    ) -> None:
        max_depth = UNLIMITED if recipe.max_depth is None else recipe.max_depth
        max_splits = UNLIMITED if recipe.max_splits is None else recipe.max_splits
        max_branch_count = int(search.features.category_counts.max(initial=2)) + 2
        self.nodes = Nodes(output_count=output_count)
        self.growth = GrowthState(
            nodes=self.nodes,
            feature_view=build_feature_view(data),
            search=search,
            partition=partition_rows.address,
            cancel_flag=get_cancel_flag(),
            limits=GrowthLimits(
                max_depth=min(max_depth, UNLIMITED),
                max_splits=min(max_splits, UNLIMITED),
                best_first=recipe.max_splits is not None,
            ),
            frontier=Frontier(mask_word_count=len(data.features) // 64 + 1),
            branches=PartitionState(
                row_branch=np.empty(row_count + max_branch_count, np.int32),
                row_offset=np.empty(max_branch_count, np.int64),
                row_count=np.empty(max_branch_count, np.int32),
                weight=np.empty(max_branch_count),
                row_buffer=np.empty(row_count + 1, np.int32),
                weight_buffer=np.empty(row_count + 1),
            ),
        )
        # If another fit will reuse the buffers, `to_trees` must copy the trees out of them.
        self._schema = data.schema
        self._is_reusable = is_workspace_reusable(data)
        max_split_count = min(
            row_count,
            self.growth.limits.max_splits,
            max_branch_count ** min(self.growth.limits.max_depth, 32),
        )
        tree_capacity = 2 * max_split_count + 2 * max_branch_count
        max_node_capacity = max(tree_capacity, count_reservable_nodes(output_count))
        self._allocate_buffers(
            min(tree_capacity * tree_count, max_node_capacity), tree_capacity, 4 * row_count + 64
        )

    def _allocate_buffers(
        self, node_capacity: int, tree_capacity: int, arena_capacity: int
    ) -> None:
        frontier = self.growth.frontier
        self._resize_nodes(node_capacity)
        frontier.row_offset, frontier.saved_arena_top = np.empty((2, tree_capacity), np.int64)
        frontier.row_count, frontier.depth, frontier.pending = np.empty(
            (3, tree_capacity), np.int32
        )
        frontier.constant_mask = np.empty(tree_capacity * frontier.mask_word_count, np.uint64)
        frontier.capacity = tree_capacity
        self.growth.arena.rows = np.empty(arena_capacity, np.int32)
        self.growth.arena.weights = np.empty(arena_capacity)
        self.growth.arena.capacity = arena_capacity

    def _resize_nodes(self, node_capacity: int) -> None:
        nodes = self.nodes
        growth = self.growth
        arrays: dict[str, Array] = {
            name: np.empty(node_capacity, np.int32) for name in INDEX_FIELDS
        }
        arrays |= {"threshold": np.empty(node_capacity), "weight": np.empty(node_capacity)}
        arrays |= {
            "value": np.empty((node_capacity, nodes.output_count)),
            "routes": np.empty(4 * node_capacity, np.int32),
        }
        gain = np.empty(node_capacity)
        if nodes.count:
            gain[: nodes.count] = growth.frontier.gain[: nodes.count]
            for name, array in arrays.items():
                used_length = nodes.routes_length if name == "routes" else nodes.count
                array[:used_length] = getattr(nodes, name)[:used_length]
        for name, array in arrays.items():
            setattr(nodes, name, array)
        nodes.capacity = node_capacity
        nodes.routes_capacity = 4 * node_capacity
        growth.frontier.gain = gain

    def run_kernel(self, step: Callable[[], int]) -> None:
        """Call `step` until its status is not `BUFFER_FULL`, doubling the buffers each time."""
        while step() == BUFFER_FULL:
            self._allocate_buffers(
                2 * self.nodes.capacity,
                2 * self.growth.frontier.capacity,
                2 * self.growth.arena.capacity,
            )
        stop_if_cancelled()

    def load_rows(self, rows: Ints, weights: Floats) -> None:
        """Set the table `rows`, and their `weights`, on which the next tree is grown."""
        growth = self.growth
        growth.arena.rows[: len(rows)] = rows
        growth.arena.weights[: len(rows)] = weights
        growth.arena.top = len(rows)

    def to_trees(self, roots: Array) -> Trees:
        """Return the grown nodes as `Trees` that start at the node indices `roots`."""
        nodes = self.nodes
        node_count = nodes.count
        buffers = vars(nodes)
        roots = np.array(roots, np.int32)
        arrays: dict[str, Any] = {name: buffers[name][:node_count] for name in NODE_FIELDS}
        arrays["routes"] = nodes.routes[: nodes.routes_length]
        if self._is_reusable:
            arrays = {name: array.copy() for name, array in arrays.items()}
        return Trees(**arrays, roots=roots).mark_validated(self._schema)


class Grower(TreeBuilder):
    """Grows decision trees on a dataset, by an exact search for the best split of each node.

    `recipe` configures the trees, and the buffers are sized for `tree_count` of them.
    `fit_unpruned_tree` is simpler for one tree that needs no further kernels.
    """

    def __init__(self, data: Dataset, recipe: Recipe, tree_count: int = 1) -> None:
        split_finder = SplitFinder(data, recipe)
        self.searcher = split_finder
        row_count = get_row_capacity(data)
        super().__init__(
            data, recipe, split_finder.search, row_count, data.schema.output_count, tree_count
        )
        self.growth.find_split = find_split.address
        # Keeps alive the struct at `growth.node_evaluator_state`, if it is a plugin's.
        self.node_evaluator: Callback | None = None

    def bind_dataset(self, data: Dataset) -> None:
        """Discard the grown nodes, and use `data`, which has other rows of the same table."""
        self.searcher.bind_dataset(data)
        self._schema = data.schema
        self.growth.feature_view.rows = np.ascontiguousarray(data._row_indices)
        self.growth.feature_view.row_count = len(data)
        self.growth.cancel_flag = get_cancel_flag()
        self.clear_nodes()

    def clear_nodes(self) -> None:
        """Discard the grown nodes, and keep the buffers."""
        self.nodes.count = self.nodes.routes_length = 0

    def run_kernel(self, step: Callable[[], int]) -> None:
        """Run `step` as `TreeBuilder` does, and raise an error if a custom criterion failed."""
        super().run_kernel(step)
        self.searcher.raise_if_stopped()

    def try_grow_tree(self, seed: int) -> int:
        """Grow one tree on all the rows with `seed`, and return the status for `run_kernel`."""
        self.clear_nodes()
        self.load_rows(self.searcher.rows, self.searcher.weights)
        seed_random(self.searcher.search.selection.random_state, seed)
        return grow_tree(self.growth)


def fit_unpruned_tree(data: Dataset, recipe: Recipe, seed: int) -> Trees:
    """Grow one decision tree on `data` as `recipe` specifies, and return it without pruning.

    `seed` determines the random sampling of features. With warm starts enabled, the result may be a
    truncated copy of a deeper tree that was grown on the same rows.
    """

    def fit_tree() -> Trees:
        with acquire_workspace(Grower, data, recipe) as grower:
            grower.run_kernel(lambda: grower.try_grow_tree(seed))
            return grower.to_trees(np.zeros(1))

    def truncate_tree(tree: Trees) -> tuple[Trees, float]:
        is_too_deep = tree.depths >= max_depth
        split_weights = tree.weight * (tree.branches > 0)
        return tree.pruned(is_too_deep), float(
            split_weights[~is_too_deep].sum() / (split_weights.sum() or 1)
        )

    # With these options, a node's split may depend on the nodes grown before it, so truncating a
    # deeper tree would give a different result.
    if (
        not is_warm_start_enabled()
        or recipe.max_features
        or recipe.chooser
        or recipe.max_splits is not None
    ):
        return fit_tree()
    max_depth = UNLIMITED if recipe.max_depth is None else recipe.max_depth
    criterion = recipe.criterion
    criterion_key = criterion if isinstance(criterion, Objective) else make_filter_key(criterion)
    warm_start_key = (replace(recipe, max_depth=None, criterion=Objective.GINI), criterion_key)
    return compute_with_warm_start(warm_start_key, data, max_depth, fit_tree, truncate_tree)
