"""How time and memory grow with the number of rows, in fitting and in loading."""

import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import generated
import matai
from learners import TREE_LEARNERS, get_spec
from options import Options
from tables import print_header, print_note, print_row, print_table
from timing import format_splitter, make_splits, measure_best_time, time_single_fits

PRINT_PEAK_MEMORY = (
    "print(1024 * int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
)


def _measure_peak_bytes(code: str) -> int:
    output = subprocess.check_output([sys.executable, "-c", f"{code}\n{PRINT_PEAK_MEMORY}"])
    return int(output.split()[-1])


def benchmark_scaling(options: Options) -> None:
    """Growth with the number of rows, on 30 features"""
    row_counts = (10_000, 100_000) if options.is_quick else (10_000, 100_000, 1_000_000)
    datasets = [generated.make_dense_dataset(row_count) for row_count in row_counts]
    repeat_count = 2 if options.is_quick else 3
    print_header(
        "Learner",
        *(f"Time, {low:,} to {high:,} rows" for low, high in pairwise(row_counts)),
        f"GB for {row_counts[-1]:,} rows, two folds at once",
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "largest.arff")
        matai.save(datasets[-1], path)
        for learner in options.select_learners(TREE_LEARNERS):
            spec = "random_forest trees=10" if learner == "random_forest" else get_spec(learner)
            seconds = []
            for data in datasets:
                splits = make_splits(data, 1)[:1]
                timings = [time_single_fits(spec, data, splits) for _ in range(repeat_count)]
                seconds.append(min(timings).seconds)
            peak_bytes = _measure_peak_bytes(
                f"import matai; matai.compare({str(path)!r}, [{get_spec(learner)!r}], "
                f"splitter={format_splitter(2)!r}, jobs=2)"
            )
            growths = (f"{high / low:.1f}×" for low, high in pairwise(seconds))
            print_row(f"`{learner}`", *growths, f"{peak_bytes / 1e9:.2f}")
    print_note(
        f"Each time is the best of {repeat_count} fits. The forest has 10 trees for its times, and "
        "100 for its memory, which is the main process's."
    )


def benchmark_loading(options: Options) -> None:
    """Loading ARFF"""
    import arff

    with tempfile.TemporaryDirectory() as directory:
        small_path = Path(directory, "small.arff")
        matai.save(generated.make_dense_dataset(106_000), small_path)
        seconds = measure_best_time(lambda: matai.load(small_path))
        peer_seconds = measure_best_time(
            lambda: arff.loads(small_path.read_text()), 1 if options.is_quick else 3
        )
        megabytes = small_path.stat().st_size / 1e6
        rows = [
            (f"{megabytes:.0f} MB", f"{seconds:.2f}", f"{peer_seconds / seconds:.1f}× liac-arff")
        ]
        if not options.is_quick:
            large_path = Path(directory, "large.arff")
            header, marker, lines = small_path.read_text().partition("@data\n")
            large_path.write_text(header + marker + lines * 10)
            peak_bytes = _measure_peak_bytes(f"import matai; matai.load({str(large_path)!r})")
            large_seconds = measure_best_time(lambda: matai.load(large_path), 2)
            result = (
                f"{large_seconds / seconds:.1f}× the time, in "
                f"{peak_bytes / large_path.stat().st_size:.1f}× the file's size"
            )
            rows.append((f"{10 * megabytes:.0f} MB", f"{large_seconds:.2f}", result))
    print_table(("File", "Seconds", "Result"), rows)
