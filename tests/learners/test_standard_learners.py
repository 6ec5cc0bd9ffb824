"""Linear models, nearest neighbours, rules and other learners, against reference results."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import random_array
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import matai
from matai.helpers.resampling import assign_folds
from matai.kernels import fit_unpruned_tree
from matai.linear import design
from matai.trees import Recipe
from matai_model_tree.split_selection import make_std_reduction_chooser
from support import (
    compute_mean_scores,
    load_example,
    make_dataset,
    needs_weka,
    predict_weka_probabilities,
)


def fit_model(spec, data):
    return matai.learner(spec).fit(data)


@pytest.mark.parametrize("dataset_name", ["ionosphere", "glass"])
def test_logistic_matches_sklearn(dataset_name):
    data = load_example(dataset_name)
    weights = np.arange(len(data)) % 3 + 1.0
    X = StandardScaler().fit_transform(data.X, sample_weight=weights)
    reference = LogisticRegression(alpha=2, tol=1e-10, max_iter=9999).fit(X, data.y, weights)
    actual = fit_model("logistic l2=2", data.with_weights(weights, relative=False)).scores(data)
    np.testing.assert_allclose(actual[:, reference.classes_], reference.predict_proba(X), atol=1e-4)


@needs_weka
@pytest.mark.parametrize(
    ("spec", "classifier", "dataset_name"),
    [
        ("logistic l2=1e-8", "functions.Logistic", "credit-g"),
        ("logistic l2=1e-8", "functions.Logistic", "vote"),
        ("part", "rules.PART", "soybean"),
        ("part", "rules.PART", "labor"),
        ("part", "rules.PART", "credit-g"),
        ("knn k=3", "lazy.IBk -K 3", "labor"),
        ("knn k=3 weighting=distance", "lazy.IBk -K 3 -I", "vote"),
    ],
)
def test_probabilities_match_weka(spec, classifier, dataset_name):
    name, *options = classifier.split()
    actual = fit_model(spec, load_example(dataset_name)).scores(load_example(dataset_name))
    np.testing.assert_allclose(
        actual, predict_weka_probabilities(name, dataset_name, *options), atol=0.002
    )


def test_coefficients_are_in_original_feature_units():
    generator = np.random.default_rng(0)
    dose = generator.normal(500, 80, 90)
    arm = np.repeat(["placebo", "low", "high"], [40, 30, 20])
    y = 7 + 0.25 * dose + 3 * (arm == "low") - 2 * (arm == "high")
    model = fit_model("linear l2=1e-8", make_dataset(dose=dose, arm=arm, y=y))
    coefficients = model.compute_unscaled_coefficients()
    expected = {"(intercept)": 7, "dose": 0.25}
    expected |= {"arm = low, not placebo": 3, "arm = high, not placebo": -2}
    actual = {name: values[0] for name, values in coefficients.items()}
    assert actual == pytest.approx(expected, abs=1e-5)


def test_odds_ratio_matches_contingency_table():
    counts = [90, 10, 20, 20]
    smokes = np.repeat(["no", "no", "yes", "yes"], counts)
    ill = np.repeat(["no", "yes", "no", "yes"], counts)
    text = str(fit_model("logistic l2=1e-8", make_dataset(smokes=smokes, ill=ill)))
    assert "yes against no" in text
    assert re.search(r"smokes = yes, not no +2\.1972 +9\n", text)


def test_linear_matches_sklearn_ridge():
    data = load_example("cpu")
    reference = make_pipeline(StandardScaler(), Ridge(30)).fit(data.X, data.y)
    np.testing.assert_allclose(
        fit_model("linear l2=30", data).predict(data), reference.predict(data.X)
    )


def test_logistic_converges_on_separable_and_collinear_columns():
    x = np.linspace(-1, 1, 40)
    data = make_dataset(x=x, twice=2 * x, y=np.where(x > 0, "b", "a"))
    model = fit_model("logistic l2=1e-8", data)
    X = model.design.matrix(data)
    residuals = model.scores(data)[:, 1] - data.y
    np.testing.assert_allclose(X.T @ residuals, -1e-8 * model.coefficients[:, 0], rtol=1e-3)


@pytest.mark.parametrize("spec", ["logistic", "linear", "svm kernel=rbf"])
def test_sparse_and_dense_designs_give_the_same_scores(spec, monkeypatch):
    generator = np.random.default_rng(0)
    X = random_array((300, 80), density=0.03, rng=generator).toarray()
    X[::7, 3] = np.nan
    X[:, 4] = 1e6 + generator.random(300)
    category_codes = pd.Categorical.from_codes(generator.integers(-1, 20, 300), list(range(20)))
    y = np.nansum(X[:, 5:40], axis=1) + category_codes.codes % 2
    frame = pd.DataFrame(X).assign(c=category_codes, y=y if spec == "linear" else y > 1)
    data = matai.Dataset.from_pandas(frame)
    dense_model = fit_model(spec, data)
    monkeypatch.setattr(design, "MAX_DENSE_SIZE", 0)
    sparse_model = fit_model(spec, data)
    assert not dense_model.design.is_sparse
    assert sparse_model.design.is_sparse
    np.testing.assert_allclose(sparse_model.scores(data), dense_model.scores(data), atol=5e-3)


@pytest.mark.parametrize("name", ["logistic", "svm"])
def test_wide_sparse_table_is_not_densified(name):
    X = random_array((3000, 20_000), density=0.002, rng=np.random.default_rng(0)).tocsr()
    data = make_dataset(y=X[:, :350].sum(axis=1) > 0).with_matrix([*map(str, range(20_000))], X)
    tracemalloc.start()
    is_correct = fit_model(name, data).predict_codes(data) == data.y
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert is_correct.mean() > 0.99
    assert peak_bytes < 3000 * 20_000 * 8 / 4


@pytest.mark.parametrize("feature_count", [2, 20])
def test_knn_matches_sklearn(feature_count):
    generator = np.random.default_rng(feature_count)
    X = generator.random((3000, feature_count)) * np.arange(1, feature_count + 1)
    X_test = pd.DataFrame(X[:200] * 0.4 + X[200:400] * 0.6)
    for y, reference in (
        (generator.integers(3, size=3000).astype(str), KNeighborsClassifier(7)),
        (generator.random(3000), KNeighborsRegressor(7)),
    ):
        data = matai.Dataset.from_pandas(pd.DataFrame(X).assign(y=y))
        reference = make_pipeline(MinMaxScaler(), reference).fit(X, y)
        expected = (
            reference.predict_proba(X_test) if data.classes else reference.predict(X_test)[:, None]
        )
        np.testing.assert_allclose(fit_model("knn k=7", data).scores(X_test), expected, atol=2e-4)


def test_knn_matches_brute_force_with_categories_and_missing_values():
    generator = np.random.default_rng(0)
    X = np.where(generator.random((900, 3)) < 0.2, np.nan, generator.random((900, 3)))
    X[:2] = [[0], [1]]
    category_codes = generator.integers(-1, 4, 900)
    y = generator.random(900)
    frame = pd.DataFrame(X).assign(c=pd.Categorical.from_codes(category_codes, list("abcd")), y=y)
    data = matai.Dataset.from_pandas(frame)
    X_test = X[800:, None]
    X_train = X[:800]
    present_values = np.fmax(X_test, X_train)
    differences = np.where(
        np.isnan(X_test - X_train),
        np.fmin(np.maximum(present_values, 1 - present_values), 1),
        X_test - X_train,
    )
    squared_distances = (differences**2).sum(axis=2) + (
        (category_codes[800:, None] != category_codes[:800]) | (category_codes[:800] < 0)
    )
    is_neighbour = squared_distances <= np.sort(squared_distances)[:, 2:3] + 1e-12
    actual = fit_model("knn k=3", data.take(range(800))).predict(data.take(range(800, 900)))
    np.testing.assert_allclose(actual, is_neighbour @ y[:800] / is_neighbour.sum(axis=1))


def test_knn_extends_ranges_per_test_row_and_accepts_any_cardinality():
    generator = np.random.default_rng(0)
    counts = [2, 40, *[9] * 10]
    X = generator.random((700, 11))
    y = generator.random(700)
    X[:2] = [[0], [1]]
    X[600:] = X[600:] * 4 - 1.5
    codes = generator.integers(counts, size=(700, 12))
    categorical_columns = {
        f"c{index}": pd.Categorical(codes[:, index], range(category_count))
        for index, category_count in enumerate(counts)
    }
    data = matai.Dataset.from_pandas(pd.DataFrame(X).assign(**categorical_columns, y=y))
    X_test = X[600:, None]
    squared_distances = (
        ((X_test - X[:600]) / (np.maximum(X_test, 1) - np.minimum(X_test, 0))) ** 2
    ).sum(axis=2)
    nearest = np.argsort(squared_distances + (codes[600:, None] != codes[:600]).sum(axis=2))[:, :5]
    actual = fit_model("knn", data.take(range(600))).predict(data.take(range(600, 700)))
    np.testing.assert_allclose(actual, y[nearest].mean(axis=1))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("dataset_name", ["ionosphere", "glass"])
def test_svm_margins_match_sklearn(kernel, dataset_name):
    data = load_example(dataset_name)
    X = MinMaxScaler().fit_transform(data.X)
    reference = SVC(kernel=kernel, C=5, gamma=2, decision_function_shape="ovo").fit(X, data.y)
    model = fit_model(f"svm kernel={kernel} c=5 gamma=2", data)
    if kernel == "rbf":
        actual = model.compute_margins(model.design.matrix(data))
    else:
        actual = model.raw_scores(data)
    expected = reference.decision_function(X).reshape(len(data), -1)
    actual = actual[:, actual.std(axis=0) > 0] * (1 if len(data.classes) == 2 else -1)
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.9999
    assert (model.predict_codes(data) == reference.predict(X)).mean() > 0.95


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dataset_name", ["ionosphere", "glass"])
def test_mlp_matches_sklearn(dataset_name):
    data = load_example(dataset_name)
    X = StandardScaler().fit_transform(data.X[:, np.ptp(data.X, axis=0) > 0])
    settings = {"alpha": 0.1, "learning_rate_init": 0.005, "max_iter": 9, "random_state": 1}
    reference = MLPClassifier((6, 5), **settings).fit(X, data.y)
    actual = fit_model("mlp hidden=[6,5] iterations=9", data).scores(data)
    np.testing.assert_allclose(actual[:, reference.classes_], reference.predict_proba(X), atol=1e-7)


def test_ripper_recovers_rule_set_despite_label_noise():
    generator = np.random.default_rng(0)
    a, b, noise = generator.integers(10, size=(3, 3000))
    c = generator.choice(list("pqrs"), 3000)
    y = np.where((a > 7) & (c == "q"), "rare", np.where((b < 2) & (a < 5), "some", "rest"))
    y[generator.random(3000) < 0.03] = "rest"
    model = fit_model("ripper", make_dataset(a=a, b=b, c=c, noise=noise, y=y))
    lines = str(model).splitlines()[2:5]
    rules = [line.removeprefix("if ").partition(" (")[0] for line in lines[:2]]
    rule_terms = [set(re.split(" and | then ", rule)) for rule in rules]
    assert rule_terms == [{"a > 7.5", "c = q", "rare"}, {"a <= 4.5", "b <= 1.5", "some"}]
    assert lines[2].startswith("otherwise rest")


def test_ripper_rule_count_is_close_to_jrip():
    # The means of Weka 3.9.7 on the same folds.
    expected = {"soybean": 27.0, "glass": 7.9, "credit-g": 4.0, "ionosphere": 5.0}
    settings = {"splitter": "weka_cv repeats=3", "evaluators": ["model_size"]}
    sizes = compute_mean_scores([*map(load_example, expected)], ["ripper"], **settings)
    assert sizes == pytest.approx([*expected.values()], rel=0.2)


def test_model_tree_finds_two_planes_and_smooths_them():
    generator = np.random.default_rng(0)
    x, z = generator.random((2, 400))
    side = np.repeat(["l", "r"], 200)
    data = make_dataset(side=side, x=x, z=z, y=np.where(side == "l", 9 * x + 9 * z, 30 - 3 * x))
    exact = fit_model("model_tree smoothing=0", data)
    assert exact.size() == 3
    np.testing.assert_allclose(exact.predict(data), data.y, atol=1e-6)
    X = np.column_stack([side == "l", x, z, np.ones(400)])
    root = X @ np.linalg.lstsq(X, data.y)[0]
    smoothed = fit_model("model_tree", data).predict(data)
    np.testing.assert_allclose(smoothed, (200 * data.y + 15 * root) / 215, atol=1e-6)


def test_model_tree_prunes_a_noisy_plane_to_few_leaves():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 400))
    assert fit_model("model_tree", make_dataset(x=x, z=z, y=3 * x - z + noise)).size() < 30


def test_model_tree_splits_by_standard_deviation_not_variance():
    y = np.array([0, 0, 0, 0, 8, 10, 8, 10, 12, 28, 12, 28.0])

    def find_best_split(measure):
        def compute_impurity(split_index):
            return sum(len(side) * measure(side) for side in np.split(y, [split_index]))

        return min((4, 8), key=compute_impurity)

    assert find_best_split(np.std) == 4
    assert find_best_split(np.var) == 8
    data = make_dataset(x=np.repeat([0.0, 1, 2], 4), y=y, task="regression")
    tree = fit_unpruned_tree(data, Recipe(chooser=make_std_reduction_chooser), 0)
    assert tree.threshold[0] == 0.5


def test_extra_trees_sample_thresholds_uniformly_and_use_every_row():
    data = make_dataset(x=[10.0] * 3 + [30.0] * 5, y=list("aaabbbbb"))
    model = fit_model("extra_trees trees=2000", data)
    probabilities = model.predict_proba(pd.DataFrame({"x": [10, 15, 25, 30]}))[:, 1]
    np.testing.assert_allclose(probabilities, [0, 0.25, 0.75, 1], atol=0.03)
    assert (model.trees.weight[model.trees.roots] == 8).all()
    assert model.out_of_bag_error is None


def test_extra_trees_satisfy_min_leaf_with_missing_values():
    generator = np.random.default_rng(0)
    x = np.where(generator.random(300) < 0.3, np.nan, generator.random(300))
    data = make_dataset(x=x, y=generator.choice(list("ab"), 300))
    trees = fit_model("extra_trees min_leaf=10", data).trees
    assert len(trees) > 1000
    assert trees.weight.min() == 10


def test_extra_trees_match_forest_accuracy_with_categories_and_missing_values():
    extra_trees_accuracy, forest_accuracy = compute_mean_scores(
        load_example("soybean"),
        ["extra_trees trees=30", "random_forest trees=30"],
        splitter="cv repeats=1",
    )
    assert extra_trees_accuracy > forest_accuracy - 0.015


def test_stacking_matches_sklearn_on_the_same_folds():
    data = load_example("ionosphere")
    fold_ids = assign_folds(data, 5, matai.derive_seed(1, "stacking"))
    folds = [
        (np.flatnonzero(fold_ids != fold_id), np.flatnonzero(fold_ids == fold_id))
        for fold_id in range(5)
    ]

    def make_logistic_pipeline(l2):
        return make_pipeline(
            StandardScaler(), LogisticRegression(alpha=l2, tol=1e-10, max_iter=9999)
        )

    reference = StackingClassifier(
        [("a", make_logistic_pipeline(1)), ("b", make_logistic_pipeline(100))],
        make_logistic_pipeline(1),
        cv=folds,
    )
    actual = fit_model("stacking members=[logistic,{use: logistic, l2: 100}]", data).scores(data)
    np.testing.assert_allclose(
        actual, reference.fit(data.X, data.y).predict_proba(data.X), atol=1e-4
    )


def test_id3_and_c45_gains_match_quinlan_weather_example():
    outlook = ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5
    data = make_dataset(outlook=outlook, play=list("yynnn" + "yyyy" + "yyynn"))
    model = fit_model("id3 show_gains=true", data)
    assert model.gains["the root"]["outlook"] == pytest.approx(0.2467, abs=1e-4)
    assert re.search(r"outlook +0\.2467\d+ +0\.1564", str(fit_model("c45 show_gains=true", data)))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("J48", "use 'c45'"),
        ("weka.classifiers.lazy.IBk", "use 'knn k=1'"),
        ("J48 -C 0.1", "use 'c45'"),
        ("Logistic", "use 'logistic l2=1e-8'"),
        ("RandomForest", "use 'random_forest'"),
        ("kmeans", "does not cluster"),
        ("Apriori", "does not mine association rules"),
    ],
)
def test_weka_name_error_suggests_equivalent_or_gives_reason(name, expected_message):
    with pytest.raises(matai.SpecError, match=expected_message):
        matai.learner(name)
