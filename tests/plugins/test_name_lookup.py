"""Plugin discovery, and the errors for other tools' learner names."""

import pytest

import matai
from matai.registry.discovery import discover_plugins


def test_skip_plugins_variable_omits_only_the_named_entry_points(monkeypatch):
    monkeypatch.delenv("MATAI_SKIP_PLUGINS", raising=False)
    installed = set(discover_plugins().entries["learner"])
    monkeypatch.setenv("MATAI_SKIP_PLUGINS", "knn, stump")
    assert installed - set(discover_plugins().entries["learner"]) == {"knn", "stump"}


@pytest.mark.parametrize(
    "name",
    [
        *("KStar", "BayesNet", "REPTree", "RandomTree", "Ridor", "C5.0", "M5Rules", "MetaCost"),
        *("LogitBoost", "AdditiveRegression", "SimpleLogistic", "SimpleLinearRegression"),
        *("StackingC", "AutoWEKAClassifier", "weka.classifiers.trees.LMT"),
    ],
)
def test_unimplemented_learner_name_suggests_no_substitute(name):
    with pytest.raises(matai.SpecError, match="matai does not implement"):
        matai.learner(name)


@pytest.mark.parametrize("package", ["catboost", "XGBoost", "LightGBM"])
def test_library_name_suggests_its_sklearn_estimator(package):
    with pytest.raises(matai.SpecError, match=f"sklearn estimator={package.lower()}"):
        matai.learner(package)
