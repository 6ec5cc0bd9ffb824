"""Batches of folds behind a filter, and the reuse of a selection in inner folds."""

import numpy as np
import pytest

import matai
from matai.components.filter_batches import fit_and_score_filtered_batch, supports_filtered_batches
from matai.components.fold_batch import FoldBatch
from matai.data.preparation import prepare_training_data
from matai_filters.feature_selection import Cfs
from support import load_example


@pytest.mark.parametrize("name", ["labor", "glass", "vote"])
@pytest.mark.parametrize("learner_name", ["naive_bayes", "c45"])
@pytest.mark.parametrize("filter_name", ["discretize", "cfs"])
def test_filtered_batch_matches_single_fits(name, learner_name, filter_name):
    data = load_example(name)
    if name == "glass":
        data = data.take(np.random.default_rng(0).permutation(len(data))[:150])
    data = prepare_training_data(data)
    learner = matai.learner(f"{learner_name} filters=[{filter_name}]")
    rows = np.arange(len(data), dtype=np.int32)
    # The repeated fold has the same transform as the first.
    masks = [rows % 4 == fold for fold in (0, 1, 2, 0, 3)]
    batch = FoldBatch(
        data, [rows[~mask] for mask in masks], [rows[mask] for mask in masks], [1] * 5
    )
    result = fit_and_score_filtered_batch(learner, batch)
    expected = [
        learner.fit_and_score(data.take(~mask), data.take(mask).without_target()) for mask in masks
    ]
    np.testing.assert_array_equal(result.scores, np.vstack([fold.scores for fold in expected]))
    assert result.model_sizes == [fold.model_size for fold in expected]
    assert result.details == [fold.details for fold in expected]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("naive_bayes filters=[discretize]", True),
        ("naive_bayes", False),
        ("naive_bayes filters=[smote]", False),
        ("naive_bayes filters=[smote,cfs]", False),
        ("cart filters=[cfs]", False),
    ],
)
def test_only_declared_components_support_filtered_batches(spec, expected):
    assert supports_filtered_batches(matai.learner(spec), load_example("iris")) == expected


def test_selection_is_fitted_once_for_each_inner_training_set(monkeypatch):
    training_sets = []
    train = Cfs.train

    def record_training_set(self, data, seed):
        training_sets.append(data.X.tobytes())
        return train(self, data, seed)

    monkeypatch.setattr(Cfs, "train", record_training_set)
    matai.learner("tune filters=[cfs]").fit(load_example("iris"))
    assert len(training_sets) == len(set(training_sets))
