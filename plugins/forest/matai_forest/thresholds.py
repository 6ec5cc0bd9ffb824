"""The random threshold of a numeric split."""

from matai.helpers.arrays import Longs
from matai.kernels import draw_uniform, inlined


@inlined
def draw_threshold(random_state: Longs, min_value: float, max_value: float) -> float:
    """Return a uniform threshold in [`min_value`, `max_value`), or else `min_value`."""
    fraction = draw_uniform(random_state)
    threshold = (1 - fraction) * min_value + fraction * max_value
    # Adding 0.0 replaces a negative zero.
    return (threshold if min_value <= threshold < max_value else min_value) + 0.0
