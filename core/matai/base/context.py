"""What a fit may use besides its data. An executor runs its batches in one `FitContext`."""

import threading
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from matai.base.arrays import Ints


class FitContext(NamedTuple):
    # Its one element becomes nonzero when the fit is cancelled. Long kernels poll it.
    cancel_flag: Ints
    # Buffers that a thread's next fit can reuse.
    workspaces: threading.local
    # The threads that one fit may use. None means every usable core.
    thread_count: int | None = None
    # The `FoldCache` of the fold that is being fitted.
    fold_cache: Any = None


DEFAULT_CONTEXT = FitContext(np.zeros(1, np.int32), threading.local())
_current_context = ContextVar("fit_context", default=DEFAULT_CONTEXT)
get_fit_context = _current_context.get


class ContextScope:
    """Makes `context` the current one for the duration of a `with` block."""

    def __init__(self, context: FitContext) -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = _current_context.set(self._context)

    def __exit__(self, *exception: object) -> None:
        _current_context.reset(self._token)


def override_context(**changes: Any) -> ContextScope:
    """Return a scope for the current context with `changes` made to its fields."""
    return ContextScope(get_fit_context()._replace(**changes))
