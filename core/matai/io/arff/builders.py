"""Accumulating parsed ARFF rows in dense or sparse storage."""

from collections.abc import Sequence

import numpy as np

from matai.base.arrays import Array
from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.columns.sparse import build_columns_from_sparse
from matai.io.arff.bulk import Block, SparseBlock
from matai.io.arff.rows import RowValues


class DenseTableBuilder:
    """Accumulates up to `capacity` rows of `column_count` values in a preallocated array."""

    def __init__(self, column_count: int, capacity: int) -> None:
        self._values = np.zeros((column_count, capacity))
        self.row_count = 0

    def add_row(self, row: RowValues) -> None:
        self._values[:, self.row_count] = row
        self.row_count += 1

    def add_block(self, block: Block) -> None:
        if isinstance(block, SparseBlock):
            self._values[block.column_indices, block.row_indices + self.row_count] = block.values
            self.row_count += block.row_count
            return
        for destination, values in zip(self._values, block, strict=True):
            destination[self.row_count : self.row_count + len(values)] = values
        self.row_count += len(block[0])

    def build_columns(self, attributes: Sequence[Attribute]) -> list[Column]:
        return list(map(Column, attributes, self._values[:, : self.row_count], strict=True))


class SparseTableBuilder:
    """Accumulates the nonzero values of rows in coordinate format."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Array, Array, Array]] = []
        self.row_count = 0

    def add_row(self, row: RowValues) -> None:
        self._add_dense_rows(np.asarray(row, np.float64)[None])

    def _add_dense_rows(self, values: Array) -> None:
        row_indices, column_indices = np.divmod(np.flatnonzero(values != 0), values.shape[1])
        self.add_block(
            SparseBlock(
                len(values), row_indices, column_indices, values[row_indices, column_indices]
            )
        )

    def add_block(self, block: Block) -> None:
        if not isinstance(block, SparseBlock):
            return self._add_dense_rows(np.column_stack(block))
        self._blocks.append(
            (block.row_indices + self.row_count, block.column_indices, block.values)
        )
        self.row_count += block.row_count

    def build_columns(self, attributes: Sequence[Attribute]) -> list[Column]:
        from scipy.sparse import csc_array

        row_indices, column_indices, values = map(np.concatenate, zip(*self._blocks, strict=True))
        shape = self.row_count, len(attributes)
        return build_columns_from_sparse(
            attributes, csc_array((values, (row_indices, column_indices)), shape, np.float64)
        )
