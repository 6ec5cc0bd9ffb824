"""Timing the `matai` command in a subprocess."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import matai

EXAMPLES = Path(__file__).resolve().parents[1] / "experiments"
# Part of the warning that the command prints when it compiles a kernel.
COMPILE_WARNING = "Later runs start"


def run_command(
    *arguments: object, python: Path = Path(sys.executable), **environment: str
) -> tuple[float, str]:
    """Run the `matai` that is installed beside `python`, and return its wall time and output."""
    command = [str(python.with_name("matai")), *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    seconds = time.perf_counter() - start_time
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}:\n{process.stderr}")
    return seconds, process.stdout + process.stderr


def build_compare_arguments(files: Iterable[Path], specs: Iterable[str], jobs: int) -> list[str]:
    arguments = ["compare", *map(str, files), "--jobs", str(jobs), "--no-report"]
    for spec in specs:
        arguments += ["--learner", spec]
    return arguments


def time_compare_command(
    files: Iterable[Path],
    specs: Iterable[str],
    jobs: int,
    *extra_arguments: object,
    read_results: Callable[[matai.Results], None] | None = None,
) -> float:
    """Return the wall time of `matai compare`. A run that compiles is repeated.

    `read_results` is called with the results before their directory is removed.
    """
    arguments = [*build_compare_arguments(files, specs, jobs), *extra_arguments]
    for _ in range(2):
        with tempfile.TemporaryDirectory() as output_directory:
            seconds, output = run_command(*arguments, "--out", output_directory)
            if COMPILE_WARNING not in " ".join(output.split()):
                if read_results:
                    read_results(matai.load_results(output_directory))
                return seconds
    raise RuntimeError("The command compiled kernels in two consecutive runs: check the cache.")
