import numpy as np
import pandas as pd
import pytest
from scipy import stats

import matai
from matai.analysis import ranks
from matai.analysis.paired import compute_paired_difference
from matai.experiment.scoring import CellStatus
from support import DATA_DIRECTORY, REFERENCE_DIRECTORY, load_example

DEMSAR = pd.read_csv(REFERENCE_DIRECTORY / "demsar.csv", index_col=0).to_numpy()


def test_corrected_t_test_matches_manual_calculation():
    """The differences 1, 2, 3, 6 have mean 3 and variance 14/3."""
    difference = compute_paired_difference(np.array([1, 2, 3, 6, np.nan]), np.zeros(5), 1 / 3)
    posterior = stats.t(3, 3, np.sqrt((1 / 4 + 1 / 3) * 14 / 3))
    assert difference.p_value == pytest.approx(2 * posterior.cdf(0))
    assert difference.compute_interval(0.05) == pytest.approx(posterior.interval(0.95))
    below, within, above = difference.compute_rope_probabilities(1)
    assert (below, above) == pytest.approx((posterior.cdf(-1), posterior.sf(1)))
    assert within == pytest.approx(posterior.cdf(1) - posterior.cdf(-1))


def test_p_value_with_zero_variance():
    assert compute_paired_difference(np.full(3, 0.1 + 0.2), np.full(3, 0.3), 0.1).p_value == 1
    assert compute_paired_difference(np.ones(3), np.zeros(3), 0.1).p_value == 0


def test_rank_statistics_equal_scipy_and_the_paper():
    np.testing.assert_array_equal(ranks.compute_ranks(DEMSAR), stats.rankdata(-DEMSAR, axis=1))
    actual, expected = ranks.run_friedman_test(DEMSAR), stats.friedmanchisquare(*DEMSAR.T)
    assert (actual.chi_squared, actual.chi_squared_p) == pytest.approx(tuple(expected))
    f = 13 * expected.statistic / (14 * 3 - expected.statistic)
    assert (actual.f, actual.p_value) == pytest.approx((f, stats.f.sf(f, 3, 39)))
    assert ranks.compute_critical_difference(DEMSAR, 0.05) == pytest.approx(1.25, abs=0.005)
    assert (ranks.run_nemenyi_test(DEMSAR) > 0.05).all()


@pytest.mark.parametrize("pair", [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
def test_wilcoxon_equals_scipy(pair):
    first, second = DEMSAR[:, pair].T
    differences = (first - second).round(6)
    exact = stats.wilcoxon(differences[differences != 0], method=stats.PermutationMethod(np.inf))
    assert ranks.run_wilcoxon_test(first, second) == pytest.approx(exact.pvalue)


def test_wilcoxon_on_many_datasets():
    first, second = np.random.default_rng(0).integers(20, size=(2, 90)).astype(float)
    assert ranks.run_wilcoxon_test(first, second) == pytest.approx(
        stats.wilcoxon(first, second).pvalue
    )


def test_holm_correction_matches_manual_calculation():
    assert ranks.apply_holm_correction([0.04, 0.01, 0.03]).tolist() == pytest.approx(
        [0.06, 0.03, 0.06]
    )


def test_friedman_p_value_is_bounded_on_two_datasets():
    assert ranks.run_friedman_test(np.array([[1.0, 2], [1, 2]])).p_value == pytest.approx(0.5)


@pytest.mark.parametrize("test", ["t", "bayes"])
def test_verdicts_and_ranks_respect_the_metrics_direction(test):
    results = matai.compare(
        [DATA_DIRECTORY / "iris.arff", DATA_DIRECTORY / "vote.arff"],
        ["majority", "c45"],
        splitter="cv repeats=2",
    )
    for comparison in results.build_comparisons(["accuracy", "error"], test=test):
        assert comparison.count_wins_ties_losses("c45") == (2, 0, 0)
        assert comparison.mean_ranks.tolist() == [2, 1]
    (comparison,) = results.build_comparisons(baseline="c45")
    assert comparison.count_wins_ties_losses("majority") == (0, 0, 2)


def test_datasets_without_result_are_reported_and_excluded_from_averages():
    class NumericOnly(type(matai.learner("stump"))):
        name = "numeric_only"

        def find_unsupported_reason(self, data):
            return "takes no nominal attributes" if data.schema.nominal_mask.any() else None

    datasets = [load_example(name) for name in ("iris", "vote", "glass", "cpu")]
    results = matai.compare(datasets, ["cart", NumericOnly], splitter="cv repeats=1")
    classification, regression = results.build_comparisons()
    assert classification.excluded_datasets == ["vote"]
    assert len(classification.complete_means) == 2
    assert classification.entries[1][1].issue.status is CellStatus.UNSUPPORTED
    assert regression.metric.label == "rmse"
    text = " ".join(results.table().split())
    assert "n/a" in text
    assert "On vote: numeric_only takes no nominal attributes" in text
    assert "leave out vote" in text


def test_positive_class_is_printed_and_configurable():
    def compute_recall(**settings):
        results = matai.compare(
            load_example("credit-g"), ["majority"], evaluators=["recall"], **settings
        )
        return results.scores.recall.mean(), results.table().rpartition("positive class is ")[2]

    assert compute_recall() == (0, "'bad' on credit-g.")
    assert compute_recall(positive="good") == (1, "'good' on credit-g.")


def test_tied_dataset_does_not_lower_friedman_p_value():
    assert ranks.run_friedman_test(np.array([[1.0, 2]] * 4 + [[1, 1]])).p_value == pytest.approx(
        2 / 16
    )
