"""Imputing missing values and encoding categories as numbers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

import matai
from matai import Attribute, Floats
from matai.helpers.arrays import Array
from matai.helpers.formatting import format_count, format_names
from matai.helpers.preprocessing import (
    adopt_columns,
    compute_mean_or_mode,
    find_indicator_columns,
    gather_columns,
    iter_finite_values,
    iter_stored_columns,
    make_unique_names,
)
from matai_filters.blocks import compute_block_means, iter_category_counts, iter_column_blocks

# A larger matrix of indicators is sparse.
MAX_DENSE_VALUES = 2_000_000
# In a table with more categorical values than this, a first category that covers more than this
# fraction of the weight gets no column, because that column would be dense.
DROP_FIRST_MIN_VALUES = 2_000_000
DROP_FIRST_MIN_FRACTION = 0.9
# With more categories than this, a missing value is one more category, not NaN in every indicator.
MAX_NAN_INDICATORS = 100
# The code of that category. It sorts after every real code.
MISSING_CODE = 2.0**31


def _fill_missing(fill_value: float, values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, fill_value)


class ImputeTransform(matai.Transform):
    stored_name = "Filling"
    stored_field_names: ClassVar = {"fill_values": "values"}

    fill_values: Floats

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        if data.is_sparse:
            return self._apply_sparse(data)
        is_finite = np.isfinite(data.X.T)
        if np.count_nonzero(is_finite) == is_finite.size:
            return data
        (indices,) = (~is_finite.all(axis=1)).nonzero()
        features = [_ensure_category(data.features[index]) for index in indices.tolist()]
        fill_values = self.fill_values[indices]
        values = data.X.T[indices]
        np.copyto(values, fill_values[:, None], where=~is_finite[indices])
        has_valid_codes = all(
            not feature.has_labels or (value.is_integer() and 0 <= value < len(feature.labels))
            for feature, value in zip(features, fill_values.tolist(), strict=True)
        )
        if not has_valid_codes:
            raise matai.DataError(
                f"The filter impute was fitted to other categories than those of {data.name}."
            )
        return adopt_columns(data, features, values)

    def _apply_sparse(self, data: matai.Dataset) -> matai.Dataset:
        matrix = data.sparse
        incomplete_indices = np.unique(matrix.indices[~np.isfinite(matrix.data)])
        columns = {}
        for index in incomplete_indices:
            feature = _ensure_category(data.features[index])
            columns[feature] = partial(_fill_missing, float(self.fill_values[index]))
        return data.with_columns(columns) if columns else data

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        columns = zip(cells.items(), self.fill_values.tolist(), strict=True)
        return {
            name: query.define(query.replace_non_finite(expression, fill, fill, fill))
            for (name, expression), fill in columns
        }

    def describe(self) -> str:
        return "gaps take the training rows' mean, or commonest label"


def _ensure_category(feature: Attribute) -> Attribute:
    """Give a categorical feature that has no categories the placeholder "?"."""
    return replace(feature, labels=("?",)) if feature.has_labels and not feature.labels else feature


class Impute(matai.Filter):
    """Replaces missing values by the mean or mode.

    Infinity counts as missing. It is Weka's ReplaceMissingValues.
    """

    name = "impute"
    known_as = ("ReplaceMissingValues",)
    default_for = ("missing",)
    supervised = False

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform:
        if data.is_sparse:
            columns = iter_finite_values(data)
            fill_values = np.array([compute_mean_or_mode(*column) for column in columns])
            return ImputeTransform(fill_values=fill_values)
        fill_values = np.zeros(len(data.features))
        is_weighted = np.count_nonzero(data.weights != 1)
        for index, counts in iter_category_counts(data, data.weights if is_weighted else None):
            fill_values[index] = counts.argmax() if len(counts) else 0
        for indices, block in iter_column_blocks(data, ~data.schema.nominal_mask):
            means = compute_block_means(block, data.weights)
            for index in (~np.isfinite(means)).nonzero()[0].tolist():
                is_finite = np.isfinite(block[index])
                means[index] = compute_mean_or_mode(
                    data.features[indices[index]], block[index][is_finite], data.weights[is_finite]
                )
            fill_values[indices] = means
        return ImputeTransform(fill_values=fill_values)


class OneHotTransform(matai.Transform):
    stored_name = "Indicators"
    stored_field_names: ClassVar = {"category_codes": "codes", "output_names": "names"}

    # By feature: the sorted codes of the categories that have a column.
    category_codes: dict[str, Array]
    output_names: tuple[str, ...]
    # The features whose missing values are encoded as `MISSING_CODE`.
    missing_as_category: tuple[str, ...] = ()

    @cached_property
    def _indicator_sources(self) -> tuple[Array, Floats]:
        """By output column: its feature's index in `category_codes`, and its category's code."""
        codes = list(self.category_codes.values())
        return np.arange(len(codes)).repeat(list(map(len, codes))), np.concatenate(codes)

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        others = data.ignoring(self.category_codes)
        if len(data) * len(self.output_names) <= MAX_DENSE_VALUES:
            return adopt_columns(others, self.output_names, self._build_dense_indicators(data))
        return others.with_matrix(self.output_names, self._build_sparse_indicators(data))

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        cells = cells | {
            name: f"COALESCE({cells[name]}, {MISSING_CODE:.0f})"
            for name in self.missing_as_category
        }
        indicators = (
            query.define(f"CAST({cells[name]} = {code:.0f} AS INTEGER)")
            for name, codes in self.category_codes.items()
            for code in codes
        )
        unchanged = {
            name: expression
            for name, expression in cells.items()
            if name not in self.category_codes
        }
        return unchanged | dict(zip(self.output_names, indicators, strict=True))

    def _build_dense_indicators(self, data: matai.Dataset) -> Floats:
        """Return the indicators as `[output column, row]`."""
        names = list(self.category_codes)
        values = gather_columns(data, names)
        for index in map(names.index, self.missing_as_category):
            values[index] = _fill_missing(MISSING_CODE, values[index])
        source_indices, codes = self._indicator_sources
        indicators: Floats = values[source_indices]
        np.equal(indicators, codes[:, None], out=indicators)
        is_missing = np.isnan(values)
        if np.count_nonzero(is_missing):
            np.putmask(indicators, is_missing[source_indices], np.nan)
        return indicators

    def _build_sparse_indicators(self, data: matai.Dataset) -> Any:
        from scipy.sparse import coo_array

        all_rows = np.arange(len(data))
        column_count = 0
        entries = []
        for feature, stored_rows, values in iter_stored_columns(data):
            codes = self.category_codes.get(feature.name, np.empty(0))
            if not len(codes):
                continue
            rows = all_rows[stored_rows]
            if codes[0] == 0:
                # The first category has a column, so the implicit zeros are needed too.
                rows = all_rows
                values = data.column(feature.name)
            # `fmin` maps both NaN and `MISSING_CODE` to the code after the last category's.
            category_count = len(feature.labels)
            indices = find_indicator_columns(
                np.fmin(values, category_count).astype(np.intp),
                np.fmin(codes, category_count).astype(np.intp),
                category_count + 1,
            )
            has_column = indices >= 0
            columns = column_count + indices[has_column]
            entries.append((np.ones(len(columns)), rows[has_column], columns))
            missing_rows = rows[np.isnan(values)]
            if len(missing_rows) and feature.name not in self.missing_as_category:
                columns = np.tile(column_count + np.arange(len(codes)), len(missing_rows))
                rows = missing_rows.repeat(len(codes))
                entries.append((np.full(len(columns), np.nan), rows, columns))
            column_count += len(codes)
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return coo_array((values, (rows, columns)), shape=(len(data), column_count))

    def describe(self) -> str:
        columns = format_count(len(self.output_names), "column")
        return f"{columns} for the labels of {format_names(self.category_codes)}"


class OneHot(matai.Filter):
    """Gives each category in the training rows an indicator column of 0 and 1.

    A missing value stays missing, except in a column of over 100 categories: there it is 0 in every
    indicator, and has an indicator of its own if it occurs in training. In a table of over two
    million categorical values, a first category that covers over 90% of the rows gets no column.
    Weka's NominalToBinary gives a binary feature one column, not two.
    """

    name = "one_hot"
    known_as = ("NominalToBinary",)
    default_for = ("nominal",)
    supervised = False

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        if not data.schema.nominal_mask.any():
            return None
        category_codes = {}
        names = []
        wide_names = []
        for feature, codes in _iter_indicator_codes(data):
            names += [f"{feature.name}={feature.labels[code]}" for code in codes.tolist()]
            category_codes[feature.name] = codes.astype(np.float64)
            if len(codes) > MAX_NAN_INDICATORS:
                wide_names.append(feature.name)
                if np.isnan(data.column(feature.name)).any():
                    names.append(f"{feature.name}=?")
                    category_codes[feature.name] = np.append(codes, MISSING_CODE)
        return OneHotTransform(
            category_codes=category_codes,
            output_names=make_unique_names(names, data),
            missing_as_category=tuple(wide_names),
        )


def _iter_indicator_codes(data: matai.Dataset) -> Iterator[tuple[Attribute, Array]]:
    """Yield each nominal feature, and the ascending integer codes that get an indicator."""
    is_large = len(data) * np.count_nonzero(data.schema.nominal_mask) > DROP_FIRST_MIN_VALUES
    if not (is_large or data.is_sparse):
        for index, counts in iter_category_counts(data):
            yield data.features[index], counts.nonzero()[0]
        return
    for feature, values, weights in iter_finite_values(data):
        if not feature.has_labels:
            continue
        codes = np.unique(values).astype(np.intp)
        if is_large and weights[values == 0].sum() > DROP_FIRST_MIN_FRACTION * weights.sum():
            codes = codes[1:]
        yield feature, codes


class OrdinalTransform(matai.Transform):
    stored_name = "Ranks"
    stored_field_names: ClassVar = {"categories": "orders"}

    categories: dict[str, tuple[str, ...]]

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        return data.with_columns({name: data.column(name) + 1 for name in self.categories})

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        return cells | {name: f"({cells[name]} + 1)" for name in self.categories}

    def get_column_note(self) -> str:
        return f"{self.describe()}."

    def describe(self) -> str:
        descriptions = []
        for name, categories in self.categories.items():
            ranks = (f"{rank} for {category}" for rank, category in enumerate(categories, 1))
            descriptions.append(f"{name} is {', '.join(ranks)}")
        return "; ".join(descriptions)


class Ordinal(matai.Filter):
    """Encodes the categories of each ordinal column as their ranks, from 1.

    It is applied automatically, before other filters, if a dataset's `types` has an ordinal column.
    """

    name = "ordinal"
    default_for = ("ordinal",)
    supervised = False
    refit_in_inner_folds = False

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        categories = {
            feature.name: feature.labels for feature in data.features if feature.is_ordinal
        }
        return OrdinalTransform(categories=categories) if categories else None


FILTERS = [Impute, OneHot, Ordinal]
