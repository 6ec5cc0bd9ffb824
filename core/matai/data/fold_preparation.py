"""Preparing a dataset once for all of its folds."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from matai.base.arrays import Ints
from matai.base.errors import DataError
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.data.identifiers import has_identifier_values
from matai.data.positive_class import infer_positive_class
from matai.data.preparation import (
    drop_unseen_categories,
    list_identifier_candidates,
    prepare_training_data,
)


class PreparedFolds:
    """`data` is `source` after `prepare_training_data`, with the same rows.

    A fold may use it only if `is_valid_for` its training rows: that is, if preparing those rows
    alone would make the same choices. So the test rows decide nothing.
    """

    def __init__(self, source: Dataset, data: Dataset) -> None:
        self.data = data
        self._identifier_choices = []
        self._has_undeclared_categories = False
        self._class_counts = None
        if source._is_prepared:
            return
        for attribute in list_identifier_candidates(source):
            values = source.column(attribute.name)
            choice = has_identifier_values(attribute, values)
            self._identifier_choices.append((attribute, values, choice))
        self._has_undeclared_categories = any(
            attribute.undeclared_count for attribute in (*data.features, data.target)
        )
        if source._positive_class is None and len(data.classes) == 2:
            self._class_counts = np.bincount(data.y, minlength=2).tolist()

    @staticmethod
    def from_dataset(source: Dataset, accepts_text: bool) -> PreparedFolds | None:
        """Return `source` prepared, or None if each fold has its own weights, rows or classes."""
        if source.counts is not None or (source.weights != 1).any():
            return None
        with suppress(DataError):
            data = prepare_training_data(source, accepts_text)
            if len(data) == len(source) and data.classes == source.classes:
                return PreparedFolds(source, data)
        return None

    @cached_property
    def features(self) -> Dataset:
        """`data` in the form that a model's `infer` takes."""
        return align_to_schema(self.data, self.data.schema)

    def is_valid_for(self, rows: Ints) -> bool:
        """Return whether `data.take(rows)` equals those distinct rows prepared alone."""
        for attribute, values, choice in self._identifier_choices:
            if has_identifier_values(attribute, values[rows]) != choice:
                return False
        if self._has_undeclared_categories:
            view = self.data.take(rows)
            if drop_unseen_categories(view) is not view:
                return False
        return self._has_same_positive_class(rows)

    def _has_same_positive_class(self, rows: Ints) -> bool:
        if self._class_counts is None:
            return True
        first_count, second_count = self._class_counts
        data = self.data
        if len(data) - len(rows) < min(first_count, second_count, abs(first_count - second_count)):
            return True
        counts = np.bincount(data.y[rows], minlength=2).astype(np.float64)
        return infer_positive_class(data.classes, lambda: counts) == data.positive
