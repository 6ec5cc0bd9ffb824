"""The batch method of `one_r`, against single fits."""

import numpy as np
import pytest

import matai
from matai.components.fold_batch import FoldBatch
from support import assert_batch_matches_single_fits, load_example


@pytest.mark.parametrize("name", ["labor", "glass", "soybean"])
def test_batch_matches_single_fits(name):
    data = load_example(name)
    assert_batch_matches_single_fits("one_r", data)
    repeated_rows = np.random.default_rng(0).integers(len(data), size=50)
    assert_batch_matches_single_fits("one_r min_bucket=2", data.take(repeated_rows))


def test_batch_is_declined_without_features():
    rows = np.arange(150, dtype=np.int32)
    batch = FoldBatch(load_example("iris").with_features([]), [rows[10:]], [rows[:10]], [1])
    assert matai.learner("one_r").fit_and_score_batch(batch) is None
