"""What a model prints, exports and explains agrees with what it predicts."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import matai
from matai.components.metadata import get_metadata
from matai.components.record import get_field_values
from matai.inspection.held_out import build_held_out_charts, measure_on_held_out_rows
from matai.testing.consistency import check_explanations, check_exports, check_printed_decisions
from matai.trees import RuleList, TreeModel
from support import (
    DATA_DIRECTORY,
    FAULTS_DIRECTORY,
    SMALL_LEARNER_PARAMETERS,
    load_example,
    make_dataset,
    make_small_learner,
)

WRAPPERS = {
    "threshold": {"use": "threshold", "recall": 0.95, "folds": 2},
    "cost_sensitive": {"use": "cost_sensitive"},
    "calibrate": {"use": "calibrate", "folds": 2},
    "isotonic": {"use": "calibrate", "method": "isotonic", "folds": 2},
}


@cache
def build_table(class_count=2):
    """Return noisy rows with missing values. Of two classes, the positive one is the first."""
    generator = np.random.default_rng(0)
    x, z, noise = generator.normal(size=(3, 200))
    category = generator.choice(["a and b", "c then d", "e", "7"], 200)
    signal = x + (category == "e") + z * (x > 0) + noise
    frame = pd.DataFrame({"x 1": x.round(2), "z": z, "category": category})
    frame = frame.mask(generator.random(frame.shape) < 0.1)
    labels = np.where(signal > 1.5, "alarm", "quiet")
    if class_count == 3:
        labels = np.where(signal < -0.5, "silent", labels)
    data = matai.Dataset.from_pandas(frame.assign(y=labels))
    return data.with_costs({"alarm": {"quiet": 5}})


def fit_wrapped(wrapper, name, data, filters=()):
    base = {"use": name, "filters": list(filters), **SMALL_LEARNER_PARAMETERS.get(name, {})}
    return matai.learner(WRAPPERS[wrapper] | {"base": base}).fit(data)


def parse_risk_table(sheet):
    totals = np.array(re.findall(r"<th>(-?\d+)</th>", sheet), int)
    return totals, np.array(re.findall(r"<td>([\d.]+)%</td>", sheet), float) / 100


def compute_sheet_risks(model, data):
    """Return each row's risk, as read from the points sheet."""
    sheet = model.draw("points")
    tree = model
    while isinstance(tree, matai.Wrapper):
        tree = tree.base
    points = np.array(re.findall(r"<td>(-?\d+)</td><td></td>", sheet), int)
    nodes = [node.node_id for _, node in model.to_diagram().list_rules()]
    return np.interp(
        points @ tree.compute_reached_mask(tree.prepare_input(data))[nodes],
        *parse_risk_table(sheet),
    )


@pytest.mark.parametrize("name", ["part", "ripper", "c45", "one_r"])
def test_printed_labels_follow_costs(name):
    data = matai.load(FAULTS_DIRECTORY / "rule-list-cost-labels" / "data.csv")
    model = fit_wrapped("cost_sensitive", name, data.with_costs({"yes": {"no": 8}}))
    assert model.predict(pd.DataFrame({"depot": ["south"]})).tolist() == ["yes"]
    assert not re.search(r"south(:| then) no", str(model))
    assert check_printed_decisions(model, data) >= len(data)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    "name", ["part", "ripper", "c45", "one_r", "majority", "adtree", "ladtree"]
)
def test_wrapped_model_is_consistent(wrapper, name):
    data = build_table()
    model = fit_wrapped(wrapper, name, data, ["standardize"] if name == "part" else [])
    assert check_printed_decisions(model, data) > len(data) / 2
    check_exports(model, data)
    check_explanations(model, data, data)


def test_decision_rule_passes_through_nested_wrappers():
    data = build_table()
    tuned = {"use": "tune", "base": "part", "grid": {"min_leaf": [8, 12]}}
    base = WRAPPERS["calibrate"] | {"base": tuned}
    model = matai.learner("cost_sensitive", base=base).fit(data)
    assert (model.predict(data) != model.base.predict(data)).any()
    assert check_printed_decisions(model, data) > len(data)
    assert model.draw("rules") == model.draw("text")


def test_stacking_prints_its_combiner_with_the_wrappers_decisions():
    data = build_table().with_costs({"alarm": {"quiet": 1e6}})
    base = {"use": "stacking", "members": ["logistic"], "combiner": "majority", "folds": 2}
    model = matai.learner("cost_sensitive", base=base).fit(data)
    assert "Always predict y = alarm" in str(model)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.15, "x <= 0.15"),
        (np.nextafter(0.15, 1), "x <= 0.15"),
        (np.nextafter(0.15, 0), "x < 0.15"),
    ],
)
def test_value_equal_to_printed_threshold_takes_printed_branch(threshold, expected):
    data = make_dataset(x=[0.1, 0.1, 0.2, 0.2], y=list("aabb"))
    model = matai.learner("stump").fit(data)
    tree = replace(model.tree, threshold=np.full(len(model.tree), threshold))
    model = TreeModel(tree=tree).bind(model.schema, model.spec)
    assert f"{expected}: a" in str(model)
    assert check_printed_decisions(model, make_dataset(x=[0.15, 0.15], y=list("ab"))) == 4


def test_calibrated_adtree_states_the_total_at_which_its_decision_changes():
    data = load_example("credit-g")
    model = matai.learner("calibrate base=adtree").fit(data)
    totals = model.raw_scores(data)[:, 0]
    is_bad = model.predict(data) == "bad"
    for text in (str(model), model.draw("sheet")):
        threshold = float(re.search(r"A total above (\S+) means bad", text)[1])
        assert threshold > totals[~is_bad].max() - 0.001
        assert threshold < totals[is_bad].min() + 0.001
    np.testing.assert_allclose(
        compute_sheet_risks(model, data), model.scores(data)[:, 1], atol=0.03
    )


@pytest.mark.parametrize("rare_class", ["active", "toxic"])
@pytest.mark.parametrize("filters", [[], ["smote"]])
def test_points_sheet_risks_match_observed_rates(rare_class, filters, tmp_path):
    group = np.repeat(["low", "high"], [1500, 500])
    is_rare = np.concatenate([np.arange(1500) < 30, np.arange(500) < 50])
    data = make_dataset(group=group, y=np.where(is_rare, rare_class, "inert"))
    model = matai.learner("adtree", iterations=2, filters=filters).fit(data)
    measure_on_held_out_rows(model)
    model.save(tmp_path / "model")
    model = matai.load_model(tmp_path / "model")
    assert f"Chance of {rare_class}" in model.draw("points")
    np.testing.assert_allclose(compute_sheet_risks(model, data)[[0, -1]], [0.02, 0.1], atol=0.012)


def test_points_sheet_risks_are_not_fitted_to_training_rows():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(300, 8)))
    data = matai.Dataset.from_pandas(frame.assign(y=generator.choice(["no", "yes"], 300)))
    model = matai.learner("adtree iterations=40").fit(data)
    assert np.mean(model.predict_codes(data) == data.y) > 0.8
    assert np.abs(compute_sheet_risks(model, data) - 0.5).mean() < 0.1


@pytest.mark.parametrize("name", ["adtree", "ladtree"])
def test_multiclass_sheet_has_a_column_for_each_class(name):
    data = build_table(3)
    model = matai.learner(name).fit(data)
    sheet = model.draw("sheet")
    assert re.findall(r"<th>Points for (\w+)</th>", sheet) == ["alarm", "quiet", "silent"]
    assert check_printed_decisions(model, data) > 2.9 * len(data)
    with_costs = fit_wrapped("cost_sensitive", name, data)
    assert "largest total wins" not in with_costs.draw("sheet")
    assert check_printed_decisions(with_costs, data) == 3 * len(data)


def test_svm_explanation_starts_from_the_mean_margin():
    data = matai.load(FAULTS_DIRECTORY / "svm-explanation-baseline" / "data.csv")
    model = matai.learner("svm").fit(data)
    baseline, pressure, _ = model.explain(data.take([0]))[0].steps
    assert baseline.contribution == pytest.approx(-0.625, abs=0.002)
    assert pressure.reason == "pressure"
    assert pressure.contribution == pytest.approx(-4.435, abs=0.002)


@pytest.mark.parametrize("name", ["logistic", "svm"])
def test_sparse_linear_contributions_have_zero_mean(name):
    generator = np.random.default_rng(0)
    words = np.array([f"w{first}{second}" for first in "abcdefghij" for second in "klmnopqrst"])
    category = generator.choice([f"c{index}" for index in range(900)], 3000)
    frame = pd.DataFrame({"category": category, "word": generator.choice(words, 3000)})
    data = matai.Dataset.from_pandas(frame.assign(y=np.where(category < "c3", "yes", "no")))
    model = matai.learner(name).fit(data)
    assert model.design.is_sparse
    contributions = model.contributions(model.prepare_input(data), np.zeros(len(data), int))
    expected = [0, 0, model.raw_scores(data).mean()]
    np.testing.assert_allclose(contributions.mean(axis=0), expected, atol=1e-9)


def test_sparse_explanation_merges_absent_words():
    data = matai.load(DATA_DIRECTORY / "reuters-grain.arff.gz").take(np.arange(400))
    model = matai.learner("logistic filters=[words]").fit(data)
    steps = model.explain(data.take([0]))[0].steps
    assert [step.value for step in steps].count("0") == 21
    assert check_explanations(model, data, data.take([0, 1])) == 2


@pytest.mark.parametrize("positive", ["alarm", "quiet"])
@pytest.mark.parametrize("name", ["additive", "adtree", "logistic", "svm", "gradient_boosting"])
def test_explanation_is_the_log_odds_of_the_positive_class(name, positive, tmp_path):
    data = build_table().with_positive(positive)
    make_small_learner(name).fit(data).save(tmp_path / "model")
    model = matai.load_model(tmp_path / "model")
    log_odds = logit(model.scores(data)[:, data.positive])
    explanations = model.explain(data)
    np.testing.assert_allclose(
        [explanation.total for explanation in explanations], log_odds, atol=1e-7
    )
    assert explanations[0].steps[0].contribution == pytest.approx(log_odds.mean())
    assert positive in explanations[0].measure


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", ["c45", "part", "random_forest", "adaboost", "ladtree", "svm"])
def test_explanations_of_resampled_weighted_rows_are_consistent(name, class_count):
    data = build_table(class_count).with_positive("alarm")
    data = data.with_weights(1.0 + np.arange(len(data)) % 3)
    model = make_small_learner(name, filters=["smote"]).fit(data)
    assert check_explanations(model, data, data) > 0


def test_additive_terms_are_about_the_positive_class():
    x = np.linspace(-3, 3, 400)
    is_alarm = np.random.default_rng(0).random(400) < expit(2 * x - 2)
    model = make_small_learner("additive").fit(
        make_dataset(x=x, y=np.where(is_alarm, "alarm", "quiet"))
    )
    (chart,) = model.charts()
    assert chart.series_names == ("log-odds of alarm",)
    assert chart.values[0, -1] > chart.values[0, 0] + 2
    assert re.search(r"additive model for y: -\d", str(model))
    assert re.search(r"log-odds of alarm\n.*\n<= \S+ +-\d", str(model))


def test_explanation_names_the_class_and_the_threshold():
    data = build_table()
    model = fit_wrapped("threshold", "additive", data)
    explanation = model.explain(data.take([0]))[0]
    assert "Total: log-odds of alarm" in str(explanation)
    expected = f"alarm is predicted when its probability is {model.threshold:.6g} or more"
    assert expected in str(explanation)
    assert expected in explanation.to_chart().title


def test_model_without_metadata_explains_the_second_class():
    data = build_table()
    model = matai.learner("logistic").fit(data)
    model = replace(model).bind(model.schema, model.spec)
    assert model.explain(data.take([0]))[0].measure == "log-odds of quiet"


@pytest.mark.parametrize("row_count", [800, 8000])
def test_forest_effects_are_within_one_point_of_the_mean_over_all_rows(row_count):
    generator = np.random.default_rng(0)
    level = generator.choice(list("abc"), row_count)
    x, noise = generator.normal(size=(2, row_count))
    data = make_dataset(
        level=level, x=x, y=np.where(3 * x + (level == "a") + noise > 0, "yes", "no")
    )
    model = matai.learner("random_forest trees=5 max_depth=6").fit(data)
    charts = build_held_out_charts(model)["The mean prediction as one attribute changes"]
    (chart,) = (chart for chart in charts if chart.labels)
    for label, mean in zip(chart.labels, chart.values[0], strict=True):
        expected = model.scores(pd.DataFrame({"level": label, "x": x}))[:, 1].mean()
        assert mean == pytest.approx(expected, abs=0.01)


def run_sql(engine, query, column_types, rows):
    connect = sqlite3.connect if engine == "sqlite" else pytest.importorskip("duckdb").connect
    with closing(connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({column_types})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(rows[0]))})", rows)
        return [row[0] for row in database.execute(query).fetchall()]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
@pytest.mark.parametrize("column_type", ["DECIMAL(9, 2)", "TEXT", "DOUBLE"])
def test_sql_reads_missing_codes_and_numeric_labels_by_value(engine, column_type):
    path = FAULTS_DIRECTORY / "sql-missing-codes" / "data.csv"
    model = matai.learner("linear").fit(
        matai.load(path, missing=[-999], types={"grade": "nominal"})
    )
    rows = [("-999.00", "3.00"), ("20.50", "3.00"), ("20.50", "1.0"), ("-999", "-999.000")]
    if column_type == "TEXT":
        rows += [("-0999.0", "03"), ("20.50", "3.0.0"), ("20.50", "unknown")]
    column_types = f"temperature {column_type}, grade {column_type}"
    expected = model.predict(pd.DataFrame(rows, columns=["temperature", "grade"]))
    assert expected[0] > 40
    np.testing.assert_allclose(run_sql(engine, model.to_sql(), column_types, rows), expected)


@pytest.mark.parametrize(("feature_count", "filters"), [(700, ["standardize"]), (1500, [])])
def test_wide_linear_model_runs_in_sqlite(feature_count, filters):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, feature_count + 1)))
    data = matai.Dataset.from_pandas(frame.add_prefix("x"))
    model = matai.learner("linear", filters=filters).fit(data)
    assert check_exports(model, data.take([0, 1])) == 4


def test_sql_keeps_the_tables_columns_in_scope():
    model = matai.learner("linear").fit(make_dataset(x=[1.0, 2, 3, 4], y=[1.5, 2.5, 3.5, 4.5]))
    query = model.to_sql().replace("SELECT", "SELECT id,", 1)
    assert run_sql("sqlite", query, "id TEXT, x DOUBLE", [("b", 2), ("a", 1)]) == ["b", "a"]


class CompleteRowsTree(matai.Learner):
    """A learner that does not take missing values, so that they are imputed for it."""

    name = "complete_rows_tree"
    capabilities = replace(matai.ANY_CLASSIFICATION, missing=False)

    def train(self, data, seed):
        return TreeModel(tree=matai.learner("c45").fit(data).tree)


def test_exports_impute_for_a_learner_that_does_not_take_missing_values():
    complete = matai.Dataset.from_pandas(build_table().to_pandas().dropna())
    model = matai.learner(CompleteRowsTree).fit(complete)
    assert get_metadata(model).imputer is not None
    assert check_exports(model, build_table()) == 400


class MislabelledRules(RuleList):
    def describe(self):
        return super().describe().replace("then quiet", "then alarm")

    def sql_scores(self, query, cells):
        return super().sql_scores(query, cells)[::-1]

    def build_explanations(self, data):
        return [
            replace(explanation, steps=explanation.steps[:1])
            for explanation in super().build_explanations(data)
        ]


def test_checks_report_an_inconsistent_model():
    data = build_table()
    rules = matai.learner("part").fit(data)
    model = MislabelledRules(**get_field_values(rules)).bind(rules.schema, rules.spec)
    with pytest.raises(AssertionError, match=r"then alarm.*but the model predicts quiet"):
        check_printed_decisions(model, data)
    with pytest.raises(AssertionError, match="python export's scores"):
        check_exports(model, data)
    with pytest.raises(AssertionError, match="sums to"):
        check_explanations(model, data, data)


def test_voting_with_pairwise_margins_refuses_to_explain():
    x = np.arange(40.0) % 20
    data = make_dataset(x=x, y=np.array(list("abcd"))[(x // 5).astype(int)])
    model = matai.learner("voting", members=["svm", "c45"]).fit(data)
    with pytest.raises(matai.MataiError, match="explains itself only"):
        model.explain(data)
