"""Explanations: the contributions that sum to one row's score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.tables import format_html_table, format_text_table
from matai.base.text import escape_control_characters, format_count
from matai.components.model import Model, get_positive_index, get_raw_score_sign
from matai.components.wrapper import get_innermost_model
from matai.data.dataset import Dataset
from matai.plotting.charts import MAX_BARS, Chart

START_REASON = "Before any test"
AVERAGE_REASON = "On average"
# With more steps than this for numbers that are zero, such as absent words, only the largest
# LISTED_ZERO_STEPS are listed, and the others share one step.
MAX_ZERO_STEPS = 100
LISTED_ZERO_STEPS = 20


@dataclass(frozen=True)
class Step:
    """One contribution: a node that the row reached, or a feature's whole effect."""

    reason: str
    value: str
    contribution: float


class ExplainedOutput(NamedTuple):
    """What an explanation adds up to: `sign` times the column `score_index` of `raw_scores`."""

    measure: str
    class_label: str | None
    score_index: int
    sign: int = 1

    def build_explanation(
        self, prediction: str, steps: list[Step], nodes: frozenset[int] = frozenset()
    ) -> Explanation:
        """Return the explanation for `steps` that add up to the column, before its sign."""
        signed_steps = tuple(
            Step(step.reason, step.value, self.sign * step.contribution) for step in steps
        )
        return Explanation(
            prediction,
            self.measure,
            signed_steps,
            nodes,
            explained_class=self.class_label,
            score_index=self.score_index,
            score_sign=self.sign,
        )


@dataclass(frozen=True)
class Explanation:
    """Why a row got its `prediction`: `steps` whose contributions sum to the score `total`."""

    prediction: str
    measure: str
    steps: tuple[Step, ...]
    nodes: frozenset[int] = field(default_factory=frozenset)
    # How the total becomes the prediction, if not in the usual way.
    note: str = ""
    # The class that a larger total favours. None for regression.
    explained_class: str | None = None
    # `total` is `score_sign` times this column of the model's `raw_scores`, if the model says so.
    score_index: int | None = None
    score_sign: int = 1
    # The predicted class's probability. None for regression.
    probability: float | None = None
    # The row's 1-based number in the file `source`, if it was read from one.
    row_number: int | None = None
    source: str = ""

    @property
    def total(self) -> float:
        return sum(step.contribution for step in self.steps)

    def _format_contribution(self, contribution: float) -> str:
        """Return it with three decimals, or more if every step is small."""
        largest = max((abs(step.contribution) for step in self.steps), default=0)
        decimals = 2 - math.floor(math.log10(largest)) if 1e-12 < largest < 0.01 else 3
        return f"{contribution:+z.{decimals}f}"

    def _build_table(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            [step.reason, step.value, self._format_contribution(step.contribution)]
            for step in self.steps
        ]
        total = [f"Total: {self.measure}", "", self._format_contribution(self.total)]
        return ["Because", "Row's value", "Contribution"], [*rows, total]

    def format_heading(self) -> str:
        """Return the row number, its file, the prediction and its probability."""
        heading = f"Predicted {self.prediction}"
        if self.probability is not None:
            heading += f", with probability {self.probability:.1%}"
        if self.row_number is None:
            return heading
        return f"Row {self.row_number} of {self.source}. {heading}"

    def to_chart(self) -> Chart:
        """Return a bar chart of the baseline, the largest steps and the sum of the others."""
        ranked_steps = sorted(self.steps[1:], key=lambda step: -abs(step.contribution))
        steps = [*self.steps[:1], *ranked_steps[:MAX_BARS]]
        if other_steps := ranked_steps[MAX_BARS:]:
            remainder = sum(step.contribution for step in other_steps)
            steps.append(Step(f"{len(other_steps):,} more", "", remainder))
        total = self._format_contribution(self.total).lstrip("+")
        return Chart(
            kind="bars",
            title=self._append_note(f"{self.format_heading()}. The {self.measure} is {total}"),
            x_label="Contribution",
            series_names=(self.measure,),
            labels=tuple(f"{step.reason}: {step.value}".removesuffix(": ") for step in steps),
            values=np.array([[step.contribution for step in steps]]),
        )

    def _append_note(self, heading: str) -> str:
        return f"{heading}. {self.note}" if self.note else heading

    def __str__(self) -> str:
        heading = self._append_note(f"Predicted {self.prediction}")
        return f"{escape_control_characters(heading)}\n{format_text_table(*self._build_table())}"

    def _repr_html_(self) -> str:
        return format_html_table(*self._build_table(), self._append_note(self.format_heading()))


def has_explanations(model: Model) -> bool:
    """Return whether the model inside any wrappers implements `build_explanations`."""
    return type(get_innermost_model(model)).build_explanations is not Model.build_explanations


def select_explained_classes(model: Model, scores: Floats) -> Array:
    """Return, for each row of `scores`, the positive class or else the predicted one."""
    if not model.classes:
        return np.zeros(len(scores), np.intp)
    if (positive_index := get_positive_index(model)) is None:
        return model.compute_decisions(scores)
    return np.full(len(scores), positive_index, np.intp)


def build_explained_outputs(
    model: Model, columns: Array, measures: Sequence[str], column_count: int
) -> list[ExplainedOutput]:
    """Return what each row's explanation sums to.

    `columns` has each row's index among the `column_count` raw scores, and `measures` its name.
    """
    classes = model.classes
    if not classes:
        return [ExplainedOutput(measure, None, 0) for measure in measures]
    if column_count == len(classes):
        pairs = zip(columns.tolist(), measures, strict=True)
        return [ExplainedOutput(measure, classes[column], column) for column, measure in pairs]
    if get_raw_score_sign(model) > 0:
        return [ExplainedOutput(measure, classes[1], 0) for measure in measures]
    return [ExplainedOutput(f"log-odds of {classes[0]}", classes[0], 0, -1)] * len(measures)


def get_score_indices(outputs: list[ExplainedOutput]) -> Array:
    """Return each output's column of `raw_scores`."""
    return np.array([output.score_index for output in outputs], np.intp)


def explain_by_feature(
    data: Dataset, contributions: Floats, predictions: list[str], outputs: list[ExplainedOutput]
) -> list[Explanation]:
    """Build explanations from `Model.contributions`, with the largest contribution first."""
    explanations = []
    features = data.features
    for row_index, row_contributions in enumerate(contributions):
        values = data.take([row_index]).X[0] if data.is_sparse else data.X[row_index]
        magnitudes = np.abs(row_contributions[:-1])
        order = np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)]
        zeros = order[(values[order] == 0) & ~data.schema.nominal_mask[order]]
        merged = zeros[LISTED_ZERO_STEPS:] if len(zeros) > MAX_ZERO_STEPS else zeros[:0]
        steps = [Step(AVERAGE_REASON, "", float(row_contributions[-1]))]
        for index in order[~np.isin(order, merged)].tolist():
            value = features[index].format_value(float(values[index]))
            steps.append(Step(features[index].name, value, float(row_contributions[index])))
        if len(merged):
            reason = format_count(len(merged), "other attribute")
            steps.append(Step(reason, "0", float(row_contributions[merged].sum())))
        explanations.append(outputs[row_index].build_explanation(predictions[row_index], steps))
    return explanations
