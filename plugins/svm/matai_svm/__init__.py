"""Support vector machines."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

import matai
from matai import Design, Floats
from matai.helpers.batches import BatchResult, FoldBatch
from matai_svm.models import KernelSvmModel, LinearSvmModel, compute_coupled_probabilities

# The number of binary classifiers is quadratic in the number of classes.
MAX_CLASSES = 2000
MAX_COEFFICIENTS = 200_000_000


class Svm(matai.Learner):
    """Support vector machine, with a linear or a Gaussian kernel.

    Cortes and Vapnik (1995), by sequential minimal optimisation (Platt, 1998; Fan, Chen and Lin,
    2005). As in Weka's SMO, numeric features are min-max scaled, missing values are imputed with
    the mean or mode, and there is a binary classifier for each pair of classes. A linear kernel on
    over 4,000 rows a pair, or on a large sparse table, minimises the squared hinge loss, as
    LIBLINEAR does. SMO counts the pairs' votes. Here their margins become probabilities, by one
    slope fitted to the training rows: `calibrate` is more accurate.
    """

    name = "svm"
    known_as = ("SMO", "LibSVM kernel=rbf", "LibLINEAR", "SVC kernel=rbf")
    capabilities = matai.ANY_CLASSIFICATION

    kernel: Literal["linear", "rbf"] = matai.param("linear", "rbf is the Gaussian kernel.")
    c: float = matai.param(1.0, "The penalty for margin violations.", gt=0)
    gamma: float | None = matai.param(
        None, "For rbf. By default, 1 over the sum of the scaled columns' variances.", gt=0
    )

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        if len(data.classes) > MAX_CLASSES:
            return f"takes at most {MAX_CLASSES:,} classes, and there are {len(data.classes):,}"
        return super().find_unsupported_reason(data)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai.helpers.linear_kernels import (
            allocate_training_set,
            build_row_matrix,
            compute_column_means,
        )
        from matai_svm.pairwise import fit_pairs
        from matai_svm.workspace import allocate_pairwise_fit

        design = Design.of(data, "range")
        class_count = len(data.classes)
        pair_count = math.comb(class_count, 2)
        gamma = None
        if self.kernel == "rbf" and len(design) and data.y.min() < data.y.max():
            gamma = self.gamma or _compute_default_gamma(design.matrix(data), data.weights)
        elif len(design) * pair_count > MAX_COEFFICIENTS:
            raise matai.DataError(
                f"svm needs {len(design):,} coefficients for each of {pair_count:,} pairs of "
                f"classes, which exceeds the limit of {MAX_COEFFICIENTS:,} in total. "
                "Use logistic, or reduce the columns with the select filter."
            )
        matrix = build_row_matrix(design, data)
        training = allocate_training_set(matrix, data.y, data.weights, class_count, 0)
        solution = np.empty((len(design) + 1 if gamma is None else 1, pair_count))
        training.solution = solution
        training.output_count = pair_count
        fit = allocate_pairwise_fit(training, self.c, gamma, design.is_sparse)
        fit_pairs(fit)
        matai.stop_if_cancelled()
        if gamma is not None:
            return KernelSvmModel.from_dual_coefficients(
                data, design, gamma, fit.dual_coefficients * fit.slope, solution[-1]
            )
        return LinearSvmModel(
            design=design,
            coefficients=solution[:-1],
            intercepts=solution[-1],
            column_means=compute_column_means(matrix, data.weights),
        )

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai.helpers.linear_kernels import score_linear_folds
        from matai_svm.pairwise import fit_pairs
        from matai_svm.workspace import allocate_pairwise_fit

        if self.kernel != "linear":
            return None
        class_count = len(batch.data.classes)
        return score_linear_folds(
            batch,
            "range",
            math.comb(class_count, 2),
            lambda training: partial(fit_pairs, allocate_pairwise_fit(training, self.c)),
            partial(compute_coupled_probabilities, class_count=class_count),
        )


def _compute_default_gamma(matrix: Any, weights: Floats) -> float:
    """Return 1 over the sum of the variances of the columns of `matrix`, with row `weights`."""
    fractions = weights / weights.sum()
    variance = (fractions @ (matrix * matrix) - (fractions @ matrix) ** 2).sum()
    return float(1 / max(variance, 1e-12))


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Svm]
