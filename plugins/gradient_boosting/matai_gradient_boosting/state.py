"""The state that the boosting kernels share.

The rows are divided into contiguous shards, and a histogram's features into segments. Each is the
unit of a parallel task. The shards depend only on the number of rows, and their sums are added in
order, so the model does not depend on the number of threads.
"""

from matai import Floats
from matai.helpers.arrays import Bytes, Ints
from matai.kernels import GrowthState, InlineStruct, Struct, TaskQueue, inlined, offset_pointer
from matai_gradient_boosting.binning import Bins

# The number of dense features that one pass over a node's rows accumulates.
FEATURE_BLOCK_SIZE = 64


class Shards(InlineStruct):
    """The rows of each node, by shard."""

    count: int
    # Each shard's range is partitioned in place. `row_buffer` has one spare element per shard.
    rows: Ints
    row_buffer: Ints
    # `[node, shard, 4]`: the start and end in `rows` of the rows of positive weight, and then of
    # the rows of weight 0, which are predicted but not trained on.
    ranges: Ints
    # `[row, 4]`: weight, Hessian, gradient and 1.
    row_statistics: Floats
    # By shard: the sums of `row_statistics` over the last accumulated node, and the weighted sum of
    # squared gradients over the root.
    totals: Floats
    squared_gradients: Floats
    # For the current split: the branch of each category, or of each byte code; and, for a feature
    # without byte codes, its values by table row.
    branches: Bytes
    split_values: Floats


class Accumulators(InlineStruct):
    """For each shard, four sums per bin: of a block of dense features, then of the sparse ones."""

    sums: Floats
    shard_stride: int
    feature_stride: int
    sparse_offset: int
    # The current pass: its range of `Histograms.tree_features`, and whether it is the last one,
    # which includes the sparse features.
    block_start: int
    block_end: int
    is_last_block: bool
    # The node whose sums may remain in the bins of sparse features, or -1 if any bin may have some.
    stale_node: int


class Histograms(InlineStruct):
    """The non-empty bins of the features that can still split each node.

    Within a histogram, a segment's features and bins start at the same offsets for a whole tree.
    """

    # The features that the tree may use: `dense_count` dense ones, and then the sparse ones. For
    # the dense ones, also their dense indices.
    tree_features: Ints
    dense_columns: Ints
    dense_count: int
    dense_features_per_segment: int
    sparse_bins_per_segment: int
    segment_count: int
    # The first segment of the current pass.
    first_segment: int
    segment_feature_offsets: Ints
    segment_bin_offsets: Ints

    count: int
    bin_capacity: int
    # `[histogram, bin]`
    sums: Floats
    codes: Ints
    # `[histogram, feature]`: a listed feature, and the end of its bins.
    features: Ints
    feature_ends: Ints
    # `[histogram, segment]`: the end of the segment's listed features.
    segment_ends: Ints

    # For the smaller and the larger sibling: an upper bound on the score of each listed feature,
    # and for each segment a score that some split attains.
    upper_bounds: Floats
    lower_bounds: Floats
    # `[candidate, 2]`: an index into the listed features, and the start of its bins.
    candidates: Ints


class TaskAddresses(InlineStruct):
    """The addresses of the kernels that `run_tasks` calls, and of the state that they take."""

    state: int
    load_shard: int
    partition_shard: int
    accumulate_shard: int
    reduce_segment: int
    update_shard_scores: int


class BoostingState(Struct):
    """Nodes are numbered from the root of the tree that is being grown."""

    growth: GrowthState
    grow_tree_address: int
    queue: TaskQueue
    tasks: TaskAddresses
    bins: Bins
    shards: Shards
    accumulators: Accumulators
    histograms: Histograms

    learning_rate: float
    min_gain: float
    # `[booster, index]`: the features that each booster may use in this round, in ascending order.
    sampled_features: Ints
    sampled_feature_count: int

    loss: int
    targets: Floats
    # `[booster, row]`
    weights: Floats
    # `[booster, output, row]`
    raw_scores: Floats
    # `[output, row]`: the softmax of the current booster's raw scores at the start of the round,
    # or the odds against the second of two classes.
    probabilities: Floats
    booster_count: int
    output_count: int
    booster_index: int
    output_index: int
    # Whether a tree's values are final once it is grown.
    updates_scores: bool
    roots: Ints
    tree_count: int

    # The newest siblings, and whether they may be split.
    small_node: int
    large_node: int
    can_split: bool
    node_histograms: Ints
    node_totals: Floats


@inlined
def get_row_ranges(state: BoostingState, node: int, shard: int) -> Ints:
    """Return the four elements of `state.shards.ranges` for `node` and `shard`."""
    ranges: Ints = offset_pointer(state.shards.ranges, 4 * (node * state.shards.count + shard))
    return ranges
