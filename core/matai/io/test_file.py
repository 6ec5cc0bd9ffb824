"""Appending the rows of a test file to its training dataset."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, format_names, quote_text
from matai.base.files import FilePath
from matai.base.user_warnings import log_warning
from matai.columns.categories import remap_codes
from matai.columns.column import Column, SparseColumn
from matai.columns.conversion import encode_column
from matai.columns.schema import Attribute, Schema, find_required_columns
from matai.columns.sparse import build_columns_from_sparse, to_csc_matrix
from matai.columns.table import Table
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data, resolve_positive_class
from matai.data.roles import TEST_FILE_INDICATOR, Roles, factorize_rows, parse_weight_column
from matai.io.options import ExpectedColumns, ReadOptions
from matai.io.reading import attach_path_to_errors, read_contents

MIN_ABSENT_CLASS_FRACTION = 0.1


def select_training_rows(data: Dataset) -> Dataset:
    """Return the rows of `data` that are not from a test file."""
    return data if data.test_file_mask is None else data.take(~data.test_file_mask)


def is_test_copy_of_training(data: Dataset) -> bool:
    """Return whether the test rows of `data` repeat its training rows, beyond chance."""
    if (test_mask := data.test_file_mask) is None:
        return False
    rows = data.compact()
    row_codes = factorize_rows([*rows._features.columns, rows._get_column(rows.target.name)])
    training_codes = np.sort(row_codes[~test_mask])
    test_codes = np.sort(row_codes[test_mask])
    is_mostly_distinct = 2 * len(np.unique(training_codes)) > len(training_codes)
    return np.array_equal(training_codes, test_codes) or (
        is_mostly_distinct and bool(np.isin(test_codes, training_codes).all())
    )


def with_test_rows(
    training: Dataset, path: FilePath, options: ReadOptions, roles: Roles, text: bool
) -> Dataset:
    """Return `training` followed by the rows of the test file `path`, read with `options`.

    `roles` name its weight, count and target columns. Free-text features are kept if `text` is
    true. A class that only the test file has is appended as an undeclared category.
    """
    name = Path(path).name
    target = training.target
    # The test file needs only the features used in training, so it may omit identifiers.
    features = [
        training.get_attribute(attribute.name)
        for attribute in prepare_training_data(training, text).features
    ]
    weight_attributes = {
        role: training.get_attribute(column)
        for role, column in (("count", roles.count), ("weight", roles.weight))
        if column is not None
    }
    group_attributes = (
        [training.group] if training.group in training.attributes and training.group else []
    )
    is_positional_target = (
        str(roles.target).removeprefix("-").isdecimal() and str(roles.target) != target.name
    )
    expected = ExpectedColumns(
        [*features, target, *weight_attributes.values(), *group_attributes],
        target,
        int(str(roles.target)) if is_positional_target else None,
    )
    with attach_path_to_errors(path):
        table, _, weights = read_contents(path, replace(options, expected_columns=expected))
        find_required_columns(
            table.names, [*features, target, *weight_attributes.values()], "the test file"
        )
        test_data = align_to_schema(
            Dataset.from_features(table, target, name), Schema(tuple(features), target)
        )
        extended_target = _with_test_classes(training, table[target.name])
        test_targets = encode_column(table[target.name], extended_target).values
        values_by_role = {
            role: parse_weight_column(table[attribute.name], role)
            for role, attribute in weight_attributes.items()
        }
    for group in group_attributes:
        if group.name not in table.index_by_name:
            continue
        test_groups = encode_column(table[group.name], group).values
        is_shared = np.isin(test_groups, training.column(group.name))
        if is_shared.any():
            log_warning(
                f"{name}: {is_shared.sum():,} of its rows share their {quote_text(group.name)} "
                "with training rows, so its scores may be optimistically biased for new groups."
            )
    weights = values_by_role.get("weight", np.ones(table.row_count) if weights is None else weights)
    counts = values_by_role.get("count")
    if counts is None and training.counts is not None and (weights == np.floor(weights)).all():
        counts = weights
        weights = np.ones(table.row_count)
    # Groups still apply to inner folds of the training rows. Each test row is its own group.
    groups = (
        None if training.groups is None else np.append(training.groups, [np.nan] * table.row_count)
    )
    columns = [
        *_concatenate_features(training, test_data),
        Column(extended_target, np.append(training.column(target.name), test_targets)),
    ]
    indicator = Column(TEST_FILE_INDICATOR, np.repeat([0, 1], [len(training), table.row_count]))
    combined = Dataset.from_features(Table(columns[:-1]), extended_target, training.name)._replace(
        _table=Table([indicator, *columns]),
        _target=columns[-1],
        _group=training.group and Column(Attribute(training.group.name), np.asarray(groups)),
        _positive_class=resolve_positive_class(training)._positive_class,
        _costs=training._costs,
        _logged_warnings=training._logged_warnings,
    )
    counts = np.ones(table.row_count) if counts is None else counts
    if training.counts is not None:
        combined = combined.with_counts(np.append(training.counts, counts))
    return combined.with_weights(np.append(training.weights, weights * counts))


def _concatenate_features(training: Dataset, test: Dataset) -> Iterator[Column]:
    """Yield each feature column of `test`, appended to the same column of `training`."""
    training_table = training.compact()._table
    test_table = test.compact()._features
    sparse_names = [
        name for name in test_table.index_by_name if isinstance(training_table[name], SparseColumn)
    ]
    stacked = {}
    if sparse_names:
        from scipy.sparse import vstack

        matrix = vstack(
            [
                to_csc_matrix([table[name] for name in sparse_names], table.row_count)
                for table in (training_table, test_table)
            ]
        )
        sparse_columns = build_columns_from_sparse(
            [training_table[name].attribute for name in sparse_names], matrix
        )
        stacked = dict(zip(sparse_names, sparse_columns, strict=True))
    for column in test_table.columns:
        attribute = training_table[column.attribute.name].attribute
        if attribute.name in stacked:
            yield stacked[attribute.name]
            continue
        values = column.values
        if attribute.kind == "string":
            texts = tuple(dict.fromkeys(attribute.labels + column.attribute.labels))
            attribute = replace(attribute, labels=texts, undeclared_count=len(texts))
            values = remap_codes(
                values, [attribute.category_codes[text] for text in column.attribute.labels]
            )
        combined = Column(attribute, np.append(training_table[attribute.name].values, values))
        if attribute.kind == "date":
            offsets = np.append(training_table[attribute.name].utc_offsets, column.utc_offsets)
            combined = combined.with_utc_offsets(offsets)
        yield combined


def _with_test_classes(training: Dataset, test_column: Column) -> Attribute:
    target = training.target
    values, unknown_count, unknown_classes = encode_column(test_column, target)
    if not unknown_count:
        return target
    if 2 * unknown_count > np.count_nonzero(~np.isnan(test_column.values)) or _has_renamed_classes(
        training, values
    ):
        raise DataError(
            f"The test file has the classes {format_names(sorted(unknown_classes))}, but "
            f"{training.name} has {format_names(target.labels)}. Spell the classes alike in both "
            "files."
        )
    log_warning(
        f"{unknown_count:,} test rows have a class that {training.name} lacks "
        f"({format_names(unknown_classes, 3)}), and count as errors."
    )
    return replace(
        target,
        labels=(*target.labels, *unknown_classes),
        undeclared_count=target.undeclared_count + len(unknown_classes),
    )


def _has_renamed_classes(training: Dataset, values: Floats) -> bool:
    """Return whether a frequent class is absent from `values`, as with 0, 1, 2 against 1, 2, 3."""
    is_absent = ~np.isin(np.arange(len(training.classes)), values)
    if len(is_absent) == 2:
        return bool(is_absent.any())
    return bool(training.prior()[is_absent].sum() >= MIN_ABSENT_CLASS_FRACTION)
