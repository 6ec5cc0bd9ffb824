"""Dense, sparse and time-zoned columns, which own their values and cached ranks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from matai.base.arrays import Array, Floats, Ints, make_read_only
from matai.columns.dates import format_zoned_dates
from matai.columns.schema import Attribute


class Column:
    """An `attribute` and its `values`, with NaN for missing. It takes ownership of `values`."""

    __slots__ = ("_cached_target", "attribute", "ranks", "values")

    def __init__(self, attribute: Attribute, values: Array) -> None:
        self.attribute = attribute
        self.values: Floats = make_read_only(np.ascontiguousarray(values, np.float64))
        # The tree engine computes the ranks on first use.
        self.ranks: Any = None

    def as_target(self) -> tuple[Array, bool]:
        """Return category codes (-1 if missing) or numbers, and whether every value is finite."""
        if not hasattr(self, "_cached_target"):
            values = self.values
            is_finite = np.isfinite(values)
            if self.attribute.has_labels:
                values = np.where(is_finite, values, -1).astype(np.int32)
            self._cached_target: tuple[Array, bool] = values, bool(is_finite.all())
        return self._cached_target

    def with_attribute(self, attribute: Attribute) -> Column:
        """Return a column with `attribute` that shares these values."""
        return Column(attribute, self.values)

    def replace_attribute(self, **changes: Any) -> Column:
        """Return a column that shares these values, with `changes` applied to its attribute."""
        return self.with_attribute(replace(self.attribute, **changes))

    def replace_notation(self, **changes: Any) -> Column:
        """Return a column that shares these values, with `changes` applied to its notation."""
        return self.replace_attribute(notation=replace(self.attribute.notation, **changes))

    def map_values(self, attribute: Attribute, function: Callable[[Floats], Array]) -> Column:
        """Return a column with `attribute` and the elementwise `function` of these values."""
        return Column(attribute, function(self.values))

    def get_nonzero_entries(self) -> tuple[Ints, Floats]:
        """Return the row indices of the nonzero values, and those values."""
        row_indices = np.flatnonzero(self.values).astype(np.int32)
        return row_indices, self.values[row_indices]

    def take(self, rows: Array) -> Column:
        """Return a column with the values at the indices `rows`."""
        return Column(self.attribute, self.values[rows])

    @property
    def utc_offsets(self) -> Floats:
        """Each date's offset from UTC as written, in milliseconds. It is 0 without a zone."""
        return np.zeros(len(self.values))

    def with_utc_offsets(self, offsets: Array) -> Column:
        """Return a `ZonedColumn` if this is a date column and any of `offsets` is not 0."""
        if self.attribute.kind != "date" or not offsets.any():
            return self
        return ZonedColumn(self.attribute, self.values, offsets)

    def format_values(self) -> list[str]:
        """Return each value as text, or "" if it is missing."""
        format_value = self.attribute.format_value
        return [format_value(value) if value == value else "" for value in self.values.tolist()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.attribute, self.values)


def wrap_columns(attributes: Iterable[Attribute], values: Floats) -> list[Column]:
    """Return a column for each of `attributes`. They take ownership of `values[column, row]`."""
    matrix = make_read_only(np.ascontiguousarray(values, np.float64))
    columns = []
    # Each row is already contiguous and read-only, and `Column.__init__` would triple the time.
    for attribute, column_values in zip(attributes, matrix, strict=True):
        column = object.__new__(Column)
        column.attribute = attribute
        column.values = column_values
        column.ranks = None
        columns.append(column)
    return columns


class ZonedColumn(Column):
    """Dates as UTC instants, with the UTC offset that each was written with."""

    __slots__ = ("_offsets",)

    def __init__(self, attribute: Attribute, values: Array, offsets: Array) -> None:
        super().__init__(attribute, values)
        self._offsets: Floats = make_read_only(np.ascontiguousarray(offsets, np.float64))

    @property
    def utc_offsets(self) -> Floats:
        return self._offsets

    def with_attribute(self, attribute: Attribute) -> Column:
        return Column(attribute, self.values).with_utc_offsets(self._offsets)

    def map_values(self, attribute: Attribute, function: Callable[[Floats], Array]) -> Column:
        return super().map_values(attribute, function).with_utc_offsets(self._offsets)

    def take(self, rows: Array) -> Column:
        return ZonedColumn(self.attribute, self.values[rows], self._offsets[rows])

    def format_values(self) -> list[str]:
        texts = format_zoned_dates(self.values, self._offsets, separator=":")
        return [text.replace(".000", "") for text in texts]

    def __reduce__(self) -> tuple[Any, ...]:
        return ZonedColumn, (self.attribute, self.values, self._offsets)


class SparseColumn(Column):
    """A column that is zero except for `nonzero_values` at the ascending `row_indices`."""

    __slots__ = ("nonzero_values", "row_count", "row_indices")

    def __init__(
        self, attribute: Attribute, row_indices: Ints, nonzero_values: Floats, row_count: int
    ) -> None:
        self.attribute = attribute
        self.ranks = None
        self.row_indices = row_indices
        self.nonzero_values = nonzero_values
        self.row_count = row_count

    @property
    def values(self) -> Floats:  # type: ignore[override]
        """A dense array, which is allocated on each access."""
        values = np.zeros(self.row_count)
        values[self.row_indices] = self.nonzero_values
        return values

    def with_attribute(self, attribute: Attribute) -> Column:
        return SparseColumn(attribute, self.row_indices, self.nonzero_values, self.row_count)

    def map_values(self, attribute: Attribute, function: Callable[[Floats], Array]) -> Column:
        mapped = np.asarray(function(np.append(self.nonzero_values, 0.0)), np.float64)
        if mapped[-1] != 0:
            return super().map_values(attribute, function)
        is_nonzero = mapped[:-1] != 0
        return SparseColumn(
            attribute, self.row_indices[is_nonzero], mapped[:-1][is_nonzero], self.row_count
        )

    def get_nonzero_entries(self) -> tuple[Ints, Floats]:
        return self.row_indices, self.nonzero_values

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseColumn, (self.attribute, self.row_indices, self.nonzero_values, self.row_count)
