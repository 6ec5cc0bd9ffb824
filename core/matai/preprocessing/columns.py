"""Iterating over the columns of a dense or sparse dataset."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from matai.base.arrays import Floats
from matai.columns.schema import Attribute
from matai.data.dataset import Dataset


def iter_stored_columns(data: Dataset) -> Iterator[tuple[Attribute, Any, Floats]]:
    """Yield each feature of `data`, an index of its stored rows, and their values.

    The index is a slice of all rows if `data` is dense. Rows that are not stored are zero.
    """
    if not data.is_sparse:
        for feature, values in zip(data.features, data.X.T, strict=True):
            yield feature, slice(None), values
        return
    matrix = data.sparse.tocsc()
    for feature, (start, end) in zip(data.features, pairwise(matrix.indptr.tolist()), strict=True):
        yield feature, matrix.indices[start:end], matrix.data[start:end]


def iter_finite_values(data: Dataset) -> Iterator[tuple[Attribute, Floats, Floats]]:
    """Yield each feature of `data`, its finite values, and their row weights.

    The implicit zeros of a sparse column are one value, with their total weight.
    """
    total_weight = data.weights.sum()
    for feature, rows, values in iter_stored_columns(data):
        weights = data.weights[rows]
        if len(values) < len(data):
            values = np.append(values, 0)
            weights = np.append(weights, total_weight - weights.sum())
        is_finite = np.isfinite(values)
        if is_finite.all():
            yield feature, values, weights
        else:
            yield feature, values[is_finite], weights[is_finite]
