"""The kernels that treat the bags of `additive` as SIMD lanes."""

import numpy as np
import pytest

from matai_additive.kernels import CATEGORY_L2_PENALTY, boost_group
from matai_additive.state import BINARY, REGRESSION, BagGroup, BinnedTerms
from matai_additive.validation import OutOfBagState, average_out_of_bag, compute_loss


def test_each_lane_takes_the_newton_step_of_its_own_weights():
    generator = np.random.default_rng(0)
    row_count = 103
    bins = generator.integers(3, size=row_count).astype(np.int32)
    targets = generator.integers(2, size=row_count).astype(float)
    weights = generator.poisson(size=(row_count, 4)).astype(float)
    odds = generator.uniform(0.2, 5, (row_count, 4))
    terms = BinnedTerms(
        term_count=1,
        bin_offsets=np.array([0, 3], np.int32),
        width=np.array([3], np.int32),
        is_categorical=np.ones(1, np.int32),
        bin_indices=bins,
        row_count=row_count,
        targets=targets,
        task=BINARY,
        output_count=1,
        learning_rate=1.0,
    )
    group = BagGroup(
        bag_count=4,
        weights=weights,
        predictions=odds.copy(),
        random_states=np.zeros(4, np.int64),
        values=np.zeros((3, 4)),
        histogram=np.zeros(96),
        step=np.zeros(24),
        prediction_step=np.zeros(12),
    )
    boost_group(terms, group, 1)
    probabilities = odds / (1 + odds)
    indicators = np.eye(3)[bins].T
    gradients = indicators @ (weights * (targets[:, None] - probabilities))
    hessians = indicators @ (weights * probabilities * (1 - probabilities))
    expected = gradients / (hessians + CATEGORY_L2_PENALTY)
    np.testing.assert_allclose(group.values, expected)
    np.testing.assert_allclose(group.predictions, odds * np.exp(expected[bins]))


@pytest.mark.parametrize("task", [BINARY, REGRESSION])
def test_out_of_bag_mean_skips_in_bag_lanes_and_does_not_overflow(task):
    raw_scores = np.array([[400.0, 7, 400, 1], [400, 9, 9, -1]])
    bag_weights = np.array([[1.0, 0, 1, 1], [1, 0, 0, 1]])
    state = OutOfBagState(
        task=task, group_count=2, row_count=1, output_count=1, bag_weights=bag_weights
    )
    mean = np.empty(1)
    average_out_of_bag(state, np.exp(raw_scores) if task == BINARY else raw_scores, mean)
    assert mean[0] == pytest.approx(240)


def test_binary_loss_is_the_weighted_log_loss():
    loss = compute_loss(BINARY, np.log([3.0, 3]), np.array([1.0, 0]), np.array([1.0, 2]), 2, 1)
    assert loss == pytest.approx(-np.log(0.75) - 2 * np.log(0.25))
