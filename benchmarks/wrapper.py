"""Single calls through `matai.sklearn`, against scikit-learn's own estimators."""

import statistics
from functools import partial

import numpy as np

import generated
import matai
import peers
from data_files import load_typical_files
from options import Options
from tables import print_table
from timing import measure_best_time


def benchmark_sklearn_wrapper(options: Options) -> None:
    """`matai.sklearn` against scikit-learn"""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

    from matai.sklearn import Classifier

    datasets = [data for data in load_typical_files(options).values() if len(data) >= 1000]
    if not options.is_quick:
        datasets.append(generated.make_dense_dataset(10_000))
    ratios: dict[str, list[float]] = {}
    for data in datasets:
        X = peers.to_matrix(data)
        row_indices = np.random.default_rng(0).integers(len(X), size=100_000)
        X_test = X[row_indices]
        native_model = matai.learner("random_forest").fit(data)
        trees = DecisionTreeClassifier(), Classifier("cart", prune="none", min_leaf=1)
        forests = RandomForestClassifier(), Classifier("random_forest")
        for title, calls in {
            "one tree": [partial(estimator.fit, X, data.y) for estimator in trees],
            "one forest": [partial(estimator.fit, X, data.y) for estimator in forests],
            "predicting 100,000 rows": [
                partial(estimator.predict_proba, X_test) for estimator in forests
            ],
            "the same by matai's own API, with categories and missing values": [
                partial(forests[0].predict_proba, X_test),
                partial(native_model.predict_proba, data.take(row_indices)),
            ],
            "predicting one row": [
                partial(estimator.predict_proba, X[:1]) for estimator in forests
            ],
        }.items():
            peer_seconds, matai_seconds = (
                measure_best_time(call, 20 if title.endswith("row") else 2) for call in calls
            )
            ratios.setdefault(title, []).append(peer_seconds / matai_seconds)
    print_table(
        ("Work", "Geometric mean", *(data.name for data in datasets)),
        (
            (title, *(f"{value:.1f}" for value in (statistics.geometric_mean(values), *values)))
            for title, values in ratios.items()
        ),
    )
