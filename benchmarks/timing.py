"""Timing calls and folds in this process, and scaling from fewer folds."""

import math
import multiprocessing
import pickle
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

import matai
from matai.helpers.resampling import assign_folds
from options import Options

FOLD_COUNT = 100

Split = tuple[np.ndarray, np.ndarray]


class Timing(NamedTuple):
    """The seconds to fit and predict `fold_count` folds, and their mean accuracy."""

    seconds: float
    accuracy: float
    fold_count: int

    @property
    def fold_seconds(self) -> float:
        return self.seconds / self.fold_count


def make_splits(data: matai.Dataset, repeats: int = 10) -> list[Split]:
    """Return the (train, test) row indices of `repeats` 10-fold cross-validations."""
    splits = []
    for seed in range(repeats):
        fold_ids = assign_folds(data, 10, seed)
        for fold_id in range(10):
            splits.append(
                (np.flatnonzero(fold_ids != fold_id), np.flatnonzero(fold_ids == fold_id))
            )
    return splits


def format_splitter(fold_count: int) -> str:
    """Return a splitter with `fold_count` folds that each test a tenth of the rows."""
    if fold_count % 10:
        return f"holdout test=0.1 repeats={fold_count}"
    return f"cv repeats={fold_count // 10}"


def copy_dataset(data: matai.Dataset) -> matai.Dataset:
    """Return a copy without cached ranks, so that a timing includes sorting the columns."""
    return pickle.loads(pickle.dumps(data))


def measure_best_time(function: Callable[[], object], repeat_count: int = 3) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def time_single_fits(spec: str, data: matai.Dataset, splits: list[Split]) -> Timing:
    """Time `Learner.fit` and `Model.predict_codes` on each of `splits`."""
    data = copy_dataset(data)
    learner = matai.learner(spec)
    accuracies = []
    start_time = time.perf_counter()
    for train, test in splits:
        predicted = learner.fit(data.take(train)).predict_codes(data.take(test))
        accuracies.append(np.mean(predicted == data.y[test]))
    return Timing(time.perf_counter() - start_time, float(np.mean(accuracies)), len(splits))


def sum_fit_seconds(results: matai.Results) -> dict[str, float]:
    """Return the stored fit and predict times of each learner, summed over datasets and folds.

    They are read afterwards because an experiment that names `fit_time` among its evaluators fits
    each fold alone, instead of in a batch.
    """
    table = results.score_table
    seconds: dict[str, float] = defaultdict(float)
    for metric in map(table.resolve_metric, ("fit_time", "predict_time")):
        for cell in table.manifest.cells:
            if cell.key and not cell.unsupported_reason:
                seconds[cell.learner] += float(table.get_fold_scores(cell, metric).sum())
    return seconds


def time_compare_call(spec: str, data: matai.Dataset, fold_count: int) -> tuple[Timing, float]:
    """Return the fit and predict time that `matai.compare` reports, and the call's wall time."""
    data = copy_dataset(data)
    start_time = time.perf_counter()
    results = matai.compare(data, [spec], jobs=1, splitter=format_splitter(fold_count))
    wall_seconds = time.perf_counter() - start_time
    scores = results.scores
    if results.failures or len(scores) != fold_count:
        raise RuntimeError(
            f"{spec} on {data.name}: expected {fold_count} folds, got {len(scores)}, "
            f"with failures {results.failures}."
        )
    accuracy = scores.accuracy.mean() if data.classes else math.nan
    seconds = sum(sum_fit_seconds(results).values())
    return Timing(seconds, accuracy, fold_count), wall_seconds


def time_within_budget(
    time_splits: Callable[[list[Split]], Timing],
    splits: list[Split],
    budget_seconds: float,
    min_fold_count: int = 1,
) -> Timing:
    """Time as many of `splits` as take about `budget_seconds`: a multiple of `min_fold_count`.

    That many are timed first. That call may be cold, and so is discarded unless it
    takes more than twice the budget.
    """
    timing = time_splits(splits[:min_fold_count])
    if timing.seconds > 2 * budget_seconds:
        return timing
    # A cold call overestimates the time of a fold, so the count is corrected once.
    for is_correction in (False, True):
        affordable_count = int(min(len(splits), budget_seconds / timing.fold_seconds))
        fold_count = max(min_fold_count, affordable_count - affordable_count % min_fold_count)
        if is_correction and fold_count < 2 * timing.fold_count:
            break
        timing = time_splits(splits[:fold_count])
    return timing


def map_measurements[Item, Result](
    measure: Callable[[Item], Result], items: Iterable[Item], options: Options
) -> Iterator[Result]:
    """Yield `measure(item)` for each item, from two processes at a time in quick mode.

    `measure` must use one thread, and time both sides of its ratios.
    """
    if not options.is_quick:
        yield from map(measure, items)
        return
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(measure, items)
