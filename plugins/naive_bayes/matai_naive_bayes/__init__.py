"""Naive Bayes."""

from functools import cached_property

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.formatting import escape_control_characters, format_text_table
from matai.helpers.models import require_array

MAX_PRINTED_CATEGORIES = 20


class NaiveBayesModel(matai.Model):
    """A table for each feature, with a column for each class.

    A nominal feature has a row of probabilities for each category. A numeric one has three rows:
    the mean, the standard deviation, and the precision that values are rounded to.
    """

    stored_name = "NaiveBayesModel"

    prior: Floats
    tables: tuple[Floats, ...]

    @cached_property
    def _concatenated_tables(self) -> Floats:
        tables = np.concatenate(self.tables) if self.tables else np.empty(0)
        return np.ascontiguousarray(tables)

    def infer(self, data: matai.Dataset) -> Floats:
        from matai_naive_bayes.fitting import predict_probabilities

        return predict_probabilities(data, self.prior, self._concatenated_tables)

    def size(self) -> int:
        return len(self.prior) + self._concatenated_tables.size

    def describe(self) -> str:
        rows = [["prior", *(f"{probability:.3f}" for probability in self.prior)]]
        for feature, table in zip(self.schema.features, self.tables, strict=True):
            names = [f"= {label}" for label in feature.labels[:MAX_PRINTED_CATEGORIES]]
            for name, row in zip(
                names if feature.has_labels else ["mean", "deviation"], table, strict=False
            ):
                rows.append([f"{feature.name} {name}", *(f"{value:.4g}" for value in row)])
        title = escape_control_characters(f"Naive Bayes for {self.schema.target.name}")
        return f"{title}\n\n{format_text_table(['', *self.classes], rows)}"

    def check(self, schema: Schema) -> None:
        require_array(self.prior, np.float64, (schema.output_count,), "prior")
        for feature, table in zip(schema.features, self.tables, strict=True):
            row_count = len(feature.labels) if feature.has_labels else 3
            require_array(table, np.float64, (row_count, schema.output_count), feature.name)
            require((table[0 if feature.has_labels else 1 :] > 0).all(), "a table is not positive")


class NaiveBayes(matai.Learner):
    """Features taken as independent within each class.

    John and Langley (1995). As in Weka's NaiveBayes, counts start at one, numbers are normal and
    rounded to the mean step between their distinct values, and missing values are skipped. Unlike
    Weka's, it never predicts a class that has no training rows, and keeps its precision far above
    a mean as well as below.
    """

    name = "naive_bayes"
    default_for = ("experiments",)
    known_as = ("NaiveBayesSimple", "GaussianNB")
    capabilities = matai.ANY_CLASSIFICATION
    has_inner_folds = False

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_naive_bayes.fitting import fit_model_tables

        prior, tables = fit_model_tables(data)
        return NaiveBayesModel(prior=prior, tables=tables)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult:
        from matai_naive_bayes.fitting import fit_and_score_folds

        return fit_and_score_folds(batch)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [NaiveBayes]
