"""Detecting leakage and other causes of optimistic scores that only the user can confirm."""

import re
from itertools import batched, compress

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import format_names, quote_text
from matai.base.text import format_count
from matai.columns.column import SparseColumn
from matai.columns.schema import Attribute
from matai.data.dataset import Dataset
from matai.data.roles import DUPLICATES_GROUP, factorize_rows

MIN_LEAKAGE_ROWS = 20
FEATURE_BLOCK_SIZE = 64
MAX_SAMPLE_ROWS = 2_000
# A feature is suspected of leakage if it leaves less of the target's variance unexplained.
MAX_UNEXPLAINED_FRACTION = 0.05

_TIME_NAME = re.compile(r"(.*[ _.-])?(time(stamp)?|date|year|epoch)([ _.-].*)?", re.IGNORECASE)


def audit_dataset(data: Dataset) -> list[str]:
    """Return warning messages about `data`, in which every row must have a target."""
    messages = []
    if leaking_names := _find_leaking_features(data):
        messages.append(
            f"{format_names(leaking_names, 4)} alone nearly gives the target. If it is not known "
            "until the outcome is, leave it out with `ignore`."
        )
    if duplicate_count := _count_duplicate_rows(data):
        messages.append(
            f"{format_count(duplicate_count, 'row')} of {len(data):,} repeat an earlier row "
            "exactly. If they are copies, not cases that agree, keep them in one fold with "
            f"`group: {DUPLICATES_GROUP}`."
        )
    if date_names := [feature.name for feature in data.features if feature.kind == "date"]:
        messages.append(
            f"Dates are used as they stand ({format_names(date_names, 4)}), so later ones lie "
            "outside the training range. Use ages or seasons, or `ignore` them."
        )
    time_attributes = (
        attribute for attribute in data.attributes if _is_in_time_order(data, attribute)
    )
    if time_attribute := next(time_attributes, None):
        messages.append(
            f"The rows are in order of {quote_text(time_attribute.name)}. Random folds train on "
            "the future: if the model is to forecast, use the splitter time_series, with that "
            "column as `time`."
        )
    return messages


def _find_leaking_features(data: Dataset) -> list[str]:
    if len(data) < MIN_LEAKAGE_ROWS:
        return []
    sample = data.take(np.random.default_rng(0).permutation(len(data))[:MAX_SAMPLE_ROWS])
    targets = sample.y if sample.classes else np.unique(sample.y, return_inverse=True)[1]
    fractions = np.bincount(targets) / len(targets)
    dense_columns = [
        column for column in sample._features.columns if not isinstance(column, SparseColumn)
    ]
    baseline_error = 1 - (fractions**2).sum() if sample.classes else 2 * targets.var()
    leaking_names: list[str] = []
    for columns in batched(dense_columns, FEATURE_BLOCK_SIZE, strict=False):
        values = np.array([column.values.take(sample._row_indices) for column in columns])
        is_nominal = np.array([column.attribute.has_labels for column in columns])
        errors = _compute_neighbor_errors(values, is_nominal, targets, bool(sample.classes))
        is_leaking = errors < MAX_UNEXPLAINED_FRACTION * baseline_error
        leaking_names += (column.attribute.name for column in compress(columns, is_leaking))
    return leaking_names


def _compute_neighbor_errors(
    values: Floats, is_nominal: Array, targets: Array, is_classification: bool
) -> Floats:
    """Return, by feature, the mean error between the `targets` of rows with adjacent `values`.

    `values` has a row for each feature. Different categories are not adjacent.
    """
    values[np.isnan(values)] = np.inf
    differences = np.diff(targets.take(np.argsort(values, kind="stable")))
    values.sort()
    is_tied = values[:, 1:] == values[:, :-1]
    is_pair = is_tied | ~is_nominal[:, None]
    differences *= is_pair
    if is_classification:
        is_error = differences != 0
        # Even a perfectly separating numeric feature has a boundary between consecutive classes.
        boundary_counts = np.minimum(
            np.count_nonzero(np.bincount(targets)) - 1, (is_error & ~is_tied).sum(axis=1)
        )
        errors = is_error.sum(axis=1) - boundary_counts
    else:
        errors = (differences**2.0).sum(axis=1)
    pair_counts = is_pair.sum(axis=1)
    return np.where(2 * pair_counts < len(targets), np.inf, errors / np.maximum(pair_counts, 1))


def _count_duplicate_rows(data: Dataset) -> int:
    if not data.features or not len(data):
        return 0
    rows = data.compact()
    row_codes = factorize_rows([*rows._features.columns, rows._get_column(rows.target.name)])
    distinct_count = int(row_codes.max()) + 1
    if rows.groups is None:
        return len(rows) - distinct_count
    # Duplicates within a group are already in the same fold.
    return len(np.unique(row_codes * len(rows) + rows.groups)) - distinct_count


def _is_in_time_order(data: Dataset, attribute: Attribute) -> bool:
    has_time_name = attribute.kind == "numeric" and _TIME_NAME.fullmatch(attribute.name)
    if not (attribute.kind == "date" or has_time_name) or attribute == data.target:
        return False
    values = data.column(attribute.name)
    differences = np.diff(values[np.isfinite(values)])
    increase_count = np.count_nonzero(differences > 0)
    decrease_count = np.count_nonzero(differences < 0)
    majority_count = max(increase_count, decrease_count)
    minority_count = min(increase_count, decrease_count)
    return bool(majority_count >= 5 and minority_count <= 0.02 * majority_count)
