"""Estimator parameters that refer to columns, translated from features to matrix columns.

Users refer to a feature by name, or by its index among the dataset's features. `one_hot` replaces
each categorical feature by several columns at the end of the matrix, which changes the indices.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import matai
from matai.helpers.formatting import format_count, format_names, quote_text
from matai_sklearn.inspection import (
    GRID_PARAMETERS,
    get_packages,
    is_category_encoder,
    iter_nested_estimators,
)

MONOTONE_PARAMETERS = ("monotone_constraints", "monotonic_cst")
# Parameters with a value for each column, and the value for a column that a mapping omits.
VECTOR_DEFAULTS = dict.fromkeys(MONOTONE_PARAMETERS, 0) | {
    "feature_weights": 1.0,
    "feature_types": "q",
}
CATEGORICAL_PARAMETERS = ("categorical_features",)
INTERACTION_PARAMETERS = ("interaction_constraints", "interaction_cst")
COLUMN_PARAMETERS = (
    *VECTOR_DEFAULTS,
    *CATEGORICAL_PARAMETERS,
    *INTERACTION_PARAMETERS,
    "transformers",
)
# Values of those parameters that refer to no particular column.
KEYWORDS = ("from_dtype", "pairwise", "no_interactions")


class ColumnParameter(NamedTuple):
    estimator: Any
    name: str
    value: Any
    # False after a step that changes the columns, and for a search's candidates.
    is_translatable: bool


def find_column_parameters(
    estimator: Any, receives_input: bool = True
) -> Iterator[ColumnParameter]:
    """Yield the parameters of `estimator`, and of those nested in it, that refer to columns."""
    from sklearn.base import OneToOneFeatureMixin

    parameters = estimator.get_params(deep=False)
    for name, value in parameters.items():
        is_keyword = isinstance(value, str) and value in KEYWORDS
        if name in COLUMN_PARAMETERS and value is not None and not is_keyword:
            yield ColumnParameter(estimator, name, value, receives_input)
        if name in GRID_PARAMETERS and value:
            for grid in [value] if isinstance(value, Mapping) else value:
                for key in grid:
                    if key.rpartition("__")[2] in COLUMN_PARAMETERS:
                        yield ColumnParameter(estimator, key, grid[key], False)
    for name, value in parameters.items():
        child_receives_input = receives_input and name not in ("transformers", "final_estimator")
        for child in _find_estimators(value):
            yield from find_column_parameters(child, child_receives_input)
            keeps_columns = isinstance(child, OneToOneFeatureMixin)
            if name == "steps" and not (keeps_columns or hasattr(child, "fit_resample")):
                child_receives_input = False


def _find_estimators(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _find_estimators(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value


class ColumnReferences:
    """An estimator's references to the features of `data`, resolved to feature names."""

    def __init__(self, estimator: Any, data: matai.Dataset) -> None:
        self._data = data
        self._names = list(data.schema.names)
        self._name_set = set(self._names)
        self._nominal_names = [feature.name for feature in data.features if feature.has_labels]
        # Features that the estimator treats as categories itself, and so receives as codes.
        self.categorical_names: set[str] = set()
        self._resolved = [
            parameter._replace(value=self._resolve_value(parameter))
            if parameter.is_translatable
            else parameter
            for parameter in find_column_parameters(estimator)
        ]

    def _resolve_value(self, parameter: ColumnParameter) -> Any:
        """Return the value of `parameter` with its column references as feature names."""
        name = parameter.name
        value = _parse_sequence(parameter.value)
        if name in VECTOR_DEFAULTS:
            return self._resolve_vector(name, value)
        if name in INTERACTION_PARAMETERS:
            return [self._resolve_selection(name, group) for group in _require_list(name, value)]
        if name in CATEGORICAL_PARAMETERS:
            selected = [] if value == "auto" else self._resolve_selection(name, value)
            if value == "auto" or hasattr(parameter.estimator, "fit_resample"):
                # A sampler cannot interpolate between categories, whether or not they are listed.
                selected = list(dict.fromkeys([*selected, *self._nominal_names]))
            self.categorical_names.update(selected)
            return selected
        transformers = []
        for label, transformer, columns in value:
            selected = self._resolve_selection(name, columns)
            is_estimator = hasattr(transformer, "get_params")
            if is_estimator and any(map(is_category_encoder, iter_nested_estimators(transformer))):
                self.categorical_names.update(selected)
            transformers.append((label, transformer, selected, isinstance(columns, str | int)))
        return transformers

    def _resolve_vector(self, name: str, value: Any) -> dict[str, Any]:
        """Return `value`, the list or mapping in the parameter `name`, keyed by feature name."""
        feature_count = len(self._names)
        if not isinstance(value, Mapping):
            value = _require_list(name, value)
            # XGBoost pads a short list with zeros.
            is_padded = name == "monotone_constraints" and len(value) < feature_count
            if len(value) != feature_count and not is_padded:
                raise matai.SpecError(
                    f"`{name}` has {len(value):,} values, but the estimator receives "
                    f"{format_count(feature_count, 'feature')}: {format_names(self._names)}. "
                    "Give one value for each, or a mapping from column names to values."
                )
            keys = self._names if self._has_input_order() and not is_padded else range(len(value))
            value = dict(zip(keys, value, strict=True))
        by_name = {self._resolve_column(name, key): item for key, item in value.items()}
        for feature_name, item in by_name.items():
            if name in MONOTONE_PARAMETERS and item and feature_name in self._nominal_names:
                raise matai.SpecError(
                    f"`{name}` constrains {quote_text(feature_name)}, whose categories have no "
                    "order. Set its value to 0, or declare the column as ordinal in `types`."
                )
            if name == "feature_types" and item == "c":
                self.categorical_names.add(feature_name)
        return by_name

    def _resolve_selection(self, name: str, value: Any) -> list[str]:
        """Return the names of the features in `value`: a column, a list or a boolean mask."""
        columns = [value] if isinstance(value, str | int) else _require_list(name, value)
        if columns and all(isinstance(column, bool) for column in columns):
            mask = self._resolve_vector(name, columns)
            return [feature_name for feature_name, is_selected in mask.items() if is_selected]
        return [self._resolve_column(name, column) for column in columns]

    def _resolve_column(self, name: str, column: Any) -> str:
        """Return the feature name for `column`, a name or an index in the parameter `name`."""
        feature_count = len(self._names)
        if isinstance(column, str) and column in self._name_set:
            return column
        if not isinstance(column, int) or not -feature_count <= column < feature_count:
            raise matai.SpecError(
                f"`{name}` refers to column {column!r}, but the estimator receives "
                f"{format_count(feature_count, 'feature')}: {format_names(self._names)}. "
                "Give one of those names, or its index from 0."
            )
        prefix = slice(column + 1) if column >= 0 else slice(None)
        if self._column_names[prefix] != self._names[prefix]:
            raise matai.SpecError(
                f"`{name}` refers to columns by index, which is ambiguous because columns of "
                f"{self._data.name} were excluded or replaced by a filter. Refer to them by name: "
                f"{format_names(self._names)}."
            )
        return self._names[column]

    @cached_property
    def _column_names(self) -> list[str]:
        """The names of the features and of the excluded columns, in file order."""
        role_names = {column.name for column in (self._data.target, self._data.group) if column}
        return [column.name for column in self._data.attributes if column.name not in role_names]

    def _has_input_order(self) -> bool:
        """Return whether the features are unmodified input columns, in file order."""
        in_file_order = [name for name in self._column_names if name in self._name_set]
        is_computed = any(feature.version for feature in self._data.features)
        return in_file_order == self._names and not is_computed

    def assign_indices(self, encoded: matai.Dataset) -> list[int]:
        """Set the parameters for the columns of `encoded`. Return the monotone columns' indices."""
        if not self._resolved:
            return []
        sources = [self._find_source(name) for name in encoded.schema.names]
        monotone_columns: list[int] = []
        for parameter in self._resolved:
            if parameter.is_translatable:
                value = _translate_value(parameter, sources)
                parameter.estimator.set_params(**{parameter.name: value})
                if parameter.name in MONOTONE_PARAMETERS:
                    monotone_columns += np.flatnonzero(value).tolist()
            elif list(encoded.schema.names) != self._names:
                raise matai.SpecError(
                    f"`{parameter.name}` refers to columns inside a pipeline or a search, and "
                    f"one-hot encoding {format_names(self._nominal_names)} changes their indices. "
                    "Set it on the outermost estimator, or encode those columns in the pipeline."
                )
        return monotone_columns

    def _find_source(self, column_name: str) -> str:
        """Return the name of the feature that an encoded column was computed from."""
        if column_name in self._name_set:
            return column_name
        matches = [name for name in self._nominal_names if column_name.startswith(f"{name}=")]
        return max(matches, key=len)


def _translate_value(parameter: ColumnParameter, sources: Sequence[str]) -> Any:
    """Return the value of `parameter` in terms of matrix columns instead of feature names.

    `sources` has, for each matrix column, the name of its feature.
    """
    indices_by_name: dict[str, list[int]] = {}
    for index, source in enumerate(sources):
        indices_by_name.setdefault(source, []).append(index)

    def get_indices(names: Sequence[str]) -> list[int]:
        return [index for name in names for index in indices_by_name.get(name, ())]

    is_xgboost = "xgboost" in get_packages(parameter.estimator)
    if parameter.name in VECTOR_DEFAULTS:
        default = VECTOR_DEFAULTS[parameter.name]
        vector = [parameter.value.get(source, default) for source in sources]
        return tuple(vector) if is_xgboost and parameter.name in MONOTONE_PARAMETERS else vector
    if parameter.name in INTERACTION_PARAMETERS:
        groups = [get_indices(group) for group in parameter.value]
        return json.dumps(groups) if is_xgboost else groups
    if parameter.name in CATEGORICAL_PARAMETERS:
        return get_indices(parameter.value)
    transformers = []
    for label, transformer, names, is_scalar in parameter.value:
        indices = get_indices(names)
        columns = indices[0] if is_scalar and len(indices) == 1 else indices
        transformers.append((label, transformer, columns))
    return transformers


def _parse_sequence(value: Any) -> Any:
    """Parse XGBoost's text forms, such as "(1,0,-1)" and "[[0, 1], [2]]"."""
    if isinstance(value, str) and value.startswith(("(", "[")):
        with suppress(ValueError):
            return json.loads(value.replace("(", "[").replace(",)", "]").replace(")", "]"))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _require_list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | set):
        raise matai.SpecError(f"`{name}`: expected a list, got {value!r}.")
    return list(value)
