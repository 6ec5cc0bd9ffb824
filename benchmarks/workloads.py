"""Workloads that run in either installation of matai, and so use only its stable API.

Usage: PYTHON workloads.py NAME ARGUMENTS_AS_JSON. The last line of stdout is the result as JSON.
"""

import json
import sys
import time

import numpy as np

import generated
import matai

# The learner of each slow default, and the data on which it is slow.
SLOW_DEFAULTS = {
    "additive": "Adult",
    "auto filters=[words]": "5,000 texts",
    "part": "50,000 rows with a 10,000-category column",
    "naive_bayes filters=[forward_select]": "500 × 100",
}


def time_cross_validation(specs: list[str], paths: list[str]) -> dict[str, dict[str, float]]:
    """Return the wall time of a warm 10x10 `matai.compare` on one thread, by learner and file."""
    seconds: dict[str, dict[str, float]] = {}
    for spec in specs:
        # This loads or compiles every kernel that the timed calls use.
        matai.compare(paths, [spec], jobs=1, splitter="cv repeats=1")
        seconds[spec] = {}
        for path in paths:
            data = matai.load(path)
            start_time = time.perf_counter()
            results = matai.compare(data, [spec], jobs=1)
            seconds[spec][data.name] = time.perf_counter() - start_time
            if results.failures:
                raise RuntimeError(results.failures[0])
    return seconds


def _make_slow_dataset(spec: str, adult_path: str, scale: float) -> matai.Dataset:
    match spec.split()[0]:
        case "additive":
            data = matai.load(adult_path)
            return data.take(np.arange(int(scale * len(data))))
        case "auto":
            return generated.make_text_dataset(int(scale * 5_000))
        case "part":
            return generated.make_many_category_dataset(int(scale * 50_000), int(scale * 10_000))
        case _:
            return generated.make_dense_dataset(500, max(10, int(scale * 100)))


def time_slow_default(spec: str, adult_path: str, scale: float) -> float:
    """Return the seconds of one fit of `spec`, on 99% of data of `scale` times the full size."""
    data = _make_slow_dataset(spec, adult_path, scale)
    # `fit_time` excludes imports, and loading or compiling kernels.
    results = matai.compare(
        data, [spec], jobs=1, splitter="holdout test=0.01 repeats=1", evaluators=["fit_time"]
    )
    if results.failures:
        raise RuntimeError(results.failures[0])
    return float(results.scores.fit_time.sum())


if __name__ == "__main__":
    workload = {"cross_validation": time_cross_validation, "slow_default": time_slow_default}
    print(json.dumps(workload[sys.argv[1]](*json.loads(sys.argv[2]))))
