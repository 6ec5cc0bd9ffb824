"""Fitted gradient-boosted trees."""

from typing import Any, ClassVar

import numpy as np

from matai import Attribute, Floats, Schema, require
from matai.ensembles import Ensemble
from matai.helpers.arrays import Array
from matai.helpers.linear import apply_link, get_raw_score_names
from matai.helpers.models import require_array


class BoostedTrees(Ensemble):
    """Each round has one tree per booster and element of `initial_scores`.

    That array has one element for regression or two classes, and otherwise one per class.
    """

    stored_name = "BoostedTrees"
    stored_field_names: ClassVar = {"initial_scores": "offsets", "booster_count": "boosters"}

    initial_scores: Floats
    # The number of boosters that are averaged.
    booster_count: int = 1

    def get_initial_scores(self) -> Floats:
        return self.initial_scores

    def count_members_per_round(self) -> int:
        return len(self.initial_scores) * self.booster_count

    def apply_link(self, totals: Floats, members: int) -> Floats:
        return apply_link(totals, self.schema)

    def get_member_schema(self, number: int) -> Schema:
        return Schema(
            self.schema.features,
            Attribute(get_raw_score_names(self.schema)[number % len(self.initial_scores)]),
        )

    def select_explained_columns(self, scores: Floats) -> tuple[Array, list[str], list[str]]:
        columns, predictions, _ = super().select_explained_columns(scores)
        columns = columns % len(self.initial_scores)
        score_names = get_raw_score_names(self.schema)
        return columns, predictions, [score_names[column] for column in columns]

    def details(self) -> dict[str, Any]:
        if not (self.spec.get("early_stopping") or self.spec.get("iterations") == "auto"):
            return {}
        return {"iterations": len(self.member_weights) // self.count_members_per_round()}

    def check(self, schema: Schema) -> None:
        output_count = 1 if len(schema.classes) == 2 else schema.output_count
        require_array(self.initial_scores, np.float64, (output_count,), "offsets")
        require(
            type(self.booster_count) is int and self.booster_count > 0,
            "booster_count is not a positive integer",
        )
        super().check(schema)
        has_scalar_trees = self.trees is not None and self.trees.value.shape[1] == 1
        require(
            has_scalar_trees and not self.uses_hard_voting, "the members are not regression trees"
        )
