"""Dataset roles, views, and derived columns and rows."""

import numpy as np
import pandas as pd
import pytest

import matai
from support import DATA_DIRECTORY, load_example, make_dataset


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1, 1, 0], "classification"),
        ([1, 2, 3, 1], "classification"),
        ([1, 5, 20, 3], "regression"),
        ([0.5, 1, 1, 0.5], "regression"),
    ],
)
def test_task_is_inferred_from_integer_codes(values, task):
    assert make_dataset(x=range(4), y=values).task == task
    assert make_dataset(x=range(4), y=values, task="regression").task == "regression"


def test_target_by_name_or_position():
    for target in ("sepalwidth", "SepalWidth", 2, -4, "2"):
        data = matai.load(DATA_DIRECTORY / "iris.arff", target, ignore=["class"])
        assert [feature.name for feature in data.features] == [
            "sepallength",
            "petallength",
            "petalwidth",
        ]
        assert data.to_pandas().shape == (150, 5)
    with pytest.raises(matai.DataError, match="Did you mean 'class'"):
        matai.load(DATA_DIRECTORY / "iris.arff", "clas")


def test_numeric_arff_target_converts_to_classes():
    assert (
        matai.load(DATA_DIRECTORY / "iris.arff", "petalwidth", task="classification").classes[0]
        == "0.1"
    )


def test_identifiers_text_and_unlabelled_rows_are_dropped_with_one_warning_each(caplog):
    row_indices = np.arange(40)
    data = make_dataset(
        id=row_indices,
        code=[f"r{index}" for index in row_indices],
        note=[f"this is note number {index % 30}" for index in row_indices],
        age=row_indices * 1.5,
        y=[None, *np.where(row_indices[1:] < 20, "a", "b")],
    )
    for _ in range(2):
        model = matai.learner("id3").fit(data)
    assert [feature.name for feature in model.schema.features] == ["age"]
    assert caplog.text.count("left out") == 4
    assert len(data) == 40
    assert model.predict(pd.DataFrame({"age": [3, 50]})).tolist() == ["a", "b"]


def test_view_exposes_only_its_rows_and_is_read_only():
    view = load_example("iris").take([3, 100])
    assert view.to_pandas()["sepallength"].tolist() == [4.6, 6.3]
    for array in (view.X, view.y, view.weights):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    features_only = view.without_target()
    assert "class" not in features_only.to_pandas()
    for read_target in (lambda: features_only.y, lambda: features_only.column("class")):
        with pytest.raises(matai.DataError):
            read_target()


def test_prediction_matches_columns_by_name_and_labels_by_text():
    data = load_example("credit-g")
    model = matai.learner("c45").fit(data)
    frame = data.to_pandas().drop(columns="class").iloc[:, ::-1]
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), str)).assign(
        extra=[[]] * 1000
    )
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(data))
    with pytest.raises(matai.DataError, match="'duration'"):
        model.predict(frame.drop(columns="duration"))
    with pytest.raises(matai.DataError, match="'old' in column 'age', row 1, is not a number"):
        model.predict(frame.assign(age="old"))


def test_date_thresholds_are_printed_as_dates():
    data = make_dataset(day=pd.date_range("2021-01-01", periods=6, freq="2D"), y=list("aaabbb"))
    assert "day <= 2021-01-06: a" in str(matai.learner("id3").fit(data))


def test_replace_rejects_unknown_fields_and_drops_cached_properties():
    data = make_dataset(x=[1.5, 2.5], y=["a", "b"])
    assert data.X.tolist() == [[1.5], [2.5]]
    assert data._replace(_row_indices=np.int32([1, 0])).X.tolist() == [[2.5], [1.5]]
    with pytest.raises(TypeError, match="no field '_rows'"):
        data._replace(_rows=np.int32([1, 0]))


def test_with_columns_pads_a_view_and_shares_unchanged_columns():
    data = make_dataset(x=[1.5, 2.5, 3.5], z=[0.5, 0.5, 1.5], y=["a", "b", "a"])
    derived = data.take([0, 2]).with_columns({"x": np.negative, "new": [7, 8]})
    assert derived.X.tolist() == [[-1.5, 0.5, 7], [-3.5, 1.5, 8]]
    assert derived._get_column("z") is data._get_column("z")
    assert derived.with_matrix(["x"], [[0], [1]]).get_attribute("x").version == 2


@pytest.mark.parametrize(
    ("like", "expected_weight", "expected_site", "expected_group"),
    [(None, 2, np.nan, 2), ([1], 3, 20, 1)],
)
def test_with_rows_copies_metadata_only_from_like(
    like, expected_weight, expected_site, expected_group
):
    data = make_dataset(weights=[1, 3], site=[10, 20], x=[1.5, 2.5], y=["a", "b"])
    extended = data.with_group("site").with_rows([[9.5]], [0], like)
    assert extended.X.tolist() == [[1.5], [2.5], [9.5]]
    assert extended.y.tolist() == [0, 1, 0]
    assert extended.weights.tolist() == [1, 3, expected_weight]
    assert extended.groups.tolist() == [0, 1, expected_group]
    np.testing.assert_array_equal(extended.column("site"), [10, 20, expected_site])
