"""Reading each file format's declarations, and round trips through saved files."""

import os
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from support import FAULTS_DIRECTORY, WEKA_JAR, make_dataset, needs_weka, write_text_file


def get_names(attributes):
    return [attribute.name for attribute in attributes]


def test_utf8_symbols_are_decoded():
    assert matai.load(FAULTS_DIRECTORY / "utf8-symbols/marks.csv").classes == ("✓", "✗")


def test_missing_code_matches_any_number_format():
    data = matai.load(FAULTS_DIRECTORY / "missing-number-spelling/wells.csv", missing=[-999])
    assert np.isnan(data.X).sum(axis=0).tolist() == [1, 2]


def test_excel_cells_keep_their_types(tmp_path):
    directory = FAULTS_DIRECTORY / "excel-cells"
    with pytest.raises(matai.DataError, match=r"cell C2 .* Open the workbook .* save it"):
        matai.load(directory / "formula.xlsx")
    sites = matai.load(directory / "merged.xlsx").to_pandas().site
    assert sites.tolist() == ["north"] * 3 + ["south"] * 3
    assert matai.load(directory / "numbers.xlsx").column("density")[0] == 1.234
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], [1.234, "a"], ["2,5", "b"], ["3,25", "a"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "mixed.xlsx")
    assert matai.load(tmp_path / "mixed.xlsx").column("x").tolist() == [1.234, 2.5, 3.25]


def test_uncalculated_formula_is_rejected_only_in_a_required_column():
    path = FAULTS_DIRECTORY / "excel-cells/formula.xlsx"
    by_weight, by_ratio = (
        matai.learner("id3").fit(make_dataset(**{name: [1.5, 99.5]}, y=["a", "b"]))
        for name in ("w", "ratio")
    )
    assert set(by_weight.predict(path)) == {"b"}
    with pytest.raises(matai.DataError, match="never been calculated"):
        by_ratio.predict(path)


def test_c45_rows_may_end_in_comments():
    assert matai.load(FAULTS_DIRECTORY / "c45-row-comments/cases.data").classes == ("calm", "rough")


def test_names_file_declares_columns_unless_it_is_prose(tmp_path):
    rows = "7, 3, 1.5, wet\n8, 1, ?, dry\n9, 3, 2.5, wet\n"
    path = write_text_file(tmp_path, "soil.data", rows)
    declarations = "| Soils.\nwet, dry.\n\nplot: ignore.\n"
    declarations += "grade: 3, 2,\n  1. | best first\nrain fall: continuous.\n"
    write_text_file(tmp_path, "soil.names", declarations)
    data = matai.load(path)
    assert get_names(data.features) == ["grade", "rain fall"]
    assert data.features[0].labels == ("3", "2", "1")
    assert data.classes == ("wet", "dry")
    test_path = write_text_file(
        tmp_path, "soil.test", "|1x3 Cross validator\n1, 1, 2, dry.\n2, 3, 2, wet.\n"
    )
    assert matai.compare({"path": path, "test": test_path}, ["id3"]).scores.accuracy.tolist() == [1]
    write_text_file(
        tmp_path, "soil.names", "1. Title: Soils\n\n2. Sources: a farm. See the notes.\n"
    )
    assert get_names(matai.load(path).features) == ["column1", "column2", "column3"]


def test_keel_inputs_and_outputs_assign_roles(tmp_path):
    data = matai.load(FAULTS_DIRECTORY / "keel-dat/pears.dat")
    assert data.target.name == "Grade"
    assert get_names(data.features) == ["Mass", "Spots"]
    assert len(data) == 9
    header = "@relation r\n@attribute y {a,b}\n@attribute n real\n@attribute x real\n"
    data = matai.load(
        write_text_file(tmp_path, "r.dat", header + "@inputs x\n@output y\n@data\na,1,<null>\n")
    )
    assert data.target.name == "y"
    assert get_names(data.features) == ["x"]
    assert np.isnan(data.X).all()


def test_libsvm_is_detected_parsed_and_validated(tmp_path):
    data = matai.load(FAULTS_DIRECTORY / "libsvm-as-text/rows.txt")
    assert data.X[:2].tolist() == [[0.5, 0, 0], [1.5, 1, 1]]
    assert data.classes == ("0", "1")
    shorter = write_text_file(tmp_path, "new.libsvm", "0 1:0.5\n1 1:3.5\n")
    assert matai.learner("id3").fit(data).predict(shorter).tolist() == ["0", "1"]
    with pytest.raises(matai.DataError, match=r"line 2: This is not a LIBSVM row"):
        matai.load(write_text_file(tmp_path, "bad.libsvm", "0 1:1\n1 3:1 2:1\n"))
    assert (
        len(matai.load(write_text_file(tmp_path, "times.txt", "1 12:30\n0 13:45\n")).features) == 1
    )


def test_orange_header_assigns_types_and_roles(tmp_path):
    ponds = matai.load(FAULTS_DIRECTORY / "orange-tab/ponds.tab")
    assert len(ponds) == 12
    assert ponds.classes == ("no", "yes")
    plots = matai.load(FAULTS_DIRECTORY / "orange-tab/plots.tab")
    assert len(plots) == 20
    assert plots.target.name == "harvest"
    assert plots.task == "regression"
    for header in ("y\tname\tg\nd\ts\t2 1\nclass\tmeta\t\n", "cD#y\tmS#name\tD#g\n"):
        data = matai.load(write_text_file(tmp_path, "a.tab", header + "0\tAl\t1\n1\tBo\t2\n"))
        assert data.classes == ("0", "1")
        assert get_names(data.features) == ["g"]
        assert data.features[0].kind == "nominal"


def test_r_row_names_are_not_features():
    data = matai.load(FAULTS_DIRECTORY / "r-row-names-subset/part.txt")
    assert len(data) == 8
    assert get_names(data.features) == ["lux", "co2"]
    assert data.target.name == "busy"


def test_header_row_is_detected():
    beams = matai.load(FAULTS_DIRECTORY / "header-in-dot-data/beams.data")
    assert len(beams) == 12
    assert get_names(beams.attributes) == ["span", "wood", "plies", "verdict"]
    assert len(matai.load(FAULTS_DIRECTORY / "headerless-labels-csv/trips.csv")) == 12


def test_multi_target_file_requires_explicit_target(tmp_path):
    with pytest.raises(matai.DataError, match=r"several targets, here 'calm'.*`target`"):
        matai.load(FAULTS_DIRECTORY / "meka-label-count/songs.arff")
    text = "@relation 's: -C -2'\n@attribute x real\n"
    text += "@attribute a {0,1}\n@attribute b {0,1}\n@data\n1,0,1\n"
    assert get_names(matai.load(write_text_file(tmp_path, "s.arff", text), "a").features) == ["x"]


EDGE_CASE_CATEGORIES = [
    "?",
    "",
    " a",
    "a ",
    "'?",
    "'",
    "1",
    "2",
    "3",
    "4",
    "'5",
    "U",
    "NA",
    "=1",
    "'a '",
    "a,b",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(EDGE_CASE_CATEGORIES) | st.none(), max_size=9), st.integers(0, 8))
def test_categories_round_trip_through_csv(tmp_path_factory, values, padding):
    values = [*values, "x", *["1", "2", "3", "4"] * padding]
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    matai.save(make_dataset(label=pd.Categorical(values), y=1.5), path)
    reloaded = matai.load(path).to_pandas().label
    assert [None if value != value else value for value in reloaded] == values


def test_numeric_grades_with_a_letter_are_categories(tmp_path):
    rows = "".join(f"0.5,{grade}\n" for grade in "1235" * 20 + "U" * 8)
    assert matai.load(write_text_file(tmp_path, "steel.csv", "x,class\n" + rows)).classes == tuple(
        "1235U"
    )


@needs_weka
def test_weka_loads_saved_dates_in_any_time_zone(tmp_path):
    """Daylight saving time skipped 02:30 on this date in New York."""
    data = make_dataset(at=pd.to_datetime(["2021-03-14 02:30"]), y=["a"])
    matai.save(data, tmp_path / "ours.arff")
    file_arguments = "-i", tmp_path / "ours.arff", "-o", tmp_path / "theirs.arff"
    environment = os.environ | {"TZ": "America/New_York"}
    subprocess.run(
        ["java", "-cp", WEKA_JAR, "weka.filters.AllFilter", *file_arguments],
        env=environment,
        check=True,
    )
    assert matai.load(tmp_path / "theirs.arff").X == data.X


def test_c45_escapes_trailing_comments_and_excluded_attributes(tmp_path):
    names = "p, q.\nplace: a\\,b, c.\nx: continuous.\nattributes excluded: x.\n"
    write_text_file(tmp_path, "a.names", names)
    data = matai.load(write_text_file(tmp_path, "a.data", "a\\,b,1,p|17\nc,2,q|18\n"))
    assert [attribute.name for attribute in data.features] == ["place"]
    assert data.to_pandas()[["place", "class"]].to_numpy().tolist() == [["a,b", "p"], ["c", "q"]]


def test_libsvm_with_one_pair_per_row_is_detected(tmp_path):
    data = matai.load(write_text_file(tmp_path, "a.txt", "1 3:0.5\n-1 2:1\n"))
    assert data.X.tolist() == [[0, 0, 0.5], [0, 1, 0]]
