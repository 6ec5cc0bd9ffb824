"""Reading and writing CSV, Excel and Parquet tables."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import matai
from support import load_example, make_dataset, run_matai

CLEAN_CSV = "size,sown,crop\n1.5,2021-03-14,oat\n1200.25,2021-04-05,rye\n,,oat\n"


def load_text(tmp_path, text, name="crops.csv", file_encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(file_encoding))
    return matai.load(tmp_path / name, **options)


def test_csv_column_types_are_inferred(tmp_path):
    frame = load_text(tmp_path, CLEAN_CSV).to_pandas()
    assert frame["size"].tolist()[:2] == [1.5, 1200.25]
    assert frame["sown"][1] == pd.Timestamp("2021-04-05")
    assert frame["crop"].cat.categories.tolist() == ["oat", "rye"]
    assert frame.isna().sum().tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV.replace("\n", "\r\n"),
        "\ufeff" + CLEAN_CSV,
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        "Harvest report\n\n" + CLEAN_CSV,
        "Harvest report,,\n,,\n" + CLEAN_CSV + ",,\n,,\n",
        "# made by a script, 2021\n" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("crop\n", "crop\n(cm),,\n") + "Total,,\n",
        CLEAN_CSV.replace("1.5", "１．５"),
        CLEAN_CSV.replace("1200.25", '"1,200.25"'),
        CLEAN_CSV.replace("\n,,", "\nNA,#N/A,"),
        CLEAN_CSV.replace("2021-03-14", "14/03/2021").replace("2021-04-05", "05/04/2021"),
        CLEAN_CSV.replace("2021-03-14", "3/14/21").replace("2021-04-05", "4/5/21"),
        CLEAN_CSV.replace("2021-03-14", "14 Mar 2021").replace("2021-04-05", "5 Apr 2021"),
        CLEAN_CSV.replace("\n,,", "\nsize,sown,crop\n,,"),
    ],
)
def test_csv_variants_load_identically(tmp_path, text):
    assert load_text(tmp_path, text).fingerprint == load_text(tmp_path, CLEAN_CSV).fingerprint


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encoding_is_detected(tmp_path, encoding):
    assert load_text(tmp_path, CLEAN_CSV.replace("rye", "blé"), file_encoding=encoding).classes == (
        "blé",
        "oat",
    )


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("a,b,c\n1,2,x\n3,4\n5,6,y\n", 3, "2 cells"),
        ("a,b\n1,x\n2,y,9\n3,x\n", 3, "3 cells"),
        ('a,b\n1,"x\n2,y\n', 2, "quote"),
        ("d,b\n01/02/2021,x\n03/04/2021,y\n", 2, "day or the month"),
        ("n\tb\n1,234\tx\n2,345\ty\n", 2, "decimal comma"),
        ("n,b\n" + "".join(f"{index},x\n" for index in range(9)) + "1o,y\n", 11, "not a number"),
    ],
)
def test_invalid_or_ambiguous_csv_error_has_the_line_number(tmp_path, text, line, message):
    with pytest.raises(matai.DataError, match=message) as error_info:
        load_text(tmp_path, text)
    assert error_info.value.line == line


@pytest.mark.parametrize(
    ("text", "options", "expected_setting"),
    [
        ("d,b\n01/02/2021,x\n03/04/2021,y\n", {}, "types"),
        ("n,b\n1,x\n1o,y\n", {"types": {"n": "numeric"}}, "missing"),
        ("n,b\n1,é\n", {"encoding": "ascii"}, "encoding"),
        ("a,b\n1,x\n2,y,9\n3,x\n", {}, None),
    ],
)
def test_data_error_names_the_setting_that_fixes_it(tmp_path, text, options, expected_setting):
    with pytest.raises(matai.DataError) as error_info:
        load_text(tmp_path, text, **options)
    assert error_info.value.setting == expected_setting


def test_na_in_a_text_column_is_a_category_with_a_warning(tmp_path, caplog):
    text = "region,y\nNA,a\nEU,b\nNone,a\n"
    assert load_text(tmp_path, text).features[0].labels == ("EU", "NA", "None")
    assert "kept as a label" in caplog.text
    assert load_text(tmp_path, text, missing=["NA"]).features[0].labels == ("EU", "None")


def test_types_setting_resolves_ambiguous_columns(tmp_path):
    types = {"zip": "nominal", "d": "date dd/MM/yyyy"}
    frame = load_text(
        tmp_path, "zip,d,y\n007,01/02/2021,a\n7,03/04/2021,b\n", types=types
    ).to_pandas()
    assert frame["zip"].tolist() == ["007", "7"]
    assert frame["d"][0] == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize("text", ["1,a, x\n?,b, y\n\n", "1  a x\n?\tb   y\n"])
def test_headerless_data_files(tmp_path, text):
    data = load_text(tmp_path, text, "uci.data")
    assert [attribute.kind for attribute in data.attributes] == ["numeric", "nominal", "nominal"]
    assert len(data) == 2
    assert data.classes == ("x", "y")


def test_excel_with_a_title_and_a_margin(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    worksheet = workbook.create_sheet("Crops")
    first_date = pd.Timestamp("2021-03-14")
    second_date = pd.Timestamp("2021-04-05")
    for row in [
        ["Harvest"],
        [],
        ["size", "sown", "crop"],
        [1.5, first_date, "oat"],
        [1200.25, second_date, "rye"],
        [],
        [None, None, "oat"],
    ]:
        worksheet.append([None, *row])
    workbook.save(tmp_path / "crops.xlsx")
    assert (
        matai.load(tmp_path / "crops.xlsx").fingerprint
        == load_text(tmp_path, CLEAN_CSV).fingerprint
    )


@pytest.mark.parametrize("suffix", ["arff", "arff.gz", "csv", "tsv", "parquet"])
def test_round_trip_preserves_every_value(tmp_path, suffix):
    matai.save(load_example("labor"), tmp_path / f"labor.{suffix}")
    frames = load_example("labor").to_pandas(), matai.load(tmp_path / f"labor.{suffix}").to_pandas()
    pd.testing.assert_frame_equal(*(frame.astype(object) for frame in frames))


def test_csv_preserves_weights_and_escapes_formulas(tmp_path):
    data = make_dataset(weights=[1, 2.5], x=[-1.5, np.nan], y=["=1+1", "+"])
    matai.save(data, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "weight,x,y\n1,-1.5,'=1+1\n2.5,,+\n"
    reloaded = matai.load(tmp_path / "out.csv", weight="weight")
    assert reloaded.weights.tolist() == [1, 2.5]
    assert reloaded.classes == ("+", "=1+1")


def test_failed_write_preserves_the_existing_file(tmp_path, monkeypatch):
    def fail_while_writing(_):
        yield "@relation"
        raise OSError(28, "No space left on device")

    (tmp_path / "out.arff").write_text("old")
    monkeypatch.setattr("matai.io.writing.iter_arff_lines", fail_while_writing)
    with pytest.raises(matai.MataiError, match="No space"):
        matai.save(load_example("iris"), tmp_path / "out.arff")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.arff", "old")]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls", "a.csv.gz", "a.csv", "a.arff"])
def test_arbitrary_bytes_are_rejected(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)) * 3)
    with pytest.raises(matai.DataError, match=name):
        matai.load(tmp_path / name)


def test_data_and_convert_commands(tmp_path):
    (tmp_path / "crops.csv").write_text(CLEAN_CSV)
    assert run_matai("convert", "crops.csv", "crops.arff", cwd=tmp_path).returncode == 0
    output = run_matai("data", "crops.arff", cwd=tmp_path).stdout
    assert "3 rows, 3 attributes" in output
    assert "66.7%" in output
    assert run_matai("data", "absent.csv", cwd=tmp_path).returncode == 2


def test_integer_codes_preserve_their_digits(tmp_path):
    frame = load_text(
        tmp_path, "zip,card,y\n02134,9007199254740995,a\nNA,9007199254740997,b\n"
    ).to_pandas()
    assert frame["zip"].tolist() == ["02134", np.nan]
    assert frame["card"].tolist() == ["9007199254740995", "9007199254740997"]
