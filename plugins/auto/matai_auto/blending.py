"""A weighted sum of models' raw scores, and fitting its weights."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.arrays import Array
from matai.helpers.ensembles import sum_model_sizes
from matai.helpers.formatting import escape_control_characters, format_text_table
from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE, AdditiveScoreModel
from matai.helpers.models import format_importance_table, normalize_importances, require_array

# What a forest's probability is worth in log-odds. Left linear, its Shapley values stay exact.
FOREST_SCALE = 6.0
# The penalty that shrinks weights to their priors and offsets to zero, in units of rows.
L2_PENALTY = 20.0


class BlendMember(NamedTuple):
    model: matai.Model
    # Each training row's scores, from fits that did not see it.
    out_of_fold_scores: Floats
    prior_weight: float
    # Whether its raw scores are probabilities.
    outputs_probabilities: bool


class Blend(AdditiveScoreModel):
    stored_name = "Blend"
    stored_field_names: ClassVar = {"member_weights": "scales", "candidate_summaries": "tried"}

    models: tuple[matai.Model, ...]
    # The raw score is `offsets` plus each model's raw score times its weight.
    member_weights: Floats
    offsets: Floats
    # For each candidate, and then the blend: its name, weight and out-of-fold loss.
    candidate_summaries: tuple[tuple[str, float, float], ...]

    def compute_raw_scores(self, data: matai.Dataset) -> Floats:
        raw_scores = np.tile(self.offsets, (len(data), 1))
        for weight, model in zip(self.member_weights, self.models, strict=True):
            raw_scores += weight * model.raw_scores(data)[:, -len(self.offsets) :]
        return raw_scores

    def contributions(self, data: matai.Dataset, columns: Array) -> Floats:
        contributions = np.zeros((len(data), len(data.features) + 1))
        contributions[:, -1] = self.offsets[columns]
        for weight, model in zip(self.member_weights, self.models, strict=True):
            # Of two classes, a forest has a column for the first too.
            column_offset = model.raw_scores(data.take([0])).shape[1] - len(self.offsets)
            contributions += weight * model.contributions(data, columns + column_offset)
        return contributions

    def members(self) -> Sequence[matai.Model]:
        return self.models

    def size(self) -> int | None:
        return sum_model_sizes([model.size() for model in self.models])

    def training_importances(self) -> dict[str, float]:
        by_member = [model.training_importances() for model in self.models]
        totals = [
            sum(importances.get(name, 0) for importances in by_member) for name in self.schema.names
        ]
        return normalize_importances(self.schema.names, np.array(totals, np.float64))

    def describe(self) -> str:
        rows = [
            [name, f"{weight:.2f}", f"{loss:.4g}"]
            for name, weight, loss in self.candidate_summaries
        ]
        rows[-1][1] = ""
        measure = "Log loss" if self.classes else "RMSE"
        return "\n\n".join(
            [
                escape_control_characters(f"auto for {self.schema.target.name}"),
                format_text_table(["Part", "Weight", f"{measure} on inner held-out rows"], rows),
                "Those rows also chose the weights and rounds, so the losses are optimistic.",
                *format_importance_table(self),
            ]
        )

    def check(self, schema: Schema) -> None:
        require(
            all(isinstance(model, matai.Model) for model in self.models), "a member is not a model"
        )
        require_array(self.member_weights, np.float64, (len(self.models),), "member_weights")
        require_array(self.offsets, np.float64, (len(self.get_raw_score_names()),), "offsets")


def _compute_loss(scores: Floats, data: matai.Dataset) -> float:
    if data.classes:
        losses = -np.log(np.maximum(scores[np.arange(len(data)), data.y], 1e-15))
        return float(np.average(losses, weights=data.weights))
    scale = np.abs(scores[:, 0] - data.y).max() or 1
    return float(
        scale * np.sqrt(np.average(((scores[:, 0] - data.y) / scale) ** 2, weights=data.weights))
    )


def _minimize_penalized_loss(compute_loss: Any, prior_weights: Floats, member_count: int) -> Floats:
    """Return the best parameters. The first `member_count` are weights, and never negative."""
    from scipy.optimize import minimize

    def compute_penalized_loss(parameters: Floats) -> tuple[float, Floats]:
        value, gradient = compute_loss(parameters)
        deviations = parameters - prior_weights
        return value + L2_PENALTY * (deviations**2).sum() / 2, gradient + L2_PENALTY * deviations

    bounds = [(0, None)] * member_count + [(None, None)] * (len(prior_weights) - member_count)
    return np.asarray(
        minimize(compute_penalized_loss, prior_weights, jac=True, bounds=bounds, tol=1e-12).x
    )


def _fit_classification_weights(
    members: list[BlendMember], data: matai.Dataset, prior_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the weights, the offsets, and the blend's out-of-fold scores."""
    prior = data.prior()
    truth = matai.one_hot(data.y, len(data.classes))
    inputs = np.array(
        [
            FOREST_SCALE * member.out_of_fold_scores
            if member.outputs_probabilities
            else np.log(np.maximum(member.out_of_fold_scores, 1e-13))
            for member in members
        ]
    )
    absent_class_offsets = np.where(prior, 0, ABSENT_CLASS_RAW_SCORE)

    def compute_scores(parameters: Floats) -> Floats:
        return matai.softmax(
            np.tensordot(parameters[: len(members)], inputs, 1)
            + parameters[len(members) :]
            + absent_class_offsets
        )

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        probabilities = compute_scores(parameters)
        errors = (probabilities - truth) * data.weights[:, None]
        gradient = np.append(np.tensordot(inputs, errors, 2), errors.sum(axis=0))
        logs = np.log(np.maximum((probabilities * truth).sum(axis=1), 1e-300))
        return -float(data.weights @ logs), gradient

    parameters = _minimize_penalized_loss(
        compute_loss, np.append(prior_weights, np.zeros(len(prior))), len(members)
    )
    return (
        parameters[: len(members)],
        parameters[len(members) :] + absent_class_offsets,
        compute_scores(parameters),
    )


def _fit_regression_weights(
    members: list[BlendMember], data: matai.Dataset, prior_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    mean = data.prior()
    prior_weights = prior_weights / prior_weights.sum()
    inputs = np.array([member.out_of_fold_scores[:, 0] - mean for member in members])
    truth = data.y - mean
    losses = [_compute_loss(member.out_of_fold_scores, data) for member in members]
    scale = max(min(losses), 1e-3 * max(losses)) or 1

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        errors = (parameters @ inputs - truth) / scale
        return float(data.weights @ errors**2 / 2), (inputs / scale) @ (errors * data.weights)

    weights = _minimize_penalized_loss(compute_loss, prior_weights, len(members))
    return weights, mean * (1 - weights.sum()), (mean + weights @ inputs)[:, None]


def fit_blend(members: list[BlendMember], data: matai.Dataset) -> Blend:
    """Return the blend of `members` that minimises the out-of-fold loss on `data`."""
    prior_weights = np.array([member.prior_weight for member in members])
    prior_weights = prior_weights / min(prior_weights.sum(), 1)
    weights, offsets, scores = (
        _fit_classification_weights if data.classes else _fit_regression_weights
    )(members, data, prior_weights)
    is_forest = np.array(
        [member.outputs_probabilities and bool(data.classes) for member in members]
    )
    member_weights = weights * np.where(is_forest, FOREST_SCALE, 1)
    if len(data.classes) == 2:
        # The second's probability less the first's is twice the second's, less one.
        offsets = np.diff(offsets) - member_weights[is_forest].sum()
        member_weights = member_weights * (1 + is_forest)
    summaries = [
        (str(member.model.spec["use"]), weight, _compute_loss(member.out_of_fold_scores, data))
        for member, weight in zip(members, weights.tolist(), strict=True)
    ]
    return Blend(
        models=tuple(
            member.model for member, weight in zip(members, weights, strict=True) if weight
        ),
        member_weights=member_weights[weights > 0],
        offsets=offsets,
        candidate_summaries=(*summaries, ("together", 1.0, _compute_loss(scores, data))),
    )
