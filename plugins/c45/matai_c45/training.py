"""Growing a C4.5 tree, moving its thresholds to training values, and pruning it."""

import numpy as np

import matai
from matai.helpers.arrays import Ints
from matai.helpers.batches import BatchResult, FoldBatch
from matai.kernels import (
    BUFFER_FULL,
    DONE,
    Callback,
    FoldGrower,
    FoldState,
    Grower,
    Struct,
    acquire_workspace,
    call,
    compact_tree,
    grow_tree,
    kernel,
    load_rows,
    offset_pointer,
)
from matai.trees import Recipe, Trees
from matai_c45.pruning import PruningState, get_error_estimator, prune_tree
from matai_c45.split_selection import GainRatioState
from matai_c45.thresholds import (
    allocate_code_marks,
    fill_split_tolerances,
    lower_to_training_values,
    round_thresholds,
)

NODE_ARRAY_NAMES = (
    "attribute",
    "route",
    "child",
    "branches",
    "missing",
    "label",
    "threshold",
    "weight",
    "value",
)


class C45State(Struct):
    folds: FoldState
    pruner: PruningState
    code_marks: Ints
    should_prune: bool
    # In a batch, the chooser is told each fold's row count.
    is_batch: bool
    chooser: GainRatioState
    # Kernel addresses.
    fill_split_tolerances: int
    grow_tree: int
    lower_to_training_values: int
    prune_tree: int


@kernel
def fit_c45_fold(state: C45State) -> int:
    """Grow and optionally prune the tree of the current fold of `state.folds`; return a status."""
    folds = state.folds
    growth = folds.growth
    nodes = growth.nodes
    root = state.pruner.root = nodes.count
    if state.is_batch:
        state.chooser.training_row_count = folds.row_count
    call(state.fill_split_tolerances, growth.search, folds.rows, folds.row_count, state.code_marks)
    status: int = call(state.grow_tree, growth)
    if status != DONE:
        return status
    call(
        state.lower_to_training_values,
        growth.search,
        offset_pointer(nodes.attribute, root),
        offset_pointer(nodes.threshold, root),
        offset_pointer(state.pruner.successors, root),
        nodes.count - root,
        folds.rows,
        folds.row_count,
        state.code_marks,
    )
    if state.should_prune:
        load_rows(growth, folds.rows, folds.weights, folds.row_count)
        status = call(state.prune_tree, state.pruner)
    return status


class C45Grower(FoldGrower):
    """Grows each fold's tree with C4.5's thresholds, and prunes it as `set_pruning` specifies."""

    supports_other_tables = True

    def __init__(self, data: matai.Dataset, recipe: Recipe) -> None:
        super().__init__(data, recipe)
        self.pruner = PruningState(
            growth=self.growth,
            class_weights=np.empty(self.nodes.output_count),
            compact_tree=compact_tree.address,
            successors=np.empty(0),
        )
        self.state = C45State(
            folds=self.folds,
            pruner=self.pruner,
            code_marks=allocate_code_marks(self.searcher),
            fill_split_tolerances=fill_split_tolerances.address,
            grow_tree=grow_tree.address,
            lower_to_training_values=lower_to_training_values.address,
            prune_tree=prune_tree.address,
        )

    def bind_dataset(self, data: matai.Dataset) -> None:
        super().bind_dataset(data)
        self.state.should_prune = self.state.is_batch = False

    def set_pruning(self, confidence: float | None, subtree_raising: bool) -> None:
        """Enable pruning. A `confidence` of None only removes subtrees that reduce no error."""
        self.state.should_prune = True
        self.pruner.error_estimator = get_error_estimator(confidence)
        self.pruner.subtree_raising = subtree_raising

    def create_callback(self) -> Callback:
        pruner = self.pruner
        capacity = self.nodes.capacity
        pruner.errors, successors = np.empty((2, capacity))
        # The folds that were fitted before the buffers grew still need theirs.
        successors[: len(pruner.successors)] = pruner.successors
        pruner.successors = successors
        pruner.stack, pruner.parent, pruner.size, pruner.is_expanded = np.empty(
            (4, capacity), np.int32
        )
        pruner.probe_stack, pruner.probe_size, pruner.new_indices = np.empty(
            (3, capacity), np.int32
        )
        pruner.start, pruner.arena_mark = np.empty((2, capacity), np.int64)
        pruner.probe_start, pruner.probe_arena_mark = np.empty((2, capacity), np.int64)
        return Callback(fit_c45_fold, self.state)

    def finalize_trees(self) -> None:
        node_count = self.nodes.count
        thresholds = self.nodes.threshold[:node_count]
        # Categorical splits and leaves have a threshold of 0, which needs no rounding.
        if np.count_nonzero(thresholds):
            round_thresholds(thresholds, self.pruner.successors[:node_count])


def grow_c45_tree(data: matai.Dataset, recipe: Recipe, seed: int) -> Trees:
    """Return the unpruned tree that `recipe` grows on `data`, with C4.5's thresholds."""
    with acquire_workspace(C45Grower, data, recipe) as grower:
        return grower.fit_trees(seed)


def prune_c45_tree(
    tree: Trees,
    data: matai.Dataset,
    recipe: Recipe,
    confidence: float | None,
    subtree_raising: bool,
) -> Trees:
    """Return `tree` pruned by its estimated errors on `data`.

    With a `confidence` of None, only subtrees that do not reduce the training error are removed.
    """

    def try_prune() -> int:
        # Pruning modifies the nodes in place, so a retry with larger buffers loads the tree again.
        status = _try_load_tree(grower, tree)
        if status != DONE:
            return status
        grower.update_callback()
        grower.load_rows(grower.searcher.rows, grower.searcher.weights)
        grower.pruner.root = 0
        return prune_tree(grower.pruner)

    tree.ensure_validated(data.schema)
    with acquire_workspace(C45Grower, data, recipe) as grower:
        grower.set_pruning(confidence, subtree_raising)
        grower.run_kernel(try_prune)
        return grower.to_trees(np.zeros(1))


def fit_c45_tree(
    data: matai.Dataset, recipe: Recipe, seed: int, confidence: float | None, subtree_raising: bool
) -> Trees:
    """Return the result of `grow_c45_tree` and `prune_c45_tree`, computed in one kernel call."""
    with acquire_workspace(C45Grower, data, recipe) as grower:
        grower.set_pruning(confidence, subtree_raising)
        return grower.fit_trees(seed)


def fit_and_score_c45_trees(
    batch: FoldBatch, recipe: Recipe, confidence: float | None, subtree_raising: bool
) -> BatchResult | None:
    """Return the scores of `fit_c45_tree` on each fold of `batch`, or None if unsupported.

    The chooser of `recipe` must select by gain ratio.
    """
    with acquire_workspace(C45Grower, batch.data, recipe) as grower:
        chooser = grower.searcher.chooser_callback.state
        assert isinstance(chooser, GainRatioState)
        grower.state.chooser = chooser
        grower.state.is_batch = True
        grower.set_pruning(confidence, subtree_raising)
        return grower.fit_and_score_folds(batch)


def _try_load_tree(grower: Grower, tree: Trees) -> int:
    """Copy `tree` into the workspace, and return a kernel status."""
    nodes = grower.nodes
    max_branch_count = len(grower.growth.branches.row_count)
    if len(tree.roots) != 1 or tree.branches.max() > max_branch_count:
        raise matai.MataiError(
            f"`pruned` expected one tree with at most {max_branch_count} branches per node, got "
            f"{len(tree.roots)} with up to {tree.branches.max()}."
        )
    grower.clear_nodes()
    if len(tree) > min(nodes.capacity, grower.growth.frontier.capacity):
        return BUFFER_FULL
    if len(tree.routes) > nodes.routes_capacity:
        return BUFFER_FULL
    for name in NODE_ARRAY_NAMES:
        getattr(nodes, name)[: len(tree)] = getattr(tree, name)
    nodes.routes[: len(tree.routes)] = tree.routes
    nodes.count = len(tree)
    nodes.routes_length = len(tree.routes)
    return DONE
