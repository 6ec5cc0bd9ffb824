"""A default that needs no tuning."""

import time
from dataclasses import replace
from typing import Any

import matai
from matai import derived_field
from matai.helpers.models import get_out_of_fold_scores
from matai.helpers.resampling import InnerValidation, predict_out_of_fold
from matai_auto.blending import Blend, BlendMember, fit_blend

__all__ = ["Auto", "Blend"]

_BOOSTER_SPEC = {
    "use": "gradient_boosting",
    "iterations": "auto",
    "l2": 1,
    "sample": 0.8,
    "min_leaf": 5,
}
_FOREST_SPEC = {"use": "extra_trees", "sample": 2}
# By maximum row count: the booster's settings, and the forest's.
PRESETS_BY_MAX_ROWS: dict[float, tuple[dict[str, Any], dict[str, Any]]] = {
    1500: (
        {"folds": 8, "learning_rate": 0.12, "max_leaves": 8, "features": 0.6, "bins": 64},
        {"trees": 150},
    ),
    9000: (
        {"folds": 5, "learning_rate": 0.12, "max_leaves": 16, "features": 0.5, "bins": 128},
        {"trees": 80},
    ),
    100_000: (
        {"folds": 4, "learning_rate": 0.15, "max_leaves": 31, "features": 0.6},
        {"trees": 40, "sample": 1.5},
    ),
    float("inf"): (
        {"folds": 2, "learning_rate": 0.15, "max_leaves": 63, "min_leaf": 20, "features": 0.8},
        {"trees": 20, "sample": 0.3, "min_leaf": 5},
    ),
}
INNER_FOLD_COUNT = 4
# The booster's limit on rounds is TREE_BUDGET over the number of classes, within these bounds.
MIN_ROUNDS = 50
MAX_ROUNDS = 400
TREE_BUDGET = 2000
# Past this many rows times classes, a linear model costs much and adds little to trees.
MAX_LINEAR_TARGET_VALUES = 100_000
# The fractions of a time budget by which the booster stops, and after which no member starts.
BOOSTER_TIME_FRACTION = 0.7
MAX_START_TIME_FRACTION = 0.6


class Auto(matai.Learner):
    """A blend of boosting, extra trees and a linear model, with nothing to tune.

    The members' out-of-fold predictions determine their weights, which also calibrates the
    probabilities (van der Laan, Polley and Hubbard, 2007). Smaller tables get more inner folds and
    trees, and larger ones larger trees.
    """

    name = "auto"
    known_as = ("AutoML",)
    default_for = ("training",)
    capabilities = matai.ANY_DATA

    seconds: float | None = matai.param(
        None, "About how long a fit may take. Results then depend on the machine.", gt=0
    )
    boosters: tuple[matai.Learner, ...] = derived_field(())
    forests: tuple[matai.Learner, ...] = derived_field(())
    linear_learners: tuple[matai.Learner, ...] = derived_field(())

    def completed(self, builder: matai.Builder) -> Auto:
        def build_learners(*specs: object) -> tuple[matai.Learner, ...]:
            return tuple(builder.build(matai.Learner, spec) for spec in specs)

        budget = {"seconds": self.seconds and self.seconds * BOOSTER_TIME_FRACTION}
        return replace(
            self,
            boosters=build_learners(
                *(_BOOSTER_SPEC | settings | budget for settings, _ in PRESETS_BY_MAX_ROWS.values())
            ),
            forests=build_learners(
                *(_FOREST_SPEC | settings for _, settings in PRESETS_BY_MAX_ROWS.values())
            ),
            linear_learners=build_learners("linear", "logistic"),
        )

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai.kernels import ensure_table_order

        start_time = time.monotonic()
        data = ensure_table_order(data)
        preset_index = next(
            index for index, max_rows in enumerate(PRESETS_BY_MAX_ROWS) if len(data) <= max_rows
        )
        booster: Any = self.boosters[preset_index]
        rounds = max(MIN_ROUNDS, min(MAX_ROUNDS, TREE_BUDGET // data.schema.output_count))
        booster = replace(booster, max_iterations=rounds)
        candidates = [(booster, 0.45, False), (self.forests[preset_index], 0.4, True)]
        if len(data) * data.schema.output_count <= MAX_LINEAR_TARGET_VALUES or data.is_sparse:
            candidates.append((self.linear_learners[bool(data.classes)], 0.25, False))

        validation = InnerValidation(data)

        def fit_member(index: int) -> BlendMember | None:
            learner, prior_weight, is_forest = candidates[index]
            if (
                index
                and self.seconds
                and time.monotonic() - start_time > MAX_START_TIME_FRACTION * self.seconds
            ):
                return None
            model = learner.fit(data, matai.derive_seed(seed, learner.name))
            # A forest's out-of-bag rows have been through the filters, so they cannot validate it.
            scores = (
                None if is_forest and validation.refits_filters else get_out_of_fold_scores(model)
            )
            if scores is None:
                fold_indices = validation.assign_folds(INNER_FOLD_COUNT, seed)
                scores = predict_out_of_fold(learner, validation, fold_indices, seed)
            return BlendMember(model, scores, prior_weight, is_forest)

        members = filter(None, matai.side_by_side(fit_member, range(len(candidates))))
        return fit_blend(list(members), validation.rows)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Auto]
