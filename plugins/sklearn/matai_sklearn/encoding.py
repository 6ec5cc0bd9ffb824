"""Encoding a dataset's features as the matrix that an estimator is fitted to."""

from collections.abc import Iterator, Sequence
from typing import Any

import matai
from matai.helpers.components import fit_filters
from matai_sklearn.column_references import ColumnReferences
from matai_sklearn.inspection import starts_with_encoder
from matai_sklearn.matrices import MatrixFormat, choose_format


class Encoding(matai.Record):
    stored_name = "Encoding"

    # Categorical features that the estimator receives as integer codes.
    coded_names: tuple[str, ...]
    # The one-hot encoding of the other categorical features.
    one_hot: matai.Transform
    matrix_format: MatrixFormat

    def iterate_batches(self, data: matai.Dataset) -> Iterator[Any]:
        encoded = self.one_hot.apply(_convert_to_codes(data, self.coded_names))
        return self.matrix_format.iterate_batches(encoded)


def fit_encoding(
    estimator: Any,
    references: ColumnReferences,
    one_hot: matai.Filter,
    data: matai.Dataset,
    seed: int,
) -> tuple[Encoding, Any]:
    """Return the encoding and the training matrix, and set `estimator`'s column parameters."""
    encodes_all = starts_with_encoder(estimator)
    coded_names = tuple(
        feature.name
        for feature in data.features
        if feature.has_labels and (encodes_all or feature.name in references.categorical_names)
    )
    transform, encoded = fit_filters([one_hot], _convert_to_codes(data, coded_names), seed)
    matrix_format = choose_format(estimator, encoded, references.assign_indices(encoded))
    encoding = Encoding(coded_names=coded_names, one_hot=transform, matrix_format=matrix_format)
    return encoding, matrix_format.build_matrix(encoded)


def _convert_to_codes(data: matai.Dataset, names: Sequence[str]) -> matai.Dataset:
    return data.with_columns({name: data.column(name) for name in names}) if names else data
