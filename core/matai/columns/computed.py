"""Building validated columns from arrays that a filter or a user computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Floats
from matai.base.errors import DataError, quote_text
from matai.columns.categories import build_categorical_column
from matai.columns.column import Column, SparseColumn
from matai.columns.schema import Attribute
from matai.columns.sparse import build_columns_from_sparse


def build_computed_column(key: str | Attribute, values: ArrayLike, row_count: int) -> Column:
    """Return a column with a copy of `values`, which must have `row_count` elements.

    `key` is its name or attribute. Category codes are validated, because kernels do not check them.
    """
    name = key if isinstance(key, str) else key.name
    array = np.asarray(values)
    if array.shape != (row_count,):
        raise DataError(
            f"Column {quote_text(name)} needs {row_count:,} values, one for each row, but has "
            f"shape {array.shape}."
        )
    if isinstance(key, str) and array.dtype.kind in "OUT":
        texts = [
            None if value is None or value != value else str(value) for value in array.tolist()
        ]
        return build_categorical_column(name, texts, np.arange(row_count, dtype=np.float64))
    attribute = Attribute(key) if isinstance(key, str) else key
    try:
        floats = array.astype(np.float64)
    except TypeError, ValueError:
        floats = np.full(row_count, np.inf)
    return validate_column(Column(attribute, floats))


def validate_column(column: Column) -> Column:
    """Return `column`, or raise `DataError` if it has an invalid category code."""
    if column.attribute.has_labels:
        if isinstance(column, SparseColumn):
            codes = np.append(column.nonzero_values, 0)
        else:
            codes = column.values
        _require_valid_codes([column.attribute], codes[None])
    return column


def build_computed_columns(
    attributes: Sequence[Attribute], matrix: Any, row_count: int
) -> list[Column]:
    """Return validated columns for `attributes`, copied from the dense or sparse `matrix`."""
    if np.shape(matrix) != (row_count, len(attributes)):
        raise DataError(
            f"The matrix has shape {np.shape(matrix)}. Expected {row_count:,} rows and "
            f"{len(attributes):,} columns."
        )
    if hasattr(matrix, "tocsc"):
        columns = build_columns_from_sparse(attributes, matrix.astype(np.float64, copy=True))
        return [validate_column(column) for column in columns]
    values = np.array(np.transpose(matrix), np.float64, order="C")
    categorical_indices = [
        index for index, attribute in enumerate(attributes) if attribute.has_labels
    ]
    if categorical_indices:
        _require_valid_codes(
            [attributes[index] for index in categorical_indices], values[categorical_indices]
        )
    return list(map(Column, attributes, values, strict=True))


def _require_valid_codes(attributes: Sequence[Attribute], values: Floats) -> None:
    category_counts = np.array([len(attribute.labels) for attribute in attributes])[:, None]
    is_invalid = (values < 0) | (values >= category_counts) | (values > np.floor(values))
    if is_invalid.any():
        name = attributes[int(is_invalid.any(axis=1).argmax())].name
        raise DataError(f"Give column {quote_text(name)} as positions in its labels, or NaN.")
