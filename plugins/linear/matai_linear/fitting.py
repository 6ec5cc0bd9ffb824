"""Choosing between the compiled solver and the BLAS solvers, which suit large dense matrices.

Each `fit_` function returns coefficients `[column, output]` with the intercepts last, and the
weighted means of the design's columns.
"""

from functools import partial

import numpy as np

from matai import Dataset, Design, Floats, stop_if_cancelled
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE, apply_link, get_raw_score_names
from matai.helpers.linear_kernels import (
    SQUARED_LOSS,
    allocate_minimizer,
    allocate_training_set,
    build_row_matrix,
    compute_column_means,
    minimize_loss,
    score_linear_folds,
)
from matai.helpers.preprocessing import compute_weighted_mean
from matai_linear.logistic_kernel import make_logistic_solver
from matai_linear.solvers import fit_multinomial, solve_least_squares

# Logistic regression uses BLAS from this many numeric columns, if they have this many values.
MIN_BLAS_COLUMNS = 64
MIN_BLAS_VALUES = 100_000
# Ridge regression uses BLAS if the normal equations take this many multiplications.
MIN_BLAS_PRODUCTS = 4_000_000


def _prefers_blas(row_count: int, numeric_count: int) -> bool:
    return numeric_count >= MIN_BLAS_COLUMNS and numeric_count * row_count >= MIN_BLAS_VALUES


def _fit_logistic_by_blas(design: Design, data: Dataset, l2: float) -> tuple[Floats, Floats]:
    matrix = design.matrix(data)
    class_weights = data.class_weights()
    observed_classes = np.flatnonzero(class_weights)
    solution = np.zeros((len(design) + 1, len(class_weights)))
    solution[-1, class_weights == 0] = ABSENT_CLASS_RAW_SCORE
    if len(observed_classes) > 1:
        codes = observed_classes.searchsorted(data.y)
        solution[:, observed_classes] = fit_multinomial(matrix, codes, data.weights, l2)
    if len(class_weights) == 2:
        solution = np.diff(solution)
    return solution, matrix.T @ (data.weights / data.weights.sum())


def fit_logistic(design: Design, data: Dataset, l2: float) -> tuple[Floats, Floats]:
    """Fit the classes of `data` with the penalty `l2`."""
    numeric_count = int(np.count_nonzero(design.category_codes < 0))
    if _prefers_blas(len(data), numeric_count) and not design.is_sparse:
        return _fit_logistic_by_blas(design, data, l2)
    matrix = build_row_matrix(design, data)
    output_count = len(get_raw_score_names(data.schema))
    training = allocate_training_set(matrix, data.y, data.weights, len(data.classes), output_count)
    make_logistic_solver(training, l2)()
    stop_if_cancelled()
    return training.solution.reshape(-1, output_count), compute_column_means(matrix, data.weights)


def score_logistic_folds(batch: FoldBatch, l2: float) -> BatchResult | None:
    """Return the scores of `batch` with the penalty `l2`, or None if its folds are too large."""
    schema = batch.data.schema
    numeric_count = int(np.count_nonzero(~schema.nominal_mask))
    if _prefers_blas(max(map(len, batch.training_rows)), numeric_count):
        return None
    return score_linear_folds(
        batch,
        "deviation",
        len(get_raw_score_names(schema)),
        partial(make_logistic_solver, l2=l2),
        partial(apply_link, schema=schema),
    )


def fit_ridge(design: Design, data: Dataset, l2: float) -> tuple[Floats, Floats]:
    """Fit the numeric target of `data` with the penalty `l2`."""
    weights = data.weights
    y_mean = compute_weighted_mean(data.y, weights)
    deviations = data.y - y_mean
    y_scale = np.abs(deviations).max() or 1
    targets = deviations / y_scale
    if design.is_sparse or (len(data) + len(design)) * len(design) ** 2 >= MIN_BLAS_PRODUCTS:
        matrix = design.matrix(data)
        column_means = np.asarray(matrix.T @ (weights / weights.sum()))
        slopes = solve_least_squares(matrix, column_means, targets, weights, l2)
        solution = np.append(slopes, -column_means @ slopes)[:, None]
    else:
        rows = build_row_matrix(design, data)
        column_means = compute_column_means(rows, weights)
        minimizer = allocate_minimizer(rows, 1, l2)
        objective = minimizer.objective
        objective.loss = SQUARED_LOSS
        objective.targets[: len(data)] = targets
        objective.weights[: len(data)] = weights
        minimize_loss(minimizer)
        stop_if_cancelled()
        solution = objective.coefficients[: len(design) + 1, None]
    solution = solution * y_scale
    solution[-1] += y_mean
    return solution, column_means
