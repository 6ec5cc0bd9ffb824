"""Several folds of one dataset, which a learner may fit and score in one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from matai.base.arrays import Floats, Ints, Longs
from matai.data.dataset import Dataset


class PackedRows(NamedTuple):
    """Every fold's row indices in one array. Fold `i` has `indices[offsets[i]:offsets[i + 1]]`."""

    indices: Ints
    offsets: Longs

    @staticmethod
    def from_arrays(arrays: Sequence[Ints]) -> PackedRows:
        """Return the concatenation of `arrays`, with the offset of each."""
        offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
        return PackedRows(np.concatenate(arrays, dtype=np.int32), offsets)


@dataclass(frozen=True)
class FoldBatch:
    """Folds of `data` that need no preparation, filter or adapter of their own.

    `data` has the rows of every fold, each with a target and a weight of 1. A fold's model must
    depend only on that fold's training rows and seed.
    """

    data: Dataset
    # For each fold, ascending indices into `data`. Neither array is empty.
    training_rows: Sequence[Ints]
    test_rows: Sequence[Ints]
    # For each fold, the seed that `train` would get.
    seeds: Sequence[int]

    def __len__(self) -> int:
        return len(self.seeds)

    @cached_property
    def packed_training_rows(self) -> PackedRows:
        """`training_rows` in the form that a kernel takes."""
        return PackedRows.from_arrays(self.training_rows)

    @cached_property
    def packed_test_rows(self) -> PackedRows:
        """`test_rows` in the form that a kernel takes."""
        return PackedRows.from_arrays(self.test_rows)


class BatchResult(NamedTuple):
    """What the models of a `FoldBatch` would give. They decide by the most probable class."""

    # A row for each of `packed_test_rows.indices`, as `Model.scores` returns them.
    scores: Floats
    # The part of the call's time that was spent on predicting.
    predict_seconds: float
    # `Model.size()` and `Model.details()` by fold, or None if every model has the default.
    model_sizes: Sequence[int] | None = None
    details: Sequence[dict[str, Any]] | None = None
