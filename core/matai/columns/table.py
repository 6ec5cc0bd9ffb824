"""Immutable tables, which share columns and cache derived data."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from matai.base.arrays import Array
from matai.base.timing import pause_timing
from matai.columns.column import Column, SparseColumn
from matai.columns.schema import Attribute
from matai.columns.sparse import build_columns_from_sparse, to_csc_matrix

TRANSPOSE_BLOCK_ROWS = 1024
MAX_CACHED_SELECTIONS = 4


class Table:
    """Columns of equal length. `row_count` is needed only if there are no `columns`."""

    def __init__(self, columns: Iterable[Column], row_count: int | None = None) -> None:
        self.columns = tuple(columns)
        self.row_count = len(self.columns[0].values) if self.columns else row_count or 0
        self.attributes = tuple([column.attribute for column in self.columns])
        self._selection_cache: dict[tuple[int, ...], Table] = {}
        self._derived_cache: dict[Any, Any] = {}
        self._lock = threading.RLock()

    @classmethod
    def from_rows(cls, attributes: Sequence[Attribute], rows: Array) -> Table:
        """Return a table of `attributes` from the row-major matrix `rows`."""
        values = np.empty(rows.shape[::-1])
        # A block fits in the CPU cache, which makes transposing several times faster.
        for start in range(0, len(rows), TRANSPOSE_BLOCK_ROWS):
            block = slice(start, start + TRANSPOSE_BLOCK_ROWS)
            values[:, block] = rows[block].T
        return cls(map(Column, attributes, values, strict=True), len(rows))

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        return {attribute.name: index for index, attribute in enumerate(self.attributes)}

    @cached_property
    def sparse_indices(self) -> list[int]:
        """The indices of the sparse columns."""
        return [index for index, column in enumerate(self.columns) if type(column) is SparseColumn]

    def take(self, rows: Array) -> Table:
        """Return a table with a copy of the rows at the indices `rows`."""
        sparse_columns = {}
        if self.sparse_indices:
            attributes = [self.attributes[index] for index in self.sparse_indices]
            matrix = self.select(self.sparse_indices).get_or_compute(to_csr_matrix)[rows]
            sparse_columns = dict(
                zip(self.sparse_indices, build_columns_from_sparse(attributes, matrix), strict=True)
            )
        return Table(
            (
                sparse_columns.get(index) or column.take(rows)
                for index, column in enumerate(self.columns)
            ),
            len(rows),
        )

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.index_by_name[name]]

    def select(self, indices: Iterable[int]) -> Table:
        """Return a table of the columns at `indices`.

        Recent selections are cached, so folds that select the same columns share derived data.
        """
        key = tuple(indices)
        if key == tuple(range(len(self.columns))):
            return self
        with self._lock:
            if key not in self._selection_cache:
                if len(self._selection_cache) == MAX_CACHED_SELECTIONS:
                    del self._selection_cache[next(iter(self._selection_cache))]
                self._selection_cache[key] = Table(
                    [self.columns[index] for index in key], self.row_count
                )
            return self._selection_cache[key]

    def get_or_compute[Derived](self, compute: Callable[[Table], Derived]) -> Derived:
        """Return `compute(self)`, which is evaluated once for all folds and threads."""
        if compute not in self._derived_cache:
            # All learners share data derived from a file's columns, so none is timed for it.
            is_shared = not any(map(attrgetter("version"), self.attributes))
            with pause_timing() if is_shared else nullcontext(), self._lock:
                if compute not in self._derived_cache:
                    self._derived_cache[compute] = compute(self)
        result: Derived = self._derived_cache[compute]
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.columns, self.row_count)


def to_csr_matrix(table: Table) -> Any:
    """Return `table` as a CSR matrix, which supports fast row selection."""
    return to_csc_matrix(table.columns, table.row_count).tocsr()


def compute_has_missing(table: Table) -> Array:
    """Return whether each column of `table` has a missing value."""
    stored_values = (
        column.nonzero_values if isinstance(column, SparseColumn) else column.values
        for column in table.columns
    )
    return np.isnan([values.min(initial=0) for values in stored_values])
