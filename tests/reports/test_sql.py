"""Exported SQL, run in SQLite and DuckDB, and exported Python, compared with the model."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import matai
from matai.testing.consistency import check_exports
from support import load_example, make_dataset, make_small_learner

EXPORTABLE_SPECS = [
    *("c45", "cart", "id3", "stump", "adtree", "ladtree", "ripper", "part", "logistic", "svm"),
    *("additive", "linear", "model_tree", "tune"),
    "cost_sensitive base=logistic",
    "threshold base=adtree",
    "c45 filters=[impute,one_hot,standardize,select]",
    "ripper filters=[discretize,cfs]",
    "logistic filters=[normalize,pca]",
]


def build_quoted_frame(target_type):
    """Return rows with missing values, dates, and quotes in the names and the categories."""
    generator = np.random.default_rng(0)
    x, z = generator.normal(size=(2, 400))
    category = generator.choice(["it's", 'say "no"', "a;--", "matai_1", "7"], 400)
    day = pd.Timestamp("2019-12-01") + pd.to_timedelta(generator.integers(200 * 24, size=400), "h")
    signal = x * (z > 0) + np.isin(category, ["it's", "7"]) + (day > "2020-02-29")
    classes = {"binary": ["no'", 'y"es'], "multiclass": ["'", "b c", "d"]}.get(target_type)
    target = pd.qcut(signal + 0.1 * z, len(classes), classes) if classes else signal
    frame = pd.DataFrame({'x "1"': x, "z's": z, "select": category, "day": day, "y": target})
    return frame.mask((generator.random(frame.shape) < 0.1) & (frame.columns != "y"))


def run_sqlite(model, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("data", database)
        return pd.read_sql(model.draw("sql"), database)


def run_duckdb(model, rows):
    with pytest.importorskip("duckdb").connect() as database:
        database.register("data", rows)
        return database.sql(model.draw("sql")).df()


def load_function(model):
    namespace = {}
    exec(model.draw("python"), namespace)  # noqa: S102
    return namespace["predict"]


def run_python(model, rows):
    predict = load_function(model)
    records = rows.to_dict("records")
    results = pd.DataFrame({"prediction": [predict(record) for record in records]})
    if model.classes:
        probabilities = pd.DataFrame([predict(record, probabilities=True) for record in records])
        results = results.join(probabilities.rename(columns="p({})".format))
    return results


RUNNERS = [run_python, run_sqlite, run_duckdb]


def assert_matches_model(model, rows, run):
    results = run(model, rows)
    assert list(results.columns) == ["prediction", *(f"p({label})" for label in model.classes)]
    np.testing.assert_allclose(
        results.iloc[:, -model.schema.output_count :], model.scores(rows), 1e-9, 1e-9
    )
    if model.classes:
        assert results.prediction.tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize("spec", EXPORTABLE_SPECS)
def test_exports_match_model(spec):
    learner = make_small_learner(spec)
    for target_type in ("binary", "multiclass", "regression"):
        frame = build_quoted_frame(target_type)
        data = matai.Dataset.from_pandas(frame[:250])
        if learner.find_unsupported_reason(data):
            continue
        frame.loc[300:330, "select"] = "never seen"
        frame.loc[331:340, "select"] = " IT'S "
        model = learner.fit(data)
        for run in RUNNERS:
            assert_matches_model(model, frame[200:], run)


@pytest.mark.parametrize("name", ["c45", "part", "id3"])
def test_large_multiclass_model_runs_in_sqlite(name):
    data = load_example("soybean")
    model = matai.learner(name).fit(data.take(np.arange(0, 683, 2)))
    assert_matches_model(model, data.to_pandas().astype(object), run_sqlite)


@pytest.mark.parametrize("form", ["sql", "python"])
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("random_forest", "do not export as SQL or Python"),
        ("calibrate base=c45", "do not export as SQL or Python"),
        ("c45 filters=[date_parts]", "filter date_parts"),
    ],
)
def test_unsupported_model_is_refused(spec, message, form):
    data = matai.Dataset.from_pandas(build_quoted_frame("binary")[:60])
    model = make_small_learner(spec).fit(data)
    with pytest.raises(matai.MataiError, match=message):
        model.draw(form)


def fit_on_texts(tmp_path, texts, **options):
    """Return a linear model of a text file's column, whose prediction differs for each value."""
    lines = [f"{text};{index * index * 1000}" for index, text in enumerate(texts * 3)]
    path = tmp_path / "train.csv"
    path.write_text("\n".join(["x;y", *lines]), encoding="utf-8")
    return matai.learner("linear").fit(matai.load(path, **options))


# The training column, its missing codes, and other spellings in new rows.
PARSING_CASES = {
    "currency": (["$5,125.73", "$12.50", "$1,000,000", "$-3"], [], [" 12 ", "1e3", "+7", "£.5"]),
    "percent": (["51.3%", "7%", "-2.5 %", "100%"], [], ["0.25", "N/A"]),
    "decimal comma": (["1.234,5", "2,5", "-0,125", "17"], ["-99,9"], ["-99,90", "1.000", "3,"]),
    "missing codes": (
        ["1", "2.5", "7", "30"],
        [-999, "refused"],
        ["-999", "-999.00", "-0999.0", "refused", "", "?", " NA ", "null", "#DIV/0!", "-", None],
    ),
    "dates": (
        [
            "2020-01-01T10:00+02:00",
            "2020-01-01T10:00:07.25Z",
            "2020-01-01 10:00-0530",
            "2020-01-02",
        ],
        [],
        ["2020-02-29", "1969-12-31 23:59:59", "2021-03-01T00:00-00:30", "?", None],
    ),
    "categories": (
        ["Île de Ré", "été", "new york", "3", "0.5"],
        [-1],
        ["ÎLE DE RÉ", "Été", "New  York.", "Île  de Ré", "03", "3.0", ".50", "-1", "?", "oslo"],
    ),
}


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("case", PARSING_CASES)
def test_exports_parse_text_as_model_does(tmp_path, case, run):
    texts, missing_codes, spellings = PARSING_CASES[case]
    model = fit_on_texts(tmp_path, texts, missing=missing_codes)
    rows = pd.DataFrame({"x": [*texts, *spellings]})
    assert len(set(model.predict(rows[: len(texts)]))) == len(texts)
    assert_matches_model(model, rows, run)


def test_accounting_notation_is_parsed_by_python_and_null_in_sql(tmp_path):
    model = fit_on_texts(tmp_path, ["1.5", "20", "-3"])
    rows = pd.DataFrame({"x": ["(12.5)", "7-", "\u22124", "1 200.5", "1'200", "-$5"]})
    assert_matches_model(model, rows, run_python)
    assert run_sqlite(model, rows).prediction.isna().all()


def test_duration_is_parsed_by_python_and_null_in_sql():
    frame = pd.DataFrame({"x": pd.to_timedelta([1, 5, 9, 30], "h"), "y": [0.5, 2.5, 4.5, 15]})
    model = matai.learner("linear").fit(matai.Dataset.from_pandas(frame))
    rows = pd.DataFrame({"x": ["7:15", "-0:30", "08:30:05", "1 day, 2:00:00"]})
    assert_matches_model(model, frame, run_python)
    assert_matches_model(model, rows, run_python)
    assert run_sqlite(model, rows).prediction.isna().all()


def test_unparseable_value_gives_no_prediction():
    frame = build_quoted_frame("regression")
    model = matai.learner("linear").fit(matai.Dataset.from_pandas(frame))
    rows = frame.dropna()[:7].astype({'x "1"': object, "day": str})
    rows['x "1"'] = ["1,5", "12 kg", "1.2.3", "2", "2", "2", None]
    rows["day"] = [*["2020-01-01"] * 3, "01/02/2020", "2020-01-01 03:00 PM", "2020-01-01", None]
    assert run_sqlite(model, rows).prediction.isna().tolist() == [True] * 5 + [False] * 2
    predict = load_function(model)
    for record, column in zip(rows[1:5].to_dict("records"), ["x", "x", "day", "day"], strict=True):
        with pytest.raises(ValueError, match=f"Column '{column}"):
            predict(record)


def test_duckdb_preserves_row_order_and_reads_inferred_booleans():
    duckdb = pytest.importorskip("duckdb")
    generator = np.random.default_rng(0)
    x = generator.normal(size=400_000)
    paid = generator.choice(["yes", "no"], 400_000)
    frame = pd.DataFrame({"x": x, "paid": paid, "y": x + (paid == "yes")})
    model = matai.learner("linear").fit(matai.Dataset.from_pandas(frame[:100]))
    database = duckdb.connect(config={"threads": 4})
    database.register("source", frame)
    database.sql("CREATE TABLE data AS SELECT x, paid = 'yes' AS paid FROM source")
    predictions = database.sql(model.draw("sql")).df().prediction
    np.testing.assert_allclose(predictions, model.predict(frame), 1e-9, 1e-9)


class FormulaModel(matai.Model):
    """An outside plugin's model, which has only SQL text."""

    formula: str

    def sql_scores(self, query, cells):
        return [self.formula.format(*cells)]


def build_formula_model(formula):
    data = make_dataset(a=[0.5, 1.5], b=[2.5, 3.5], y=[0.5, 1.5])
    return FormulaModel(formula=formula).bind(data.schema, {"use": "formula"})


FORMULA_ROWS = pd.MultiIndex.from_product(
    [[np.nan, -2.0, 0.0, 1.0]] * 2, names=["a", "b"]
).to_frame(index=False)


@pytest.mark.parametrize(
    "formula",
    [
        "2 * {0} - -{1} / 4e0 + {0} / {1} * (3 - {1})",
        "CAST(NOT ({0} > 0 AND {1} <> 1) AS INTEGER)",
        "CAST(NOT {0} = 1 OR {1} <= 0 AND {0} IS NOT NULL AS INTEGER)",
        "cast({0} not in (0, {1}) as integer)",
        "(NOT {0} <= 0) + 2 * (NOT {0} < 0) + 4 * (NOT {1} >= 0) + 8 * (NOT {1} > 0)",
        "COALESCE({0}, ABS({1}), 7) + EXP(CAST({1} AS DOUBLE))",
        "CASE {0} WHEN 1 THEN {1} WHEN 1e0 THEN 5 WHEN 0 THEN NULL ELSE 9 END",
        "CASE {0} WHEN -2 THEN {1} WHEN 0 THEN 3 END",
        "CASE WHEN {0} < 0 THEN 1 WHEN {1} THEN 2 WHEN {0} IS NULL THEN 3 WHEN {0} = 1 THEN 4 END",
        "CASE WHEN {0} > -1 THEN -1 WHEN {0} < -(-1) THEN 1 ELSE {0} END",
    ],
)
def test_python_evaluates_formula_as_sqlite_does(formula):
    model = build_formula_model(formula)
    expected = run_sqlite(model, FORMULA_ROWS).prediction.astype(float)
    assert expected.nunique() > 1
    np.testing.assert_allclose(run_python(model, FORMULA_ROWS).prediction, expected, 1e-12)


@pytest.mark.parametrize("formula", ["ROUND({0})", "CAST({0} AS INTEGER)", 'data."a"', "{0} % 5"])
def test_sql_outside_portable_subset_exports_only_as_sql(formula):
    model = build_formula_model(formula)
    assert run_sqlite(model, FORMULA_ROWS[-1:]).prediction.tolist() == [1]
    with pytest.raises(matai.MataiError, match="no Python equivalent"):
        model.to_python()


def test_wrapper_exports_base_with_other_categories_and_classes():
    data = make_dataset(x=list("pqrs") * 6, y=list("abcc") * 6)
    subset = make_dataset(x=list("qs") * 6, y=list("bc") * 6).with_costs({"b": {"c": 9}})
    base = matai.learner("cost_sensitive base=logistic").fit(subset)
    model = matai.Wrapper(base=base).bind(data.schema, {"use": "subset"})
    assert check_exports(model, data) == 2 * len(data)


def test_python_reads_only_the_columns_on_a_rows_path():
    predict = load_function(matai.learner("c45").fit(load_example("iris")))
    assert predict({"petalwidth": 0.2}) == "Iris-setosa"


@pytest.mark.parametrize("run", RUNNERS)
def test_linear_exports_bound_extreme_values_as_model_does(run):
    model = matai.learner("linear").fit(make_dataset(x=[0.1, 0.2, 0.3, 0.4], y=[1.5, 2, 3, 4]))
    assert_matches_model(model, pd.DataFrame({"x": [1e200, -1e200, 0.25]}), run)


def test_nul_character_exports_only_as_python():
    model = matai.learner("id3").fit(make_dataset(x=["a\0b", "c"] * 3, y=list("pq") * 3))
    assert load_function(model)({"x": "a\0b"}) == "p"
    with pytest.raises(matai.MataiError, match="NUL character"):
        model.to_sql()
