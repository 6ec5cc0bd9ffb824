"""Column metadata (`Attribute`, `Notation` and `Schema`), and looking up columns by name."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from matai.base.errors import DataError, format_names, quote_text, suggest_name
from matai.base.text import format_count, format_exact_number
from matai.base.user_warnings import log_warning

Kind = Literal["numeric", "nominal", "string", "date"]
Task = Literal["classification", "regression"]

_MAX_DATE_MILLISECONDS = 9e15
# 2068-12-31, the POSIX limit. It applies to model files that store no `max_epoch_day`.
DEFAULT_MAX_EPOCH_DAY = 36_159


@dataclass(frozen=True)
class Notation:
    """The text format of a column in training, so that new rows are parsed in the same way."""

    stored_field_names: ClassVar = {
        "missing_codes": "missing",
        "decimal_mark": "decimal",
        "has_thousands_separator": "thousands",
        "na_category": "na_label",
        "column_number": "place",
        "column_count": "width",
    }

    missing_codes: tuple[str, ...] = ()
    decimal_mark: str = "."
    # Whether the other mark occurred as a thousands separator.
    has_thousands_separator: bool = False
    date_pattern: str = ""
    day_first: bool | None = None
    # A category that pandas reads as NaN, in a column that had no missing values.
    na_category: str | None = None
    # For a file with no header: the column's 1-based position, and the number of columns.
    column_number: int = 0
    column_count: int = 0
    # The latest day since 1970 that a two-digit year can denote.
    max_epoch_day: int = DEFAULT_MAX_EPOCH_DAY
    # Times of day and durations, such as 08:30:00, are parsed as seconds.
    is_duration: bool = False
    # The column had no values, so its numeric type is arbitrary.
    is_empty: bool = False
    # A later column had the same name, and was renamed.
    has_duplicate: bool = False


DEFAULT_NOTATION = Notation()


@dataclass(frozen=True)
class Attribute:
    """A column's metadata. Values are floats: numbers, category codes or epoch milliseconds."""

    stored_field_names: ClassVar = {
        "undeclared_count": "undeclared",
        "has_explicit_type": "typed",
        "version": "computed",
        "is_ordinal": "ordinal",
    }

    name: str
    kind: Kind = "numeric"
    labels: tuple[str, ...] = ()
    notation: Notation = DEFAULT_NOTATION
    # The number of trailing `labels` that were inferred from the rows, not declared.
    undeclared_count: int = 0
    # The user specified the type, so the column is never treated as an identifier.
    has_explicit_type: bool = False
    # How many times `Dataset.with_columns` has computed a column of this name.
    version: int = 0
    # `labels` are in ascending order.
    is_ordinal: bool = False

    @property
    def has_labels(self) -> bool:
        return self.kind in ("nominal", "string")

    @cached_property
    def category_codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.labels)}

    def format_value(self, value: float) -> str:
        """Return `value` as text: a number, category or ISO date, or "?" if it is missing."""
        if math.isnan(value):
            return "?"
        if self.has_labels:
            return self.labels[int(value)]
        if self.kind == "date" and abs(value) < _MAX_DATE_MILLISECONDS:
            timestamp = str(np.datetime64(math.floor(value), "ms"))
            return timestamp.removesuffix(".000").removesuffix("T00:00:00")
        return format_exact_number(value)


_NUMERIC_ATTRIBUTE = Attribute("")


def make_versioned_attribute(key: str | Attribute, version: int) -> Attribute:
    """Return the attribute `key`, or a numeric one of that name, with `version`."""
    # A filter calls this for every column of every fold, and `replace` is five times slower.
    attribute = object.__new__(Attribute)
    if isinstance(key, str):
        vars(attribute).update(vars(_NUMERIC_ATTRIBUTE), name=key, version=version)
    else:
        vars(attribute).update(vars(key), version=version)
    return attribute


@dataclass(frozen=True)
class Schema:
    """The `features` and the `target` of a dataset or model."""

    features: tuple[Attribute, ...]
    target: Attribute

    @cached_property
    def task(self) -> Task:
        return "classification" if self.target.has_labels else "regression"

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return self.target.labels

    @cached_property
    def output_count(self) -> int:
        """The length of one prediction: the number of classes, or 1 for regression."""
        return len(self.classes) or 1

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def nominal_mask(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        return np.array([feature.has_labels for feature in self.features], bool)

    @cached_property
    def has_ordinal(self) -> bool:
        return True in [feature.is_ordinal for feature in self.features]

    @cached_property
    def has_text(self) -> bool:
        return "string" in [feature.kind for feature in self.features]


def normalize_name(name: str) -> str:
    """Return `name` with its Unicode form, whitespace and case normalized."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def match_columns(names: Sequence[str], expected_names: Iterable[str]) -> dict[str, int]:
    """Return the index in `names` of each of `expected_names` that is present.

    Case and whitespace may differ. An ambiguous match raises `DataError`.
    """
    indices_by_key = defaultdict(list)
    expected_names = dict.fromkeys(expected_names)
    for index, name in enumerate(names):
        indices_by_key[normalize_name(name)].append(index)
    matches = {}
    for name in expected_names:
        similar = indices_by_key.get(normalize_name(name), [])
        exact = [index for index in similar if names[index] == name]
        candidates = exact or [index for index in similar if names[index] not in expected_names]
        if len(candidates) > 1:
            raise DataError(f"Two columns are named {quote_text(name)}. Rename one.")
        if candidates:
            matches[name] = candidates[0]
    return matches


def rename_duplicates(names: Sequence[str], expected: Iterable[Attribute] = ()) -> list[str]:
    """Rename the repeats of `name` to `name.1`, `name.2` and so on, as pandas does.

    Repeats of an `expected` attribute that was unique in training are ambiguous. They keep their
    name, so that `match_columns` rejects them.
    """
    used_names = set(names)
    if len(used_names) == len(names):
        return list(names)
    unique_names = {
        attribute.name for attribute in expected if not attribute.notation.has_duplicate
    }
    next_suffix = Counter[str]()
    result = []
    for name in names:
        new_name = name
        if name in next_suffix and name not in unique_names:
            while new_name in used_names:
                new_name = f"{name}.{next_suffix[name]}"
                next_suffix[name] += 1
            used_names.add(new_name)
        next_suffix.setdefault(name, 1)
        result.append(new_name)
    if new_names := [new for old, new in zip(names, result, strict=True) if old != new]:
        log_warning(f"Columns with duplicate names were renamed to {format_names(new_names)}.")
    return result


def find_duplicates(names: Iterable[str]) -> frozenset[str]:
    """Return the `names` that occur more than once."""
    return frozenset(name for name, count in Counter(names).items() if count > 1)


def find_required_columns(
    names: Sequence[str], expected: Sequence[Attribute], source: str
) -> list[int]:
    """Return the index in `names` of each `expected` attribute.

    Raise `DataError`, naming `source`, if any is absent.
    """
    matches = match_columns(names, (attribute.name for attribute in expected))
    if absent_names := [attribute.name for attribute in expected if attribute.name not in matches]:
        noun, pronoun = ("column", "it") if len(absent_names) == 1 else ("columns", "them")
        raise DataError(
            f"The model needs the {noun} {format_names(absent_names, 50)}, which {source} lacks. "
            f"Add {pronoun}, with empty cells where values are unknown."
        )
    return [matches[attribute.name] for attribute in expected]


def get_positional_names(
    features: Sequence[Attribute], target: Attribute, column_count: int
) -> list[str] | None:
    """Return names for `column_count` headerless columns, or None if training had a header.

    The names come from `features` and `target`. The target column may be absent.
    """
    target_number = target.notation.column_number
    training_count = target.notation.column_count
    if not training_count:
        return None
    if column_count not in (training_count, training_count - 1):
        raise DataError(
            f"The rows have {format_count(column_count, 'cell')}, but the training file's had "
            f"{training_count}. With no header, give the same columns in the same order, or all "
            "but the target."
        )
    names_by_number = {
        attribute.notation.column_number: attribute.name for attribute in (*features, target)
    }
    numbers = (
        number
        for number in range(1, training_count + 1)
        if column_count == training_count or number != target_number
    )
    return [names_by_number.get(number, f"column{number}") for number in numbers]


def find_column(names: Sequence[str], column: str | int) -> int:
    """Return the index in `names` of `column`: a name, or a position from 1 (-1 is the last)."""
    if str(column) in names and not (isinstance(column, int) and 0 < abs(column) <= len(names)):
        return names.index(str(column))
    key = normalize_name(str(column))
    matches = [index for index, name in enumerate(names) if normalize_name(name) == key]
    if len(matches) == 1 and isinstance(column, str):
        return matches[0]
    if not key.removeprefix("-").isdecimal():
        raise DataError(f"There is no column {quote_text(column)}. {suggest_name(column, names)}")
    position = int(column)
    if not 0 < abs(position) <= len(names):
        raise DataError(
            f"There is no column {position}. Positions run from 1 to {len(names)}, "
            "and -1 is the last."
        )
    return position - 1 if position > 0 else len(names) + position
