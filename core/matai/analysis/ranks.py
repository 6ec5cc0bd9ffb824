"""Rank tests of several learners on several datasets (Demšar, 2006).

`scores` is always indexed `[dataset, learner]`, and higher is better.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, fdtrc

from matai.base.arrays import Floats

RELATIVE_TOLERANCE = 1e-12
MAX_EXACT_PAIRS = 50


def _subtract_with_tolerance(first: Floats, second: Floats) -> Floats:
    differences: Floats = first - second
    return np.where(np.abs(differences) <= RELATIVE_TOLERANCE * np.abs(second), 0.0, differences)


def compute_ranks(scores: Floats) -> Floats:
    """Return the ranks within each row of `scores`. 1 is best, and ties get their mean rank."""
    signs = np.sign(_subtract_with_tolerance(scores[:, None, :], scores[:, :, None]))
    ranks: Floats = (scores.shape[1] + 1 + signs.sum(axis=2)) / 2
    return ranks


def count_pairwise_wins(scores: Floats) -> Floats:
    """Return a matrix whose `[a, b]` counts the rows of `scores` in which a beats b."""
    wins: Floats = (_subtract_with_tolerance(scores[:, :, None], scores[:, None, :]) > 0).sum(
        axis=0, dtype=np.float64
    )
    return wins


@dataclass(frozen=True)
class FriedmanResult:
    """The statistic corrected for ties, and Iman and Davenport's less conservative form of it."""

    chi_squared: float
    chi_squared_p: float
    f: float
    p_value: float


def run_friedman_test(scores: Floats) -> FriedmanResult:
    """Return the Friedman test of whether the learners in `scores` have equal mean ranks."""
    dataset_count, learner_count = scores.shape
    centred = compute_ranks(scores) - (learner_count + 1) / 2
    if not centred.any():
        return FriedmanResult(0.0, 1.0, 0.0, 1.0)
    statistic = float((learner_count - 1) * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum())
    chi_squared_p = float(chdtrc(learner_count - 1, statistic))
    denominator = dataset_count * (learner_count - 1) - statistic
    f = (dataset_count - 1) * statistic / denominator if denominator > 1e-9 else math.inf
    p_value = float(fdtrc(learner_count - 1, (learner_count - 1) * (dataset_count - 1), f))
    # The F approximation is too liberal on few datasets, so the p-value is bounded below by the
    # probability that all datasets rank the learners identically by chance.
    log_permutations = sorted(map(_compute_log_permutations, centred))
    return FriedmanResult(
        statistic, chi_squared_p, f, max(p_value, math.exp(-sum(log_permutations[:-1])))
    )


def _compute_log_permutations(ranks: Floats) -> float:
    """Return the logarithm of the number of distinct permutations of `ranks`."""
    _, tie_counts = np.unique(ranks, return_counts=True)
    return math.lgamma(len(ranks) + 1) - sum(math.lgamma(count + 1) for count in tie_counts)


def run_wilcoxon_test(first: Floats, second: Floats) -> float:
    """Return the two-sided signed-rank p-value of the paired scores `first` and `second`.

    Equal pairs are dropped. Up to `MAX_EXACT_PAIRS` pairs it is exact, even with tied ranks.
    """
    differences = _subtract_with_tolerance(first, second)
    differences = differences[differences != 0]
    doubled_ranks = np.rint(2 * compute_ranks(-np.abs(differences)[None])[0]).astype(int)
    statistic = min(doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum())
    if len(differences) > MAX_EXACT_PAIRS:
        std = math.sqrt((doubled_ranks**2).sum()) / 2
        return math.erfc((doubled_ranks.sum() / 2 - statistic) / std / math.sqrt(2))
    probabilities = np.ones(1)
    for rank in doubled_ranks:
        probabilities = (np.pad(probabilities, (0, rank)) + np.pad(probabilities, (rank, 0))) / 2
    return min(1.0, 2 * float(probabilities[: statistic + 1].sum()))


def apply_holm_correction(p_values: list[float]) -> Floats:
    """Return `p_values` adjusted by Holm's step-down method, in their original order."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(
        np.array(p_values)[order] * np.arange(len(order), 0, -1)
    )
    return np.minimum(adjusted, 1)


def run_wilcoxon_holm_tests(scores: Floats) -> Floats:
    """Return the matrix of Holm-adjusted Wilcoxon p-values of the learner pairs in `scores`."""
    pairs = list(combinations(range(scores.shape[1]), 2))
    adjusted = np.ones((scores.shape[1], scores.shape[1]))
    p_values = [run_wilcoxon_test(scores[:, first], scores[:, second]) for first, second in pairs]
    for (first, second), p_value in zip(pairs, apply_holm_correction(p_values), strict=True):
        adjusted[first, second] = adjusted[second, first] = p_value
    return adjusted


def _compute_rank_standard_error(scores: Floats) -> float:
    dataset_count, learner_count = scores.shape
    return math.sqrt(learner_count * (learner_count + 1) / (12 * dataset_count))


def run_nemenyi_test(scores: Floats) -> Floats:
    """Return the matrix of Nemenyi p-values for each pair of learners in `scores`."""
    from scipy.stats import studentized_range

    mean_ranks = compute_ranks(scores).mean(axis=0)
    ranges = np.abs(mean_ranks[:, None] - mean_ranks) / _compute_rank_standard_error(scores)
    p_values: Floats = studentized_range.sf(ranges, len(mean_ranks), np.inf)
    return p_values


def compute_critical_difference(scores: Floats, alpha: float) -> float:
    """Return Nemenyi's critical difference in mean rank for `scores` at level `alpha`."""
    from scipy.stats import studentized_range

    return float(
        studentized_range.ppf(1 - alpha, scores.shape[1], np.inf)
    ) * _compute_rank_standard_error(scores)


def compare_with_control(scores: Floats, control: int) -> tuple[Floats, Floats]:
    """Return each learner's z statistic and Holm-adjusted p-value against a control.

    `control` is the control's column index in `scores`.
    """
    mean_ranks = compute_ranks(scores).mean(axis=0)
    z = (mean_ranks[control] - mean_ranks) / (_compute_rank_standard_error(scores) * math.sqrt(2))
    p_values = [math.erfc(abs(z_score) / math.sqrt(2)) for z_score in np.delete(z, control)]
    return z, np.insert(apply_holm_correction(p_values), control, 1)


def compute_wilcoxon_min_datasets(learner_count: int, alpha: float) -> int:
    """Return the minimum dataset count for a significant pair of `learner_count` at `alpha`.

    If one learner wins on all n datasets, p is 2 / 2 ** n before Holm's correction.
    """
    return math.ceil(math.log2(learner_count * (learner_count - 1) / alpha))


def compute_nemenyi_min_datasets(learner_count: int, alpha: float) -> int:
    """Return the minimum dataset count for a significant pair of `learner_count` at `alpha`."""
    return math.ceil(
        (compute_critical_difference(np.empty((1, learner_count)), alpha) / (learner_count - 1))
        ** 2
    )
