"""One-vs-rest metrics, and their averages over classes."""

import math
from typing import Literal

import numpy as np

import matai


def divide_or_nan(numerator: float, denominator: float) -> float:
    """Return `numerator / denominator`, or NaN unless `denominator` is positive."""
    return float(numerator / denominator) if denominator > 0 else math.nan


class PerClassEvaluator(matai.Evaluator):
    """A one-vs-rest metric. Subclasses implement `score_class`."""

    uses_positive_class = True

    average: Literal["auto", "positive", "macro", "weighted"] = matai.param(
        "auto",
        "Score the positive class, or average over the classes in the fold, equally or by weight. "
        "auto is weighted, unless there are two classes or `positive` names one.",
    )

    def needs_every_class(self) -> bool:
        return self.average == "macro"

    def score_class(self, fold: matai.Predictions, code: int) -> float:
        """Return the metric on `fold`, with the class of index `code` as positive."""
        raise NotImplementedError

    def score(self, fold: matai.Predictions) -> float:
        if self.average == "positive" or (self.average == "auto" and fold.positive is not None):
            return math.nan if fold.positive is None else self.score_class(fold, fold.positive)
        class_weights = np.bincount(fold.truth, fold.weights, len(fold.classes))
        present_codes = np.flatnonzero(class_weights)
        if not len(present_codes):
            return math.nan
        scores = [self.score_class(fold, int(code)) for code in present_codes]
        weights = None if self.average == "macro" else class_weights[present_codes]
        return float(np.average(scores, weights=weights))
