"""Any scikit-learn estimator as a learner."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

import matai
from matai import Builder, Floats, derived_field, one_hot, softmax
from matai.helpers.arrays import Array, argmax_with_tolerance
from matai.helpers.components import fit_filters
from matai_sklearn.column_references import ColumnReferences
from matai_sklearn.encoding import Encoding, fit_encoding
from matai_sklearn.estimators import EstimatorComponent
from matai_sklearn.filter import SklearnFilter
from matai_sklearn.inspection import (
    accepts_missing,
    configure_estimator,
    get_estimator_type,
    has_per_class_list,
    needs_unscaled_features,
)
from matai_sklearn.matrices import call_checked

MIN_ZERO_FRACTION = 0.7


class EstimatorModel(matai.Model):
    stored_name = "EstimatorModel"
    stored_field_names: ClassVar = {"preprocessing": "preparation"}

    preprocessing: matai.Transform
    encoding: Encoding
    # None if the training rows have a single class, which most estimators reject.
    estimator: Any
    seen_classes: Array

    def infer(self, data: matai.Dataset) -> Floats:
        batches = self.encoding.iterate_batches(self.preprocessing.apply(data))
        return np.concatenate([call_checked(self._predict_scores, batch) for batch in batches])

    def _predict_scores(self, X: Any) -> Floats:
        row_count = X.shape[0]
        if not self.classes:
            return np.asarray(self.estimator.predict(X)).reshape(row_count)
        scores = np.zeros((row_count, len(self.classes)))
        if self.estimator is None:
            scores[:, self.seen_classes] = 1
        else:
            scores[:, self.seen_classes] = self._predict_probabilities(X)
        return scores

    def _predict_probabilities(self, X: Floats) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            probabilities: Floats = np.asarray(self.estimator.predict_proba(X), np.float64)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            return probabilities
        predicted_codes = np.asarray(self.estimator.predict(X)).reshape(X.shape[0])
        probabilities = one_hot(predicted_codes, len(self.seen_classes))
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(X), np.float64)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros_like(margins), margins])
            if margins.shape == probabilities.shape:
                is_consistent = argmax_with_tolerance(softmax(margins)) == predicted_codes
                probabilities[is_consistent] = softmax(margins)[is_consistent]
        return probabilities

    def describe(self) -> str:
        # Both descriptions start with the same heading.
        one_hot_lines = self.encoding.one_hot.describe().partition("\n")[2]
        return f"{self.preprocessing.describe()}\n{one_hot_lines}\n\n{self.estimator}"


class Sklearn(EstimatorComponent, matai.Learner):
    """Any scikit-learn, LightGBM or XGBoost estimator.

    It gets the filters `standardize`, `impute` (unless the estimator accepts NaN or has an imputer)
    and `one_hot`, fitted to each fold's training rows. Of two classes, the positive
    is the estimator's 1, and `class_weight` names classes by their labels. An estimator without
    probabilities gets the softmax of its margins. Parameters such as `monotone_constraints` refer
    to the dataset's features, before `one_hot`. Its models cannot be saved.
    """

    name = "sklearn"
    example: ClassVar = {"estimator": "sklearn.linear_model.LogisticRegression"}

    scale: bool | Literal["auto"] = matai.param(
        "auto",
        "Whether to standardise numeric features. auto does not for a pipeline or a model of "
        "counts, and does not centre a table that is mostly zeros.",
    )
    steps: tuple[matai.Filter, ...] = derived_field(())

    def completed(self, builder: Builder) -> Sklearn:
        specs = "standardize", {"use": "standardize", "keep_zeros": True}, "impute"
        steps = tuple(builder.build(matai.Filter, spec) for spec in specs)
        return replace(super().completed(builder), steps=steps)

    def effective_capabilities(self) -> matai.Capabilities:
        prototype = self.prototype
        estimator_type = get_estimator_type(prototype)
        from sklearn.utils.validation import has_fit_parameter

        if estimator_type not in ("classifier", "regressor"):
            message = f"{self.estimator} is neither a classifier nor a regressor."
            raise matai.SpecError(message, ("estimator",))
        return matai.Capabilities(
            classification=estimator_type == "classifier",
            regression=estimator_type == "regressor",
            nominal=True,
            missing=True,
            weights=has_fit_parameter(prototype, "sample_weight"),
            saveable=False,
        )

    def _choose_preprocessing(
        self, data: matai.Dataset, has_category_codes: bool
    ) -> list[matai.Filter]:
        """Numeric features are scaled before `one_hot`, so that indicator columns stay 0 and 1."""
        standardize, keep_zeros, impute = self.steps
        filters = []
        if self.scale == "auto":
            if not (has_category_codes or needs_unscaled_features(self.prototype)):
                filters.append(keep_zeros if _is_mostly_zeros(data) else standardize)
        elif self.scale:
            filters.append(standardize)
        if not accepts_missing(self.prototype):
            filters.append(impute)
        return filters

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        estimator = self.create_estimator()
        references = ColumnReferences(estimator, data)
        filters = self._choose_preprocessing(data, bool(references.categorical_names))
        preprocessing, data = fit_filters(filters, data, seed)
        encoding, X = fit_encoding(estimator, references, self.one_hot, data, seed)
        seen_classes = np.empty(0, np.intp)
        y = data.y
        if data.classes:
            seen_classes, y = np.unique(data.y, return_inverse=True)
        if (
            len(seen_classes) == 2
            and seen_classes[0] == data.positive
            and not has_per_class_list(estimator)
        ):
            # Estimators treat 1 as the positive class, as in scale_pos_weight.
            seen_classes = seen_classes[::-1]
            y = 1 - y
        if len(seen_classes) == 1:
            estimator = None
        else:
            configure_estimator(estimator, seed, data.target, seen_classes.tolist())
            weights = {"sample_weight": data.weights.copy()} if (data.weights != 1).any() else {}
            call_checked(estimator.fit, X, y.copy(), **weights)
        return EstimatorModel(
            preprocessing=preprocessing,
            encoding=encoding,
            estimator=estimator,
            seen_classes=seen_classes,
        )


def _is_mostly_zeros(data: matai.Dataset) -> bool:
    is_numeric = ~data.schema.nominal_mask
    if data.is_sparse:
        nonzero_count = data.sparse[:, is_numeric].nnz
    else:
        nonzero_count = np.count_nonzero(data.X[:, is_numeric])
    max_nonzero_count = (1 - MIN_ZERO_FRACTION) * len(data) * is_numeric.sum()
    return bool(is_numeric.any() and nonzero_count <= max_nonzero_count)


@matai.hookimpl
def matai_filters() -> list[type[matai.Filter]]:
    return [SklearnFilter]


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Sklearn]
