"""A cache of fitted filters and warm starts, shared by the learners of one fold."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from matai.base.context import get_fit_context
from matai.base.timing import get_active_seconds
from matai.data.dataset import Dataset


@dataclass
class FoldCache:
    """One fold's training rows, and the results that its learners can share."""

    training_data: Dataset
    # By chain of filters: the last step, its rows, and its time.
    filter_steps: dict[tuple[Any, ...], tuple[Any, Dataset, float]] = field(default_factory=dict)
    # Set if learners with one warm-start key follow. By key: the extent, result and seconds.
    warm_starts: dict[Hashable, tuple[float, Any, float]] | None = None
    # The time that cache hits saved the current learner, which still counts in its fit time.
    saved_seconds: float = 0.0


def get_fold_cache() -> FoldCache | None:
    """Return the cache of the fold that is being fitted, or None outside a cross-validation."""
    fold_cache: FoldCache | None = get_fit_context().fold_cache
    return fold_cache


def is_warm_start_enabled() -> bool:
    fold_cache = get_fold_cache()
    return bool(fold_cache and fold_cache.warm_starts is not None)


def compute_with_warm_start[Result](
    key_prefix: Hashable,
    data: Dataset,
    extent: float,
    make: Callable[[], Result],
    cut: Callable[[Result], tuple[Result, float]],
) -> Result:
    """See `Learner.shared_work`."""
    fold_cache = get_fold_cache()
    if not fold_cache or fold_cache.warm_starts is None:
        return make()
    key = (
        key_prefix,
        data._features,
        data._target,
        data._row_indices.tobytes(),
        data.weights.tobytes(),
    )
    if key in fold_cache.warm_starts and fold_cache.warm_starts[key][0] >= extent:
        result, fraction = cut(fold_cache.warm_starts[key][1])
        fold_cache.saved_seconds += fraction * fold_cache.warm_starts[key][2]
        return result
    start_time = get_active_seconds()
    result = make()
    fold_cache.warm_starts[key] = extent, result, get_active_seconds() - start_time
    return result
