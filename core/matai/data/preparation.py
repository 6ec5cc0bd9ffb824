"""Default preprocessing before training. Each step uses only the rows that it receives."""

from dataclasses import replace

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, format_names, quote_text
from matai.base.text import format_count
from matai.columns.categories import remap_codes, sort_categories
from matai.columns.column import Column
from matai.columns.limits import check_expanded_size
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.data.dataset import Dataset
from matai.data.derivation import merge_table_columns
from matai.data.identifiers import has_identifier_values, is_identifier_candidate

SAMPLE_ROWS_PER_CATEGORY = 4
WEIGHT_PRECISION_BITS = 40
# Sums of squared errors stay finite below this.
MAX_TARGET_MAGNITUDE = 1e100


def prepare_training_data(data: Dataset, text: bool = False) -> Dataset:
    """Return `data` ready for training.

    Counts are expanded and weights normalized. Rows with no target or zero weight are dropped, as
    are identifiers, unseen categories and, unless `text` is true, free-text features.
    """
    data = expand_counts(drop_missing_targets(data))
    weighted_count = np.count_nonzero(data.weights != 1)
    if weighted_count and not data.weights.all():
        data = data.take(data.weights > 0)
    if not len(data):
        raise DataError(
            f"{data.name} has no row with a target and a weight above zero, "
            "so there is nothing to learn from."
        )
    if data.task == "regression" and (magnitude := np.abs(data.y).max()) > MAX_TARGET_MAGNITUDE:
        raise DataError(
            f"The target {quote_text(data.target.name)} of {data.name} has a value of magnitude "
            f"{magnitude:.3g}, and the limit is {MAX_TARGET_MAGNITUDE:g}. Rescale it, "
            "or declare that value as `missing` if it is a missing-value code.",
            setting="missing",
        )
    had_features = bool(data.features)
    if data.schema.has_text and not text:
        data = drop_text_features(data)
    if not data._is_prepared:
        data = drop_unseen_categories(drop_identifiers(resolve_positive_class(data)))
        data = data._replace(_is_prepared=True)
    if had_features:
        require_features(data)
    if weighted_count and not data._has_absolute_weights and (data.weights != 1).any():
        data = data.with_weights(normalize_weights(data.weights), relative=False)
    return data


def require_features(data: Dataset) -> None:
    """Raise `DataError` if `data` has no features."""
    if not data.features:
        other_names = [
            attribute.name for attribute in data.attributes if attribute.name != data.target.name
        ]
        hint = (
            f"It has only {format_names(other_names)}, left out as ignored, free text or "
            "identifiers. To learn from one, give it a type with `types`."
            if other_names
            else "Its only column is the target: check the `separator`."
        )
        raise DataError(
            f"{data.name} has no feature to learn from. {hint}",
            setting="types" if other_names else "separator",
        )


def drop_missing_targets(data: Dataset) -> Dataset:
    """Return the rows of `data` that have a target. An infinite target raises `DataError`."""
    if data._target and data._target.as_target()[1]:
        return data
    has_target = data.y >= 0 if data.task == "classification" else np.isfinite(data.y)
    if has_target.all():
        return data
    if np.isinf(data.y).any():
        raise DataError(
            f"The target {quote_text(data.target.name)} of {data.name} is infinite in row "
            f"{np.isinf(data.y).argmax() + 1}. Give a finite number, or leave it empty."
        )
    data._warn_once(f"{format_count(int((~has_target).sum()), 'row')} without a target left out.")
    return data.take(has_target)


def expand_counts(data: Dataset) -> Dataset:
    """Return `data` with each row repeated as many times as its count."""
    if data.counts is None:
        return data
    check_expanded_size(data.counts.sum(), len(data.attributes) - len(data._table.sparse_indices))
    row_indices = np.repeat(np.arange(len(data)), data.counts.astype(np.intp))
    expanded = data.take(row_indices, data.weights[row_indices] / data.counts[row_indices])
    return expanded._replace(counts=None).compact()


def normalize_weights(weights: Floats) -> Floats:
    """Return `weights` scaled so that the nonzero ones have a mean of 1.

    They are rounded, so the result does not depend on the original scale.
    """
    ratios = weights / weights.max()
    mantissas, exponents = np.frexp(ratios * (np.count_nonzero(ratios) / ratios.sum()))
    scaled: Floats = np.ldexp(
        np.rint(mantissas * 2**WEIGHT_PRECISION_BITS), exponents - WEIGHT_PRECISION_BITS
    )
    return scaled


def resolve_positive_class(data: Dataset) -> Dataset:
    """Return `data` with its positive class fixed, so that all inner folds use the same one."""
    if data._positive_class is not None or (code := data.positive) is None:
        return data
    return data.with_positive(data.classes[code])


def drop_text_features(data: Dataset) -> Dataset:
    """Return `data` without its free-text features, and warn once."""
    names = [feature.name for feature in data.features if feature.kind == "string"]
    data._warn_once(f"left out of learning as free text: {format_names(names)}.")
    return data.ignoring(names)


def drop_identifiers(data: Dataset) -> Dataset:
    """Return `data` without row identifiers. Raise `DataError` if the target is one."""
    names = [
        attribute.name
        for attribute in list_identifier_candidates(data)
        if has_identifier_values(attribute, data.column(attribute.name))
    ]
    if data.target.name in names:
        raise DataError(
            f"Nearly every row of {data.name} has its own value of the target "
            f"{quote_text(data.target.name)}. Name the column to predict with `target`."
        )
    if not names:
        return data
    data._warn_once(f"left out of learning as row identifiers: {format_names(names)}.")
    return data.ignoring(names)


def list_identifier_candidates(data: Dataset) -> list[Attribute]:
    """Return the features, and the target, whose values decide whether they are identifiers."""
    features = data._features.get_or_compute(_find_identifier_candidates)
    if len(data.classes) <= 2:
        return features
    target = replace(data.target, kind="nominal")
    return [target, *features] if is_identifier_candidate(target) else features


def _find_identifier_candidates(table: Table) -> list[Attribute]:
    return [attribute for attribute in table.attributes if is_identifier_candidate(attribute)]


def drop_unseen_categories(data: Dataset) -> Dataset:
    """Return `data` without the undeclared categories that occur only outside its rows."""
    column_indices, sample_rows = data._table.get_or_compute(_sample_category_rows)
    if not len(column_indices):
        return data
    is_in_view = np.zeros(data._table.row_count + 1, bool)
    is_in_view[data._row_indices] = True
    is_category_seen = is_in_view[sample_rows].any(axis=0)
    restricted_columns = []
    for index in np.unique(column_indices[~is_category_seen]):
        column = data._table.columns[index]
        if column is data._target or column.attribute.name in data._features.index_by_name:
            restricted = _restrict_categories(column, data._row_indices)
            if restricted is not None:
                restricted_columns.append(restricted)
    return merge_table_columns(data, restricted_columns) if restricted_columns else data


def _sample_category_rows(table: Table) -> tuple[Array, Array]:
    """Return each undeclared category's column index, and a sample of the rows that have it.

    The row index is `table.row_count` for a category with no rows. A fold nearly always includes a
    sampled row, which avoids a scan of the column.
    """
    column_indices = [np.empty(0, np.intp)]
    sample_rows = [np.empty((SAMPLE_ROWS_PER_CATEGORY, 0), np.intp)]
    for index, column in enumerate(table.columns):
        if undeclared_count := column.attribute.undeclared_count:
            category_count = len(column.attribute.labels)
            order = np.append(np.argsort(column.values, kind="stable"), table.row_count)
            edges = column.values[order[:-1]].searchsorted(
                np.arange(category_count - undeclared_count, category_count + 1)
            )
            offsets = (
                edges[:-1]
                + np.diff(edges)
                * np.arange(SAMPLE_ROWS_PER_CATEGORY)[:, None]
                // SAMPLE_ROWS_PER_CATEGORY
            )
            column_indices.append(np.full(undeclared_count, index))
            sample_rows.append(order[np.where(np.diff(edges) > 0, offsets, -1)])
    return np.concatenate(column_indices), np.concatenate(sample_rows, axis=1)


def _restrict_categories(column: Column, row_indices: Array) -> Column | None:
    attribute = column.attribute
    values = column.values[row_indices]
    declared_count = len(attribute.labels) - attribute.undeclared_count
    codes = np.unique(values[values >= declared_count])
    if len(codes) == attribute.undeclared_count:
        return None
    seen_categories = sort_categories(map(attribute.format_value, codes))
    restricted = replace(
        attribute,
        labels=(*attribute.labels[:declared_count], *seen_categories),
        undeclared_count=len(seen_categories),
    )
    new_codes = [restricted.category_codes.get(category, np.nan) for category in attribute.labels]
    return Column(restricted, remap_codes(column.values, new_codes))
