"""Top-k selection, by a max-heap of the k smallest distances so far."""

import math

import numpy as np

from matai.base.arrays import Floats
from matai.jit import Struct, inlined

# Up to this k, a branch-free insertion into a sorted array is faster than sifting.
MAX_SORTED_SIZE = 16


class DistanceHeap(Struct):
    """`distances[0]` is the k-th smallest distance, or infinity until k have been pushed."""

    k: int
    distances: Floats


def allocate_heap(k: int) -> DistanceHeap:
    """Return an uninitialised heap of `k` entries. Call `reset_heap` before each query."""
    return DistanceHeap(k=k, distances=np.empty(k))


@inlined
def reset_heap(heap: DistanceHeap) -> None:
    """Set every distance in `heap` to infinity."""
    for index in range(heap.k):
        heap.distances[index] = math.inf


@inlined
def _sift_down(heap: DistanceHeap, distance: float) -> None:
    distances = heap.distances
    index = 0
    while 2 * index + 1 < heap.k:
        child = 2 * index + 1
        if child + 1 < heap.k and distances[child + 1] > distances[child]:
            child += 1
        if distance >= distances[child]:
            break
        distances[index] = distances[child]
        index = child
    distances[index] = distance


@inlined
def replace_heap_max(heap: DistanceHeap, distance: float) -> None:
    """Replace the largest distance in `heap` by the smaller `distance`."""
    if heap.k > MAX_SORTED_SIZE:
        _sift_down(heap, distance)
        return
    # An array in descending order is a max-heap.
    distances = heap.distances
    smaller = distance
    index = 1
    while index < heap.k:
        following = distances[index]
        distances[index - 1] = following if following > smaller else smaller
        smaller = following if following < distance else distance
        index += 1
    distances[heap.k - 1] = smaller
