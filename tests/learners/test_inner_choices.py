"""Choices made on inner folds do not overfit, as they would on the training rows."""

import numpy as np
import pandas as pd
import pytest

import matai


def make_data(seed, row_count=200, signal=0.0):
    """Return 8 features, of which only the first is related to the class, by `signal`."""
    generator = np.random.default_rng(seed)
    is_positive = np.arange(row_count) % 2 == 0
    values = generator.normal(size=(row_count, 8))
    values[:, 0] += signal * is_positive
    values[generator.random(values.shape) < 0.05] = np.nan
    return matai.Dataset.from_pandas(pd.DataFrame(values).assign(y=is_positive))


def test_adtree_stops_early_with_one_informative_feature():
    # Training error falls with every round, so choosing by it would take nearly all 50.
    learner = matai.learner("adtree iterations=auto")
    datasets = [make_data(seed, signal=2.5) for seed in range(5)]
    round_counts = [len(list(learner.fit(data).staged_scores(data))) for data in datasets]
    assert np.median(round_counts) <= 10


def test_forward_select_selects_few_noise_features():
    # An unpruned tree's training error falls with every feature.
    spec = "forward_select base=cart base.prune=none base.min_leaf=15"
    selected_counts = [len(matai.filtered(make_data(seed), [spec]).features) for seed in range(5)]
    assert np.mean(selected_counts) <= 2


def test_threshold_reaches_target_recall_with_overfitting_base():
    model = matai.learner("threshold recall=0.9").fit(make_data(0, 400, signal=1))
    test = make_data(1, 2000, signal=1)
    is_positive = test.y == test.positive
    recall = np.mean(model.predict_codes(test)[is_positive] == test.positive)
    assert recall == pytest.approx(0.9, abs=0.06)


def test_meta_learner_is_not_readable_by_default():
    class MinimalWrapper(matai.MetaLearner):
        name = "minimal_wrapper"

    assert not matai.learner(MinimalWrapper, base="c45").is_readable()
    assert matai.learner("threshold base=c45").is_readable()


def test_tune_defaults_to_one_inner_repeat_for_any_splitter():
    assert matai.learner("tune", splitter={"use": "cv", "folds": 3}).splitter.repeats == 1
    assert matai.learner("tune", splitter="holdout").splitter.repeats == 1
    assert matai.learner("tune", splitter={"use": "cv", "repeats": 4}).splitter.repeats == 4


def test_stacking_on_few_rows_stays_close_to_its_worst_member():
    def make_small_dataset(seed):
        values = np.random.default_rng(seed).normal(size=(30, 4))
        return matai.Dataset.from_pandas(pd.DataFrame(values), name=f"small{seed}")

    members = ["random_forest", "knn", "gradient_boosting"]
    datasets = [make_small_dataset(seed) for seed in range(4)]
    results = matai.compare(datasets, ["stacking", *members], splitter="cv folds=5 repeats=1")
    errors = results.summary().pivot(index="dataset", columns="learner", values="mean")
    # The targets are noise, and the worst member differs by fold, so the ratio can just exceed 1.
    assert (errors["stacking"] / errors[members].max(axis=1)).max() <= 1.05
