"""An ordered list of rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from matai.base.arrays import Array, Floats, Ints, Longs
from matai.base.text import escape_control_characters, format_count
from matai.columns.schema import Schema
from matai.components.model import Model, normalize_importances
from matai.components.record import require, require_array
from matai.data.dataset import Dataset
from matai.export.operations import Condition, Rule, RuleMatching
from matai.export.query import Query
from matai.inspection.explanation import START_REASON, Explanation, Step, build_explained_outputs
from matai.trees.explanation import select_explained_outputs
from matai.trees.formatting import format_comparisons
from matai.trees.structure import CONDITION_WIDTH, EQUAL, GREATER, LESS_EQUAL

OPERATOR_SYMBOLS: tuple[Literal["<=", ">", "="], ...] = ("<=", ">", "=")
MAX_PRINTED_RULES = 2000


def compute_rule_probabilities(class_weights: Floats, rule_offsets: Longs) -> Floats:
    """Return each row of `class_weights` as probabilities, or its list's prior if it has no weight.

    List `i` has the rows from `rule_offsets[i]` to `rule_offsets[i + 1]`.
    """
    is_empty = ~class_weights.any(axis=1, keepdims=True)
    if is_empty.any():
        totals = np.add.reduceat(class_weights, rule_offsets[:-1])
        priors = totals.repeat(np.diff(rule_offsets), axis=0)
        class_weights = np.where(is_empty, priors, class_weights)
    probabilities: Floats = class_weights / class_weights.sum(axis=1, keepdims=True)
    return probabilities


class RuleList(Model):
    """The first rule whose conditions a row satisfies predicts for it. The last has none.

    A condition is four numbers: a feature index; `LESS_EQUAL`, `GREATER` or `EQUAL`; a threshold or
    a category code; and the fraction of a row with a missing value that satisfies it. The
    remaining fraction of such a row is passed to the next rule.
    """

    stored_name = "RuleList"
    prints_rules = True
    stored_field_names: ClassVar = {"end_offsets": "ends", "class_weights": "counts"}

    conditions: Floats
    # By rule: the end offset of its conditions, and its training rows' class weights.
    end_offsets: Ints
    class_weights: Floats

    @staticmethod
    def from_conditions(data: Dataset, rules: Sequence[Floats]) -> RuleList:
        """Return a model of `rules`, with the class weights of the rows of `data` that each takes.

        Each of `rules` is an array with a row for each condition.
        """
        model = RuleList(
            conditions=np.concatenate(rules),
            end_offsets=np.cumsum([len(rule) for rule in rules], dtype=np.int32),
            class_weights=np.empty((len(rules), 0)),
        )
        class_count = len(data.classes)
        slots = model._match_rows(data, model.class_weights)[1] * class_count + data.y
        weights = np.bincount(slots, data.weights, len(rules) * class_count).astype(np.float64)
        return replace(model, class_weights=weights.reshape(-1, class_count))

    def compute_probabilities(self) -> Floats:
        """Return each rule's class probabilities, or the prior if no training row reached it."""
        return compute_rule_probabilities(self.class_weights, self._get_rule_offsets())

    def _get_rule_offsets(self) -> Longs:
        return np.array([0, len(self.end_offsets)], np.int64)

    def _match_rows(self, data: Dataset, values: Floats) -> tuple[Floats, Ints]:
        from matai.trees.kernels.rules import RuleMatchState, match_rules
        from matai.trees.prediction import build_feature_view

        feature_view = build_feature_view(data)
        state = RuleMatchState(
            feature_view=feature_view,
            packed_rows=feature_view.rows,
            row_offsets=np.array([0, len(data)], np.int64),
            rule_offsets=self._get_rule_offsets(),
            list_count=1,
            conditions=self.conditions,
            end_offsets=self.end_offsets,
            values=values,
            output_count=values.shape[1],
            scores=np.zeros((len(data), values.shape[1])),
            last_rule_indices=np.zeros(len(data), np.int32),
        )
        match_rules(state)
        return state.scores, state.last_rule_indices

    def infer(self, data: Dataset) -> Floats:
        return self._match_rows(data, self.compute_probabilities())[0]

    def split_conditions(self) -> list[Array]:
        """Return an array of conditions for each rule."""
        return np.split(self.conditions, self.end_offsets[:-1])

    def _format_conditions(self, conditions: Array) -> str:
        """Return `conditions` as text, omitting any bound that a later one tightens."""
        tests = {}
        for feature_index, operator, operand, _ in conditions.tolist():
            feature = self.schema.features[int(feature_index)]
            if operator == EQUAL:
                test = f"= {feature.format_value(operand)}"
            else:
                test = format_comparisons(feature, operand)[int(operator == GREATER)]
            tests[feature_index, operator] = f"{feature.name} {test}"
        return " and ".join(tests.values())

    def size(self) -> int:
        return len(self.end_offsets)

    def training_importances(self) -> dict[str, float]:
        lengths = np.diff(self.end_offsets, prepend=0)
        rule_weights = self.class_weights.sum(axis=1)
        condition_weights = (rule_weights / np.maximum(lengths, 1)).repeat(lengths)
        importances = np.bincount(
            self.conditions[:, 0].astype(np.intp), condition_weights, len(self.schema.features)
        )
        return normalize_importances(self.schema.names, importances.astype(np.float64))

    def describe(self) -> str:
        lines: list[str] = []
        decisions = self.compute_decisions(self.compute_probabilities())
        for conditions, weights, decision in zip(
            self.split_conditions(), self.class_weights, decisions, strict=True
        ):
            error_weight = round(float(weights.sum() - weights[decision]), 2)
            errors = f"/{error_weight}" if error_weight else ""
            outcome = f"{self.classes[decision]} ({round(float(weights.sum()), 2)}{errors})"
            if len(conditions):
                prefix = f"if {self._format_conditions(conditions)} then"
            else:
                prefix = "otherwise" if lines else "always"
            lines.append(f"{prefix} {outcome}")
        if len(lines) > MAX_PRINTED_RULES:
            lines[MAX_PRINTED_RULES - 1 : -1] = [f"… and {len(lines) - MAX_PRINTED_RULES:,} more"]
        missing_behaviour = "a condition in part" if self.conditions[:, 3].any() else "no condition"
        notes = [
            f"{format_count(len(self.end_offsets), 'rule')}. The first that applies decides. "
            "In brackets: training rows/errors.",
            f"A missing value meets {missing_behaviour}.",
        ]
        title = f"{self.spec['use']} rules for {self.schema.target.name}"
        return "\n".join(map(escape_control_characters, [title, "", *lines, "", *notes]))

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        scores = self.scores(data)
        probabilities = self.compute_probabilities()
        rules = self.split_conditions()
        columns, predictions, measures = select_explained_outputs(self, scores)
        outputs = build_explained_outputs(self, columns, measures, len(self.classes))
        prior = self.class_weights.sum(axis=0) / self.class_weights.sum()
        first_matches = self._match_rows(data, probabilities)[1]
        identity = np.eye(len(rules)) if self.conditions[:, 3].any() else None
        explanations = []
        for row_index, column in enumerate(columns):
            row = data.take([row_index])
            if identity is None:
                fractions = np.arange(len(rules)) == first_matches[row_index]
            else:
                fractions = self._match_rows(row, identity)[0][0]
            steps = [Step(START_REASON, "", float(prior[column]))]
            for index in np.flatnonzero(fractions):
                conditions = self._format_conditions(rules[index]) or "no other rule applies"
                reason = f"Rule {index + 1}: {conditions}"
                if fractions[index] < 1:
                    reason += f" ({fractions[index]:.0%} of the row)"
                feature_indices = dict.fromkeys(rules[index][:, 0].astype(int).tolist())
                features = (data.features[feature_index] for feature_index in feature_indices)
                values = (feature.format_value(row.column(feature.name)[0]) for feature in features)
                change = fractions[index] * (probabilities[index, column] - prior[column])
                steps.append(Step(reason, ", ".join(values), float(change)))
            output = outputs[row_index]
            explanations.append(output.build_explanation(predictions[row_index], steps))
        return explanations

    def sql_scores(self, query: Query, cells: list[str]) -> list[str]:
        rules = []
        probabilities = self.compute_probabilities().tolist()
        for rows, scores in zip(self.split_conditions(), probabilities, strict=True):
            conditions = []
            for feature_index, operator, operand, missing_fraction in rows.tolist():
                name = query.define(cells[int(feature_index)])
                symbol = OPERATOR_SYMBOLS[int(operator)]
                conditions.append(Condition(name, symbol, operand, missing_fraction))
            rules.append(Rule(conditions, scores))
        return query.define_outputs(RuleMatching(rules), len(self.classes))

    def check(self, schema: Schema) -> None:
        condition_count = len(self.conditions)
        rule_count = len(self.end_offsets)
        require_array(self.conditions, np.float64, (condition_count, CONDITION_WIDTH), "conditions")
        require_array(self.end_offsets, np.int32, (rule_count,), "ends")
        require_array(self.class_weights, np.float64, (rule_count, schema.output_count), "counts")
        lengths = np.diff(self.end_offsets, prepend=0)
        is_ordered = (
            rule_count
            and (lengths >= 0).all()
            and lengths[-1] == 0
            and self.end_offsets[-1] == condition_count
        )
        require(is_ordered, "the rules are out of order")
        feature_indices, operators, operands, fractions = self.conditions.T
        require(
            np.isin(feature_indices, range(len(schema.features))).all(),
            "an attribute is out of range",
        )
        category_counts = np.array([len(feature.labels) for feature in schema.features])
        is_valid = np.where(
            operators == EQUAL,
            (operands >= 0) & (operands < category_counts[feature_indices.astype(np.intp)]),
            np.isin(operators, (LESS_EQUAL, GREATER)),
        )
        require((is_valid & (fractions >= 0) & (fractions <= 1)).all(), "a condition is malformed")
