"""The loss in score from choosing a human-readable model."""

from typing import NamedTuple

import numpy as np

from matai.analysis.comparison import Comparison
from matai.analysis.paired import compute_paired_difference
from matai.experiment.manifest import PUBLISHED_LEARNER


class ReadabilityTradeoff(NamedTuple):
    """The `loss` of `readable_learner` against `best_learner`: a fraction if `is_relative`."""

    readable_learner: str
    best_learner: str
    loss: float
    interval: tuple[float, float] | None
    is_relative: bool


def compute_readability_tradeoff(comparison: Comparison) -> ReadabilityTradeoff | None:
    """Return the loss of the best readable learner in `comparison` against the best of all.

    Both are selected by mean rank. Returns None unless some learners are readable and some not.
    """
    manifest = comparison.score_table.manifest
    labels = comparison.ranked_learners
    means = comparison.complete_means
    is_readable = np.isin(labels, manifest.readable_learners)
    # The readability of a published learner's models is unknown.
    is_fitted = np.array(
        [manifest.learners[label]["use"] != PUBLISHED_LEARNER for label in labels], bool
    )
    if not len(means) or is_readable[is_fitted].all() or not is_readable.any():
        return None
    ranks = np.where(is_fitted, comparison.mean_ranks, np.inf)
    readable_index = int(np.where(is_readable, ranks, np.inf).argmin())
    best_index = readable_index if ranks[readable_index] == ranks.min() else int(ranks.argmin())
    scores = means if comparison.metric.higher_is_better else -means
    is_relative = len(means) > 1 and not comparison.metric.is_rate
    if is_relative:
        best_scores = scores[:, [best_index]]
        scores = scores / np.where(best_scores, np.abs(best_scores), 1)
    difference = compute_paired_difference(scores[:, best_index], scores[:, readable_index], 0)
    if len(scores) == 1:
        (task,) = (
            task for task in comparison.tasks if task.name not in comparison.excluded_datasets
        )
        pair = [labels[best_index], labels[readable_index]]
        if not comparison.metric.higher_is_better:
            pair.reverse()
        difference = comparison.compute_difference(task, *pair)
    interval = difference.compute_interval(comparison.options.alpha) if difference else None
    loss = float((scores[:, best_index] - scores[:, readable_index]).mean())
    return ReadabilityTradeoff(
        labels[readable_index], labels[best_index], loss, interval, is_relative
    )
