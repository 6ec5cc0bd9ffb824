"""Structs for the search for a node's best split. Inputs come first, and scratch buffers last."""

from matai.base.arrays import Bytes, Floats, Ints, Longs, Words
from matai.jit import InlineStruct, Struct, StructArray
from matai.trees.kernels.integer_state import IntegerState
from matai.trees.kernels.layout import Ranks


class SplitConfig(InlineStruct):
    """The objective that a split optimizes, and the constraints on splits."""

    objective: int
    nominal_mode: int
    missing_mode: int
    # The minimum weight on each side of a cut, and in at least two branches of a multiway split.
    min_side_weight: float
    min_branch_weight: float
    # For the Newton objective: the terms added to a Hessian sum when scoring a split and when
    # sorting categories.
    l2_penalty: float
    smoothing: float
    # Gains that differ by no more than this are tied.
    tolerance: float
    # The address of a compiled custom criterion, and whether it has returned NaN or infinity.
    criterion: int
    has_failed: bool


class Histogram(InlineStruct):
    """One feature's sums in one node, with a bin for each code that occurs, in ascending order.

        bin_codes    2          5          9                      bin_count 3, channel_count 2
        bins       [ 3.0 1.0 |  0.0 4.0 |  2.0 2.0 ]    missing_sums [ 1.0 0.0 ]

    The channels are class weights; or pairs of weight and weighted response; or, in gradient
    boosting, weight, Hessian, gradient and row count.
    """

    channel_count: int
    bins: Floats
    bin_codes: Ints
    bin_count: int
    missing_sums: Floats
    has_missing: bool
    # The sums over all the node's rows, and their score, which is NaN until first needed.
    total_sums: Floats
    total_score: float
    # The sums over the rows below the first bin, when only a window of codes is counted.
    prefix_sums: Floats
    # The feature's number of declared categories, or -1 if it is numeric.
    category_count: int
    levels: Floats
    # Codes that differ by at most `max_close_span` may have levels within `min_difference`.
    min_difference: float
    max_close_span: int


class BestSplit(InlineStruct):
    """The best split so far. A candidate replaces it only if its gain exceeds `gain`."""

    gain: float
    branch_count: int
    missing_branch: int
    # The last bin on the left, the number of valid cuts, and the codes on both sides of the cut.
    cut_index: int
    cut_count: int
    low_code: int
    high_code: int
    # A categorical split, in the format of `Trees.routes`.
    categories: Ints
    category_count: int
    default_branch: int
    # Minus the sum of w log w over the branches' weights.
    split_information: float


class ScanWorkspace(InlineStruct):
    """The scratch buffers of a `Scan`."""

    # The sums to split, and the initial sums on the left. Both alias other fields.
    parent_sums: Floats
    initial_left_sums: Floats
    # Each has one element per channel.
    non_missing_sums: Floats
    zeros: Floats
    missing_left_sums: Floats
    left_sums: Floats
    right_sums: Floats
    sums: Floats
    # For up to `WORD_BITS` cuts: the left sums as `[channel, cut]`, and the approximate scores.
    cut_left_sums: Floats
    approximate_scores: Floats
    # The category order being evaluated: its keys, permutation, inverse and reordered bins.
    sort_keys: Floats
    bin_order: Ints
    bin_rank: Ints
    ranked_bins: Floats


class Scan(Struct):
    """The state for finding one feature's best split from its histogram."""

    config: SplitConfig
    histogram: Histogram
    best: BestSplit
    workspace: ScanWorkspace
    scan_cuts: int
    xlogx_table: Floats


class Prefilter(Struct):
    """The upper bounds that `bounds.py` computes on the gains of a node's numeric features."""

    compute_gain_bounds: int
    # The range of a row's response per unit of weight: 0 to 1 for a class indicator.
    min_response: float
    max_response: float
    # A gain that at least one cut is expected to reach.
    lower_bound: float

    # By feature: the upper bound on its gain, the window of coarse codes in which it can reach
    # `lower_bound`, and each channel's sum over the codes below that window.
    upper_bounds: Floats
    window_low: Ints
    window_high: Ints
    prefix_sums: Floats

    # By SIMD lane.
    feature_indices: Ints
    level_counts: Floats
    # Indexed by `[bucket, channel, lane]` or `[bucket, lane]`. `bucket_sums` is zero between uses.
    bucket_sums: Floats
    cumulative_sums: Floats
    cumulative_weights: Floats
    edge_gains: Floats
    bucket_upper_bounds: Floats


class Features(InlineStruct):
    """Per-feature data for all the rows of the table."""

    count: int
    ranks: StructArray[Ranks]
    # The number of declared categories, or -1 for a numeric feature.
    category_counts: Ints
    # No cut separates values whose absolute and relative differences are both at most this.
    min_differences: Floats
    table_row_count: int
    is_sparse: bool
    # `[row, feature]`: a byte that is monotonic in the rank code. The row-major order lets one
    # memory access load all of a row's codes.
    coarse_codes: Bytes
    coarse_stride: int


class Targets(InlineStruct):
    """By table row: a class code, or `response_width` responses per unit of weight."""

    class_count: int
    class_codes: Ints
    responses: Floats
    response_width: int


class FeatureSelection(InlineStruct):
    """How the split feature is selected: by highest gain among `max_features`, or by `chooser`."""

    order: Ints
    max_features: int
    random_state: Longs
    # The minimum gain per unit of weight. A negative value accepts any positive gain.
    min_gain: float
    # Whether to also accept splits with zero or negative gain.
    allows_any_gain: bool
    # If positive, this overrides the tie tolerance derived from the node's weight.
    tolerance: float
    # The addresses of a kernel that returns the feature index, and of its struct.
    chooser: int
    chooser_state: int


class NodeRows(InlineStruct):
    """The rows of the node being split.

    rows          4    17    30     table row indices
    weights       1.0  1.0   0.5
    row_channel   0    1     0      each row's class, numbered among the node's classes
    """

    rows: Ints
    weights: Floats
    row_count: int
    weight: float
    # One bit per feature, set if the feature is known to be constant in this node.
    constant_mask: Words
    # Whether `count_classes` has already been called for these rows.
    has_class_counts: bool
    row_channel: Ints
    class_channel: Ints
    # Each row's weighted responses, used instead of `row_channel` in regression.
    weighted_responses: Floats


class HistogramWorkspace(InlineStruct):
    """The scratch buffers of `histogram.py`."""

    selected_indices: Ints
    selected_codes: Ints
    dense_bins: Floats
    one_hot: Floats
    code_bitmap: Words
    summary_bitmap: Words
    prefix_counts: Longs
    # The top-level bitmap word has one bit per 2 ** group_shift summary words.
    group_shift: int
    # By table row: its index in the node plus `index_map_offset`. Valid if `has_index_map`.
    row_index_map: Longs
    index_map_offset: int
    has_index_map: bool
    # A sparse column's codes, by table row.
    dense_codes: Ints


class Search(Struct):
    """The inputs, scratch buffers and result of the search for the best split of one tree node.

    `SplitFinder` creates one. `node` holds the rows to split. After `find_split` succeeds,
    `feature`, `threshold` and `gain` identify the split, and `scan.best` describes its branches.
    """

    features: Features
    targets: Targets
    selection: FeatureSelection
    node: NodeRows
    workspace: HistogramWorkspace
    scan: Scan
    prefilter: Prefilter
    uses_prefilter: bool
    integers: IntegerState
    build_histogram: int
    split_histogram: int
    cancel_flag: Ints

    feature: int
    gain: float
    # The midpoint of the cut, unless a chooser sets it.
    threshold: float
