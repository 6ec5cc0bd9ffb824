"""The Python libraries to compare with, on one thread. Input conversion is not timed."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import intelex
import matai
from timing import Split, Timing

INTELEX = "scikit-learn-intelex"
ENSEMBLE_SIZES = {
    "adaboost": 50,
    "random_forest": 100,
    "adtree": 10,
    "ladtree": 10,
    "gradient_boosting": 100,
    "extra_trees": 100,
}
YDF_LEARNERS = ("cart", "random_forest", "gradient_boosting")


def get_estimator_factories(
    learner: str, size: int, thread_count: int = 1
) -> dict[str, Callable[[], Any]]:
    """Return, by library, a factory for the equivalent of `learner`, with `size` members.

    `thread_count` applies to LightGBM and XGBoost.
    """
    from lightgbm import LGBMClassifier
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler
    from xgboost import XGBClassifier

    factories: dict[str, dict[str, Callable[[], Any]]] = {
        "cart": {"scikit-learn": tree.DecisionTreeClassifier},
        "stump": {"scikit-learn": lambda: tree.DecisionTreeClassifier(max_depth=1)},
        "naive_bayes": {"scikit-learn": naive_bayes.GaussianNB},
        "adaboost": {"scikit-learn": lambda: ensemble.AdaBoostClassifier(n_estimators=size)},
        "random_forest": {"scikit-learn": lambda: ensemble.RandomForestClassifier(size)},
        "extra_trees": {"scikit-learn": lambda: ensemble.ExtraTreesClassifier(size)},
        "logistic": {
            "scikit-learn": lambda: make_pipeline(
                StandardScaler(), linear_model.LogisticRegression()
            )
        },
        "knn": {
            "scikit-learn": lambda: make_pipeline(MinMaxScaler(), neighbors.KNeighborsClassifier())
        },
        "svm": {"scikit-learn": lambda: make_pipeline(MinMaxScaler(), svm.SVC(kernel="linear"))},
        "mlp": {
            "scikit-learn": lambda: make_pipeline(
                StandardScaler(),
                neural_network.MLPClassifier((64,), alpha=0.1, learning_rate_init=0.005),
            )
        },
        "gradient_boosting": {
            "LightGBM": lambda: LGBMClassifier(
                n_estimators=size, n_jobs=thread_count, verbosity=-1
            ),
            "XGBoost": lambda: XGBClassifier(
                n_estimators=size,
                learning_rate=0.1,
                max_leaves=31,
                max_depth=0,
                grow_policy="lossguide",
                n_jobs=thread_count,
            ),
            "scikit-learn": lambda: ensemble.HistGradientBoostingClassifier(
                max_iter=size, early_stopping=False
            ),
        },
    }
    if learner in intelex.ESTIMATOR_NAMES and intelex.is_installed():
        factories[learner][INTELEX] = partial(intelex.make_forest, learner, size)
    return factories.get(learner, {})


def to_matrix(data: matai.Dataset) -> np.ndarray:
    """Return `data` as float32, with category codes (the fastest input) and median imputation."""
    medians = np.nan_to_num(np.ma.median(np.ma.masked_invalid(data.X), axis=0).filled(0))
    return np.ascontiguousarray(np.where(np.isnan(data.X), medians, data.X), np.float32)


def to_one_hot_matrix(data: matai.Dataset) -> np.ndarray:
    """Return `data` imputed and one-hot encoded, for estimators that cannot use category codes."""
    return np.ascontiguousarray(matai.filtered(data, ["impute", "one_hot"]).X)


def time_estimator(factory: Callable[[], Any], data: matai.Dataset, splits: list[Split]) -> Timing:
    from scipy.sparse import csc_matrix, csr_matrix

    estimator_class = type(factory())
    class_name = estimator_class.__name__
    X = to_one_hot_matrix(data) if class_name == "Pipeline" else to_matrix(data)
    seconds = 0.0
    accuracies = []
    # scikit-learn-intelex falls back to scikit-learn on sparse input.
    is_intelex = estimator_class.__module__.startswith("sklearnex")
    needs_dense = is_intelex or class_name.startswith(("Hist", "Pipeline", "Gaussian"))
    is_sparse = not needs_dense and (X == 0).mean() > 0.9
    for train, test in splits:
        class_codes, y_train = np.unique(data.y[train], return_inverse=True)
        training = csc_matrix(X[train]) if is_sparse else X[train]
        testing = csr_matrix(X[test]) if is_sparse else X[test]
        start_time = time.perf_counter()
        predicted = factory().fit(training, y_train).predict(testing)
        seconds += time.perf_counter() - start_time
        accuracies.append(np.mean(class_codes[predicted] == data.y[test]))
    return Timing(seconds, float(np.mean(accuracies)), len(splits))


def time_ydf(learner: str, data: matai.Dataset, splits: list[Split], size: int) -> Timing:
    import ydf

    ydf.verbose(0)
    common_parameters = {"label": "y", "num_threads": 1, "max_depth": -1}
    factories = {
        "cart": lambda: ydf.CartLearner(min_examples=1, validation_ratio=0.0, **common_parameters),
        "random_forest": lambda: ydf.RandomForestLearner(
            num_trees=size,
            min_examples=1,
            num_candidate_attributes=math.isqrt(len(data.features)),
            compute_oob_performances=False,
            **common_parameters,
        ),
        "gradient_boosting": lambda: ydf.GradientBoostedTreesLearner(
            num_trees=size,
            min_examples=20,
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=31,
            validation_ratio=0.0,
            early_stopping="NONE",
            discretize_numerical_columns=True,
            **common_parameters,
        ),
    }
    X = to_matrix(data)
    seconds = 0.0
    accuracies = []
    for split in splits:
        training, testing = (
            {f"x{index}": column.copy() for index, column in enumerate(X[rows].T)}
            | {"y": data.y[rows].astype(bytes)}
            for rows in split
        )
        start_time = time.perf_counter()
        predicted = factories[learner]().train(training).predict_class(testing, num_threads=1)
        seconds += time.perf_counter() - start_time
        accuracies.append(np.mean(predicted.astype(int) == data.y[split[1]]))
    return Timing(seconds, float(np.mean(accuracies)), len(splits))
