"""An alternating tree as a diagram, and as explanations."""

import numpy as np

import matai
from matai import Explanation, Floats
from matai.helpers.formatting import format_count, format_rounded
from matai.helpers.models import (
    ExplainedOutput,
    Step,
    format_predictions,
    get_raw_score_sign,
    select_explained_classes,
)
from matai.helpers.trees import (
    DiagramNode,
    TreeDiagram,
    describe_feature_domains,
    format_comparisons,
)
from matai_adtree.legend import find_decision_threshold, format_legend, get_positive_class_index
from matai_adtree.nodes import AlternatingNodes


def _format_edges(tree: AlternatingNodes, test: int) -> tuple[str, tuple[str, str]]:
    """Return the name of the feature of `test`, and the conditions of its two branches."""
    feature = tree.schema.features[tree.feature[test]]
    operand = tree.operand[test]
    if not feature.has_labels:
        return feature.name, format_comparisons(feature, operand, is_strict=True)
    label = feature.format_value(operand)
    if len(feature.labels) == 2:
        return feature.name, (f"= {label}", f"= {feature.format_value(1 - operand)}")
    return feature.name, (f"= {label}", f"!= {label}")


def _get_colour_index(scores: Floats) -> int | None:
    if not scores.any():
        return None
    return int(scores[0] > 0) if len(scores) == 1 else int(scores.argmax())


def _get_decision_node_index(tree: AlternatingNodes, test: int) -> int:
    return len(tree.node_scores) + test


def build_diagram(tree: AlternatingNodes) -> TreeDiagram:
    """Return the prediction nodes and decision nodes of `tree` in depth-first order."""
    has_single_score = len(tree.root) < len(tree.classes)
    sign = get_raw_score_sign(tree) if has_single_score else 1
    threshold = find_decision_threshold(tree) if len(tree.classes) == 2 else None

    def build_prediction_node(
        node: int, parent: int, depth: int, condition: str = ""
    ) -> DiagramNode:
        scores = sign * tree.node_scores[node]
        return DiagramNode(
            node,
            parent,
            depth,
            prediction_text=", ".join(map(format_rounded, scores)),
            edge_label=("no", "yes")[node % 2] if node else "",
            condition=condition,
            colour_index=_get_colour_index(tree.node_scores[node]),
            boosting_round=(node + 1) // 2,
            score=float(scores[0]),
            class_scores=() if has_single_score else tuple(scores.tolist()),
        )

    nodes = []
    pending = [build_prediction_node(0, -1, 0)]
    while pending:
        node = pending.pop()
        nodes.append(node)
        if node.split_text:
            continue
        depth = node.depth + 1
        for test in np.flatnonzero(tree.parent == node.node_id)[::-1].tolist():
            name, edges = _format_edges(tree, test)
            decision = _get_decision_node_index(tree, test)
            for side in (1, 0):
                child = 2 * test + 1 + side
                pending.append(
                    build_prediction_node(child, decision, depth, f"{name} {edges[side]}")
                )
            split_text = f"{test + 1}: {name} {edges[0]}"
            pending.append(DiagramNode(decision, node.node_id, depth, split_text=split_text))
    size_note = (
        f"{format_count(tree.size(), 'node')}, of which {len(tree.node_scores):,} are prediction "
        "nodes."
    )
    domains = describe_feature_domains(
        tree.schema.features[index] for index in np.unique(tree.feature)
    )
    return TreeDiagram(
        _format_title(tree),
        nodes,
        (format_legend(tree, threshold), size_note),
        is_additive=True,
        known_values=domains,
        classes=tree.classes,
        log_odds_per_point=float(has_single_score),
        threshold=threshold if has_single_score else None,
        positive_index=get_positive_class_index(tree),
    )


def _format_title(tree: AlternatingNodes) -> str:
    target = tree.schema.target.name
    if len(tree.root) < len(tree.classes):
        return f"Alternating decision tree for {target}"
    suffix = f", because it has {format_count(len(tree.classes), 'class')}"
    return f"LADTree for {target}" + (suffix if tree.spec["use"] == "adtree" else "")


def _select_explained_outputs(tree: AlternatingNodes, scores: Floats) -> list[ExplainedOutput]:
    if len(tree.root) < len(tree.classes):
        label = tree.classes[get_positive_class_index(tree)]
        output = ExplainedOutput(f"score for {label}", label, 0, get_raw_score_sign(tree))
        return [output] * len(scores)
    return [
        ExplainedOutput(f"score for {tree.classes[index]}", tree.classes[index], index)
        for index in select_explained_classes(tree, scores).tolist()
    ]


def build_explanations(tree: AlternatingNodes, data: matai.Dataset) -> list[Explanation]:
    """Return an explanation for each row of `data`, with a step for each node reached."""
    reached = tree.compute_reached_mask(data)
    scores = tree.scores(data)
    predictions = format_predictions(tree, scores)
    edges = [_format_edges(tree, test) for test in range(len(tree.parent))]
    columns = [data.column(data.features[index].name) for index in tree.feature]
    explanations = []
    for row_index, output in enumerate(_select_explained_outputs(tree, scores)):
        node_scores = tree.node_scores[:, output.score_index]
        steps = [Step("(0) root", "", float(node_scores[0]))]
        nodes = {0}
        for node in np.flatnonzero(reached[:, row_index])[1:].tolist():
            test, side = divmod(node - 1, 2)
            reason = f"({test + 1}) {edges[test][0]} {edges[test][1][side]}"
            value = data.features[tree.feature[test]].format_value(columns[test][row_index])
            steps.append(Step(reason, value, float(node_scores[node])))
            nodes |= {node, _get_decision_node_index(tree, test)}
        explanations.append(
            output.build_explanation(predictions[row_index], steps, frozenset(nodes))
        )
    return explanations
