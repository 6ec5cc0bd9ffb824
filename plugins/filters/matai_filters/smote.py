"""Synthetic minority oversampling."""

from typing import Any

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array

MAX_NEW_ROWS = 10_000_000
MAX_NEW_DENSE_VALUES = 100_000_000
MAX_NEW_SPARSE_VALUES = 25_000_000
# New rows are computed in batches of about this many values.
BATCH_VALUES = 1 << 20


class Smote(matai.Filter):
    """Oversamples the smaller classes, by interpolating between nearest neighbours in a class.

    Chawla, Bowyer, Hall and Kegelmeyer (2002). Distances scale each numeric feature by its range. A
    new row's categories are the modes of its source row and that row's neighbours, and it has the
    source row's missing values, weight and group. Neighbours come only from that group, and a row
    that has none is copied. It refuses to add over 10 million rows, or 100 million values (25
    million nonzero values to a sparse table).
    """

    name = "smote"
    capabilities = matai.ANY_CLASSIFICATION

    k: int = matai.param(5, "The number of neighbours that a row may be paired with.", ge=1, le=30)
    ratio: float = matai.param(
        1.0, "Each class's target weight, as a fraction of the largest class's.", gt=0, le=1
    )

    def resample(self, data: matai.Dataset, seed: int) -> matai.Dataset:
        from matai.helpers.neighbours import NeighbourIndex

        generator = np.random.default_rng(seed)
        new_row_counts = self._count_new_rows(data)
        minority_classes = np.flatnonzero(new_row_counts > 0)
        if not len(minority_classes):
            return data
        # A stratum is one class within one group. Sorting makes each a contiguous range of rows.
        strata = data.y.astype(np.int64) * len(data) + (0 if data.groups is None else data.groups)
        order = np.flatnonzero(new_row_counts[data.y] > 0)
        order = order[np.argsort(strata[order], kind="stable")]
        minority = data.take(order)
        strata = strata[order]
        _check_size(minority, sum(new_row_counts[minority_classes].tolist()))

        # Every row is used once before any is used again.
        class_origins = []
        for code in minority_classes:
            shuffled = generator.permutation(np.flatnonzero(minority.y == code))
            class_origins.append(np.resize(shuffled, int(new_row_counts[code])))
        origins = np.concatenate(class_origins)
        sources, source_indices = np.unique(origins, return_inverse=True)

        starts = strata.searchsorted(strata[sources], "left")
        ends = strata.searchsorted(strata[sources], "right")
        neighbours = NeighbourIndex(minority, squared=True).find_neighbours(
            sources, starts, ends, self.k
        )
        neighbour_counts = np.maximum((neighbours >= 0).sum(axis=1), 1)
        neighbours = np.where(neighbours < 0, sources[:, None], neighbours)
        partners = neighbours[source_indices, generator.integers(neighbour_counts[source_indices])]
        fractions = generator.random(len(origins))

        voters = np.vstack([sources, neighbours.T])
        synthesize = _synthesize_sparse if data.is_sparse else _synthesize_dense
        new_rows = synthesize(minority, voters, source_indices, partners, fractions)
        return data.with_rows(new_rows, minority.y[origins], like=order[origins])

    def _count_new_rows(self, data: matai.Dataset) -> Floats:
        """Return, by class, the number of rows that it lacks. This may be negative or infinite."""
        class_weights = data.class_weights()
        row_counts = np.bincount(data.y, minlength=len(class_weights))
        with np.errstate(over="ignore"):
            factors = self.ratio * class_weights.max() / np.where(class_weights, class_weights, 1)
            return np.asarray(np.rint(row_counts * (factors - 1)))


def _check_size(minority: matai.Dataset, new_row_count: float) -> None:
    if minority.is_sparse:
        # A new row has the nonzero values of two rows.
        values_per_row = 2 * minority.sparse.nnz / len(minority)
        max_values = MAX_NEW_SPARSE_VALUES
    else:
        values_per_row = len(minority.features)
        max_values = MAX_NEW_DENSE_VALUES
    max_rows = min(MAX_NEW_ROWS, int(max_values / max(values_per_row, 1)))
    if new_row_count > max_rows:
        raise matai.DataError(
            f"The filter smote would add {new_row_count:,.10g} rows to balance the classes' total "
            f"weights, which exceeds its limit of {max_rows:,} for rows of this width. "
            "Lower its ratio, or use the balance filter, which only reweights rows."
        )


def _synthesize_dense(
    rows: matai.Dataset, voters: Array, source_indices: Array, partners: Array, fractions: Floats
) -> Floats:
    """Return the new rows. `voters[0]` are the source rows, and `voters[1:]` their neighbours.

    New row i lies `fractions[i]` of the way from source `source_indices[i]` to row `partners[i]`.
    """
    values = rows.X.T
    is_nominal = rows.schema.nominal_mask
    origins = voters[0, source_indices]
    result = np.empty((len(values), len(origins)))
    batch_size = 1 + BATCH_VALUES // len(origins)
    for features in _split_features(~is_nominal, batch_size):
        starts = values[features].take(origins, axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            steps = (values[features].take(partners, axis=1) - starts) * fractions
        steps[~np.isfinite(steps)] = 0
        result[features] = starts + steps
    for features in _split_features(is_nominal, batch_size):
        result[features] = _compute_modes(values[features], voters).take(source_indices, axis=1)
    return result.T


def _synthesize_sparse(
    rows: matai.Dataset, voters: Array, source_indices: Array, partners: Array, fractions: Floats
) -> Any:
    """Like `_synthesize_dense`, as a sparse matrix."""
    from scipy.sparse import csc_array, hstack

    matrix = rows.sparse.tocsc()
    is_nominal = rows.schema.nominal_mask
    numeric_matrix = matrix[:, np.flatnonzero(~is_nominal)].tocsr()
    starts = numeric_matrix[voters[0, source_indices]]
    steps = numeric_matrix[partners] - starts
    with np.errstate(invalid="ignore"):
        steps.data *= fractions.repeat(np.diff(steps.indptr))
    steps.data[~np.isfinite(steps.data)] = 0
    blocks = [(starts + steps).tocsc()]
    for features in _split_features(is_nominal, 1 + BATCH_VALUES // (voters.size + len(rows))):
        modes = _compute_modes(matrix[:, features].T.toarray(), voters)
        blocks.append(csc_array(modes.T, dtype=np.float64)[source_indices])
    # The numeric columns come first in `blocks`. This restores the features' order.
    feature_order = np.argsort(np.argsort(is_nominal, kind="stable"), kind="stable")
    return hstack(blocks, "csc")[:, feature_order]


def _split_features(mask: Array, batch_size: int) -> list[Array]:
    indices = np.flatnonzero(mask)
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]


def _compute_modes(codes: Floats, voters: Array) -> Array:
    """Return the mode of `codes[feature]` over each column of `voters`, by feature and source.

    The first voter wins a tie, and if its value is missing, so is the result.
    """
    voter_codes = codes.astype(np.float32).take(voters, axis=1).swapaxes(0, 1)
    votes = (voter_codes[:, None] == voter_codes).sum(axis=1, dtype=np.int8)
    winners = voter_codes[0].copy()
    max_votes = np.where(votes[0], votes[0], np.int8(127))
    for candidates, count in zip(voter_codes[1:], votes[1:], strict=True):
        np.copyto(winners, candidates, where=count > max_votes)
        max_votes = np.maximum(max_votes, count)
    return np.asarray(winners)
