"""Make array comparisons fail if every compared value is NaN.

NumPy and pandas treat NaN as equal to NaN, so a test that compares two results of matai would pass
if both were entirely NaN. To expect only NaN, assert `np.isnan(values).all()`.
"""

from functools import wraps

import numpy as np
import pandas as pd

COMPARISONS = [
    (np.testing, "assert_allclose"),
    (np.testing, "assert_array_equal"),
    (pd.testing, "assert_frame_equal"),
]


def is_all_nan(values):
    """Return whether `values` has floats and all are NaN. In a frame, timings do not count."""
    if isinstance(values, pd.DataFrame):
        values = values.select_dtypes("floating").filter(regex=r"^(?!fraction$|.*_time$)")
    array = np.asarray(values)
    return array.dtype.kind == "f" and array.size > 0 and bool(np.isnan(array).all())


def add_nan_check(assert_equal):
    @wraps(assert_equal)
    def assert_equal_and_not_nan(actual, *arguments, **options):
        __tracebackhide__ = True
        assert_equal(actual, *arguments, **options)
        assert not is_all_nan(actual), f"{assert_equal.__name__}: every compared value is NaN."

    return assert_equal_and_not_nan


def pytest_configure():
    for module, name in COMPARISONS:
        setattr(module, name, add_nan_check(getattr(module, name)))
