import json

import numpy as np
import pandas as pd
import pytest

import matai
from support import (
    DATA_DIRECTORY,
    REFERENCE_DIRECTORY,
    assert_same_lines,
    load_example,
    make_dataset,
    needs_weka,
    predict_weka_probabilities,
    run_weka,
)

ADTREES = json.loads((REFERENCE_DIRECTORY / "adtree.json").read_text())


def extract_tree_lines(text):
    return [line for line in text.splitlines() if line.startswith(("|", ":"))]


@pytest.mark.parametrize("name", ADTREES)
def test_adtree_matches_recorded_weka_output(name):
    # Weka's raw scores are for the second class, and it always prints the operators < and >=.
    data = load_example(name).with_positive(load_example(name).classes[1])
    model = matai.learner("adtree").fit(data)
    expected = ADTREES[name]
    text = str(model).replace(" <= ", " < ").replace(" > ", " >= ")
    assert_same_lines(extract_tree_lines(text), extract_tree_lines(expected["tree"]), 0.00051)
    actual = model.predict_proba(load_example(name))[:25, 1]
    np.testing.assert_allclose(actual, expected["p_second_class_first_25_rows"], atol=1e-9, rtol=0)


@needs_weka
@pytest.mark.parametrize("name", ["credit-g", "glass", "labor", "segment", "soybean", "vote"])
def test_c45_tree_matches_j48(name):
    weka_output = run_weka(
        "weka.classifiers.trees.J48", "-t", DATA_DIRECTORY / f"{name}.arff", "-no-cv"
    )
    expected = weka_output.split("------------------\n")[1].split("Number of Leaves")[0].strip()
    actual = str(matai.learner("c45").fit(load_example(name))).split("\n\n")[1]
    assert_same_lines(actual.splitlines(), expected.splitlines(), 0.0101)


@needs_weka
@pytest.mark.parametrize(
    ("spec", "name", "classifier", "options"),
    [
        ("ladtree", "glass", "trees.LADTree", ""),
        ("ladtree", "credit-g", "trees.LADTree", ""),
        ("adtree", "segment", "trees.LADTree", ""),
        ("adtree search=heaviest", "credit-g", "trees.ADTree", "-E -2"),
        ("adtree search=z_pure", "credit-g", "trees.ADTree", "-E -1"),
        ("adtree iterations=40", "vote", "trees.ADTree", "-B 40"),
        ("c45 prune=false", "soybean", "trees.J48", "-U"),
        ("c45 raising=false confidence=0.1 min_leaf=3", "credit-g", "trees.J48", "-S -C 0.1 -M 3"),
        ("stump", "labor", "trees.DecisionStump", ""),
        ("stump", "soybean", "trees.DecisionStump", ""),
        ("adaboost algorithm=m1 iterations=10", "vote", "meta.AdaBoostM1", ""),
        ("adaboost algorithm=m1 iterations=10", "glass", "meta.AdaBoostM1", ""),
        ("naive_bayes", "credit-g", "bayes.NaiveBayes", ""),
        ("naive_bayes", "iris", "bayes.NaiveBayes", ""),
    ],
)
def test_probabilities_match_weka(spec, name, classifier, options):
    actual = matai.learner(spec).fit(load_example(name)).predict_proba(load_example(name))
    np.testing.assert_allclose(
        actual, predict_weka_probabilities(classifier, name, *options.split()), atol=6e-4
    )


def test_comparison_matches_weka_experimenter():
    expected = pd.read_csv(REFERENCE_DIRECTORY / "experimenter.csv")
    labels = {
        "trees.J48": "c45",
        "trees.ADTree -B 10": "adtree",
        "meta.AdaBoostM1 -I 10": "adaboost",
    }
    results = matai.compare(
        [DATA_DIRECTORY / f"{name}.arff" for name in expected.dataset.unique()],
        ["c45", "adtree", "adaboost algorithm=m1 iterations=10"],
        splitter="weka_cv",
    )
    keys = zip(expected.dataset, expected.weka_learner.map(labels), strict=True)
    summary = results.summary().set_index(["dataset", "learner"]).loc[list(keys)]
    np.testing.assert_allclose(100 * summary["mean"], expected.mean_percent, atol=1e-4)
    np.testing.assert_allclose(100 * summary.deviation, expected.std_percent, atol=1e-4)
    np.testing.assert_allclose(summary.p_value, expected.p_against_j48, atol=1e-5)
    assert "96.57 ± 2.56" in results.table()


@needs_weka
def test_training_summary_matches_weka_explorer():
    weka_summary = run_weka("weka.classifiers.trees.J48", "-t", DATA_DIRECTORY / "vote.arff").split(
        "cross-validation ==="
    )[1]
    summary = matai.train(load_example("vote"), "c45").summary

    def parse_statistic(text, title):
        return float(text.split(title)[1].split()[0].rstrip("%"))

    for title in (
        "Kappa statistic",
        "Mean absolute error",
        "Root mean squared error",
        "Relative absolute error",
        "Root relative squared error",
    ):
        assert parse_statistic(summary, title) == pytest.approx(
            parse_statistic(weka_summary, title), abs=1e-4
        )
    assert summary.split()[-12:] == [word.strip("'") for word in weka_summary.split()[-12:]]


def test_naive_bayes_is_accurate_in_upper_tail():
    """Subtracting two CDF values near 1 would give both classes a likelihood of 0, as in Weka."""
    steps = np.linspace(-1, 1, 41)
    data = make_dataset(x=np.append(1.6 * steps, 2 * steps), y=["narrow"] * 41 + ["wide"] * 41)
    below, above = (
        matai.learner("naive_bayes").fit(data).predict_proba(pd.DataFrame({"x": [-12, 12]}))
    )
    assert above[0] == pytest.approx(below[0], rel=1e-3)
    assert above[0] < 1e-6
