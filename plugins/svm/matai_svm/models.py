"""Fitted models. Each has a margin for every pair of classes, positive for the second."""

from typing import Any, ClassVar

import numpy as np

import matai
from matai import Design, Floats, Schema, require
from matai.helpers.arrays import Array, Ints
from matai.helpers.formatting import escape_control_characters, format_text_table
from matai.helpers.models import (
    ExplainedOutput,
    get_raw_score_sign,
    normalize_importances,
    require_array,
    select_explained_classes,
)

# The number of kernel values, and of margins, that are in memory at once.
BATCH_KERNEL_VALUES = 1 << 20
BATCH_MARGINS = 1 << 23
MAX_PRINTED_PAIRS = 10


def get_class_pairs(class_count: int) -> tuple[Array, Array]:
    """Return the lower and the higher index of every pair among `class_count` classes."""
    first, second = np.nonzero(np.arange(class_count)[:, None] < np.arange(class_count))
    return first, second


def compute_coupled_probabilities(margins: Floats, class_count: int) -> Floats:
    """Return probabilities for `class_count` classes, from the pairs' log-odds in `margins`.

    This is the pairwise coupling of Price, Knerr, Personnaz and Dreyfus (1994).
    """
    sums = np.ones((len(margins), class_count))
    start = 0
    for first in range(class_count - 1):
        end = start + class_count - 1 - first
        odds = np.exp(margins[:, start:end].clip(-500, 500))
        sums[:, first] += odds.sum(axis=1)
        sums[:, first + 1 :] += 1 / odds
        start = end
    probabilities: Floats = 1 / sums
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def split_into_batches(row_count: int, pair_count: int) -> list[slice]:
    """Return row slices whose margins have at most about `BATCH_MARGINS` values each."""
    batch_size = 1 + BATCH_MARGINS // max(pair_count, 1)
    return [slice(start, start + batch_size) for start in range(0, row_count or 1, batch_size)]


class LinearSvmModel(matai.LinearModel):
    stored_name = "LinearMachine"

    def get_raw_score_names(self) -> list[str]:
        pairs = zip(*get_class_pairs(len(self.classes)), strict=True)
        return [f"{self.classes[second]} against {self.classes[first]}" for first, second in pairs]

    def apply_link(self, totals: Floats) -> Floats:
        return compute_coupled_probabilities(totals, len(self.classes))

    def infer(self, data: matai.Dataset) -> Floats:
        batches = split_into_batches(len(data), len(self.intercepts))
        if len(batches) == 1:
            return super().infer(data)
        row_indices = np.arange(len(data))
        return np.concatenate(
            [
                self.apply_link(self.compute_raw_scores(data.take(row_indices[rows])))
                for rows in batches
            ]
        )

    def sql_scores(self, query: matai.Query, cells: list[str]) -> list[str]:
        odds = [["1"] for _ in self.classes]
        margins = map(query.define, self.build_sql_raw_scores(query, cells))
        for first, second, margin in zip(*get_class_pairs(len(odds)), margins, strict=True):
            odds[first].append(query.build_exp(margin))
            odds[second].append(query.build_exp(f"(-{margin})"))
        scores = [query.define(f"1e0 / {query.build_sum(terms)}") for terms in odds]
        return [f"{score} / {query.build_sum(scores)}" for score in scores]

    def select_explained_outputs(self, scores: Floats) -> list[ExplainedOutput]:
        """Explain the margin between the explained class and the most probable other class."""
        class_count = len(self.classes)
        if class_count == 1:
            raise matai.MataiError("This svm model has one class, so it has nothing to explain.")
        explained = select_explained_classes(self, scores)
        is_explained = np.arange(class_count) == explained[:, None]
        rivals = np.where(is_explained, -1, scores).argmax(axis=1)
        outputs = []
        for class_index, rival_index in zip(explained.tolist(), rivals.tolist(), strict=True):
            first, second = sorted((class_index, rival_index))
            pair_index = first * (2 * class_count - first - 3) // 2 + second - 1
            label = self.classes[class_index]
            measure = f"score for {label}, against {self.classes[rival_index]}"
            sign = 1 if class_index == second else -1
            outputs.append(ExplainedOutput(measure, label, pair_index, sign))
        return outputs

    def get_printed_raw_score_names(self) -> list[str]:
        if get_raw_score_sign(self) < 0:
            return [f"{self.classes[0]} against {self.classes[1]}"]
        return self.get_raw_score_names()

    def format_coefficient_tables(self, coefficients: dict[str, Floats]) -> list[str]:
        names = self.get_printed_raw_score_names()
        sign = get_raw_score_sign(self)
        rows = [
            [name, *(f"{sign * value:z.5g}" for value in values[:MAX_PRINTED_PAIRS])]
            for name, values in coefficients.items()
        ]
        sections = [format_text_table(["Margin for", *names[:MAX_PRINTED_PAIRS]], rows)]
        omitted_count = len(names) - MAX_PRINTED_PAIRS
        if omitted_count > 0:
            sections.append(f"{omitted_count:,} more pairs of classes are not shown.")
        return sections


class KernelSvmModel(matai.Model):
    stored_name = "KernelMachine"
    stored_field_names: ClassVar = {
        "column_indices": "columns",
        "row_offsets": "starts",
        "support_counts": "counts",
        "dual_coefficients": "duals",
    }

    design: Design
    gamma: float
    # The support vectors, in order of class, as the arrays of a CSR matrix.
    values: Floats
    column_indices: Ints
    row_offsets: Ints
    # The number of support vectors by class, and their coefficients `[vector, other class]`.
    support_counts: Ints
    dual_coefficients: Floats
    intercepts: Floats

    @staticmethod
    def from_dual_coefficients(
        data: matai.Dataset, design: Design, gamma: float, coefficients: Floats, intercepts: Floats
    ) -> KernelSvmModel:
        """Return the model of `data` with the dual `coefficients[row, other class]`."""
        from scipy.sparse import csr_array

        class_count = len(data.classes)
        rows = np.flatnonzero(coefficients.any(axis=1))
        rows = rows[data.y[rows].argsort(kind="stable")]
        vectors = csr_array(design.matrix(data.take(rows)))
        counts = np.bincount(data.y[rows], minlength=class_count).astype(np.int32)
        return KernelSvmModel(
            design=design,
            gamma=gamma,
            values=vectors.data,
            column_indices=vectors.indices.astype(np.int32),
            row_offsets=vectors.indptr.astype(np.int32),
            support_counts=counts,
            dual_coefficients=coefficients[rows],
            intercepts=intercepts,
        )

    def _build_support_vectors(self) -> Any:
        from scipy.sparse import csr_array

        shape = len(self.dual_coefficients), len(self.design)
        return csr_array((self.values, self.column_indices, self.row_offsets), shape)

    def compute_margins(self, matrix: Any) -> Floats:
        """Return the margins `[row, pair]` of the design matrix `matrix`."""
        vectors = self._build_support_vectors()
        if not self.design.is_sparse:
            vectors = vectors.toarray()
        squared_norms = (vectors * vectors).sum(axis=1)
        class_count = len(self.support_counts)
        first, second = get_class_pairs(class_count)
        ends = np.cumsum(self.support_counts)
        class_slices = list(map(slice, ends - self.support_counts, ends, strict=True))
        batch_size = 1 + BATCH_KERNEL_VALUES // max(len(self.dual_coefficients), class_count**2)
        margins = []
        for start in range(0, matrix.shape[0], batch_size):
            matai.stop_if_cancelled()
            rows = matrix[start : start + batch_size]
            products = vectors @ rows.T
            if self.design.is_sparse:
                products = products.toarray()
            # The negated squared distances, and then the kernel of those.
            values = 2 * products - squared_norms[:, None] - (rows * rows).sum(axis=1)
            values = np.exp(self.gamma * np.minimum(values, 0))
            sums = np.array(
                [self.dual_coefficients[span].T @ values[span] for span in class_slices]
            )
            margins.append((sums[first, second] + sums[second, first]).T + self.intercepts)
        return np.concatenate(margins)

    def infer(self, data: matai.Dataset) -> Floats:
        matrix = self.design.matrix(data)
        batches = split_into_batches(len(data), len(self.intercepts))
        class_count = len(self.classes)
        return np.concatenate(
            [
                compute_coupled_probabilities(self.compute_margins(matrix[rows]), class_count)
                for rows in batches
            ]
        )

    def size(self) -> int:
        return len(self.dual_coefficients)

    def training_importances(self) -> dict[str, float]:
        is_used = np.isin(range(len(self.schema.features)), self.design.feature_indices)
        return normalize_importances(self.schema.names, is_used.astype(np.float64))

    def describe(self) -> str:
        title = f"svm for {self.schema.target.name}: a Gaussian kernel with gamma {self.gamma:.4g}"
        counts = zip(self.classes, self.support_counts, strict=True)
        rows = [[label, f"{count:,}"] for label, count in counts]
        table = format_text_table(["Class", "Support vectors"], rows)
        return f"{escape_control_characters(title)}\n\n{table}"

    def check(self, schema: Schema) -> None:
        require(isinstance(self.design, Design), "design is missing")
        require_array(self.support_counts, np.int32, (schema.output_count,), "support_counts")
        expected_shape = int(self.support_counts.sum()), schema.output_count
        require_array(self.dual_coefficients, np.float64, expected_shape, "dual_coefficients")
        self._build_support_vectors().check_format(full_check=True)
