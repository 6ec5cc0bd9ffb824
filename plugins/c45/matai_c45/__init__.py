"""C4.5 decision trees."""

from collections.abc import Mapping
from typing import ClassVar

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.trees import GAINS_HELP, build_gains_model
from matai.trees import TreeModel, Trees
from matai_c45.base import GainRatioChooser, GainRatioLearner
from matai_c45.part import Part

__all__ = ["C45", "Part"]


class C45(GainRatioLearner):
    """Gain-ratio tree with error-based pruning: Weka's J48.

    Quinlan (1993), with release 8's correction for numeric features (Quinlan, 1996). A row whose
    tested value is missing is distributed over all branches with fractional weights. The defaults
    and the trees are J48's, except that row identifiers are excluded before training. J48's binary
    splits, Laplace smoothing and reduced-error pruning are not parameters: subclass
    `matai_c45.C45`, and override `criterion`, `recipe`, `pruned` or `node_values`.
    """

    name = "c45"
    known_as = ("J48", "C4.5")
    has_inner_folds = False
    _unsupported_overrides: ClassVar[Mapping[str, str]] = {
        "get_pruning": "C4.5 does not use cost-complexity pruning. Override `pruned` instead."
    }

    prune: bool = matai.param(True, "Prune by estimated error.")
    raising: bool = matai.param(
        True, "Subtree raising: pruning may replace a node with its heaviest branch."
    )
    show_gains: bool = matai.param(False, GAINS_HELP)

    def pruned(self, tree: Trees, data: matai.Dataset, seed: int) -> Trees:
        """Return `tree` after collapsing and, if `prune` is set, error-based pruning on `data`."""
        from matai_c45.training import prune_c45_tree

        recipe = self._resolve_recipe(data)
        return prune_c45_tree(tree, data, recipe, self._get_confidence(), self.raising)

    def fit_pruned_tree(self, data: matai.Dataset, seed: int) -> Trees:
        from matai_c45.training import fit_c45_tree, grow_c45_tree

        recipe = self._resolve_recipe(data)
        if type(self).pruned is C45.pruned:
            # Pruning in the workspace avoids copying the unpruned tree out and back in.
            return fit_c45_tree(data, recipe, seed, self._get_confidence(), self.raising)
        return self.pruned(grow_c45_tree(data, recipe, seed), data, seed)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_c45.training import fit_and_score_c45_trees

        recipe = self._resolve_recipe(batch.data)
        return fit_and_score_c45_trees(batch, recipe, self._get_confidence(), self.raising)

    def build_model(self, tree: Trees, data: matai.Dataset) -> TreeModel:
        if not self.show_gains:
            return TreeModel(tree=tree)
        from matai_c45.split_selection import get_gain_and_ratio

        recipe = self._resolve_recipe(data)
        has_ratios = isinstance(recipe.chooser, GainRatioChooser)
        return build_gains_model(tree, data, recipe, get_gain_and_ratio if has_ratios else None)

    def _get_confidence(self) -> float | None:
        return self.confidence if self.prune else None


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [C45]
