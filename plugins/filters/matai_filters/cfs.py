"""Hall's correlation-based feature selection, by best-first search."""

import math

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Bytes, Ints, Longs
from matai.helpers.preprocessing import compute_quantile_cuts
from matai.kernels import Struct, get_cancel_flag, helper, inlined, kernel, offset_pointer
from matai_filters.contingency import compute_contingency_statistics
from matai_filters.correlations import CorrelationState, compute_correlation, encode_features

# The search stops after this many expansions without improvement. It is also the queue's length.
MAX_STALE_EXPANSIONS = 5
MIN_IMPROVEMENT = 1e-5
TARGET_BIN_COUNT = 5
# Correlations beyond this number are computed again when they are needed.
MAX_CACHED_CORRELATIONS = 1 << 23
# The fields of a node in the queue. Its score is Hall's merit: `RELEVANCE_SUM / sqrt(REDUNDANCY)`.
SCORE, RELEVANCE_SUM, REDUNDANCY, LAST_ADDED, PARENT_SLOT, NODE_SIZE = range(6)


class SearchState(Struct):
    columns: CorrelationState
    feature_count: int
    # By feature: its correlation with the class, and whether it is selected.
    relevance: Floats
    is_selected: Bytes
    # Rows of correlations between features. By feature, `cache_rows` has its row's number from 1,
    # or 0. Row 0 is for a feature that does not fit in the cache.
    cache: Floats
    cache_rows: Ints
    cache_size: int
    cache_capacity: int
    # Nodes by descending score, and space for one more.
    queue: Floats
    queue_size: int
    # For each slot of an expanded node, by feature: what it would add to that node's redundancy.
    # It is infinite for a feature that is in the node's subset.
    increments: Floats
    cancel_flag: Ints


@helper
def _get_correlations(state: SearchState, feature: int) -> Floats:
    """Return the correlations of `feature` with every feature."""
    is_cached = state.cache_rows[feature] > 0
    if not is_cached and state.cache_size < state.cache_capacity:
        state.cache_size += 1
        state.cache_rows[feature] = state.cache_size
    output: Floats = offset_pointer(state.cache, state.cache_rows[feature] * state.feature_count)
    if not is_cached:
        for other in range(state.feature_count):
            output[other] = compute_correlation(state.columns, feature, other)
    return output


@inlined
def _find_free_slot(state: SearchState) -> int:
    """Return a slot of `increments` that no node in the queue refers to."""
    used_slots = 0
    for index in range(state.queue_size):
        used_slots |= 1 << int(state.queue[index * NODE_SIZE + PARENT_SLOT])
    slot = 0
    while (used_slots >> slot) & 1:
        slot += 1
    return slot


@inlined
def _insert_node(state: SearchState, score: float) -> Floats:
    """Return a new node after those with at least `score`. The queue drops any extra node."""
    queue = state.queue
    start = state.queue_size * NODE_SIZE
    while start and queue[start - NODE_SIZE + SCORE] < score:
        start -= NODE_SIZE
        for field in range(NODE_SIZE):
            queue[start + NODE_SIZE + field] = queue[start + field]
    state.queue_size += state.queue_size < MAX_STALE_EXPANSIONS
    queue[start + SCORE] = score
    node: Floats = offset_pointer(queue, start)
    return node


@kernel
def search_best_first(state: SearchState) -> None:
    """Fill `relevance`, and mark the best subset in `is_selected`."""
    feature_count = state.feature_count
    queue = state.queue
    slot = 0
    increments = state.increments
    for feature in range(feature_count):
        state.relevance[feature] = compute_correlation(state.columns, feature_count, feature)
        increments[feature] = 1.0
    relevance_sum = 0.0
    redundancy = 0.0
    best_score = 0.0
    stale_count = 0
    while not state.cancel_flag[0]:
        best_feature = -1
        for feature in range(feature_count):
            if increments[feature] == math.inf:
                continue
            child_relevance = relevance_sum + state.relevance[feature]
            child_redundancy = redundancy + increments[feature]
            score = child_relevance / math.sqrt(child_redundancy)
            if score > best_score + MIN_IMPROVEMENT:
                best_feature = feature
                best_score = score
            child = _insert_node(state, score)
            child[RELEVANCE_SUM] = child_relevance
            child[REDUNDANCY] = child_redundancy
            child[LAST_ADDED] = feature
            child[PARENT_SLOT] = slot
        stale_count += 1
        if best_feature >= 0:
            stale_count = 0
            for feature in range(feature_count):
                state.is_selected[feature] = increments[feature] == math.inf
            state.is_selected[best_feature] = 1
        if stale_count == MAX_STALE_EXPANSIONS or state.queue_size == 0:
            break
        relevance_sum = queue[RELEVANCE_SUM]
        redundancy = queue[REDUNDANCY]
        last_added = int(queue[LAST_ADDED])
        parent = offset_pointer(state.increments, int(queue[PARENT_SLOT]) * feature_count)
        slot = _find_free_slot(state)
        increments = offset_pointer(state.increments, slot * feature_count)
        correlations = _get_correlations(state, last_added)
        for feature in range(feature_count):
            increments[feature] = parent[feature] + 2 * correlations[feature]
        increments[last_added] = math.inf
        state.queue_size -= 1
        for index in range(state.queue_size * NODE_SIZE):
            queue[index] = queue[index + NODE_SIZE]


@kernel
def add_locally_predictive(state: SearchState, order: Longs) -> None:
    """Select, in `order`, each feature whose highest correlation is with the class."""
    # The first slot becomes the list of selected features.
    selected = state.increments
    selected_count = 0
    for feature in range(state.feature_count):
        selected[selected_count] = feature
        selected_count += state.is_selected[feature]
    for rank in range(state.feature_count):
        feature = order[rank]
        if state.is_selected[feature] or selected_count == 0 or state.cancel_flag[0]:
            continue
        is_redundant = False
        for index in range(selected_count):
            other = int(selected[index])
            if state.cache_rows[other]:
                correlation = state.cache[state.cache_rows[other] * state.feature_count + feature]
            else:
                correlation = compute_correlation(state.columns, other, feature)
            is_redundant = correlation > state.relevance[feature]
            if is_redundant:
                break
        if not is_redundant:
            state.is_selected[feature] = 1
            selected[selected_count] = feature
            selected_count += 1


def select_cfs_subset(data: matai.Dataset, locally_predictive: bool) -> list[int]:
    """Return the sorted indices of the selected features of `data`.

    With `locally_predictive`, also select each feature that is at least as correlated with the
    class as with every selected feature.
    """
    if not data.classes:
        codes = compute_quantile_cuts(data.y, data.weights, TARGET_BIN_COUNT).searchsorted(data.y)
        classes = matai.Attribute(data.target.name, "nominal", tuple("12345"))
        data = data.with_columns({classes: codes})
    statistics = compute_contingency_statistics(data)
    (feature_indices,) = statistics.info_gain.nonzero()
    feature_count = len(feature_indices)
    if not feature_count:
        return []
    cache_capacity = min(feature_count, MAX_CACHED_CORRELATIONS // feature_count)
    state = SearchState(
        columns=encode_features(data, feature_indices, statistics),
        feature_count=feature_count,
        relevance=np.empty(feature_count),
        is_selected=np.zeros(feature_count, np.uint8),
        cache=np.empty((cache_capacity + 1) * feature_count),
        cache_rows=np.zeros(feature_count, np.int32),
        cache_capacity=cache_capacity,
        queue=np.empty((MAX_STALE_EXPANSIONS + 1) * NODE_SIZE),
        increments=np.empty((MAX_STALE_EXPANSIONS + 1) * feature_count),
        cancel_flag=get_cancel_flag(),
    )
    search_best_first(state)
    if locally_predictive:
        add_locally_predictive(state, (-state.relevance).argsort(kind="stable"))
    matai.stop_if_cancelled()
    selected: list[int] = feature_indices[state.is_selected.view(bool)].tolist()
    return selected
