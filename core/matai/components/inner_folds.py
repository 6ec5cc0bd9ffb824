"""Cross-validation inside `train`, for choices that a learner makes from its training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from matai.base.arrays import Array, Floats
from matai.components.evaluator import Predictions, compute_baseline
from matai.components.fold_fitting import FoldFitter, FoldOutcome, find_warm_start_learners
from matai.components.learner import FoldResult, Learner, order_for_warm_start
from matai.components.splitter import Fold
from matai.data.dataset import Dataset
from matai.data.validation import InnerValidation


def list_folds(fold_indices: Array) -> list[Fold]:
    """Return the folds of `fold_indices`, which has each row's fold. One fold gives none."""
    if not fold_indices.any():
        return []
    return [
        Fold(1, index + 1, np.flatnonzero(fold_indices == index).astype(np.int32), None)
        for index in range(fold_indices.max() + 1)
    ]


def _has_inner_learner(learner: Learner) -> bool:
    return any(
        isinstance(part, Learner) and part is not learner for part in learner.iter_components()
    )


def _fit_inner_folds(
    fitter: FoldFitter,
    learners: Sequence[Learner],
    folds: Sequence[Fold],
    seed: int,
    handle_result: Callable[[int, int, FoldResult], None],
) -> None:
    order = order_for_warm_start(learners) if len(learners) > 1 else [0]
    ordered = [learners[index] for index in order]
    warm_start_flags = [False]
    if len(learners) > 1:
        # Wrappers have no extents of their own, but the learners inside them may.
        warm_start_flags = [
            shares_work or _has_inner_learner(learner)
            for learner, shares_work in zip(ordered, find_warm_start_learners(ordered), strict=True)
        ]

    def handle_outcome(outcome: FoldOutcome) -> None:
        if isinstance(outcome.result, BaseException):
            raise outcome.result
        handle_result(order[outcome.learner_index], outcome.fold_index, outcome.result)

    fitter.fit_folds(ordered, warm_start_flags, folds, [seed] * len(folds), handle_outcome)


def cross_validate(
    learners: Sequence[Learner],
    validation: InnerValidation,
    folds: Sequence[Fold],
    seed: int,
    rows: Dataset | None = None,
) -> list[list[Predictions]]:
    """Return the predictions of each of `learners` on each of `folds` of `validation.rows`.

    Every fit gets `seed`. Learners that differ only in their `extents` share work. `rows`
    replaces `validation.rows` with a view of them that has fewer features.
    """
    rows = validation.rows if rows is None else rows
    fitter = FoldFitter(rows, validation.split if validation.has_filters else None)
    costs = rows.costs if rows.classes else None
    templates: dict[int, Predictions] = {}
    predictions: list[dict[int, Predictions]] = [{} for _ in learners]

    def handle_result(learner_index: int, fold_index: int, result: FoldResult) -> None:
        if fold_index not in templates:
            fold = folds[fold_index]
            if validation.has_filters:
                training, test = fitter.get_fold_data(fold, seed)
            else:
                training, test = fold.get_training_data(rows), rows.take(fold.test)
            baseline = compute_baseline(training)
            templates[fold_index] = Predictions(
                test.y,
                np.empty(0),
                test.weights,
                test.classes,
                baseline,
                rows.positive,
                costs=costs,
            )
        predictions[learner_index][fold_index] = replace(
            templates[fold_index],
            scores=result.scores,
            model_size=result.model_size or math.nan,
            decisions=result.decisions,
        )

    _fit_inner_folds(fitter, learners, folds, seed, handle_result)
    return [[by_fold[index] for index in range(len(folds))] for by_fold in predictions]


def predict_inner_folds(
    learner: Learner, data: Dataset, fold_count: int, seed: int, fold_seed: int
) -> list[Predictions]:
    """Return the predictions of `learner` on `fold_count` inner folds of `data`.

    The folds are drawn with `fold_seed`, and every fit gets `seed`. One row gives no folds.
    """
    validation = InnerValidation(data)
    folds = list_folds(validation.assign_folds(fold_count, fold_seed))
    return cross_validate([learner], validation, folds, seed)[0]


def predict_out_of_fold(
    learner: Learner, validation: InnerValidation, fold_indices: Array, seed: int = 1
) -> Floats:
    """Return the scores of `learner` for each of `validation.rows`, from a fit to the other folds.

    `fold_indices` has each row's fold. With one fold, every row gets the prior.
    """
    folds = list_folds(fold_indices)
    rows = validation.rows
    scores = np.tile(rows.prior(), (len(rows), 1))

    def handle_result(learner_index: int, fold_index: int, result: FoldResult) -> None:
        scores[folds[fold_index].test] = result.scores

    fitter = FoldFitter(rows, validation.split_with_cache if validation.has_filters else None)
    _fit_inner_folds(fitter, [learner], folds, seed, handle_result)
    return scores
