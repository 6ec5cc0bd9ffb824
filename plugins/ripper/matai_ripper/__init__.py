"""RIPPER."""

import matai
from matai.helpers.batches import BatchResult, FoldBatch


class Ripper(matai.Learner):
    """A short list of rules, grown, pruned and revised.

    Cohen (1995), and Weka's JRip. Rules are learned for the classes in order of increasing
    frequency, and the most frequent class is the default. A missing value satisfies no condition.
    Rows are split at random into growing and pruning sets, so agreement is statistical. Thresholds
    are midpoints between two values, whereas JRip's are observed values.
    """

    name = "ripper"
    readable = True
    default_for = ("experiments",)
    known_as = ("JRip",)
    capabilities = matai.ANY_CLASSIFICATION

    min_leaf: float = matai.param(
        2.0, "The minimum weight of its class that a rule must cover as it grows.", gt=0
    )
    optimizations: int = matai.param(
        2, "The number of passes that compare each rule with a replacement and a revision.", ge=0
    )

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_ripper.training import fit_ripper_rules

        return fit_ripper_rules(data, self.min_leaf, self.optimizations, seed)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_ripper.training import fit_and_score_ripper_rules

        return fit_and_score_ripper_rules(batch, self.min_leaf, self.optimizations)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Ripper]
