"""Learners on degenerate and extreme datasets."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.trees import Missing, Recipe
from matai.trees.grower import fit_unpruned_tree
from support import CLASSIFIERS, REGRESSORS, load_example, make_dataset, make_small_learner

THRESHOLD_CLASSIFIERS = [
    name
    for name in CLASSIFIERS
    if name not in ("majority", "naive_bayes", "multinomial_nb", "calibrate")
]
MULTICLASS = [name for name in CLASSIFIERS if name not in ("majority", "threshold")]
# These scale their features, and so treat a column that varies only by rounding as constant.
SCALING_LEARNERS = ("knn", "logistic", "mlp", "svm")
BALANCED_CLASSES = np.repeat(["a", "b"], 30)
ADJACENT_FLOATS = np.repeat([1e12, np.nextafter(1e12, np.inf)], 30)

parametrize_classifiers = pytest.mark.parametrize("name", CLASSIFIERS)


def fit_and_predict(name, data, **settings):
    model = make_small_learner(name, **settings).fit(data)
    assert str(model)
    return model.predict(data).tolist()


@parametrize_classifiers
def test_single_row_predicts_its_class(name):
    data = make_dataset(x=[1.0], c=["u"], y=pd.Categorical(["b"], ["a", "b"]))
    assert fit_and_predict(name, data) == ["b"]


@parametrize_classifiers
def test_single_class_is_always_predicted(name):
    assert fit_and_predict(name, make_dataset(x=range(9), y=["a"] * 9)) == ["a"] * 9


@parametrize_classifiers
def test_no_features_predicts_majority_class(name):
    assert fit_and_predict(name, make_dataset(y=list("abbbbbbbbbbb"))) == ["b"] * 12


@pytest.mark.parametrize("name", MULTICLASS)
def test_empty_class_and_uninformative_columns_are_ignored(name):
    no_categories = pd.Categorical([None] * 60, [])
    classes = pd.Categorical(BALANCED_CLASSES, ["none", "a", "b"])
    data = make_dataset(
        constant=1.0,
        missing=np.nan,
        no_categories=no_categories,
        x=np.repeat([0, 9], 30),
        y=classes,
    )
    assert fit_and_predict(name, data) == BALANCED_CLASSES.tolist()


@parametrize_classifiers
def test_unseen_category_is_treated_as_missing(name):
    model = make_small_learner(name).fit(make_dataset(c=BALANCED_CLASSES, y=BALANCED_CLASSES))
    scores = model.predict_proba(pd.DataFrame({"c": ["new", None]}))
    np.testing.assert_array_equal(scores[0], scores[1])


@pytest.mark.parametrize("name", MULTICLASS)
def test_high_cardinality_feature_is_learned(name):
    # A rule list makes a pass over the rows for each category.
    category_count = 1000 if name in ("part", "ripper", "mlp") else 10_000
    codes = np.append(
        np.arange(6 * category_count) % category_count,
        np.full(category_count * 3 // 2, category_count),
    )
    is_frequent = codes == category_count
    data = make_dataset(c=pd.Categorical(codes), y=np.where(is_frequent, 3, codes % 3).astype(str))
    is_correct = make_small_learner(name).fit(data).predict_codes(data) == data.y
    # These test one category per split, so they can learn only the frequent category.
    if name in ("stump", "adaboost", "adtree", "ladtree"):
        is_correct = is_correct[is_frequent]
    assert is_correct.all()


@pytest.mark.parametrize("name", THRESHOLD_CLASSIFIERS)
@pytest.mark.parametrize(
    "values",
    [
        np.repeat([-np.inf, np.inf], 30),
        np.repeat([0, np.inf], 30),
        np.repeat([1e308, 1.7e308], 30),
    ],
)
def test_extreme_values_are_separated(name, values):
    assert (
        fit_and_predict(name, make_dataset(x=values, y=BALANCED_CLASSES))
        == BALANCED_CLASSES.tolist()
    )


@pytest.mark.parametrize(
    "name", [name for name in THRESHOLD_CLASSIFIERS if name not in SCALING_LEARNERS]
)
def test_adjacent_floats_are_separated(name):
    assert (
        fit_and_predict(name, make_dataset(x=ADJACENT_FLOATS, y=BALANCED_CLASSES))
        == BALANCED_CLASSES.tolist()
    )


@pytest.mark.parametrize("name", ["naive_bayes", "calibrate"])
def test_naive_bayes_accepts_extreme_values(name):
    data = make_dataset(
        a=np.repeat([-np.inf, np.inf], 30), b=np.repeat([-1e300, 1e300], 30), y=BALANCED_CLASSES
    )
    assert fit_and_predict(name, data) == BALANCED_CLASSES.tolist()


@pytest.mark.parametrize("name", REGRESSORS)
def test_large_target_offset_preserves_precision(name):
    generator = np.random.default_rng(0)
    x = generator.random(200)
    y = (x > 0.5) + generator.integers(4, size=200) / 8
    predicted = np.array(fit_and_predict(name, make_dataset(x=x, y=y)))
    offset_predicted = np.array(fit_and_predict(name, make_dataset(x=x, y=y + 1e9)))
    assert np.abs(offset_predicted - 1e9 - predicted).mean() < 0.01


@parametrize_classifiers
def test_zero_weight_rows_do_not_affect_the_model(name):
    data = load_example("labor")
    has_weight = np.arange(len(data)) % 4 > 0
    weighted_model = make_small_learner(name).fit(data.with_weights(has_weight))
    subset_model = make_small_learner(name).fit(data.take(has_weight))
    np.testing.assert_array_equal(weighted_model.scores(data), subset_model.scores(data))
    with pytest.raises(matai.DataError, match="nothing to learn"):
        make_small_learner(name).fit(data.with_weights(np.zeros(len(data))))


@pytest.mark.parametrize("name", ["adtree", "ladtree", "adaboost", "gradient_boosting"])
def test_five_thousand_rounds_fit_separable_data(name):
    a, b = np.random.default_rng(0).random((2, 60))
    data = make_dataset(a=a, b=b, y=np.where(a > b, "p", "q"))
    assert fit_and_predict(name, data, iterations=5000) == np.where(a > b, "p", "q").tolist()


def test_tree_of_depth_ten_thousand_is_saved_drawn_exported_and_explained(tmp_path):
    data = make_dataset(x=np.arange(10_001), y=np.arange(10_001) % 2)
    model = matai.learner("cart", prune=0, min_leaf=1).fit(data)
    assert max(node.depth for node in model.to_diagram().nodes) == 10_000
    model.save(tmp_path / "deep.matai")
    assert (matai.load_model(tmp_path / "deep.matai").predict_codes(data) == data.y).all()
    for output_format in ("text", "rules", "svg", "dot"):
        assert "Cut at depth" in model.draw(output_format)
    namespace = {}
    exec(model.to_python(), namespace)  # noqa: S102
    assert namespace["predict"]({"x": 9999}) == "1"
    assert model.explain(pd.DataFrame({"x": [np.nan]}))[0].total == pytest.approx(5000 / 10_001)


def test_fractional_rows_grow_the_tree_beyond_its_initial_capacity():
    generator = np.random.default_rng(0)
    X = np.where(generator.random((400, 12)) < 0.8, np.nan, generator.normal(size=(400, 12)))
    data = matai.Dataset.from_pandas(pd.DataFrame(X).assign(y=generator.integers(3, size=400)))
    tree = fit_unpruned_tree(data, Recipe(missing=Missing.SPREAD, min_leaf=0.02), 1)
    tree.check(data.schema)
    assert len(tree) > 1600
    assert tree.weight[tree.branches == 0].sum() == pytest.approx(400)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressor_accepts_single_row_no_features_and_uninformative_columns(name):
    one_row = make_dataset(x=[1.0], c=["u"], y=[2.5], task="regression")
    assert fit_and_predict(name, one_row) == pytest.approx([2.5])
    no_features = make_dataset(y=np.full(12, 2.5), task="regression")
    assert fit_and_predict(name, no_features) == pytest.approx([2.5] * 12)
    no_categories = pd.Categorical([None] * 60, [])
    y = np.repeat([0.5, 10.5], 30)
    extreme = np.repeat([-np.inf, 1e308], 30)
    data = make_dataset(
        constant=1.0, missing=np.nan, no_categories=no_categories, x=extreme, y=y, task="regression"
    )
    assert fit_and_predict(name, data) == pytest.approx(y, abs=5 if name == "majority" else 1.1)
