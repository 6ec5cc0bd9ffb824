"""Checking the default target column, and inferring the task from its name and values."""

import re
from collections.abc import Sequence

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, format_names, quote_text, suggest_name
from matai.base.user_warnings import log_warning
from matai.columns.column import Column, SparseColumn
from matai.columns.conversion import convert_column
from matai.columns.schema import Kind, Task
from matai.columns.type_inference import ColumnType
from matai.data.identifiers import is_identifier, is_integer_valued, is_row_counter, split_name

MAX_CLASS_CODES = 10
MAX_UNREPORTED_CLASSES = 3
MIN_ROWS_PER_CLASS = 3
MIN_ROWS_PER_SPARSE_CODE = 10
MAX_SPARSE_CODES = 30
MIN_RANGE_COVERAGE = 0.8

_TARGET_KINDS: dict[str, Kind] = {"classification": "nominal", "regression": "numeric"}
# The patterns match the result of `split_name`.
_TARGET_NAME = re.compile(r"(class|target|label)( (class|label|value|variable|attribute))?")
_CLASS_NAME = re.compile(
    r"(.* )?(class|label|category|type|species|cluster|digit|letter)( (id|code|no|number|index))?"
)
_QUANTITY_NAME = re.compile(
    r"(n|num|number of) .+"
    r"|(.* )?(count|quantity|qty|amount|price|cost|total|age|years|months|weeks|days|hours)"
)


def warn_if_target_is_unlikely(target: Column, features: Sequence[Column], name: str) -> None:
    """Warn if `target`, which was chosen only as the last column, is unlikely to be the target."""
    if _is_target_name(target.attribute.name):
        return
    # In a bag of words, "class" and "label" are word counts.
    candidates = [
        column.attribute.name
        for column in features
        if _is_target_name(column.attribute.name)
        and (column.attribute.has_labels or not isinstance(column, SparseColumn))
    ]
    if candidates:
        reason = f"another column is named {format_names(candidates)}"
    elif target.attribute.kind == "date":
        reason = "it contains dates"
    elif target.attribute.kind == "numeric" and (is_row_counter(target) or is_identifier(target)):
        reason = "it looks like a row identifier"
    else:
        return
    log_warning(
        f"{name}: the target is the last column, {quote_text(target.attribute.name)}, but "
        f"{reason}. Set `target` to the column to predict."
    )


def _is_target_name(column_name: str) -> bool:
    return _TARGET_NAME.fullmatch(split_name(column_name)) is not None


def convert_target(column: Column, name: str, task: Task | None, is_declared: bool) -> Column:
    """Convert `column` to the type that `task` needs. If `task` is None, infer it."""
    attribute = column.attribute
    if task is not None and task not in _TARGET_KINDS:
        raise DataError(f"There is no task {quote_text(task)}. {suggest_name(task, _TARGET_KINDS)}")
    if task is None and attribute.kind == "numeric" and not attribute.has_explicit_type:
        task = _infer_task(column, name, is_declared)
    if task is None:
        return column
    return convert_column(column, ColumnType(_TARGET_KINDS[task], attribute.notation))


def _infer_task(column: Column, name: str, is_declared: bool) -> Task:
    """Infer the task of a numeric target, and warn if the other task is plausible too."""
    values = column.values[~np.isnan(column.values)]
    levels = np.unique(values)
    if len(levels) < 2 or not (np.isfinite(levels).all() and is_integer_valued(levels)):
        return "regression"
    words = split_name(column.attribute.name)
    has_class_name = _CLASS_NAME.fullmatch(words) is not None
    if len(levels) > 2 and not has_class_name and _QUANTITY_NAME.fullmatch(words):
        return "regression"

    is_repeated = len(values) >= MIN_ROWS_PER_CLASS * len(levels)
    is_named_code = has_class_name and is_repeated and _can_be_class_codes(levels, len(values))
    is_short_range = (
        -1 <= levels[0] <= 1
        and levels[-1] <= MAX_CLASS_CODES
        and len(levels) <= min(MAX_CLASS_CODES, len(values) - 1)
    )
    target_name = quote_text(column.attribute.name)
    description = f"{name}: the {len(levels):,} distinct integers in {target_name}"
    if not is_declared and (len(levels) == 2 or is_named_code or is_short_range):
        if len(levels) > MAX_UNREPORTED_CLASSES:
            log_warning(
                f"{description} are taken as classes. "
                "Set `task: regression` if they are quantities."
            )
        return "classification"

    is_enumeration = levels[0] in (0, 1) and _is_dense_range(levels)
    is_ambiguous = is_repeated and (len(levels) <= MAX_CLASS_CODES or is_enumeration)
    if is_named_code or (is_ambiguous and not is_declared):
        log_warning(
            f"{description} are taken as quantities. "
            "Set `task: classification` if they are class codes."
        )
    return "regression"


def _can_be_class_codes(levels: Floats, row_count: int) -> bool:
    """Return whether `levels` are nearly consecutive, or few and frequent (e.g. 10, 20, 35)."""
    max_level_count = min(MAX_SPARSE_CODES, row_count / MIN_ROWS_PER_SPARSE_CODE)
    return _is_dense_range(levels) or len(levels) <= max_level_count


def _is_dense_range(levels: Floats) -> bool:
    return len(levels) >= MIN_RANGE_COVERAGE * (float(levels[-1]) - float(levels[0]) + 1)
