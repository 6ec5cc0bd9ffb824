"""Datasets, commands and reference implementations that the tests share."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import matai
from matai.components.fold_batch import FoldBatch
from matai.data.folds import assign_folds
from matai.data.preparation import prepare_training_data

PROJECT_ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = PROJECT_ROOT / "experiments" / "data"
REFERENCE_DIRECTORY = Path(__file__).with_name("reference")
FAULTS_DIRECTORY = REFERENCE_DIRECTORY / "faults"
WEKA_JAR = Path("/usr/share/java/weka.jar")
MATAI_COMMAND = [sys.executable, "-m", "matai"]
LEARNERS = [name for name in matai.installed()["learner"] if name != "sklearn"]
CLASSIFIERS, REGRESSORS = (
    [name for name in LEARNERS if getattr(matai.learner(name).effective_capabilities(), task)]
    for task in ("classification", "regression")
)
# Parameters that keep the expensive learners fast.
SMALL_LEARNER_PARAMETERS = {
    "random_forest": {"trees": 10},
    "gradient_boosting": {"iterations": 15, "min_leaf": 2, "learning_rate": 0.3},
    "additive": {"bags": 4, "iterations": 60, "learning_rate": 0.3},
    "extra_trees": {"trees": 10},
    "mlp": {"hidden": [8], "iterations": 40, "learning_rate": 0.05},
    "stacking": {"members": ["stump", {"use": "cart", "prune": "none"}], "folds": 3},
    "voting": {"members": ["cart", {"use": "random_forest", "trees": 5}]},
    "cost_sensitive": {"base": {"use": "random_forest", "trees": 10}},
    "threshold": {"base": "cart", "metric": "accuracy"},
    "tune": {"base": {"use": "cart", "prune": "none"}},
}

IS_WINE = "WINEPREFIX" in os.environ and sys.platform == "win32"
needs_weka = pytest.mark.skipif(
    not (WEKA_JAR.exists() and shutil.which("java")), reason="Debian's weka is not installed"
)


@cache
def load_example(name):
    return matai.load(DATA_DIRECTORY / f"{name}.arff")


def make_small_learner(name, **settings):
    return matai.learner(name, **SMALL_LEARNER_PARAMETERS.get(name, {}) | settings)


def make_dataset(weights=None, task=None, **columns):
    return matai.Dataset.from_pandas(pd.DataFrame(columns), weights=weights, task=task)


def run_matai(*arguments, cwd=None, **options):
    command = [*MATAI_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd, **options)
    assert "Traceback" not in process.stderr, process.stderr
    return process


def run_weka(*arguments):
    command = ["java", "-Dfile.encoding=UTF-8", "-cp", WEKA_JAR, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def predict_weka_probabilities(classifier, name, *options):
    """Return Weka's class probabilities for the training rows of `name`, to three decimals."""
    path = DATA_DIRECTORY / f"{name}.arff"
    arguments = "-t", path, "-T", path, "-p", "0", "-distribution", *options
    lines = run_weka(f"weka.classifiers.{classifier}", *arguments).splitlines()
    distributions = [line.split()[-1] for line in lines if re.match(r"\s*\d+ ", line)]
    return np.array(
        [distribution.replace("*", "").split(",") for distribution in distributions], float
    )


def assert_same_lines(actual, expected, tolerance):
    """Assert that `actual` and `expected` have the same text, with numbers within `tolerance`."""
    number_pattern = re.compile(r"-?\d+(?:\.\d+)?(?:[eE]-?\d+)?")
    assert [number_pattern.sub("#", line) for line in actual] == [
        number_pattern.sub("#", line) for line in expected
    ]
    numbers = (
        [float(text) for text in number_pattern.findall("\n".join(lines))]
        for lines in (actual, expected)
    )
    np.testing.assert_allclose(*numbers, atol=tolerance, rtol=0)


def write_text_file(directory, name, text):
    (directory / name).write_text(text, "utf-8", newline="")
    return directory / name


def compute_mean_scores(source, learners, **settings):
    return matai.compare(source, learners, **settings).summary()["mean"].tolist()


def assert_batch_matches_single_fits(spec, data, fold_count=5):
    """Check a learner's `fit_and_score_batch` against its `fit_and_score` on each fold."""
    learner = matai.learner(spec)
    data = prepare_training_data(data)
    fold_indices = assign_folds(data, fold_count, 1)
    masks = [fold_indices == fold for fold in range(fold_count)]
    batch = FoldBatch(
        data,
        [np.flatnonzero(~mask).astype(np.int32) for mask in masks],
        [np.flatnonzero(mask).astype(np.int32) for mask in masks],
        list(range(7, 7 + fold_count)),
    )
    result = learner.fit_and_score_batch(batch)
    expected = [
        learner.fit_and_score(data.take(~mask), data.take(mask).without_target(), seed)
        for mask, seed in zip(masks, batch.seeds, strict=True)
    ]
    np.testing.assert_array_equal(result.scores, np.vstack([fold.scores for fold in expected]))
    sizes = [None] * fold_count if result.model_sizes is None else list(result.model_sizes)
    assert sizes == [fold.model_size for fold in expected]
    assert list(result.details or [{}] * fold_count) == [fold.details for fold in expected]
