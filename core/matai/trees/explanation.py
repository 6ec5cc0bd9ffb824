"""A row's path through one tree, with the change that each test makes to its prediction."""

from itertools import pairwise

import numpy as np

from matai.base.arrays import Array, Floats
from matai.components.model import Model, format_predictions
from matai.data.dataset import Dataset
from matai.inspection.explanation import (
    START_REASON,
    Explanation,
    Step,
    build_explained_outputs,
    select_explained_classes,
)
from matai.trees.formatting import format_branch_conditions
from matai.trees.structure import Trees


def select_explained_outputs(model: Model, scores: Floats) -> tuple[Array, list[str], list[str]]:
    """Return, for each row of `scores`, the column to explain, the prediction and the measure."""
    predictions = format_predictions(model, scores)
    if not model.classes:
        return np.zeros(len(scores), np.intp), predictions, [model.schema.target.name] * len(scores)
    columns = select_explained_classes(model, scores)
    return columns, predictions, [f"probability of {model.classes[column]}" for column in columns]


def explain_paths(model: Model, tree: Trees, data: Dataset) -> list[Explanation]:
    """Return an explanation for each row of `data`, with a step for each branch of `tree` taken."""
    from matai.trees.prediction import TreePredictor

    parents = tree.compute_parents()
    columns, predictions, measures = select_explained_outputs(model, model.scores(data))
    outputs = build_explained_outputs(model, columns, measures, tree.value.shape[1])
    paths = TreePredictor(tree, data).compute_paths()
    offsets = paths.row_index.searchsorted(np.arange(len(data) + 1))
    explanations = []
    for row_index, (start, end) in enumerate(pairwise(offsets)):
        node_scores = tree.value[:, columns[row_index]]
        steps = [Step(START_REASON, "", float(node_scores[0]))]
        for node, fraction in zip(
            paths.node[start + 1 : end], paths.fraction[start + 1 : end], strict=True
        ):
            parent = parents[node]
            feature = data.features[tree.attribute[parent]]
            conditions = format_branch_conditions(tree, parent, data.schema)
            reason = f"{feature.name} {conditions[node - tree.child[parent]]}"
            if fraction < 1:
                reason += f" ({fraction:.0%} of the row)"
            if data.is_sparse:
                value = data.column(feature.name)[row_index]
            else:
                value = data.X[row_index, tree.attribute[parent]]
            change = float(fraction * (node_scores[node] - node_scores[parent]))
            steps.append(Step(reason, feature.format_value(value), change))
        nodes = frozenset(paths.node[start:end].tolist())
        output = outputs[row_index]
        explanations.append(output.build_explanation(predictions[row_index], steps, nodes))
    return explanations
