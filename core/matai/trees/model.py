"""A single fitted tree."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from matai.base.arrays import Array, Floats, get_cached_ones
from matai.columns.schema import Schema
from matai.components.model import Model, has_decision_rule, normalize_importances
from matai.components.record import require, require_array
from matai.data.dataset import Dataset
from matai.export.query import Query
from matai.inspection.explanation import Explanation
from matai.trees.export import define_tree_scores
from matai.trees.structure import Trees

if TYPE_CHECKING:
    from matai.plotting.diagram import TreeDiagram


class TreeModel(Model):
    """A model of one `tree`, which provides drawings, explanations, exports and saving."""

    stored_name = "TreeModel"

    tree: Trees
    # The training rows' class fractions by node, if `node_values` replaced them in `tree`.
    observed_fractions: Floats | None = None

    def infer(self, data: Dataset) -> Floats:
        from matai.trees.prediction import predict_tree

        return predict_tree(self.tree, data)

    def to_diagram(self) -> TreeDiagram:
        from matai.trees.formatting import build_tree_diagram

        tree = self.tree
        if self.classes and has_decision_rule(self):
            tree = replace(tree, label=self.compute_decisions(tree.value).astype(np.int32))
        if self.observed_fractions is not None:
            tree = replace(tree, value=self.observed_fractions)
        return build_tree_diagram(tree, self.schema, self.spec["use"])

    def size(self) -> int:
        return len(self.tree)

    def training_importances(self) -> dict[str, float]:
        return normalize_importances(
            self.schema.names, self.tree.compute_impurity_decrease(len(self.schema.features))
        )

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        from matai.trees.explanation import explain_paths

        return explain_paths(self, self.tree, data)

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        from matai.trees.shapley import compute_shapley_values

        return compute_shapley_values(
            self.tree, data, columns, get_cached_ones(1), False, self.schema.output_count
        )

    def sql_scores(self, query: Query, cells: list[str]) -> list[str]:
        return define_tree_scores(self.tree, query, cells)

    def check(self, schema: Schema) -> None:
        require(isinstance(self.tree, Trees) and len(self.tree.roots) == 1, "the tree is missing")
        require(
            self.tree.value.shape[1] == schema.output_count, "the values do not match the classes"
        )
        if self.observed_fractions is not None:
            require_array(
                self.observed_fractions, np.float64, self.tree.value.shape, "observed_fractions"
            )
