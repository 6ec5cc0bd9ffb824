"""Splitters defined by the data: groups, time order or predefined folds."""

from typing import ClassVar

import numpy as np

import matai
from matai import Floats
from matai.helpers.formatting import quote_text
from matai.helpers.resampling import assign_folds, require_no_missing
from matai_splitters.random import FOLDS_HELP, REPEATS_HELP, Splits, iter_fold_splits
from matai_splitters.time_order import ROW_ORDER, infer_time_column


def _get_complete_column(data: matai.Dataset, name: str | int) -> Floats:
    values = data.column(name)
    require_no_missing(data.get_attribute(name), values, data.name)
    return values


class GroupCv(matai.Splitter):
    """Stratified cross-validation that sets the dataset's `group`."""

    name = "group_cv"
    example: ClassVar = {"group": "group"}
    untestable = None

    group: str | int = matai.param(matai.REQUIRED, "The column of groups. Learners do not see it.")
    folds: int = matai.param(10, FOLDS_HELP, ge=2)
    repeats: int = matai.param(1, REPEATS_HELP, ge=1)

    def prepare(self, data: matai.Dataset) -> matai.Dataset:
        return data.with_group(self.group)

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        return iter_fold_splits(assign_folds(data, self.folds, seed))


class TimeSeries(matai.Splitter):
    """Train on the past and test on the next period.

    Rows with the same `time` always stay together. Without `time`, the row order is used, or a date
    column that is in descending order. Rows that a time column shows to be in any other order are
    refused.
    """

    name = "time_series"
    untestable = "time-series folds are ordered and of unequal size, not random resamples"

    time: str | int | None = matai.param(None, "The column of times, or `rows` for the row order.")
    folds: int = matai.param(5, "The number of test periods.", ge=1)
    gap: int = matai.param(0, "The number of time steps excluded before each test period.", ge=0)

    def get_warnings(self, data: matai.Dataset) -> list[str]:
        if self.time is not None:
            return []
        time_column = infer_time_column(data)
        if time_column is None:
            return []
        return [
            f"the rows are in descending order of {quote_text(time_column)}, so time_series "
            "uses that column as `time`."
        ]

    def _get_time_column(self, data: matai.Dataset) -> str | int | None:
        """Return the column that orders the rows, or None for the row order."""
        if self.time is None:
            return infer_time_column(data)
        column_names = {attribute.name for attribute in data.attributes}
        if self.time == ROW_ORDER and ROW_ORDER not in column_names:
            return None
        return self.time

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        time_indices = np.arange(len(data))
        time_column = self._get_time_column(data)
        if time_column is not None:
            if data.get_attribute(time_column).has_labels:
                raise matai.DataError(
                    f"Column {quote_text(time_column)} of {data.name} holds text, so it "
                    "has no time order. Convert it to a date or a number with `types`."
                )
            time_indices = np.unique(_get_complete_column(data, time_column), return_inverse=True)[
                1
            ]
        time_count = int(time_indices.max()) + 1
        period_length = max(1, time_count // (self.folds + 1))
        for start in range(
            max(1, time_count - self.folds * period_length), time_count, period_length
        ):
            is_test = (time_indices >= start) & (time_indices < start + period_length)
            yield time_indices < start - self.gap, is_test


class FoldColumn(matai.Splitter):
    """Predefined folds, read from a column."""

    name = "fold_column"
    example: ClassVar = {"column": "group"}
    untestable = None

    column: str | int = matai.param(matai.REQUIRED, "The column of folds. Learners do not see it.")

    def prepare(self, data: matai.Dataset) -> matai.Dataset:
        return data.ignoring([self.column])

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        return iter_fold_splits(_get_complete_column(data, self.column))


class TestFile(matai.Splitter):
    """Test on the file that a dataset names with `test`."""

    name = "test_file"
    default_for = ("test files",)
    untestable = "one test set gives one score, with no variance to test"

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        if data.test_file_mask is None:
            raise matai.DataError(
                f"{data.name} has no test file. Write it as {{path: train.arff, test: test.arff}}."
            )
        yield None, data.test_file_mask
