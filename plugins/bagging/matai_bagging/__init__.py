"""Bagging."""

from collections.abc import Sequence
from dataclasses import replace

import matai
from matai.helpers.ensembles import BaggingConfig, BaggingLearner


class Bagging(BaggingLearner):
    """The mean of any learner over bootstrap samples.

    Breiman (1996). Rows are drawn in proportion to their weights, and the model reports its
    out-of-bag error. Weka's default base is REPTree; here it is an unpruned cart.
    """

    name = "bagging"
    extents = ("members",)

    base: matai.Learner = matai.param({"use": "cart", "prune": "none"}, "The learner to bag.")
    members: int = matai.param(10, "The number of bootstrap samples.", ge=1)
    sample: float = matai.param(
        1.0, "The size of each sample, as a fraction of the rows.", gt=0, le=10
    )

    def completed(self, builder: matai.Builder) -> Bagging:
        self.reject_inner_decision_rules()
        return self

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return [self.base]

    def count_fits(self) -> int:
        return self.members * self.base.count_fits()

    def effective_capabilities(self) -> matai.Capabilities:
        return replace(self.base.overall_capabilities(), weights=True)

    def get_bagging_config(self, data: matai.Dataset) -> BaggingConfig:
        return BaggingConfig(self.base, self.members, self.sample)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Bagging]
