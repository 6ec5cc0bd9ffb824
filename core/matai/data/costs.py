"""Parsing misclassification costs."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from matai.base.errors import DataError, quote_text, suggest_name
from matai.columns.categories import encode_categories
from matai.columns.schema import Attribute

# The actual class, the predicted one, and the cost.
Costs = tuple[tuple[str, str, float], ...]


def parse_costs(costs: Any, target: Attribute) -> Costs:
    """Return `costs`, a mapping by actual and then predicted class of `target`, as triples."""
    if not target.has_labels:
        raise DataError(f"`costs` are for classes, but {quote_text(target.name)} is a number.")
    if not (isinstance(costs, Mapping) and all(isinstance(row, Mapping) for row in costs.values())):
        raise DataError("Write `costs` by actual and then predicted class: {yes: {no: 5}}.")
    return tuple(
        (_resolve_class(actual, target), _resolve_class(predicted, target), _validate_cost(cost))
        for actual, row in costs.items()
        for predicted, cost in row.items()
    )


def _resolve_class(name: object, target: Attribute) -> str:
    code = encode_categories([str(name)], target)[0]
    if math.isnan(code):
        raise DataError(
            f"`costs` names {quote_text(name)}, which is not a class of {quote_text(target.name)}. "
            f"{suggest_name(name, target.labels)}"
        )
    return target.labels[int(code)]


def _validate_cost(cost: object) -> float:
    if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 <= float(cost) < math.inf):
        raise DataError(f"{quote_text(cost)} is not a cost. Give a number of 0 or more.")
    return float(cost)
