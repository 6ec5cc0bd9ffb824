"""Warm starts and multithreaded fits save time without changing any result."""

import os
import signal
import threading
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import matai
from matai.base import progress
from matai.trees.grower import Grower
from support import load_example

WARM_START_CASES = [
    ("adaboost", "iterations", [1, 9, 4]),
    ("adaboost algorithm=m1 base=c45", "iterations", [3, 1]),
    ("adtree", "iterations", [0, 20, 7]),
    ("gradient_boosting sample=0.7 min_leaf=3", "iterations", [2, 9]),
    ("random_forest", "trees", [3, 7]),
    ("extra_trees filters=[impute]", "trees", [3, 7]),
    ("bagging base=naive_bayes", "members", [2, 3]),
    ("cart", "max_depth", [1, None, 3]),
    ("cart", "prune", ["none", "cv", 0.02]),
    ("id3", "max_depth", [2, 5]),
    ("potential_tree max_splits=6", "max_depth", [2, 5]),
]


@pytest.mark.parametrize(("spec", "name", "values"), WARM_START_CASES)
def test_warm_started_scores_match_separate_fits(spec, name, values):
    learners = [matai.learner(spec, **{name: value}) for value in values]
    settings = {"splitter": "cv folds=3 repeats=1", "evaluators": ["log_loss", "model_size"]}
    data = [load_example("labor"), load_example("soybean")]
    joint_scores = matai.compare(data, learners, **settings).scores
    for label, learner in zip(joint_scores.learner.unique(), learners, strict=True):
        separate_scores = matai.compare(data, [learner], **settings).scores
        learner_scores = joint_scores[joint_scores.learner == label]
        np.testing.assert_array_equal(learner_scores.iloc[:, 4:6], separate_scores.iloc[:, 4:6])


def test_one_tree_per_fold_serves_every_max_depth(monkeypatch):
    calls = []
    grow = Grower.try_grow_tree
    monkeypatch.setattr(Grower, "try_grow_tree", lambda *args: calls.append(1) or grow(*args))
    spec = {"use": "cart", "prune": "none", "max_depth": {"each": [1, 2, 3, 9]}}
    matai.compare(load_example("glass"), [spec], splitter="cv folds=3 repeats=1")
    assert len(calls) == 3
    matai.learner("tune base.prune=none").fit(load_example("glass"))
    assert len(calls) == 3 + 5 + 1


def test_warm_started_fit_time_is_prorated():
    spec = {"use": "gradient_boosting", "iterations": {"each": [50, 100]}}
    clock = iter(range(10**6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "matai.components.fold_cache.get_active_seconds", lambda: 1000.0 * next(clock)
        )
        results = matai.compare(
            load_example("iris"),
            [spec],
            splitter="holdout repeats=1",
            evaluators=["fit_time"],
            jobs=1,
        )
    assert results.scores.fit_time[0] == pytest.approx(500, abs=100)


@pytest.mark.parametrize("name", ["auto", "additive iterations=20"])
def test_predictions_are_independent_of_thread_count(name):
    data = load_example("segment")
    serial_model, parallel_model = (
        matai.train(data, name, splitter=None, jobs=job_count).model for job_count in (1, 2)
    )
    np.testing.assert_array_equal(serial_model.scores(data), parallel_model.scores(data))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send a process its own Ctrl-C")
def test_long_fit_reports_progress_and_stops_on_sigint(monkeypatch):
    fit_ended = threading.Event()
    progress_updates = []

    class Endless(matai.Learner):
        name = "endless"
        capabilities = matai.ANY_DATA

        def train(self, data, seed):
            try:
                while not fit_ended.wait(0.01):
                    matai.report_progress(3, 9)
                    matai.stop_if_cancelled()
            finally:
                fit_ended.set()

    def show_progress(completed_count, total_count):
        if total_count and not progress_updates:
            progress_updates.append((completed_count, total_count))
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "open_progress_bar", lambda: nullcontext(show_progress))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        Endless().fit(
            matai.Dataset.from_pandas(pd.DataFrame(np.random.default_rng(0).random((11_000, 11))))
        )
    signal.signal(signal.SIGINT, previous_handler)
    assert fit_ended.wait(30)
    assert progress_updates == [(3, 9)]
