"""The suite's array comparisons reject results that are entirely NaN."""

import numpy as np
import pandas as pd
import pytest

from nan_guard import add_nan_check


def test_all_nan_arrays_do_not_compare_equal():
    assert_allclose = add_nan_check(np.testing.assert_allclose)
    assert_allclose([1.0, np.nan], [1.0, np.nan])
    with pytest.raises(AssertionError, match="every compared value is NaN"):
        assert_allclose([np.nan, np.nan], [np.nan, np.nan])


def test_frames_with_only_nan_scores_do_not_compare_equal():
    scores = pd.DataFrame({"fold": [1], "fit_time": [0.5], "accuracy": [np.nan]})
    with pytest.raises(AssertionError, match="every compared value is NaN"):
        add_nan_check(pd.testing.assert_frame_equal)(scores, scores)
