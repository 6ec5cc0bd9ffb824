"""Replacing the ranks that the `ordinal` filter computes by level names, in explanations."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from matai.data.dataset import Dataset
from matai.inspection.explanation import Explanation, Step

# Where a condition can begin in a step's reason: a path, an alternating tree's node or a rule.
_CONDITION_START = r"(^|^\(\d+\) |^Rule \d+: | and )"
_COMPARISON = r" (<=|>=|<|>) (-?\d+(?:\.\d+)?)(?= |$)"
_TESTED_NAME = re.compile(_CONDITION_START + r"(?!Rule \d+: )(.+?) (?:[<>!]?=|[<>]|in|not in|is) ")


class _OrdinalValue(NamedTuple):
    name: str
    levels: tuple[str, ...]
    # 1-based; NaN if the value is missing.
    rank: float


def name_ordinal_levels(explanations: list[Explanation], data: Dataset) -> list[Explanation]:
    """Return the explanations of the rows of `data`, with each ordinal level by name."""
    if not data.schema.has_ordinal:
        return explanations
    ranks = {
        feature: data.column(feature.name) + 1 for feature in data.features if feature.is_ordinal
    }
    results = []
    for row_index, explanation in enumerate(explanations):
        steps = explanation.steps
        for feature, column in ranks.items():
            value = _OrdinalValue(feature.name, feature.labels, float(column[row_index]))
            steps = tuple(_rewrite_step(step, value) for step in steps)
        results.append(replace(explanation, steps=steps))
    return results


def _rewrite_step(step: Step, value: _OrdinalValue) -> Step:
    if value.name not in step.reason:
        return step
    level = "?" if math.isnan(value.rank) else value.levels[int(value.rank) - 1]
    if step.reason == value.name:
        return replace(step, value=level)
    condition = re.compile(_CONDITION_START + re.escape(value.name) + _COMPARISON)
    if not condition.search(step.reason):
        return step
    texts = step.value.split(", ")
    index = 0
    if len(texts) > 1:
        # A rule lists one value for each distinct feature that it tests.
        names = list(dict.fromkeys(match[2] for match in _TESTED_NAME.finditer(step.reason)))
        if len(names) != len(texts) or value.name not in names:
            return step
        index = names.index(value.name)
    reason = step.reason
    if texts[index] == f"{value.rank:.0f}":
        reason = condition.sub(lambda match: _format_condition(match, value), reason)
        texts[index] = level
    elif texts[index] != level:
        # A later filter rescaled or imputed the rank, so the threshold is not in ranks.
        texts[index] = f"{level} ({texts[index]})"
    return replace(step, reason=reason, value=", ".join(texts))


def _format_condition(match: re.Match[str], value: _OrdinalValue) -> str:
    """Return the equivalent comparison with a level, in place of a threshold between ranks."""
    prefix, operator, threshold = match.groups()
    rank = math.floor(float(threshold)) if operator in ("<=", ">") else math.ceil(float(threshold))
    if not 1 <= rank <= len(value.levels):
        return match[0]
    return f"{prefix}{value.name} {operator} {value.levels[rank - 1]}"
