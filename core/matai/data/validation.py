"""Inner validation, for choices that a learner makes from its training rows.

Filters that ran before the learner are fitted again on each inner training set, so no validation
row is one that a filter generated or was fitted on.
"""

from collections.abc import Iterator

import numpy as np

from matai.base.arrays import Array, Floats
from matai.columns.table import Table
from matai.data.alignment import align_to_schema, mark_transformed
from matai.data.dataset import Dataset
from matai.data.folds import assign_folds
from matai.data.lineage import Lineage, get_row_ids


class InnerValidation:
    """Splits the training rows `data` into inner training and validation sets.

    `rows` are the rows to split: those of `data` before any filter. `refits_filters` is true if
    they differ from `data`, in which case each split can have its own columns.
    """

    def __init__(self, data: Dataset) -> None:
        self._stages: list[_FilterStage] = []
        self._cached_splits: dict[tuple[bytes, bytes], tuple[Dataset, Dataset]] = {}
        self.refits_filters = data._lineage is not None or _has_generated_rows(data)
        while data._lineage and _is_view_of(data, data._lineage.output):
            self._stages.insert(0, _FilterStage(data._lineage, data))
            data = data._lineage.source
        if data._lineage or _has_generated_rows(data):
            data = _drop_generated_rows(data)
        self.rows = self._unfiltered_rows = data
        for stage in self._stages:
            self.rows = stage.reweight(self.rows)

    @property
    def has_filters(self) -> bool:
        """Whether `split` fits any filter."""
        return bool(self._stages)

    def split(self, training: Dataset, validation: Dataset) -> tuple[Dataset, Dataset]:
        """Return two views of `rows` after the filters, which are fitted on `training` alone."""
        if not self._stages:
            return training, validation
        training = self._restore_weights(training)
        features = validation.without_target()
        for stage in self._stages:
            training, transform = stage.lineage.refit(training)
            training = stage.reweight(stage.select_features(training))
            features = stage.select_features(transform(features))
        features = align_to_schema(mark_transformed(features), training.schema)
        return training, _attach_target(features, validation)

    def split_with_cache(self, training: Dataset, validation: Dataset) -> tuple[Dataset, Dataset]:
        """Return `split`, cached so that several learners on the same folds fit filters once."""
        if not self._stages:
            return training, validation
        key = training._row_indices.tobytes(), validation._row_indices.tobytes()
        if key not in self._cached_splits:
            self._cached_splits[key] = self.split(training, validation)
        return self._cached_splits[key]

    def assign_folds(self, fold_count: int, seed: int) -> Array:
        """Return a stratified fold number for each of `rows`. A group stays in one fold."""
        return assign_folds(self.rows, fold_count, seed)

    def iter_folds(self, fold_indices: Array) -> Iterator[tuple[Dataset, Dataset]]:
        """Yield `split` for each fold in `fold_indices`, or nothing if there is only one."""
        if not fold_indices.any():
            return
        for fold in range(fold_indices.max() + 1):
            is_validation = fold_indices == fold
            yield self.split_with_cache(
                self.rows.take(~is_validation), self.rows.take(is_validation)
            )

    def _restore_weights(self, rows: Dataset) -> Dataset:
        """Return `rows` with the weights that the first filter saw."""
        if self.rows is self._unfiltered_rows:
            return rows
        unfiltered_ids = get_row_ids(self._unfiltered_rows)
        weights = np.bincount(unfiltered_ids + 1, self._unfiltered_rows.weights)[
            get_row_ids(rows) + 1
        ]
        return rows.with_weights(weights, relative=not self._unfiltered_rows._has_absolute_weights)


def iter_inner_folds(data: Dataset, folds: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield `folds` pairs of inner training and validation rows, or none if there is one row.

    Filters that produced `data` are refitted on each training set, so its columns can differ.
    """
    validation = InnerValidation(data)
    return validation.iter_folds(validation.assign_folds(folds, seed))


class _FilterStage:
    """One filter, and the selection and reweighting of its output that led to `view`."""

    def __init__(self, lineage: Lineage, view: Dataset) -> None:
        self.lineage = lineage
        output = lineage.output
        self._dropped_names = set(output.schema.names) - set(view.schema.names)
        self._is_reweighted = not (
            np.array_equal(view.weights, output.weights)
            and np.array_equal(get_row_ids(view), get_row_ids(output))
        )
        if self._is_reweighted:
            id_count = get_row_ids(lineage.source).max() + 1
            self._row_factors = _divide(
                _sum_weights_by_id(view, id_count), _sum_weights_by_id(output, id_count)
            )
            self._class_factors = _divide(_sum_class_weights(view), _sum_class_weights(output))

    def select_features(self, rows: Dataset) -> Dataset:
        if not self._dropped_names:
            return rows
        return rows.ignoring(self._dropped_names.intersection(rows.schema.names))

    def reweight(self, rows: Dataset) -> Dataset:
        """Scale each row's weight as `view` did. A row that the output lacks follows its class."""
        if not self._is_reweighted:
            return rows
        row_ids = get_row_ids(rows)
        is_valid_id = (row_ids >= 0) & (row_ids < len(self._row_factors))
        factors = np.where(is_valid_id, self._row_factors.take(row_ids, mode="clip"), np.nan)
        class_factors = self._class_factors[rows.y if rows.classes else 0]
        factors = np.where(np.isnan(factors), np.nan_to_num(class_factors, nan=1), factors)
        if not factors.any():
            return rows
        return rows.with_weights(rows.weights * factors, relative=False).take(factors > 0)


def _is_view_of(data: Dataset, output: Dataset) -> bool:
    """Return whether `data` has no column that was computed after `output`."""
    versions = {feature.name: feature.version for feature in output.features}
    return data.target == output.target and all(
        versions.get(feature.name) == feature.version for feature in data.features
    )


def _has_generated_rows(data: Dataset) -> bool:
    """Return whether a filter or a wrapper appended some of the rows with `with_rows`."""
    return data._row_ids is not None and bool((data._row_ids < 0).any())


def _drop_generated_rows(data: Dataset) -> Dataset:
    """Return each original row once. Columns that a wrapper computed cannot be computed again."""
    row_ids, first_indices = np.unique(get_row_ids(data), return_index=True)
    if row_ids[-1] < 0:
        return data._replace(_lineage=None)
    return data.take(np.sort(first_indices[row_ids >= 0]))._replace(_lineage=None)


def _sum_weights_by_id(data: Dataset, id_count: int) -> Floats:
    totals = np.bincount(get_row_ids(data) + 1, data.weights, id_count + 1)
    return totals[1 : id_count + 1].astype(np.float64)


def _sum_class_weights(data: Dataset) -> Floats:
    return data.class_weights() if data.classes else data.weights.sum(keepdims=True)


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """Return the ratios, with NaN where a denominator is zero."""
    return numerators / np.where(denominators > 0, denominators, np.nan)


def _attach_target(features: Dataset, labelled: Dataset) -> Dataset:
    """Return the rows of `features` with the target, groups and weights of `labelled`."""
    features = features.compact()
    target = labelled._get_column(labelled.target.name).take(labelled._row_indices)
    return features._replace(
        weights=labelled.weights,
        _table=Table([*features._features.columns, target]),
        _target=target,
        _group=labelled._group and labelled._group.take(labelled._row_indices),
        _lineage=None,
    )
