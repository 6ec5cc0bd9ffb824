"""Choosing parameters by nested cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar

import numpy as np

import matai
from matai import Builder, Schema, derived_field, require
from matai.helpers.components import with_parameter
from matai.helpers.formatting import escape_control_characters
from matai.helpers.metrics import aggregate_scores, compute_pooled_score
from matai.helpers.resampling import Fold, InnerValidation, count_independent_units, cross_validate

MAX_CANDIDATES = 10_000


class TunedModel(matai.Wrapper):
    stored_name = "TunedModel"
    stored_field_names: ClassVar = {"best_params": "picks"}

    best_params: dict[str, Any]

    def details(self) -> dict[str, Any]:
        return self.base.details() | self.best_params

    def describe(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.best_params.items())
        return f"Tuning picked {escape_control_characters(settings)}.\n\n{self.base}"

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(isinstance(self.best_params, dict), "`best_params` is not a mapping")


class Tune(matai.Learner):
    """Selects parameters by inner cross-validation.

    Every combination in the grid is scored on the training rows alone, and the best is fitted to
    all of them. The earliest wins a tie. It corresponds to Weka's CVParameterSelection.
    """

    name = "tune"
    known_as = ("CVParameterSelection", "GridSearch", "GridSearchCV")

    base: matai.Learner = matai.param("cart", "The learner to tune.")
    grid: dict[str, list[Any]] = matai.param(
        {"max_depth": [2, 4, 8]},
        "Values for each parameter. Use a dotted path, such as base.max_depth, for a nested one.",
    )
    metric: matai.Evaluator | None = matai.param(
        None, "The metric to optimize. By default, accuracy or rmse."
    )
    splitter: matai.Splitter = matai.param(
        {"use": "cv", "folds": 5, "repeats": 1}, "The inner folds."
    )
    candidates: tuple[matai.Learner, ...] = derived_field(())
    metrics: tuple[matai.Evaluator, ...] = derived_field(())

    def _expand_grid(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())
        ]

    def completed(self, builder: Builder) -> Tune:
        candidate_count = math.prod(map(len, self.grid.values()))
        if not 0 < candidate_count <= MAX_CANDIDATES:
            message = (
                f"The grid must give from 1 to {MAX_CANDIDATES:,} combinations, "
                f"but gives {candidate_count:,}."
            )
            raise matai.SpecError(message, ("grid",))
        candidates = []
        for parameters in self._expand_grid():
            spec = self.base.to_config()
            try:
                for path, value in parameters.items():
                    spec = with_parameter(spec, path, value)
                candidates.append(builder.build(matai.Learner, spec))
            except matai.SpecError as error:
                raise matai.SpecError(error.message, ("grid", *error.keys)) from None
        names = [self.metric] if self.metric else ["accuracy", "rmse"]
        metrics = tuple(builder.build(matai.Evaluator, name) for name in names)
        return replace(self, candidates=tuple(candidates), metrics=metrics)

    def is_readable(self) -> bool:
        return all(candidate.is_readable() for candidate in self.candidates)

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return self.candidates

    def count_fits(self) -> int:
        fold_count = getattr(self.splitter, "folds", 1) * getattr(self.splitter, "repeats", 1)
        counts = [candidate.count_fits() for candidate in self.candidates]
        return fold_count * sum(counts) + max(counts)

    def effective_capabilities(self) -> matai.Capabilities:
        common = matai.Capabilities.intersect(
            candidate.overall_capabilities() for candidate in self.candidates
        )
        tasks = {
            task: getattr(common, task)
            and any(metric.supports_task(task) for metric in self.metrics)
            for task in ("classification", "regression")
        }
        return replace(common, weights=True, **tasks)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        metric = next(metric for metric in self.metrics if metric.supports_task(data.task))
        data = self.splitter.prepare(data)
        validation = InnerValidation(data)
        rows = self.splitter.prepare(validation.rows) if validation.refits_filters else data
        folds: list[Fold] = []
        if count_independent_units(rows) > 1:
            folds = list(self.splitter.make_folds(rows, matai.derive_seed(seed, "tune")))
        predictions = cross_validate(self.candidates, validation, folds, seed, rows)
        scores = np.array(
            [_compute_selection_score(metric, by_fold, folds) for by_fold in predictions]
        )
        if folds and np.isinf(scores).all():
            raise matai.MataiError(
                f"{metric.name} is undefined on every inner fold, so tune cannot rank the "
                "candidates. Set another `metric`, or use fewer folds."
            )
        best_index = int(np.argmax(np.isclose(scores, scores.max(), rtol=1e-12, atol=0)))
        best_model = self.candidates[best_index].fit(data, seed)
        return TunedModel(base=best_model, best_params=self._expand_grid()[best_index])


def _compute_selection_score(
    metric: matai.Evaluator, predictions: list[matai.Predictions], folds: list[Fold]
) -> float:
    """Return the value of `metric`, signed so that higher is better, or -inf if undefined."""
    if not predictions:
        return -math.inf
    score = aggregate_scores([metric], lambda: predictions, [fold.repeat for fold in folds])[0].mean
    if math.isnan(score):
        # Pooling biases a ranking metric, but equally for every candidate, and is not reported.
        score = compute_pooled_score(metric, predictions)
    sign = 1 if metric.higher_is_better else -1
    return -math.inf if math.isnan(score) else sign * score


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Tune]
