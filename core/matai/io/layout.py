"""Distinguishing title, header, units and totals rows from data rows."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from matai.base.arrays import Array
from matai.columns.parsing import (
    MISSING_MARKERS,
    MISSING_TOKENS,
    infer_decimal_mark,
    is_number,
    parse_number,
)

MIN_BODY_ROWS = 8
MIN_OUTLIER_FRACTION = 0.8
MIN_EVENLY_SPACED_NAMES = 5

_TOTAL_LABEL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)


def count_nonempty(cells: list[str]) -> int:
    """Return the number of `cells` that are not blank."""
    return sum(1 for cell in cells if cell.strip())


def count_title_rows(sample: list[list[str]], is_padded: bool) -> int:
    """Return the number of title rows at the start of `sample`.

    `is_padded` is true if every table row has the same number of cells.
    """
    max_nonempty_count = max(map(count_nonempty, sample[len(sample) // 2 :]))
    column_count = Counter(map(len, sample[::-1])).most_common(1)[0][0]
    for index, cells in enumerate(sample[:-1]):
        next_row = sample[index + 1]
        is_narrow = is_padded and len(cells) < min(column_count, max_nonempty_count) - 1
        is_single_cell = (
            count_nonempty(cells) == 1
            and max_nonempty_count > 1
            and not (max_nonempty_count == 2 and cells[0] == "")
        )
        is_caption = count_nonempty(cells) < min(
            max_nonempty_count - 1, count_nonempty(next_row)
        ) or (count_nonempty(cells) < count_nonempty(next_row) and cells[0] != "")
        has_numbers = any(map(is_number, sample[-1]))
        precedes_header = not any(map(is_number, next_row)) and (
            has_numbers or count_nonempty(cells) <= 2
        )
        is_comment = cells[0].startswith("#") and (
            len(cells) != column_count or next_row[0][:1] == "#"
        )
        if not (is_narrow or is_single_cell or is_comment or (is_caption and precedes_header)):
            return index
    return (
        0
        if len(sample) == 1 or not is_padded or len(sample[0]) == column_count
        else len(sample) - 1
    )


def _get_numeric_column_heads(sample: list[list[str]]) -> list[str]:
    """Return the first row's cells in the columns whose other rows are mostly numbers."""
    first_row, *body = sample[:30] or [[]]
    heads = []
    for index, head in enumerate(first_row):
        values = [
            cells[index]
            for cells in body
            if cells[index:] and cells[index].strip() not in MISSING_MARKERS
        ]
        if sum(map(is_number, values)) > len(values) / 2:
            heads.append(head.strip())
    return heads


def is_units_row(sample: list[list[str]], missing: Collection[str]) -> bool:
    """Return whether the first row of `sample` holds units. The codes `missing` are not units."""
    heads = _get_numeric_column_heads(sample)
    words = [head for head in heads if head.lower() not in MISSING_TOKENS and head not in missing]
    if not words or any(character.isdigit() for word in words for character in word[:1]):
        return False
    return not any(map(is_number, heads)) and (len(heads) > 1 or words[0][0] in "([")


def is_totals_row(cells: Array) -> bool:
    """Return whether the last row of `cells` starts with a word like Total that no other has."""
    index = int((cells[-1] != "").argmax())
    return bool(
        _TOTAL_LABEL.fullmatch(cells[-1, index]) and (cells[:-1, index] != cells[-1, index]).all()
    )


def is_header(sample: list[list[str]], missing: Collection[str], default: bool) -> bool:
    """Return whether the first row of `sample` is a header, or `default` if that is unclear.

    `missing` lists the missing-value codes.
    """
    heads = [
        head for head in _get_numeric_column_heads(sample) if head.lower() not in MISSING_TOKENS
    ]
    if not all(is_number(head) or head in missing for head in heads):
        return True
    if any(map(is_number, heads)):
        # Years and pandas' 0, 1, 2 are names, though they are numbers.
        are_integers = len(heads) > 2 and all(head.isdecimal() and len(head) < 9 for head in heads)
        if default and are_integers and (np.diff([int(head) for head in heads]) == 1).all():
            return True
        return _has_numeric_names(sample, missing, default)
    first_row, *other_rows = ([cell.strip() for cell in cells] for cells in sample)
    body = [cells for cells in other_rows if cells != first_row and len(cells) == len(first_row)]
    recurrences = [
        head in values
        for head, *values in zip(first_row, *body, strict=True)
        if head and 2 * len(set(values)) <= len(values)
    ]
    if len(body) < (MIN_BODY_ROWS if default else MIN_BODY_ROWS // 2) or not recurrences:
        return default
    return (
        2 * sum(recurrences) <= len(recurrences)
        if default
        else len(recurrences) > 1 and not any(recurrences)
    )


def _has_numeric_names(sample: list[list[str]], missing: Collection[str], default: bool) -> bool:
    """Return whether several heuristics find that a row of numbers, as in spectra, is a header."""
    first_row = [cell.strip() for cell in sample[0]]
    body = [cells for cells in sample[1:] if len(cells) == len(first_row)]
    if len(body) < MIN_BODY_ROWS // 2:
        return False
    recurrences = []
    numeric_indices = []
    for index, name in enumerate(first_row):
        if name.lower() in MISSING_TOKENS or name in missing:
            continue
        if is_number(name):
            numeric_indices.append(index)
            continue
        categories = {cells[index].strip() for cells in body}
        if 2 * len(categories) <= len(body):
            recurrences.append(name in categories)
    if any(recurrences) or not numeric_indices:
        return False
    # A header of a wide file is evident from its first columns.
    texts = [
        [cells[index].strip() for index in numeric_indices[:50]] for cells in (first_row, *body)
    ]
    mark = infer_decimal_mark(text for row in texts for text in row) or "."
    values = np.array([[parse_number(text, mark) for text in row] for row in texts], np.float64)
    values[np.isinf(values)] = np.nan
    names = values[0]
    with np.errstate(over="ignore", invalid="ignore"):
        minimum = np.fmin.reduce(values[1:])
        maximum = np.fmax.reduce(values[1:])
        margin = (maximum - minimum) / 2
        outliers = (names < minimum - margin) | (names > maximum + margin)
        steps = np.diff(values)
    is_monotonic = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    is_sorted = len(names) > 2 and is_monotonic[0] and is_monotonic[1:].mean() < 0.5
    evidence = [
        bool(recurrences),
        is_sorted,
        len(set(names)) == len(names) and outliers.mean() >= MIN_OUTLIER_FRACTION,
        len(names) >= MIN_EVENLY_SPACED_NAMES and is_sorted and np.allclose(steps[0], steps[0, 0]),
    ]
    return sum(map(bool, evidence)) >= (2 if default else 3)


def has_row_names(names: list[str], sample: list[list[str]]) -> bool:
    """Return whether `sample` has a first column that `names` omits, as R writes row names."""
    has_extra_column = all(len(cells) == len(names) + 1 for cells in sample)
    row_names = {cells[0] for cells in sample if cells[0].isdecimal() or not is_number(cells[0])}
    return (
        has_extra_column
        and len(row_names) == len(sample)
        and any(cells[-1].strip() for cells in sample)
    )
