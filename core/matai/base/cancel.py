"""A flag that long kernels poll, so that an interrupted run's threads stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from matai.base.arrays import Ints
from matai.base.context import DEFAULT_CONTEXT, get_fit_context, override_context


class Cancelled(BaseException):
    """The run was interrupted during this fit."""


def get_cancel_flag() -> Ints:
    """Return the array whose one element becomes nonzero when the current fit is cancelled."""
    return get_fit_context().cancel_flag


def stop_if_cancelled() -> None:
    """Raise `Cancelled` if the run was interrupted.

    Call it in long loops, so Ctrl-C ends the fit.
    """
    if get_cancel_flag()[0]:
        raise Cancelled


@contextmanager
def open_cancel_scope() -> Iterator[Callable[[], None]]:
    """Yield a function that cancels the work started in this block, on any thread.

    If an enclosing scope has a flag, that flag stays in effect and only that scope can set it.
    """
    local_flag = np.zeros(1, np.int32)
    outer_flag = get_cancel_flag()
    is_outermost = outer_flag is DEFAULT_CONTEXT.cancel_flag
    with override_context(cancel_flag=local_flag if is_outermost else outer_flag):
        yield lambda: local_flag.fill(1)
