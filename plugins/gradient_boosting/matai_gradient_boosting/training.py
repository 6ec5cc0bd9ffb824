"""The training loop of gradient boosting, and the selection of its number of rounds."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import matai
from matai import Floats
from matai.helpers.components import get_fit_thread_count
from matai.helpers.ensembles import EarlyStopping
from matai.helpers.linear import apply_link
from matai.helpers.models import with_out_of_fold_scores
from matai.helpers.resampling import InnerValidation, assign_folds, draw_sample_mask
from matai.kernels import TaskQueue, ensure_table_order, open_task_queue
from matai_gradient_boosting.booster import Booster, count_shards
from matai_gradient_boosting.losses import create_loss
from matai_gradient_boosting.model import BoostedTrees
from matai_gradient_boosting.settings import BoostingParameters

# `iterations=auto` stops after this many rounds without improvement, plus a fraction of the best.
EARLY_STOPPING_ROUNDS = 8
EARLY_STOPPING_FRACTION = 0.1
# An improvement reduces the mean loss by this fraction, plus this amount in classification.
MIN_RELATIVE_IMPROVEMENT = 1e-4
MIN_LOG_LOSS_IMPROVEMENT = 1e-5


def _iter_rounds(booster: Booster, seed: int, step: int = 1) -> Iterator[int]:
    """Add `step` rounds at a time until `max_rounds` or the time limit, and yield the total."""
    generator = np.random.default_rng(seed)
    deadline = time.monotonic() + (booster.settings.seconds or np.inf)
    for start in range(0, booster.max_rounds, step):
        round_number = min(start + step, booster.max_rounds)
        booster.add_rounds(round_number - start, generator)
        matai.report_progress(round_number, booster.max_rounds)
        yield round_number
        if time.monotonic() > deadline:
            return


def _iter_validation_scores(
    booster: Booster, held_out: matai.Dataset, seed: int
) -> Iterator[Floats]:
    """Add rounds to a single booster, and yield `held_out`'s raw scores `[output, row]`."""
    scores = np.tile(booster.initial_scores[:, None], (1, len(held_out)))
    for _ in _iter_rounds(booster, seed):
        scores = scores + booster.predict_last_round(held_out)
        yield scores


def _create_single_booster(
    settings: BoostingParameters, data: matai.Dataset, max_rounds: int, queue: TaskQueue
) -> Booster:
    training_masks = np.ones((1, len(data)), bool)
    return Booster(settings, ensure_table_order(data), training_masks, max_rounds, queue)


def _iter_scores_with_refitted_filters(
    settings: BoostingParameters, validation: InnerValidation, seed: int, queue: TaskQueue
) -> Iterator[Floats]:
    """Yield out-of-fold raw scores `[row, output]` after each round, from one booster per fold."""
    fold_indices = validation.assign_folds(settings.folds, matai.derive_seed(seed, "validation"))
    score_iterators = [
        _iter_validation_scores(
            _create_single_booster(settings, training, settings.max_iterations, queue),
            held_out,
            seed,
        )
        for training, held_out in validation.iter_folds(fold_indices)
    ]
    row_order = np.argsort(np.argsort(fold_indices, kind="stable"), kind="stable")
    for scores in zip(*score_iterators, strict=False):
        yield np.hstack(scores).T[row_order]


def _choose_round(
    settings: BoostingParameters, data: matai.Dataset, staged_scores: Iterator[Floats]
) -> tuple[int, Floats | None]:
    """Return the round with the lowest loss on `data`, and its element of `staged_scores`."""
    loss_function = create_loss(data, settings.loss)
    stopping = EarlyStopping(
        stopping_rounds=EARLY_STOPPING_ROUNDS,
        stopping_fraction=EARLY_STOPPING_FRACTION,
        relative_tolerance=MIN_RELATIVE_IMPROVEMENT,
        absolute_tolerance=MIN_LOG_LOSS_IMPROVEMENT if data.classes else 0.0,
    )
    best_scores = None
    for round_number, scores in enumerate(staged_scores, 1):
        row_losses = loss_function.compute_row_losses(scores.T[None])[0]
        if stopping.record_loss(round_number, float(np.average(row_losses, weights=data.weights))):
            best_scores = scores
        if stopping.should_stop:
            break
    return stopping.best_round, best_scores


def _fit_rounds(booster: Booster, seed: int) -> BoostedTrees:
    return booster.build_model(max(_iter_rounds(booster, seed, booster.count_rounds_per_step())))


def _boost_inner_folds(
    settings: BoostingParameters, data: matai.Dataset, seed: int, queue: TaskQueue
) -> BoostedTrees:
    """Return the mean of one booster per inner fold, at the round of least out-of-fold loss."""
    fold_indices = assign_folds(data, settings.folds, matai.derive_seed(seed, "validation"))
    has_folds = fold_indices.any()
    if has_folds:
        training_masks = fold_indices != np.arange(fold_indices.max() + 1)[:, None]
    else:
        training_masks = np.ones((1, len(data)), bool)
    validation = InnerValidation(data)
    if validation.refits_filters:
        settings = _halve_time_budget(settings)
        staged_scores = _iter_scores_with_refitted_filters(settings, validation, seed, queue)
        best_round, scores = _choose_round(settings, validation.rows, staged_scores)
        model = _fit_rounds(Booster(settings, data, training_masks, best_round, queue), seed)
    else:
        max_rounds = settings.max_iterations if has_folds else 1
        booster = Booster(settings, data, training_masks, max_rounds, queue)
        row_indices = np.arange(len(data))
        staged_scores = (
            booster.state.raw_scores[fold_indices, :, row_indices]
            for _ in _iter_rounds(booster, seed)
        )
        best_round, scores = _choose_round(settings, data, staged_scores)
        model = booster.build_model(best_round)
    if scores is None:
        return model
    return with_out_of_fold_scores(model, partial(apply_link, scores, data.schema))


def _halve_time_budget(settings: BoostingParameters) -> BoostingParameters:
    """Divide `seconds` between choosing the number of rounds and the final fit."""
    return replace(settings, seconds=settings.seconds and settings.seconds / 2)


def fit_boosted_trees(settings: BoostingParameters, data: matai.Dataset, seed: int) -> BoostedTrees:
    """Return the model for `settings` on `data`. `seed` determines all samples and inner folds."""
    with open_task_queue(min(get_fit_thread_count(), count_shards(len(data)))) as queue:
        return _fit_on_queue(settings, ensure_table_order(data), seed, queue)


def _fit_on_queue(
    settings: BoostingParameters, data: matai.Dataset, seed: int, queue: TaskQueue
) -> BoostedTrees:
    max_rounds = settings.iterations
    stopping_rounds = settings.early_stopping
    if max_rounds == "auto":
        return _boost_inner_folds(settings, data, seed, queue)
    if not stopping_rounds:
        return _fit_rounds(_create_single_booster(settings, data, max_rounds, queue), seed)
    validation = InnerValidation(data)
    is_held_out = draw_sample_mask(
        validation.rows, settings.validation, matai.derive_seed(seed, "validation")
    )
    if is_held_out.all():
        return _fit_rounds(_create_single_booster(settings, data, max_rounds, queue), seed)
    training, held_out = validation.split(
        validation.rows.take(~is_held_out), validation.rows.take(is_held_out)
    )
    if validation.refits_filters:
        settings = _halve_time_budget(settings)
    booster = _create_single_booster(settings, training, max_rounds, queue)
    loss_function = create_loss(held_out, settings.loss)
    stopping = EarlyStopping(stopping_rounds=stopping_rounds)
    for round_number, scores in enumerate(_iter_validation_scores(booster, held_out, seed), 1):
        loss = float((loss_function.compute_row_losses(scores[None]) * held_out.weights).sum())
        stopping.record_loss(round_number, loss)
        if stopping.should_stop:
            break
    if validation.refits_filters:
        return _fit_rounds(_create_single_booster(settings, data, stopping.best_round, queue), seed)
    return booster.build_model(stopping.best_round)
