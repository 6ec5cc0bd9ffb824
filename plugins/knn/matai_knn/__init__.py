"""k-nearest neighbours."""

from typing import Any, Literal

import numpy as np

import matai
from matai.helpers.arrays import SparseMatrix
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.preprocessing import RangeScaler
from matai_knn.models import DenseKnnModel, SparseKnnModel

__all__ = ["DenseKnnModel", "Knn", "SparseKnnModel"]

# Above this fraction of nonzero values, the dense search is faster.
MAX_SPARSE_DENSITY = 0.25
# A larger table gains nothing from a batch, and a single prediction can use several threads.
MAX_BATCH_VALUES = 1_000_000


class Knn(matai.Learner):
    """The vote, or the mean, of the k nearest training rows.

    Aha, Kibler and Albert (1991); `k=1` is Weka's IBk. The distance is Euclidean, with each numeric
    feature scaled by its range. Different categories are 1 apart, and a missing value has the
    largest possible difference. All rows tied with the k-th neighbour count. A new row's values
    extend the ranges for that row alone, whereas IBk keeps them for later test rows. A saved model
    contains the training rows.
    """

    name = "knn"
    default_for = ("experiments",)
    known_as = ("IBk k=1", "IB1 k=1", "KNeighborsClassifier", "KNeighborsRegressor")
    capabilities = matai.ANY_DATA

    k: int = matai.param(5, "The number of neighbours.", ge=1)
    weighting: Literal["none", "distance"] = matai.param(
        "none", "With distance, each neighbour is weighted by the inverse of its distance."
    )

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        matrix = SparseMatrix.from_scipy(data.sparse) if data.is_sparse else None
        if matrix and len(matrix.values) > MAX_SPARSE_DENSITY * len(data) * len(data.features):
            matrix = None
        scaler = RangeScaler.fit(matrix or data.X, data.schema.nominal_mask)
        fields: dict[str, Any] = {
            "targets": data.y.astype(np.float64),
            "weights": data.weights,
            "minimums": scaler.minimums,
            "half_ranges": scaler.half_ranges,
            "tolerances": scaler.tolerances,
            "k": self.k,
            "weights_by_distance": self.weighting == "distance",
        }
        if matrix is None:
            return DenseKnnModel(scaled_values=scaler.scale_dense(data.X), **fields)
        return SparseKnnModel(matrix=scaler.scale_sparse(matrix), **fields)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_knn.folds import score_batch

        data = batch.data
        if data.is_sparse or len(data) * len(data.features) > MAX_BATCH_VALUES:
            return None
        return score_batch(batch, self.k, self.weighting == "distance")


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Knn]
