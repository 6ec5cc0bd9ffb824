"""One metric's scores for every learner and dataset of a task, with their tests."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from matai.analysis import ranks
from matai.analysis.paired import PairedDifference, compute_paired_difference
from matai.base.arrays import Array, Floats
from matai.base.errors import MataiError, quote_text, suggest_name
from matai.experiment.manifest import Metric, Task
from matai.experiment.scoring import CellIssue, ScoreTable
from matai.metrics.aggregation import PoolingReason

TESTS = ("t", "bayes")
POST_HOC_TESTS = ("wilcoxon", "nemenyi")
DEFAULT_ROPE = 0.01


class Verdict(StrEnum):
    """The result of a test against the baseline. The values are for display."""

    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    UNDECIDED = "undecided"
    NOT_TESTED = ""


@dataclass(frozen=True)
class AnalysisOptions:
    """The options of a comparison.

    `rope` is the half-width of the region of practical equivalence, in the metric's stored units:
    0.01 is one percentage point of accuracy.
    """

    baseline: str | None = None
    test: str = "t"
    post_hoc: str = "wilcoxon"
    alpha: float = 0.05
    rope: float | None = None
    # For tables: the decimals in a score, and whether its standard deviation follows.
    digits: int | None = None
    deviations: bool = True

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("test", self.test, TESTS),
            ("post-hoc test", self.post_hoc, POST_HOC_TESTS),
        ):
            if value not in allowed:
                raise MataiError(
                    f"There is no {name} {quote_text(value)}. {suggest_name(value, allowed)}"
                )
        if not 0 < self.alpha < 0.5:
            raise MataiError(f"`alpha` is {self.alpha}. Give an alpha between 0 and 0.5.")
        if not 0 <= (self.rope or 0) < math.inf:
            raise MataiError(f"`rope` is {self.rope}. Give a finite rope of 0 or more.")


@dataclass(frozen=True)
class ComparisonEntry:
    """One learner's score on one dataset, and its test against the baseline."""

    mean: float
    std: float
    undefined_fold_count: int
    pooling: PoolingReason
    issue: CellIssue | None
    difference: PairedDifference | None = None
    # The posterior probabilities of being worse than, equivalent to, and better than the baseline.
    probabilities: tuple[float, float, float] | None = None
    verdict: Verdict = Verdict.NOT_TESTED


def _round_to_published(means: Floats, resolutions: Floats) -> Floats:
    """Round to the coarsest resolution. A mean halfway between two figures ties a published one."""
    resolution = resolutions.max()
    units = means / resolution
    rounded_units: Floats = np.rint(units)
    for published_units in rounded_units[resolutions == resolution]:
        rounded_units[np.abs(units - published_units) <= 0.5 + 1e-9] = published_units
    return rounded_units * float(resolution)


class Comparison:
    """The scores on `metric` of every learner on the datasets of `task_type`, with tests.

    `entries` and `means` are indexed `[dataset, learner]`.
    """

    def __init__(
        self, score_table: ScoreTable, metric: Metric, task_type: str, options: AnalysisOptions
    ) -> None:
        self.score_table = score_table
        self.metric = metric
        self.task_type = task_type
        self.options = options
        # Rates are stored as fractions and printed as percentages.
        self.display_scale = 100 if metric.is_rate else 1
        self.learners = list(score_table.manifest.learners)
        self.baseline = options.baseline or score_table.manifest.baseline
        if self.baseline not in self.learners:
            message = f"No learner is labelled {quote_text(self.baseline)}."
            raise MataiError(f"{message} {suggest_name(self.baseline, self.learners)}")
        self.tasks = [task for task in score_table.manifest.tasks if task.task_type == task_type]
        self.entries = [
            [self._build_entry(task, label) for label in self.learners] for task in self.tasks
        ]
        self.means = np.array([[entry.mean for entry in row] for row in self.entries])

    def _build_entry(self, task: Task, learner: str) -> ComparisonEntry:
        score_table = self.score_table
        metric = self.metric
        cell = score_table.get_cell(task.name, learner)
        if issue := score_table.get_issue(cell):
            return ComparisonEntry(math.nan, math.nan, 0, PoolingReason.NONE, issue)
        if not cell.key:
            published_mean = score_table.get_mean(cell, metric)
            return ComparisonEntry(published_mean, math.nan, 0, PoolingReason.NONE, None)
        task = score_table.get_task(cell)
        fold_scores, mean, pooling, samples = score_table.get_aggregate(cell, metric)
        defined_samples = samples[~np.isnan(samples)]
        # The standard deviation over single-row folds does not measure the learner's variability.
        has_multirow_folds = len(samples) < task.row_count * len(set(task.repeat_numbers))
        std = math.nan
        if len(defined_samples) > 1 and has_multirow_folds:
            std = float(defined_samples.std(ddof=1))
        entry = ComparisonEntry(mean, std, int(np.isnan(fold_scores).sum()), pooling, None)
        difference = self.compute_difference(task, learner, self.baseline)
        if difference is None:
            return entry
        rope = self.options.rope
        if rope is None:
            rope = DEFAULT_ROPE
            if not metric.is_rate:
                baseline_cell = score_table.get_cell(task.name, self.baseline)
                rope *= abs(score_table.get_mean(baseline_cell, metric))
        below, within, above = difference.compute_rope_probabilities(rope)
        probabilities = (
            (below, within, above) if metric.higher_is_better else (above, within, below)
        )
        verdict = self._decide_verdict(difference, probabilities)
        return replace(entry, difference=difference, probabilities=probabilities, verdict=verdict)

    def has_same_folds(self, task: Task, learner: str, other: str) -> bool:
        """Return whether `learner` and `other` were tested on the same folds of `task`."""
        first, second = (self.score_table.get_cell(task.name, label) for label in (learner, other))
        return (
            bool(first.key and second.key)
            and self.score_table.get_task(first).fold_ids
            == self.score_table.get_task(second).fold_ids
        )

    def compute_difference(self, task: Task, learner: str, other: str) -> PairedDifference | None:
        """Return `learner` minus `other` on `task`, or None if no paired test is possible."""
        score_table = self.score_table
        cells = [score_table.get_cell(task.name, label) for label in (learner, other)]
        task = score_table.get_task(cells[0])
        if (
            learner == other
            or task.untestable_reason
            or any(map(score_table.get_issue, cells))
            or not self.has_same_folds(task, learner, other)
        ):
            return None
        scores, other_scores = (
            score_table.get_aggregate(cell, self.metric).paired_samples for cell in cells
        )
        if task.duplicate_repeats:
            scores = np.where(np.isin(task.repeat_numbers, task.duplicate_repeats), np.nan, scores)
        return compute_paired_difference(scores, other_scores, task.test_train_ratio)

    def _decide_verdict(
        self, difference: PairedDifference, probabilities: tuple[float, float, float]
    ) -> Verdict:
        if self.options.test == "bayes":
            if max(probabilities) >= 1 - self.options.alpha:
                verdicts = Verdict.WORSE, Verdict.EQUIVALENT, Verdict.BETTER
                return verdicts[int(np.argmax(probabilities))]
            return Verdict.UNDECIDED
        if difference.p_value > self.options.alpha:
            return Verdict.UNDECIDED
        is_higher = difference.mean > 0
        return Verdict.BETTER if is_higher == self.metric.higher_is_better else Verdict.WORSE

    def count_wins_ties_losses(self, learner: str) -> tuple[int, int, int]:
        """Return the wins, ties and losses of `learner` against the baseline, where tested."""
        verdicts = [row[self.learners.index(learner)].verdict for row in self.entries]
        wins = verdicts.count(Verdict.BETTER)
        losses = verdicts.count(Verdict.WORSE)
        ties = verdicts.count(Verdict.EQUIVALENT) + verdicts.count(Verdict.UNDECIDED)
        return wins, ties, losses

    @cached_property
    def _complete_masks(self) -> tuple[Array, Array]:
        """The masks of the datasets and of the learners that are ranked."""
        learner_mask = ~np.isnan(self.means).all(axis=0)
        dataset_mask = ~np.isnan(self.means[:, learner_mask]).any(axis=1) & learner_mask.any()
        return dataset_mask, learner_mask

    @property
    def ranked_learners(self) -> list[str]:
        """The learners that have any result."""
        return [
            label
            for label, is_complete in zip(self.learners, self._complete_masks[1], strict=True)
            if is_complete
        ]

    @cached_property
    def excluded_datasets(self) -> list[str]:
        """Datasets on which one of `ranked_learners` has no result."""
        return [
            task.name
            for task, is_complete in zip(self.tasks, self._complete_masks[0], strict=True)
            if not is_complete
        ]

    @cached_property
    def complete_means(self) -> Floats:
        """`[dataset, learner]` means of `ranked_learners`, without `excluded_datasets`."""
        means: Floats = self.means[np.ix_(*self._complete_masks)]
        return means

    @cached_property
    def ranking_scores(self) -> Floats:
        """`complete_means`, rounded to any published precision and signed so higher is better."""
        means = self.complete_means.copy()
        names = [task.name for task in self.tasks if task.name not in self.excluded_datasets]
        for row, name in zip(means, names, strict=True):
            resolutions = [
                self.score_table.resolutions.get((name, label), 0.0)
                for label in self.ranked_learners
            ]
            if any(resolutions):
                row[:] = _round_to_published(row, np.array(resolutions))
        return means if self.metric.higher_is_better else -means

    @property
    def can_rank(self) -> bool:
        return len(self.complete_means) > 1 and len(self.ranked_learners) > 1

    @cached_property
    def mean_ranks(self) -> Floats:
        means: Floats = ranks.compute_ranks(self.ranking_scores).mean(axis=0)
        return means

    @cached_property
    def friedman(self) -> ranks.FriedmanResult:
        return ranks.run_friedman_test(self.ranking_scores)

    @cached_property
    def pairwise_p_values(self) -> Floats:
        run_test = (
            ranks.run_nemenyi_test
            if self.options.post_hoc == "nemenyi"
            else ranks.run_wilcoxon_holm_tests
        )
        return run_test(self.ranking_scores)

    @property
    def min_dataset_count(self) -> int:
        """The minimum number of datasets on which the post-hoc test can be significant."""
        compute_minimum = (
            ranks.compute_nemenyi_min_datasets
            if self.options.post_hoc == "nemenyi"
            else ranks.compute_wilcoxon_min_datasets
        )
        return compute_minimum(len(self.ranked_learners), self.options.alpha)

    @property
    def significance_mask(self) -> Array:
        """`[a, b]`. No pair counts as different unless the Friedman test finds a difference."""
        alpha = self.options.alpha
        return (self.pairwise_p_values <= alpha) & (self.friedman.p_value <= alpha)


def build_comparisons(
    score_table: ScoreTable, metrics: list[Metric], options: AnalysisOptions
) -> list[Comparison]:
    """Return a comparison under `options` for each task type in `score_table` and each of `metrics`
    that supports it.
    """
    task_types = sorted({task.task_type for task in score_table.manifest.tasks})
    return [
        Comparison(score_table, metric, task_type, options)
        for task_type in task_types
        for metric in metrics
        if metric.supports_task(task_type)
    ]
