import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import matai
from matai.registry import get_default_registry


def compute_score(name, fold, **parameters):
    return get_default_registry().build(matai.Evaluator, {"use": name, **parameters}).score(fold)


def compute_reference_brier(truth, scores, sample_weight):
    """Return scikit-learn's Brier score, which takes one class at a time before 1.7."""
    classes = [1] if scores.shape[1] == 2 else range(scores.shape[1])
    return sum(
        metrics.brier_score_loss(
            truth == class_index, scores[:, class_index], sample_weight=sample_weight
        )
        for class_index in classes
    )


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_classification_metrics_equal_scikit_learn(seed, class_count):
    generator = np.random.default_rng(seed)
    truth = np.append(np.arange(class_count), generator.integers(class_count, size=30))
    scores = np.vstack([np.eye(class_count) + 1, generator.integers(1, 5, (30, class_count))])
    scores /= scores.sum(axis=1, keepdims=True)
    weights = generator.choice([0.5, 1, 3], len(truth))
    positive = 1 if class_count == 2 else None
    fold = matai.Predictions(
        truth, scores, weights, tuple("abcd"[:class_count]), scores[0], positive
    )
    average = "binary" if class_count == 2 else "weighted"
    ranking_scores = scores[:, 1] if class_count == 2 else scores
    decisions = scores.argmax(axis=1)
    for name, reference, reference_input in [
        ("accuracy", metrics.accuracy_score, decisions),
        ("error", metrics.zero_one_loss, decisions),
        ("balanced_accuracy", metrics.balanced_accuracy_score, decisions),
        ("kappa", metrics.cohen_kappa_score, decisions),
        ("mcc", metrics.matthews_corrcoef, decisions),
        ("precision", partial(metrics.precision_score, average=average), decisions),
        ("recall", partial(metrics.recall_score, average=average), decisions),
        ("f1", partial(metrics.f1_score, average=average), decisions),
        (
            "auc",
            partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
            ranking_scores,
        ),
        (
            "average_precision",
            partial(metrics.average_precision_score, average="weighted"),
            ranking_scores,
        ),
        ("log_loss", metrics.log_loss, scores),
        ("brier", compute_reference_brier, scores),
    ]:
        assert compute_score(name, fold) == pytest.approx(
            reference(truth, reference_input, sample_weight=weights)
        ), name
    macro = metrics.f1_score(truth, decisions, average="macro", sample_weight=weights)
    assert compute_score("f1", fold, average="macro") == pytest.approx(macro)


@given(st.integers(0, 10**6))
def test_regression_metrics_equal_scikit_learn(seed):
    truth, predicted, weights = np.random.default_rng(seed).random((3, 20))
    fold = matai.Predictions(truth, predicted[:, None], weights, (), np.zeros(1))
    for name, reference in [
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ]:
        assert compute_score(name, fold) == pytest.approx(
            reference(truth, predicted, sample_weight=weights)
        )
    (truth_variance, covariance), (_, predicted_variance) = np.cov(
        truth, predicted, aweights=weights
    )
    assert compute_score("correlation", fold) == pytest.approx(
        covariance / math.sqrt(truth_variance * predicted_variance)
    )


@pytest.mark.parametrize("name", ["auc", "precision", "recall", "f1", "mcc", "average_precision"])
def test_undefined_metric_is_nan(name):
    scores = np.array([[0.9, 0.1], [0.8, 0.2]])
    fold = matai.Predictions(np.zeros(2, int), scores, np.ones(2), ("a", "b"), scores[0], 1)
    assert math.isnan(compute_score(name, fold))


def test_correlation_of_constant_prediction_is_nan():
    fold = matai.Predictions(np.arange(3.0), np.full((3, 1), 0.1), np.ones(3), (), np.zeros(1))
    assert math.isnan(compute_score("correlation", fold))
