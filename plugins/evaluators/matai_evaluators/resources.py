"""Metrics of fit time, prediction time and model size."""

import matai


class _ResourceEvaluator(matai.Evaluator):
    task = "any"
    higher_is_better = False


class FitTime(_ResourceEvaluator):
    """Seconds spent fitting."""

    name = "fit_time"
    uses_fit_time = True

    def score(self, fold: matai.Predictions) -> float:
        return fold.fit_seconds


class PredictTime(_ResourceEvaluator):
    """Seconds spent predicting the test rows."""

    name = "predict_time"
    uses_fit_time = True

    def score(self, fold: matai.Predictions) -> float:
        return fold.predict_seconds


class ModelSize(_ResourceEvaluator):
    """The model's number of nodes, rules or coefficients."""

    name = "model_size"

    def score(self, fold: matai.Predictions) -> float:
        return fold.model_size


EVALUATORS = [FitTime, PredictTime, ModelSize]
