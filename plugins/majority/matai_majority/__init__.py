"""The baseline that ignores every feature."""

from itertools import pairwise

import numpy as np

import matai
from matai import Floats
from matai.helpers.batches import BatchResult, FoldBatch, PackedRows, get_active_seconds
from matai.helpers.formatting import escape_control_characters


class MajorityModel(matai.Model):
    stored_name = "MajorityModel"

    prior: Floats

    def infer(self, data: matai.Dataset) -> Floats:
        return np.tile(self.prior, (len(data), 1))

    def size(self) -> int:
        return 1

    def describe(self) -> str:
        prefix = f"Always predict {self.schema.target.name} = "
        if not self.classes:
            return escape_control_characters(f"{prefix}{self.prior[0]:.10g}, the mean")
        decision = int(self.decide(self.prior[None])[0])
        return escape_control_characters(
            f"{prefix}{self.classes[decision]} ({self.prior[decision]:.1%} of training rows)"
        )


class Majority(matai.Learner):
    """The most frequent class, or the mean.

    A useful learner outperforms this baseline. Weka's ZeroR adds one to each class count; the
    probabilities here are the unsmoothed class proportions.
    """

    name = "majority"
    known_as = ("ZeroR",)
    is_baseline = True
    capabilities = matai.ANY_DATA

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        return MajorityModel(prior=data.prior())

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult:
        priors = compute_priors(batch.data, batch.packed_training_rows)
        start_seconds = get_active_seconds()
        scores = priors.repeat(np.diff(batch.packed_test_rows.offsets), axis=0)
        return BatchResult(scores, get_active_seconds() - start_seconds, [1] * len(batch))


def compute_priors(data: matai.Dataset, rows: PackedRows) -> Floats:
    """Return `prior()` for each fold's `rows` of `data`, whose weights are all 1."""
    targets = data.y.take(rows.indices)
    by_fold = [targets[start:end] for start, end in pairwise(rows.offsets.tolist())]
    if data.classes:
        totals = np.array([np.bincount(y, minlength=len(data.classes)) for y in by_fold])
    else:
        totals = np.array([[np.add.reduce(y)] for y in by_fold])
    return np.asarray(totals / np.diff(rows.offsets)[:, None])


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Majority]
