"""PART rule lists."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

import matai
from matai.helpers.batches import BatchResult, FoldBatch
from matai.trees import Leaf, Missing, Nominal, Recipe, RuleList, Trees, build_tree
from matai_c45.base import GainRatioLearner

# The `Recipe` fields for which the growth of a partial tree supports a single value.
FIXED_RECIPE_FIELDS = {
    "nominal": Nominal.ALL_CATEGORIES,
    "missing": Missing.SPREAD,
    "max_depth": None,
    "max_splits": None,
    "max_features": None,
}


class Part(GainRatioLearner):
    """Rules, each from the largest leaf of a partial C4.5 tree.

    Frank and Witten (1998), and Weka's PART. A row whose tested value is missing satisfies the
    condition with a fraction of its weight, and the remainder passes to later rules. A subclass of
    `matai_c45.Part` can override `criterion`, `recipe` and `node_values`.
    """

    name = "part"
    _unsupported_overrides: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("pruned", "get_pruning", "fit_pruned_tree"),
            "PART prunes each partial tree while growing it. Set `confidence`, or subclass C45.",
        ),
        "build_model": "PART's model is a rule list. Override `train` instead.",
    }

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_c45.covering import fit_part_rules

        recipe = self._resolve_recipe(data)
        self._validate_recipe(recipe)
        rules = fit_part_rules(data, recipe, self.confidence)
        if type(self).node_values is GainRatioLearner.node_values:
            return rules
        return self._apply_node_values(rules, data)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_c45.covering import fit_and_score_part_rules

        return fit_and_score_part_rules(batch, self._resolve_recipe(batch.data), self.confidence)

    def _validate_recipe(self, recipe: Recipe) -> None:
        for field, expected in FIXED_RECIPE_FIELDS.items():
            actual = getattr(recipe, field)
            if actual != expected:
                raise matai.MataiError(
                    f"{type(self).__name__}.recipe returned {field}={actual!r}, but PART supports "
                    f"only {expected!r}. Change only criterion, min_leaf, min_gain or chooser."
                )

    def _apply_node_values(self, rules: RuleList, data: matai.Dataset) -> RuleList:
        """Return `rules` with the probabilities from `node_values`, called with a leaf per rule."""
        rule_weights = rules.class_weights.sum(axis=1)
        leaves = Trees.concatenate(
            [
                build_tree(Leaf(probabilities, weight=weight), data.schema)
                for probabilities, weight in zip(
                    rules.compute_probabilities(), rule_weights, strict=True
                )
            ]
        )
        values = np.asarray(self.node_values(leaves, data), np.float64)
        return replace(rules, class_weights=values * rule_weights[:, None])


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Part]
