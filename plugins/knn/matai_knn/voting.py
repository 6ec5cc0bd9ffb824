"""Turning each query's neighbours into scores, for both the dense and the sparse search."""

import math

from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.neighbours import DenseSearch, SparseSearch, find_sparse_neighbours
from matai.kernels import (
    Struct,
    call,
    inlined,
    kernel,
    offset_pointer,
    to_ordered_bits,
    wrapping_multiply,
)

# Added to a distance before it is inverted, as in Weka.
DISTANCE_OFFSET = 0.001
# 2**64 over the golden ratio, as a signed integer.
HASH_MULTIPLIER = -0x61C8864680B583EB
BUCKETS_PER_QUERY = 2


class Votes(Struct):
    # By training row.
    targets: Floats
    weights: Floats
    total_weight: float
    # 0 for regression.
    class_count: int
    feature_count: int
    weights_by_distance: bool
    # `[query, output]`.
    scores: Floats
    # The workspace of a dense search. By query: the index of its values among the distinct queries.
    distinct_indices: Ints
    # `BUCKETS_PER_QUERY` entries for each query: a hash table of those indices, with -1 for empty.
    buckets: Ints


@inlined
def _score_query(
    votes: Votes, query: int, rows: Ints, count: int, squared_distances: Floats
) -> None:
    """Write the scores of `query` from its `count` neighbours. The distances are by row."""
    class_count = votes.class_count
    scores = offset_pointer(votes.scores, query * max(class_count, 1))
    for code in range(class_count):
        scores[code] = 0.0
    # Shifting by one target makes the mean of equal targets exact.
    origin = votes.targets[0]
    weighted_sum = 0.0
    total = 0.0
    for neighbour in range(count):
        row = rows[neighbour]
        weight = votes.weights[row]
        if votes.weights_by_distance:
            distance = math.sqrt(squared_distances[row] / max(votes.feature_count, 1))
            weight /= distance + DISTANCE_OFFSET
        if class_count:
            scores[int(votes.targets[row])] += weight
        else:
            weighted_sum += weight * (votes.targets[row] - origin)
            total += weight
    if not class_count:
        scores[0] = origin + weighted_sum / total
    for code in range(class_count):
        # Weka's smoothing: each class starts with the reciprocal of the total training weight.
        scores[code] += 1 / votes.total_weight
        total += scores[code]
    for code in range(class_count):
        scores[code] /= total


@inlined
def _hash_values(values: Floats, count: int) -> int:
    """Return a 31-bit hash of the first `count` of `values`."""
    state = 0
    for index in range(count):
        state ^= to_ordered_bits(values[index])
        state = wrapping_multiply(state ^ (state >> 32), HASH_MULTIPLIER)
    return (state >> 33) & 0x7FFFFFFF


@inlined
def _are_values_identical(values: Floats, others: Floats, count: int) -> bool:
    index = 0
    while index < count and to_ordered_bits(values[index]) == to_ordered_bits(others[index]):
        index += 1
    return index == count


@inlined
def _deduplicate_queries(votes: Votes, search: DenseSearch) -> int:
    """Move the distinct queries to the start of the range of `search`, and return their end."""
    feature_count = votes.feature_count
    # Threads have disjoint ranges of queries, and so of buckets.
    buckets = offset_pointer(votes.buckets, BUCKETS_PER_QUERY * search.first_query)
    bucket_count = BUCKETS_PER_QUERY * (search.end_query - search.first_query)
    for bucket in range(bucket_count):
        buckets[bucket] = -1
    distinct_end = search.first_query
    for query in range(search.first_query, search.end_query):
        values = offset_pointer(search.query_values, query * feature_count)
        bucket = (_hash_values(values, feature_count) * bucket_count) >> 31
        while buckets[bucket] >= 0:
            others = offset_pointer(search.query_values, buckets[bucket] * feature_count)
            if _are_values_identical(values, others, feature_count):
                break
            bucket = bucket + 1 if bucket + 1 < bucket_count else 0
        if buckets[bucket] < 0:
            buckets[bucket] = distinct_end
            for feature in range(feature_count):
                search.query_values[distinct_end * feature_count + feature] = values[feature]
            distinct_end += 1
        votes.distinct_indices[query] = buckets[bucket]
    return distinct_end


@kernel
def score_dense_queries(votes: Votes, search: DenseSearch) -> int:
    """Write the scores of the queries of `search`. Return 1 if it was cancelled, or else 0.

    Identical queries are searched once. This overwrites `search.query_values` and `end_query`.
    """
    end_query = search.end_query
    search.end_query = _deduplicate_queries(votes, search)
    for query in range(search.first_query, search.end_query):
        count = call(search.find_address, search, query)
        if count < 0:
            return 1
        _score_query(votes, query, search.neighbour_rows, count, search.distances)
    output_count = max(votes.class_count, 1)
    # No source index exceeds its query's, so descending order reads each before overwriting it.
    for query in range(end_query - 1, search.first_query - 1, -1):
        scores = offset_pointer(votes.scores, votes.distinct_indices[query] * output_count)
        for output in range(output_count):
            votes.scores[query * output_count + output] = scores[output]
    return 0


@kernel
def score_sparse_queries(votes: Votes, search: SparseSearch, start: int, end: int) -> None:
    for query in range(start, end):
        count = find_sparse_neighbours(search, query)
        _score_query(votes, query, search.neighbour_rows, count, search.distances)
