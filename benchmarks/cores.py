"""The speed-up of `matai compare` from a second core, for every learner, on small files."""

import math
import re
import tempfile
import time
import traceback
from functools import cache
from pathlib import Path

import matai
from commands import run_command, time_compare_command
from data_files import is_small, load_files, load_small_files
from options import Options
from tables import log_detail, print_header, print_note, print_row
from timing import format_splitter, sum_fit_seconds

PLUGIN_PATH = Path(__file__).with_name("numpy_plugin.py")
REGRESSORS = ("linear", "model_tree")
REQUIRED_PARAMETERS = {"sklearn": "estimator=sklearn.linear_model.LogisticRegression"}
QUICK_LEARNERS = (
    *("majority", "c45", "naive_bayes", "random_forest", "logistic", "knn", "ripper", "part"),
    *("svm", "numpy_plugin"),
)
FILE_COUNT = 4
MIN_SECONDS = 5.0
TARGET_SECONDS = 5.7
CALIBRATION_SECONDS = 0.3


@cache
def list_learner_specs() -> list[str]:
    """Return a spec for each installed learner and for the NumPy plugin."""
    _, output = run_command("list", COLUMNS="200")
    section = output.partition("Learners")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\w+) ", section, re.MULTILINE)
    return [
        f"{name} {REQUIRED_PARAMETERS.get(name, '')}".strip() for name in (*names, "numpy_plugin")
    ]


def select_files(spec: str, options: Options) -> list[Path]:
    """Return up to `FILE_COUNT` small files that suit `spec`, evenly spaced by size."""
    if spec in REGRESSORS:
        files = load_files(options, lambda data: not data.classes and is_small(data))
    else:
        files = load_small_files(options)
    paths = [
        path
        for path, data in files.items()
        if not (spec == "adtree" and len(data.classes) > 2)
        and not (spec == "multinomial_nb" and (data.X < 0).any())
    ]
    count = min(FILE_COUNT, len(paths))
    return [paths[(2 * index + 1) * len(paths) // (2 * count)] for index in range(count)]


def _round_fold_count(fold_count: float) -> int:
    """Round up: to whole cross-validations, unless that would lengthen the run too much."""
    return 10 * math.ceil(fold_count / 10) if fold_count > 50 else math.ceil(fold_count)


def _estimate_fold_seconds(spec: str, paths: list[Path]) -> float:
    """Return the marginal seconds of one more fold of each of `paths`, measured in this process."""
    results = matai.compare(paths, [spec], jobs=1, splitter=format_splitter(1))
    fit_seconds = sum(sum_fit_seconds(results).values())
    if fit_seconds > CALIBRATION_SECONDS:
        return fit_seconds

    def time_folds(fold_count: int) -> float:
        with tempfile.TemporaryDirectory() as output_directory:
            start_time = time.perf_counter()
            splitter = format_splitter(fold_count)
            matai.compare(paths, [spec], jobs=1, splitter=splitter, out=output_directory)
            return time.perf_counter() - start_time

    first_seconds = time_folds(1)
    fold_count = 1
    fold_seconds = fit_seconds
    for _ in range(3):
        fold_count = max(2 * fold_count, _round_fold_count(CALIBRATION_SECONDS / fold_seconds))
        added_seconds = time_folds(fold_count) - first_seconds
        fold_seconds = max(added_seconds / (fold_count - 1), fold_seconds / 10)
        if added_seconds > CALIBRATION_SECONDS / 2:
            break
    return fold_seconds


def _time_command(spec: str, paths: list[Path], fold_count: int, jobs: int) -> float:
    arguments = ["--splitter", format_splitter(fold_count)]
    if spec == "numpy_plugin":
        arguments += ["--plugin", PLUGIN_PATH]
    return time_compare_command(paths, [spec], jobs, *arguments)


def _measure_speedup(spec: str, options: Options, startup_seconds: float) -> None:
    paths = select_files(spec, options)
    fold_seconds = _estimate_fold_seconds(spec, paths)
    one_core_seconds = 0.0
    fold_count = 0
    while one_core_seconds < MIN_SECONDS:
        work_seconds = max(TARGET_SECONDS - startup_seconds, TARGET_SECONDS / 2)
        fold_count = max(fold_count + 1, _round_fold_count(work_seconds / fold_seconds))
        one_core_seconds = _time_command(spec, paths, fold_count, 1)
        fold_seconds *= min(0.9, max(one_core_seconds - startup_seconds, 0.5) / work_seconds)
    two_core_seconds = _time_command(spec, paths, fold_count, 2)
    print_row(
        f"`{spec.split()[0]}`",
        f"{len(paths)} × {fold_count:,}",
        f"{one_core_seconds:.2f}",
        f"{two_core_seconds:.2f}",
        f"{one_core_seconds / two_core_seconds:.2f}",
        f"{(one_core_seconds - startup_seconds) / (two_core_seconds - startup_seconds):.2f}",
    )


def benchmark_cores(options: Options) -> None:
    """Two cores over one, by the command line, on small files"""
    paths = select_files("majority", options)
    startup_seconds = min(_time_command("majority", paths, 2, 1) for _ in range(2))
    print_note(
        f"Fold counts make each one-core run last at least {MIN_SECONDS:g} s. Every time includes "
        f"the command's start-up: two folds of `majority` take {startup_seconds:.2f} s."
    )
    print_header(
        "Learner", "Files × folds", "One core, s", "Two cores, s", "Ratio", "Without start-up"
    )
    matai.register(PLUGIN_PATH)
    failed_specs = []
    specs = QUICK_LEARNERS if options.is_quick and not options.learners else list_learner_specs()
    for spec in options.select_learners(specs):
        try:
            _measure_speedup(spec, options, startup_seconds)
        except Exception:
            log_detail(traceback.format_exc())
            failed_specs.append(spec)
    if failed_specs:
        raise RuntimeError(f"The measurements of {', '.join(failed_specs)} failed.")
