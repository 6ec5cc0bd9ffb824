"""The command's start-up time, and the time that the demo's first run spends compiling."""

import shutil
import sys
import tempfile
from pathlib import Path

from commands import EXAMPLES, run_command
from options import Options
from tables import print_header, print_note, print_row


def benchmark_startup(options: Options) -> None:
    """Start-up, with bytecode and kernels cached"""
    iris_path = EXAMPLES / "data" / "iris.arff"
    repeat_count = 3 if options.is_quick else 7
    print_header("Command", "Seconds")
    for title, arguments in {
        "`matai --help`": ["--help"],
        "`matai list`": ["list"],
        "`matai train -l c45` on iris": ["train", iris_path, "-l", "c45"],
    }.items():
        print_row(title, f"{min(run_command(*arguments)[0] for _ in range(repeat_count)):.2f}")


def _time_demo(python: Path, options: Options) -> list[float]:
    """Return the wall times of the demo with an empty kernel cache, and with a full one."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(EXAMPLES / "data", Path(directory, "data"))
        text = (EXAMPLES / "uci.yaml").read_text()
        if options.is_quick:
            text += "\nsplitter: {use: cv, repeats: 1}\n"
        demo_path = Path(directory, "uci.yaml")
        demo_path.write_text(text)
        return [
            run_command(
                *("run", demo_path, "--jobs", 2, "--out", Path(directory, name)),
                python=python,
                MATAI_CACHE_DIR=str(Path(directory, "cache")),
            )[0]
            for name in ("first", "later")
        ]


def benchmark_compilation(options: Options) -> None:
    """The demo's first run, on two cores"""
    installations = {"Now": Path(sys.executable)}
    if options.baseline_python:
        installations["Baseline"] = options.baseline_python
    print_header("Installation", "First run, s", "Later run, s", "Compiling, s", "Over now")
    compile_seconds = {}
    for name, python in installations.items():
        first_seconds, later_seconds = _time_demo(python, options)
        compile_seconds[name] = first_seconds - later_seconds
        print_row(
            name,
            *(f"{value:.1f}" for value in (first_seconds, later_seconds, compile_seconds[name])),
            f"{compile_seconds[name] / compile_seconds['Now']:.2f}",
        )
    if options.is_quick:
        print_note("Quick mode: the demo runs one repeat of cross-validation instead of ten.")
