"""The base class of learners that use the tree engine."""

from dataclasses import replace
from typing import Literal

from matai.base.arrays import Floats
from matai.components.capabilities import ANY_DATA
from matai.components.fold_batch import BatchResult, FoldBatch
from matai.components.fold_cache import is_warm_start_enabled
from matai.components.learner import Learner
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.trees.model import TreeModel
from matai.trees.recipe import Recipe
from matai.trees.structure import Trees

Pruning = Literal["cv", "none"] | float

PRUNE_HELP = (
    "The cost-complexity penalty per leaf: a number, none, or cv to choose it by inner "
    "cross-validation."
)
DEPTH_HELP = "The maximum number of splits on any path. By default there is no limit."
MIN_LEAF_HELP = "The minimum total row weight on each side of a split."


class TreeLearner(Learner):
    """A learner of one tree, which the engine grows.

    Subclasses implement `recipe`, and may override `pruned` and `node_values`.
    """

    capabilities = ANY_DATA

    def recipe(self, data: Dataset) -> Recipe:
        """Return the `Recipe` that configures the growth of a tree on `data`."""
        raise NotImplementedError(f"{type(self).__name__} needs a `recipe(self, data)` method.")

    def get_pruning(self) -> Pruning:
        """Return the cost-complexity penalty that `pruned` uses: a number, "cv" or "none"."""
        return "none"

    def pruned(self, tree: Trees, data: Dataset, seed: int) -> Trees:
        """Return the pruned copy of `tree`, which was grown on `data`.

        The default is cost-complexity pruning, whose inner folds are drawn from `seed`.
        """
        penalty = self.get_pruning()
        if penalty == "none":
            return tree
        from matai.trees.pruning import prune_tree

        return prune_tree(tree, data, self.recipe(data), penalty, seed)

    def node_values(self, tree: Trees, data: Dataset) -> Floats:
        """Return a row for each node of `tree`: its class probabilities, or its predicted value.

        `data` is the training set. The default is `tree.value`.
        """
        return tree.value

    def fit_pruned_tree(self, data: Dataset, seed: int) -> Trees:
        """Return the tree that `recipe` and `pruned` define for `data` and `seed`."""
        from matai.trees.grower import fit_unpruned_tree

        recipe = self.recipe(data)
        penalty = self.get_pruning()
        # A warm start shares the unpruned trees, so they cannot be pruned in the workspace.
        if (
            penalty == "none"
            or type(self).pruned is not TreeLearner.pruned
            or recipe.chooser
            or is_warm_start_enabled()
        ):
            return self.pruned(fit_unpruned_tree(data, recipe, seed), data, seed)
        from matai.trees.pruning import grow_and_prune_tree

        return grow_and_prune_tree(data, recipe, penalty, seed)

    def train(self, data: Dataset, seed: int) -> Model:
        tree = self.fit_pruned_tree(data, seed)
        values = self.node_values(tree, data)
        if values is tree.value:
            return self.build_model(tree, data)
        model = self.build_model(tree.with_values(values), data)
        return replace(model, observed_fractions=tree.value) if data.classes else model

    def build_model(self, tree: Trees, data: Dataset) -> TreeModel:
        """Return the model of `tree`, fitted on `data`.

        An override may store additional fields, but must not change the predictions.
        """
        return TreeModel(tree=tree)


def fit_and_score_trees(batch: FoldBatch, recipe: Recipe, pruning: Pruning) -> BatchResult | None:
    """Return `fit_and_score_batch` for a `TreeLearner` that `recipe` and `pruning` alone define.

    `recipe` must be the same for every fold. The result is None if it has a chooser, which is
    created from one fold's rows.
    """
    from matai.trees.folds import FoldGrower
    from matai.trees.pruning import fit_and_score_pruned_trees
    from matai.trees.workspace import acquire_workspace

    if recipe.chooser:
        return None
    if pruning != "none":
        return fit_and_score_pruned_trees(batch, recipe, pruning)
    with acquire_workspace(FoldGrower, batch.data, recipe) as grower:
        return grower.fit_and_score_folds(batch)


def get_ensemble_recipe(learner: Learner, data: Dataset) -> Recipe | None:
    """Return the recipe of `learner` if it alone determines the tree for `data`, or else None.

    An ensemble of such trees can be grown in one kernel call.
    """
    if not isinstance(learner, TreeLearner):
        return None
    for method in ("fit", "train", "fit_pruned_tree", "pruned", "node_values"):
        if getattr(type(learner), method) is not getattr(TreeLearner, method):
            return None
    if learner.select_filters(data) or not data._has_ascending_rows:
        return None
    return learner.recipe(data) if learner.get_pruning() == "none" else None
