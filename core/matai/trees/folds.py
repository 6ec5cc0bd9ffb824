"""Growing the trees of a batch of folds without the GIL. A single fit is a batch of one."""

import operator
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from matai.base.arrays import Floats
from matai.base.timing import get_active_seconds
from matai.columns.table import Table
from matai.components.fold_batch import BatchResult, FoldBatch, PackedRows
from matai.data.dataset import Dataset
from matai.jit import Callback
from matai.trees.grower import UNLIMITED, Grower, count_reservable_nodes
from matai.trees.kernels.folds import (
    MAX_BUFFERED_NODES,
    FoldScoringState,
    FoldState,
    fit_folds,
    score_folds,
)
from matai.trees.kernels.grow import grow_tree
from matai.trees.kernels.predict import accumulate_tree_scores
from matai.trees.prediction import allocate_traversal, get_category_counts
from matai.trees.ranks import build_column_structs, compute_ranks
from matai.trees.recipe import Recipe
from matai.trees.structure import Trees


def pack_table_rows(batch: FoldBatch) -> tuple[PackedRows, PackedRows] | None:
    """Return the training and the test rows of `batch` as table indices, which kernels take.

    Each fold's training rows ascend, as in a single fit. Returns None if `batch.data` repeats a
    table row, which a single fit would merge into one with a larger weight.
    """
    table_rows = batch.data._row_indices
    training = batch.packed_training_rows
    test = batch.packed_test_rows
    if batch.data._has_ascending_rows:
        if table_rows[-1] == len(table_rows) - 1:
            return training, test
        training_rows = table_rows.take(training.indices)
    elif len(np.unique(table_rows)) == len(table_rows):
        training_rows = np.concatenate([np.sort(table_rows[rows]) for rows in batch.training_rows])
    else:
        return None
    return (
        PackedRows(training_rows, training.offsets),
        PackedRows(table_rows.take(test.indices), test.offsets),
    )


def _measure_table(table: Table) -> tuple[int, int, int, int]:
    """Return the row and feature counts of `table`, and its largest code and category counts."""
    code_count = max(table.get_or_compute(compute_ranks).get_field("size").tolist(), default=0)
    category_count = max((len(feature.labels) for feature in table.attributes), default=0)
    return table.row_count, len(table.columns), code_count, category_count


class FoldGrower(Grower):
    """Fits one fold or a batch of folds of a dataset, by calling one kernel for each.

    By default that kernel grows an unpruned tree. A subclass replaces it in `create_callback`.
    `folds` is the `FoldState` from which the kernel reads the fold's rows, and `traversal` is a
    `Traversal` of the grown nodes.
    """

    # A subclass sets this if its own buffers suit any table that is no larger than the first.
    supports_other_tables: ClassVar[bool] = False

    def __init__(self, data: Dataset, recipe: Recipe) -> None:
        super().__init__(data, recipe, 2)
        self._recipe = recipe
        # Without a chooser, the search may have further arrays that are derived from the table.
        is_rebindable = self.supports_other_tables and recipe.chooser and not data.is_sparse
        self._max_dimensions = (
            data._features.get_or_compute(_measure_table) if is_rebindable else None
        )
        self.folds = FoldState(growth=self.growth, max_tree_count=1)
        self._capacities = (0, 0)
        self._result_shape = (0, 0)

    def try_bind_table(self, data: Dataset) -> bool:
        """Switch to the feature table of `data`, and return True, if the buffers are large enough.

        Behind a filter each fold has its own table. `bind_dataset` must be called next.
        """
        if self._max_dimensions is None or data.is_sparse:
            return False
        table = data._features
        if any(
            map(
                operator.gt, table.get_or_compute(_measure_table), self._max_dimensions, strict=True
            )
        ):
            return False
        search = self.searcher.search
        feature_count = len(table.columns)
        search.features.count = feature_count
        search.features.ranks = table.get_or_compute(compute_ranks)
        search.features.category_counts = get_category_counts(data)
        search.selection.max_features = min(
            self._recipe.max_features or feature_count, feature_count
        )
        self.growth.feature_view.columns = table.get_or_compute(build_column_structs)
        self.growth.feature_view.feature_count = feature_count
        return True

    def create_callback(self) -> Callback:
        """Return the kernel that fits one fold, with buffers for `nodes.capacity` nodes.

        The fold's rows are already loaded and the random generator is seeded. The kernel appends
        its trees to `nodes`, and returns a status. This is called again when the buffers grow.
        """
        return Callback(grow_tree, self.growth)

    def finalize_trees(self) -> None:
        """Modify `nodes` before they are scored or returned. By default this does nothing."""

    def reserve_nodes(self, node_count: int) -> None:
        """Enlarge the node buffers to `node_count` nodes, but to at most `RESERVED_BYTES`."""
        node_count = min(node_count, count_reservable_nodes(self.nodes.output_count))
        if self.nodes.capacity < node_count:
            self._resize_nodes(node_count)

    def update_callback(self) -> None:
        """Call `create_callback`, unless the buffers have the same size as at the last call."""
        capacities = self.nodes.capacity, self.growth.frontier.capacity
        if capacities != self._capacities:
            self._capacities = capacities
            self.traversal = allocate_traversal(self.nodes, self.growth.feature_view, capacities[1])
            self._callback = self.create_callback()
            self.folds.callback = self._callback.address
            self.folds.callback_state = self._callback.state.address

    def fit_trees(self, seed: int) -> Trees:
        """Return the trees fitted with `seed` to all the rows of the bound dataset."""
        rows = self.searcher.rows
        offsets = np.array([0, len(rows)], np.int64)
        self._load_folds(PackedRows(rows, offsets), self.searcher.weights, [seed])
        self._fit_next_folds()
        return self.to_trees(self.folds.roots[: self.folds.tree_counts[0]])

    def fit_and_score_folds(
        self, batch: FoldBatch, min_voter_count: int = UNLIMITED
    ) -> BatchResult | None:
        """Return the weighted sum of each fold's trees on its test rows, and their node count.

        `batch.data` must be the bound dataset. A fold with at least `min_voter_count` trees sums
        their votes. Returns None if `pack_table_rows` does.
        """
        table_rows = pack_table_rows(batch)
        if table_rows is None:
            return None
        training, test = table_rows
        folds = self.folds
        self.reserve_nodes(MAX_BUFFERED_NODES + 2 * self.growth.frontier.capacity)
        self._load_folds(training, np.ones(len(batch.data)), batch.seeds)
        scoring = FoldScoringState(
            accumulate_tree_scores=accumulate_tree_scores.address,
            packed_rows=test.indices,
            offsets=test.offsets,
            min_voter_count=min_voter_count,
            scores=np.zeros((len(test.indices), self.nodes.output_count)),
        )
        predict_seconds = 0.0
        while (first_fold := folds.fold) < len(batch):
            self._fit_next_folds()
            start_time = get_active_seconds()
            scoring.traversal = self.traversal
            score_folds(folds, scoring, first_fold)
            predict_seconds += get_active_seconds() - start_time
        return BatchResult(scoring.scores, predict_seconds, folds.node_counts.tolist())

    def _load_folds(self, training: PackedRows, weights: Floats, seeds: Sequence[int]) -> None:
        folds = self.folds
        folds.packed_rows, folds.offsets = training
        folds.weights = weights
        folds.seeds = np.array(seeds, np.int64)
        folds.fold_count = len(seeds)
        folds.fold = 0
        shape = len(seeds), folds.max_tree_count
        if shape != self._result_shape:
            self._result_shape = shape
            folds.roots = np.empty(shape[0] * shape[1], np.int32)
            folds.tree_weights = np.ones(shape)
            folds.tree_counts, folds.node_counts = np.ones((2, len(seeds)), np.int32)

    def _fit_next_folds(self) -> None:
        def try_fit_folds() -> int:
            self.update_callback()
            return fit_folds(self.folds)

        self.clear_nodes()
        self.run_kernel(try_fit_folds)
        self.finalize_trees()
