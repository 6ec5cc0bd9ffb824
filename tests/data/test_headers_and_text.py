"""Encodings, quoting, headers, declared roles, and settings whose values are names."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import matai
from matai.columns.categories import normalize_category
from matai.experiment.shorthand import DATASET_KEYS, parse_component, parse_settings
from matai.experiment.yaml_text import dump_yaml, parse_yaml
from support import FAULTS_DIRECTORY, run_matai, write_text_file


def get_names(data):
    return [attribute.name for attribute in data.attributes]


def test_undecodable_bytes_are_rejected():
    path = FAULTS_DIRECTORY / "undecodable-bytes/data.csv"
    with pytest.raises(matai.DataError, match=r"line 2: .* cannot be decoded.* `encoding`"):
        matai.load(path)
    assert len(matai.load(path, encoding="shift_jis").get_attribute("town").labels) == 12


def test_assumed_encoding_warns_with_a_decoded_value(caplog):
    path = FAULTS_DIRECTORY / "legacy-encoding/data.csv"
    assert get_names(matai.load(path, encoding="gbk")) == ["重量", "等级"]
    assert "encoding" not in caplog.text
    matai.load(path)
    assert "windows-1252: line 1 has 'ÖØÁ¿'" in caplog.text
    assert "`encoding`" in caplog.text


def test_replacement_character_in_valid_utf8_is_data(tmp_path, caplog):
    assert matai.load(write_text_file(tmp_path, "data.csv", "x,y\n1,\ufffd\n")).classes == (
        "\ufffd",
    )
    assert not caplog.text


def test_class_labels_in_exponent_notation_match():
    directory = FAULTS_DIRECTORY / "exponent-class-labels"
    settings = {"path": directory / "train.txt", "test": directory / "test.txt", "target": 1}
    assert matai.compare(settings, ["naive_bayes"]).summary()["mean"].tolist() == [1]


def test_label_keys_normalize_exponents_but_not_codes():
    for text in ("2.000000000000000000e+00", "2e+00", "2.0E0", "20e-1"):
        assert normalize_category(text) == normalize_category("2")
    assert normalize_category("2E5") != normalize_category("200000")
    assert normalize_category("2e") == "2e"


def test_duplicate_columns_are_renamed():
    data = matai.load(FAULTS_DIRECTORY / "duplicate-column-names/data.csv")
    assert get_names(data) == ["name", "release", "name.1", "lines", "faulty"]
    assert len(data) == 40


def test_duplicate_columns_are_matched_in_order_for_prediction(tmp_path):
    frame = pd.DataFrame([[1, 5, 0, "a"], [1, 9, 0, "b"]], columns=["x", "x", "x.1", "y"])
    path = write_text_file(tmp_path, "data.csv", frame.to_csv(index=False))
    for data in (matai.load(path), matai.Dataset.from_pandas(frame)):
        assert get_names(data) == ["x", "x.2", "x.1", "y"]
        matai.learner("id3").fit(data).save(tmp_path / "model.matai")
        model = matai.load_model(tmp_path / "model.matai")
        for rows in (path, frame, pd.read_csv(path)):
            assert list(model.predict(rows)) == ["a", "b"]
    model = matai.learner("id3").fit(matai.Dataset.from_pandas(frame.iloc[:, [1, 3]]))
    for rows in (path, frame):
        with pytest.raises(matai.DataError, match="Two columns are named 'x'"):
            model.predict(rows)


def test_literal_quotes_in_tsv_are_data():
    frame = matai.load(FAULTS_DIRECTORY / "tsv-literal-quotes/data.tsv").to_pandas()
    assert len(frame) == 40
    assert frame["message"][7] == '"Fragile" was on the box of parcel 7 came late and torn'


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a\t"open\nb\tplain\na\tsize 5"\n', ['"open', "plain", 'size 5"']),
        ('a\t"open, never closed\nb\tone, two\n', ['"open, never closed', "one, two"]),
        ('a\t"two\nlines"\nb\t"say ""hi"""\n', ["two\nlines", 'say "hi"']),
    ],
)
def test_tsv_quoting_is_detected(tmp_path, rows, expected):
    data = matai.load(write_text_file(tmp_path, "data.tsv", "y\tx\n" + rows))
    assert data.to_pandas()["x"].tolist() == expected


@pytest.mark.parametrize(("name", "features"), [("flags.tab", ["x"]), ("saved.csv", ["x", "z"])])
def test_orange_headers(name, features):
    path = FAULTS_DIRECTORY / "orange-headers" / name
    data = matai.load(path)
    assert data.target.name == "kind"
    assert data.classes == ("a", "b")
    assert data.schema.names == features
    assert len(matai.learner("majority").fit(data).predict(path)) == 12


def test_orange_header_in_excel(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["y", "x"], ["discrete", "continuous"], ["class"], ["a", 1.5], ["b", 2]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "data.xlsx")
    data = matai.load(tmp_path / "data.xlsx")
    assert data.classes == ("a", "b")
    assert data.X.tolist() == [[1.5], [2]]


def test_ordinary_csv_is_not_an_orange_header(tmp_path):
    data = matai.load(write_text_file(tmp_path, "data.csv", "C# skill,y\nc,d\nm,c\nc,d\n"))
    assert get_names(data) == ["C# skill", "y"]
    assert len(data) == 3


def test_wavelengths_are_column_names():
    path = FAULTS_DIRECTORY / "numeric-header/data.csv"
    data = matai.load(path)
    assert len(data) == 80
    assert data.classes == ("oak", "pine")
    results = matai.compare(data, ["logistic"], splitter="cv repeats=1")
    assert results.summary()["mean"].iloc[0] == pytest.approx(0.96, abs=0.03)


@pytest.mark.parametrize(
    ("first_row", "is_header"),
    [
        ("1100.5,1098.2,1096.4,1094.1,1092.3,kind", True),
        ("7157,672,1956,348,5290,kind", True),
        ("0.1,0.2,0.3,0.4,0.5,kind", True),
        ("400,410,420,430,440,450", True),
        ("0.3,0.9,0.1,0.5,0.2,rare", False),
        ("900,902,904,906,908,a", False),
    ],
)
def test_numeric_first_row(tmp_path, first_row, is_header):
    frame = pd.DataFrame(np.random.default_rng(0).random((20, 6)).round(3))
    if first_row[-1].isalpha():
        frame[5] = ["a", "b"] * 10
    text = first_row + "\n" + frame.to_csv(index=False, header=False)
    assert len(matai.load(write_text_file(tmp_path, "data.csv", text))) == (20 if is_header else 21)


def test_c50_times_and_case_weights(tmp_path):
    names = "y.\nstart: time.\ncase weight: continuous.\ny: a, b.\n"
    write_text_file(tmp_path, "shifts.names", names)
    data = matai.load(
        write_text_file(tmp_path, "shifts.data", "08:30:00,1.5,a\n?,2,b\n23:00:01,3,b\n")
    )
    np.testing.assert_array_equal(data.X, [[30600], [np.nan], [82801]])
    assert data.weights.tolist() == [1.5, 2, 3]


def test_arrow_string_view(tmp_path):
    table = pa.table({"x": [1, 2, 3], "y": pa.array(["b", None, "a"], pa.string_view())})
    pq.write_table(table, tmp_path / "data.parquet")
    table.to_pandas(types_mapper=pd.ArrowDtype).to_parquet(tmp_path / "pandas.parquet")
    for data in (
        matai.load(tmp_path / "data.parquet"),
        matai.load(tmp_path / "pandas.parquet"),
        matai.Dataset.from_pandas(table),
        matai.Dataset.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype)),
    ):
        assert data.classes == ("a", "b")
        assert data.y.tolist() == [1, -1, 0]


def test_convert_drops_ignored_columns(tmp_path):
    write_text_file(tmp_path, "data.csv", "outlook,humidity,windy,play\nsunny,85,no,yes\n")
    run_matai("convert", "data.csv", "out.csv", "-r", "ignore=[humidity, 1]", cwd=tmp_path)
    assert (tmp_path / "out.csv").read_text() == "windy,play\nno,yes\n"


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("missing", "NULL", "NULL"),
        ("missing", "null", "null"),
        ("missing", "[NULL, ~, -9.90, .NaN, 1e3]", ["NULL", "~", "-9.90", ".NaN", "1e3"]),
        ("sheet", "2023.10", "2023.10"),
        ("positive", "TRUE", "TRUE"),
        ("ignore", "[900.50, 3, +1, false]", ["900.50", 3, "+1", "false"]),
        ("target", "-1", -1),
        ("group", "null", None),
        ("header", "false", False),
    ],
)
def test_names_and_codes_are_taken_as_written(key, text, expected):
    experiment = parse_yaml(f"datasets:\n  - {key}: {text}\n")[0]
    assert experiment == {"datasets": [{key: expected}]}
    assert parse_yaml(dump_yaml(experiment))[0] == experiment
    assert parse_settings([f"{key}={text}"], DATASET_KEYS) == {key: expected}


def test_only_names_in_components_are_text():
    assert parse_component("time_series time=2023.10")["time"] == "2023.10"
    spec = parse_component("plugin label=1.10 time=0.50 missing=null")
    assert spec == {"use": "plugin", "label": "1.10", "time": 0.5, "missing": None}
    assert parse_settings(["missing=#N/A"], DATASET_KEYS) == {"missing": "#N/A"}


def test_sheet_and_missing_code_on_the_command_line(tmp_path):
    workbook = openpyxl.Workbook()
    for title, label in [("2023.1", "january"), ("2023.10", "october")]:
        worksheet = workbook.create_sheet(title)
        for row in [["x", "y"], ["NULL", label], ["north", label]]:
            worksheet.append(row)
    workbook.save(tmp_path / "data.xlsx")
    options = ["-r", "sheet=2023.10", "-r", "missing=NULL"]
    run_matai("convert", "data.xlsx", "out.csv", *options, cwd=tmp_path)
    assert (tmp_path / "out.csv").read_text() == "x,y\n,october\nnorth,october\n"


def write_frame(frame, path):
    """Return `frame` itself for the suffix .frame, or else the path of a file with its rows."""
    if path.suffix == ".frame":
        return frame
    if path.suffix == ".xlsx":
        frame.to_excel(path, index=False)
    else:
        matai.save(matai.Dataset.from_pandas(frame), path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "arff", "xlsx", "parquet", "frame"])
@pytest.mark.parametrize("notes", [["call back", None], ["2024-01-31", "2024-02-01"]])
def test_column_that_was_empty_in_training_accepts_text(tmp_path, suffix, notes):
    frame = pd.DataFrame({"note": np.nan, "x": [1, 9, 2, 8], "y": ["a", "b", "a", "b"]})
    source = write_frame(frame, tmp_path / f"train.{suffix}")
    data = matai.Dataset.from_pandas(source) if suffix == "frame" else matai.load(source)
    rows = write_frame(frame[:2].assign(note=notes), tmp_path / f"new.{suffix}")
    matai.learner("naive_bayes", filters=["impute"]).fit(data).save(tmp_path / "model.matai")
    assert list(matai.load_model(tmp_path / "model.matai").predict(rows)) == ["a", "b"]
