"""Filters that resample, reweight or mislabel the training rows."""

import numpy as np
import pandas as pd
import pytest

import matai
from support import load_example, make_dataset


def test_smote_interpolates_between_neighbours():
    x = np.append([0, 1, 100, 101], np.arange(40) + 0.5)
    categories = [*"uuvv", *"w" * 40]
    data = make_dataset(x=x, twice=2 * x, c=categories, y=["rare"] * 4 + ["common"] * 40)
    rows = matai.filtered(data, ["smote k=1"])
    assert rows.class_weights().tolist() == [40, 40]
    np.testing.assert_array_equal(rows.X[:44], data.X)
    new_x, twice, new_codes = rows.X[44:].T
    assert (new_x % 100 > 0).all()
    assert (new_x % 100 < 1).all()
    np.testing.assert_allclose(twice, 2 * new_x)
    assert new_codes.tolist() == (new_x // 100).tolist()
    assert (new_x > 50).sum() == 18


def test_smote_never_mixes_groups():
    generator = np.random.default_rng(0)
    site = np.arange(90) % 9
    data = make_dataset(
        g=site, x=site + generator.random(90) * 0.9, y=np.arange(90) < 20
    ).with_group("g")
    rows = matai.filtered(data, ["smote"])
    assert len(rows) == 140
    assert (rows.column("x") // 1 == rows.column("g")).all()


def test_undersample_and_balance_reach_the_expected_class_weights():
    data = load_example("credit-g")
    assert matai.filtered(data, ["undersample"]).class_weights().tolist() == [300, 300]
    assert matai.filtered(data, ["undersample ratio=0.5"]).class_weights().tolist() == [600, 300]
    assert matai.filtered(data, ["balance"]).class_weights() == pytest.approx([500, 500])


def test_label_noise_changes_the_requested_fraction():
    data = load_example("iris")
    noisy = matai.filtered(data, ["label_noise share=0.2"])
    assert np.count_nonzero(noisy.y != data.y) == 30


def test_resampling_affects_only_training_rows():
    data = make_dataset(x=np.arange(100) % 2 + 0.5, y=np.arange(100) % 2)
    # Every training label is flipped, so every test row is misclassified.
    results = matai.compare(data, ["cart filters=[{use: label_noise, share: 1}]"])
    assert results.scores.accuracy.max() == 0
    model = matai.learner("random_forest", trees=5, filters=["smote"]).fit(load_example("labor"))
    assert len(model.predict(load_example("labor"))) == 57
    assert model.out_of_bag_error is None


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [("over_sampling.SMOTE", [225, 225]), ("under_sampling.RandomUnderSampler", [126, 126])],
)
def test_imbalanced_learn_sampler_balances_classes_and_keeps_input_rows(sampler, expected):
    pytest.importorskip("imblearn")
    data = load_example("ionosphere")
    rows = matai.filtered(data, [f"sklearn estimator=imblearn.{sampler}"])
    assert rows.class_weights().tolist() == expected
    input_rows = pd.DataFrame(data.X).assign(y=data.y).drop_duplicates()
    assert len(pd.DataFrame(rows.X).assign(y=rows.y).merge(input_rows)) >= min(351, 2 * expected[0])
