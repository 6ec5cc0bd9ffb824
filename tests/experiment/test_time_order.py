"""The `time_series` splitter does not train on future rows when `time` is omitted."""

import numpy as np
import pandas as pd
import pytest

import matai
from support import FAULTS_DIRECTORY, compute_mean_scores, make_dataset

NEWEST_FIRST_PATH = FAULTS_DIRECTORY / "newest-first-time-series/data.csv"
DATES = pd.date_range("2020", periods=60).to_numpy()
NOISE = np.random.default_rng(0).normal(size=60)
PERMUTATION = np.random.default_rng(0).permutation(60)


def get_last_test_rows(splitter="time_series", **columns):
    spec = {
        "datasets": make_dataset(**columns, y=NOISE),
        "learners": "majority",
        "splitter": splitter,
    }
    (source,) = matai.api.prepare_experiment(spec).sources
    folds = list(source.splitter.make_folds(source.data, 1))
    return folds[-1].test.tolist()


def test_newest_first_file_is_split_by_its_date_column(caplog):
    (rmse,) = compute_mean_scores(NEWEST_FIRST_PATH, ["cart"], splitter="time_series")
    assert rmse == pytest.approx(6.0, abs=0.05)
    assert caplog.text.count("descending order of 'recorded'") == 1
    assert compute_mean_scores(
        NEWEST_FIRST_PATH, ["cart"], splitter="time_series time=recorded"
    ) == [rmse]


def test_ignored_date_column_still_orders_the_rows():
    source = {"path": NEWEST_FIRST_PATH, "ignore": ["recorded"]}
    (expected,) = compute_mean_scores(source, ["majority"], splitter="time_series time=recorded")
    assert compute_mean_scores(source, ["majority"], splitter="time_series") == [expected]


def test_inner_time_series_folds_accept_a_newest_first_file():
    learner = {"use": "tune", "base": "cart", "grid": {"max_depth": [1, 4]}}
    (rmse,) = compute_mean_scores(
        NEWEST_FIRST_PATH, [learner | {"splitter": "time_series"}], splitter="time_series"
    )
    explicit = learner | {"splitter": {"use": "time_series", "time": "recorded"}}
    assert compute_mean_scores(NEWEST_FIRST_PATH, [explicit], splitter="time_series") == [rmse]


@pytest.mark.parametrize(
    "columns",
    [
        {"when": DATES[PERMUTATION]},
        {"when": np.tile(DATES[:30], 2)},
        {"when": DATES[::-1], "born": DATES},
        {"timestamp": 1e9 + 60 * PERMUTATION},
        {"Year": 2020 - np.arange(60) // 12},
        {"week": 60 - np.arange(60)},
        {"quarter": [f"{2020 - index // 4}Q{4 - index % 4}" for index in range(60)]},
    ],
    ids=["shuffled", "panel", "conflict", "timestamp", "year", "week", "quarter"],
)
def test_rows_out_of_time_order_are_refused(columns):
    with pytest.raises(matai.DataError, match=rf"'{next(iter(columns))}'.*`time`"):
        get_last_test_rows(**columns)
    assert get_last_test_rows("time_series time=rows", **columns) == list(range(50, 60))


@pytest.mark.parametrize(
    "columns",
    [
        {"when": DATES, "born": DATES[PERMUTATION]},
        {"when": np.where(np.arange(60) == 9, np.datetime64("NaT", "s"), DATES)},
        {"hour": np.arange(60) % 24, "wait_time": NOISE},
    ],
    ids=["second-date", "missing-date", "cycle-and-duration"],
)
def test_chronological_rows_keep_their_order(columns):
    assert get_last_test_rows(**columns) == list(range(50, 60))
