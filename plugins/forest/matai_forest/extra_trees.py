"""Extremely randomised trees."""

from dataclasses import replace

import matai
from matai.helpers.ensembles import BaggingConfig
from matai_forest.forest import Forest, RandomTree


class _ExtraTree(RandomTree):
    name = "extra_trees"


class ExtraTrees(Forest):
    """A forest whose splits are drawn at random.

    Geurts, Ernst and Wehenkel (2006). Every tree is fitted to all the rows. At each node, a sample
    of the non-constant features get one random threshold or one random subset of categories each,
    and the best of those splits is used. Each split learns a side for missing values.
    """

    name = "extra_trees"
    known_as = ("ExtraTree trees=1", "ExtraTreesClassifier", "ExtraTreesRegressor")

    sample: float | None = matai.param(
        None, "Draw a bootstrap sample for each tree, of this fraction of the rows.", gt=0, le=10
    )

    def get_bagging_config(self, data: matai.Dataset) -> BaggingConfig:
        from matai_forest.random_splits import create_random_split_callback

        recipe = replace(self.recipe(data), chooser=create_random_split_callback)
        return BaggingConfig(_ExtraTree(tree_recipe=recipe), self.trees, self.sample)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [ExtraTrees]
