"""Structs for a tree that is being grown."""

from matai.base.arrays import Floats, Ints, Longs, Words
from matai.jit import InlineStruct, Struct
from matai.trees.kernels.layout import FeatureView, Nodes
from matai.trees.kernels.search_state import Search

# The statuses of a tree-growing kernel. After `BUFFER_FULL`, Python enlarges the buffers and calls
# the kernel again.
DONE = 0
BUFFER_FULL = 1
CANCELLED = 2


class GrowthLimits(InlineStruct):
    """The limits on a tree's size, and the order in which its nodes are split."""

    max_depth: int
    max_splits: int
    best_first: bool


class RowArena(InlineStruct):
    """A buffer in which the rows and weights of each node are a contiguous range.

    rows   [ the root's, partitioned in place | ranges with duplicated missing rows | free ]
                                                                                   top  capacity
    """

    rows: Ints
    weights: Floats
    top: int
    capacity: int
    # Whether the weights are all equal or unused, so that rows can be moved without them.
    has_uniform_weights: bool


class Frontier(InlineStruct):
    """The nodes to evaluate, `first_node` up to `end_node`, and the nodes `pending` a split."""

    root: int
    parent: int
    first_node: int
    end_node: int
    pending: Ints
    pending_count: int
    # By node, relative to `root`: its arena range, and the arena's top when it was queued.
    row_offset: Longs
    row_count: Ints
    saved_arena_top: Longs
    depth: Ints
    constant_mask: Words
    mask_word_count: int
    capacity: int
    # By node.
    gain: Floats


class PartitionState(InlineStruct):
    """The arena range of each branch after the last partition, and scratch buffers."""

    row_offset: Longs
    row_count: Ints
    weight: Floats
    row_branch: Ints
    row_buffer: Ints
    weight_buffer: Floats


class GrowthState(Struct):
    """The state of a tree while kernels grow it: its nodes, their rows, and the pending splits.

    `TreeBuilder` creates one as its `growth` attribute, and `grow_tree` takes it.
    """

    limits: GrowthLimits
    arena: RowArena
    frontier: Frontier
    branches: PartitionState
    nodes: Nodes
    feature_view: FeatureView
    search: Search
    find_split: int
    partition: int
    # The addresses of an optional kernel that replaces the exact search, and of its struct.
    node_evaluator: int
    node_evaluator_state: int
    cancel_flag: Ints
    is_full: bool
