"""Array type aliases and helpers. In a kernel, each of the first five aliases is a raw pointer."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Array = NDArray[Any]


TIE_TOLERANCE = 1e-12


def make_read_only[AnyArray: Array](array: AnyArray) -> AnyArray:
    """Clear the writeable flag of `array`, and return it."""
    array.setflags(write=False)
    return array


@lru_cache(64)
def get_cached_ones(count: int) -> Floats:
    """Return a shared read-only array of `count` ones.

    Allocating even a short array is a noticeable part of a small prediction.
    """
    return make_read_only(np.ones(count))


def allocate_aligned(count: int) -> Floats:
    """Return `count` uninitialized floats aligned to a cache line, so no SIMD vector spans two."""
    buffer = np.empty(count + 8)
    return buffer[-buffer.ctypes.data % 64 // 8 :][:count]


def argmax_with_tolerance(scores: Floats) -> Ints:
    """Return each row's argmax of `scores`. Ties within `TIE_TOLERANCE` go to the first column."""
    max_scores = np.maximum.reduce(scores, -1, keepdims=True)
    indices: Ints = (scores >= max_scores - TIE_TOLERANCE).argmax(axis=-1).astype(np.int32)
    return indices


def softmax(scores: Floats, axis: int = -1) -> Floats:
    """Return `scores` as probabilities that sum to 1 along `axis`."""
    probabilities: Floats = np.exp(scores - scores.max(axis=axis, keepdims=True))
    probabilities /= probabilities.sum(axis=axis, keepdims=True)
    return probabilities


def one_hot(labels: Array, class_count: int) -> Floats:
    """Return the one-hot encoding of the codes `labels`, on a new last axis of `class_count`."""
    indicators: Floats = (labels[..., None] == np.arange(class_count)).astype(np.float64)
    return indicators
