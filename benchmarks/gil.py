"""The time for which the command's main process holds the GIL, sampled with py-spy."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from commands import COMPILE_WARNING, build_compare_arguments
from data_files import load_small_files
from options import Options
from studies import CORE_COUNT, STUDY_LEARNERS
from tables import print_note, print_table

SAMPLES_PER_SECOND = 100
# Runs the command, and prints its exit status and the processor time of it and its workers.
LAUNCHER = """
import atexit, os, runpy
status = 1
atexit.register(lambda: print("Status", status, "processor seconds", *os.times()[:4]))
try:
    runpy.run_module("matai", run_name="__main__")
    status = 0
except SystemExit as error:
    status = error.code or 0
"""


def _sample_command(arguments: list[str]) -> tuple[str, list[str]]:
    """Return the output of py-spy and the command, and the stacks that held the GIL."""
    with tempfile.TemporaryDirectory() as directory:
        stacks_path = Path(directory, "stacks.txt")
        command = [
            *(Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking"),
            *("--rate", str(SAMPLES_PER_SECOND), "--format", "raw", "--output", stacks_path),
            *("--", sys.executable, "-c", LAUNCHER, *arguments, "--out", Path(directory, "out")),
        ]
        # py-spy's exit status is not the command's, so the launcher prints that.
        process = subprocess.run(command, capture_output=True, text=True)
        output = " ".join((process.stdout + process.stderr).split())
        if "Status 0 processor" not in output or not stacks_path.exists():
            raise RuntimeError(f"The command failed under py-spy: {output}")
        return output, stacks_path.read_text().splitlines()


def _measure_gil(options: Options, jobs: int) -> None:
    files = load_small_files(options)
    arguments = build_compare_arguments(files, options.select_learners(STUDY_LEARNERS), jobs)
    output, stacks = _sample_command(arguments)
    if COMPILE_WARNING in output:
        output, stacks = _sample_command(arguments)
    # The user and system times of the main process, and then of its children.
    processor_seconds = [*map(float, output.partition("processor seconds")[2].split()[:4])]
    total_seconds = sum(processor_seconds)
    sample_count, error_count = map(
        int, re.search(r"Samples: (\d+) Errors: (\d+)", output).groups()
    )
    import_count = sum(int(line.split()[-1]) for line in stacks if "_find_and_load" in line)
    seconds = {
        "The main process holds the GIL": (sample_count + error_count) / SAMPLES_PER_SECOND,
        "Of that, in imports": import_count / SAMPLES_PER_SECOND,
        "Of that, in unreadable samples": error_count / SAMPLES_PER_SECOND,
        "Processor time of the main process": sum(processor_seconds[:2]),
        "Processor time of all processes": total_seconds,
    }
    print_table(
        (f"{len(files)} small files, --jobs {jobs}", "Seconds", "Fraction"),
        ((name, f"{value:.2f}", f"{value / total_seconds:.1%}") for name, value in seconds.items()),
    )


def benchmark_gil(options: Options) -> None:
    """The GIL in the study of ten on small files, on two cores"""
    # With two jobs, the main process does half of the fits. With more, it only coordinates.
    for jobs in (CORE_COUNT, CORE_COUNT + 1):
        _measure_gil(options, jobs)
    print_note(
        f"py-spy samples {SAMPLES_PER_SECOND} times a second, without pausing the process. A "
        "sample is unreadable if a stack changes during it, and then counts as holding the GIL. "
        "So is a thread that holds it while waiting for a core: the figure is an upper bound."
    )
