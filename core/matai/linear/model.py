"""A fitted linear model, printed in the features' original units."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.tables import format_text_table
from matai.base.text import escape_control_characters
from matai.columns.schema import Schema
from matai.components.model import normalize_importances
from matai.components.record import require, require_array
from matai.data.dataset import Dataset
from matai.export.query import Query
from matai.linear.additive import AdditiveScoreModel
from matai.linear.column_types import NUMERIC_CODE
from matai.linear.design import MAX_SCALED_VALUE, Design, prepare_encoding

# With more coefficients than this, BLAS computes the raw scores faster than a kernel.
MAX_KERNEL_COEFFICIENTS = 20_000
MAX_PRINTED_FEATURES = 100
MAX_PRINTED_CATEGORIES = 30
MILLISECONDS_PER_DAY = 86_400_000


class Term(NamedTuple):
    """A feature's effect on each raw score.

    For a numeric feature, `coefficients` apply to the scaled design column `column_index`. For a
    categorical one they have a row for each category, and `column_index` is `NUMERIC_CODE`.
    """

    feature_index: int
    column_index: int
    coefficients: Floats


class LinearModel(AdditiveScoreModel):
    """A model whose raw scores are `design.matrix(rows) @ coefficients + intercepts`."""

    stored_name = "LinearModel"
    stored_field_names: ClassVar = {"reference_class": "reference"}

    design: Design
    coefficients: Floats
    intercepts: Floats
    # The class against which the other classes' coefficients are printed.
    reference_class: int = 0
    # The weighted mean of each design column over the training rows. None is taken for zeros.
    column_means: Floats | None = None

    def with_column_means(self, matrix: Any, weights: Floats) -> Self:
        """Return a copy whose contributions are centred on the training rows' design `matrix`."""
        column_means = np.asarray(matrix.T @ (weights / weights.sum()), np.float64)
        return replace(self, column_means=column_means)

    def compute_raw_scores(self, data: Dataset) -> Floats:
        output_count = len(self.intercepts)
        # The kernel does not check shapes, and a plugin may build a model with any.
        is_matrix = self.coefficients.shape == (len(self.design), output_count)
        if data.is_sparse or not is_matrix or self.coefficients.size > MAX_KERNEL_COEFFICIENTS:
            return np.asarray(self.design.matrix(data) @ self.coefficients + self.intercepts)
        from matai.linear.kernels.encoding import score_rows

        row_count = len(data)
        encoder, table = prepare_encoding(self.design, data)
        raw_scores = np.empty((row_count, output_count))
        score_rows(
            encoder,
            table,
            row_count,
            np.arange(row_count, dtype=np.int32),
            row_count,
            np.ascontiguousarray(self.coefficients, np.float64),
            np.ascontiguousarray(self.intercepts, np.float64),
            output_count,
            raw_scores,
        )
        return raw_scores

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        from scipy.sparse import coo_array

        matrix = coo_array(self.design.matrix(data))
        shape = (len(data), len(data.features) + 1)
        terms = matrix.data * self.coefficients[matrix.col, columns[matrix.row]]
        contributions: Floats = coo_array(
            (terms, (matrix.row, self.design.feature_indices[matrix.col])), shape
        ).toarray()
        contributions[:, -1] = self.intercepts[columns]
        if self.column_means is None:
            return contributions
        for column in np.unique(columns):
            mean_terms = self.column_means * self.coefficients[:, column]
            feature_means = np.bincount(self.design.feature_indices, mean_terms, shape[1])
            offsets = -feature_means.astype(np.float64)
            offsets[-1] = mean_terms.sum()
            contributions[columns == column] += offsets
        return contributions

    def size(self) -> int:
        return int(np.count_nonzero(self.coefficients)) + len(self.intercepts)

    def training_importances(self) -> dict[str, float]:
        squares = (self.coefficients**2).sum(axis=1)
        sums = np.bincount(self.design.feature_indices, squares, len(self.schema.features))
        return normalize_importances(self.schema.names, np.sqrt(sums))

    def iter_terms(self) -> Iterator[Term]:
        """Yield a term for each feature that has a nonzero coefficient, in the features' order."""
        design = self.design
        order = np.argsort(design.feature_indices, kind="stable")
        order = order[self.coefficients[order].any(axis=1)]
        feature_indices, starts = np.unique(design.feature_indices[order], return_index=True)
        column_groups = np.split(order, starts[1:])
        for feature_index, columns in zip(feature_indices.tolist(), column_groups, strict=False):
            if design.category_codes[columns[0]] == NUMERIC_CODE:
                yield Term(feature_index, int(columns[0]), self.coefficients[columns[0]])
                continue
            slopes = self.coefficients[columns] / design.scales[columns, None]
            category_count = len(self.schema.features[feature_index].labels)
            effects = np.zeros((category_count, len(self.intercepts)))
            effects[design.category_codes[columns]] = slopes
            yield Term(feature_index, NUMERIC_CODE, effects - design.centres[columns] @ slopes)

    def compute_unscaled_coefficients(
        self, max_features: int = MAX_PRINTED_FEATURES
    ) -> dict[str, Floats]:
        """Return the intercept, each numeric slope and each category's effect against the mode.

        Each has a value per raw score. Only the `max_features` most important features are listed.
        """
        design = self.design
        intercepts = self.intercepts.copy()
        coefficients = {"(intercept)": intercepts}
        printed_names = set(list(self.training_importances())[:max_features])
        for feature_index, column, effects in self.iter_terms():
            feature = self.schema.features[feature_index]
            if column == NUMERIC_CODE:
                mode = int(design.fill_values[feature_index])
                intercepts += effects[mode]
                entries = self._compute_contrasts(feature_index, effects, mode)
            else:
                slopes = effects / design.scales[column]
                intercepts -= slopes * design.centres[column]
                if feature.kind == "date":
                    entries = {f"{feature.name} (a day)": slopes * MILLISECONDS_PER_DAY}
                else:
                    entries = {feature.name: slopes}
            if feature.name in printed_names:
                coefficients |= entries
        return coefficients

    def _compute_contrasts(
        self, feature_index: int, effects: Floats, mode: int
    ) -> dict[str, Floats]:
        """Return the nonzero differences between the categories' `effects` and that of `mode`."""
        feature = self.schema.features[feature_index]
        codes = np.unique(self.design.category_codes[self.design.feature_indices == feature_index])
        if len(effects) == 2:
            # A binary feature has a design column for its second category only.
            codes = np.union1d(codes, [0])
        contrasts = {}
        for code in codes.astype(int)[:MAX_PRINTED_CATEGORIES]:
            difference = effects[code] - effects[mode]
            if difference.any():
                name = f"{feature.name} = {feature.labels[code]}, not {feature.labels[mode]}"
                contrasts[name] = difference
        return contrasts

    def format_coefficient_tables(self, coefficients: dict[str, Floats]) -> list[str]:
        """Return text tables of `coefficients`, the result of `compute_unscaled_coefficients`."""
        if not self.classes:
            return [_format_table(["Coefficient"], coefficients)]
        reference = self.reference_class
        class_indices = [index for index in range(len(self.classes)) if index != reference]
        log_odds = {}
        for name, values in coefficients.items():
            class_values = np.append(0.0, values) if len(self.classes) == 2 else values
            log_odds[name] = class_values[class_indices] - class_values[reference]
        odds = {name: np.exp(values.clip(-700, 700)) for name, values in log_odds.items()}
        labels = [self.classes[index] for index in class_indices]
        title = escape_control_characters(f"against {self.classes[reference]}")
        if len(class_indices) == 1:
            rows = {name: np.append(values, odds[name]) for name, values in log_odds.items()}
            table = _format_table(["Coefficient", "Odds ratio"], rows)
            return [f"{escape_control_characters(labels[0])} {title}\n{table}"]
        return [
            f"Coefficients, {title}\n{_format_table(labels, log_odds)}",
            f"Odds ratios, {title}\n{_format_table(labels, odds)}",
        ]

    def describe(self) -> str:
        parts = [
            escape_control_characters(f"{self.spec['use']} model for {self.schema.target.name}")
        ]
        if len(self.classes) != 1:
            parts += self.format_coefficient_tables(self.compute_unscaled_coefficients())
        notes = ["A gap counts as the mean, or the commonest label."]
        sizes = np.bincount(self.design.feature_indices, minlength=1)
        if np.count_nonzero(sizes) > MAX_PRINTED_FEATURES or sizes.max() > MAX_PRINTED_CATEGORIES:
            notes.append(
                f"Only {MAX_PRINTED_FEATURES} attributes are shown, and {MAX_PRINTED_CATEGORIES} "
                "labels of each. The python format has them all."
            )
        return "\n\n".join([*parts, "\n".join(notes)])

    def build_sql_raw_scores(self, query: Query, cells: list[str]) -> list[str]:
        design = self.design
        sums = [[query.format_number(intercept)] for intercept in self.intercepts]
        for feature_index, column, coefficients in self.iter_terms():
            value = cells[feature_index]
            fill_value = design.fill_values[feature_index]
            if column == NUMERIC_CODE:
                terms = [
                    query.build_lookup(
                        value, effects, query.format_number(effects[int(fill_value)])
                    )
                    for effects in coefficients.T.tolist()
                ]
            else:
                lower_bound = design.lower_bounds[feature_index]
                upper_bound = design.upper_bounds[feature_index]
                finite = query.replace_non_finite(value, lower_bound, upper_bound, fill_value)
                centre = query.format_number(design.centres[column])
                scale = query.format_number(design.scales[column])
                scaled = query.define(f"({finite} - {centre}) / {scale}")
                clipped = query.define(query.build_clip(scaled, MAX_SCALED_VALUE))
                terms = [f"{clipped} * {query.format_number(slope)}" for slope in coefficients]
            for sum_terms, term in zip(sums, terms, strict=True):
                sum_terms.append(term)
        return [query.build_sum(terms) for terms in sums]

    def check(self, schema: Schema) -> None:
        require(isinstance(self.design, Design), "the columns are missing")
        score_count = len(self.get_raw_score_names())
        require_array(
            self.coefficients, np.float64, (len(self.design), score_count), "coefficients"
        )
        require_array(self.intercepts, np.float64, (score_count,), "intercepts")
        if self.column_means is not None:
            require_array(self.column_means, np.float64, (len(self.design),), "column_means")
        require(self.reference_class in range(schema.output_count), "a class is out of range")


def _format_table(headers: list[str], coefficients: dict[str, Floats]) -> str:
    rows = []
    for name, values in coefficients.items():
        rows.append([name, *(f"{value:.5g}" for value in values)])
    return format_text_table(["", *headers], rows)
