"""The conclusion of a comparison, claiming no more than its tests support."""

import numpy as np

from matai.analysis.comparison import Comparison, Verdict
from matai.analysis.readability import compute_readability_tradeoff
from matai.base.text import format_count
from matai.report.comparison_tables import format_p_expression, format_score


def _join_labels(labels: list[str]) -> str:
    return " and ".join([", ".join(labels[:-1]), labels[-1]] if len(labels) > 1 else labels)


def format_conclusion(comparison: Comparison) -> str:
    """Return a paragraph on the best learner of `comparison` and the significance of its lead."""
    dataset_count = len(comparison.complete_means)
    if not dataset_count:
        return "No dataset has a result for every learner, so there is no overall finding."
    if len(comparison.ranked_learners) == 1:
        mean = _format_score_with_unit(comparison, comparison.complete_means.mean())
        return (
            f"{comparison.ranked_learners[0]} has a mean {comparison.metric.label} of {mean} on "
            f"{format_count(dataset_count, 'dataset')}."
        )
    if comparison.can_rank:
        text = _describe_multiple_datasets(comparison)
    else:
        text = _describe_single_dataset(comparison)
    if comparison.excluded_datasets:
        names = _join_labels(comparison.excluded_datasets)
        text += f" This leaves out {names}, where a learner has no result."
    return text


def _format_score_with_unit(comparison: Comparison, value: float) -> str:
    unit = "%" if comparison.metric.is_rate else ""
    return format_score(comparison, value) + unit


def _describe_significance(comparison: Comparison) -> str:
    return "significantly" if comparison.options.test == "t" else "very probably"


def _describe_best_learners(comparison: Comparison) -> tuple[int, str]:
    """Return the index of the first best learner, and all the best as a subject and verb."""
    ranks = comparison.mean_ranks
    labels = [comparison.ranked_learners[index] for index in np.flatnonzero(ranks == ranks.min())]
    return int(ranks.argmin()), f"{_join_labels(labels)} {'has' if len(labels) == 1 else 'share'}"


def _describe_single_dataset(comparison: Comparison) -> str:
    task, entries = next(
        (task, entries)
        for task, entries in zip(comparison.tasks, comparison.entries, strict=True)
        if task.name not in comparison.excluded_datasets
    )
    best_index, subject = _describe_best_learners(comparison)
    score = _format_score_with_unit(comparison, comparison.complete_means[0, best_index])
    summary = f"On {task.name}, {subject} the best {comparison.metric.label} ({score})."
    verdicts = {
        label: entry.verdict for label, entry in zip(comparison.learners, entries, strict=True)
    }
    if not any(verdicts.values()):
        reason = task.untestable_reason or "no learner has scores on the baseline's folds"
        return f"{summary} No difference was tested: {reason}."
    adverb = _describe_significance(comparison)
    claims = []
    for verdict in (Verdict.BETTER, Verdict.WORSE):
        labels = [label for label in verdicts if verdicts[label] == verdict]
        if labels:
            verb = "is" if len(labels) == 1 else "are"
            claims.append(
                f"{_join_labels(labels)} {verb} {adverb} {verdict} than {comparison.baseline}."
            )
    if not claims:
        claims.append(f"No learner is {adverb} better or worse than {comparison.baseline}.")
    return " ".join([summary, *claims])


def _format_count_or_none(count: int) -> str:
    return f"{count:,}" if count else "none"


def _describe_per_dataset_tests(comparison: Comparison, best_learner: str) -> str:
    """Summarize the significance marks of `best_learner` in the scores table."""
    if best_learner == comparison.baseline:
        counts = [comparison.count_wins_ties_losses(label) for label in comparison.learners]
        losses, ties, wins = np.sum(counts, axis=0).tolist()
        opponent = "another learner"
        preposition = "in"
        unit = "comparison"
    else:
        wins, ties, losses = comparison.count_wins_ties_losses(best_learner)
        opponent = comparison.baseline
        preposition = "on"
        unit = "dataset"
    test_count = wins + ties + losses
    if not test_count:
        return ""
    return (
        f"Taking each dataset alone, {best_learner} is {_describe_significance(comparison)} "
        f"better than {opponent} {preposition} {_format_count_or_none(wins)} of "
        f"{format_count(test_count, unit)}, and worse {preposition} "
        f"{_format_count_or_none(losses)}."
    )


def _describe_rank_tests(comparison: Comparison, best_index: int) -> str:
    best_learner = comparison.ranked_learners[best_index]
    learner_count = len(comparison.ranked_learners)
    test_result = f"(Friedman test, {format_p_expression(comparison.friedman.p_value)})"
    is_significant = comparison.friedman.p_value <= comparison.options.alpha
    if is_significant:
        summary = f"The learners are not all alike {test_result}"
    else:
        summary = f"Over all datasets, the differences could be chance {test_result}"
    if len(comparison.complete_means) < comparison.min_dataset_count:
        return (
            f"{summary}. There are too few datasets to test pairs over all of them: "
            f"{learner_count} learners need at least {comparison.min_dataset_count}."
        )
    differences = comparison.ranking_scores[:, [best_index]] - comparison.ranking_scores
    is_worse = comparison.significance_mask[best_index] & (np.median(differences, axis=0) >= 0)
    worse_learners = [comparison.ranked_learners[index] for index in np.flatnonzero(is_worse)]
    if not worse_learners:
        if is_significant:
            summary += f", but {best_learner}'s overall lead on any one of them could be chance"
        return f"{summary}."
    text = (
        f"{summary}, and over all datasets {best_learner} is significantly better than "
        f"{_join_labels(worse_learners)}."
    )
    if len(worse_learners) < learner_count - 1:
        text += " Its lead over the rest could be chance."
    return text


def _describe_multiple_datasets(comparison: Comparison) -> str:
    best_index, subject = _describe_best_learners(comparison)
    sentences = (
        f"Over {len(comparison.complete_means)} datasets, {subject} the best mean rank by "
        f"{comparison.metric.label} ({comparison.mean_ranks[best_index]:.2f}).",
        _describe_per_dataset_tests(comparison, comparison.ranked_learners[best_index]),
        _describe_rank_tests(comparison, best_index),
    )
    return " ".join(filter(None, sentences))


def describe_readability_tradeoff(comparison: Comparison) -> str:
    """Return a sentence on the score that the best readable learner of `comparison` loses.

    It is empty unless some learners are readable and some are not.
    """
    tradeoff = compute_readability_tradeoff(comparison)
    if not tradeoff:
        return ""
    best_learner = tradeoff.best_learner
    if tradeoff.readable_learner == best_learner:
        return f"The leading learner, {best_learner}, is also one whose models can be read."

    def format_loss(value: float) -> str:
        if tradeoff.is_relative:
            return f"{value:.1%}"
        return format_score(comparison, value, np.abs(comparison.complete_means).max())

    interval = ""
    if tradeoff.interval:
        units = "datasets" if comparison.can_rank else "folds"
        bounds = " to ".join(map(format_loss, tradeoff.interval))
        interval = f" ({1 - comparison.options.alpha:.0%} interval over {units}: {bounds})"
    loss = format_loss(tradeoff.loss)
    if comparison.metric.is_rate:
        loss += " points"
    metric = comparison.metric.label
    if tradeoff.is_relative:
        claim = f"is behind {best_learner} by {loss} of {best_learner}'s {metric}"
    else:
        claim = f"gives up {loss} of {metric} against {best_learner}"
    criterion = " by mean rank" if comparison.can_rank else ""
    return f"The best readable model{criterion}, {tradeoff.readable_learner}, {claim}{interval}."
