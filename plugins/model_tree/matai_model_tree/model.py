"""A fitted model tree."""

from dataclasses import replace

import numpy as np

import matai
from matai import Design, Floats, LinearModel, Schema, require
from matai.helpers.arrays import Array
from matai.helpers.linear import AdditiveScoreModel
from matai.helpers.models import normalize_importances, require_array
from matai.helpers.trees import TreeDiagram, build_tree_diagram
from matai.trees import TreeModel, Trees

MAX_PRINTED_MODELS = 100


def _with_leaf_indices(tree: Trees) -> Trees:
    return replace(tree, value=np.cumsum(tree.branches == 0, dtype=np.float64)[:, None] - 1)


def predict_leaf_indices(tree: Trees, data: matai.Dataset) -> Array:
    """Return the index of the leaf of `tree` for each row of `data`, counted in node order."""
    from matai.kernels import TreePredictor

    tree.ensure_validated(data.schema)
    # Replacing the values leaves the tree valid, and validation takes longer than prediction.
    predictor = TreePredictor(_with_leaf_indices(tree).mark_validated(data.schema), data)
    return predictor.accumulate_scores(np.zeros((len(data), 1)), np.ones(1))[:, 0].astype(np.intp)


class LinearLeafModel(AdditiveScoreModel):
    """A regression tree with a linear model at each leaf."""

    stored_name = "LinearLeaves"

    tree: Trees
    design: Design
    # By leaf, after smoothing: a coefficient for each design column, and then the intercept.
    coefficients: Floats

    def _compute_terms(self, data: matai.Dataset) -> Floats:
        terms = self.coefficients[predict_leaf_indices(self.tree, data)]
        terms[:, :-1] *= self.design.matrix(data)
        return terms

    def compute_raw_scores(self, data: matai.Dataset) -> Floats:
        return np.asarray(self._compute_terms(data).sum(axis=1, keepdims=True))

    def contributions(self, data: matai.Dataset, columns: Array) -> Floats:
        contributions = np.zeros((len(data.features) + 1, len(data)))
        np.add.at(
            contributions, np.append(self.design.feature_indices, -1), self._compute_terms(data).T
        )
        return contributions.T

    def build_explanations(self, data: matai.Dataset) -> list[matai.Explanation]:
        leaves = self._list_leaves_in_display_order()
        model_numbers = {leaf: number for number, leaf in enumerate(leaves, 1)}
        row_leaves = predict_leaf_indices(self.tree, data).tolist()
        explanations = []
        for explanation, leaf in zip(super().build_explanations(data), row_leaves, strict=True):
            baseline, *steps = explanation.steps
            baseline = replace(baseline, reason=f"Constant of model {model_numbers[leaf]}")
            explanations.append(replace(explanation, steps=(baseline, *steps)))
        return explanations

    def build_sql_raw_scores(self, query: matai.Query, cells: list[str]) -> list[str]:
        (leaf_index,) = TreeModel(tree=_with_leaf_indices(self.tree)).sql_scores(query, cells)
        leaf_scores = [
            self._build_leaf_model(coefficients).build_sql_raw_scores(query, cells)[0]
            for coefficients in self.coefficients
        ]
        return [query.build_lookup(leaf_index, leaf_scores)]

    def _build_leaf_model(self, coefficients: Floats) -> LinearModel:
        model = LinearModel(
            design=self.design, coefficients=coefficients[:-1, None], intercepts=coefficients[-1:]
        )
        return model.bind(self.schema, self.spec)

    def _list_leaves_in_display_order(self) -> list[int]:
        leaves = np.cumsum(self.tree.branches == 0) - 1
        nodes = build_tree_diagram(self.tree, self.schema, "").nodes
        return [int(leaves[node.node_id]) for node in nodes if not node.split_text]

    def members(self) -> list[LinearModel]:
        """Return each leaf's model, in the order in which the diagram numbers them."""
        return [
            self._build_leaf_model(self.coefficients[leaf])
            for leaf in self._list_leaves_in_display_order()
        ]

    def to_diagram(self) -> TreeDiagram:
        diagram = build_tree_diagram(self.tree, self.schema, self.spec["use"])
        nodes = list(diagram.nodes)
        leaf_count = 0
        for index, node in enumerate(nodes):
            if not node.split_text:
                leaf_count += 1
                text = f"model {leaf_count} ({self.tree.weight[node.node_id]:g})"
                nodes[index] = replace(node, prediction_text=text)
        return replace(diagram, title=f"model_tree for {self.schema.target.name}", nodes=nodes)

    def describe(self) -> str:
        parts = [super().describe()]
        models = self.members()
        for number, model in enumerate(models[:MAX_PRINTED_MODELS], 1):
            (table,) = model.format_coefficient_tables(model.compute_unscaled_coefficients())
            parts.append(f"Model {number}\n{table}")
        omitted_count = len(models) - MAX_PRINTED_MODELS
        if omitted_count > 0:
            parts.append(f"{omitted_count:,} more models are shown only as members.")
        return "\n\n".join(parts)

    def size(self) -> int:
        return len(self.tree)

    def training_importances(self) -> dict[str, float]:
        feature_count = len(self.schema.features)
        weights = self.tree.weight[self.tree.branches == 0]
        squared_slopes = np.bincount(
            self.design.feature_indices, weights @ self.coefficients[:, :-1] ** 2, feature_count
        )
        return normalize_importances(
            self.schema.names, squared_slopes + self.tree.compute_impurity_decrease(feature_count)
        )

    def check(self, schema: Schema) -> None:
        require(
            isinstance(self.tree, Trees) and isinstance(self.design, Design), "a part is missing"
        )
        shape = self.tree.count_leaves(), len(self.design) + 1
        require_array(self.coefficients, np.float64, shape, "coefficients")
