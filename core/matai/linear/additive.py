"""Models whose raw scores are sums: one for regression or two classes, or else one per class."""

import numpy as np

from matai.base.arrays import Array, Floats, softmax
from matai.columns.schema import Schema
from matai.components.model import Model, Rows, format_predictions, get_raw_score_sign
from matai.data.dataset import Dataset
from matai.export.query import Query
from matai.inspection.explanation import (
    ExplainedOutput,
    Explanation,
    build_explained_outputs,
    explain_by_feature,
    get_score_indices,
    select_explained_classes,
)

# The raw score of a class that no training row has.
ABSENT_CLASS_RAW_SCORE = -30.0


def get_raw_score_names(schema: Schema) -> list[str]:
    """Return the name of each raw score of a model with `schema`."""
    if len(schema.classes) == 2:
        return [f"log-odds of {schema.classes[1]}"]
    return [f"score for {label}" for label in schema.classes] or [schema.target.name]


def apply_link(raw_scores: Floats, schema: Schema) -> Floats:
    """Return the logistic function or the softmax of `raw_scores`, if `schema` has classes."""
    if raw_scores.shape[1] < len(schema.classes):
        raw_scores = np.concatenate([np.zeros_like(raw_scores), raw_scores], axis=1)
    return softmax(raw_scores) if schema.classes else raw_scores


def apply_sql_link(query: Query, raw_scores: list[str], schema: Schema) -> list[str]:
    """Return `apply_link` as expressions in `query`, of the expressions `raw_scores`."""
    if len(raw_scores) < len(schema.classes):
        raw_scores = [query.format_number(0), *raw_scores]
    return query.define_softmax(raw_scores) if schema.classes else raw_scores


class AdditiveScoreModel(Model):
    """A sum of a term per feature. Subclasses implement `compute_raw_scores`, `contributions`."""

    def compute_raw_scores(self, data: Dataset) -> Floats:
        """Return the sums `[row, raw score]` for `data`."""
        raise NotImplementedError

    def build_sql_raw_scores(self, query: Query, cells: list[str]) -> list[str]:
        """Return `compute_raw_scores` as expressions in `query`, of the values `cells`."""
        return super().sql_scores(query, cells)

    def sql_scores(self, query: Query, cells: list[str]) -> list[str]:
        return apply_sql_link(query, self.build_sql_raw_scores(query, cells), self.schema)

    def get_raw_score_names(self) -> list[str]:
        """Return the name of each column of `compute_raw_scores`."""
        return get_raw_score_names(self.schema)

    def apply_link(self, raw_scores: Floats) -> Floats:
        """Return the model's scores from `raw_scores`."""
        return apply_link(raw_scores, self.schema)

    def select_explained_columns(self, scores: Floats) -> Array:
        """Return the index of the raw score to explain, for each row of `scores`."""
        if len(self.classes) > 2:
            return select_explained_classes(self, scores)
        return np.zeros(len(scores), np.intp)

    def select_explained_outputs(self, scores: Floats) -> list[ExplainedOutput]:
        """Return the output to which the explanation sums, for each row of `scores`."""
        names = self.get_raw_score_names()
        columns = self.select_explained_columns(scores)
        return build_explained_outputs(
            self, columns, [names[column] for column in columns], len(names)
        )

    def get_printed_raw_score_names(self) -> list[str]:
        """Return the names of the raw scores after multiplication by `get_raw_score_sign`."""
        if get_raw_score_sign(self) < 0:
            return [f"log-odds of {self.classes[0]}"]
        return self.get_raw_score_names()

    def infer(self, data: Dataset) -> Floats:
        return self.apply_link(self.compute_raw_scores(data))

    def raw_scores(self, rows: Rows) -> Floats:
        return self.compute_raw_scores(self.prepare_input(rows))

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        scores = self.scores(data)
        outputs = self.select_explained_outputs(scores)
        contributions = self.contributions(data, get_score_indices(outputs))
        return explain_by_feature(data, contributions, format_predictions(self, scores), outputs)
