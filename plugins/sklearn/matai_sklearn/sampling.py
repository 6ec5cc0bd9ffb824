"""Resampling a dataset's rows with an imbalanced-learn sampler."""

from itertools import pairwise
from typing import Any

import numpy as np

import matai
from matai.helpers.arrays import Array
from matai.helpers.preprocessing import encode_categories
from matai_sklearn.column_references import ColumnReferences
from matai_sklearn.inspection import accepts_sparse
from matai_sklearn.matrices import MatrixFormat, call_checked, is_sparse_matrix


def resample_rows(sampler: Any, data: matai.Dataset) -> matai.Dataset:
    """Rows that `sampler` keeps retain their weights and groups. Sparse `data` stays sparse."""
    ColumnReferences(sampler, data).assign_indices(data)
    X = MatrixFormat(is_sparse=data.is_sparse and accepts_sparse(sampler)).build_matrix(data)
    y = np.array(data.classes, object)[data.y]
    input_keys = _get_row_keys(X, data.y)
    resampled, resampled_classes = call_checked(sampler.fit_resample, X, y)
    if is_sparse_matrix(X):
        resampled = type(X)(resampled)
    codes = np.array(encode_categories(list(resampled_classes), data.target))
    output_keys = _get_row_keys(resampled, codes)
    indices = getattr(sampler, "sample_indices_", None)
    if indices is not None and [input_keys[index] for index in indices] == output_keys:
        return data.take(np.sort(indices))
    sources = _match_rows(input_keys, output_keys)
    is_new = sources < 0
    joined = data.with_rows(resampled[is_new], codes[is_new])
    return joined.take(np.append(np.sort(sources[~is_new]), np.arange(len(data), len(joined))))


def _get_row_keys(matrix: Any, codes: Array) -> list[tuple[Any, ...]]:
    """Return a hashable key for each row. Keys are equal if the values and the class are."""
    if not is_sparse_matrix(matrix):
        rows = np.asarray(matrix, np.float64)
        return [(code, row.tobytes()) for code, row in zip(codes.tolist(), rows, strict=True)]
    canonical = matrix.astype(np.float64, copy=True)
    canonical.sum_duplicates()
    canonical.eliminate_zeros()
    columns = canonical.indices.astype(np.int32)
    return [
        (code, columns[start:end].tobytes(), canonical.data[start:end].tobytes())
        for code, (start, end) in zip(codes.tolist(), pairwise(canonical.indptr), strict=True)
    ]


def _match_rows(input_keys: list[Any], output_keys: list[Any]) -> Array:
    """Return for each output row the index of an equal input row, or -1. Each is matched once."""
    indices_by_key: dict[Any, list[int]] = {}
    for index in reversed(range(len(input_keys))):
        indices_by_key.setdefault(input_keys[index], []).append(index)
    return np.array([(indices_by_key.get(key) or [-1]).pop() for key in output_keys], np.intp)
