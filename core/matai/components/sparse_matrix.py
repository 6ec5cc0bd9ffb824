"""A sparse matrix that a model file can hold."""

from typing import Any

import numpy as np

from matai.base.arrays import Floats, Ints, Longs
from matai.columns.schema import Schema
from matai.components.record import Record, require, require_array


class SparseMatrix(Record):
    """Compressed sparse rows (CSR). Column indices ascend within each row."""

    stored_name = "SparseMatrix"

    values: Floats
    column_indices: Ints
    row_offsets: Longs
    column_count: int

    @staticmethod
    def from_scipy(matrix: Any) -> SparseMatrix:
        """Convert a SciPy sparse array, whose buffers the result may share."""
        csr = matrix.tocsr()
        csr.sum_duplicates()
        return SparseMatrix(
            values=np.asarray(csr.data, np.float64),
            column_indices=np.asarray(csr.indices, np.int32),
            row_offsets=np.asarray(csr.indptr, np.int64),
            column_count=int(csr.shape[1]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_offsets) - 1, self.column_count

    def to_scipy(self) -> Any:
        """Return a `csr_array` that shares `values`."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.column_indices, self.row_offsets), self.shape)

    def find_column_ranges(self) -> Floats:
        """Return the columns' finite minima and maxima, counting zeros. NaN means no such value."""
        counts = np.bincount(self.column_indices, minlength=self.column_count)
        extremes = np.tile(np.where(counts < self.shape[0], 0, np.nan), (2, 1))
        is_finite = np.isfinite(self.values)
        np.fmin.at(extremes[0], self.column_indices[is_finite], self.values[is_finite])
        np.fmax.at(extremes[1], self.column_indices[is_finite], self.values[is_finite])
        return extremes

    def check(self, schema: Schema) -> None:
        value_count = np.size(self.values)
        offsets = self.row_offsets
        indices = self.column_indices
        require_array(self.values, np.float64, (value_count,), "values")
        require_array(indices, np.int32, (value_count,), "column_indices")
        require_array(offsets, np.int64, (max(np.size(offsets), 1),), "row_offsets")
        require(type(self.column_count) is int, "column_count is not an integer")
        in_range = ((offsets >= 0) & (offsets <= value_count)).all()
        require(
            in_range and offsets[0] == 0 and offsets[-1] == value_count,
            "row_offsets is out of range",
        )
        require((np.diff(offsets) >= 0).all(), "row_offsets is not sorted")
        require(
            ((indices >= 0) & (indices < self.column_count)).all(), "a column index is out of range"
        )
        require(self.to_scipy().has_canonical_format, "column_indices is not sorted")
