"""Detection of row and group identifiers, and the behaviour that depends on it."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.data.identifiers import is_row_counter
from matai.sklearn import Classifier
from support import make_dataset, write_text_file

ROW_INDICES = np.arange(120)
NOISE = np.random.default_rng(0).normal(size=120)
CLASSES = np.where(ROW_INDICES < 60, "a", "b")


def get_feature_names(data):
    return [feature.name for feature in data.features]


@pytest.mark.parametrize(
    "counter",
    [
        ROW_INDICES + 1000 * (ROW_INDICES >= 60),
        np.where(ROW_INDICES == 7, 6, ROW_INDICES),
        np.where(ROW_INDICES == 7, np.nan, ROW_INDICES),
        np.random.default_rng(0).permutation(120),
    ],
    ids=["jump", "repeat", "missing", "shuffled"],
)
def test_imperfect_counter_is_excluded(counter):
    assert get_feature_names(make_dataset(n=counter, x=NOISE, y=CLASSES)) == ["x"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["n", "id", "Unnamed: 0"])
@pytest.mark.parametrize("magnitude", [1e308, np.finfo(np.float64).max, np.inf])
def test_row_counter_check_does_not_overflow(name, magnitude):
    values = np.where(ROW_INDICES % 2, magnitude, -magnitude)
    assert not is_row_counter(Column(Attribute(name), values))


@pytest.mark.parametrize("name", ["subj", "PID", "client_no", "animal code", "MRN"])
def test_repeated_identifier_becomes_the_group(name):
    assert make_dataset(**{name: ROW_INDICES // 4}, x=NOISE, y=CLASSES).group.name == name


def test_nitric_oxide_is_a_measurement():
    assert get_feature_names(make_dataset(NO=ROW_INDICES // 4, x=NOISE, y=CLASSES)) == ["NO", "x"]


def test_duplicate_grouping_ignores_row_identifiers(tmp_path):
    frame = pd.DataFrame(
        {"id": [f"r{index}" for index in ROW_INDICES], "x": NOISE[ROW_INDICES // 2], "y": CLASSES}
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    groups = matai.load(tmp_path / "a.csv", group="duplicates").groups
    assert (groups[::2] == groups[1::2]).all()
    assert len(set(groups)) == 60


def test_count_table_is_detected_with_coded_factors_and_an_identifier(tmp_path):
    rows = [
        f"{index + 1},{index // 4},{index // 2 % 2},{'pq'[index % 2]},{index + 2}"
        for index in range(24)
    ]
    path = write_text_file(tmp_path, "a.csv", "\n".join(["id,grade,sex,y,n", *rows]))
    data = matai.load(path, weight="n")
    assert data.counts.sum() == sum(range(2, 26))
    assert get_feature_names(data) == ["grade", "sex"]


def test_sklearn_wrapper_keeps_identifier_like_columns():
    X = np.column_stack([ROW_INDICES, NOISE])
    assert Classifier("cart").fit(X, CLASSES).score(X, CLASSES) == 1
