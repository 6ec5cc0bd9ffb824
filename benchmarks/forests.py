"""Forests against scikit-learn-intelex on numeric files, with ordered and shuffled rows."""

from functools import partial

import numpy as np

import intelex
import matai
import peers
from data_files import load_files
from options import Options, SkippedPartError
from tables import log_detail, print_note, print_table, summarize_ratios
from timing import make_splits, map_measurements, time_single_fits, time_within_budget

QUICK_BUDGET_SECONDS = 0.25
FULL_BUDGET_SECONDS = 3


def _is_numeric_classification(data: matai.Dataset) -> bool:
    return bool(data.classes) and not data.schema.nominal_mask.any()


def _compare_forest(options: Options, learner: str) -> dict[str, dict[str, float]]:
    """Return the peer's time over matai's, by row order and file."""
    budget_seconds = QUICK_BUDGET_SECONDS if options.is_quick else FULL_BUDGET_SECONDS
    factory = partial(intelex.make_forest, learner, peers.ENSEMBLE_SIZES[learner])
    generator = np.random.default_rng(0)
    ratios: dict[str, dict[str, float]] = {"ordered": {}, "shuffled": {}}
    for data in load_files(options, _is_numeric_classification).values():
        intelex.check_acceleration(learner, peers.to_matrix(data), data.y)
        ordered = make_splits(data, 3)
        shuffled = [(generator.permutation(train), test) for train, test in ordered]
        for order, splits in (("ordered", ordered), ("shuffled", shuffled)):
            # This loads or compiles the kernels for this data and row order.
            time_single_fits(f"{learner} trees=2", data, splits[:1])
            timing = time_within_budget(
                partial(time_single_fits, learner, data), splits, budget_seconds
            )
            peer_timing = time_within_budget(
                partial(peers.time_estimator, factory, data), splits, budget_seconds
            )
            ratio = peer_timing.fold_seconds / timing.fold_seconds
            ratios[order][data.name] = ratio
            log_detail(f"{learner} {data.name} {order} {ratio:.2f}: {timing}, peer {peer_timing}")
    return ratios


def benchmark_forests(options: Options) -> None:
    """Forests against scikit-learn-intelex on numeric files, on one thread"""
    if not intelex.is_installed():
        raise SkippedPartError("scikit-learn-intelex is not installed")
    names = options.select_learners(list(intelex.ESTIMATOR_NAMES))
    results = map_measurements(partial(_compare_forest, options), names, options)
    print_table(
        ("Learner", "Rows", "Files", "Geometric mean", "Minimum"),
        (
            (f"`{learner}`", order, len(ratios), *summarize_ratios(ratios))
            for learner, ratios_by_order in zip(names, results, strict=True)
            for order, ratios in ratios_by_order.items()
        ),
    )
    print_note(
        "Each fold is one `fit` on `data.take(rows)`, and its predictions. On each file, the peer "
        "was checked to run oneDAL's code on one thread. It has its default of 256 bins a feature."
    )
    if options.is_quick:
        print_note(
            "Quick mode: both learners are measured at once, on the folds that each side finishes "
            f"in about {QUICK_BUDGET_SECONDS} s."
        )
