"""10x10 of each learner against its equivalents in other libraries, on one thread."""

import math
import traceback
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import generated
import intelex
import matai
import peers
from data_files import count_values, is_small, load_files
from options import Options
from tables import log_detail, print_header, print_note, print_row, summarize_ratios
from timing import (
    FOLD_COUNT,
    Split,
    Timing,
    make_splits,
    map_measurements,
    time_compare_call,
    time_within_budget,
)
from weka import start_weka

# The slowest come first, so that two processes finish at about the same time.
LEARNERS = (
    *("gradient_boosting", "random_forest", "extra_trees", "svm", "ripper", "adaboost", "part"),
    *("logistic", "knn", "cart", "c45", "adtree", "ladtree", "model_tree", "naive_bayes"),
    *("one_r", "stump"),
)
# This learner has no kernels of its own, so quick mode omits it.
DELEGATING_LEARNERS = ("mlp",)
TREE_LEARNERS = ("cart", "c45", "adaboost", "random_forest", "adtree", "gradient_boosting")
# The peers of these learners take minutes on more rows.
SLOW_LEARNERS = ("svm", "mlp", "ripper", "part")
SLOW_LEARNER_MAX_ROWS = 10_000
# A limit on feature values times classes, above which Weka's LADTree takes seconds a fold.
LADTREE_MAX_WORK = 100_000
SIMPLE_CART_MAX_VALUES = 25_000
# Above this many values, a peer's forest or AdaBoost is timed at a tenth of its size and scaled.
EXTRAPOLATION_MIN_VALUES = 1_000_000
# Above this many, Weka and YDF would take hours.
WEKA_YDF_MAX_VALUES = 20_000_000
QUICK_MAX_ROWS = 20_000
QUICK_MATAI_SECONDS = 0.4
QUICK_PEER_SECONDS = 0.08
FULL_MATAI_SECONDS = 60
FULL_PEER_SECONDS = 3


class Ratios(NamedTuple):
    """The fastest peer's time over matai's fit and predict time, and over its wall time."""

    fit: float
    wall: float


def get_spec(learner: str) -> str:
    return "cart prune=none min_leaf=1" if learner == "cart" else learner


def _is_measured(learner: str, data: matai.Dataset) -> bool:
    return not (
        (learner == "model_tree") == bool(data.classes)
        or (learner == "adtree" and len(data.classes) > 2)
        or (learner == "ladtree" and count_values(data) * len(data.classes) > LADTREE_MAX_WORK)
        or (learner in SLOW_LEARNERS and len(data) > SLOW_LEARNER_MAX_ROWS)
    )


def _time_matai(learner: str, data: matai.Dataset, options: Options) -> tuple[Timing, float]:
    """Time up to `FOLD_COUNT` folds within the budget, after one fold that is a warm-up."""
    budget_seconds = QUICK_MATAI_SECONDS if options.is_quick else FULL_MATAI_SECONDS
    time_folds = partial(time_compare_call, get_spec(learner), data)
    timing, wall_seconds = time_folds(1)
    for _ in range(2):
        fold_count = int(min(FOLD_COUNT, budget_seconds / timing.fold_seconds))
        if fold_count >= 10 or is_small(data):
            fold_count = max(10, fold_count - fold_count % 10)
        if fold_count < 2 * timing.fold_count:
            break
        timing, wall_seconds = time_folds(fold_count)
    return timing, wall_seconds


def _get_peer_timers(
    learner: str, data: matai.Dataset, size: int, options: Options
) -> dict[str, Callable[[list[Split]], Timing]]:
    value_count = count_values(data)
    timers = {
        name: partial(peers.time_estimator, factory, data)
        for name, factory in peers.get_estimator_factories(learner, size).items()
    }
    is_reduced = options.is_quick and not is_small(data)
    if peers.INTELEX in timers:
        intelex.check_acceleration(learner, peers.to_matrix(data), data.y)
        if is_reduced:
            return {peers.INTELEX: timers[peers.INTELEX]}
    if value_count > WEKA_YDF_MAX_VALUES:
        return timers
    if learner in peers.YDF_LEARNERS and not options.is_quick:
        timers["YDF"] = partial(peers.time_ydf, learner, data, size=size)
    if learner != "cart" or value_count < SIMPLE_CART_MAX_VALUES:
        wekas = [
            weka for weka in map(start_weka, options.weka_jars) if weka.supports(learner, data)
        ]
        for weka in wekas[:1] if is_reduced or value_count > EXTRAPOLATION_MIN_VALUES else wekas:
            timers[weka.name] = partial(weka.time_learner, learner, data, size=size)
    return timers


def _time_peers(learner: str, data: matai.Dataset, options: Options) -> dict[str, Timing]:
    value_count = count_values(data)
    factor = 1
    if value_count > EXTRAPOLATION_MIN_VALUES and learner in ("adaboost", *intelex.ESTIMATOR_NAMES):
        factor = 50 if value_count > WEKA_YDF_MAX_VALUES else 10
    size = peers.ENSEMBLE_SIZES.get(learner, 1) // factor
    splits = make_splits(data, 1 if value_count > EXTRAPOLATION_MIN_VALUES else 10)
    budget_seconds = QUICK_PEER_SECONDS if options.is_quick else FULL_PEER_SECONDS
    timings = {}
    for name, time_splits in _get_peer_timers(learner, data, size, options).items():
        timing = time_within_budget(time_splits, splits, budget_seconds)
        if factor > 1:
            timing = Timing(timing.seconds * factor, math.nan, timing.fold_count)
        timings[name] = timing
    return timings


def _compare_on_dataset(learner: str, data: matai.Dataset, options: Options) -> Ratios | None:
    """Return the ratios on `data`, or None if `learner` has no peer there."""
    peer_timings = _time_peers(learner, data, options)
    if not peer_timings:
        return None
    timing, wall_seconds = _time_matai(learner, data, options)
    peer_seconds = timing.fold_count * min(peer.fold_seconds for peer in peer_timings.values())
    ratios = Ratios(peer_seconds / timing.seconds, peer_seconds / wall_seconds)
    details = ", ".join(
        f"{name} {1000 * result.fold_seconds:,.3f} ms "
        f"({result.fold_count} folds, accuracy {result.accuracy:.3f})"
        for name, result in {"matai": timing, **peer_timings}.items()
    )
    log_detail(f"{learner:<18}{data.name:<15}{ratios.fit:7.2f}{ratios.wall:7.2f}  {details}")
    return ratios


def _compare_on_files(options: Options, learner: str) -> dict[str, Ratios] | None:
    """Return the ratios by file. If a measurement fails, log the error and return None."""
    files = load_files(options, lambda data: not options.is_quick or len(data) <= QUICK_MAX_ROWS)
    datasets = [data for data in files.values() if _is_measured(learner, data)]
    try:
        if datasets:
            # Each side's first calls import modules and load compiled code.
            _time_peers(learner, datasets[0], options)
            time_compare_call(get_spec(learner), datasets[0], 10)
        ratios = {data.name: _compare_on_dataset(learner, data, options) for data in datasets}
    except Exception:
        log_detail(traceback.format_exc())
        return None
    return {name: value for name, value in ratios.items() if value}


def benchmark_files(options: Options) -> None:
    """10x10 of each learner against its fastest peer, on one thread"""
    names = options.select_learners(
        LEARNERS if options.is_quick else LEARNERS + DELEGATING_LEARNERS
    )
    print_header("Learner", "Files", "Geometric mean", "Minimum", "Whole call", "Its minimum")
    results = map_measurements(partial(_compare_on_files, options), names, options)
    failed_names = []
    for learner, ratios in zip(names, results, strict=True):
        if ratios is None:
            failed_names.append(learner)
        elif ratios:
            print_row(
                f"`{learner}`",
                len(ratios),
                *summarize_ratios({name: value.fit for name, value in ratios.items()}),
                *summarize_ratios({name: value.wall for name, value in ratios.items()}),
            )
    print_note(
        "matai's time is the sum of `fit_time` and `predict_time` in `matai.compare(jobs=1)`, or "
        f"the whole call's wall time. {', '.join(SLOW_LEARNERS)} skip files of more than "
        f"{SLOW_LEARNER_MAX_ROWS:,} rows, and ladtree skips those on which Weka is slow."
    )
    if options.is_quick:
        print_note(
            "Quick mode: two learners are measured at a time. Times are scaled from the folds that "
            f"matai finishes in about {QUICK_MATAI_SECONDS} s, and a peer in {QUICK_PEER_SECONDS} "
            f"s. YDF and files of more than {QUICK_MAX_ROWS:,} rows are omitted. Beyond the small "
            "files, one Weka version runs, and the forests' only peer is scikit-learn-intelex if "
            "it is installed."
        )
    else:
        print_note(
            f"Times are scaled from the folds that matai finishes in about {FULL_MATAI_SECONDS} s, "
            f"and a peer in {FULL_PEER_SECONDS} s."
        )
    if failed_names:
        raise RuntimeError(f"The measurements of {', '.join(failed_names)} failed.")


def benchmark_generated_data(options: Options) -> None:
    """Tree learners against their fastest peer on generated data, on one thread"""
    default_names = ("mostly-zeros", "many-labels") if options.is_quick else generated.GENERATORS
    learners = options.select_learners(TREE_LEARNERS)
    print_header("Data", *(f"`{learner}`" for learner in learners))
    for name, generate in generated.GENERATORS.items():
        if name in (options.datasets or default_names):
            data = generate(name)
            results = [_compare_on_dataset(learner, data, options) for learner in learners]
            print_row(name, *(f"{ratios.fit:.1f}" if ratios else "" for ratios in results))
