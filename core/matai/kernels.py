"""Provisional API for compiled code in plugins: tools to write kernels, and the tree engine's own.

This module is provisional: its names, signatures and struct fields may change in any release.

A kernel is a function that numba compiles to machine code. Importing this module imports numba, so
a plugin should import it only when a fit or a prediction starts.

The constants are:

    BLOCK_SIZE          The maximum number of rows that one call of `find_leaves` accepts.
    DONE                The status of a tree-growing kernel that has finished.
    BUFFER_FULL         The status of one that needs larger buffers, and must be called again.
    CANCELLED           The status of one that stopped because the fit was cancelled.
    RELATIVE_TOLERANCE  Gains are tied if they differ by at most this fraction of a node's weight
                        or, in regression, of its sum of squared deviations.

"""

from matai.base.cancel import get_cancel_flag
from matai.data.dataset import Dataset
from matai.jit import (
    Callback,
    InlineStruct,
    Struct,
    StructArray,
    call,
    call_callback,
    count_trailing_zeros,
    helper,
    inlined,
    kernel,
    offset_pointer,
    popcount,
    prefetch,
    select,
    to_ordered_bits,
    vectorized_kernel,
    wrapping_multiply,
)
from matai.jit.attributes import optimize_for_size
from matai.jit.lanes import pack_vector4
from matai.jit.tasks import TaskQueue, open_task_queue, run_tasks
from matai.jit.vectors import broadcast4, extract_lane, load_vector4, select_if_less, store_vector
from matai.trees.folds import FoldGrower, pack_table_rows
from matai.trees.grower import Grower, TreeBuilder, fit_unpruned_tree
from matai.trees.integer_growth import IntegerChooser
from matai.trees.kernels.bagging import load_rows
from matai.trees.kernels.cuts import is_within_tolerance
from matai.trees.kernels.folds import FoldState, compact_tree
from matai.trees.kernels.grow import grow_tree, prepare_node_search
from matai.trees.kernels.growth_state import BUFFER_FULL, CANCELLED, DONE, GrowthState
from matai.trees.kernels.histogram import extract_missing_bin
from matai.trees.kernels.layout import FeatureView, Ranks, Traversal
from matai.trees.kernels.nodes import compute_node_statistics, make_leaf, propose_split
from matai.trees.kernels.partition import has_uniform_weights
from matai.trees.kernels.random import draw_integer, draw_uniform, seed_random
from matai.trees.kernels.rule_folds import RuleFoldState, append_rule
from matai.trees.kernels.rules import evaluate_condition
from matai.trees.kernels.search import (
    RELATIVE_TOLERANCE,
    compute_midpoint,
    count_attribute,
    draw_feature,
    find_split,
    skip_constant_features,
    split_attribute,
    split_two_bins,
)
from matai.trees.kernels.search_state import Search
from matai.trees.kernels.sparse import get_dense_codes, get_dense_column
from matai.trees.kernels.split_score import xlogx
from matai.trees.kernels.traversal import (
    BLOCK_SIZE,
    argmax_with_tolerance,
    find_leaves,
    predict_class,
)
from matai.trees.prediction import (
    TreePredictor,
    allocate_traversal,
    build_feature_view,
    get_category_counts,
)
from matai.trees.ranks import compute_ranks
from matai.trees.rule_builder import RuleListBuilder
from matai.trees.split_finder import SplitFinder, allocate_scan, ensure_table_order, get_xlogx_table
from matai.trees.workspace import acquire_workspace

__all__ = [
    "BLOCK_SIZE",
    "BUFFER_FULL",
    "CANCELLED",
    "DONE",
    "RELATIVE_TOLERANCE",
    "Callback",
    "FeatureView",
    "FoldGrower",
    "FoldState",
    "Grower",
    "GrowthState",
    "InlineStruct",
    "IntegerChooser",
    "Ranks",
    "RuleFoldState",
    "RuleListBuilder",
    "Search",
    "SplitFinder",
    "Struct",
    "StructArray",
    "TaskQueue",
    "Traversal",
    "TreeBuilder",
    "TreePredictor",
    "acquire_workspace",
    "allocate_scan",
    "allocate_traversal",
    "append_rule",
    "argmax_with_tolerance",
    "broadcast4",
    "build_feature_view",
    "call",
    "call_callback",
    "compact_tree",
    "compute_midpoint",
    "compute_node_statistics",
    "count_attribute",
    "count_trailing_zeros",
    "draw_feature",
    "draw_integer",
    "draw_uniform",
    "ensure_table_order",
    "evaluate_condition",
    "extract_lane",
    "extract_missing_bin",
    "find_leaves",
    "find_split",
    "fit_unpruned_tree",
    "get_cancel_flag",
    "get_category_counts",
    "get_dense_codes",
    "get_dense_column",
    "get_ranks",
    "get_table_row_count",
    "get_xlogx_table",
    "grow_tree",
    "has_uniform_weights",
    "helper",
    "inlined",
    "is_within_tolerance",
    "kernel",
    "load_rows",
    "load_vector4",
    "make_leaf",
    "offset_pointer",
    "open_task_queue",
    "optimize_for_size",
    "pack_table_rows",
    "pack_vector4",
    "popcount",
    "predict_class",
    "prefetch",
    "prepare_node_search",
    "propose_split",
    "run_tasks",
    "seed_random",
    "select",
    "select_if_less",
    "skip_constant_features",
    "split_attribute",
    "split_two_bins",
    "store_vector",
    "to_ordered_bits",
    "vectorized_kernel",
    "wrapping_multiply",
    "xlogx",
]


def get_ranks(data: Dataset) -> StructArray[Ranks]:
    """Return the `Ranks` of each feature of `data`, by table row. All folds share them."""
    return data._features.get_or_compute(compute_ranks)


def get_table_row_count(data: Dataset) -> int:
    """Return the number of rows in the table of which `data` is a view."""
    return data._features.row_count
