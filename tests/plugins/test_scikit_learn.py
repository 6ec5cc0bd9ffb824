"""matai learners as scikit-learn estimators, and scikit-learn estimators as matai learners."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import matai
import matai.api
from matai.sklearn import Classifier, Regressor
from support import LEARNERS, SMALL_LEARNER_PARAMETERS, load_example, make_dataset

WEIGHT_EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
WEIGHT_EQUIVALENCE_EXCEPTIONS = {
    "additive": "bootstrap samples are random",
    "auto": "rows are assigned to random inner folds",
    "bagging": "bootstrap samples are random, and their size is the row count",
    "random_forest": "bootstrap samples are random, and their size is the row count",
    "knn": "k counts rows, regardless of their weights",
    "mlp": "rows are assigned to random batches",
    "ripper": "rows are split at random into growing and pruning sets",
    "stacking": "rows are assigned to random inner folds",
    "svm": "the solver stops within a tolerance",
    "voting": "its default members include a random forest",
    "cart": "pruning assigns rows to random inner folds",
    "cost_sensitive": "its forest draws rows at random",
    "threshold": "rows are assigned to random inner folds",
    "tune": "rows are assigned to random inner folds",
    "calibrate": "rows are assigned to random inner folds",
}
ESTIMATORS = [
    wrapper(name, **SMALL_LEARNER_PARAMETERS.get(name, {}))
    for name in LEARNERS
    for wrapper, task in ((Classifier, "classification"), (Regressor, "regression"))
    if getattr(matai.learner(name).effective_capabilities(), task)
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=lambda estimator: f"{type(estimator).__name__}-{estimator.learner}"
)
def test_estimator_passes_sklearn_checks(estimator):
    reason = WEIGHT_EQUIVALENCE_EXCEPTIONS.get(estimator.learner)
    expected = {WEIGHT_EQUIVALENCE: reason} if reason else {}
    results = check_estimator(estimator, expected_failed_checks=expected, on_fail=None)
    failures = [result for result in results if result["status"] == "failed"]
    assert [(result["check_name"], result["exception"]) for result in failures] == []


def test_classifier_accepts_dataframe_with_categories_strings_and_missing_values():
    frame = load_example("labor").to_pandas().astype({"pension": object})
    X = frame.drop(columns="class")
    y = frame["class"]
    classifier = Classifier("adtree", iterations=20).fit(X, y)
    data = load_example("labor")
    expected = matai.learner("adtree", iterations=20).fit(data).predict(data)
    assert classifier.predict(X.iloc[:, ::-1]).tolist() == expected.tolist()
    assert pickle.loads(pickle.dumps(classifier)).predict(X).tolist() == expected.tolist()
    assert clone(classifier).get_params()["iterations"] == 20
    assert len(classifier.feature_importances_) == 16


def test_tags_of_a_fitted_estimator_are_cached_until_its_parameters_change(monkeypatch):
    data = load_example("iris")
    classifier = Classifier("majority").fit(data.X, data.y)
    with monkeypatch.context() as patch:
        patch.delattr(matai.api, "learner")
        assert get_tags(classifier).classifier_tags.poor_score
    assert not get_tags(classifier.set_params(learner="cart")).classifier_tags.poor_score


def test_grid_search_sets_nested_parameters_in_a_pipeline():
    data = load_example("iris")
    pipeline = make_pipeline(StandardScaler(), Classifier("bagging"))
    grid = [
        {"classifier__base__max_depth": np.array([1, 3])},
        {"classifier__learner": ["majority"]},
    ]
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(data.X, data.y)
    assert search.best_params_ == {"classifier__base__max_depth": 3}


def test_sklearn_learner_fits_scaler_on_training_rows_only():
    data = load_example("glass")
    training = data.take(np.arange(0, 214, 2))
    test = data.take(np.arange(1, 214, 2))
    learner = matai.learner(
        "sklearn", estimator="sklearn.linear_model.LogisticRegression", params={"alpha": 0.1}
    )
    reference = make_pipeline(StandardScaler(), LogisticRegression(alpha=0.1)).fit(
        training.X, training.y
    )
    scores = learner.fit(training).predict_proba(test)
    np.testing.assert_allclose(
        scores[:, reference.classes_], reference.predict_proba(test.X), atol=1e-3
    )


def test_estimators_run_in_experiments():
    learners = ["majority", "sklearn estimator=sklearn.svm.SVC params={C: 10}"]
    results = matai.compare(
        [load_example("vote"), load_example("cpu")], learners, splitter="cv repeats=1"
    )
    assert results.summary().verdict[1] == "better"
    assert results.summary().status[3] == "n/a"


@pytest.mark.parametrize(
    "settings",
    [
        {"estimator": "os.system", "params": {"command": "true"}},
        {"estimator": "sklearn.datasets.fetch_openml"},
        {"estimator": "sklearn.utils.Bunch"},
        {"estimator": "sklearn.__check_build.Anything"},
        {"estimator": "sklearn.preprocessing.StandardScaler"},
        {"estimator": "sklearn.pipeline.Pipeline", "params": {"memory": "cache", "steps": []}},
        {
            "estimator": "sklearn.ensemble.BaggingClassifier",
            "params": {"estimator": {"estimator": "subprocess.Popen"}},
        },
        {"estimator": "sklearn.svm.SVC", "params": {"C": -1}},
        {"estimator": "matai.sklearn.Classifier"},
    ],
)
def test_only_estimators_of_trusted_packages_are_accepted(settings):
    with pytest.raises(matai.SpecError):
        matai.learner("sklearn", **settings)


def test_another_package_can_be_allowed():
    matai.allow("matai")
    learner = matai.learner(
        "sklearn", estimator="matai.sklearn.Classifier", params={"learner": "id3"}
    )
    data = load_example("iris")
    np.testing.assert_array_equal(learner.fit(data).predict_codes(data), data.y)


def make_sklearn_learner(path, **params):
    return matai.learner("sklearn", estimator=f"sklearn.{path}", params=params)


def test_integer_sample_weights_are_counts_and_others_are_relative():
    data = load_example("iris")

    def fit_tree_size(weight):
        return Classifier("c45").fit(data.X, data.y, np.full(150, weight)).model_.size()

    assert fit_tree_size(1 / 150) == fit_tree_size(1)
    assert fit_tree_size(1000.5) == fit_tree_size(1)
    assert fit_tree_size(1000) > fit_tree_size(1)


def test_positive_class_is_encoded_as_1_and_class_weights_use_class_names():
    data = load_example("credit-g")
    constant = make_sklearn_learner("dummy.DummyClassifier", strategy="constant", constant=1)
    for class_name in data.classes:
        assert set(constant.fit(data.with_positive(class_name)).predict(data)) == {class_name}
        weighted = make_sklearn_learner(
            "tree.DecisionTreeClassifier", min_samples_leaf=200, class_weight={class_name: 9999}
        )
        assert set(weighted.fit(data).predict(data)) == {class_name}
    with pytest.raises(matai.MataiError, match="class weights name 'goood'"):
        make_sklearn_learner("svm.SVC", class_weight={"goood": 2}).fit(data)


def test_word_counts_are_not_standardised():
    generator = np.random.default_rng(0)
    y = np.arange(400) % 4 == 0
    rates = np.tile(2 / np.arange(5, 605), (400, 1))
    rates[y, 10:30] *= 6
    counts = generator.poisson(rates)
    data = matai.Dataset.from_pandas(pd.DataFrame(counts).assign(y=y))
    training = data.take(range(200))
    test = data.take(range(200, 400))
    actual = make_sklearn_learner("naive_bayes.MultinomialNB").fit(training).predict_proba(test)
    expected = MultinomialNB().fit(counts[:200], y[:200]).predict_proba(counts[200:])
    np.testing.assert_allclose(actual, expected)
    predicted = make_sklearn_learner("svm.SVC").fit(training).predict_codes(test)
    reference = SVC().fit(counts[:200], y[:200]).predict(counts[200:])
    assert f1_score(test.y, predicted) > f1_score(test.y, reference) - 0.05


def test_pipeline_imputer_receives_missing_values_and_tuple_parameters_are_parsed():
    data = make_dataset(x=[1.0, 2, 3, np.nan] * 5, y=list("aaab") * 5)
    for feature_range in ([0, 9], "(0, 9)", (0, 9)):
        steps = [
            [
                "fill",
                {"estimator": "sklearn.impute.SimpleImputer", "params": {"add_indicator": True}},
            ],
            [
                "scale",
                {
                    "estimator": "sklearn.preprocessing.MinMaxScaler",
                    "params": {"feature_range": feature_range},
                },
            ],
            ["fit", {"estimator": "sklearn.linear_model.LogisticRegression"}],
        ]
        model = make_sklearn_learner("pipeline.Pipeline", steps=steps).fit(data)
        assert model.predict_codes(data).tolist() == data.y.tolist()


def test_allowed_estimator_need_not_inherit_from_base_estimator(tmp_path, monkeypatch):
    (tmp_path / "lookalike.py").write_text(
        "class Last:\n"
        "    _estimator_type = 'classifier'\n"
        "    def get_params(self, deep=True): return {}\n"
        "    def set_params(self): pass\n"
        "    def fit(self, X, y): self.last = y[-1]\n"
        "    def predict(self, X): return [self.last] * len(X)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    matai.allow("lookalike")
    model = matai.learner("sklearn", estimator="lookalike.Last").fit(load_example("iris"))
    assert set(model.predict(load_example("iris"))) == {"Iris-virginica"}
