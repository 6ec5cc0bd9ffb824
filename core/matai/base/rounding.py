"""Distinguishing real variation from floating-point rounding error."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Floats

# A sum of a thousand float64 terms usually stays within this relative error.
RELATIVE_TOLERANCE = 64 * np.finfo(np.float64).eps
MAX_EXACT_INTEGER = 2.0**53
# The same for a short sum in float32.
FLOAT32_TOLERANCE = 6 * 2.0**-23
# Above this magnitude, a range of a few float32 steps is plausible data, such as Julian dates.
MAX_FLOAT32_CONSTANT = 1000.0
# 10**(MAX_DECIMAL_DIGITS + 1) is the largest power of ten that float64 represents exactly.
MAX_DECIMAL_DIGITS = 21
BLOCK_SIZE = 1 << 14


def is_constant_range(minimum: ArrayLike, maximum: ArrayLike) -> Array:
    """Return, elementwise, whether finite `minimum` and `maximum` differ by rounding at most.

    Distinct integers below 2**53, such as timestamps, are exact and so are not constant.
    """
    low = np.asarray(minimum, np.float64)
    high = np.asarray(maximum, np.float64)
    magnitude = np.maximum(np.abs(low), np.abs(high))
    # Halving first prevents overflow.
    half_range = high / 2 - low / 2
    is_close = np.array(half_range <= RELATIVE_TOLERANCE / 2 * magnitude)
    is_narrow = ~is_close & (half_range <= FLOAT32_TOLERANCE / 2 * magnitude)
    is_narrow &= magnitude <= MAX_FLOAT32_CONSTANT
    if is_narrow.any():
        is_close[is_narrow] = _is_float32(low[is_narrow]) & _is_float32(high[is_narrow])
    is_exact = (magnitude < MAX_EXACT_INTEGER) & (low == np.floor(low)) & (high == np.floor(high))
    return np.asarray((low == high) | (is_close & ~is_exact))


def _is_float32(values: Floats) -> Array:
    """Return whether each value is a float32, either exactly or as its shortest decimal text."""
    rounded = values.astype(np.float32)
    matches: Array = (rounded == values) | (rounded.astype(str).astype(np.float64) == values)
    return matches


@cache
def _get_decimal_scales() -> Floats:
    """Return the finest power of ten that each float32 sign and exponent bit pattern resolves."""
    spacing_exponents = np.arange(512) % 256 - 150
    decimal_counts = np.floor(-spacing_exponents * np.log10(2)).clip(0, MAX_DECIMAL_DIGITS)
    return np.array([float(10 ** int(decimal_count)) for decimal_count in decimal_counts])


def widen_float32(values: Array) -> Array:
    """Convert float32 `values` to float64, and return any other dtype unchanged.

    A value becomes the shortest decimal that rounds to it: float32 5.1 becomes 5.1, where a cast
    gives 5.099999904632568. That recovers every decimal of up to six significant digits from 1e-15
    to 1e7. Larger integers are cast. The order of the values is preserved.
    """
    if values.dtype != np.float32:
        return values
    if values.ndim > 1 and values.flags.f_contiguous and not values.flags.c_contiguous:
        return widen_float32(values.T).T
    source = values.ravel()
    result = source.astype(np.float64)
    for start in range(0, len(source), BLOCK_SIZE):
        source_block = source[start : start + BLOCK_SIZE]
        result_block = result[start : start + BLOCK_SIZE]
        scales = _get_decimal_scales().take(source_block.view(np.uint32) >> 23)
        # One more decimal place is needed where the shorter decimal does not round to the value.
        candidates = [np.rint(result_block * scale) / scale for scale in (10 * scales, scales)]
        for decimals in candidates:
            np.putmask(result_block, decimals.astype(np.float32) == source_block, decimals)
    return result.reshape(values.shape)
