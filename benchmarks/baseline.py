"""This installation against an earlier one, each running workloads.py in its own interpreter."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from data_files import load_small_files
from options import Options
from tables import print_header, print_note, print_row, summarize_ratios
from workloads import SLOW_DEFAULTS

CROSS_VALIDATED_LEARNERS = ("majority", "naive_bayes", "knn", "cart", "c45")
QUICK_SCALE = 0.25


def run_workload(python: Path | str, name: str, *arguments: object) -> Any:
    script = Path(__file__).with_name("workloads.py")
    command = [python, script, name, json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def benchmark_cross_validation(options: Options) -> None:
    """10x10 on small files against the baseline, on one thread"""
    baseline_python = options.require_baseline()
    paths = list(load_small_files(options))
    specs = options.select_learners(CROSS_VALIDATED_LEARNERS)
    current, baseline = (
        run_workload(python, "cross_validation", specs, paths)
        for python in (sys.executable, baseline_python)
    )
    print_header(
        f"{len(paths)} small files", "Now, s", "Baseline, s", "Ratio", "Geometric mean", "Minimum"
    )
    for spec in specs:
        seconds = sum(current[spec].values())
        baseline_seconds = sum(baseline[spec].values())
        ratios = {name: baseline[spec][name] / value for name, value in current[spec].items()}
        print_row(
            f"`{spec}`",
            *(f"{value:.2f}" for value in (seconds, baseline_seconds, baseline_seconds / seconds)),
            *summarize_ratios(ratios),
        )
    print_note("Each file is one `matai.compare(jobs=1)` call in a warm process, by wall time.")


def find_adult_file(options: Options) -> Path | None:
    paths = (path for directory in options.directories for path in directory.glob("adult.*"))
    return next(paths, None)


def benchmark_slow_defaults(options: Options) -> None:
    """Slow defaults against the baseline, on one thread"""
    baseline_python = options.require_baseline()
    adult_path = find_adult_file(options)
    scale = QUICK_SCALE if options.is_quick else 1
    specs = options.select_learners(list(SLOW_DEFAULTS))
    if adult_path is None and "additive" in specs:
        specs.remove("additive")
        print_note("`additive` is skipped: no directory has a file named adult.*.")

    def time_both_sides(spec: str) -> list[float]:
        return [
            run_workload(python, "slow_default", spec, adult_path, scale)
            for python in (sys.executable, baseline_python)
        ]

    print_header("One fit", "Now, s", "Baseline, s", "Ratio")
    with ThreadPoolExecutor(2 if options.is_quick else 1) as pool:
        for spec, (seconds, baseline_seconds) in zip(
            specs, pool.map(time_both_sides, specs), strict=True
        ):
            values = seconds, baseline_seconds, baseline_seconds / seconds
            print_row(f"`{spec}` on {SLOW_DEFAULTS[spec]}", *(f"{value:.2f}" for value in values))
    if options.is_quick:
        print_note(
            f"Quick mode: two fits run at a time, on {QUICK_SCALE:.0%} of the stated rows and "
            "categories, or for `forward_select` of the columns."
        )
