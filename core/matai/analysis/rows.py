"""Per-row statistics over the repeats of an experiment."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.experiment.manifest import Cell, Task
from matai.experiment.scoring import ScoreTable


def _read_decisions(score_table: ScoreTable, cell: Cell) -> tuple[Array, Array]:
    """Return the row index and the decision of every prediction, over all folds."""
    fold_ids = score_table.get_task(cell).fold_ids
    fits = [fit for fit in score_table.store.iter_fits(cell.key, fold_ids) if fit]
    row_indices = np.concatenate([fit.test_indices for fit in fits])
    return row_indices, np.concatenate([fit.decisions for fit in fits])


def _count_votes(score_table: ScoreTable, cell: Cell) -> Array:
    """Return how often each row was predicted as each class, indexed `[row, class]`."""
    row_indices, decisions = _read_decisions(score_table, cell)
    task = score_table.get_task(cell)
    class_count = len(task.classes)
    return np.bincount(
        row_indices.astype(np.intp) * class_count + decisions,
        minlength=task.row_count * class_count,
    ).reshape(-1, class_count)


def iter_fitted_cells(score_table: ScoreTable, task: Task) -> Iterator[Cell]:
    """Return an iterator over the cells of `task` whose fits in `score_table` all succeeded."""
    cells = (score_table.get_cell(task.name, label) for label in score_table.manifest.learners)
    return (cell for cell in cells if cell.key and not score_table.get_issue(cell))


def find_always_misclassified(score_table: ScoreTable, task: Task) -> tuple[Array, Array]:
    """Return the rows of `task` that are never predicted correctly in `score_table`.

    The result is their indices, and the class most often predicted for each.
    """
    votes = np.zeros((task.row_count, len(task.classes)), np.int64)
    for cell in iter_fitted_cells(score_table, task):
        votes += _count_votes(score_table, cell)
    truth = score_table.store.read_targets(task.fingerprint)[0].astype(np.intp)
    row_indices = np.flatnonzero(votes.any(axis=1) & (votes[np.arange(len(truth)), truth] == 0))
    return row_indices, votes[row_indices].argmax(axis=1)


class BiasVariance(NamedTuple):
    """`bias` (squared, with the noise) and `variance` sum to the error rate or the MSE."""

    bias: float
    variance: float


def compute_bias_variance(score_table: ScoreTable, cell: Cell) -> BiasVariance | None:
    """Return Kohavi and Wolpert's (1996) unbiased estimates for `cell` of `score_table`.

    They use the rows that were tested at least twice. Returns None if there are none.
    """
    task = score_table.get_task(cell)
    truth, weights = score_table.store.read_targets(task.fingerprint)
    errors: Floats
    if task.classes:
        votes = _count_votes(score_table, cell)
        test_counts = votes.sum(axis=1)
        vote_fractions = votes / np.maximum(test_counts, 1)[:, None]
        errors = 1 - vote_fractions[np.arange(len(truth)), truth.astype(np.intp)]
        variances = (1 - (vote_fractions**2).sum(axis=1)) / 2
    else:
        row_indices, decisions = _read_decisions(score_table, cell)
        test_counts = np.bincount(row_indices, minlength=len(truth))
        residuals = decisions - truth[row_indices]
        divisors = np.maximum(test_counts, 1)
        mean_residuals = np.bincount(row_indices, residuals, len(truth)) / divisors
        errors = np.bincount(row_indices, residuals**2, len(truth)) / divisors
        variances = errors - mean_residuals**2
    weights = weights * (test_counts > 1)
    if not weights.any():
        return None
    variance = float(
        np.average(variances * test_counts / np.maximum(test_counts - 1, 1), weights=weights)
    )
    return BiasVariance(float(np.average(errors, weights=weights)) - variance, variance)
