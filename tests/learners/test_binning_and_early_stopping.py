"""The quantile binning and early stopping that several plugins share."""

import numpy as np
import pytest

import matai
from matai.helpers.ensembles import EarlyStopping
from matai.helpers.preprocessing import assign_greedy_bins, compute_quantile_cuts


@pytest.mark.parametrize(("rule", "expected"), [("nearest", [2.5]), ("ceiling", [2.5, 3.5])])
def test_quantile_rules_differ_at_a_value_that_spans_the_quantile(rule, expected):
    # The value 3 spans the cumulative weights from 0.4 to 0.9.
    cuts = compute_quantile_cuts(np.array([4.0, 3, 2, 1]), np.array([1.0, 5, 2, 2]), 2, rule)
    assert cuts.tolist() == expected


@pytest.mark.parametrize("rule", ["nearest", "ceiling"])
@pytest.mark.parametrize("values", [[], [7.0, 7.0]])
def test_fewer_than_two_distinct_values_have_no_cuts(rule, values):
    assert compute_quantile_cuts(np.array(values), np.ones(len(values)), 4, rule).tolist() == []


def test_ceiling_rule_separates_adjacent_floats_and_infinity():
    low = np.nextafter(1.0, 2)
    values = np.array([low, np.nextafter(low, 2), np.inf])
    cuts = compute_quantile_cuts(values, np.ones(3), 4, "ceiling")
    assert cuts.searchsorted(values).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("weights", "max_bins", "min_bin_weight", "expected"),
    [
        ([1, 1, 1, 1, 1, 1], 3, 1, [0, 0, 1, 1, 2, 2]),
        ([20, 1, 1, 1, 1], 3, 1, [0, 1, 1, 2, 2]),
        ([1, 0, 1, 1], 9, 1, [0, 0, 1, 2]),
        ([1, 1, 1, 1], 9, 3, [0, 0, 0, 1]),
    ],
)
def test_greedy_bins_divide_remaining_weight(weights, max_bins, min_bin_weight, expected):
    level_bins = np.empty(len(weights), np.int32)
    bin_count = assign_greedy_bins(
        np.array(weights, float), len(weights), max_bins, min_bin_weight, level_bins
    )
    assert level_bins.tolist() == expected
    assert bin_count == expected[-1] + 1


@pytest.mark.parametrize(
    ("settings", "best_round", "last_round"),
    [
        ({}, 4, 6),
        ({"stopping_fraction": 0.5}, 4, 8),
        ({"relative_tolerance": 0.05}, 3, 5),
        ({"absolute_tolerance": 1.5}, 1, 3),
        ({"best_loss": 1.0, "best_round": 0}, 0, 2),
    ],
)
def test_early_stopping_reports_best_and_last_round(settings, best_round, last_round):
    stopping = EarlyStopping(stopping_rounds=2, **settings)
    for round_number, loss in enumerate([5, 6, 4, 3.9, 3.9, 7, 7, 7, 1], 1):
        is_improvement = stopping.record_loss(round_number, loss)
        assert is_improvement == (stopping.best_round == round_number)
        if stopping.should_stop:
            break
    assert stopping.best_round == best_round
    assert round_number == last_round


def test_additive_counts_a_fit_per_bag_and_pass():
    assert matai.learner("additive bags=3 iterations=50").count_fits() == 150
