"""Deriving a dataset from another by replacing columns, adding columns or appending rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Floats, make_read_only
from matai.base.errors import DataError
from matai.columns.column import Column, SparseColumn, ZonedColumn, wrap_columns
from matai.columns.computed import build_computed_column, build_computed_columns, validate_column
from matai.columns.schema import Attribute, Schema, make_versioned_attribute
from matai.columns.table import Table

if TYPE_CHECKING:
    from matai.data.dataset import Dataset

ElementwiseFunction = Callable[[Floats], Array]

# Copying a column has a fixed cost of about as much as this many values.
COLUMN_OVERHEAD_VALUES = 1000


def derive_columns(
    data: Dataset, columns: Mapping[Any, ArrayLike | ElementwiseFunction]
) -> Dataset:
    """Return `data` with `columns` replaced or added. See `Dataset.with_columns`."""
    preserves_sparsity = data.is_sparse and any(map(callable, columns.values()))
    source = data.compact() if preserves_sparsity else data
    new_columns = []
    for key, values in columns.items():
        if callable(values):
            attribute = Attribute(key) if isinstance(key, str) else key
            if preserves_sparsity:
                mapped = source._get_column(attribute.name).map_values(attribute, values)
                new_columns.append(validate_column(mapped))
                continue
            values = values(source.column(attribute.name))
        new_columns.append(build_computed_column(key, values, len(source)))
    attributes = _increment_versions(data, [column.attribute for column in new_columns])
    versioned_columns = [
        column.with_attribute(attribute)
        for column, attribute in zip(new_columns, attributes, strict=True)
    ]
    return _merge_view_columns(source, versioned_columns)


def derive_columns_from_matrix(
    data: Dataset, keys: Sequence[str | Attribute], matrix: Any
) -> Dataset:
    """Return `data` with the columns of `matrix`, whose names or attributes are `keys`."""
    attributes = _increment_versions(data, keys)
    return _merge_view_columns(data, build_computed_columns(attributes, matrix, len(data)))


def gather_columns(data: Dataset, names: Sequence[str]) -> Floats:
    """Return a new `[column, row]` matrix of the columns `names` of `data`."""
    values = np.empty((len(names), len(data)))
    row_indices = data._row_indices.astype(np.intp)
    for destination, name in zip(values, names, strict=True):
        data._get_column(name).values.take(row_indices, None, destination, "clip")
    return values


def adopt_columns(data: Dataset, keys: Sequence[str | Attribute], values: Floats) -> Dataset:
    """Return `data.with_matrix(keys, values.T)`, without copying or validating `values`.

    The dataset takes ownership of `values`. Kernels trust category codes, so each must be valid.
    """
    if values.shape != (len(keys), len(data)):
        raise DataError(f"`values` has shape {values.shape}. Expected {(len(keys), len(data))}.")
    attributes = _increment_versions(data, keys)
    if _should_pad(data, attributes):
        return _merge_padded_columns(data, attributes, values)
    return _merge_compacted_columns(data, wrap_columns(attributes, values))


def _increment_versions(data: Dataset, keys: Iterable[str | Attribute]) -> list[Attribute]:
    """Return each attribute with the version after that of the column it replaces, or else 1."""
    old_attributes = data._table.attributes
    index_by_name = data._table.index_by_name
    attributes = []
    for key in keys:
        index = index_by_name.get(key if isinstance(key, str) else key.name)
        version = 1 if index is None else old_attributes[index].version + 1
        if isinstance(key, str) or key.version != version:
            attributes.append(make_versioned_attribute(key, version))
        else:
            attributes.append(key)
    return attributes


def _should_pad(data: Dataset, attributes: Sequence[Attribute]) -> bool:
    """Return whether padding new columns to the table's length is cheaper than copying the others.

    It also keeps the others, and their ranks, shared.
    """
    table = data._table
    row_count = len(data)
    unchanged_count = len(table.index_by_name.keys() - [attribute.name for attribute in attributes])
    padding_size = (table.row_count - row_count) * len(attributes)
    copy_size = (row_count + COLUMN_OVERHEAD_VALUES) * unchanged_count
    return 0 < padding_size <= copy_size and data._has_ascending_rows


def _merge_view_columns(data: Dataset, columns: Sequence[Column]) -> Dataset:
    """Return `data` with `columns`, which have a value for each row of the view."""
    attributes = [column.attribute for column in columns]
    if SparseColumn not in map(type, columns) and _should_pad(data, attributes):
        return _merge_padded_columns(data, attributes, [column.values for column in columns])
    return _merge_compacted_columns(data, columns)


def _merge_padded_columns(
    data: Dataset, attributes: Sequence[Attribute], values: Iterable[Floats]
) -> Dataset:
    padded = np.empty((len(attributes), data._table.row_count))
    padded.fill(np.nan)
    row_indices = data._row_indices.astype(np.intp)
    for destination, column_values in zip(padded, values, strict=True):
        destination[row_indices] = column_values
    return merge_table_columns(data, wrap_columns(attributes, padded))


def _merge_compacted_columns(data: Dataset, columns: Sequence[Column]) -> Dataset:
    """Return `data.compact()` with `columns`, without copying the columns that they replace."""
    table = data._table
    is_compact = len(data) == table.row_count and data._has_ascending_rows
    if is_compact or set(map(type, table.columns)) != {Column}:
        return merge_table_columns(data.compact(), columns)
    row_indices = data._row_indices.astype(np.intp)
    new_columns = {column.attribute.name: column for column in columns}
    old_columns = {
        name: new_columns.get(name) or table.columns[index].take(row_indices)
        for name, index in table.index_by_name.items()
    }
    return _replace_table(
        data,
        old_columns | new_columns,
        _row_indices=np.arange(len(data), dtype=np.int32),
        _group=data._group and data._group.take(row_indices),
    )


def merge_table_columns(data: Dataset, columns: Iterable[Column]) -> Dataset:
    """Return `data` with `columns`, which have a value for each row of its underlying table.

    Each replaces the column of the same name, or else becomes a new feature.
    """
    old_columns = {column.attribute.name: column for column in data._table.columns}
    new_columns = {column.attribute.name: column for column in columns}
    if ZonedColumn in map(type, data._table.columns):
        for name in new_columns.keys() & old_columns.keys():
            if isinstance(old_columns[name], ZonedColumn):
                offsets = old_columns[name].utc_offsets
                new_columns[name] = new_columns[name].with_utc_offsets(offsets)
    return _replace_table(data, old_columns | new_columns)


def _replace_table(data: Dataset, columns: Mapping[str, Column], **changes: Any) -> Dataset:
    """Return `data` over `columns`, in which those that follow its own are new features."""
    table = Table(columns.values())
    feature_columns = (
        *[columns[feature.name] for feature in data._features.attributes],
        *table.columns[len(data._table.index_by_name) :],
    )
    features = table
    if feature_columns != table.columns:
        features = Table(feature_columns, table.row_count)
    target = data._target and columns[data.target.name]
    schema = Schema(features.attributes, target.attribute if target else data.target)
    return data._replace(schema=schema, _table=table, _features=features, _target=target, **changes)


def append_rows(data: Dataset, X: ArrayLike, y: ArrayLike, like: ArrayLike | None) -> Dataset:
    """Return `data` followed by the rows `X` with targets `y`. See `Dataset.with_rows`."""
    matrix: Any = X if hasattr(X, "tocsc") else np.atleast_2d(np.asarray(X, np.float64))
    targets = np.asarray(y, np.float64)
    sources = np.zeros(targets.size, np.intp) if like is None else np.asarray(like, np.intp)
    if matrix.shape != (targets.size, len(data.features)) or sources.shape != targets.shape:
        raise DataError(
            f"`X` has shape {matrix.shape} and `y` has shape {targets.shape}. Each new row needs "
            f"{len(data.features):,} feature values, a target, and an index in `like` if provided."
        )
    if data._is_prepared and data._row_ids is None:
        # During a fit, ids let inner validation tell the generated rows from the original ones.
        data = data._replace(_row_ids=np.arange(len(data), dtype=np.int32))
    # Each new row starts as a copy of its source row, whose features and target are replaced.
    extended = data.take(np.append(np.arange(len(data)), sources))
    row_count = len(extended)
    row_indices = extended._row_indices
    is_new = np.arange(row_count) >= len(data)

    features = _stack_features(data, matrix, row_indices)
    target_values = np.append(data.column(data.target.name), targets)
    target = build_computed_column(data.target, target_values, row_count)
    columns = {column.attribute.name: column for column in (*features.columns, target)}
    unused = (column for column in data._table.columns if column.attribute.name not in columns)
    unused_columns = Table(unused, len(data)).take(row_indices).columns
    group = data._group and data._group.take(row_indices)
    if like is None:
        unused_columns = tuple(_clear_new_rows(data, column, is_new) for column in unused_columns)
        group = group and _clear_new_rows(data, group, is_new)
        extended = extended._replace(
            weights=make_read_only(np.where(is_new, data.weights.mean(), extended.weights)),
            counts=None if extended.counts is None else np.where(is_new, 1.0, extended.counts),
        )
    columns |= {column.attribute.name: column for column in unused_columns}
    return extended._replace(
        _row_indices=np.arange(row_count, dtype=np.int32),
        _row_ids=None if extended._row_ids is None else np.where(is_new, -1, extended._row_ids),
        _table=Table(columns[attribute.name] for attribute in data.attributes),
        _features=features,
        _target=target,
        _group=group,
    )


def _stack_features(data: Dataset, matrix: Any, row_indices: Array) -> Table:
    """Return the features of `data` above `matrix`, with the UTC offsets of `row_indices`."""
    if hasattr(matrix, "tocsc") or data.is_sparse:
        from scipy.sparse import csr_array, vstack

        stacked = vstack([data.sparse, csr_array(matrix)])
    else:
        stacked = np.concatenate([data.X.T, matrix.T], axis=1).T
    columns = build_computed_columns(data.features, stacked, len(row_indices))
    for index, source in enumerate(data._features.columns):
        if isinstance(source, ZonedColumn):
            columns[index] = columns[index].with_utc_offsets(source.utc_offsets[row_indices])
    return Table(columns, len(row_indices))


def _clear_new_rows(data: Dataset, column: Column, is_new: Array) -> Column:
    """Return `column` without values in the rows that were appended to `data`."""
    attribute = column.attribute
    if isinstance(column, SparseColumn) and attribute.kind != "string" and attribute != data.group:
        # New rows get zeros, since NaN would be stored in every unused sparse column.
        end = column.row_indices.searchsorted(len(data))
        return SparseColumn(
            attribute, column.row_indices[:end], column.nonzero_values[:end], len(is_new)
        )
    return Column(attribute, np.where(is_new, np.nan, column.values))
