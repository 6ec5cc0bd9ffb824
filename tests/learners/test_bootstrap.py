import numpy as np
import pytest

import matai
from matai.ensembles import draw_bootstrap_sample
from matai.ensembles.bootstrap import draw_uniform_counts
from support import load_example, make_dataset


def test_sample_weights_are_seeded_draw_counts():
    data = load_example("credit-g")
    weights = draw_bootstrap_sample(data, 1).weights
    assert weights.sum() == len(data)
    assert (weights == 0).mean() == pytest.approx(np.exp(-1), abs=0.05)
    assert draw_bootstrap_sample(data, 1).weights.tolist() == weights.tolist()
    assert draw_bootstrap_sample(data, 2**70).weights.tolist() != weights.tolist()
    assert draw_bootstrap_sample(data, 1, fraction=0.5).weights.sum() == len(data) / 2


def test_rows_are_drawn_in_proportion_to_weights():
    data = make_dataset(x=[1.0, 2, 3], y=[0.5, 1.5, 2.5]).with_weights([0, 1, 3])
    weights = draw_bootstrap_sample(data, 1, fraction=2000).weights
    np.testing.assert_allclose(weights / 6000, [0, 0.25, 0.75], atol=0.02)


def test_rows_of_a_group_are_drawn_together():
    rows = np.arange(60)
    data = make_dataset(site=rows // 3, x=rows * 1.0, y=rows + 0.5).with_group("site")
    uniform_counts = draw_uniform_counts(data, 1, np.random.default_rng(0))[0]
    for counts in (draw_bootstrap_sample(data, 1).weights, uniform_counts):
        assert not np.ptp(counts.reshape(20, 3), axis=1).any()
        assert counts.min() == 0
        assert counts.sum() == 60


@pytest.mark.parametrize("fraction", [0, -1, np.inf, np.nan])
def test_invalid_fraction_is_rejected(fraction):
    with pytest.raises(matai.MataiError, match="`fraction` must be"):
        draw_bootstrap_sample(load_example("iris"), 1, fraction)


def test_empty_dataset_is_rejected():
    with pytest.raises(matai.MataiError, match="no rows"):
        draw_bootstrap_sample(load_example("iris").take([]), 1)
