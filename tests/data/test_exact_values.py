"""Integers, numbers, dates and times keep the values that were written."""

from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import matai
from matai.columns import dates
from matai.columns.schema import Attribute, Notation, Schema
from matai.io.options import ReadOptions
from matai.io.reading import read_rows, read_verbatim
from matai_filters.dates import DatePartsTransform
from support import FAULTS_DIRECTORY, make_dataset, run_matai, write_text_file

WIDE_IDS = [1234567890123456001, -1234567890123456002, None, 7]
WIDE_TEXTS = ["1234567890123456001", "-1234567890123456002", "?", "7"]
CLASSES = ["a", "b", "a", "b"]
ARFF_HEADER = "@relation r\n@attribute x {}\n@attribute y {{a,b}}\n@data\n"


def format_column(data, name):
    return [data.get_attribute(name).format_value(value) for value in data.column(name)]


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


def test_predict_keeps_every_digit_of_parquet_identifiers(tmp_path):
    path = FAULTS_DIRECTORY / "wide-integer-ids/data.parquet"
    matai.learner("majority").fit(matai.load(path)).save(tmp_path / "model.matai")
    output = run_matai("predict", tmp_path / "model.matai", path, "--keep", "order_id").stdout
    identifiers = [int(line.split(",")[0]) for line in output.splitlines()[1:]]
    assert identifiers == list(range(1234567890123456001, 1234567890123456041))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "arff", "parquet"])
def test_wide_integers_round_trip_in_every_format(tmp_path, suffix):
    pq.write_table(pa.table({"x": WIDE_IDS, "y": CLASSES}), tmp_path / "source.parquet")
    matai.save(matai.load(tmp_path / "source.parquet"), tmp_path / f"copy.{suffix}")
    assert format_column(matai.load(tmp_path / f"copy.{suffix}"), "x") == WIDE_TEXTS


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.array(WIDE_IDS, "Int64"), "y": CLASSES}),
        pd.DataFrame({"x": [value and Decimal(value) for value in WIDE_IDS], "y": CLASSES}),
        pl.DataFrame({"x": WIDE_IDS, "y": CLASSES}),
    ],
)
def test_wide_integers_in_frames(frame):
    assert format_column(matai.Dataset.from_pandas(frame), "x") == WIDE_TEXTS


def test_only_integers_beyond_float_precision_become_nominal():
    data = make_dataset(wide=[2**53 + 1, 1], exact=[2**53, 1], real=[1e19, 1.0], y=[0, 1])
    assert [feature.kind for feature in data.features] == ["nominal", "numeric", "numeric"]


def test_wide_integers_in_a_numeric_arff_attribute(tmp_path):
    rows = "".join(f"{text},{label}\n" for text, label in zip(WIDE_TEXTS, CLASSES, strict=True))
    path = write_text_file(tmp_path, "data.arff", ARFF_HEADER.format("numeric") + rows)
    data = matai.load(path)
    assert format_column(data, "x") == WIDE_TEXTS
    assert read_verbatim(path, data.schema, ["x"], ReadOptions())["x"][:2] == WIDE_TEXTS[:2]
    assert matai.load(path, types={"x": "numeric"}).column("x")[0] == float(WIDE_IDS[0])


def test_large_floats_in_arff_stay_numeric(tmp_path):
    text = ARFF_HEADER.format("numeric") + "12345678901234567000,a\n3,b\n"
    assert (
        matai.load(write_text_file(tmp_path, "data.arff", text)).get_attribute("x").kind
        == "numeric"
    )


def test_wide_integers_in_excel(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], [WIDE_TEXTS[0], "a"], [WIDE_TEXTS[1], "b"]]:
        workbook.active.append(row)
    workbook.active["A2"].data_type = "n"
    workbook.active["A3"].data_type = "n"
    workbook.save(tmp_path / "data.xlsx")
    assert format_column(matai.load(tmp_path / "data.xlsx"), "x") == WIDE_TEXTS[:2]


def test_placeholder_formula_results_are_rejected():
    path = FAULTS_DIRECTORY / "uncalculated-formulas/data.xlsx"
    with pytest.raises(matai.DataError, match="cell C2 has never been calculated"):
        matai.load(path)
    model = matai.learner("id3").fit(make_dataset(area=[1.5, 99.5], y=["a", "b"]))
    with pytest.raises(matai.DataError, match="cell C2 has never been calculated"):
        model.predict(path)


def test_points_beside_integers_in_a_semicolon_file_are_thousands_separators():
    path = FAULTS_DIRECTORY / "semicolon-thousands/data.csv"
    data = matai.load(path)
    assert data.column("price").tolist() == [950, 1200, 12500, 800, 2750, 430]
    assert matai.load(path, decimal=".").column("price")[1] == 1.2


@pytest.mark.parametrize("text", ["x;y\n1.234;a\n12.567;b\n", "x\ty\n1.200\ta\n950\tb\n"])
def test_ambiguous_points_need_the_decimal_setting(tmp_path, text):
    path = write_text_file(tmp_path, "data.csv", text)
    with pytest.raises(matai.DataError, match=r"line 2: .* ambiguous.* `decimal`"):
        matai.load(path)
    assert matai.load(path, decimal=",").column("x")[0] >= 1200


@pytest.mark.parametrize(
    "text",
    ["x,y\n1.200,a\n950,b\n", "x;y\n1.200;a\n0.125;b\n", "x;z;y\n1.200;0.5;a\n950;1;b\n"],
)
def test_unambiguous_points_are_decimal_points(tmp_path, text):
    assert matai.load(write_text_file(tmp_path, "data.csv", text)).column("x")[0] == 1.2


@pytest.fixture
def _fix_today(monkeypatch):
    class FixedDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2027, 1, 8, tzinfo=UTC)

    monkeypatch.setattr(dates, "datetime", FixedDatetime)


@pytest.mark.usefixtures("_fix_today")
def test_two_digit_years_are_limited_to_twenty_years_ahead(tmp_path):
    data = matai.load(FAULTS_DIRECTORY / "two-digit-years/data.csv")
    assert data.to_pandas()["born"].dt.year.tolist() == [1965, 1968, 1969, 1999, 1952]
    rows = "08/01/47,a\n09/01/47,b\n29/02/48,a\n?,b\n"
    expected = ["2047-01-08", "1947-01-09", "1948-02-29", "?"]
    csv_path = write_text_file(tmp_path, "data.csv", "x,y\n" + rows)
    arff_path = write_text_file(tmp_path, "data.arff", ARFF_HEADER.format("date dd/MM/yy") + rows)
    for data in (
        matai.load(csv_path),
        matai.load(csv_path, types={"x": "date dd/MM/yy"}),
        matai.load(arff_path),
    ):
        assert format_column(data, "x") == expected
        assert format_column(read_rows(csv_path, data.schema), "x") == expected


def test_older_models_keep_their_century(tmp_path):
    schema = Schema((Attribute("x", "date", notation=Notation(day_first=True)),), Attribute("y"))
    rows = "31/12/68,a\n01/01/69,b\n"
    for path in (
        write_text_file(tmp_path, "data.csv", "x,y\n" + rows),
        write_text_file(tmp_path, "data.arff", ARFF_HEADER.format("date dd/MM/yy") + rows),
    ):
        assert format_column(read_rows(path, schema), "x") == ["2068-12-31", "1969-01-01"]


def test_excel_times_and_durations_are_seconds(tmp_path):
    rows = [
        ["start", "elapsed", "y"],
        [time(8, 30), timedelta(hours=26, seconds=1.5), "a"],
        [time(0, 0, 5), timedelta(minutes=90), "b"],
        [None, timedelta(0), "b"],
    ]
    path = write_workbook(tmp_path / "data.xlsx", rows)
    data = matai.load(path)
    np.testing.assert_array_equal(data.X, [[30600, 93601.5], [5, 5400], [np.nan, 0]])
    new_path = write_text_file(tmp_path, "new.csv", "start,elapsed\n08:30,26:00:01.5\n")
    assert read_rows(new_path, data.schema).X.tolist() == [[30600, 93601.5]]
    nominal = matai.load(path, types={"start": "nominal"})
    assert nominal.get_attribute("start").labels == ("00:00:05", "08:30:00")


def test_parquet_times_are_seconds(tmp_path):
    table = pa.table({"x": [time(8, 30), None, time(0, 0, 5)], "y": CLASSES[:3]})
    pq.write_table(table, tmp_path / "data.parquet")
    data = matai.load(tmp_path / "data.parquet")
    np.testing.assert_array_equal(data.column("x"), [30600, np.nan, 5])
    np.testing.assert_array_equal(read_rows(tmp_path / "data.parquet", data.schema).X, data.X)


# Monday 08:00 and Sunday 22:00 as written. In UTC they are Sunday 23:00 and Monday 03:00.
ZONED_ROWS = "2024-03-04T08:00:00+09:00,a\n2024-03-03T22:00:00-05:00,b\n"


def get_weekdays_and_hours(data):
    parts = matai.filtered(data, ["date_parts"])
    return format_column(parts, "x weekday"), parts.column("x hour").tolist()


@pytest.mark.parametrize("suffix", ["csv", "arff", "parquet"])
def test_date_parts_uses_the_time_as_written(tmp_path, suffix):
    data = matai.load(write_text_file(tmp_path, "source.csv", "x,y\n" + ZONED_ROWS))
    assert format_column(data, "x") == ["2024-03-03T23:00:00", "2024-03-04T03:00:00"]
    assert get_weekdays_and_hours(data) == (["Mon", "Sun"], [8, 22])
    for row_indices, expected in [([1, 0], (["Sun", "Mon"], [22, 8])), ([0], (["Mon"], [8]))]:
        matai.save(data.take(row_indices), tmp_path / f"copy.{suffix}")
        copy = matai.load(tmp_path / f"copy.{suffix}")
        assert copy.column("x").tolist() == data.column("x")[row_indices].tolist()
        assert get_weekdays_and_hours(copy) == expected


def test_date_parts_in_frames_follows_daylight_saving_time():
    times = pd.to_datetime(["2024-01-01 08:00", "2024-07-01 08:00"]).tz_localize("Europe/Paris")
    assert get_weekdays_and_hours(make_dataset(x=times, y=CLASSES[:2])) == (["Mon", "Mon"], [8, 8])
    times = [datetime(2024, 3, 4, 8, tzinfo=timezone(timedelta(hours=hours))) for hours in (9, -9)]
    assert get_weekdays_and_hours(make_dataset(x=times, y=CLASSES[:2])) == (["Mon", "Mon"], [8, 8])


def test_saved_model_and_test_file_use_the_time_as_written(tmp_path):
    training_rows = "2024-03-04T08:00:00,a\n2024-03-03T22:00:00,b\n" * 3
    training_path = write_text_file(tmp_path, "train.csv", "x,y\n" + training_rows)
    test_path = write_text_file(tmp_path, "test.csv", "x,y\n" + ZONED_ROWS)
    learner = matai.learner("id3", filters=["date_parts"])
    learner.fit(matai.load(training_path)).save(tmp_path / "model.matai")
    model = matai.load_model(tmp_path / "model.matai")
    assert list(model.predict(test_path)) == ["a", "b"]
    assert list(model.predict(pd.read_csv(test_path))) == ["a", "b"]
    results = matai.compare({"path": training_path, "test": test_path}, [learner])
    assert results.summary()["mean"].tolist() == [1]


def test_older_date_parts_models_stay_in_utc(tmp_path):
    data = matai.load(write_text_file(tmp_path, "data.csv", "x,y\n" + ZONED_ROWS))
    assert DatePartsTransform(output_names={"x": {"hour": "hour"}}).apply(data).column(
        "hour"
    ).tolist() == [23, 3]


@pytest.mark.parametrize("first_filter", ["impute", "smote"])
def test_earlier_filters_preserve_utc_offsets(tmp_path, first_filter):
    rows = "2024-03-04T08:00:00+09:00,a\n" * 8 + "2024-03-04T08:00:00+09:00,b\n" * 3 + "?,a\n"
    data = matai.load(write_text_file(tmp_path, "data.csv", "x,y\n" + rows))
    hours = matai.filtered(data, [first_filter, "date_parts"]).column("x hour")
    assert np.delete(hours, 11).tolist() == [8] * (len(hours) - 1)


def test_fingerprint_depends_on_utc_offsets(tmp_path):
    first, second = (
        matai.load(write_text_file(tmp_path, "data.csv", f"x,y\n2024-03-04T{time_of_day},a\n"))
        for time_of_day in ("10:00+09:00", "02:00+01:00")
    )
    assert first.column("x").tolist() == second.column("x").tolist()
    assert first.fingerprint != second.fingerprint
