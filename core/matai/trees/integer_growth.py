"""Configuration of a `Grower` for the faster kernels that need integer row weights."""

from collections.abc import Callable

import numpy as np

from matai.base.arrays import allocate_aligned
from matai.columns.table import compute_has_missing
from matai.data.dataset import Dataset
from matai.jit import Callback, Kernel, Struct, StructArray
from matai.trees.grower import Grower
from matai.trees.kernels.growth_state import GrowthState
from matai.trees.kernels.integer_bounds import MAX_BUCKETS, select_window_entries
from matai.trees.kernels.integer_gini import MIN_WINDOW_CODES
from matai.trees.kernels.integer_nodes import evaluate_integer_nodes, partition_entries
from matai.trees.kernels.integer_state import FIELD_MASK, MAX_CATEGORIES, IntegerNode, IntegerState
from matai.trees.recipe import Missing, Nominal, Objective
from matai.trees.workspace import get_row_capacity

MAX_INTEGER_WEIGHT = FIELD_MASK
# There is a bin for each code and class, which is slower if the bins exceed the CPU cache.
MAX_CLASS_BINS = 1 << 18
# The measured break-even point of `select_window_entries`.
MIN_WINDOW_ROWS = 32


class IntegerChooser(Callback):
    """A chooser that also has a node evaluator, which grows the same bagged Gini trees faster.

    `create_node_evaluator(growth, row_capacity)` returns that evaluator, or None to decline. It is
    called only for integer row weights, and a dense table with no missing values and at most 63
    categories a feature.
    """

    def __init__(
        self,
        function: Kernel[..., int],
        state: Struct,
        create_node_evaluator: Callable[[GrowthState, int], Callback | None],
    ) -> None:
        super().__init__(function, state)
        self.create_node_evaluator = create_node_evaluator


def _enable_chooser_evaluator(grower: Grower, data: Dataset) -> None:
    chooser = grower.searcher.chooser_callback
    if not isinstance(chooser, IntegerChooser):
        return
    if data._features.get_or_compute(compute_has_missing).any():
        return
    if evaluator := chooser.create_node_evaluator(grower.growth, get_row_capacity(data)):
        grower.node_evaluator = evaluator
        grower.growth.node_evaluator = evaluator.address
        grower.growth.node_evaluator_state = evaluator.state.address


def enable_integer_kernels(grower: Grower, data: Dataset) -> None:
    """Make `grower` use the integer kernels, if its recipe and `data` allow. No tree changes.

    The caller guarantees that each tree's row weights are integers whose sum is at most
    `MAX_INTEGER_WEIGHT`. `grow_tree` then overwrites the arena, and does not partition it.
    """
    growth = grower.growth
    search = growth.search
    config = search.scan.config
    features = search.features
    code_count = int(features.ranks.get_field("size").max(initial=1))
    class_bin_count = (code_count + 1) * ((len(data.classes) + 3) & -4)
    if (
        config.objective != Objective.GINI
        or config.nominal_mode != Nominal.SUBSET
        or config.missing_mode < Missing.BEST_SIDE
        or features.is_sparse
        or features.category_counts.max(initial=0) > MAX_CATEGORIES
    ):
        return
    if search.selection.chooser:
        _enable_chooser_evaluator(grower, data)
        return
    if features.table_row_count > FIELD_MASK or class_bin_count > MAX_CLASS_BINS:
        return
    row_capacity = get_row_capacity(data)
    class_bins = allocate_aligned(class_bin_count)
    class_bins[:] = 0
    search.integers = IntegerState(
        has_missing=data._features.get_or_compute(compute_has_missing).astype(np.uint8),
        nodes=StructArray(IntegerNode, 2 * row_capacity),
        arena=np.empty(2 * row_capacity, np.int64),
        row_capacity=row_capacity,
        selected_entries=np.empty(row_capacity + 1, np.int64),
        row_entries=np.zeros(features.table_row_count, np.int64),
        bins=np.zeros(code_count + 1, np.int64),
        class_bins=class_bins,
        ordered_codes=np.empty(MAX_CATEGORIES, np.int32),
        squared_deviations=np.empty(code_count),
        min_window_rows=MIN_WINDOW_ROWS,
        row_buckets=np.empty(row_capacity, np.uint8),
        bucket_sums=np.zeros(MAX_BUCKETS, np.int64),
        bucket_upper_bounds=np.empty(MAX_BUCKETS),
        edge_sums=np.zeros(MAX_BUCKETS + 1, np.int64),
        edge_low_weights=np.zeros(MAX_BUCKETS + 1),
        edge_high_weights=np.zeros(MAX_BUCKETS + 1),
    )
    if code_count >= MIN_WINDOW_CODES:
        search.integers.select_window_entries = select_window_entries.address
    growth.node_evaluator = evaluate_integer_nodes.address
    growth.node_evaluator_state = growth.address
    growth.partition = partition_entries.address
