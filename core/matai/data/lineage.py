"""The record of the filter that produced a training set, from which inner folds refit it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from matai.base.arrays import Array
from matai.data.dataset import Dataset

# Fits a filter on training rows. Returns its output, and the function that transforms new rows.
type Refit = Callable[[Dataset], tuple[Dataset, Callable[[Dataset], Dataset]]]


@dataclass(frozen=True, eq=False)
class Lineage:
    """A filter turned `source` into `output`."""

    source: Dataset
    output: Dataset
    refit: Refit


def with_row_ids(data: Dataset) -> Dataset:
    """Return `data` with an id for each row, which the views derived from it keep."""
    if data._row_ids is not None:
        return data
    return data._replace(_row_ids=np.arange(len(data), dtype=np.int32))


def get_row_ids(data: Dataset) -> Array:
    """Return each row's id before any filter, or -1 for a generated row."""
    return np.full(len(data), -1, np.int32) if data._row_ids is None else data._row_ids


def with_lineage(output: Dataset, source: Dataset, refit: Refit) -> Dataset:
    """Return `output`, marked as made from `source`, which has row ids."""
    return output._replace(_row_ids=get_row_ids(output), _lineage=Lineage(source, output, refit))
