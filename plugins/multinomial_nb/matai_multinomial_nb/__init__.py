"""Multinomial naive Bayes."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

import matai
from matai import Floats, Schema, one_hot, softmax
from matai.helpers.formatting import escape_control_characters, format_text_table
from matai.helpers.models import require_array

MAX_PRINTED_FEATURES = 10
# Counts are clipped to this value, so that their sums are finite.
MAX_COUNT = 1e150


def _get_count_matrix(data: matai.Dataset) -> Any:
    """Return the features of `data` as counts, with missing and negative values as 0."""
    if not data.is_sparse:
        return np.where(np.isfinite(data.X), data.X.clip(0, MAX_COUNT), 0)
    counts = data.sparse
    counts.data = np.where(np.isfinite(counts.data), counts.data.clip(0, MAX_COUNT), 0)
    return counts


class MultinomialNbModel(matai.Model):
    stored_name = "WordModel"
    stored_field_names: ClassVar = {"log_probabilities": "log_shares"}

    log_prior: Floats
    # Shape (feature_count, class_count).
    log_probabilities: Floats

    def infer(self, data: matai.Dataset) -> Floats:
        return softmax(self.log_prior + _get_count_matrix(data) @ self.log_probabilities)

    def size(self) -> int:
        return self.log_probabilities.size

    def describe(self) -> str:
        rows = []
        for code, class_name in enumerate(self.classes):
            other_classes = np.delete(self.log_probabilities, code, axis=1)
            margins = self.log_probabilities[:, code] - other_classes.max(axis=1, initial=-1e300)
            top_indices = np.argsort(-margins, kind="stable")[:MAX_PRINTED_FEATURES]
            names = ", ".join(self.schema.features[index].name for index in top_indices)
            rows.append([class_name, f"{np.exp(self.log_prior[code]):.3f}", names])
        table = format_text_table(["Class", "Prior", "What points to it most"], rows)
        target_name = escape_control_characters(self.schema.target.name)
        return f"Multinomial naive Bayes for {target_name}\n\n{table}"

    def check(self, schema: Schema) -> None:
        require_array(self.log_prior, np.float64, (schema.output_count,), "log_prior")
        require_array(
            self.log_probabilities,
            np.float64,
            (len(schema.features), schema.output_count),
            "log_probabilities",
        )


class MultinomialNb(matai.Learner):
    """Naive Bayes for counts, such as those of words.

    McCallum and Nigam (1998), and Weka's NaiveBayesMultinomial. Missing and negative values
    count as 0. For continuous features, use `naive_bayes`.
    """

    name = "multinomial_nb"
    known_as = ("NaiveBayesMultinomial",)
    is_baseline = True
    capabilities = replace(matai.ANY_CLASSIFICATION, nominal=False)

    smoothing: float = matai.param(1.0, "The pseudocount added to each count.", gt=0)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        class_indicators = one_hot(data.y, len(data.classes)) * data.weights[:, None]
        feature_counts = _get_count_matrix(data).T @ class_indicators + self.smoothing
        class_counts = data.class_weights() + 1
        probabilities = np.ascontiguousarray(feature_counts / feature_counts.sum(axis=0))
        return MultinomialNbModel(
            log_prior=np.log(class_counts / class_counts.sum()),
            log_probabilities=np.log(probabilities),
        )


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [MultinomialNb]
