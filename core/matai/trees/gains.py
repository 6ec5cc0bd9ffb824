"""Tables of every feature's gain at a tree's first nodes, for teaching."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from matai.base.tables import format_text_table
from matai.base.text import escape_control_characters
from matai.data.dataset import Dataset
from matai.trees.formatting import build_tree_diagram, format_threshold
from matai.trees.model import TreeModel
from matai.trees.recipe import Recipe
from matai.trees.structure import Trees

MAX_DISPLAYED_NODES = 20
GAINS_HELP = f"Print each attribute's gain at the first {MAX_DISPLAYED_NODES} tests."

Gains = dict[str, dict[str, float]]


class GainsModel(TreeModel):
    """A tree that prints `gains[node's conditions][candidate test]`, and `ratios` if it has any."""

    stored_name = "GainsModel"

    gains: Gains
    ratios: Gains | None = None

    def describe(self) -> str:
        parts = [super().describe()]
        headers = ["Test", "Gain", "Gain ratio" if self.ratios else "Exactly"]
        for path, gains in self.gains.items():
            ratios = self.ratios[path] if self.ratios else None
            rows = []
            for test, gain in gains.items():
                detail = f"{ratios[test]:.6f}" if ratios else _format_exact_fraction(gain)
                rows.append([test, f"{gain:.6f}", detail])
            table = format_text_table(headers, rows)
            parts.append(f"Gains at {escape_control_characters(path)}\n{table}")
        return "\n\n".join(parts)


def _format_exact_fraction(gain: float) -> str:
    nearest = Fraction(gain).limit_denominator(10_000)
    return str(nearest) if abs(nearest - gain) < 1e-13 else ""


def build_gains_model(
    tree: Trees,
    data: Dataset,
    recipe: Recipe,
    measure: Callable[[Any, int], Sequence[float]] | None = None,
) -> GainsModel:
    """Return a model of `tree`, with the gains that `recipe` finds on `data` at its first nodes.

    `measure` returns a feature's gain and gain ratio, from the `SplitFinder` that has just searched
    the feature, and the feature's index.
    """
    from matai.trees.split_finder import SplitFinder

    gains: Gains = {}
    ratios: Gains = {}
    for path, rows in _iter_node_datasets(tree, data):
        finder = SplitFinder(rows, replace(recipe, min_gain=0))
        search = finder.search
        gains[path] = {}
        ratios[path] = {}
        for feature_index, feature in enumerate(data.features):
            if not finder.find_split(feature_index):
                continue
            test = feature.name
            if not feature.has_labels:
                test += f" <= {format_threshold(feature, search.threshold)}"
            gains[path][test] = max(search.gain / search.node.weight, 0.0)
            if measure:
                gains[path][test], ratios[path][test] = measure(finder, feature_index)
    return GainsModel(tree=tree, gains=gains, ratios=ratios if measure else None)


def _iter_node_datasets(tree: Trees, data: Dataset) -> Iterator[tuple[str, Dataset]]:
    """Yield the conditions and the weighted rows of the root and the first internal nodes."""
    from matai.trees.prediction import TreePredictor

    paths = TreePredictor(tree, data).compute_paths()
    conditions: dict[int, list[str]] = {}
    for node in build_tree_diagram(tree, data.schema, "").nodes:
        if (node.split_text or not node.depth) and len(conditions) < MAX_DISPLAYED_NODES:
            path = [*conditions[node.parent_id], node.condition] if node.depth else []
            conditions[node.node_id] = path
            is_at_node = paths.node == node.node_id
            row_indices = paths.row_index[is_at_node]
            weights = data.weights[row_indices] * paths.fraction[is_at_node]
            yield " and ".join(path) or "the root", data.take(row_indices, weights)
