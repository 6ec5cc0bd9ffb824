"""Tuning and sweeps, where one fit is reused for several parameter values."""

import statistics
from functools import partial

import matai
import peers
from data_files import load_typical_files
from learners import get_spec
from options import Options
from tables import print_table
from timing import measure_best_time

DEPTHS = list(range(1, 11))
ROUNDS = list(range(10, 101, 10))


def _measure_tuning(data: matai.Dataset) -> dict[str, float]:
    from sklearn.model_selection import GridSearchCV

    ratios = {}
    for learner, parameter, peer_parameter, values in (
        ("cart", "max_depth", "max_depth", DEPTHS),
        ("adaboost", "iterations", "n_estimators", ROUNDS),
        ("gradient_boosting", "iterations", "n_estimators", ROUNDS),
    ):
        tuner = matai.learner(
            "tune", base=matai.learner(get_spec(learner)), grid={parameter: values}
        )
        peer = next(iter(peers.get_estimator_factories(learner, 100).values()))
        search = partial(
            GridSearchCV(peer(), {peer_parameter: values}).fit, peers.to_matrix(data), data.y
        )
        peer_seconds = measure_best_time(search, 1)
        seconds = measure_best_time(partial(tuner.fit, data), 2)
        ratios[f"tune {learner}, times as fast as GridSearchCV"] = peer_seconds / seconds
    return ratios


def _time_rounds(data: matai.Dataset, learner: str, iterations: object) -> float:
    spec = {"use": learner, "iterations": iterations}
    return measure_best_time(
        partial(matai.compare, data, [spec], splitter="cv repeats=1", jobs=1), 2
    )


def _measure_sweeps(data: matai.Dataset) -> dict[str, float]:
    ratios = {}
    for learner in ("adaboost", "adtree", "gradient_boosting"):
        sweep_seconds = _time_rounds(data, learner, {"each": ROUNDS})
        single_seconds = _time_rounds(data, learner, 100)
        ratios[f"each of ten for {learner}, times the largest alone"] = (
            sweep_seconds / single_seconds
        )
    return ratios


def benchmark_sweeps(options: Options) -> None:
    """Tuning and sweeps, on one thread"""
    ratios_by_dataset = {
        data.name: _measure_tuning(data) | _measure_sweeps(data)
        for data in load_typical_files(options).values()
    }
    rows = []
    for title in next(iter(ratios_by_dataset.values())):
        values = [ratios[title] for ratios in ratios_by_dataset.values()]
        mean = statistics.geometric_mean(values)
        rows.append((title, *(f"{value:.2f}" for value in (mean, *values))))
    print_table(("Work", "Geometric mean", *ratios_by_dataset), rows)
