"""Calibrating any classifier's probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

import matai
from matai import Floats, Schema
from matai.helpers.models import require_array
from matai.helpers.resampling import predict_inner_folds
from matai_calibrate.curves import apply_isotonic, apply_platt, fit_isotonic, fit_platt


class CalibratedModel(matai.Wrapper):
    """A curve for each class, from the base model's probability to a calibrated one."""

    stored_name = "CalibratedModel"

    method: str
    curves: tuple[Floats, ...]

    def adjust(self, scores: Floats) -> Floats:
        apply_curve = apply_platt if self.method == "sigmoid" else apply_isotonic
        calibrated = np.column_stack(
            [
                apply_curve(curve, column)
                for curve, column in zip(self.curves, scores.T, strict=True)
            ]
        )
        # A row that every curve maps to 0 keeps its base probabilities.
        calibrated = np.where(calibrated.any(axis=1, keepdims=True), calibrated, scores)
        return np.asarray(calibrated / calibrated.sum(axis=1, keepdims=True))

    def describe(self) -> str:
        return f"Calibrated by {self.method} curves:\n\n{self.get_printed_base()}"

    def members(self) -> list[matai.Model]:
        return [self.base]

    def check(self, schema: Schema) -> None:
        super().check(schema)
        for curve in self.curves:
            require_array(curve, np.float64, (2, curve.shape[-1]), "curve")


class Calibrate(matai.Learner):
    """Calibrates any classifier's probabilities.

    Platt's sigmoid (1999) or isotonic regression (Zadrozny and Elkan, 2002) is fitted to each
    class's out-of-fold probabilities. The base learner is then fitted to all the training rows.
    Weka has no general counterpart.
    """

    name = "calibrate"

    base: matai.Learner = matai.param("naive_bayes", "The classifier to calibrate.")
    method: Literal["sigmoid", "isotonic"] = matai.param(
        "sigmoid", "The calibration curve. isotonic needs more rows."
    )
    folds: int = matai.param(5, "The number of inner folds.", ge=2)

    def completed(self, builder: matai.Builder) -> Calibrate:
        self.reject_inner_decision_rules()
        return self

    def is_readable(self) -> bool:
        return self.base.is_readable()

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return [self.base]

    def count_fits(self) -> int:
        return (self.folds + 1) * self.base.count_fits()

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(self.base.overall_capabilities(), weights=True, regression=False)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        base = self.base.fit(data, seed)
        fold_seed = matai.derive_seed(seed, "calibrate")
        folds = predict_inner_folds(self.base, data, self.folds, seed, fold_seed)
        fold_results = [(fold.scores, fold.truth, fold.weights) for fold in folds]
        if not fold_results:
            # There are too few rows for inner folds.
            fold_results = [(base.scores(data), data.y, data.weights)]
        scores, y, weights = map(np.concatenate, zip(*fold_results, strict=True))
        fit_curve = fit_platt if self.method == "sigmoid" else fit_isotonic
        curves = (fit_curve(column, y == code, weights) for code, column in enumerate(scores.T))
        return CalibratedModel(base=base, method=self.method, curves=tuple(curves))


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Calibrate]
