"""The state of an alternating tree as it grows."""

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import FeatureView, Search, Struct


class FoldResults(Struct):
    """The folds to fit, and by fold, the arrays and counts of its `AlternatingTree`."""

    # Every fold's training rows, in the layout of `PackedRows`. `weights` has those of one fold.
    packed_rows: Ints
    offsets: Longs
    weights: Floats
    seeds: Longs
    count: int
    completed_count: int

    root: Floats
    parent: Ints
    feature: Ints
    operand: Floats
    round_tests: Ints
    increments: Floats
    weight: Floats
    test_counts: Ints
    round_counts: Ints


class BoostingState(Struct):
    folds: FoldResults
    search: Search
    find_split_address: int
    feature_values: FeatureView
    is_logit: bool
    strategy: int
    max_depth: int
    score_count: int
    max_rounds: int
    round_count: int

    # Indexed by table row. `last_update_round` is `round_count` when its weight last changed.
    class_index: Ints
    sample_weights: Floats
    boosting_weights: Floats
    raw_scores: Floats
    last_update_round: Ints

    # Set by `gather_node_weights`, for one node.
    node_row_weights: Floats
    negative_weight: float
    positive_weight: float

    # The current fold's part of `folds`. `previous_sibling` links the tests under one node.
    root: Floats
    parent: Ints
    feature: Ints
    operand: Floats
    previous_sibling: Ints
    test_count: int
    round_tests: Ints
    increments: Floats

    # `rows` is an arena of row indices. The arrays after it are indexed by prediction node: its
    # slice of the arena, and its best test as of `last_search_round`.
    rows: Ints
    arena_size: int
    arena_capacity: int
    start: Longs
    size: Ints
    depth: Ints
    weight: Floats
    last_child_test: Ints
    stack: Ints
    last_search_round: Ints
    best_feature: Ints
    best_gain: Floats
    best_operand: Floats
