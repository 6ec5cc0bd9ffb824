"""Benchmark matai against scikit-learn, Weka and other peers. See docs/performance.md.

Markdown goes to stdout as each part ends. Per-file details and errors go to stderr.
"""

import argparse
import os
import platform
import sys
import time
import traceback
from importlib import metadata
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

import accuracy  # noqa: E402
import baseline  # noqa: E402
import cores  # noqa: E402
import forests  # noqa: E402
import gil  # noqa: E402
import large_fits  # noqa: E402
import learners  # noqa: E402
import scaling  # noqa: E402
import startup  # noqa: E402
import studies  # noqa: E402
import sweeps  # noqa: E402
import warmup  # noqa: E402
import wrapper  # noqa: E402
from options import Options, SkippedPartError  # noqa: E402
from tables import log_detail, print_note  # noqa: E402

# Each function's docstring is the title of its section.
QUICK_PARTS = {
    "study": studies.benchmark_study,
    "experiment": studies.benchmark_experiment,
    "baseline": baseline.benchmark_cross_validation,
    "gil": gil.benchmark_gil,
    "forests": forests.benchmark_forests,
    "boosting": large_fits.benchmark_boosting,
    "neighbours": large_fits.benchmark_neighbours,
    "defaults": baseline.benchmark_slow_defaults,
    "compile": startup.benchmark_compilation,
    "learners": learners.benchmark_files,
    "cores": cores.benchmark_cores,
    "startup": startup.benchmark_startup,
}
PARTS = {
    "warmup": warmup.compile_kernels,
    **QUICK_PARTS,
    "loading": scaling.benchmark_loading,
    "wrapper": wrapper.benchmark_sklearn_wrapper,
    "sweeps": sweeps.benchmark_sweeps,
    "shapley": accuracy.benchmark_shapley,
    "scaling": scaling.benchmark_scaling,
    "generated": learners.benchmark_generated_data,
    "auto": accuracy.benchmark_auto,
    "additive": accuracy.benchmark_additive,
}
PEER_PACKAGES = (
    *("scikit-learn", "scikit-learn-intelex", "lightgbm", "xgboost", "xgboost-cpu", "ydf"),
    *("catboost", "interpret-core", "shap"),
)
DEBIAN_WEKA_JAR = Path("/usr/share/java/weka.jar")


def parse_arguments() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="directories of data files")
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="only these, in this order")
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"scale from fewer folds and smaller data; by default run {', '.join(QUICK_PARTS)}",
    )
    parser.add_argument("--learners", nargs="+", default=[], help="only these, by name")
    parser.add_argument("--datasets", nargs="+", default=[], help="only these, by name")
    parser.add_argument(
        "--weka",
        nargs="*",
        type=Path,
        default=[DEBIAN_WEKA_JAR] if DEBIAN_WEKA_JAR.exists() else [],
        help="Weka's jars: the fastest counts, but the study and large data use only the first",
    )
    parser.add_argument(
        "--baseline", type=Path, metavar="PYTHON", help="the interpreter of an earlier matai"
    )
    arguments = parser.parse_args()
    for path in (*arguments.directories, *arguments.weka, arguments.baseline):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    options = Options(
        directories=tuple(arguments.directories),
        learners=tuple(arguments.learners),
        datasets=tuple(arguments.datasets),
        weka_jars=tuple(arguments.weka),
        baseline_python=arguments.baseline and arguments.baseline.absolute(),
        is_quick=arguments.quick,
    )
    return arguments.parts or list(QUICK_PARTS if arguments.quick else PARTS), options


def print_environment() -> None:
    versions = [
        f"{name} {distribution.version}"
        for name in PEER_PACKAGES
        for distribution in metadata.distributions(name=name)
    ]
    print(
        f"Python {platform.python_version()} on {platform.machine()}, with "
        f"{os.process_cpu_count()} cores. {', '.join(versions)}. "
        "A ratio above 1 means that matai is faster."
    )


def run_part(name: str, options: Options) -> bool:
    """Run one part, and return False if it fails."""
    print_note(f"## {PARTS[name].__doc__} (`{name}`)")
    start_time = time.perf_counter()
    try:
        PARTS[name](options)
    except SkippedPartError as error:
        print_note(f"Skipped: {error}.")
    except Exception as error:
        traceback.print_exc()
        print_note(f"Failed: {error!r}")
        return False
    finally:
        log_detail(f"Part {name} took {time.perf_counter() - start_time:.0f} s.")
    return True


def main() -> None:
    part_names, options = parse_arguments()
    print_environment()
    failed_names = [name for name in part_names if not run_part(name, options)]
    if failed_names:
        sys.exit(f"Failed parts: {', '.join(failed_names)}.")


if __name__ == "__main__":
    main()
