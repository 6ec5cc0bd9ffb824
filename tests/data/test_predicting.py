"""New rows are parsed like the training rows, whether from a file, a frame or a dataset."""

import io
import unicodedata
from itertools import product

import numpy as np
import pandas as pd
import pytest

import matai
from matai.sklearn import Classifier
from support import FAULTS_DIRECTORY, load_example, make_dataset, run_matai, write_text_file


def fit_case(case, learner="c45", **read_options):
    return matai.learner(learner).fit(
        matai.load(FAULTS_DIRECTORY / case / "train.csv", **read_options)
    )


def export_predict_function(model):
    namespace = {}
    exec(model.to_python(), namespace)  # noqa: S102
    return namespace["predict"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("predict-thousands-dot", "light heavy heavy light heavy"),
        ("date-order-forgotten", "early early late late late"),
        ("dataframe-text-dates", "early early late late late"),
        ("dataframe-na-label", "low high low high high"),
        ("unicode-labels", "yes yes no no no yes"),
        ("predict-drops-empty-row", "carp carp trout carp trout"),
    ],
)
def test_file_and_frame_predictions_match_expected(case, expected):
    model = fit_case(case)
    path = FAULTS_DIRECTORY / case / "new.csv"
    assert model.predict(path).tolist() == expected.split()
    frame = pd.read_csv(path, **{"sep": ";", "dtype": str} if "thousands" in case else {})
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(path))


def test_a_saved_model_keeps_its_missing_codes(tmp_path):
    fit_case("missing-forgotten-at-predict", missing=[-999]).save(tmp_path / "model")
    model = matai.load_model(tmp_path / "model")
    path = FAULTS_DIRECTORY / "missing-forgotten-at-predict/new.csv"
    for rows in (path, pd.read_csv(path), pd.read_csv(path).astype(float), matai.load(path)):
        assert model.predict_proba(rows)[[2, 4], 1] == pytest.approx([4 / 18] * 2)
    assert export_predict_function(model)({"temp": -999.0}, True)["yes"] == pytest.approx(4 / 18)


def test_a_test_file_keeps_the_order_of_day_and_month():
    directory = FAULTS_DIRECTORY / "date-order-forgotten"
    source = {"path": directory / "train.csv", "test": directory / "new.csv"}
    assert matai.compare(source, ["c45"]).scores.accuracy.tolist() == [1]


def test_unambiguous_month_first_dates_override_training_order(caplog):
    rows = pd.DataFrame({"sown": ["01/10/2023", "11/25/2023"]})
    assert fit_case("date-order-forgotten").predict(rows).tolist() == ["early", "late"]
    assert "month first" in caplog.text


def test_numeric_dates_are_parsed_or_rejected():
    model = fit_case("dataframe-text-dates")
    assert model.predict(pd.DataFrame({"sown": [20230120, 20231120]})).tolist() == ["early", "late"]
    with pytest.raises(matai.DataError, match="'44946' in column 'sown'"):
        model.predict(pd.DataFrame({"sown": [44946]}))
    assert export_predict_function(model)({"sown": pd.Timestamp("2023-11-20")}) == "late"
    with pytest.raises(ValueError, match="as a date"):
        export_predict_function(model)({"sown": 20231120})


def test_test_file_classes_match_up_to_a_trailing_period(tmp_path):
    directory = FAULTS_DIRECTORY / "test-labels-differ"
    source = {"path": directory / "train.data", "test": directory / "check.test"}
    assert matai.compare(source, ["c45"]).scores.accuracy.tolist() == [1]
    for rows in ("2,clay,0\n13,clay,1\n", "2,clay,dry\n3,clay,dry\n13,clay,damp\n"):
        source["test"] = write_text_file(tmp_path, "other.test", rows)
        with pytest.raises(matai.MataiError, match=r"classes '(0', '1|damp)', but train has 'dry'"):
            matai.compare(source, ["c45"])


def test_printed_threshold_has_full_precision():
    model = matai.learner("c45").fit(
        matai.load(FAULTS_DIRECTORY / "threshold-twelve-digits/ticks.csv")
    )
    assert "epoch_ms <= 1712345678904" in str(model)


def test_unused_columns_are_not_validated(tmp_path):
    model = matai.learner("id3").fit(make_dataset(x=[1.5, 2.5, 8.5, 9.5], y=list("aabb")))
    rows = "".join(f"{x},0{x % 2 + 1}/03/2021,{'1o' if x == 4 else x},,\n" for x in range(12))
    path = write_text_file(tmp_path, "new.csv", "x,seen,n,note,note\n" + rows)
    assert "".join(model.predict(path)) == "aaaaaabbbbbb"
    arff = "@attribute n numeric\n@attribute c {u}\n@attribute x numeric\n@data\nten,v,9\n"
    assert model.predict(write_text_file(tmp_path, "new.arff", arff)).tolist() == ["b"]


def test_error_lists_every_missing_column(tmp_path):
    model = matai.learner("c45").fit(load_example("iris"))
    frame = load_example("iris").to_pandas()
    frame.iloc[:, 2:].to_csv(tmp_path / "new.csv", index=False)
    for rows in (tmp_path / "new.csv", frame.iloc[:, 2:]):
        with pytest.raises(matai.DataError, match="columns 'sepallength', 'sepalwidth', which"):
            model.predict(rows)


def test_positional_target_may_be_renamed_in_the_test_file(tmp_path):
    source = {
        "path": write_text_file(tmp_path, "train.csv", "y,x\n" + "a,1.5\nb,7.5\n" * 3),
        "test": write_text_file(tmp_path, "test.csv", "label,x\na,2\nb,8\n"),
    }
    assert matai.compare(source | {"target": 1}, ["id3"]).scores.accuracy.tolist() == [1]
    with pytest.raises(matai.DataError, match="'y', which the test file lacks"):
        matai.compare(source | {"target": "y"}, ["id3"])


def test_headerless_file_may_omit_only_the_target(tmp_path):
    rows = "a,1.5,5\nb,7.5,5\n" * 3
    model = matai.learner("id3").fit(matai.load(write_text_file(tmp_path, "train.data", rows), 1))
    for text in ("?,2,5\n?,8,5\n", "2,5\n8,5\n"):
        assert model.predict(write_text_file(tmp_path, "new.csv", text)).tolist() == ["a", "b"]
    with pytest.raises(matai.DataError, match="training file's had 3"):
        model.predict(write_text_file(tmp_path, "new.csv", "7,a,2,5\n8,b,8,5\n"))


@pytest.mark.parametrize(
    ("text", "expected_row_count"),
    [
        ("ph,salt\n,\n5,0\n\n7,1\n,\n", 4),
        ("ph,salt\n5,0\n7,1\n,\n,\n,\n", 2),
        ("Ponds,\n,\nph,salt\n5,0\n", 1),
        ("ph,salt\n", 0),
    ],
)
def test_empty_cells_are_a_row_but_blank_lines_and_padding_are_not(
    tmp_path, text, expected_row_count
):
    assert (
        len(fit_case("predict-drops-empty-row").predict(write_text_file(tmp_path, "a.csv", text)))
        == expected_row_count
    )


def test_keep_option_stays_aligned_after_an_empty_row(tmp_path):
    fit_case("predict-drops-empty-row").save(tmp_path / "model")
    path = FAULTS_DIRECTORY / "predict-drops-empty-row/new.csv"
    lines = run_matai("predict", tmp_path / "model", path, "--keep", "PH").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["ph", "5.1", "", "7.4", "5.3", "7.6"]


def test_unknown_categories_are_missing_and_reported_once(caplog):
    towns = ["Zürich", "New York", "Oslo", "Lima"] * 5
    data = make_dataset(town=towns, y=["near", "near", "far", "far"] * 5)
    variants = [
        unicodedata.normalize("NFD", "ZÜRICH"),
        " new\xa0york",
        "oslo.",
        "Bern",
        "Bern",
        "Rome",
    ]
    frame = pd.DataFrame({"town": [*variants, None]})
    for name in ("c45", "adtree", "tune base=id3"):
        model = matai.learner(name).fit(data)
        caplog.clear()
        scores = model.predict_proba(frame)
        assert caplog.text.count("3 in 'town' ('Bern', 'Rome')") == 1
        assert len(caplog.records) == 1
        np.testing.assert_array_equal(scores[:3], model.predict_proba(data)[:3])
        np.testing.assert_array_equal(scores[3:6], scores[[6] * 3])
        exported_scores = [
            list(export_predict_function(model)(row, True).values())
            for row in frame.to_dict("records")
        ]
        np.testing.assert_allclose(exported_scores, scores)
    assert "Lima, New York, Oslo, Zürich" in matai.learner("adtree").fit(data).draw("sheet")


NUMBER_FORMATTERS = {
    "plain": lambda value: f"{value:.2f}".rstrip("0").rstrip("."),
    "pounds": lambda value: f"£{value:,.2f}".removesuffix(".00"),
    "continental": lambda value: f"{value:,.2f}".removesuffix(".00").translate({44: 46, 46: 44}),
}
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"]
CATEGORY_FORMATTERS = [
    str,
    str.upper,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: f" {text} ",
]


def generate_frame(generator, row_count):
    frame = pd.DataFrame(
        {
            "cost": generator.integers(500, 9000, row_count)
            + generator.choice([0, 0.25], row_count),
            "day": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(generator.integers(365, size=row_count), "D"),
            "town": generator.choice(["Zürich", "None", "São Paulo"], row_count),
        }
    )
    votes = (frame.cost > 4000) * 1 + (frame.day.dt.month > 6) + (frame.town == "None")
    frame.loc[generator.random(row_count) < 0.1, "cost"] = np.nan
    return frame.assign(y=np.where(votes > 1, "yes", "no"))


def format_csv(frame, number_format, date_format, format_category=str):
    return frame.assign(
        cost=[
            NUMBER_FORMATTERS[number_format](value) if value == value else "-999"
            for value in frame.cost
        ],
        day=frame.day.dt.strftime(date_format),
        town=frame.town.map(format_category),
    ).to_csv(index=False, sep=";" if number_format == "continental" else ",")


@pytest.mark.parametrize(
    ("seed", "formats"), list(enumerate(product(NUMBER_FORMATTERS, DATE_FORMATS)))
)
def test_predictions_do_not_depend_on_text_format(tmp_path, seed, formats):
    number_format, date_format = formats
    format_category = CATEGORY_FORMATTERS[seed % len(CATEGORY_FORMATTERS)]
    generator = np.random.default_rng(seed)
    training = generate_frame(generator, 150)
    new_frame = generate_frame(generator, 5)
    reference_model = matai.learner("c45").fit(matai.Dataset.from_pandas(training))
    expected = reference_model.predict_proba(new_frame)
    path = write_text_file(tmp_path, "train.csv", format_csv(training, number_format, date_format))
    model = matai.learner("c45").fit(matai.load(path, missing=[-999]))
    np.testing.assert_array_equal(model.predict_proba(new_frame), expected)
    for row_indices in [range(5), *([index] for index in range(5))]:
        for new_formats in (
            (number_format, date_format, format_category),
            ("plain", DATE_FORMATS[0]),
        ):
            text = format_csv(new_frame.iloc[list(row_indices), ::-1], *new_formats)
            frame = pd.read_csv(io.StringIO(text), sep=text[1], dtype={"cost": str})
            for source in (write_text_file(tmp_path, "new.csv", text), frame):
                np.testing.assert_array_equal(
                    model.predict_proba(source), expected[list(row_indices)]
                )
    test_path = write_text_file(
        tmp_path, "test.csv", format_csv(new_frame, number_format, date_format, format_category)
    )
    results = matai.compare(
        {"path": path, "test": test_path, "missing": -999}, ["c45"], evaluators="brier"
    )
    assert results.scores.brier[0] == pytest.approx(
        ((expected[:, 1] - (new_frame.y == "yes")) ** 2).mean()
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_from_pandas_reads_text_as_load_does(tmp_path, library):
    text = 'price,sold,w,job,y\n"£9,398",14/03/2021,2, clerk,a\n£750,05/04/2021,0.5, ?,b\n'
    loaded = matai.load(write_text_file(tmp_path, "cars.csv", text), weight="w")
    assert loaded.column("price").tolist() == [9398, 750]
    frame = pytest.importorskip(library).read_csv(io.StringIO(text))
    assert matai.Dataset.from_pandas(frame, weights="w").fingerprint == loaded.fingerprint
    assert make_dataset(code=["1", "20"], y=["a", "b"]).features[0].kind == "nominal"


def test_polars_frames_are_supported_and_lazy_frames_are_rejected():
    pl = pytest.importorskip("polars")
    frame = load_example("labor").to_pandas()
    model = matai.learner("c45").fit(load_example("labor"))
    polars_frame = pl.from_pandas(frame)
    assert model.predict(polars_frame).tolist() == model.predict(frame).tolist()
    X = polars_frame.drop("class")
    assert Classifier("id3").fit(X, polars_frame["class"]).score(X, polars_frame["class"]) > 0.9
    with pytest.raises(matai.DataError, match="LazyFrame is not a table"):
        model.predict(polars_frame.lazy())


def test_unnamed_frame_columns_are_matched_by_position(tmp_path):
    path = write_text_file(tmp_path, "a.data", "1,5,p\n2,5,p\n8,5,q\n9,5,q\n" * 5)
    model = matai.learner("cart").fit(matai.load(path))
    frame = pd.read_csv(path, header=None)
    expected = [*"ppqq"] * 5
    assert model.predict(frame).tolist() == expected
    assert model.predict(frame[[0, 1]]).tolist() == expected


def test_missing_code_matches_float32_values(tmp_path):
    path = write_text_file(tmp_path, "a.csv", "x,y\n" + "1.5,p\n8.5,q\n-99.9,q\n" * 9)
    model = matai.learner("cart").fit(matai.load(path, missing=[-99.9]))
    assert model.predict(pd.DataFrame({"x": np.float32([-99.9, 1])})).tolist() == ["q", "p"]


def test_exported_function_parses_currency_and_missing_tokens(tmp_path):
    path = write_text_file(tmp_path, "a.csv", "x,y\n" + '"$1,200.50",p\n$900.25,q\nNA,p\n' * 9)
    predict = export_predict_function(matai.learner("cart").fit(matai.load(path)))
    assert [predict({"x": text}) for text in ("$1,300", "$800.5", "NA")] == [*"pqp"]


def test_test_file_with_renumbered_classes_is_rejected(tmp_path):
    training_path, test_path = (
        write_text_file(
            tmp_path,
            f"{first_class}.csv",
            "x,y\n" + "".join(f"{index % 3}.5,{index % 3 + first_class}\n" for index in range(30)),
        )
        for first_class in (0, 1)
    )
    with pytest.raises(matai.MataiError, match="Spell the classes alike"):
        matai.run(
            {
                "datasets": [{"path": str(training_path), "test": str(test_path)}],
                "learners": ["cart"],
            }
        )
