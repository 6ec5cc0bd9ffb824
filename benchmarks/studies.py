"""Whole 10x10 experiments by the command line on two cores, against Weka and scikit-learn."""

import math
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path

import matai
import peers
from commands import time_compare_command
from data_files import DataFiles, load_file, load_small_files, load_two_class_files
from options import Options, SkippedPartError
from tables import print_note, print_table
from timing import FOLD_COUNT, Split, Timing, make_splits, sum_fit_seconds, time_within_budget
from weka import Weka, is_logistic_slow, start_weka

EXPERIMENT_LEARNERS = ("c45", "adaboost", "random_forest")
STUDY_LEARNERS = (
    *("c45", "naive_bayes", "random_forest", "logistic", "knn", "ripper", "part", "svm"),
    *("naive_bayes filters=[discretize]", "c45 filters=[cfs]"),
)
CORE_COUNT = 2
QUICK_BUDGET_SECONDS = 0.2
# With fewer, the two threads finish unevenly, and a peer's time is overestimated.
MIN_PEER_FOLDS = 10
QUICK_NOTE = (
    f"Quick mode: matai runs all {FOLD_COUNT} folds. For each file and learner, a peer's time is "
    f"scaled from the folds that it finishes in about {QUICK_BUDGET_SECONDS} s, and at least ten."
)


def _get_budget_seconds(options: Options) -> float:
    return QUICK_BUDGET_SECONDS if options.is_quick else math.inf


def _time_weka(weka: Weka, spec: str, files: DataFiles, options: Options) -> float:
    return sum(_time_weka_on_file(weka, spec, path, options) for path in files)


@cache
def _time_weka_on_file(weka: Weka, spec: str, path: Path, options: Options) -> float:
    """Return Weka's seconds for 10x10. The cache serves the files that several parts share."""
    data = load_file(path)
    time_splits = partial(weka.time_learner, spec, data, thread_count=CORE_COUNT)
    budget_seconds = _get_budget_seconds(options)
    timing = time_within_budget(time_splits, make_splits(data), budget_seconds, MIN_PEER_FOLDS)
    return FOLD_COUNT * timing.fold_seconds


def _time_matai_study(files: DataFiles, specs: list[str]) -> tuple[float, Counter[str]]:
    """Return the wall time, and each learner's fit and predict time divided by the core count."""
    slow_paths = [path for path, data in files.items() if is_logistic_slow(data)]
    commands = (
        ([path for path in files if path not in slow_paths], specs),
        (slow_paths, [spec for spec in specs if spec != "logistic"]),
    )
    wall_seconds = 0.0
    learner_seconds: Counter[str] = Counter()

    def add_times(command_specs: list[str], file_count: int, results: matai.Results) -> None:
        fit_count = results.scores.accuracy.count()
        expected_count = FOLD_COUNT * file_count * len(command_specs)
        if fit_count != expected_count:
            raise RuntimeError(f"Expected {expected_count} scored folds, got {fit_count}.")
        for spec, seconds in zip(command_specs, sum_fit_seconds(results).values(), strict=True):
            learner_seconds[spec] += seconds / CORE_COUNT

    for paths, command_specs in commands:
        if paths and command_specs:
            read_results = partial(add_times, command_specs, len(paths))
            wall_seconds += time_compare_command(
                paths, command_specs, CORE_COUNT, read_results=read_results
            )
    return wall_seconds, learner_seconds


def _compare_study(title: str, files: DataFiles, weka: Weka, options: Options) -> None:
    specs = options.select_learners(STUDY_LEARNERS)
    wall_seconds, matai_seconds = _time_matai_study(files, specs)
    logistic_files = {path: data for path, data in files.items() if not is_logistic_slow(data)}
    weka_seconds = {
        spec: _time_weka(weka, spec, logistic_files if spec == "logistic" else files, options)
        for spec in specs
    }
    rows = [
        (f"`{spec}`", f"{matai_seconds[spec]:.2f}", f"{seconds:.1f}", f"{ratio:.1f}")
        for spec, seconds in weka_seconds.items()
        if matai_seconds[spec] and (ratio := seconds / matai_seconds[spec])
    ]
    rows.append(("Outside the fits", f"{wall_seconds - matai_seconds.total():.2f}", "", ""))
    weka_total = sum(weka_seconds.values())
    ratio_text = f"**{weka_total / wall_seconds:.1f}**"
    rows.append(("**Total**", f"{wall_seconds:.2f}", f"{weka_total:.1f}", ratio_text))
    print_table((f"{len(files)} {title} files", "matai, s", f"{weka.name}, s", "Ratio"), rows)
    if skipped := [data.name for path, data in files.items() if path not in logistic_files]:
        print_note(
            f"Neither side runs `logistic` on {', '.join(skipped)}, where Weka takes minutes. "
            "matai's total therefore has a second command, with its start-up."
        )


def benchmark_study(options: Options) -> None:
    """The study of ten learners, 10x10 on two cores"""
    if not options.weka_jars:
        raise SkippedPartError("it needs --weka JAR")
    weka = start_weka(options.weka_jars[0])
    print_note(
        "matai's total is the command's wall time, and a learner's is half of its summed fit and "
        "predict times. Weka's excludes the JVM's start, its warm-up and loading the data."
    )
    if options.is_quick:
        print_note(QUICK_NOTE)
    _compare_study("small", load_small_files(options), weka, options)
    _compare_study("two-class", load_two_class_files(options), weka, options)


def _time_sklearn_splits(estimator: object, data: matai.Dataset, splits: list[Split]) -> Timing:
    from sklearn.model_selection import cross_val_score

    X = peers.to_matrix(data)
    start_time = time.perf_counter()
    accuracies = cross_val_score(estimator, X, data.y, cv=splits, n_jobs=CORE_COUNT)
    return Timing(time.perf_counter() - start_time, accuracies.mean(), len(splits))


def _time_sklearn_experiment(files: DataFiles, options: Options) -> float:
    from sklearn import ensemble, tree

    estimators = (
        tree.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2),
        ensemble.AdaBoostClassifier(),
        ensemble.RandomForestClassifier(),
    )
    # Starting joblib's workers and importing the estimators in them is not timed.
    smallest = next(iter(files.values()))
    _time_sklearn_splits(estimators[-1], smallest, make_splits(smallest, 1))
    # Each call has a fixed dispatch cost, which a longer budget keeps from being scaled up.
    budget_seconds = 2 * _get_budget_seconds(options)
    return sum(
        FOLD_COUNT
        * time_within_budget(
            partial(_time_sklearn_splits, estimator, data),
            make_splits(data),
            budget_seconds,
            MIN_PEER_FOLDS,
        ).fold_seconds
        for data in files.values()
        for estimator in estimators
    )


def benchmark_experiment(options: Options) -> None:
    """`c45`, `adaboost` and `random_forest`, 10x10 on two cores"""
    files = load_two_class_files(options)
    matai_seconds = time_compare_command(files, EXPERIMENT_LEARNERS, CORE_COUNT)
    peer_seconds = {}
    for jar in options.weka_jars[:1] if options.is_quick else options.weka_jars:
        weka = start_weka(jar)
        peer_seconds[weka.name] = sum(
            _time_weka(weka, spec, files, options) for spec in EXPERIMENT_LEARNERS
        )
    peer_seconds["scikit-learn"] = _time_sklearn_experiment(files, options)
    seconds = {"matai": matai_seconds, **peer_seconds}
    seconds["**The fastest peer**"] = min(peer_seconds.values())
    if not options.is_quick:
        seconds["matai on one core"] = time_compare_command(files, EXPERIMENT_LEARNERS, 1)
    print_table(
        (f"{len(files)} two-class files", "Seconds", "Ratio"),
        ((name, f"{total:.1f}", f"{total / matai_seconds:.2f}") for name, total in seconds.items()),
    )
    if options.is_quick:
        print_note(f"{QUICK_NOTE} scikit-learn gets twice that time.")
