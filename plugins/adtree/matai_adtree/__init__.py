"""Alternating decision trees."""

from functools import partial
from typing import Literal

import numpy as np

import matai
from matai import iter_inner_folds
from matai.helpers.batches import BatchResult, FoldBatch
from matai.helpers.metrics import compute_error
from matai_adtree.model import AlternatingTree
from matai_adtree.options import GrowthOptions

SearchStrategy = Literal["all", "heaviest", "z_pure", "random"]

INNER_FOLD_COUNT = 5


class LadTree(matai.Learner):
    """Alternating tree for any number of classes.

    Holmes, Pfahringer, Kirkby, Frank and Hall (2002): LogitBoost adds one test a round. On
    complete data the probabilities equal those of Weka's LADTree. Unlike Weka's, it scores a test
    only on rows that have the value, stops when no test helps, and uses row weights.
    """

    name = "ladtree"
    extents = ("iterations",)
    readable = True
    capabilities = matai.ANY_CLASSIFICATION

    iterations: int | Literal["auto"] = matai.param(
        10, "The number of boosting rounds. auto selects it by inner cross-validation.", ge=0
    )
    max_depth: int | None = matai.param(
        None, "The maximum number of tests on a path: 1 boosts stumps.", ge=1
    )
    max_iterations: int = matai.param(50, "The maximum number of rounds that auto tries.", ge=1)

    def count_fits(self) -> int:
        if self.iterations == "auto":
            return (INNER_FOLD_COUNT + 1) * self.max_iterations
        return max(self.iterations, 1)

    def _get_options(self, data: matai.Dataset, rounds: int) -> GrowthOptions:
        return GrowthOptions(rounds, self.max_depth, is_logit=True)

    def grow_tree(self, data: matai.Dataset, rounds: int, seed: int) -> AlternatingTree:
        from matai_adtree.training import grow_alternating_tree

        return grow_alternating_tree(data, self._get_options(data, rounds), seed)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_adtree.training import fit_and_score_alternating_trees

        if self.iterations == "auto" or self.iterations == 0:
            return None
        options = self._get_options(batch.data, self.iterations)
        return fit_and_score_alternating_trees(batch, options)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        if self.iterations == 0:
            # With no rounds the root is the prior, so a longer fit cannot be truncated to this.
            return self.grow_tree(data, 0, seed)
        if self.iterations == "auto":
            return self.grow_tree(data, self._select_round_count(data, seed), seed)
        rounds = self.iterations
        grow = partial(self.grow_tree, data, rounds, seed)
        return self.shared_work(data, seed, rounds, grow, lambda tree: tree.truncate_rounds(rounds))

    def _select_round_count(self, data: matai.Dataset, seed: int) -> int:
        """Return the smallest number of rounds with the minimum cross-validated error."""
        errors = np.zeros(self.max_iterations)
        folds = iter_inner_folds(data, INNER_FOLD_COUNT, matai.derive_seed(seed, "auto"))
        for training, held_out in folds:
            model = self.grow_tree(training, self.max_iterations, seed)
            model = model.bind(training.schema, self.spec)
            stages = model.staged_scores(held_out)
            curve = [compute_error(model.decide(scores), held_out) for scores in stages] or [0]
            errors += np.pad(curve, (0, len(errors) - len(curve)), "edge") * held_out.weights.sum()
        return int(np.argmax(errors <= errors.min() * (1 + 1e-9))) + 1


class AdTree(LadTree):
    """Alternating decision tree: an interpretable boosted model.

    Freund and Mason (1999), with the searches of Pfahringer, Holmes and Kirkby (2001). A row's
    score is the sum of every prediction node that it reaches. The trees and probabilities equal
    those of Weka's ADTree, apart from exact ties. Weka's rejects more than two classes; this one
    then grows a ladtree.
    """

    name = "adtree"

    search: SearchStrategy = matai.param(
        "all", "Search every node, or one path chosen by weight, by Z-pure or at random."
    )

    def _get_options(self, data: matai.Dataset, rounds: int) -> GrowthOptions:
        is_logit = len(data.classes) != 2
        return GrowthOptions(rounds, self.max_depth, is_logit, "all" if is_logit else self.search)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        return super().fit_and_score_batch(batch)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [AdTree, LadTree]
