"""Hints for users who give another library's name for a method."""

import re
from collections.abc import Mapping

from matai.components.component import Component

_UNSUPPORTED_TASKS = {
    "cluster": (
        *("kmeans", "simplekmeans", "xmeans", "em", "dbscan", "optics", "cobweb", "canopy"),
        *("farthestfirst", "hierarchicalclusterer", "gaussianmixture", "cluster", "clustering"),
    ),
    "mine association rules": ("apriori", "fpgrowth", "predictiveapriori", "tertius"),
}

# Methods that no bundled component implements. Their nearest spelling would be another method.
_NOT_IMPLEMENTED = (
    *("KStar", "BayesNet", "REPTree", "RandomTree", "Ridor", "C5.0", "M5Rules", "MetaCost"),
    *("LogitBoost", "AdditiveRegression", "SimpleLogistic", "SimpleLinearRegression"),
    *("StackingC", "AutoWEKAClassifier", "LMT", "NBTree", "BFTree", "J48graft", "MultiBoostAB"),
    *("RotationForest", "RandomCommittee", "RandomSubSpace", "Dagging", "Grading"),
)
# By package: the prefix of its estimators' class names.
_ESTIMATOR_PREFIXES = {"xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def find_alias_hint(name: str, components: Mapping[str, type[Component]]) -> str | None:
    """Return a hint if `name` is an alias in `components` or a known method, or else None.

    `name` may be qualified, as in weka.classifiers.trees.J48.
    """
    normalized_names = {_normalize_name(name), _normalize_name(name.rpartition(".")[2])}
    for component_name, cls in components.items():
        for alias, *settings in map(str.split, (*cls.known_as, component_name)):
            if _normalize_name(alias) in normalized_names and not name.endswith(".py"):
                return f"In matai, use {' '.join([component_name, *settings])!r}."
    for method in _NOT_IMPLEMENTED:
        if _normalize_name(method) in normalized_names:
            return f"matai does not implement {method}. `matai list` shows its methods."
    for package, prefix in _ESTIMATOR_PREFIXES.items():
        aliases = package, prefix, f"{prefix}Classifier", f"{prefix}Regressor"
        if normalized_names.intersection(map(_normalize_name, aliases)):
            return (
                f"Install {package}, and use 'sklearn estimator={package}.{prefix}Classifier' "
                f"(or {prefix}Regressor) with --allow {package}."
            )
    for task, names in _UNSUPPORTED_TASKS.items():
        if normalized_names.intersection(names):
            return f"matai does not {task}: it predicts a target. `matai list` shows its learners."
    return None
