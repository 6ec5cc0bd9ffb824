"""The L-BFGS history: its allocation, and its interface for a solver that iterates in Python."""

from collections.abc import Callable

import numpy as np

from matai.base.arrays import Floats
from matai.linear.kernels.history import (
    History,
    call_first_loop,
    call_record_pair,
    call_second_loop,
)
from matai.linear.kernels.vector_math import pad_to_vector


def allocate_history(gradient: Floats, max_pairs: int) -> History:
    """Return an empty history of `max_pairs` for `gradient`, whose length is a multiple of 4."""
    size = len(gradient)
    slot_count = max_pairs + 1
    return History(
        size=size,
        gradient=gradient,
        direction=np.empty(size),
        latest_change=np.empty(size),
        steps=np.empty(slot_count * size),
        gradient_changes=np.empty(slot_count * size),
        curvatures=np.empty(slot_count),
        multipliers=np.empty(slot_count),
        slot_count=slot_count,
    )


class LbfgsHistory:
    """The last `max_pairs` correction pairs of a minimisation that starts at `gradient`."""

    def __init__(self, gradient: Floats, max_pairs: int) -> None:
        history = allocate_history(np.zeros(pad_to_vector(gradient.size)), max_pairs)
        self._history = history
        self._gradient, self._direction, self._latest_change = (
            vector[: gradient.size].reshape(gradient.shape)
            for vector in (history.gradient, history.direction, history.latest_change)
        )
        self._gradient[:] = gradient

    def clear(self) -> None:
        """Discard every pair."""
        self._history.pair_count = 0

    def compute_direction(self, precondition: Callable[[Floats], Floats], rescale: bool) -> Floats:
        """Return minus the estimated inverse Hessian times the current gradient.

        `precondition` multiplies by the initial estimate, which `rescale` scales to the latest
        pair's curvature.
        """
        call_first_loop(self._history)
        self._direction[:] = precondition(self._direction)
        rescale = rescale and self._history.pair_count > 0
        if rescale:
            self._latest_change[:] = precondition(self._latest_change)
        call_second_loop(self._history, int(rescale))
        return self._direction.copy()

    def record_step(self, step_size: float, gradient: Floats) -> None:
        """Record a step of `step_size` times the last direction, which ended at `gradient`."""
        self._gradient[:] = gradient
        call_record_pair(self._history, step_size)
