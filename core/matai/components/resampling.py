"""Replacing row weights by repeated rows, for a learner that does not accept weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from matai.base.seeds import derive_seed
from matai.data.dataset import Dataset
from matai.data.lineage import with_lineage, with_row_ids

MAX_MEAN_ROW_COPIES = 20


def resample_by_weight(data: Dataset, seed: int) -> Dataset:
    """Return unweighted rows for `data`: repeated if its weights are small integers, or drawn.

    The result has a lineage, as a filter's does, so that inner folds keep a row's copies together.
    """
    weights = data.weights
    if (weights == np.floor(weights)).all() and weights.mean() <= MAX_MEAN_ROW_COPIES:
        row_indices = np.repeat(np.arange(len(data)), weights.astype(np.intp))
    elif (weights == weights[0]).all():
        row_indices = np.arange(len(data))
    else:
        generator = np.random.default_rng(derive_seed(seed, "resample"))
        row_indices = np.sort(generator.choice(len(data), len(data), p=weights / weights.sum()))
    source = with_row_ids(data)
    output = source.take(row_indices, np.ones(len(row_indices)))
    return with_lineage(output, source, partial(_refit, seed))


def _refit(seed: int, data: Dataset) -> tuple[Dataset, Callable[[Dataset], Dataset]]:
    return resample_by_weight(data, seed), lambda rows: rows
