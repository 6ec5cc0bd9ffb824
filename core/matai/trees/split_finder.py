"""Allocation and configuration of the split search for one fit."""

from functools import cache

import numpy as np

from matai.base.arrays import Floats, Ints, allocate_aligned
from matai.base.cancel import get_cancel_flag, stop_if_cancelled
from matai.base.errors import MataiError
from matai.base.parallel import resolve_job_count
from matai.components.criterion import Criterion
from matai.data.dataset import Dataset
from matai.jit import Callback, compile_in_subprocess
from matai.jit.vectors import LANE_COUNT
from matai.trees.criteria import CompiledCriterion, resolve_objective
from matai.trees.kernels.bounds import SIDE_STRIDE, compute_gain_bounds
from matai.trees.kernels.cuts import WORD_BITS, scan_cuts
from matai.trees.kernels.folds import compact_tree, fit_folds, score_folds
from matai.trees.kernels.grow import grow_tree
from matai.trees.kernels.histogram import (
    MAX_REGISTER_SLOTS,
    SUBHISTOGRAM_CAPACITY,
    SUBHISTOGRAM_COUNT,
    build_histogram,
)
from matai.trees.kernels.integer_bounds import select_window_entries
from matai.trees.kernels.integer_nodes import evaluate_integer_nodes
from matai.trees.kernels.partition import partition_rows
from matai.trees.kernels.predict import accumulate_tree_scores
from matai.trees.kernels.prune import (
    add_validation_losses,
    compute_alphas,
    fit_pruned_fold,
    select_penalty,
)
from matai.trees.kernels.search import find_split
from matai.trees.kernels.search_state import (
    BestSplit,
    Features,
    FeatureSelection,
    Histogram,
    HistogramWorkspace,
    NodeRows,
    Prefilter,
    Scan,
    ScanWorkspace,
    Search,
    SplitConfig,
    Targets,
)
from matai.trees.kernels.split_score import XLOGX_TABLE_SIZE
from matai.trees.kernels.splitting import split_histogram
from matai.trees.prediction import get_category_counts
from matai.trees.ranks import compute_coarse_codes, compute_ranks
from matai.trees.recipe import Objective, Recipe
from matai.trees.workspace import get_row_capacity

BOUNDED_OBJECTIVES = (
    Objective.GINI,
    Objective.ENTROPY,
    Objective.BOOSTING_Z,
    Objective.SQUARED_ERROR,
)


@cache
def get_xlogx_table() -> Floats:
    """Return the lookup table of `x * log2(x)` for small integers, which `xlogx` takes."""
    counts = np.arange(XLOGX_TABLE_SIZE, dtype=np.float64)
    table: Floats = counts * np.log2(np.maximum(counts, 1))
    return table


@cache
def _start_background_compilation() -> None:
    """If the cache is empty, compile on a second core the kernels that a fit needs last."""
    if resolve_job_count(None) > 1:
        compile_in_subprocess(
            [
                compute_gain_bounds,
                partition_rows,
                find_split,
                grow_tree,
                fit_folds,
                compact_tree,
                score_folds,
                compute_alphas,
                add_validation_losses,
                select_penalty,
                fit_pruned_fold,
                evaluate_integer_nodes,
                select_window_entries,
                accumulate_tree_scores,
            ]
        )


@cache
def _get_one_hot_table() -> Floats:
    table = allocate_aligned(MAX_REGISTER_SLOTS**2)
    table[:] = np.eye(MAX_REGISTER_SLOTS).ravel()
    return table


def deduplicate_rows(data: Dataset) -> tuple[Ints, Floats]:
    """Return the distinct table rows of `data` in ascending order, and the total weight of each."""
    rows = data._row_indices
    if data._has_ascending_rows:
        return np.ascontiguousarray(rows), np.ascontiguousarray(data.weights)
    distinct_rows, inverse = np.unique(rows, return_inverse=True)
    return distinct_rows, np.bincount(inverse, data.weights).astype(np.float64)


def ensure_table_order(data: Dataset) -> Dataset:
    """Return `data` with its rows in the order in which kernels process them.

    Kernels list distinct table rows in ascending order. If `data` repeats or reorders table rows,
    the result is a copy with one table row for each of its rows.
    """
    return data if data._has_ascending_rows else data.compact()


def allocate_scan(
    recipe: Recipe, objective: Objective, channel_count: int, bin_count: int, category_counts: Ints
) -> Scan:
    """Return a `Scan`: the buffers for finding one feature's best split from its histogram.

    It holds `bin_count` bins of up to `channel_count` sums each. `recipe` gives the constraints on
    splits, and `objective` their score. `category_counts` has each feature's number of categories,
    or -1 if it is numeric.
    """
    category_capacity = int(category_counts.max(initial=0)) + 4
    (
        total_sums,
        missing_sums,
        non_missing_sums,
        zeros,
        missing_left_sums,
        left_sums,
        right_sums,
        sums,
    ) = np.zeros((8, channel_count + 3))
    cut_buffer = allocate_aligned((channel_count + 1) * WORD_BITS)
    cut_buffer[:] = 0
    min_weight = recipe.min_leaf * (1 - 1e-9)
    return Scan(
        config=SplitConfig(
            objective=objective,
            nominal_mode=recipe.nominal,
            missing_mode=recipe.missing,
            min_side_weight=min_weight or -np.inf,
            min_branch_weight=min_weight,
        ),
        histogram=Histogram(
            channel_count=channel_count,
            bins=np.empty((bin_count + 2) * channel_count + LANE_COUNT),
            bin_codes=np.empty(bin_count + 4, np.int32),
            total_sums=total_sums,
            missing_sums=missing_sums,
            prefix_sums=zeros,
        ),
        best=BestSplit(categories=np.empty(category_capacity, np.int32)),
        workspace=ScanWorkspace(
            non_missing_sums=non_missing_sums,
            zeros=zeros,
            missing_left_sums=missing_left_sums,
            left_sums=left_sums,
            right_sums=right_sums,
            sums=sums,
            cut_left_sums=cut_buffer[WORD_BITS:],
            approximate_scores=cut_buffer[:WORD_BITS],
            sort_keys=np.empty(category_capacity),
            bin_order=np.empty(category_capacity, np.int32),
            bin_rank=np.empty(category_capacity, np.int32),
            ranked_bins=np.empty(min(category_capacity, bin_count + 2) * channel_count),
        ),
        scan_cuts=scan_cuts.address,
        xlogx_table=get_xlogx_table(),
    )


def _allocate_histogram_workspace(
    row_count: int, table_row_count: int, code_count: int, channel_count: int
) -> HistogramWorkspace:
    selected_indices, selected_codes = np.empty((2, row_count + 1), np.int32)
    return HistogramWorkspace(
        selected_indices=selected_indices,
        selected_codes=selected_codes,
        prefix_counts=np.empty(code_count // 32 + 2, np.int64),
        dense_bins=np.zeros(
            max(
                min(code_count * channel_count, 2 * row_count),
                SUBHISTOGRAM_COUNT * SUBHISTOGRAM_CAPACITY,
            )
        ),
        one_hot=_get_one_hot_table(),
        code_bitmap=np.zeros(code_count // 64 + 1, np.uint64),
        summary_bitmap=np.zeros(code_count // 2048 + 2, np.uint64),
        group_shift=(code_count >> 18).bit_length(),
        row_index_map=np.zeros(table_row_count, np.int64),
        dense_codes=np.empty(table_row_count, np.int32),
    )


def _allocate_prefilter(feature_count: int, channel_count: int) -> Prefilter:
    buffer = allocate_aligned((2 * channel_count + 5) * SIDE_STRIDE)
    bucket_sums, cumulative_sums = buffer[5 * SIDE_STRIDE :].reshape(2, -1)
    bucket_sums[:] = 0
    return Prefilter(
        compute_gain_bounds=compute_gain_bounds.address,
        max_response=1,
        upper_bounds=np.empty(feature_count),
        window_low=np.empty(feature_count, np.int32),
        window_high=np.empty(feature_count, np.int32),
        prefix_sums=np.empty(feature_count * channel_count),
        feature_indices=np.empty(LANE_COUNT, np.int32),
        level_counts=np.empty(LANE_COUNT),
        bucket_sums=bucket_sums,
        cumulative_sums=cumulative_sums,
        cumulative_weights=buffer[:SIDE_STRIDE],
        edge_gains=buffer[SIDE_STRIDE : 3 * SIDE_STRIDE],
        bucket_upper_bounds=buffer[3 * SIDE_STRIDE : 5 * SIDE_STRIDE],
    )


def _resolve_class_objective(criterion: Criterion | Objective, class_count: int) -> Objective:
    objective = resolve_objective(criterion)
    is_custom = objective in (Objective.CUSTOM_IMPURITY, Objective.CUSTOM_GAIN)
    if (
        objective >= Objective.SQUARED_ERROR
        or (is_custom and not isinstance(criterion, Criterion))
        or (objective == Objective.BOOSTING_Z and class_count != 2)
    ):
        raise MataiError(
            f"Objective.{objective.name} cannot split {class_count} classes. Set the Recipe's "
            "criterion to GINI, ENTROPY, ERROR, KEARNS_MANSOUR or a Criterion."
        )
    return objective


class SplitFinder:
    """Finds the best split of a dataset's rows, and owns the `Search` that kernels use to do so.

    `recipe` configures the search. The attribute `rows` holds the distinct table rows of `data` in
    ascending order, and `weights` their weights.

    If `responses` is positive, the caller's kernel writes that many (weight, response) pairs per
    table row to `search.targets.responses`. Splits then minimize their squared error instead of the
    target's impurity.
    """

    def __init__(self, data: Dataset, recipe: Recipe, responses: int = 0) -> None:
        _start_background_compilation()
        ranks = data._features.get_or_compute(compute_ranks)
        table_row_count = data._features.row_count
        row_capacity = get_row_capacity(data)
        feature_count = len(data.features)
        category_counts = get_category_counts(data)
        self._is_regression = not (responses or data.classes)
        self._chooser = recipe.chooser
        response_count = responses or int(self._is_regression)
        if response_count:
            objective = Objective.SQUARED_ERROR
        else:
            objective = _resolve_class_objective(recipe.criterion, len(data.classes))
        channel_count = 2 * response_count or max(2, len(data.classes))
        code_count = int(ranks.get_field("size").max(initial=1))
        self.scan = allocate_scan(
            recipe, objective, channel_count, min(row_capacity, code_count), category_counts
        )
        self._criterion = None
        is_custom = objective in (Objective.CUSTOM_IMPURITY, Objective.CUSTOM_GAIN)
        if is_custom and isinstance(recipe.criterion, Criterion):
            self._criterion = CompiledCriterion(recipe.criterion)
            self.scan.config.criterion = self._criterion.address
        search = Search(
            features=Features(
                count=feature_count,
                ranks=ranks,
                category_counts=category_counts,
                min_differences=np.zeros(feature_count),
                table_row_count=table_row_count,
                is_sparse=data.is_sparse,
            ),
            targets=Targets(
                class_count=len(data.classes), class_codes=np.empty(table_row_count, np.int32)
            ),
            selection=FeatureSelection(
                order=np.arange(feature_count, dtype=np.int32),
                max_features=min(recipe.max_features or feature_count, feature_count),
                random_state=np.zeros(1, np.int64),
                min_gain=-1 if recipe.min_gain is None else recipe.min_gain,
            ),
            node=NodeRows(
                constant_mask=np.zeros(feature_count // 64 + 1, np.uint64),
                row_channel=np.empty(row_capacity + 1, np.int32),
                class_channel=np.empty(channel_count + 1, np.int32),
            ),
            workspace=_allocate_histogram_workspace(
                row_capacity, table_row_count, code_count, channel_count
            ),
            scan=self.scan,
            build_histogram=build_histogram.address,
            split_histogram=split_histogram.address,
        )
        self.search = search
        if response_count:
            search.targets.responses = np.ones((table_row_count, channel_count))
            search.targets.response_width = channel_count
            search.node.weighted_responses = np.empty(row_capacity * channel_count)
        supports_prefilter = (
            objective in BOUNDED_OBJECTIVES
            and response_count <= 1
            and not (recipe.chooser or data.is_sparse)
        )
        if supports_prefilter and np.count_nonzero(category_counts < 0) > 2:
            search.prefilter = _allocate_prefilter(feature_count, channel_count)
            search.uses_prefilter = True
            coarse_codes = data._features.get_or_compute(compute_coarse_codes)
            search.features.coarse_codes = coarse_codes
            search.features.coarse_stride = coarse_codes.shape[1]
        self.bind_dataset(data)

    def bind_dataset(self, data: Dataset) -> None:
        """Use `data`, which has other rows of the same table and columns."""
        search = self.search
        search.cancel_flag = get_cancel_flag()
        has_target = data.y >= 0 if data.classes else np.isfinite(data.y)
        if not 0 < len(data) == np.count_nonzero(has_target) == np.count_nonzero(data.weights):
            raise MataiError(
                "A tree needs at least one row, and every row needs a target and a positive "
                f"weight. Got {len(data)} rows, {np.count_nonzero(has_target)} with a target and "
                f"{np.count_nonzero(data.weights)} with a positive weight."
            )
        self.rows, self.weights = deduplicate_rows(data)
        if data.classes:
            search.targets.class_codes.put(data._row_indices, data.y)
        elif self._is_regression:
            search.targets.responses[data._row_indices, 1] = data.y
        if self._chooser:
            callback = self._chooser(self, data)
            self.chooser_callback = callback
            if not isinstance(callback, Callback):
                raise MataiError(
                    "A Recipe's chooser must return a matai.kernels.Callback, "
                    f"not {type(callback).__name__}."
                )
            search.selection.chooser = callback.address
            search.selection.chooser_state = callback.state.address

    def find_split(self, feature: int | None = None) -> bool:
        """Return whether the rows have a valid split, on any feature or only on index `feature`.

        If so, `search` describes the best one.
        """
        search = self.search
        node = self.search.node
        node.rows = self.rows
        node.weights = self.weights
        node.row_count = len(self.rows)
        is_excluded = np.full(64 * len(node.constant_mask), feature is not None)
        is_excluded[feature or 0] = False
        node.constant_mask[:] = np.packbits(is_excluded, bitorder="little").view(np.uint64)
        has_split = find_split(search)
        self.raise_if_stopped()
        return bool(has_split)

    def raise_if_stopped(self) -> None:
        """Raise an error if the fit was cancelled or a custom criterion failed."""
        stop_if_cancelled()
        if self._criterion and self.scan.config.has_failed:
            raise self._criterion.make_error()
