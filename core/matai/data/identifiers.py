"""Detecting columns that are row identifiers, group identifiers or free text."""

import re

import numpy as np

from matai.base.arrays import Floats
from matai.columns.categories import FREE_TEXT_DISTINCT_THRESHOLD
from matai.columns.column import Column, SparseColumn
from matai.columns.schema import Attribute

MIN_IDENTIFIER_ROWS = 20
MIN_SHUFFLED_COUNTER_ROWS = 50
MIN_DISTINCT_FRACTION = 0.8
MIN_COUNTER_FRACTION = 0.95
MIN_PERSON_GROUPS = 10
MIN_ENTITY_GROUPS = 15
# About four words, as for text with spaces. Personal names are shorter.
MIN_UNSPACED_LETTERS = 6

_ROW_LABEL_NAME = re.compile(r"unnamed.*|row[ _.]?names?", re.IGNORECASE)
_COUNTER_NAME = re.compile(
    r"index|row([ _.]?(number|num|no|names?))?|no\.?|#|unnamed.*", re.IGNORECASE
)
_KEY_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|[pqsu]id|mrn)|.*[a-z](Id|ID)")
_ID_SUFFIX = r"[ _.-]?(id|no\.?|nr|nbr|num|number|code|name|key|#)"
_PERSON_NAME = re.compile(
    r"(patient|subj|subject|participant|person|respondent|speaker|user|customer|client|student)"
    rf"({_ID_SUFFIX})?|(household|query){_ID_SUFFIX}|qid",
    re.IGNORECASE,
)
_ENTITY_NAME = re.compile(
    r"(account|animal|case|device|driver|employee|firm|member|record|sample|shop|specimen|store)"
    + _ID_SUFFIX
    + "|household",
    re.IGNORECASE,
)
# These patterns match the result of `split_name`.
_CATEGORY_KEY_NAME = re.compile(
    r"(.* )?(type|category|class|kind|status|genre|level|reason|source) id"
)
_MEASUREMENT_NAME = re.compile(
    r"(.* )?(time|timestamp|date|year|quarter|month|week|day|hour|minute|second|period|epoch|age"
    r"|dose|temperature|depth|distance|length|height|size|angle|price|rank)s?( .*)?|t"
)
# Also a price index and nitric oxide, whose integer values are mostly, but not all, distinct.
_AMBIGUOUS_COUNTER_NAME = re.compile(r"index|no", re.IGNORECASE)
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han.
_UNSPACED_LETTER = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    r"\U00020000-\U0003ffff]"
)


def split_name(name: str) -> str:
    """Return the words of a column name in lower case, separated by single spaces."""
    return _WORD_BOUNDARY.sub(" ", name).strip().lower()


def is_unspaced_text(column: Column) -> bool:
    """Return whether an undeclared nominal column holds sentences in an unspaced script."""
    attribute = column.attribute
    category_count = len(attribute.labels)
    if (
        attribute.kind != "nominal"
        or attribute.has_explicit_type
        or attribute.undeclared_count < category_count
    ):
        return False
    if category_count <= max(
        FREE_TEXT_DISTINCT_THRESHOLD, np.count_nonzero(~np.isnan(column.values)) / 2
    ):
        return False
    letter_count = sum(len(_UNSPACED_LETTER.findall(text)) for text in attribute.labels)
    return letter_count >= MIN_UNSPACED_LETTERS * category_count


def is_identifier_candidate(attribute: Attribute) -> bool:
    """Return whether `attribute` could be an identifier, judged without reading its values."""
    if attribute.has_explicit_type:
        return False
    if attribute.kind == "nominal":
        return len(attribute.labels) >= MIN_IDENTIFIER_ROWS * MIN_DISTINCT_FRACTION
    return attribute.kind == "numeric" and _has_identifier_name(attribute)


def _has_identifier_name(attribute: Attribute) -> bool:
    return any(
        pattern.fullmatch(attribute.name)
        for pattern in (_COUNTER_NAME, _KEY_NAME, _PERSON_NAME, _ENTITY_NAME)
    )


def is_person_identifier(attribute: Attribute) -> bool:
    """Return whether `attribute` is named like an identifier of people."""
    return _PERSON_NAME.fullmatch(attribute.name) is not None


def is_integer_valued(values: Floats) -> bool:
    """Return whether all `values` are integers."""
    return bool((values == np.floor(values)).all())


def has_identifier_values(attribute: Attribute, values: Floats) -> bool:
    """Return whether nearly all non-missing `values` of `attribute` are distinct codes."""
    observed = values[~np.isnan(values)]
    if attribute.has_labels:
        is_eligible = (
            MIN_IDENTIFIER_ROWS <= len(observed) <= len(attribute.labels) / MIN_DISTINCT_FRACTION
        )
    else:
        is_eligible = len(observed) > 2 and is_integer_valued(observed)
    min_distinct_fraction = MIN_DISTINCT_FRACTION
    if not attribute.has_labels and _AMBIGUOUS_COUNTER_NAME.fullmatch(attribute.name):
        min_distinct_fraction = 1
    return is_eligible and len(np.unique(observed)) >= min_distinct_fraction * len(observed)


def is_identifier(column: Column) -> bool:
    """Return whether `column` is a row identifier, by its attribute and its values."""
    return is_identifier_candidate(column.attribute) and has_identifier_values(
        column.attribute, column.values
    )


def is_row_counter(column: Column) -> bool:
    """Return whether `column` has distinct integers that mostly rise by 1, or fill their range.

    A cyclic column, or one named as a time or a measurement, is a feature. Only a column named as
    an identifier may restart, as it does in concatenated files.
    """
    if isinstance(column, SparseColumn):
        return False
    attribute = column.attribute
    values = column.values
    if attribute.has_explicit_type or len(values) < 3:
        return False
    if attribute.kind == "nominal" and _ROW_LABEL_NAME.fullmatch(attribute.name):
        return len(attribute.labels) == len(values)
    if attribute.kind != "numeric" or not is_integer_valued(np.nan_to_num(values[:9])):
        return False
    observed = values[np.isfinite(values)]
    min_row_count = 3 if _ROW_LABEL_NAME.fullmatch(attribute.name) else MIN_IDENTIFIER_ROWS
    if len(observed) < max(
        min_row_count, MIN_COUNTER_FRACTION * len(values)
    ) or not is_integer_valued(observed):
        return False
    has_identifier_name = _has_identifier_name(attribute)
    if not has_identifier_name and _MEASUREMENT_NAME.fullmatch(split_name(attribute.name)):
        return False
    # Halving prevents overflow between values of opposite sign near 1e308.
    half_steps = np.diff(observed / 2)
    is_increasing = (half_steps > 0).mean() >= MIN_COUNTER_FRACTION and (
        half_steps == 0.5
    ).mean() >= 0.5
    if is_increasing and has_identifier_name:
        return True
    # Python floats overflow to infinity without a warning, unlike NumPy scalars.
    span = float(observed.max()) - float(observed.min()) + 1
    is_dense = MIN_COUNTER_FRACTION * len(observed) <= span <= len(observed) / MIN_DISTINCT_FRACTION
    if not (is_increasing or (is_dense and len(observed) >= MIN_SHUFFLED_COUNTER_ROWS)):
        return False
    return len(np.unique(observed)) >= MIN_COUNTER_FRACTION * len(observed)


def count_identifier_groups(column: Column) -> int:
    """Return the number of groups in `column`, or 0 if it is not a group identifier.

    A group identifier is named like one, and has repeated values.
    """
    attribute = column.attribute
    has_group_name = any(
        pattern.fullmatch(attribute.name) for pattern in (_KEY_NAME, _PERSON_NAME, _ENTITY_NAME)
    )
    if attribute.has_explicit_type or attribute.kind in ("date", "string") or not has_group_name:
        return 0
    if _CATEGORY_KEY_NAME.fullmatch(split_name(attribute.name)):
        return 0
    observed = column.values[~np.isnan(column.values)]
    # A column of mostly zeros is the count of a word such as "patient".
    if 2 * np.count_nonzero(observed) < len(observed):
        return 0
    distinct_count = len(np.unique(observed))
    if is_person_identifier(attribute):
        has_enough_groups = distinct_count >= MIN_PERSON_GROUPS
    else:
        # A category code, such as admission_type_id, has few distinct values for its row count.
        has_enough_groups = distinct_count >= MIN_ENTITY_GROUPS and 2 * distinct_count**2 >= len(
            observed
        )
    return (
        distinct_count
        if has_enough_groups and distinct_count < len(observed) and is_integer_valued(observed)
        else 0
    )


def is_ambiguous_group(attribute: Attribute) -> bool:
    """Return whether `attribute` is a `subject` of words, which may be topics as well as people."""
    if attribute.name.lower() != "subject" or not attribute.has_labels:
        return False
    numbered_count = sum(any(map(str.isdigit, category)) for category in attribute.labels)
    return 2 * numbered_count < len(attribute.labels)
