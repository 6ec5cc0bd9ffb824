"""Comparisons of `auto` with CatBoost, `additive` with EBM, and Shapley values with shap."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics

import matai
import peers
from data_files import DataFiles, is_small, load_files, load_typical_files
from matai.helpers.resampling import assign_folds
from options import Options
from tables import log_detail, print_note, print_table, summarize_ratios
from timing import measure_best_time

# No further fold of a file is started once its peer has taken this long.
PEER_TIMEOUT_SECONDS = 60
EXPLAINED_ROW_COUNT = 200

Fit = Callable[[matai.Dataset], Callable[[matai.Dataset], np.ndarray]]


def _to_dataframe(data: matai.Dataset) -> pd.DataFrame:
    columns = zip(data.features, data.X.T, strict=True)
    return pd.DataFrame(
        {
            feature.name: [*map(feature.format_value, values)] if feature.has_labels else values
            for feature, values in columns
        }
    )


def _fit_peer(peer, training: matai.Dataset) -> Callable[[matai.Dataset], np.ndarray]:
    peer.fit(_to_dataframe(training), training.y)
    if not training.classes:
        return lambda test: peer.predict(_to_dataframe(test))
    class_mapping = np.eye(len(training.classes))[np.array(peer.classes_, int)]
    return lambda test: peer.predict_proba(_to_dataframe(test)) @ class_mapping


def _fit_catboost(training: matai.Dataset) -> Callable[[matai.Dataset], np.ndarray]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    estimator_class = CatBoostClassifier if training.classes else CatBoostRegressor
    categorical_indices = np.flatnonzero(training.schema.nominal_mask).tolist()
    peer = estimator_class(
        thread_count=1, verbose=0, cat_features=categorical_indices, allow_writing_files=False
    )
    return _fit_peer(peer, training)


def _fit_ebm(training: matai.Dataset) -> Callable[[matai.Dataset], np.ndarray]:
    from interpret.glassbox import ExplainableBoostingClassifier

    kinds = ["nominal" if feature.has_labels else "continuous" for feature in training.features]
    return _fit_peer(ExplainableBoostingClassifier(n_jobs=1, feature_types=kinds), training)


def _compute_loss(test: matai.Dataset, scores: np.ndarray) -> float:
    if test.classes:
        return metrics.log_loss(test.y, scores, labels=range(len(test.classes)))
    return metrics.root_mean_squared_error(test.y, scores)


def _compute_auc(test: matai.Dataset, scores: np.ndarray) -> float:
    return metrics.roc_auc_score(test.y, scores[:, 1])


def _compare_with_peer(
    name: str, peer: Fit, files: DataFiles, measure: Callable[..., float], options: Options
) -> pd.DataFrame:
    """Return, by dataset, the mean score and fit time of learner `name` and `peer` on 5 folds."""
    fit_functions = {
        "matai": lambda training: matai.learner(name).fit(training).scores,
        "peer": peer,
    }
    means = {}
    for data in files.values():
        fold_ids = assign_folds(data, 5, 1)
        # The first fit compiles the kernels, and is not timed.
        fit_functions["matai"](data.take(fold_ids == 0))
        records = []
        for fold_id in range(1 if options.is_quick else 5):
            if sum(record["peer_seconds"] for record in records) >= PEER_TIMEOUT_SECONDS:
                break
            training = data.take(fold_ids != fold_id)
            test = data.take(fold_ids == fold_id)
            record = {"classes": len(data.classes)}
            for library, fit in fit_functions.items():
                start_time = time.process_time()
                predict = fit(training)
                record[f"{library}_seconds"] = time.process_time() - start_time
                record[library] = measure(test, predict(test))
            records.append(record)
        means[data.name] = pd.DataFrame(records).mean()
        log_detail(f"{data.name} ({len(records)} folds) {means[data.name].round(4).to_dict()}")
    if options.is_quick:
        print_note("Quick mode: one fold of each of a few small files.")
    return pd.DataFrame(means).T


def _load_scored_files(options: Options, predicate: Callable[[matai.Dataset], bool]) -> DataFiles:
    files = load_typical_files(options) if options.is_quick else load_files(options)
    return {
        path: data
        for path, data in files.items()
        if predicate(data) and (is_small(data) or not options.is_quick)
    }


def _summarize_speed(table: pd.DataFrame) -> tuple[str, str]:
    return summarize_ratios((table.peer_seconds / table.matai_seconds).to_dict())


def benchmark_auto(options: Options) -> None:
    """`auto` against CatBoost"""
    files = _load_scored_files(options, lambda data: True)
    table = _compare_with_peer("auto", _fit_catboost, files, _compute_loss, options)
    rows = []
    for is_classification, group in table.groupby(table.classes > 0):
        ratios = group.matai / group.peer
        losses = f"{statistics.geometric_mean(ratios):.3f}", f"{ratios.max():.3f}"
        metric = "Log loss" if is_classification else "RMSE"
        rows.append((metric, len(group), *losses, *_summarize_speed(group)))
    print_table(("Metric", "Files", "Over CatBoost's", "Maximum", "Speed", "Minimum"), rows)


def benchmark_additive(options: Options) -> None:
    """`additive` against InterpretML's EBM"""
    files = _load_scored_files(options, lambda data: len(data.classes) == 2)
    table = _compare_with_peer("additive", _fit_ebm, files, _compute_auc, options)
    row = len(table), f"{table.matai.mean():.4f}", f"{table.peer.mean():.4f}"
    print_table(
        ("Files", "Mean AUC", "EBM's", "Speed", "Minimum"), [(*row, *_summarize_speed(table))]
    )


def benchmark_shapley(options: Options) -> None:
    """A forest's Shapley values against shap"""
    import shap
    from sklearn.ensemble import RandomForestClassifier

    ratios = {}
    for source in load_typical_files(options).values():
        X = peers.to_matrix(source).astype(float)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=pd.Categorical(source.y))
        data = matai.Dataset.from_pandas(frame)
        peer = RandomForestClassifier().fit(X, source.y)
        model = matai.learner("random_forest").fit(data)
        rows = np.arange(EXPLAINED_ROW_COUNT)
        seconds_per_node = (
            measure_best_time(partial(model.explain, data.take(rows)), 2) / model.size()
        )
        peer_seconds = measure_best_time(partial(shap.TreeExplainer(peer).shap_values, X[rows]), 1)
        peer_node_count = sum(estimator.tree_.node_count for estimator in peer.estimators_)
        ratios[source.name] = peer_seconds / peer_node_count / seconds_per_node
    print_table(("Files", "Speed", "Minimum"), [(len(ratios), *summarize_ratios(ratios))])
    print_note("Both forests are fitted to one matrix, and times are divided by their node counts.")
