"""Splitters that sample rows, or a dataset's groups, at random."""

from collections.abc import Iterator

import numpy as np

import matai
from matai.helpers.arrays import Array
from matai.helpers.resampling import assign_folds, draw_sample_mask

Splits = Iterator[tuple[Array | None, Array]]

FOLDS_HELP = "The number of folds. It is reduced if there are fewer rows or groups."
REPEATS_HELP = "The number of repetitions, each with a new shuffle."
STRATIFY_HELP = "Preserve the class proportions in every split."


def iter_fold_splits(fold_ids: Array) -> Splits:
    """Yield a split for each distinct value of `fold_ids`, whose rows are the test rows."""
    for fold_id in np.unique(fold_ids).tolist():
        yield None, fold_ids == fold_id


class CrossValidation(matai.Splitter):
    """Repeated, stratified cross-validation."""

    name = "cv"
    default_for = ("experiments",)
    untestable = None

    folds: int = matai.param(10, FOLDS_HELP, ge=2)
    repeats: int = matai.param(10, REPEATS_HELP, ge=1)
    stratify: bool = matai.param(True, STRATIFY_HELP)

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        return iter_fold_splits(assign_folds(data, self.folds, seed, self.stratify))


class Holdout(matai.Splitter):
    """Repeated random splits into training and test rows."""

    name = "holdout"
    untestable = None

    test: float = matai.param(0.34, "The fraction of rows to test on.", gt=0, lt=1)
    repeats: int = matai.param(10, REPEATS_HELP, ge=1)
    stratify: bool = matai.param(True, STRATIFY_HELP)

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        yield None, draw_sample_mask(data, self.test, seed, self.stratify)


class LeaveOneOut(matai.Splitter):
    """Each row, or each group, tested alone."""

    name = "leave_one_out"
    untestable = "leave-one-out scores single rows, to which the corrected t-test does not apply"

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        if data.groups is not None:
            return iter_fold_splits(data.groups)
        return ((None, np.array([row_index])) for row_index in range(len(data)))
