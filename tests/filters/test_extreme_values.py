"""Filters and knn on values near the float64 limits, and on columns that vary only by rounding."""

from dataclasses import replace

import numpy as np
import pytest

import matai
from matai_filters.scaling import Pca, PcaTransform
from support import load_example, make_dataset

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# Each gives the same output when the features are multiplied by a power of two.
SCALE_INVARIANT_FILTERS = [
    "standardize",
    "normalize",
    "pca",
    "discretize",
    "discretize method=width",
    "discretize method=frequency",
]
# Each commutes with that multiplication.
SCALE_PRESERVING_FILTERS = [
    "impute",
    "smote",
    "cfs",
    "select keep=2",
    "select keep=2 by=correlation",
    "select keep=2 by=relieff",
]


def make_table(scale, low=0.0):
    values = np.random.default_rng(0).uniform(low, 1.9, (3, 60))
    classes = np.where(values[1] + values[2] / 2 > 1.7, "p", "q")
    values[0, ::9] = np.nan
    data = make_dataset(**dict(zip("abc", values, strict=True)), y=classes)
    return data.with_matrix(["a", "b", "c"], scale * values.T)


def add_constant(data, magnitude, has_rounding):
    errors = (np.arange(len(data)) % 3 - 1) * np.finfo(float).eps * has_rounding
    return data.with_columns({"total": magnitude * (1 + errors)})


@pytest.mark.parametrize("scale", [2.0**1023, 2.0**-600])
@pytest.mark.parametrize(
    "spec", [*SCALE_INVARIANT_FILTERS, "standardize keep_zeros=true", *SCALE_PRESERVING_FILTERS]
)
def test_filter_output_does_not_depend_on_magnitude(spec, scale):
    expected = matai.filtered(make_table(1), [spec]).X
    actual = matai.filtered(make_table(scale), [spec]).X
    if spec in SCALE_PRESERVING_FILTERS:
        actual = actual / scale
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("spec", [*SCALE_INVARIANT_FILTERS, *SCALE_PRESERVING_FILTERS])
def test_range_that_overflows_gives_a_result_or_a_data_error(spec):
    data = make_table(2.0**1023, low=-1.9)
    if spec in ("standardize", "normalize", "pca"):
        with pytest.raises(matai.DataError, match=r"column 'a'.*overflows float64"):
            matai.filtered(data, [spec])
        return
    expected = matai.filtered(make_table(1, low=-1.9), [spec]).X
    np.testing.assert_array_equal(
        np.isfinite(matai.filtered(data, [spec]).X), np.isfinite(expected)
    )


def test_unstandardized_pca_on_large_values():
    spec = "pca standardize=false"
    expected = matai.filtered(make_table(1), [spec]).X
    np.testing.assert_allclose(matai.filtered(make_table(1e200), [spec]).X / 1e200, expected)
    with pytest.raises(matai.DataError, match="standardize=true"):
        matai.filtered(make_table(2.0**1023), [spec])


@pytest.mark.parametrize("name", ["standardize", "normalize", "pca"])
def test_new_rows_far_outside_the_training_range_are_predicted(name):
    model = matai.learner("logistic", filters=[name]).fit(make_table(1e-3))
    np.testing.assert_allclose(model.scores(make_table(2.0**1023, low=-1.9)).sum(axis=1), 1)


def test_pca_without_features_predicts_the_prior():
    data = make_table(1).with_features([])
    scores = matai.learner("logistic filters=[pca]").fit(data).scores(data)
    np.testing.assert_allclose(scores[0], data.prior(), atol=0.01)


@pytest.mark.parametrize("magnitude", [1.0, 1e20])
@pytest.mark.parametrize(
    "spec",
    [
        "knn k=1",
        "knn weighting=distance",
        "logistic filters=[standardize]",
        "logistic filters=[normalize]",
        "logistic filters=[pca]",
        "logistic filters=[{use: pca, standardize: false}]",
        "logistic filters=[smote]",
    ],
)
def test_column_that_varies_only_by_rounding_is_constant(spec, magnitude):
    table = make_table(1)
    exact = add_constant(table, magnitude, has_rounding=False)
    rounded = add_constant(table, magnitude, has_rounding=True)
    shifted = add_constant(table, 0.99 * magnitude, has_rounding=False)
    expected_model = matai.learner(spec).fit(exact.take(range(40)))
    model = matai.learner(spec).fit(rounded.take(range(40)))
    np.testing.assert_allclose(model.scores(rounded), expected_model.scores(exact), atol=1e-7)
    np.testing.assert_allclose(model.scores(shifted), expected_model.scores(shifted), atol=1e-7)


@pytest.mark.parametrize("standardize", [True, False])
def test_pca_output_does_not_depend_on_batch_size(standardize):
    data = load_example("glass")
    transform = Pca(standardize=standardize).train(data, 1)
    single_rows = [transform.apply(data.take([index])).X[0] for index in range(40)]
    np.testing.assert_array_equal(single_rows, transform.apply(data).X[:40])
    unrounded = replace(transform, resolutions=None).apply(data).X
    np.testing.assert_allclose(transform.apply(data).X, unrounded, rtol=0, atol=1e-9)


def test_pca_lists_tied_loadings_in_column_order():
    loadings = np.tile([0.1, -0.2], 20)
    loadings[5] -= 1e-16
    projection = PcaTransform(
        output_names=("pc1",),
        input_names=tuple(f"x{index}" for index in range(40)),
        centres=np.zeros(40),
        scales=np.ones(40),
        loadings=loadings[:, None],
    )
    assert "pc1 = -0.20 x1 -0.20 x3 -0.20 x5 -0.20 x7" in projection.describe()


def test_knn_ties_rows_that_differ_by_rounding_at_zero_distance():
    data = make_dataset(x=[0, 0.3, 0.1 + 0.2, 1], y=[0.5, 2.0, 4.0, 9.5])
    assert matai.learner("knn k=1").fit(data).scores(data)[1, 0] == pytest.approx(3)
