"""Wrappers that keep the base model's probabilities, and override its decision rule."""

from dataclasses import replace
from typing import Any

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.arrays import Array, argmax_with_tolerance
from matai.helpers.formatting import escape_control_characters
from matai.helpers.models import require_array


class DecisionRuleModel(matai.Wrapper):
    stored_name = "Ruled"

    def describe_rule(self) -> str:
        """Return a sentence that states how probabilities become a class."""
        raise NotImplementedError

    def list_caveats(self) -> tuple[str, ...]:
        return (self.describe_rule(),)

    def describe(self) -> str:
        return f"{self.get_printed_base()}\n\n{escape_control_characters(self.describe_rule())}"

    def build_explanations(self, data: matai.Dataset) -> list[matai.Explanation]:
        explanations = super().build_explanations(data)
        return [replace(explanation, note=self.describe_rule()) for explanation in explanations]

    @property
    def out_of_bag_error(self) -> None:
        return None


class MinCostModel(DecisionRuleModel):
    stored_name = "LeastCost"

    # By actual and then predicted class.
    costs: Floats

    def decide(self, scores: Floats) -> Array:
        return argmax_with_tolerance(-scores @ self.costs / (self.costs.max() or 1))

    def build_sql_decision(self, query: matai.Query, scores: list[str]) -> str:
        utilities = []
        for class_utilities in -self.costs.T / (self.costs.max() or 1):
            terms = [
                f"{probability} * {query.format_number(utility)}"
                for probability, utility in zip(scores, class_utilities, strict=True)
            ]
            utilities.append(query.build_sum(terms))
        return query.define_argmax(utilities)

    def describe_rule(self) -> str:
        clauses = [
            f"taking {self.classes[actual]} for {self.classes[predicted]} costs "
            f"{self.costs[actual, predicted]:g}"
            for actual, predicted in np.argwhere(self.costs != 1 - np.eye(len(self.costs)))
        ]
        costs = ", ".join([*clauses, f"{'any other' if clauses else 'each'} error costs 1"])
        return f"The class of least expected cost is predicted: {costs}."

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require_array(self.costs, np.float64, (len(schema.classes),) * 2, "costs")


class ThresholdModel(DecisionRuleModel):
    stored_name = "CutOff"

    positive: int
    threshold: float

    def decide(self, scores: Floats) -> Array:
        return np.where(
            scores[:, self.positive] >= self.threshold, self.positive, 1 - self.positive
        )

    def build_sql_decision(self, query: matai.Query, scores: list[str]) -> str:
        is_positive = f"{scores[self.positive]} >= {query.format_number(self.threshold)}"
        return f"CASE WHEN {is_positive} THEN {self.positive} ELSE {1 - self.positive} END"

    def describe_rule(self) -> str:
        label = self.classes[self.positive]
        return (
            f"The class {label} is predicted when its probability is {self.threshold:.6g} or more."
        )

    def details(self) -> dict[str, Any]:
        return self.base.details() | {"threshold": round(self.threshold, 2)}

    def check(self, schema: Schema) -> None:
        super().check(schema)
        is_valid = self.positive in (0, 1) and isinstance(self.threshold, float)
        require(is_valid and len(schema.classes) == 2, "the threshold is malformed")
