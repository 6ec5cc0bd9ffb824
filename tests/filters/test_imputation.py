"""A batch need not have missing values in the columns where the training rows did."""

import numpy as np
import pytest

import matai
from support import FAULTS_DIRECTORY, compute_mean_scores, load_example

CASE_DIRECTORY = FAULTS_DIRECTORY / "impute-complete-rows"


def test_imputation_cross_validates_when_a_fold_is_complete():
    results = matai.compare(CASE_DIRECTORY / "data.csv", ["c45 filters=[impute]"])
    assert results.summary()["mean"].tolist() == pytest.approx([0.987], abs=0.005)


@pytest.mark.parametrize("name", ["vote", "labor", "soybean"])
def test_imputation_cross_validates_on_bundled_data(name):
    (accuracy,) = compute_mean_scores(
        load_example(name), ["c45 filters=[impute]"], splitter="cv repeats=1"
    )
    assert accuracy > 0.7


@pytest.mark.parametrize("filters", ["impute", "impute,standardize", "impute,one_hot,pca"])
def test_single_row_predictions_match_batch_predictions(filters):
    data = load_example("labor")
    model = matai.learner(f"naive_bayes filters=[{filters}]").fit(data)
    single_rows = [model.scores(data.take([index]))[0] for index in range(len(data))]
    np.testing.assert_allclose(single_rows, model.scores(data), atol=1e-9)
