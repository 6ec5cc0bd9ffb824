"""Feature selection."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

import matai
from matai import Builder, Floats, one_hot
from matai.helpers.arrays import Array
from matai.helpers.batches import BatchFilter
from matai.helpers.formatting import format_names
from matai.helpers.resampling import InnerValidation, predict_out_of_fold
from matai_filters.feature_scores import compute_correlations, compute_relief_weights

_CONTINGENCY_MEASURES = ("info_gain", "gain_ratio", "chi2")


def _keep_features(data: matai.Dataset, names: set[str]) -> matai.Dataset:
    return data.with_features(
        [index for index, feature in enumerate(data.features) if feature.name in names]
    )


class SelectionTransform(matai.Transform):
    stored_name = "Selection"
    stored_field_names: ClassVar = {"selected_names": "kept", "input_feature_count": "offered"}

    computes_columns = False

    selected_names: tuple[str, ...]
    input_feature_count: int

    @staticmethod
    def from_indices(data: matai.Dataset, indices: Iterable[int]) -> SelectionTransform:
        """Return the transform that keeps the features of `data` at `indices`."""
        names = tuple(data.features[index].name for index in sorted(indices))
        return SelectionTransform(selected_names=names, input_feature_count=len(data.features))

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        return _keep_features(data, set(self.selected_names))

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        return {name: cells[name] for name in self.selected_names}

    def describe(self) -> str:
        names = format_names(self.selected_names, 30)
        return f"kept {len(self.selected_names):,} of {self.input_feature_count:,}: {names}"

    def details(self) -> dict[str, Any]:
        return {"kept": list(self.selected_names)}


def _argsort_descending(scores: Floats) -> Array:
    """Scores that differ only by rounding error are tied, and the lower index comes first."""
    return np.argsort(-(scores / (np.abs(scores).max(initial=0) or 1)).round(11), kind="stable")


class _Selector(matai.Filter):
    def preserves_order(self, feature: matai.Attribute) -> bool:
        return True


class Select(_Selector):
    """Keeps the features with the highest individual scores.

    The scores are those of Weka's InfoGain, GainRatio, ChiSquared, Correlation and ReliefF
    evaluators. The first three discretise numeric features by MDL, and need classes. ReliefF uses
    ten neighbours, and samples the rows if it would compare over ten billion pairs of values.
    """

    name = "select"
    known_as = ("AttributeSelection", "InfoGainAttributeEval")
    default_for = ("ranking",)

    by: Literal["info_gain", "gain_ratio", "chi2", "correlation", "relieff"] = matai.param(
        "info_gain", "The score to rank the features by."
    )
    keep: float = matai.param(
        10, "The number of features to keep or, if below 1, the fraction.", gt=0
    )

    def completed(self, builder: Builder) -> Select:
        if self.keep > 1 and self.keep % 1:
            message = f"`keep` is {self.keep}. Give an integer, or a fraction below 1."
            raise matai.SpecError(message, ("keep",))
        return self

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        if self.by in _CONTINGENCY_MEASURES and not data.classes:
            return f"needs classes for {self.by}, but not for correlation or relieff"
        return None

    def score_features(self, data: matai.Dataset, seed: int) -> Floats:
        """Return the score of each feature of `data`. Only ReliefF uses `seed`."""
        if self.by == "correlation":
            return compute_correlations(data)
        if self.by == "relieff":
            return compute_relief_weights(data, seed)
        from matai_filters.contingency import compute_contingency_statistics

        scores: Floats = getattr(compute_contingency_statistics(data), self.by)
        return scores

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform:
        count = self.keep if self.keep >= 1 else max(1, round(self.keep * len(data.features)))
        ranking = _argsort_descending(self.score_features(data, seed))
        return SelectionTransform.from_indices(data, ranking[: int(count)])

    def rank_features(self, data: matai.Dataset) -> tuple[str, dict[str, float]]:
        selector = replace(self, by="correlation") if self.find_unsupported_reason(data) else self
        scores = selector.score_features(data, 1)
        return selector.by, {
            data.features[index].name: float(scores[index]) for index in _argsort_descending(scores)
        }


class Cfs(_Selector, BatchFilter):
    """Keeps features that are correlated with the class, but not with each other.

    Hall's correlation-based feature selection (1999), by best-first search: Weka's CfsSubsetEval. A
    numeric target is first discretised into five classes. If no feature is informative, the one
    with the highest Pearson correlation is kept.
    """

    name = "cfs"
    known_as = ("CfsSubsetEval",)

    locally_predictive: bool = matai.param(
        True, "Also add each feature that is more correlated with the class than with any selected."
    )

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform:
        from matai_filters.cfs import select_cfs_subset

        selected = select_cfs_subset(data, self.locally_predictive)
        return SelectionTransform.from_indices(
            data, selected or _argsort_descending(compute_correlations(data))[:1]
        )

    def make_transform_key(self, transform: SelectionTransform) -> tuple[str, ...]:
        return transform.selected_names


class ForwardSelect(_Selector):
    """Adds features one at a time, while they improve a learner.

    The wrapper method of Kohavi and John (1997). Each subset is scored by the squared error of its
    out-of-fold probabilities or numeric predictions. It fits `base` many times.
    """

    name = "forward_select"
    known_as = ("WrapperSubsetEval",)
    example: ClassVar = {"base": {"use": "cart", "prune": "none", "min_leaf": 5}, "most": 2}

    base: matai.Learner = matai.param("naive_bayes", "The learner that evaluates each subset.")
    folds: int = matai.param(5, "The number of inner folds.", ge=2)
    most: int | None = matai.param(None, "The maximum number of features to keep.", ge=1)

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(self.base.overall_capabilities(), text=False, saveable=True)

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        validation = InnerValidation(data)
        fold_indices = validation.assign_folds(self.folds, seed)
        if not fold_indices.any():
            return None
        if validation.has_filters:
            compute_loss = partial(
                self._compute_filtered_loss, list(validation.iter_folds(fold_indices))
            )
        else:
            compute_loss = partial(self._compute_loss, validation.rows, fold_indices)
        names = data.schema.names
        feature_count = len(names)
        selected: list[int] = []
        best_loss = math.inf
        while len(selected) < min(feature_count, self.most or feature_count):
            selected_names = {names[index] for index in selected}
            candidates = [index for index in range(feature_count) if index not in selected]
            losses = [compute_loss(selected_names | {names[index]}, seed) for index in candidates]
            best = _argsort_descending(-np.array(losses))[0]
            if not losses[best] < best_loss * (1 - 1e-9):
                break
            selected.append(candidates[best])
            best_loss = losses[best]
        return SelectionTransform.from_indices(data, selected)

    def _compute_loss(
        self, data: matai.Dataset, fold_indices: Array, subset: set[str], seed: int
    ) -> float:
        """Return the loss of the features `subset`, with all folds fitted as one batch."""
        validation = InnerValidation(_keep_features(data, subset))
        scores = predict_out_of_fold(self.base, validation, fold_indices, seed)
        return _sum_squared_errors(data, scores)

    def _compute_filtered_loss(
        self, folds: list[tuple[matai.Dataset, matai.Dataset]], subset: set[str], seed: int
    ) -> float:
        """Return the loss on `folds` of refitted filters, each of which can lack some features."""
        matai.stop_if_cancelled()
        loss = 0.0
        for training, test in folds:
            rows = _keep_features(test, subset).without_target()
            scores = self.base.fit_and_score(_keep_features(training, subset), rows, seed).scores
            loss += _sum_squared_errors(test, scores)
        return loss


def _sum_squared_errors(data: matai.Dataset, scores: Floats) -> float:
    targets = one_hot(data.y, len(data.classes)) if data.classes else data.y[:, None]
    return float(data.weights @ ((scores - targets) ** 2).sum(axis=1))


FILTERS = [Select, Cfs, ForwardSelect]
