"""The matrix that an estimator receives: dense or sparse, fixed when it is fitted."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import matai
from matai.helpers.arrays import Array
from matai_sklearn.inspection import accepts_sparse, supports_implicit_zeros

# Up to this size, an estimator that may read an absent sparse entry as missing gets dense input.
MAX_DENSE_SIZE = 50_000_000
MAX_EXPLICIT_ZEROS = 100_000_000
# Sparse rows are converted to dense in batches of this many values.
BATCH_SIZE = 4_000_000
MAX_FLOAT32 = float(np.finfo(np.float32).max)


class MatrixFormat(matai.Record):
    """The format of every matrix that one fitted estimator receives. Infinity becomes NaN."""

    stored_name = "MatrixFormat"

    is_sparse: bool
    # In a sparse matrix, the indices of the columns whose zeros are stored.
    explicit_columns: tuple[int, ...] = ()

    def build_matrix(self, data: matai.Dataset) -> Any:
        """Return a copy of the features."""
        if not data.features:
            return np.zeros((len(data), 1))
        if not (self.is_sparse or data.is_sparse):
            return np.ascontiguousarray(np.where(np.isinf(data.X), np.nan, data.X))
        if not self.is_sparse:
            # Unlike `data.sparse.toarray()`, `data.X` enforces the limit on dense tables.
            dense = np.array(data.with_features(range(len(data.features))).X, order="C")
            dense[np.isinf(dense)] = np.nan
            return dense
        matrix = data.sparse
        matrix.data[np.isinf(matrix.data)] = np.nan
        return _store_zeros(matrix, self.explicit_columns) if self.explicit_columns else matrix

    def iterate_batches(self, data: matai.Dataset) -> Iterator[Any]:
        """Yield the rows as matrices, of bounded size if sparse `data` must become dense."""
        if self.is_sparse or not data.is_sparse:
            yield self.build_matrix(data)
            return
        batch_row_count = max(1, BATCH_SIZE // len(data.features))
        for start in range(0, max(len(data), 1), batch_row_count):
            rows = np.arange(start, min(start + batch_row_count, len(data)))
            yield self.build_matrix(data.take(rows))


def choose_format(
    estimator: Any, data: matai.Dataset, monotone_columns: Sequence[int] = ()
) -> MatrixFormat:
    """Choose the format in which `estimator` reads the zeros of training `data` as zeros."""
    if not (data.is_sparse and accepts_sparse(estimator)):
        return MatrixFormat(is_sparse=False)
    if supports_implicit_zeros(estimator):
        return MatrixFormat(is_sparse=True)
    if len(data) * len(data.features) <= MAX_DENSE_SIZE:
        return MatrixFormat(is_sparse=False)
    # An absent entry is unambiguous in a column whose other values are all positive and finite.
    matrix = data.sparse
    is_ambiguous = ~np.isfinite(matrix.data) | (matrix.data < 0)
    columns = sorted({*np.unique(matrix.indices[is_ambiguous]).tolist(), *monotone_columns})
    if len(data) * len(columns) > MAX_EXPLICIT_ZEROS:
        raise matai.DataError(
            f"{type(estimator).__name__} may read an absent sparse entry as missing, so the zeros "
            f"of {len(columns):,} columns with negative or missing values must be stored. For "
            f"{len(data):,} rows that exceeds the limit of {MAX_EXPLICIT_ZEROS:,} values. "
            "Select fewer columns, or use LightGBM or gradient_boosting."
        )
    return MatrixFormat(is_sparse=True, explicit_columns=tuple(columns))


def _store_zeros(matrix: Any, columns: Sequence[int]) -> Any:
    from scipy.sparse import coo_array

    entries = matrix.tocoo()
    row_count = matrix.shape[0]
    zero_rows = np.arange(row_count, dtype=np.int32).repeat(len(columns))
    zero_columns = np.tile(np.array(columns, np.int32), row_count)
    values = np.append(entries.data, np.zeros(len(zero_rows)))
    coordinates = np.append(entries.row, zero_rows), np.append(entries.col, zero_columns)
    # The conversion sums duplicate coordinates, and keeps the sums that are zero.
    return coo_array((values, coordinates), shape=matrix.shape).tocsr()


def is_sparse_matrix(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def stack_rows(matrices: Sequence[Any]) -> Any:
    from scipy.sparse import vstack

    if len(matrices) == 1:
        return matrices[0]
    return vstack(matrices) if any(map(is_sparse_matrix, matrices)) else np.vstack(matrices)


def call_checked[Result](
    method: Callable[..., Result], inputs: Any, *arguments: Any, **keywords: Any
) -> Result:
    """Call an estimator's `method`, and raise a `DataError` if huge `inputs` make it overflow."""
    magnitude = _get_magnitude(inputs)
    if magnitude <= MAX_FLOAT32:
        return method(inputs, *arguments, **keywords)
    try:
        with np.errstate(over="raise", invalid="raise"):
            result = method(inputs, *arguments, **keywords)
            if isinstance(result, np.ndarray) and np.isinf(result).any():
                raise FloatingPointError("the result is infinite")
            return result
    except (FloatingPointError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise matai.DataError(
            f"The estimator failed on a feature value of magnitude {magnitude:.3g} ({reason}). "
            "Rescale the column, or declare the value as `missing` if it is a missing-value code."
        ) from error


def _get_magnitude(inputs: Any) -> float:
    """Return the largest absolute value, ignoring NaN, or 0 for a list of texts."""
    if isinstance(inputs, list):
        return 0.0
    values: Array = inputs.data if is_sparse_matrix(inputs) else inputs
    maximum = np.fmax.reduce(values, axis=None, initial=0)
    minimum = np.fmin.reduce(values, axis=None, initial=0)
    return float(max(maximum, -minimum))
