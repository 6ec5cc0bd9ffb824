"""The design matrix: a dataset's features imputed, one-hot encoded and scaled."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from matai.base.arrays import Array, Floats, Ints
from matai.base.errors import DataError
from matai.columns.schema import Schema
from matai.columns.sparse import MAX_DENSE_SIZE, MAX_SPARSE_DENSITY
from matai.components.record import Record, require, require_array
from matai.data.dataset import Dataset
from matai.linear.column_types import NUMERIC_CODE, Scaling
from matai.preprocessing.encoding import find_indicator_columns
from matai.preprocessing.scaling import MAX_SCALED_VALUE, scale_in_place

if TYPE_CHECKING:
    from matai.linear.kernels.columns import ColumnFit
    from matai.linear.kernels.encoding import Encoder

__all__ = [
    "MAX_SCALED_VALUE",
    "Design",
    "build_encoder",
    "prepare_encoding",
]


class Design(Record):
    """A column for each non-constant numeric feature, then one for each observed category.

    A feature with two categories has a column only for the second. A column holds
    `(value - centre) / scale`, where a category's value is its 0 or 1 indicator.
    """

    stored_name = "Design"
    stored_field_names: ClassVar = {
        "feature_indices": "feature",
        "category_codes": "code",
        "centres": "centre",
        "scales": "spread",
        "fill_values": "fill",
        "lower_bounds": "lowest",
        "upper_bounds": "highest",
    }

    # By column: its feature, and its category's code or `NUMERIC_CODE`.
    feature_indices: Ints
    category_codes: Ints
    centres: Floats
    scales: Floats
    # By feature: the mean or mode, which replaces a missing value.
    fill_values: Floats
    # By feature: values outside the training range, which replace negative and positive infinity.
    lower_bounds: Floats
    upper_bounds: Floats
    # A large matrix that is mostly zeros is sparse. Only its columns that are at least half
    # nonzero are centred.
    is_sparse: bool

    @staticmethod
    def of(data: Dataset, scale: Scaling = "deviation") -> Design:
        """Return the design fitted to `data`.

        With `scale="deviation"`, every column is standardised. With "numbers", only the numeric
        ones are, and with "range" those are min-max scaled.
        """
        from matai.linear.column_statistics import compute_column_statistics

        statistics = compute_column_statistics(data, scale)
        column_count = statistics.column_count
        centres = statistics.centres[:column_count]
        densities = statistics.densities[:column_count]
        is_large = len(data) * column_count > MAX_DENSE_SIZE
        is_sparse = is_large and bool(densities.mean() < MAX_SPARSE_DENSITY)
        return Design(
            feature_indices=statistics.feature_indices[:column_count],
            category_codes=statistics.category_codes[:column_count],
            centres=np.where(densities < 0.5, 0, centres) if is_sparse else centres,
            scales=statistics.scales[:column_count],
            fill_values=statistics.fill_values,
            lower_bounds=statistics.lower_bounds,
            upper_bounds=statistics.upper_bounds,
            is_sparse=is_sparse,
        )

    def __len__(self) -> int:
        return len(self.feature_indices)

    def select_columns(self, columns: Array) -> Design:
        """Return the dense design of `columns`, which are column indices in ascending order."""
        return replace(
            self,
            feature_indices=self.feature_indices[columns],
            category_codes=self.category_codes[columns],
            centres=self.centres[columns],
            scales=self.scales[columns],
            is_sparse=False,
        )

    def matrix(self, data: Dataset) -> Any:
        """Return `data` as `[row, column]`: an array or, if `is_sparse`, a SciPy `csr_array`."""
        return self._build_sparse_matrix(data) if self.is_sparse else self._build_dense_matrix(data)

    def _replace_non_finite(self, values: Floats, features: Array) -> Floats:
        if np.isfinite(values).all():
            return values
        bounds = np.where(values > 0, self.upper_bounds[features], self.lower_bounds[features])
        bounded = np.where(np.isinf(values), bounds, values)
        return np.where(np.isnan(values), self.fill_values[features], bounded)

    def _build_dense_matrix(self, data: Dataset) -> Floats:
        from matai.linear.kernels.encoding import encode_columns

        encoder, table = prepare_encoding(self, data)
        columns = np.empty((len(self), len(data)))
        encode_columns(encoder, table, len(data), columns)
        return columns.T

    def _build_sparse_matrix(self, data: Dataset) -> Any:
        from scipy.sparse import coo_array

        # In these columns, an implicit zero of `data` does not become zero.
        is_dense = (self.centres != 0) | (self.category_codes == 0)
        dense_columns = np.flatnonzero(is_dense)
        sparse_columns = np.flatnonzero(~is_dense)
        dense = coo_array(self.select_columns(dense_columns)._build_dense_matrix(data))

        entries = data.sparse.tocoo()
        values = self._replace_non_finite(entries.data, entries.col)
        is_nominal = data.schema.nominal_mask[entries.col]
        # Each feature has one code for a numeric value, and then one for each category.
        offsets = np.cumsum([0, *(len(feature.labels) + 1 for feature in data.features)])
        column_codes = offsets[self.feature_indices] + self.category_codes + 1
        indices = find_indicator_columns(
            offsets[entries.col] + np.where(is_nominal, values + 1, 0).astype(np.intp),
            column_codes[sparse_columns],
            offsets[-1],
        )
        has_column = indices >= 0
        columns = sparse_columns[indices[has_column]]
        del indices
        values = np.where(is_nominal, 1.0, values)[has_column]
        scale_in_place(values, 0.0, self.scales[columns])

        rows = np.append(dense.row, entries.row[has_column]).astype(np.int32)
        columns = np.append(dense_columns[dense.col], columns).astype(np.int32)
        shape = len(data), len(self)
        return coo_array((np.append(dense.data, values), (rows, columns)), shape).tocsr()

    def get_column_names(self, schema: Schema) -> list[str]:
        """Return each column's name in `schema`: `feature`, or `feature=category`."""
        features = (schema.features[index] for index in self.feature_indices)
        return [
            feature.name if code == NUMERIC_CODE else f"{feature.name}={feature.labels[code]}"
            for feature, code in zip(features, self.category_codes, strict=True)
        ]

    def check(self, schema: Schema) -> None:
        feature_count = len(schema.features)
        for names, dtype, length in (
            (("feature_indices", "category_codes"), np.int32, len(self)),
            (("centres", "scales"), np.float64, len(self)),
            (("fill_values", "lower_bounds", "upper_bounds"), np.float64, feature_count),
        ):
            for name in names:
                require_array(getattr(self, name), dtype, (length,), name)
        features = self.feature_indices
        is_valid = (features >= 0) & (features < feature_count)
        require(is_valid.all(), "a feature index is out of range")
        category_counts = np.array([len(feature.labels) for feature in schema.features])[features]
        is_valid = (self.category_codes >= NUMERIC_CODE) & (self.category_codes < category_counts)
        require(is_valid.all(), "a category code is out of range")


def build_encoder(design: Design | ColumnFit, source_indices: Ints) -> Encoder:
    """Return a kernel's view of `design`, whose columns read the features at `source_indices`."""
    from matai.linear.kernels.encoding import Encoder

    return Encoder(
        feature_indices=design.feature_indices,
        category_codes=design.category_codes,
        centres=design.centres,
        scales=design.scales,
        fill_values=design.fill_values,
        lower_bounds=design.lower_bounds,
        upper_bounds=design.upper_bounds,
        source_indices=source_indices,
        column_count=len(source_indices),
        max_scaled_value=MAX_SCALED_VALUE,
    )


def prepare_encoding(design: Design, data: Dataset) -> tuple[Encoder, Floats]:
    """Return the encoder of `design`, and the dense table `[feature, row]` of `data` for it."""
    if len(data.features) != len(design.fill_values):
        raise DataError(
            f"The design has {len(design.fill_values)} features, "
            f"and `data` has {len(data.features)}."
        )
    source_indices = design.feature_indices
    if data.is_sparse:
        features, inverse = np.unique(source_indices, return_inverse=True)
        source_indices = inverse.astype(np.int32)
        data = data.with_features(features)
    return build_encoder(design, source_indices), np.ascontiguousarray(data.X.T)
