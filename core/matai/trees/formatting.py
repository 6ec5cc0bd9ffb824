"""Formatting a tree's splits and leaves with the schema's names and categories."""

import math
from collections.abc import Iterable

from matai.base.text import format_count, format_rounded
from matai.columns.schema import Attribute, Schema
from matai.plotting.diagram import DiagramNode, TreeDiagram
from matai.trees.structure import NONE, Trees

MAX_LISTED_CATEGORIES = 30


def format_threshold(attribute: Attribute, threshold: float) -> str:
    """Return `threshold` in full, without the rounding error of a midpoint in its last bits."""
    if attribute.kind == "date" or not math.isfinite(threshold):
        return attribute.format_value(threshold)
    rounded = float(f"{threshold:.12g}")
    return attribute.format_value(
        rounded if abs(rounded - threshold) <= 4 * math.ulp(threshold) else threshold
    )


def format_comparisons(
    attribute: Attribute, threshold: float, is_strict: bool = False
) -> tuple[str, str]:
    """Return the test `<= threshold`, or `< threshold` if `is_strict`, and its negation.

    The printed number may differ from `threshold` in its last bits. The operators are those that
    send a value equal to the printed number down the same branch as the model does.
    """
    text = format_threshold(attribute, threshold)
    if attribute.kind != "date" and float(text) != threshold:
        is_strict = float(text) > threshold
    return (f"< {text}", f">= {text}") if is_strict else (f"<= {text}", f"> {text}")


def describe_feature_domains(attributes: Iterable[Attribute]) -> tuple[tuple[str, str], ...]:
    """Return the name and domain of each of `attributes` that has categories or missing codes."""
    rows = []
    for attribute in attributes:
        missing_codes = ", ".join(attribute.notation.missing_codes)
        if not (attribute.labels or missing_codes):
            continue
        domain = ", ".join(attribute.labels)
        if not domain:
            domain = "any date" if attribute.kind == "date" else "any number"
        if missing_codes:
            domain += f" (missing: {missing_codes})"
        rows.append((attribute.name, domain))
    return tuple(rows)


def format_branch_conditions(tree: Trees, node: int, schema: Schema) -> list[str]:
    """Return the condition of each branch of `node`, without the feature's name."""
    feature = schema.features[tree.attribute[node]]
    if tree.route[node] == NONE:
        conditions = list(format_comparisons(feature, tree.threshold[node]))
    else:
        conditions = _format_category_conditions(feature, *tree.get_split_categories(node))
    missing_branch = tree.missing[node]
    if 0 <= missing_branch < len(conditions):
        conditions[missing_branch] += " or missing"
    if len(conditions) < tree.branches[node]:
        conditions.append("is missing")
    return conditions


def _format_category_conditions(
    feature: Attribute, codes: list[int], default_branch: int
) -> list[str]:
    labels = [feature.labels[code] for code in codes]
    if default_branch == NONE:
        return [f"= {label}" for label in labels]
    if len(codes) == 1 and len(feature.labels) == 2:
        return [f"= {labels[0]}", f"= {feature.labels[1 - codes[0]]}"]
    if len(codes) == 1:
        return [f"= {labels[0]}", f"!= {labels[0]}"]
    if len(labels) > MAX_LISTED_CATEGORIES:
        labels[MAX_LISTED_CATEGORIES:] = [f"and {len(labels) - MAX_LISTED_CATEGORIES:,} more"]
    return [f"{operator} {{{', '.join(labels)}}}" for operator in ("in", "not in")]


def _format_node_prediction(tree: Trees, node: int, schema: Schema) -> str:
    weight = round(float(tree.weight[node]), 2)
    if tree.value.shape[1] != len(schema.classes):
        value = tree.value[node, 0]
        return f"{format_rounded(value, _choose_decimal_count(value))} ({weight})"
    error_weight = float(tree.weight[node] * (1 - tree.value[node, tree.label[node]]))
    errors = f"/{round(error_weight, 2)}" if error_weight > 1e-6 else ""
    return f"{schema.classes[tree.label[node]]} ({weight}{errors})"


def _choose_decimal_count(value: float) -> int:
    return max(3, 3 - int(f"{value:e}".partition("e")[2]))


def build_tree_diagram(tree: Trees, schema: Schema, learner_name: str) -> TreeDiagram:
    """Return a diagram of `tree` in the names of `schema`, with `learner_name` in its title."""
    is_classifier = tree.value.shape[1] == len(schema.classes)
    nodes = []
    pending = [(0, NONE, 0, "", "")]
    while pending:
        node, parent, depth, edge_label, condition = pending.pop()
        split_text = ""
        if tree.branches[node]:
            name = schema.features[tree.attribute[node]].name
            edges = enumerate(format_branch_conditions(tree, node, schema), int(tree.child[node]))
            for child, test in reversed(list(edges)):
                pending.append((child, node, depth + 1, test, f"{name} {test}"))
            split_text = name or " "
        prediction = _format_node_prediction(tree, node, schema)
        colour_index = int(tree.label[node]) if is_classifier else 0
        nodes.append(
            DiagramNode(
                node, parent, depth, split_text, prediction, edge_label, condition, colour_index
            )
        )
    leaves = f"{tree.count_leaves():,} {'leaf' if tree.count_leaves() == 1 else 'leaves'}"
    legend = "rows/errors" if is_classifier else "rows"
    note = f"{format_count(len(tree), 'node')}, {leaves}. In brackets: training {legend}."
    return TreeDiagram(f"{learner_name} tree for {schema.target.name}", nodes, (note,))
