"""Bootstrap sampling of rows, or of whole groups if the dataset has a group column.

There are two random streams, because fitted models depend on which one drew their samples.
`BootstrapSampler` uses the tree engine's, so that its samples equal those drawn inside the bagging
kernel. `draw_uniform_counts` uses a NumPy generator.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.cancel import stop_if_cancelled
from matai.base.errors import MataiError
from matai.base.seeds import derive_seed
from matai.data.dataset import Dataset
from matai.data.folds import count_independent_units

if TYPE_CHECKING:
    from matai.trees.kernels.bagging import Bootstrap


class BootstrapSampler:
    """Draws `fraction` times as many rows as `data` has, with replacement.

    Rows are drawn in proportion to their weights. Groups are drawn uniformly, and their rows keep
    their weights. With a `fraction` of None, every sample is `data` itself.
    """

    def __init__(self, data: Dataset, fraction: float | None) -> None:
        from matai.trees.kernels.bagging import Bootstrap

        self._data = data
        unit_count = count_independent_units(data)
        sample_weights = data.weights.copy()
        self.state: Bootstrap = Bootstrap(
            cumulative_weights=np.cumsum(data.weights),
            is_uniform=data.groups is not None or bool((data.weights == data.weights[0]).all()),
            population_size=unit_count,
            sample_size=0 if fraction is None else max(1, round(fraction * unit_count)),
            random_state=np.zeros(1, np.int64),
            row_count=len(data),
            sample_weights=sample_weights,
            draw_counts=sample_weights,
        )
        if data.groups is not None:
            self.state.is_grouped = True
            self.state.draw_counts = np.empty(unit_count)
            self.state.groups = data.groups.astype(np.int32)
            self.state.weights = data.weights

    def has_integer_weights(self, max_total: int) -> bool:
        """Return whether every sample has integer weights that sum to at most `max_total`."""
        state = self.state
        weights = self._data.weights
        if not state.sample_size:
            max_sample_weight = weights.sum()
        elif state.is_grouped:
            max_sample_weight = state.sample_size * np.bincount(state.groups, weights).max()
        else:
            return state.sample_size <= max_total
        return bool(max_sample_weight <= max_total and not np.count_nonzero(weights % 1))

    def draw_weights(self, seed: int) -> Floats:
        """Return each row's weight in the sample for `seed`. The next call overwrites the array."""
        from matai.trees.kernels.bagging import draw_bootstrap_counts

        stop_if_cancelled()
        draw_bootstrap_counts(self.state, seed)
        return self.state.sample_weights

    def draw_sample(self, seed: int) -> Dataset:
        """Return the dataset with the weights of the sample for `seed`."""
        return self._data.with_weights(self.draw_weights(seed).copy(), relative=False)


def draw_bootstrap_sample(data: Dataset, seed: int, fraction: float = 1.0) -> Dataset:
    """Return a bootstrap sample of `data`, to pass to a learner's `fit`.

    The sample has the same rows as `data`, each weighted by the number of times that it was drawn,
    so the out-of-bag rows are those with `weights == 0`. There are `fraction * len(data)` draws,
    determined by `seed`, in proportion to the rows' weights. If `data` has groups, whole groups are
    drawn uniformly.
    """
    if not 0 < fraction < math.inf:
        raise MataiError(f"`fraction` must be a finite number above 0, not {fraction!r}.")
    if not data.weights.any():
        raise MataiError("`data` has no rows with a positive weight to sample from.")
    kernel_seed = int(seed) if 0 <= seed < 2**31 else derive_seed(seed)
    return BootstrapSampler(data, fraction).draw_sample(kernel_seed)


def draw_uniform_counts(data: Dataset, sample_count: int, generator: np.random.Generator) -> Array:
    """Return how often each row of `data` is drawn, with shape (`sample_count`, rows).

    The draws come from `generator`, and ignore the rows' weights.
    """
    unit_count = count_independent_units(data)
    counts = np.array(
        [
            np.bincount(generator.integers(unit_count, size=unit_count), minlength=unit_count)
            for _ in range(sample_count)
        ]
    )
    return counts if data.groups is None else counts[:, data.groups]
