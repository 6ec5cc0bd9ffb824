"""Standardisation, min-max scaling and principal component analysis."""

import math
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

import matai
from matai import Floats
from matai.helpers.formatting import format_count, quote_text
from matai.helpers.preprocessing import (
    adopt_columns,
    compute_weighted_mean,
    compute_weighted_std,
    find_binary_scale,
    gather_columns,
    is_constant_range,
    iter_finite_values,
    make_unique_names,
    scale_in_place,
)
from matai_filters.blocks import compute_block_means, compute_block_stds, iter_column_blocks

# Centring makes a sparse table dense, so one with more values than this is not centred.
MAX_CENTRED_VALUES = 50_000_000
# pca holds about five dense copies of the table, and its time is cubic in the smaller dimension.
MAX_PCA_DIMENSION = 5000
MAX_PCA_SPARSE_VALUES = 60_000_000
# Projections of values up to this magnitude cannot overflow.
MAX_PCA_MAGNITUDE = 1e300
# pca rounds each component to about this fraction of its standard deviation.
PCA_RELATIVE_RESOLUTION = 1e-10
# Adding and then subtracting this multiple of a power of two rounds a float64 to that power.
# Unlike a rounding function, it gives the same result in NumPy, SQL and exported Python.
ROUNDING_FACTOR = 1.5 * 2**52
# `is_constant_range` is false for any range above this fraction of its values' magnitude.
MAX_CONSTANT_RANGE = 1e-4
# Sums and differences of values up to this magnitude cannot overflow.
MAX_BLOCK_MAGNITUDE = 1e300
MAX_PRINTED_COLUMNS = 3
MAX_PRINTED_COMPONENTS = 20
MAX_PRINTED_LOADINGS = 4


def _scale_values(centre: float, scale: float, tolerance: float, values: Floats) -> Floats:
    # A new row far outside the training range becomes infinite, which every learner accepts.
    return scale_in_place(values.copy(), centre, scale, tolerances=tolerance or None, limit=None)


def _require_finite_range(filter_name: str, column_name: str, low: float, high: float) -> None:
    if math.isinf(float(high) - float(low)):
        raise matai.DataError(
            f"The filter {filter_name} cannot scale column {quote_text(column_name)}: its range, "
            f"from {low:.4g} to {high:.4g}, overflows float64. Divide the column by a constant, or "
            "list its placeholder values under `missing`."
        )


class ScalingTransform(matai.Transform):
    stored_name = "Scaling"
    stored_field_names: ClassVar = {"scales": "spreads"}

    names: tuple[str, ...]
    centres: Floats
    scales: Floats
    # By column: a deviation from the centre up to this size is rounding error, and becomes 0.
    # Otherwise a later step would rescale that error into a feature.
    tolerances: Floats | None = None

    def _get_tolerances(self) -> Floats:
        return np.zeros(len(self.names)) if self.tolerances is None else self.tolerances

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        if not data.is_sparse:
            values = gather_columns(data, self.names)
            tolerances = self.tolerances
            scale_in_place(values.T, self.centres, self.scales, tolerances=tolerances, limit=None)
            return adopt_columns(data, self.names, values)
        columns = zip(self.names, self.centres, self.scales, self._get_tolerances(), strict=True)
        return data.with_columns(
            {name: partial(_scale_values, *parameters) for name, *parameters in columns}
        )

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        result = dict(cells)
        for name, centre, scale, tolerance in zip(
            self.names, self.centres, self.scales, self._get_tolerances(), strict=True
        ):
            deviation = f"({cells[name]} - {query.format_number(centre)})"
            scaled = f"{deviation} / {query.format_number(scale)}"
            if tolerance:
                is_rounding = f"ABS{deviation} <= {query.format_number(tolerance)}"
                scaled = f"CASE WHEN {is_rounding} THEN 0e0 ELSE {scaled} END"
            result[name] = query.define(scaled)
        return result

    def describe(self) -> str:
        columns = zip(self.names[:MAX_PRINTED_COLUMNS], self.centres, self.scales, strict=False)
        parts = [f"({name} - {centre:.4g}) / {scale:.4g}" for name, centre, scale in columns]
        if len(self.names) > MAX_PRINTED_COLUMNS:
            parts.append(f"and {len(self.names) - MAX_PRINTED_COLUMNS:,} more")
        return ", ".join(parts)


class _Scaler(matai.Filter):
    supervised = False

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True

    def compute_offset_and_scale(self, values: Floats, weights: Floats) -> tuple[float, float]:
        """Return the offset and the scale of a column's finite `values` with row `weights`."""
        raise NotImplementedError

    def compute_block_parameters(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return `compute_offset_and_scale` of each row of `values`, as two arrays."""
        offsets, scales = np.transpose(
            [self.compute_offset_and_scale(column, weights) for column in values]
        )
        return offsets, scales

    def _fit_dense(self, data: matai.Dataset, parameters: Floats) -> None:
        for indices, block in iter_column_blocks(data, ~data.schema.nominal_mask):
            # These are NaN for a column with a missing value.
            lows = block.min(axis=1).clip(-MAX_BLOCK_MAGNITUDE, MAX_BLOCK_MAGNITUDE)
            highs = block.max(axis=1).clip(-MAX_BLOCK_MAGNITUDE, MAX_BLOCK_MAGNITUDE)
            is_regular = (highs - lows >= MAX_CONSTANT_RANGE * np.abs(highs)) | (lows == highs)
            is_regular &= np.maximum(-lows, highs) < MAX_BLOCK_MAGNITUDE
            if np.count_nonzero(is_regular):
                parameters[:2, indices[is_regular]] = self.compute_block_parameters(
                    block[is_regular], data.weights
                )
            for index in indices[~is_regular].tolist():
                values = data.X[:, index]
                is_finite = np.isfinite(values)
                parameters[:, index] = self._fit_column(
                    data.features[index], values[is_finite], data.weights[is_finite]
                )

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        # By feature: the centre, scale and tolerance. The centre is NaN if it is not scaled.
        parameters = np.zeros((3, len(data.features)))
        parameters[0] = np.nan
        if data.is_sparse:
            for index, (feature, values, weights) in enumerate(iter_finite_values(data)):
                if not feature.has_labels:
                    parameters[:, index] = self._fit_column(feature, values, weights)
        else:
            self._fit_dense(data, parameters)
        (indices,) = (~np.isnan(parameters[0])).nonzero()
        if not len(indices):
            return None
        centres, scales, tolerances = parameters.take(indices, axis=1)
        if data.is_sparse and len(data) * len(indices) > MAX_CENTRED_VALUES:
            centres[:] = 0
        return ScalingTransform(
            names=tuple([data.features[index].name for index in indices.tolist()]),
            centres=centres,
            scales=np.where(scales, scales, 1),
            tolerances=tolerances if tolerances.any() else None,
        )

    def _fit_column(
        self, feature: matai.Attribute, values: Floats, weights: Floats
    ) -> tuple[float, float, float]:
        """Return the column's centre, scale and rounding tolerance, or NaN if it has no values."""
        if not len(values):
            return math.nan, math.nan, math.nan
        low = float(values.min())
        high = float(values.max())
        _require_finite_range(self.name, feature.name, low, high)
        tolerance = 0.0
        # The first test is a cheap prefilter for tables of many columns.
        if high - low < MAX_CONSTANT_RANGE * abs(high) and is_constant_range(low, high):
            tolerance = high - low
            values = np.full(len(values), low)
        centre, scale = self.compute_offset_and_scale(values, weights)
        return centre, scale, tolerance


class Standardize(_Scaler):
    """Gives each numeric column a mean of 0 and a standard deviation of 1.

    A sparse table of over 50 million values is not centred, so that it stays sparse. The variance
    divides by n, as scikit-learn's does, whereas Weka's Standardize divides by n - 1.
    """

    name = "standardize"

    keep_zeros: bool = matai.param(
        False, "Instead, divide a non-negative column by the mean of its positive values."
    )

    def compute_offset_and_scale(self, values: Floats, weights: Floats) -> tuple[float, float]:
        if self.keep_zeros and values.min() >= 0:
            # Standardising would make a rare word's count dominate all the others in its row.
            is_positive = values > 0
            if not is_positive.any():
                return 0, 1
            unit = find_binary_scale(values.max())
            return 0, unit * np.average(values[is_positive] / unit, weights=weights[is_positive])
        mean = compute_weighted_mean(values, weights)
        return mean, compute_weighted_std(values, weights, mean)

    def compute_block_parameters(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        if self.keep_zeros:
            return super().compute_block_parameters(values, weights)
        means = compute_block_means(values, weights)
        return means, compute_block_stds(values, weights, means)


class Normalize(_Scaler):
    """Min-max scales each numeric column's training range to [0, 1].

    New rows may fall outside it. It is Weka's Normalize.
    """

    name = "normalize"

    def compute_offset_and_scale(self, values: Floats, weights: Floats) -> tuple[float, float]:
        return values.min(), np.ptp(values)

    def compute_block_parameters(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        lows = values.min(axis=1)
        return lows, values.max(axis=1) - lows


class PcaTransform(matai.Transform):
    stored_name = "Projection"
    stored_field_names: ClassVar = {
        "output_names": "names",
        "input_names": "sources",
        "scales": "spreads",
        "loadings": "axes",
    }

    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    centres: Floats
    scales: Floats
    # `[input column, component]`.
    loadings: Floats
    # By component: the power of two to whose multiples it is rounded. A matrix product's last bits
    # depend on the batch size and the processor, and a tree could otherwise split equal rows.
    # None in older model files, which are not rounded.
    resolutions: Floats | None = None

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        scaled = scale_in_place(
            np.array(data.X), self.centres, self.scales, limit=2 * MAX_PCA_MAGNITUDE
        )
        scores = scaled @ self.loadings
        if self.resolutions is not None:
            shifts = ROUNDING_FACTOR * self.resolutions
            scores += shifts
            scores -= shifts
        return data.with_features([]).with_matrix(self.output_names, scores)

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        scaling = ScalingTransform(names=self.input_names, centres=self.centres, scales=self.scales)
        scaled = scaling.apply_sql(query, cells)
        outputs = {}
        for output_name, loadings in zip(self.output_names, self.loadings.T, strict=True):
            terms = [
                f"{scaled[name]} * {query.format_number(loading)}"
                for name, loading in zip(self.input_names, loadings, strict=True)
            ]
            outputs[output_name] = query.define(query.build_sum(terms))
        if self.resolutions is not None:
            for name, resolution in zip(self.output_names, self.resolutions, strict=True):
                shift = query.format_number(ROUNDING_FACTOR * resolution)
                outputs[name] = query.define(f"({outputs[name]} + {shift}) - {shift}")
        return outputs

    def describe(self) -> str:
        lines = [f"{format_count(len(self.output_names), 'component')}, by their largest loadings"]
        names = self.output_names[:MAX_PRINTED_COMPONENTS]
        for name, loadings in zip(names, self.loadings.T, strict=False):
            # Round, so that floating-point error does not determine the order of equal loadings.
            largest = np.argsort(-np.abs(loadings).round(9), kind="stable")[:MAX_PRINTED_LOADINGS]
            terms = [f"{loadings[index]:+.2f} {self.input_names[index]}" for index in largest]
            if len(loadings) > MAX_PRINTED_LOADINGS:
                terms.append("…")
            lines.append(f"    {name} = {' '.join(terms)}")
        return "\n".join(lines)


class Pca(matai.Filter):
    """Replaces the columns by their leading principal components.

    Pearson (1901). Like Weka's PrincipalComponents, it standardises first. It refuses a table with
    over 5,000 rows and over 5,000 columns, or a sparse one of over 60 million values with zeros.
    """

    name = "pca"
    known_as = ("PrincipalComponents",)
    capabilities = replace(matai.ANY_DATA, nominal=False, missing=False)
    supervised = False

    variance: float = matai.param(0.95, "The fraction of the variance to keep.", gt=0, le=1)
    standardize: bool = matai.param(True, "If false, columns with larger variances dominate.")

    def _check_size(self, data: matai.Dataset) -> None:
        row_count = len(data)
        column_count = len(data.features)
        if min(row_count, column_count) > MAX_PCA_DIMENSION:
            limit = f"{MAX_PCA_DIMENSION:,} for the smaller of the two"
        elif data.is_sparse and row_count * column_count > MAX_PCA_SPARSE_VALUES:
            limit = f"{MAX_PCA_SPARSE_VALUES:,} values, zeros included, for a sparse table"
        else:
            return
        raise matai.DataError(
            f"The filter pca got {row_count:,} rows by {column_count:,} columns, counting one for "
            f"each category, which exceeds its limit of {limit}. Put the select filter before "
            "pca, or ignore the columns that have many categories."
        )

    def _check_range(self, name: str, low: float, high: float) -> None:
        _require_finite_range(self.name, name, low, high)
        if not self.standardize and high - low > MAX_PCA_MAGNITUDE:
            raise matai.DataError(
                f"The filter pca cannot project column {quote_text(name)}: its range exceeds "
                f"{MAX_PCA_MAGNITUDE:g}. Set standardize=true, or divide the column by a constant."
            )

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        if not data.features:
            return None
        self._check_size(data)
        lows = data.X.min(axis=0)
        highs = data.X.max(axis=0)
        for name, low, high in zip(data.schema.names, lows.tolist(), highs.tolist(), strict=True):
            self._check_range(name, low, high)
        is_constant = is_constant_range(lows, highs)
        fractions = data.weights / data.weights.sum()
        centres = data.X[0] + fractions @ (data.X - data.X[0])
        values = data.X - centres
        values[:, is_constant] = 0
        values *= np.sqrt(fractions)[:, None]
        # In these units, squares neither overflow nor underflow.
        ranges = np.where(is_constant, 0, highs - lows)
        units = find_binary_scale(ranges if self.standardize else ranges.max())
        values /= units
        scales = np.ones(len(centres))
        if self.standardize:
            norms = np.linalg.norm(values, axis=0)
            values /= np.where(norms, norms, 1)
            scales = np.where(norms * units, norms * units, 1)
        _, singular_values, axes = np.linalg.svd(values, full_matrices=False)
        cumulative_variances = np.cumsum(singular_values**2)
        required_variance = cumulative_variances[-1] * (self.variance - 1e-12)
        component_count = 1 + cumulative_variances.searchsorted(required_variance)
        axes = axes[:component_count]
        axes[:, is_constant] = 0
        # An axis's sign is arbitrary, so make its largest loading positive.
        largest = np.abs(axes).round(9).argmax(axis=1)
        axes *= np.sign(axes[range(len(axes)), largest])[:, None]
        stds = singular_values[: len(axes)] * (1 if self.standardize else units)
        resolutions = np.maximum(PCA_RELATIVE_RESOLUTION * stds, math.ulp(0))
        names = make_unique_names((f"pc{index + 1}" for index in range(len(axes))), data)
        return PcaTransform(
            output_names=names,
            input_names=tuple(data.schema.names),
            centres=centres,
            scales=scales,
            loadings=axes.T.copy(),
            resolutions=find_binary_scale(resolutions),
        )


FILTERS = [Standardize, Normalize, Pca]
