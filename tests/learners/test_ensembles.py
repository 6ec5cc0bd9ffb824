import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingRegressor

import matai
from matai.base.parallel import use_fit_threads
from matai.ensembles import bagging, tree_bagger
from matai.helpers.metrics import compute_error
from support import load_example, make_dataset, make_small_learner


def create_non_kernel_spec(name, **settings):
    """Return a spec of the learner, with an override that excludes it from ensemble kernels."""

    class OverridingLearner(type(matai.learner(name))):
        def train(self, data, seed):
            return super().train(data, seed)

    return {"use": OverridingLearner, **settings}


@pytest.mark.parametrize("ensemble", ["adaboost", "bagging"])
@pytest.mark.parametrize("name", ["labor", "glass", "soybean"])
def test_kernel_matches_python_loop(ensemble, name):
    data = load_example(name)
    settings = {"max_depth": 3, "prune": "none"}
    kernel_model = matai.learner(ensemble, base={"use": "cart", **settings}).fit(data, 7)
    loop_model = matai.learner(ensemble, base=create_non_kernel_spec("cart", **settings)).fit(
        data, 7
    )
    np.testing.assert_allclose(
        kernel_model.predict_proba(data), loop_model.predict_proba(data), atol=1e-12
    )


def test_samme_matches_scikit_learn():
    data = load_example("iris").with_features([0, 1])
    model = matai.learner("adaboost", iterations=8).fit(data)
    reference = AdaBoostClassifier(n_estimators=8, random_state=0).fit(data.X, data.y)
    np.testing.assert_allclose(model.member_weights, reference.estimator_weights_)
    np.testing.assert_allclose(model.predict_proba(data), reference.predict_proba(data.X))


def test_gradient_boosting_matches_scikit_learn_with_one_bin_per_value():
    generator = np.random.default_rng(0)
    values = generator.integers(20, size=(600, 3)).astype(float)
    targets = values[:, 0] * np.sin(values[:, 1]) + generator.normal(size=600)
    values[generator.random(values.shape) < 0.1] = np.nan
    data = make_dataset(a=values[:, 0], b=values[:, 1], c=values[:, 2], y=targets)
    model = matai.learner("gradient_boosting", iterations=10, max_leaves=8, l2=1).fit(data)
    reference = HistGradientBoostingRegressor(max_iter=10, max_leaf_nodes=8, l2_regularization=1)
    np.testing.assert_allclose(
        model.predict(data), reference.fit(values, targets).predict(values), atol=1e-5
    )


def test_absolute_loss_ignores_outliers():
    x = np.arange(200) % 2
    data = make_dataset(x=x, y=10.0 * x + 1e6 * (np.arange(200) < 10))
    predicted = matai.learner("gradient_boosting", loss="absolute").fit(data).predict(data)
    np.testing.assert_allclose(predicted, 10 * x, atol=0.1)


@pytest.mark.parametrize("name", ["credit-g", "glass", "cpu"])
def test_early_stopping_with_subsampling_stops_before_limit(name):
    settings = {"iterations": 3000, "early_stopping": 5, "sample": 0.7, "features": 0.5}
    model = matai.learner("gradient_boosting", **settings).fit(load_example(name))
    errors = model.errors_by_round()
    assert len(errors) == model.details()["iterations"]
    assert len(errors) < 3000
    assert errors[-1] < errors[0]


def test_out_of_bag_error_is_close_to_the_cross_validated_error():
    data = load_example("credit-g")
    results = matai.compare(data, ["random_forest"], splitter="cv repeats=1", evaluators=["error"])
    model = matai.learner("random_forest").fit(data)
    assert model.out_of_bag_error == pytest.approx(results.scores.error.mean(), abs=0.025)
    assert compute_error(model.predict_codes(data), data) < 0.01


def test_voting_returns_weighted_mean_of_members():
    data = load_example("glass")
    members = ["stump", "c45", "naive_bayes"]
    member_scores = np.array(
        [matai.learner(name).fit(data).predict_proba(data) for name in members]
    )
    for vote, votes in (("soft", member_scores), ("hard", np.eye(7)[member_scores.argmax(axis=2)])):
        model = matai.learner("voting", members=members, vote=vote, weights=[1, 2, 4]).fit(data)
        np.testing.assert_allclose(model.predict_proba(data), np.average(votes, 0, [1, 2, 4]))


def test_ensembles_nest_and_resample_for_learners_without_weights():
    class Unweighted(type(matai.learner("stump"))):
        capabilities = matai.Capabilities()

        def train(self, data, seed):
            assert (data.weights == 1).all()
            return super().train(data, seed)

    base = {"use": "adaboost", "base": Unweighted, "iterations": 20}
    learner = matai.learner("voting", members=[{"use": "bagging", "base": base, "members": 3}])
    data = load_example("ionosphere")
    assert compute_error(learner.fit(data).predict_codes(data), data) < 0.12
    assert "regression" in learner.find_unsupported_reason(load_example("cpu"))


@pytest.mark.parametrize("name", ["adtree", "ladtree", "adaboost", "gradient_boosting"])
def test_staged_scores_match_models_with_fewer_rounds(name):
    data = load_example("labor")
    stages = list(make_small_learner(name, iterations=6).fit(data).staged_scores(data))
    for round_count in (1, 3, 6):
        np.testing.assert_allclose(
            stages[round_count - 1],
            make_small_learner(name, iterations=round_count).fit(data).scores(data),
        )


@pytest.mark.parametrize("name", ["adtree", "ladtree"])
def test_alternating_tree_applies_max_depth_and_auto_iterations(name):
    data = load_example("ionosphere")
    assert not matai.learner(name, max_depth=1).fit(data).parent.any()
    round_count = matai.learner(name, iterations="auto").fit(data).details()["iterations"]
    assert round_count in range(4, 51)


def test_adtree_description_reports_ladtree_for_multiclass_data():
    model = matai.learner("adtree").fit(load_example("iris"))
    assert "LADTree for class, because it has 3 classes" in str(model)


def test_adtree_random_search_is_determined_by_seed():
    learner = matai.learner("adtree", search="random")
    data = load_example("credit-g")
    expected = str(learner.fit(data, 1))
    assert str(learner.fit(data, 1)) == expected
    assert str(learner.fit(data, 2)) != expected


@pytest.mark.parametrize(
    "name",
    [
        "cart",
        "c45",
        "id3",
        "stump",
        "adtree",
        "ladtree",
        "adaboost",
        "bagging",
        "random_forest",
        "gradient_boosting",
    ],
)
def test_importances_rank_informative_feature_first(name):
    importances = make_small_learner(name).fit(load_example("vote")).importances()
    assert next(iter(importances)) == "physician-fee-freeze"
    assert sum(importances.values()) == pytest.approx(1)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_reduces_brier_score_of_naive_bayes(method):
    learners = ["naive_bayes", f"calibrate method={method}"]
    results = matai.compare(
        load_example("ionosphere"), learners, splitter="cv repeats=1", evaluators=["brier"]
    )
    raw_brier, calibrated_brier = results.summary()["mean"]
    assert calibrated_brier < 0.9 * raw_brier


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("source", ["credit-g", "soybean", "cpu"])
@pytest.mark.parametrize(
    "spec", ["random_forest trees=11", "bagging base=stump", "bagging base=cart"]
)
def test_bagging_is_independent_of_batch_size_and_thread_count(
    monkeypatch, spec, source, thread_count
):
    data = load_example(source)
    learner = matai.learner(spec)
    expected = learner.fit(data, 3)
    monkeypatch.setattr(bagging, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(tree_bagger, "MIN_ROWS_PER_THREAD", 1)
    with use_fit_threads(thread_count):
        result = learner.fit_and_score(data, data, 3)
        model = learner.fit(data, 3)
    np.testing.assert_array_equal(result.scores, expected.scores(data))
    np.testing.assert_array_equal(model.scores(data), expected.scores(data))
    assert result.model_size == expected.size()
    np.testing.assert_array_equal(model.errors_by_round(), expected.errors_by_round())
    assert model.training_importances() == expected.training_importances()


def test_fit_and_score_memory_is_independent_of_tree_count(monkeypatch):
    monkeypatch.setattr(bagging, "BATCH_BYTES", 100_000)
    data = load_example("credit-g")
    peak_bytes = []
    for tree_count in (1, 20, 400):
        tracemalloc.start()
        matai.learner("random_forest", trees=tree_count).fit_and_score(data, data)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] < 1.2 * peak_bytes[1]


def test_fit_and_score_calls_overridden_train():
    class MajorityForest(type(matai.learner("random_forest"))):
        def train(self, data, seed):
            return matai.learner("majority").fit(data)

    data = load_example("iris")
    np.testing.assert_allclose(
        matai.learner({"use": MajorityForest}).fit_and_score(data, data).scores, 1 / 3
    )


def test_boosting_separates_hundreds_of_categories_in_one_split():
    generator = np.random.default_rng(0)
    codes = generator.integers(300, size=6000)
    is_high = generator.random(300) < 0.4
    data = make_dataset(task="regression", label=pd.Categorical(codes), y=10.0 * is_high[codes])
    model = matai.learner("gradient_boosting iterations=1 max_leaves=2 learning_rate=1").fit(data)
    np.testing.assert_allclose(model.predict(data), data.y, atol=0.01)


def test_softmax_round_matches_friedman_step():
    # Friedman (2001), eq. 32: a leaf adds (K - 1) / K * sum(r) / sum(|r| (1 - |r|)). With uniform
    # probabilities of 1/3, that is 2 for the leaf's class and -1 for the other two.
    data = make_dataset(x=np.repeat([0.5, 1.5, 2.5], 30), y=np.repeat([*"abc"], 30))
    learner = matai.learner("gradient_boosting iterations=1 learning_rate=0.5 min_leaf=1 l2=0")
    odds = np.exp(0.5 * np.array([2, -1, -1]))
    np.testing.assert_allclose(learner.fit(data).scores(data)[0], odds / odds.sum(), rtol=1e-3)
