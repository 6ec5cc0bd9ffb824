"""Assigning roles to a table's columns: target, features, weight, count and group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, format_names, quote_text
from matai.base.user_warnings import log_warning
from matai.columns.categories import with_na_category
from matai.columns.column import Column, SparseColumn
from matai.columns.conversion import convert_column
from matai.columns.schema import Attribute, Task, find_column
from matai.columns.table import Table, to_csr_matrix
from matai.columns.type_inference import ColumnType
from matai.data.identifiers import (
    count_identifier_groups,
    is_ambiguous_group,
    is_identifier,
    is_person_identifier,
    is_row_counter,
    is_unspaced_text,
)
from matai.data.targets import MAX_CLASS_CODES, convert_target, warn_if_target_is_unlikely

DUPLICATES_GROUP = "duplicates"
# The column that is 1 in the rows of a dataset's `test` file.
TEST_FILE_INDICATOR = Attribute("(from the test file)")


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The column roles that the user or a file specifies, by name or position."""

    target: str | int | None = None
    ignore: Sequence[str | int] = ()
    task: Task | None = None
    weight: str | int | None = None
    count: str | int | None = None
    group: str | int | None = None
    # Whether the format states the target's type, so that numbers are not taken for classes.
    has_declared_types: bool = True
    # The targets that a file declares. None of them is a feature.
    declared_targets: Sequence[str] = ()
    requires_explicit_target: bool = False
    # The column of groups that a file declares. It is the group if `group` is None.
    declared_group: str | None = None
    detects_identifiers: bool = True


class RoleAssignment(NamedTuple):
    table: Table
    feature_indices: list[int]
    target_index: int
    weights: Floats | None
    counts: Floats | None
    group: Column | None


def assign_roles(
    table: Table, name: str, roles: Roles, weights: ArrayLike | None
) -> RoleAssignment:
    """Return the `roles` resolved against `table`, with identifiers and count tables detected.

    `name` is the dataset's name, for messages. `weights` apply unless a column has that role.
    """
    names = table.names
    columns = [with_na_category(column) for column in table.columns]
    groups_duplicates = roles.group == DUPLICATES_GROUP and DUPLICATES_GROUP not in names
    role_columns = {"weight": roles.weight, "count": roles.count}
    role_columns |= {"group": None if groups_duplicates else roles.group}
    role_indices = {
        role: find_column(names, column)
        for role, column in role_columns.items()
        if column is not None
    }
    ignored = {find_column(names, column): "ignore" for column in roles.ignore}
    ignored |= {index: role for role, index in role_indices.items()}
    features = [index for index in range(len(names)) if index not in ignored]
    if not features:
        raise DataError("No column is left to predict. Give data with columns, or ignore fewer.")
    if roles.target is None and (
        len(roles.declared_targets) > 1
        or (roles.requires_explicit_target and roles.declared_targets)
    ):
        raise DataError(
            f"The file declares several targets, here {format_names(roles.declared_targets)}. "
            "matai predicts one at a time: choose it with `target`."
        )
    target_name = next(iter(roles.declared_targets), None) if roles.target is None else roles.target
    target = features[-1] if target_name is None else find_column(names, target_name)
    if target in ignored:
        raise DataError(
            f"The target {quote_text(names[target])} is also under `{ignored[target]}`. Remove it "
            "from there."
        )
    targets = {target, *(find_column(names, column) for column in roles.declared_targets)}
    features = [index for index in features if index not in targets]
    if target_name is None:
        warn_if_target_is_unlikely(columns[target], [columns[index] for index in features], name)
    columns[target] = convert_target(columns[target], name, roles.task, roles.has_declared_types)
    for index in features:
        if is_unspaced_text(columns[index]):
            columns[index] = columns[index].replace_attribute(kind="string")

    candidates = [
        index
        for index in range(len(names))
        if index != target and index not in role_indices.values()
    ]
    group_indices = (
        _find_group_columns(columns, candidates, name, roles) if roles.detects_identifiers else []
    )
    features = [index for index in features if index not in group_indices]
    values_by_role = {
        role: parse_weight_column(columns[index], role)
        for role, index in role_indices.items()
        if role != "group"
    }
    counts = values_by_role.get("count")
    row_weights = values_by_role.get(
        "weight", None if weights is None else validate_weights(weights, table.row_count)
    )
    has_explicit_weight_type = (
        "weight" in role_indices and columns[role_indices["weight"]].attribute.has_explicit_type
    )
    has_integer_weights = (
        row_weights is not None
        and (row_weights == np.floor(row_weights)).all()
        and row_weights.max(initial=0) > 1
    )
    if (
        has_integer_weights
        and counts is None
        and not has_explicit_weight_type
        and _is_count_table(_select_non_identifiers(columns, features), columns[target])
    ):
        log_warning(
            f"{name}: this is a table of counts, so each row stands for as many cases as its "
            "weight. To keep them as weights, give their column a type with `types`."
        )
        counts = row_weights
        row_weights = None
    if roles.detects_identifiers:
        features = _drop_row_counters(columns, features, name, counts is not None)
    group = columns[role_indices["group"]] if "group" in role_indices else None
    if group is not None:
        require_no_missing(group.attribute, group.values, name)
    elif groups_duplicates:
        row_codes = factorize_rows(
            _select_non_identifiers(columns, features) or [columns[index] for index in features]
        )
        group = Column(
            Attribute(DUPLICATES_GROUP), row_codes if len(row_codes) else np.zeros(table.row_count)
        )
    elif group_indices:
        group = columns[group_indices[0]]
    _warn_group_identifiers(
        name,
        [columns[index] for index in group_indices],
        group,
        {names[index] for index in ignored},
    )
    return RoleAssignment(Table(columns), features, target, row_weights, counts, group)


def _select_non_identifiers(columns: list[Column], features: list[int]) -> list[Column]:
    """Return the columns at the indices `features`, except row identifiers and free text."""

    def is_row_label(column: Column) -> bool:
        has_unique_categories = len(column.attribute.labels) >= len(column.values) > 2
        return (
            has_unique_categories
            or column.attribute.kind == "string"
            or is_identifier(column)
            or is_row_counter(column)
        )

    return [columns[index] for index in features if not is_row_label(columns[index])]


def _drop_row_counters(
    columns: list[Column], features: list[int], name: str, has_counts: bool
) -> list[int]:
    counter_indices = [index for index in features if is_row_counter(columns[index])]
    if has_counts:
        # A count table may list each age once. Its identifiers repeat after `expand_counts`.
        counter_indices = [
            index
            for index in features
            if is_identifier(columns[index])
            or (index in counter_indices and np.nanmin(columns[index].values) == 1)
        ]
    if not counter_indices:
        return features
    names = format_names(columns[index].attribute.name for index in counter_indices)
    if len(counter_indices) == len(features):
        log_warning(
            f"{name}: {names} may only count the rows, but there is nothing else to learn from."
        )
        return features
    log_warning(
        f"{name}: {names} only counts the rows, and is left out of learning as an identifier. "
        "To learn from it, give it a type with `types`."
    )
    return [index for index in features if index not in counter_indices]


def _find_group_columns(
    columns: list[Column], candidates: list[int], name: str, roles: Roles
) -> list[int]:
    """Return the indices of group identifiers: the declared one, people, then coarsest first."""
    declared_indices = []
    group_counts = {}
    for index in candidates:
        attribute = columns[index].attribute
        if attribute.name == roles.declared_group and not attribute.has_explicit_type:
            declared_indices.append(index)
        elif not (group_count := count_identifier_groups(columns[index])):
            continue
        elif not is_ambiguous_group(attribute):
            group_counts[index] = group_count
        elif roles.group is None:
            log_warning(
                f"{name}: {quote_text(attribute.name)} is not used as the `group`. If it "
                f"identifies people, set `group: {attribute.name}` to keep each one's rows in one "
                "fold."
            )
    return declared_indices + sorted(
        group_counts,
        key=lambda index: (not is_person_identifier(columns[index].attribute), group_counts[index]),
    )


def _warn_group_identifiers(
    name: str, identifiers: list[Column], group: Column | None, ignored_names: set[str]
) -> None:
    for column in identifiers:
        column_name = column.attribute.name
        kind = column.attribute.kind
        if column is group or column_name not in ignored_names:
            effect = "is excluded from the features"
            if column is group:
                effect += ", and is the `group` whose rows stay together in every fold"
            log_warning(
                f"{name}: {quote_text(column_name)} looks like a group identifier. It {effect}. "
                f"To undo that, set `types: {{{quote_text(column_name)}: {kind}}}`."
            )


def require_no_missing(attribute: Attribute, values: Floats, name: str) -> None:
    """Raise `DataError` if `values` of `attribute`, which determine the folds, have a NaN.

    `name` is the dataset's name.
    """
    if np.isnan(values).any():
        raise DataError(
            f"Column {quote_text(attribute.name)} of {name} decides the folds, but "
            f"{np.isnan(values).sum()} of its values are missing. Fill them in, or drop the rows."
        )


def validate_weights(weights: ArrayLike, row_count: int) -> Floats:
    """Return a float copy of `weights`, which must be `row_count` finite, non-negative numbers."""
    try:
        values = np.array(weights, np.float64)
        if values.shape == (row_count,) and ((values >= 0) & (values < np.inf)).all():
            return values
    except TypeError, ValueError:
        pass
    raise DataError("Give one weight for each row, each finite and not negative.")


def parse_weight_column(column: Column, role: str) -> Floats:
    """Return the values of `column`, validated for the `role` "weight" or "count"."""
    values = convert_column(column, ColumnType("numeric")).values
    is_invalid = ~((values >= 0) & (values < np.inf))
    is_invalid |= (values != np.floor(values)) & (role == "count")
    if is_invalid.any():
        row_index = int(is_invalid.argmax())
        expected = "whole number" if role == "count" else "number"
        raise DataError(
            f"The {role} {quote_text(column.attribute.name)} is "
            f"{quote_text(column.attribute.format_value(column.values[row_index]))} in row "
            f"{row_index + 1}. Give a {expected} of 0 or more in every row."
        )
    return values


def factorize_rows(columns: Sequence[Column]) -> Array:
    """Return a code for each row. Rows have the same code if they are equal in all `columns`."""
    row_codes = np.zeros(len(columns[0].values) if columns else 0, np.int64)
    table = Table(columns)
    # Each array comes with its category count if it holds codes, and otherwise with None.
    key_arrays: list[tuple[Array, int | None]] = [
        (column.values, len(column.attribute.labels) if column.attribute.has_labels else None)
        for column in columns
        if not isinstance(column, SparseColumn)
    ]
    if table.sparse_indices:
        matrix = to_csr_matrix(table.select(table.sparse_indices))
        spans = (slice(*bounds) for bounds in pairwise(matrix.indptr.tolist()))
        keys = [matrix.indices[span].tobytes() + matrix.data[span].tobytes() for span in spans]
        key_arrays.append((np.array(keys, object), None))
    code_bound = 1
    for values, category_count in key_arrays:
        if category_count is None:
            levels, codes = np.unique(values, return_inverse=True)
            level_count = len(levels)
        else:
            codes = np.fmin(values, category_count).astype(np.int64)
            level_count = category_count + 1
        row_codes = row_codes * level_count + codes
        code_bound *= level_count
        # The codes are renumbered only before another column could overflow them.
        if code_bound > np.iinfo(np.int32).max:
            distinct_codes, row_codes = np.unique(row_codes, return_inverse=True)
            code_bound = len(distinct_codes)
            if code_bound == len(row_codes):
                return row_codes
    return np.unique(row_codes, return_inverse=True)[1]


def _is_count_table(features: list[Column], target: Column) -> bool:
    is_discrete = (
        column.attribute.has_labels or len(np.unique(column.values)) <= MAX_CLASS_CODES
        for column in features
    )
    if not (features and target.attribute.has_labels and all(is_discrete)):
        return False
    row_codes = factorize_rows(features)
    has_unique_rows = factorize_rows([*features, target]).max() + 1 == len(row_codes)
    return bool(has_unique_rows and (np.bincount(row_codes)[row_codes] > 1).mean() >= 0.5)
