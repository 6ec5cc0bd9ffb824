"""Reading a published table of means, with a row for each dataset and a column for each learner."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, format_names, quote_text
from matai.base.user_warnings import log_warning, suppress_warnings
from matai.columns.parsing import infer_decimal_mark, parse_number
from matai.columns.schema import Attribute
from matai.io.reading import load

_SUMMARY_ROW_PATTERN = re.compile(r"(?i)\W*(average|avg|mean|median|total|ranks?|wins?)\b.*")
# A standard deviation or a significance marker may follow the number.
_SCORE_PATTERN = re.compile(
    r"\s*([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s*%?\s*(?:(?:±|\+/?-|\().*|[-+*v•◦]?)"
)

_DEVIATION_WORDS = frozenset(
    {"std", "stdev", "stddev", "sd", "deviation", "stderr", "variance", "sigma", "σ", "±"}
)
# These also occur in learners' names, such as VAR and SE-ResNet.
_AMBIGUOUS_WORDS = frozenset({"se", "sem", "var", "ci", "dev", "err", "error", "iqr"})
_MEAN_WORDS = frozenset({"mean", "avg", "average", "acc", "accuracy", "score", "standard"})
_SUMMARY_COLUMN_PATTERN = re.compile(
    r"(?i)\W*(average|avg|mean|median|rank|wins|p.?value|n|rows|instances|samples|features"
    r"|attributes|classes)\W*|.*[\W_](ranks?|p.?value)\W*"
)


class PublishedMean(NamedTuple):
    """`resolution` is the unit of the last published digit."""

    value: float
    resolution: float


def _split_words(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", re.sub(r"\+/?-", "±", name))
    return re.findall(r"[^\W\d_]+|\d+|±", name.casefold())


def _remove_statistic_words(name: str) -> list[str]:
    statistic_words = _DEVIATION_WORDS | _AMBIGUOUS_WORDS | _MEAN_WORDS
    return [word for word in _split_words(name) if word not in statistic_words]


def _compute_magnitude_ratio(values: Floats, reference: Floats) -> float:
    is_comparable = np.isfinite(values) & np.isfinite(reference) & (reference != 0)
    if not is_comparable.any():
        return 1.0
    return float(np.median(np.abs(values[is_comparable] / reference[is_comparable])))


def _is_deviation_column(name: str, columns: dict[str, Floats], path: Path) -> bool:
    """Decide by both the name and the magnitude, and raise a DataError where they disagree."""
    words = _split_words(name)
    stem = _remove_statistic_words(name)
    has_deviation_word = not _DEVIATION_WORDS.isdisjoint(words)
    has_any_word = has_deviation_word or not _AMBIGUOUS_WORDS.isdisjoint(words)
    names = list(columns)
    index = names.index(name)
    siblings = [
        other
        for other in names
        if other != name
        and _DEVIATION_WORDS.isdisjoint(_split_words(other))
        and _remove_statistic_words(other) == stem
    ]
    if not siblings and not index:
        return False
    reference = siblings[0] if siblings else names[index - 1]
    ratio = _compute_magnitude_ratio(columns[name], columns[reference])
    # A repeated header, such as "std", is made unique with a number.
    is_bare = all(word.isdigit() for word in stem)
    is_named = bool(has_any_word and siblings) or (has_deviation_word and is_bare)
    if is_named and ratio < 0.5:
        return True
    reference_words = _split_words(reference)
    extends_reference = words[: len(reference_words)] == reference_words
    is_unnamed = is_bare or re.fullmatch(r"(?i)(column|unnamed)\W*\d+", name)
    if (
        (is_named and has_deviation_word)
        or (has_any_word and ratio < 0.5)
        or ((extends_reference or is_unnamed) and ratio < 0.25)
    ):
        raise DataError(
            f"The column {quote_text(name)} may hold deviations of {quote_text(reference)}, not a "
            "learner's means. Remove the column, or rename it if it is a learner.",
            path,
        )
    return False


def _is_summary_row(name: str, names: list[str]) -> bool:
    """Return whether `name` is a row of averages, ranks or another row's standard deviations."""
    if _SUMMARY_ROW_PATTERN.fullmatch(name):
        return True
    if _DEVIATION_WORDS.isdisjoint(_split_words(name)):
        return False
    stem = _remove_statistic_words(name)
    return not stem or any(
        _remove_statistic_words(other) == stem for other in names if other != name
    )


def _count_decimals(text: str, value: float) -> int:
    """Return the number of decimals of `value` in `text`, including trailing zeros."""
    match = _SCORE_PATTERN.fullmatch(text)
    digits = re.sub(r"\D", "", re.split(r"[eE]", match[1])[0]) if match else ""
    if not value:
        return max(len(digits) - 1, 0)
    return len(digits.lstrip("0")) - 1 - Decimal(str(value)).adjusted()


def _compute_resolutions(texts: list[str], values: Floats, is_rate: bool) -> Floats:
    """Infer precision from the whole column, since spreadsheets drop trailing zeros."""
    is_finite = np.isfinite(values)
    finite_texts = [text for text, selected in zip(texts, is_finite, strict=True) if selected]
    finite_values = values[is_finite].tolist()
    decimals = np.array(list(map(_count_decimals, finite_texts, finite_values, strict=True)))
    inferred = np.full(len(decimals), decimals.max())
    if not is_rate:
        # Such a column mixes magnitudes, so its significant digits are the bound.
        exponents = np.array([Decimal(str(value)).adjusted() for value in finite_values])
        inferred = np.minimum(inferred, (decimals + exponents).max() - exponents)
    resolutions = np.zeros(len(values))
    resolutions[is_finite] = 10.0**-inferred
    return resolutions


def _parse_mean(attribute: Attribute, value: float, decimal_mark: str | None, path: Path) -> float:
    if not attribute.has_labels or np.isnan(value):
        return value
    text = attribute.format_value(value)
    if match := _SCORE_PATTERN.fullmatch(text):
        number_text = match[1]
        candidate_marks = decimal_mark or (".," if "," in number_text else ".")
        parsed = (parse_number(number_text, mark) for mark in candidate_marks)
        candidates = {number for number in parsed if number is not None}
        if len(candidates) > 1:
            raise DataError(
                f"The comma in {quote_text(number_text)} could mark decimals or thousands. "
                "Write decimals with a point, and thousands without.",
                path,
            )
        if candidates:
            return candidates.pop()
    if not any(map(str.isdigit, text)):
        return np.nan
    raise DataError(
        f"{quote_text(attribute.name)} has {quote_text(text)}, which is no score. "
        "Give one mean in each cell, or leave it empty.",
        path,
    )


def read_means(path: Path, is_rate: bool) -> dict[str, dict[str, PublishedMean]]:
    """Return the means in the table at `path`, by learner and then by dataset.

    If `is_rate` is true, percentages are converted to fractions.
    """
    with suppress_warnings():
        column_count = len(load(path, header=True, types={1: "string"}).attributes)
        # Text keeps the trailing zeros, which show the precision.
        table = load(path, header=True, types=dict.fromkeys(range(1, column_count + 1), "string"))
    name_column, *learners = table.attributes
    names = [name_column.format_value(value) for value in table.column(name_column.name)]
    rows = [index for index, name in enumerate(names) if not _is_summary_row(name, names)]
    summaries = [name for index, name in enumerate(names) if index not in rows]
    if len(learners) > 1:
        summaries += [
            column.name for column in learners if _SUMMARY_COLUMN_PATTERN.fullmatch(column.name)
        ]
        learners = [
            column for column in learners if not _SUMMARY_COLUMN_PATTERN.fullmatch(column.name)
        ]
    if summaries:
        log_warning(f"{path.name}: left out as summaries: {format_names(summaries)}.")
    number_texts = []
    for column in learners:
        for text in column.labels:
            number_texts += re.findall(r"[\d.,]*\d", text)
    decimal_mark = infer_decimal_mark(number_texts)
    parsed_columns = []
    for column in learners:
        codes = table.column(column.name)[rows]
        parsed_columns.append([_parse_mean(column, code, decimal_mark, path) for code in codes])
    means = np.array(parsed_columns)
    if (
        not learners
        or len({names[row] for row in rows}) < len(rows)
        or not np.isfinite(means).any(axis=-1).all()
    ):
        raise DataError(
            "A published table has a row for each dataset, with its name first, and a column of "
            "means for each learner. Remove any other rows or columns.",
            path,
        )
    columns = {column.name: values for column, values in zip(learners, means, strict=True)}
    if deviations := [name for name in columns if _is_deviation_column(name, columns, path)]:
        log_warning(f"{path.name}: left out as deviations: {format_names(deviations)}.")
    learners = [column for column in learners if column.name not in deviations]
    is_percentage = is_rate and any(np.nanmax(columns[column.name]) > 1 for column in learners)
    divisor = 100 if is_percentage else 1
    result = {}
    for column in learners:
        values = columns[column.name]
        value_texts = [column.format_value(value) for value in table.column(column.name)[rows]]
        resolutions = _compute_resolutions(value_texts, values, is_rate)
        result[column.name] = {
            names[row]: PublishedMean(float(value / divisor), float(resolution / divisor))
            for row, value, resolution in zip(rows, values, resolutions, strict=True)
            if np.isfinite(value)
        }
    return result
