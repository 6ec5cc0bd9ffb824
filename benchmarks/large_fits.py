"""Single fits on large generated data: boosting on two cores, and neighbour search on one."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import generated
import matai
import peers
from options import Options
from tables import print_header, print_note, print_row, print_table
from timing import copy_dataset, make_splits, measure_best_time, time_single_fits

ROW_COUNT = 100_000


def _time_fit(prepare_fit: Callable[[], Callable[[], object]], count: int) -> tuple[float, float]:
    """Return the best wall time of `count` fits, and the mean number of busy cores in that fit."""
    timings = []
    for _ in range(count):
        fit = prepare_fit()
        process_start_time = time.process_time()
        seconds = measure_best_time(fit, 1)
        timings.append((seconds, (time.process_time() - process_start_time) / seconds))
    return min(timings)


def _time_matai_fit(spec: str, data: matai.Dataset, jobs: int, count: int) -> tuple[float, float]:
    return _time_fit(
        lambda: partial(matai.train, copy_dataset(data), spec, splitter=None, jobs=jobs), count
    )


def _time_peer_fit(factory: Callable, data: matai.Dataset, count: int) -> tuple[float, float]:
    X = peers.to_matrix(data)
    # XGBoost uses no more threads than OpenMP's limit, which run.py sets to one.
    with threadpool_limits(2, "openmp"):
        return _time_fit(lambda: partial(factory().fit, X, data.y), count)


def benchmark_boosting(options: Options) -> None:
    """One `gradient_boosting` fit on two cores"""
    factories = peers.get_estimator_factories("gradient_boosting", 100, thread_count=2)
    names = "LightGBM", "XGBoost"
    repeat_count = 2 if options.is_quick else 3
    print_header("Data", *(f"{name}, s (busy cores)" for name in ("matai", *names)), "Ratio")
    for row_count in (ROW_COUNT,) if options.is_quick else (ROW_COUNT, 10 * ROW_COUNT):
        data = generated.make_dense_dataset(row_count)
        timings = [_time_matai_fit("gradient_boosting", data, 2, repeat_count)]
        timings += [_time_peer_fit(factories[name], data, repeat_count) for name in names]
        print_row(
            f"{row_count:,} × 30",
            *(f"{seconds:.2f} ({core_count:.1f})" for seconds, core_count in timings),
            f"{min(timings[1:])[0] / timings[0][0]:.2f}",
        )
    print_note(f"Each time is the best of {repeat_count} fits, and includes binning.")
    if not options.is_quick:
        data = generated.make_dense_dataset(ROW_COUNT)
        one_core, two_cores = (_time_matai_fit("random_forest", data, jobs, 2) for jobs in (1, 2))
        print_note(
            f"One `random_forest` on {ROW_COUNT:,} × 30: two cores are "
            f"{one_core[0] / two_cores[0]:.2f} times as fast as one."
        )


def _time_smote(row_count: int, repeat_count: int) -> float:
    """Time `smote` on `row_count` rows, a fifth of which have the minority class."""
    data = generated.make_dense_dataset(2 * row_count)
    minority_rows = np.flatnonzero(data.y == 1)[: row_count // 5]
    majority_rows = np.flatnonzero(data.y == 0)[: row_count - len(minority_rows)]
    data = data.take(np.sort(np.concatenate([minority_rows, majority_rows])))
    return measure_best_time(partial(matai.filtered, data, ["smote"]), repeat_count)


def benchmark_neighbours(options: Options) -> None:
    """`knn` and `smote` on large data, on one thread"""
    factory = peers.get_estimator_factories("knn", 1)["scikit-learn"]
    print_header("`knn`, testing a tenth", "matai, s", "scikit-learn, s", "Ratio")
    for feature_count in (30,) if options.is_quick else (30, 10):
        data = generated.make_dense_dataset(ROW_COUNT, feature_count)
        splits = make_splits(data, 1)[:1]
        timers = partial(time_single_fits, "knn"), partial(peers.time_estimator, factory)
        seconds = []
        for timer in timers:
            timer(data, [(train, test[:100]) for train, test in splits])
            seconds.append(timer(data, splits).seconds)
        print_row(
            f"{ROW_COUNT:,} × {feature_count}",
            *(f"{value:.2f}" for value in (*seconds, seconds[1] / seconds[0])),
        )
    small_seconds = _time_smote(ROW_COUNT // 10, 3)
    large_seconds = _time_smote(ROW_COUNT, 2)
    print_table(
        ("30 features", f"{ROW_COUNT // 10:,} rows, s", f"{ROW_COUNT:,} rows, s", "Growth"),
        [
            (
                "`smote`, with a minority of 20%",
                f"{small_seconds:.3f}",
                f"{large_seconds:.3f}",
                f"{large_seconds / small_seconds:.1f}",
            )
        ],
    )
