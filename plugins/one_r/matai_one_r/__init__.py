"""Holte's 1R: a rule on a single feature."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.batches import BatchResult, FoldBatch, get_active_seconds
from matai.helpers.formatting import escape_control_characters
from matai.helpers.models import require_array
from matai.helpers.trees import format_comparisons

# The folds of a batch usually select the same few features.
CACHED_COLUMN_COUNT = 4


def _compute_probabilities(counts: Floats) -> Floats:
    """Return the class proportions of each bucket of `counts`. An empty one gets the prior."""
    totals = counts.sum(axis=1, keepdims=True)
    prior = counts.sum(axis=0)
    probabilities = np.empty(counts.shape)
    probabilities[:] = prior / prior.sum()
    return np.divide(counts, totals, out=probabilities, where=totals > 0)


def _score_values(values: Floats, thresholds: Floats | None, counts: Floats) -> Floats:
    """Return the class probabilities of `values`, which are categories if `thresholds` is None."""
    buckets = values if thresholds is None else thresholds.searchsorted(values)
    buckets = np.where(np.isnan(values), -1, buckets).astype(np.intp)
    return _compute_probabilities(counts).take(buckets, axis=0)


def _count_nonempty_buckets(counts: Floats) -> int:
    return int(np.count_nonzero(counts.any(axis=1)))


class OneRModel(matai.Model):
    """Class weights for each category or interval of one feature, then for a missing value."""

    stored_name = "OneRule"
    stored_field_names: ClassVar = {"feature_index": "attribute"}

    feature_index: int | None
    thresholds: Floats
    counts: Floats

    def infer(self, data: matai.Dataset) -> Floats:
        if self.feature_index is None:
            return np.repeat(_compute_probabilities(self.counts), len(data), axis=0)
        feature = data.features[self.feature_index]
        thresholds = None if feature.has_labels else self.thresholds
        return _score_values(data.column(feature.name), thresholds, self.counts)

    def size(self) -> int:
        return _count_nonempty_buckets(self.counts)

    def training_importances(self) -> dict[str, float]:
        return {
            name: float(index == self.feature_index) for index, name in enumerate(self.schema.names)
        }

    def describe(self) -> str:
        cases = ["always"]
        if self.feature_index is not None:
            feature = self.schema.features[self.feature_index]
            comparisons = [format_comparisons(feature, threshold) for threshold in self.thresholds]
            tests = [f"= {label}" for label in feature.labels]
            if not feature.has_labels:
                tests = [
                    *(pair[0] for pair in comparisons),
                    comparisons[-1][1] if comparisons else "is known",
                ]
            cases = [f"{feature.name} {test}" for test in (*tests, "is missing")]
        decisions = self.compute_decisions(_compute_probabilities(self.counts))
        lines = [
            f"{case}: {self.classes[decision]} ({counts[decision]:g} of {counts.sum():g})"
            for case, counts, decision in zip(cases, self.counts, decisions, strict=True)
            if counts.any()
        ]
        empty_buckets = np.flatnonzero(~self.counts.any(axis=1))
        if len(empty_buckets):
            default_class = self.classes[decisions[empty_buckets[0]]]
            lines += ["", f"Any other value, or a missing one not listed, means {default_class}."]
        return "\n".join(
            map(escape_control_characters, [f"One rule for {self.schema.target.name}", "", *lines])
        )

    def check(self, schema: Schema) -> None:
        require_array(self.thresholds, np.float64, (len(self.thresholds),), "thresholds")
        bucket_count = 1
        if self.feature_index is not None:
            require(
                self.feature_index in range(len(schema.features)), "the attribute is out of range"
            )
            feature = schema.features[self.feature_index]
            bucket_count += len(feature.labels) if feature.has_labels else len(self.thresholds) + 1
        require_array(self.counts, np.float64, (bucket_count, schema.output_count), "counts")
        require((self.counts >= 0).all(), "a count is negative")


class OneR(matai.Learner):
    """A rule on the single feature that has the highest training accuracy.

    Holte (1993). A missing value is a separate category. Weka's OneR returns probabilities of 0 and
    1, ignores weights, and may end an interval differently among equal values; this returns each
    branch's class proportions.
    """

    name = "one_r"
    readable = True
    is_baseline = True
    capabilities = matai.ANY_CLASSIFICATION

    min_bucket: float = matai.param(
        6.0, "The minimum weight of an interval's majority class.", gt=0
    )

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_one_r.buckets import BucketSearch

        if not data.features:
            counts = data.class_weights()[None]
            return OneRModel(feature_index=None, thresholds=np.empty(0), counts=counts)
        feature_index, thresholds, counts = BucketSearch(data, self.min_bucket).find_best_buckets()
        return OneRModel(feature_index=feature_index, thresholds=thresholds, counts=counts)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_one_r.buckets import BucketSearch

        data = batch.data
        if not data.features:
            return None
        search = BucketSearch(data, self.min_bucket)
        get_column = lru_cache(CACHED_COLUMN_COUNT)(data.column)
        scores = []
        model_sizes = []
        predict_seconds = 0.0
        for training_rows, test_rows in zip(batch.training_rows, batch.test_rows, strict=True):
            matai.stop_if_cancelled()
            feature_index, thresholds, counts = search.find_best_buckets(training_rows)
            model_sizes.append(_count_nonempty_buckets(counts))
            start_time = get_active_seconds()
            feature = data.features[feature_index]
            values = get_column(feature.name).take(test_rows)
            scores.append(_score_values(values, None if feature.has_labels else thresholds, counts))
            predict_seconds += get_active_seconds() - start_time
        return BatchResult(np.concatenate(scores), predict_seconds, model_sizes)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [OneR]
