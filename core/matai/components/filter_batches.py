"""Fitting a batch of folds behind a filter, without building a model for each fold."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from matai.base.cancel import stop_if_cancelled
from matai.base.timing import get_active_seconds
from matai.components.filter import Filter, Transform
from matai.components.fold_batch import BatchResult, FoldBatch
from matai.data.dataset import Dataset

if TYPE_CHECKING:
    from matai.components.learner import Learner


class BatchFilter(Filter):
    """A filter whose transform can be applied to a fold's training and test rows at once.

    Its `train` must ignore the seed, and it must not resample or cross-fit. Its transform must
    compute each row from that row alone, and leave at least one feature. A class qualifies only if
    it defines `make_transform_key` itself.
    """

    def make_transform_key(self, transform: Any) -> Hashable:
        """Return a key that two results of `train` share only if they are equivalent."""
        raise NotImplementedError


def supports_filtered_batches(learner: Learner, data: Dataset) -> bool:
    """Return whether `fit_and_score_filtered_batch` gives the results of `learner` on `data`.

    A learner with inner folds must refit the filter on them, so its own class has to declare
    `has_inner_folds = False`.
    """
    filters = learner.select_filters(data)
    return (
        len(filters) == 1
        and isinstance(filters[0], BatchFilter)
        and "make_transform_key" in vars(type(filters[0]))
        and "fit_and_score_batch" in vars(type(learner))
        and not vars(type(learner)).get("has_inner_folds", True)
        and learner.effective_capabilities().supports_all_features
        and not (data.is_sparse or data.schema.has_text or filters[0].select_adapters(data))
    )


def _group_folds(
    component: BatchFilter, batch: FoldBatch
) -> list[tuple[Transform | None, list[int]]]:
    """Fit `component` to each fold, and return each distinct transform with its folds' indices."""
    groups: dict[Hashable, tuple[Transform | None, list[int]]] = {}
    for fold_index, (rows, seed) in enumerate(zip(batch.training_rows, batch.seeds, strict=True)):
        stop_if_cancelled()
        transform = component.train(batch.data.take(rows.astype(np.intp)), seed)
        key = None if transform is None else component.make_transform_key(transform)
        groups.setdefault(key, (transform, []))[1].append(fold_index)
    return list(groups.values())


def fit_and_score_filtered_batch(learner: Learner, batch: FoldBatch) -> BatchResult | None:
    """Return the result of `learner`, with its filter, on `batch`, or None if it declines.

    The filter is fitted to each fold's training rows. Folds with equal transforms form one batch.
    """
    (component,) = learner.select_filters(batch.data)
    assert isinstance(component, BatchFilter)
    spans = list(pairwise(batch.packed_test_rows.offsets.tolist()))
    scores = np.empty((spans[-1][1], batch.data.schema.output_count))
    model_sizes: dict[int, int] = {}
    details: dict[int, dict[str, Any]] = {}
    predict_seconds = 0.0
    for transform, fold_indices in _group_folds(component, batch):
        start_seconds = get_active_seconds()
        data = transform.apply(batch.data) if transform else batch.data
        test_fraction = len(batch.test_rows[fold_indices[0]]) / len(data)
        predict_seconds += test_fraction * (get_active_seconds() - start_seconds)
        result = learner.fit_and_score_batch(
            FoldBatch(
                data,
                [batch.training_rows[index] for index in fold_indices],
                [batch.test_rows[index] for index in fold_indices],
                [batch.seeds[index] for index in fold_indices],
            )
        )
        if result is None or result.model_sizes is None:
            return None
        predict_seconds += result.predict_seconds
        model_sizes.update(zip(fold_indices, result.model_sizes, strict=True))
        offset = 0
        for group_index, fold_index in enumerate(fold_indices):
            start, end = spans[fold_index]
            scores[start:end] = result.scores[offset : offset + end - start]
            offset += end - start
            details[fold_index] = (transform.details() if transform else {}) | (
                result.details[group_index] if result.details else {}
            )
    return BatchResult(
        scores,
        predict_seconds,
        [model_sizes[index] for index in range(len(batch))],
        [details[index] for index in range(len(batch))],
    )
