"""Loss functions, whose derivatives are in `shards`. Raw scores are `[booster, output, row]`."""

import numpy as np

import matai
from matai import Floats

MIN_PROBABILITY = 1e-12
# The values of `kind`, by which kernels identify a loss.
SQUARED, ABSOLUTE, LOGISTIC, SOFTMAX = range(4)


def compute_weighted_median(values: Floats, weights: Floats) -> float:
    """Return the median of `values` with `weights`: the mean of two values at an exact tie."""
    order = np.argsort(values, kind="stable")
    cumulative_weights = np.cumsum(weights[order])
    half_weights = cumulative_weights[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12])
    low, high = cumulative_weights.searchsorted(half_weights)
    return float(values[order[low]] / 2 + values[order[high]] / 2)


class SquaredLoss:
    """Squared error on the target of `data`. The other losses share this interface."""

    kind = SQUARED

    def __init__(self, data: matai.Dataset) -> None:
        self.data = data

    def compute_initial_scores(self) -> Floats:
        """Return the constant raw score of each output that minimizes the loss."""
        return self.data.prior()

    def compute_row_losses(self, scores: Floats) -> Floats:
        """Return the unweighted losses at `scores`, indexed `[booster, row]`."""
        losses: Floats = (scores[:, 0] - self.data.y) ** 2
        return losses


class AbsoluteLoss(SquaredLoss):
    kind = ABSOLUTE

    def compute_initial_scores(self) -> Floats:
        return np.array([compute_weighted_median(self.data.y, self.data.weights)])

    def compute_row_losses(self, scores: Floats) -> Floats:
        losses: Floats = np.abs(scores[:, 0] - self.data.y)
        return losses


class LogisticLoss(SquaredLoss):
    kind = LOGISTIC

    def compute_initial_scores(self) -> Floats:
        return np.diff(np.log(np.maximum(self.data.prior(), MIN_PROBABILITY)))

    def compute_row_losses(self, scores: Floats) -> Floats:
        losses: Floats = np.logaddexp(0, scores[:, 0]) - self.data.y * scores[:, 0]
        return losses


class SoftmaxLoss(SquaredLoss):
    kind = SOFTMAX

    def compute_initial_scores(self) -> Floats:
        return np.log(np.maximum(self.data.prior(), MIN_PROBABILITY))

    def compute_row_losses(self, scores: Floats) -> Floats:
        losses: Floats = np.log(np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1))
        losses += scores.max(axis=1) - scores[:, self.data.y, np.arange(len(self.data))]
        return losses


def create_loss(data: matai.Dataset, numeric_loss: str) -> SquaredLoss:
    """Return the loss for the target of `data`. `numeric_loss` selects it for regression."""
    if data.classes:
        return LogisticLoss(data) if len(data.classes) == 2 else SoftmaxLoss(data)
    return AbsoluteLoss(data) if numeric_loss == "absolute" else SquaredLoss(data)
