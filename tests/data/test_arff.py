"""ARFF parsing and writing, compared with reference cases, liac-arff and Weka."""

import gzip
import json
from contextlib import suppress
from pathlib import Path

import arff
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from matai.columns.column import Column
from matai.columns.dates import DatePattern
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.io.arff import reader
from matai.io.arff.writer import iter_arff_lines
from matai.io.options import ReadOptions
from support import DATA_DIRECTORY, REFERENCE_DIRECTORY, load_example, needs_weka, run_weka

CASES_DIRECTORY = REFERENCE_DIRECTORY / "arff_cases"
EXPECTED = json.loads((CASES_DIRECTORY / "expected.json").read_text("utf-8"))


def read_arff(text, min_bulk_characters=reader.MIN_BULK_CHARACTERS):
    table, _, weights = reader.read_arff(text, ReadOptions(), min_bulk_characters)
    return table, weights


def to_json_value(attribute, value):
    if np.isnan(value):
        return None
    if attribute.kind == "date":
        return str(np.datetime64(int(value), "ms")).removesuffix(".000")
    if attribute.has_labels:
        return attribute.format_value(value)
    return {np.inf: "Infinity", -np.inf: "-Infinity"}.get(value, value)


def get_rows(data):
    columns = [
        [to_json_value(attribute, value) for value in data.column(attribute.name)]
        for attribute in data.attributes
    ]
    return [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("name", EXPECTED)
def test_reference_case_has_expected_rows_or_error_line(name):
    expected = EXPECTED[name]
    if not expected["ok"]:
        with pytest.raises(matai.DataError) as error_info:
            matai.load(CASES_DIRECTORY / name)
        assert error_info.value.line == expected["line"]
        assert name in str(error_info.value)
        return
    data = matai.load(CASES_DIRECTORY / name)
    assert get_rows(data) == expected["rows"]
    assert data.weights.tolist() == expected["weights"]
    for attribute, expected_attribute in zip(data.attributes, expected["attributes"], strict=True):
        assert attribute.name == expected_attribute["name"]
        if attribute.kind == "nominal":
            assert list(attribute.labels) == expected_attribute["values"]


@pytest.mark.parametrize("path", sorted(DATA_DIRECTORY.glob("*.arff")), ids=lambda path: path.stem)
def test_rows_match_liac_arff(path):
    contents = arff.loads(path.read_text().replace(", ", ","))
    assert get_rows(matai.load(path)) == contents["data"]
    assert get_rows(matai.Dataset.from_liac(contents)) == contents["data"]
    assert arff.loads(arff.dumps(matai.load(path).to_liac()))["data"] == contents["data"]


@needs_weka
def test_every_weka_example_loads():
    paths = list(Path("/usr/share/doc/weka/examples").glob("*.arff*"))
    if not paths:
        pytest.skip("this system leaves out packages' examples")
    assert all(len(matai.load(path)) for path in paths)


TEXT = st.text(st.characters(codec="utf-8"), max_size=6) | st.text("?'\"\\%{}, a\n@", max_size=4)


@st.composite
def generate_dataset(draw):
    row_count = draw(st.integers(0, 5))
    columns = []
    for name in draw(st.lists(TEXT, min_size=1, max_size=4, unique=True)):
        kind = draw(st.sampled_from(["numeric", "nominal", "string", "date"]))
        categories = ()
        value_strategy = st.floats() if kind == "numeric" else st.integers(-(10**13), 10**14)
        if kind in ("nominal", "string"):
            categories = tuple(draw(st.lists(TEXT, min_size=1, max_size=3, unique=True)))
            value_strategy = st.integers(0, len(categories) - 1)
        values = draw(
            st.lists(value_strategy | st.just(np.nan), min_size=row_count, max_size=row_count)
        )
        columns.append(Column(Attribute(name, kind, categories), np.array(values, float)))
    weights = draw(
        st.lists(st.just(1.0) | st.floats(0, 1e9), min_size=row_count, max_size=row_count)
    )
    return matai.Dataset.from_table(Table(columns), draw(TEXT), weights=weights)


@settings(max_examples=300)
@given(generate_dataset(), st.sampled_from([0, 10**9]))
def test_arff_round_trip_preserves_rows_and_weights(data, min_bulk_characters):
    table, weights = read_arff("".join(iter_arff_lines(data)), min_bulk_characters)
    reloaded = matai.Dataset.from_table(table, "again", weights=weights)
    assert get_rows(reloaded) == get_rows(data)
    assert reloaded.weights.tolist() == data.weights.tolist()
    assert [(attribute.name, attribute.kind) for attribute in reloaded.attributes] == [
        (attribute.name, attribute.kind) for attribute in data.attributes
    ]


@needs_weka
def test_arff_round_trip_through_weka(tmp_path):
    labels = ["a b", "it's", '"', "5%", "?", "{x}", "back\\slash", "line\nbreak", "米", "a,b", ""]
    frame = pd.DataFrame(
        {
            "x y": np.arange(11) / 4,
            "when": pd.Timestamp("2021-03-04 05:06:07.25"),
            "%": pd.Categorical(labels),
        }
    )
    frame.loc[0, "x y"] = np.inf
    data = matai.Dataset.from_pandas(frame, weights=np.arange(11) / 2)
    matai.save(data, tmp_path / "ours.arff")
    run_weka("weka.filters.AllFilter", "-i", tmp_path / "ours.arff", "-o", tmp_path / "theirs.arff")
    reloaded = matai.load(tmp_path / "theirs.arff")
    assert get_rows(reloaded) == get_rows(data)
    assert reloaded.weights.tolist() == data.weights.tolist()


HEADER = "@attribute n numeric\n@attribute c {1,01,'a b',NA,'?'}\n@attribute s {1,x}\n@data\n"
FIELDS = ["1", "01", "1.0", "-2e3", "?", "'?'", "'a b'", "NA", "", " 1", "1 ", "x", "True", "inf"]
FIELDS += ["nan", "1_0", "0x1", "'1'", "1%c", "1 1", "{2}", "\t1", "1d", "'", "\ufeff1", "@end"]
DENSE = st.lists(st.sampled_from(FIELDS) | st.just("1"), min_size=2, max_size=4).map(",".join)
PAIRS = st.tuples(st.sampled_from("00123"), st.sampled_from(FIELDS) | st.just("1")).map(" ".join)
SPARSE = st.lists(PAIRS, max_size=3).map(lambda pairs: "{" + ",".join(pairs) + "}")


@settings(max_examples=600)
@given(
    st.lists(DENSE | st.sampled_from(["", "% c", "1,1,1"]), max_size=3)
    | st.lists(SPARSE, max_size=2)
)
def test_fast_paths_agree_with_the_tokenizer(lines):
    def read_values_or_error(min_bulk_characters):
        try:
            return str(
                [
                    column.values
                    for column in read_arff(HEADER + "\n".join(lines), min_bulk_characters)[
                        0
                    ].columns
                ]
            )
        except matai.DataError as error:
            return str(error)

    assert read_values_or_error(0) == read_values_or_error(10**9)


@settings(max_examples=400)
@given(st.sampled_from(sorted(EXPECTED)), st.data())
def test_corrupt_file_parses_or_raises_data_error(name, data):
    text = (CASES_DIRECTORY / name).read_bytes().decode("latin-1")
    for _ in range(3):
        index = data.draw(st.integers(0, len(text)))
        text = text[:index] + data.draw(TEXT) + text[index + data.draw(st.integers(0, 4)) :]
    with suppress(matai.DataError):
        table, weights = read_arff(text, data.draw(st.sampled_from([0, 10**9])))
        assert {len(column.values) for column in table.columns} == {len(weights)}


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("yy-MM-dd", "30-01-02", "2030-01-02"),
        ("yy-MM-dd", "69-01-02", "1969-01-02"),
        ("EEE, d MMM yyyy hh:mm a", "Thu, 4 Mar 2021 12:06 AM", "2021-03-04T00:06"),
        ("yyyyMMddHHmm", "202103041706", "2021-03-04T17:06"),
        ("yyyy-DDD 'o''clock' HH z", "2020-060 o'clock 05 PST", "2020-02-29T13"),
        ("yyyy-MM-dd'T'HH:mmXXX", "2021-03-04T05:06-01:30", "2021-03-04T06:36"),
    ],
)
def test_java_date_patterns(pattern, text, expected):
    assert DatePattern(pattern)(text) == np.datetime64(expected, "ms").astype(np.int64)


def test_categories_without_a_comma_are_split_if_rows_use_the_words():
    table, _ = read_arff("@attribute soil {clay sand, loam}\n@data\nsand\nloam\n")
    assert table.attributes[0].labels == ("clay", "sand", "loam")


def test_relational_attribute_error_names_the_attribute():
    with pytest.raises(matai.DataError, match="'bag' is relational"):
        read_arff("@relation r\n@attribute bag relational\n@attribute x numeric\n@end bag\n@data\n")


def test_huge_sparse_file_loads_but_dense_save_is_rejected(tmp_path):
    header = "".join(f"@attribute a{index} numeric\n" for index in range(20_000))
    (tmp_path / "a.arff").write_text(header + "@data\n" + "{0 1}\n" * 100_000)
    data = matai.load(tmp_path / "a.arff")
    assert data.sparse.sum() == 100_000
    with pytest.raises(matai.DataError, match="limit of 500,000,000 cells"):
        matai.save(data, tmp_path / "a.csv")


def test_gzip_is_read_up_to_the_size_limit(tmp_path, monkeypatch):
    path = tmp_path / "iris.arff.gz"
    path.write_bytes(gzip.compress((DATA_DIRECTORY / "iris.arff").read_bytes()))
    assert matai.load(path).fingerprint == load_example("iris").fingerprint
    assert matai.load(path).name == "iris"
    monkeypatch.setattr("matai.columns.limits.MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(matai.DataError, match="unpacks to more than"):
        matai.load(path)
