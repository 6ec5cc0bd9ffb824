"""Fitted models, which store the scaled training rows."""

from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.arrays import SparseMatrix
from matai.helpers.formatting import escape_control_characters, format_count
from matai.helpers.models import normalize_importances, require_array
from matai.helpers.preprocessing import RangeScaler

# Sparse queries of a dense model are converted in batches of about this many values.
BATCH_VALUES = 1 << 22
# A sparse model's queries are split into tasks that read at most about this many values.
SPARSE_TASK_VALUES = 200_000_000


class _KnnModel(matai.Model):
    stored_name = "_Neighbours"
    stored_field_names: ClassVar = {
        "minimums": "low",
        "half_ranges": "half",
        "weights_by_distance": "by_distance",
    }

    targets: Floats
    weights: Floats
    # These two and `tolerances` are the fields of a `RangeScaler`.
    minimums: Floats
    half_ranges: Floats
    k: int
    weights_by_distance: bool
    tolerances: Floats | None = None

    def _get_scaler(self) -> RangeScaler:
        return RangeScaler(self.minimums, self.half_ranges, self.tolerances)

    def _allocate_votes(self, query_count: int) -> Any:
        from matai_knn.voting import BUCKETS_PER_QUERY, Votes

        return Votes(
            targets=self.targets,
            weights=self.weights,
            total_weight=self.weights.sum(),
            class_count=len(self.classes),
            feature_count=len(self.minimums),
            weights_by_distance=self.weights_by_distance,
            scores=np.empty((query_count, len(self.classes) or 1)),
            distinct_indices=np.empty(query_count, np.int32),
            buckets=np.empty(BUCKETS_PER_QUERY * query_count, np.int32),
        )

    def size(self) -> int:
        return len(self.targets)

    def training_importances(self) -> dict[str, float]:
        return normalize_importances(self.schema.names, np.ones(len(self.minimums)))

    def describe(self) -> str:
        weighting = "by inverse distance" if self.weights_by_distance else "equally"
        rows = format_count(self.size(), "training row")
        return escape_control_characters(
            f"knn for {self.schema.target.name}: the nearest {self.k:,} of {rows} count "
            f"{weighting}. The model holds those rows."
        )

    def check(self, schema: Schema) -> None:
        row_count = len(self.targets)
        feature_count = len(schema.features)
        for name, length in (
            ("targets", row_count),
            ("weights", row_count),
            ("minimums", feature_count),
            ("half_ranges", feature_count),
        ):
            require_array(getattr(self, name), np.float64, (length,), name)
        if self.tolerances is not None:
            require_array(self.tolerances, np.float64, (feature_count,), "tolerances")
        if schema.classes:
            is_valid = np.isin(self.targets, range(schema.output_count))
            require(is_valid.all(), "a class is out of range")
        require(row_count > 0, "there are no training rows")
        require(type(self.k) is int and self.k > 0, "k is not a positive integer")


class DenseKnnModel(_KnnModel):
    """The training rows, with numeric features scaled to [0, 1]."""

    stored_name = "Examples"
    stored_field_names: ClassVar = {"scaled_values": "cells"}

    scaled_values: Floats

    @cached_property
    def _index(self) -> Any:
        from matai.helpers.neighbours import build_dense_index

        return build_dense_index(self.scaled_values, self.schema.nominal_mask)

    def infer(self, data: matai.Dataset) -> Floats:
        from matai.helpers.neighbours import search_in_parallel
        from matai_knn.voting import score_dense_queries

        batch_size = 1 + BATCH_VALUES // (len(self.minimums) + 1)
        if data.is_sparse and len(data) > batch_size:
            batches = np.split(np.arange(len(data)), range(batch_size, len(data), batch_size))
            return np.concatenate([self.infer(data.take(rows)) for rows in batches])
        votes = self._allocate_votes(len(data))
        queries = self._get_scaler().scale_dense(data.X)
        k = min(self.k, self.size())
        search_in_parallel(partial(score_dense_queries, votes), self._index, queries, k)
        return np.asarray(votes.scores)

    def check(self, schema: Schema) -> None:
        super().check(schema)
        expected_shape = self.size(), len(schema.features)
        require_array(self.scaled_values, np.float64, expected_shape, "scaled_values")


class SparseKnnModel(_KnnModel):
    """The training rows' nonzero values, scaled as in `DenseKnnModel`."""

    stored_name = "SparseExamples"

    matrix: SparseMatrix

    @cached_property
    def _index(self) -> Any:
        from matai.helpers.neighbours import build_sparse_index

        zeros = self._get_scaler().scale_zeros()
        return build_sparse_index(self.matrix, zeros, self.schema.nominal_mask)

    def infer(self, data: matai.Dataset) -> Floats:
        from matai.helpers.neighbours import allocate_sparse_search
        from matai_knn.voting import score_sparse_queries

        index = self._index
        votes = self._allocate_votes(len(data))
        queries = self._get_scaler().scale_sparse(SparseMatrix.from_scipy(data.sparse))
        batch_size = 1 + SPARSE_TASK_VALUES // (len(self.matrix.values) + self.size())

        def score_queries(start: int) -> None:
            matai.stop_if_cancelled()
            search = allocate_sparse_search(index, queries, min(self.k, self.size()))
            score_sparse_queries(votes, search, start, min(start + batch_size, len(data)))

        matai.side_by_side(score_queries, range(0, len(data), batch_size))
        return np.asarray(votes.scores)

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(isinstance(self.matrix, SparseMatrix), "matrix is missing")
        expected_shape = self.size(), len(schema.features)
        require(self.matrix.shape == expected_shape, "matrix has the wrong shape")
