"""Cost-sensitive decisions and tuned thresholds."""

import re

import numpy as np
import pandas as pd
import pytest

import matai
from matai.registry import get_default_registry
from support import DATA_DIRECTORY, load_example, make_dataset, run_matai

COSTS = {"bad": {"good": 5}}


def test_cost_and_specificity_metrics_match_manual_calculation():
    # There are 3 true positives, 1 false negative, 2 false positives and 4 true negatives.
    truth = np.repeat([1, 1, 0, 0], [3, 1, 2, 4])
    predicted = np.repeat([1, 0, 1, 0], [3, 1, 2, 4])
    fold = matai.Predictions(
        truth,
        np.eye(2)[predicted],
        np.ones(10),
        ("a", "b"),
        np.ones(2),
        1,
        costs=np.array([[0, 1], [5, 0]]),
    )
    expected = {"cost": 0.7, "specificity": 4 / 6, "npv": 4 / 5, "g_mean": 0.5**0.5}
    registry = get_default_registry()
    actual = {name: registry.build(matai.Evaluator, name).score(fold) for name in expected}
    assert actual == pytest.approx(expected)


def test_costs_apply_to_stored_results_and_train_output(tmp_path):
    source = {"path": DATA_DIRECTORY / "credit-g.arff", "costs": COSTS}
    matai.compare(source, ["majority", "cost_sensitive base=majority"], out=tmp_path)
    # Predicting good for every row costs 0.3 * 5, and predicting bad costs 0.7.
    assert matai.load_results(tmp_path).summary(metric="cost")["mean"].tolist() == pytest.approx(
        [1.5, 0.7]
    )
    printed = run_matai(
        "train", DATA_DIRECTORY / "credit-g.arff", "-l", "majority", "-r", "costs={bad: {good: 5}}"
    )
    assert re.search(r"Mean cost +1\.5000", printed.stdout)


def test_reweighting_multiplies_class_weights_by_costs():
    data = load_example("credit-g").with_costs(COSTS)
    model = matai.learner(
        "cost_sensitive base={use: cart, max_depth: 1, min_leaf: 999} method=reweight"
    ).fit(data)
    assert model.scores(data)[0] == pytest.approx([700 / 2200, 1500 / 2200])


@pytest.mark.parametrize("base", ["c45", "adtree"])
@pytest.mark.parametrize("spec", ["cost_sensitive", "threshold recall=0.9"])
def test_decision_rule_is_saved_exported_and_printed(tmp_path, spec, base):
    data = load_example("credit-g").with_costs(COSTS).with_positive("bad")
    matai.learner(spec, base=base).fit(data).save(tmp_path / "a.matai")
    model = matai.load_model(tmp_path / "a.matai")
    predicted = model.predict(data)
    probabilities = model.predict_proba(data)[:, 1]
    threshold = 1 / 6 if spec == "cost_sensitive" else model.threshold
    is_unambiguous = abs(probabilities - threshold) > 1e-9
    assert ((predicted == "bad") == (probabilities > threshold))[is_unambiguous].all()
    assert (predicted != model.base.predict(data)).any()
    namespace = {}
    exec(model.to_python(), namespace)  # noqa: S102
    assert [*map(namespace["predict"], data.to_pandas().to_dict("records"))] == predicted.tolist()
    if base == "adtree":
        printed_threshold = float(
            re.search(r"A total above (\S+) means bad", model.draw("sheet"))[1]
        )
        totals = model.raw_scores(data)[:, 0]
        assert ((totals > printed_threshold) == (predicted == "bad"))[
            abs(totals - printed_threshold) > 1e-3
        ].all()
    else:
        leaves = re.findall(r": bad \(([\d.]+)", str(model))
        assert sum(map(float, leaves)) == (predicted == "bad").sum()


def test_threshold_follows_recall_metric_and_costs():
    # The three levels of x are positive in 90%, 40% and 10% of their 100 rows.
    y = np.concatenate([np.arange(100) < count for count in (90, 40, 10)])
    data = make_dataset(x=np.repeat([*"abc"], 100), y=np.where(y, "yes", "no")).with_positive("yes")

    def count_positive_levels(spec):
        model = matai.learner(f"threshold base=id3 {spec}").fit(data)
        return (model.predict(pd.DataFrame({"x": [*"abc"]})) == "yes").sum()

    assert count_positive_levels("recall=0.92") == 2
    assert count_positive_levels("recall=0.99") == 3
    assert count_positive_levels("metric=accuracy") == 1
    data = data.with_costs({"yes": {"no": 3}})
    assert count_positive_levels("metric=cost") == 2


@pytest.mark.parametrize("spec", ["metric=auc", "metric=f1 recall=0.5"])
def test_threshold_refuses_ranking_metric_or_two_objectives(spec):
    with pytest.raises(matai.SpecError, match=r"does not depend on the threshold|not both"):
        matai.learner(f"threshold {spec}")


@pytest.mark.parametrize(
    "spec",
    ["bagging base=cost_sensitive", "calibrate base=threshold", "voting members=[threshold]"],
)
def test_wrapper_refuses_base_whose_decision_rule_it_would_ignore(spec):
    with pytest.raises(matai.SpecError, match="would lose"):
        matai.learner(spec)
