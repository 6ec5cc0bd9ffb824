"""The `auto` and `additive` learners, on data with a known generating function."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.helpers.models import get_out_of_fold_scores
from matai.helpers.resampling import assign_folds
from support import DATA_DIRECTORY, load_example, make_dataset, run_matai


def make_logistic_data(row_count, seed, log_odds=lambda a, b: 4 * a - 2 + 2 * (b > 0.5) - 1):
    generator = np.random.default_rng(seed)
    a, b, noise = generator.random((3, row_count))
    probabilities = 1 / (1 + np.exp(-log_odds(a, b)))
    classes = np.where(generator.random(row_count) < probabilities, "yes", "no")
    return make_dataset(a=a, b=b, noise=noise, y=classes), probabilities


@pytest.mark.parametrize(
    "spec", ["auto", "additive", "gradient_boosting iterations=auto max_leaves=3"]
)
def test_probabilities_approximate_generating_function(spec):
    training, _ = make_logistic_data(3000, 0)
    test, probabilities = make_logistic_data(2000, 1)
    model = matai.learner(spec).fit(training)
    assert np.abs(model.scores(test)[:, 1] - probabilities).mean() < 0.055


@pytest.mark.parametrize(
    "spec", ["auto", "additive", "gradient_boosting iterations=auto min_leaf=2"]
)
def test_duplicated_groups_do_not_cause_overconfidence(spec):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.random((80, 4))).assign(subject=range(80), y=list("ab") * 40)
    model = matai.learner(spec).fit(
        matai.Dataset.from_pandas(pd.concat([frame] * 8), group="subject")
    )
    new_rows = pd.DataFrame(generator.random((500, 4)))
    assert np.abs(model.scores(new_rows) - 0.5).mean() < 0.12


def test_auto_iterations_average_the_fold_boosters_at_the_best_round():
    data = load_example("cpu")
    fold_indices = assign_folds(data, 3, matai.derive_seed(1, "validation"))
    model = matai.learner("gradient_boosting iterations=auto folds=3 min_leaf=3").fit(data)
    tree_predictions = np.array([member.predict(data) for member in model.members()]).reshape(
        -1, 3, len(data)
    )
    staged_predictions = data.y.mean() + tree_predictions.cumsum(axis=0)
    np.testing.assert_allclose(model.predict(data), staged_predictions[-1].mean(axis=0))
    out_of_fold = staged_predictions[:, fold_indices, np.arange(len(data))]
    np.testing.assert_allclose(get_out_of_fold_scores(model)[:, 0], out_of_fold[-1])
    assert ((out_of_fold - data.y) ** 2).sum(axis=1).argmin() + 1 == model.details()["iterations"]
    root_weights = model.trees.weight[model.trees.roots[:3]]
    np.testing.assert_array_equal(root_weights, len(data) - np.bincount(fold_indices))


def test_auto_selects_linear_candidate_on_linear_data():
    values = np.random.default_rng(0).normal(size=(300, 6))
    model = matai.learner("auto").fit(
        matai.Dataset.from_pandas(pd.DataFrame(values).assign(y=values.sum(axis=1)))
    )
    weights = {name: weight for name, weight, _ in model.candidate_summaries}
    assert weights["linear"] == pytest.approx(1, abs=0.03)
    assert all(name in str(model) for name in ("gradient_boosting", "extra_trees", "together"))


def test_exhausted_time_budget_fits_one_round_of_first_candidate():
    model = matai.learner("auto seconds=1e-9").fit(load_example("vote"))
    assert [name for name, *_ in model.candidate_summaries] == ["gradient_boosting", "together"]
    assert model.members()[0].details() == {"iterations": 1}


def test_train_and_compare_commands_use_default_learners(tmp_path):
    result = run_matai("train", DATA_DIRECTORY / "iris.arff", "-s", "none")
    assert result.stdout.startswith("auto for class")
    run_matai(
        "compare",
        DATA_DIRECTORY / "cpu.arff",
        "-s",
        "cv folds=2 repeats=1",
        "-o",
        tmp_path,
        "--no-report",
    )
    learners = pd.read_csv(tmp_path / "scores.csv").learner.unique().tolist()
    assert learners[0] == "random_forest"
    assert {"linear", "additive"} < set(learners)
    assert "logistic" not in learners + (tmp_path / "experiment.yaml").read_text().split()


def test_additive_recovers_numeric_categorical_missing_and_pair_effects():
    generator = np.random.default_rng(0)
    a, b, c, noise = generator.random((4, 4000))
    category = generator.choice(list("pq"), 4000)
    is_missing = generator.random(4000) < 0.1
    expected = (
        np.where(is_missing, 3, np.sin(6 * a)) + 2 * (category == "q") + 2 * ((b > 0.5) ^ (c > 0.5))
    )
    data = make_dataset(
        a=np.where(is_missing, np.nan, a),
        b=b,
        c=c,
        category=category,
        noise=noise,
        y=expected + 0.3 * generator.normal(size=4000),
    )
    model = matai.learner("additive pairs=1").fit(data)
    assert [binning.feature for binning in model.terms[-1].binnings] in ([1, 2], [2, 1])
    assert np.abs(model.predict(data) - expected).mean() < 0.15
    charts = {chart.title.split()[0]: chart for chart in model.charts() if chart.kind != "heat"}
    assert np.diff(charts["category"].values[0]) == pytest.approx(2, abs=0.1)
    bin_centres = (charts["a"].x_values[1:] + charts["a"].x_values[:-1]) / 2
    assert np.corrcoef(charts["a"].values[0], np.sin(6 * bin_centres))[0, 1] > 0.99
    assert charts["a"].error_margins.mean() > 0
    assert charts["a"].error_margins.mean() < 0.2
    assert charts["a"].weights.sum() == (~is_missing).sum()


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_monotone_constraint_makes_probability_non_decreasing(positive, sign):
    data = make_logistic_data(
        2000, 0, lambda a, b: sign * (3 * a + np.sin(14 * a) - 1.5) + 3 * a * b
    )[0]
    grid = pd.DataFrame({"a": np.linspace(0, 1, 300), "b": 0.2, "noise": 0.5})

    def compute_probability_steps(monotone):
        model = matai.learner("additive", monotone=monotone).fit(data.with_positive(positive))
        return np.diff(model.scores(grid)[:, data.classes.index(positive)])

    assert compute_probability_steps({}).min() < -1e-3
    constrained_steps = compute_probability_steps({"a": "increasing"})
    assert constrained_steps.min() > -1e-12
    assert constrained_steps.sum() > 0.05
    with pytest.raises(matai.DataError, match="not a numeric feature"):
        matai.learner("additive", monotone={"A1": "increasing"}).fit(data)
