"""Stacked generalisation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

import matai
from matai import Floats, Schema, derived_field, require
from matai.helpers.arrays import Array
from matai.helpers.ensembles import iter_member_seeds, sum_model_sizes
from matai.helpers.formatting import escape_control_characters
from matai.helpers.models import normalize_importances
from matai.helpers.preprocessing import make_unique_names
from matai.helpers.resampling import InnerValidation, predict_out_of_fold
from matai_stacking.averaging import WeightedMean


def _build_meta_dataset(
    data: matai.Dataset, names: Sequence[str], scores: list[Floats]
) -> matai.Dataset:
    """Return the combiner's input. With two classes, the first probability is redundant."""
    first_column = 1 if len(data.classes) == 2 else 0
    values = np.hstack([member_scores[:, first_column:] for member_scores in scores])
    return data.with_features([]).with_matrix(names, values)


def _remove_fold_effects(scores: Floats, fold_indices: Array) -> Floats:
    """Return `scores`, made constant if they are constant within each fold.

    Such a member predicts the other folds' prior, which falls as the fold's own targets rise. A
    combiner would give it a large negative coefficient.
    """
    first_rows = np.unique(fold_indices, return_index=True)[1]
    if len(first_rows) < len(scores) and np.array_equal(scores, scores[first_rows[fold_indices]]):
        return np.tile(scores.mean(axis=0), (len(scores), 1))
    return scores


class StackingModel(matai.Model):
    stored_name = "Stack"
    stored_field_names: ClassVar = {"meta_feature_names": "names"}

    models: tuple[matai.Model, ...]
    combiner: matai.Model
    # The combiner's columns.
    meta_feature_names: tuple[str, ...]

    def infer(self, data: matai.Dataset) -> Floats:
        scores = [model.scores(data) for model in self.models]
        return self.combiner.scores(_build_meta_dataset(data, self.meta_feature_names, scores))

    def decide(self, scores: Floats) -> Array:
        return self.combiner.decide(scores)

    def with_decision_rule(self, decide: Callable[[Floats], Array]) -> Self:
        model = replace(self, combiner=self.combiner.with_decision_rule(decide))
        return model.bind(self.schema, self.spec)

    def members(self) -> Sequence[matai.Model]:
        return [*self.models, self.combiner]

    def size(self) -> int | None:
        return sum_model_sizes([model.size() for model in self.members()])

    def training_importances(self) -> dict[str, float]:
        by_member = [model.training_importances() for model in self.models]
        names = self.schema.names
        return normalize_importances(
            names,
            np.array(
                [sum(importances.get(name, 0) for importances in by_member) for name in names]
            ),
        )

    def describe(self) -> str:
        names = ", ".join(model.spec["use"] for model in self.models)
        title = f"stacking for {self.schema.target.name}: {names}, combined by"
        return f"{escape_control_characters(title)}\n\n{self.combiner}"

    def check(self, schema: Schema) -> None:
        require(
            all(isinstance(model, matai.Model) for model in self.members()),
            "a member is not a model",
        )


class Stacking(matai.Learner):
    """A learner fitted to other learners' predictions.

    Wolpert (1992), with probabilities in place of labels (Ting and Witten, 1999). The combiner
    learns from predictions on inner folds, and the members then from all the training rows. For
    a numeric target, the default combiner is a weighted mean of the members (Breiman, 1996), and
    `linear` stands in for a `logistic` with other settings. Weka's Stacking has ten inner folds.
    """

    name = "stacking"
    known_as = ("StackingClassifier", "StackingRegressor")

    members: tuple[matai.Learner, ...] = matai.param(
        ["random_forest", "knn", "gradient_boosting"],
        "The learners whose predictions are combined.",
    )
    combiner: matai.Learner = matai.param("logistic", "The learner that combines them.")
    folds: int = matai.param(5, "How many inner folds.", ge=2)
    regression_combiner: matai.Learner | None = derived_field(None)

    def completed(self, builder: matai.Builder) -> Stacking:
        self.reject_inner_decision_rules()
        if self.combiner.name != "logistic":
            return self
        if self.combiner.spec == builder.build(matai.Learner, "logistic").spec:
            return replace(self, regression_combiner=WeightedMean())
        linear = builder.build(matai.Learner, self.combiner.to_config() | {"use": "linear"})
        return replace(self, regression_combiner=linear)

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return self.members

    def count_fits(self) -> int:
        member_fits = sum(member.count_fits() for member in self.members)
        return (self.folds + 1) * member_fits + self.combiner.count_fits()

    def effective_capabilities(self) -> matai.Capabilities:
        members = [member.overall_capabilities() for member in self.members]
        combiner = self.combiner.overall_capabilities()
        if self.regression_combiner:
            combiner = replace(combiner, regression=True)
        common = matai.Capabilities.intersect([*members, combiner])
        return replace(common, weights=True, text=any(member.text for member in members))

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        seeded = list(zip(self.members, iter_member_seeds(self.members, seed), strict=True))
        models = [member.fit(data, member_seed) for member, member_seed in seeded]
        validation = InnerValidation(data)
        fold_indices = validation.assign_folds(self.folds, matai.derive_seed(seed, "stacking"))
        scores = [
            _remove_fold_effects(
                predict_out_of_fold(member, validation, fold_indices, member_seed), fold_indices
            )
            for member, member_seed in seeded
        ]
        classes = data.classes[1:] if len(data.classes) == 2 else data.classes
        suffixes = [f": p({label})" for label in classes] or [""]
        proposed_names = (member.name + suffix for member in self.members for suffix in suffixes)
        names = make_unique_names(make_unique_names(proposed_names, validation.rows), data)
        combiner = self.combiner if data.classes else self.regression_combiner or self.combiner
        combined = combiner.fit(_build_meta_dataset(validation.rows, names, scores), seed)
        return StackingModel(models=tuple(models), combiner=combined, meta_feature_names=names)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Stacking]
